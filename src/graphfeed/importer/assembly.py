"""From what was read to what is stored: nodes get numbers, and all else follows them."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from graphfeed._runtime.random import derive, permutation
from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError, GraphfeedWarning
from graphfeed.graph.edges import EdgeLists
from graphfeed.graph.names import of_type
from graphfeed.importer import imported_topology
from graphfeed.importer.inputs import Column, Inputs, Key, Split
from graphfeed.importer.node_numbers import Nodes
from graphfeed.tables.id_column import Ids
from graphfeed.tables.rows import Rows
from graphfeed.topology.topology import Topology


class Contents(NamedTuple):
    topology: Topology
    maps: dict[str, IdMap]
    columns: dict[Key, Rows]
    #: Their members are numbers.
    splits: list[Split]
    graph_sizes: Array | None


def join(inputs: Inputs, undirected: bool, self_loops: bool, seed: int) -> Contents:
    """It empties `inputs`, so that the original ids take no memory beside the topology."""
    nodes = {ntype: Nodes(inputs, ntype) for ntype in inputs.ntypes}
    maps, sizes = {ntype: each.map for ntype, each in nodes.items()}, inputs.graph_sizes
    if not any(map(len, maps.values())):
        raise DatasetError("the files hold no edge and no node")
    counts: dict[tuple[str, Any], int] = {("node", t): len(each) for t, each in maps.items()}
    counts |= {("edge", etype): len(src) for etype, (src, _) in inputs.edges.items()}
    if sizes is not None:
        counts["graph", ""] = len(sizes)
    columns = {key: _arranged(key, each, nodes, counts) for key, each in inputs.columns.items()}
    splits = _Splits(nodes, counts, seed).numbered(inputs.splits)
    edges: EdgeLists = {
        etype: (nodes[etype[0]].spent(src), nodes[etype[2]].spent(dst))
        for etype, (src, dst) in inputs.edges.items()
    }
    if sizes is not None:
        _check_apart(inputs, edges, sizes)
    for held in (inputs.edges, inputs.columns, inputs.tables, inputs.splits):
        held.clear()
    del nodes
    prints = imported_topology.node_fingerprints(edges, maps)
    if self_loops:
        if all(etype[0] != etype[2] for etype in edges):
            raise DatasetError("self_loops=True needs a relation from a node type to itself")
        imported_topology.with_loops(
            edges, columns, {ntype: len(each) for ntype, each in maps.items()}
        )
    topology = imported_topology.build_topology(edges, columns, maps, prints, undirected)
    return Contents(topology, maps, columns, splits, sizes)


def _check_apart(inputs: Inputs, edges: EdgeLists, sizes: Array) -> None:
    owners = np.repeat(np.arange(len(sizes)), sizes)
    for etype, (src, dst) in edges.items():
        if (across := owners[src] != owners[dst]).any():
            raise inputs.edges[etype][0].places.error(int(across.argmax()), "it joins two graphs")


def _count(part: str, type_: Any, counts: dict[tuple[str, Any], int], path: str) -> int:
    if (part, type_) not in counts:
        raise DatasetError(f"{path!r} is for {part}s{of_type(type_ or None)}, but there are none")
    return counts[part, type_]


def _arranged(
    key: Key, column: Column, nodes: dict[str, Nodes], counts: dict[tuple[str, Any], int]
) -> Rows:
    part, type_, _ = key
    count = _count(part, type_, counts, column.path)
    if part == "node":
        return nodes[type_].arranged(column)
    if column.ids is not None or column.rows.shape[0] != count:
        raise DatasetError(
            f"{column.path!r} has {column.rows.shape[0]:,} rows, but needs one for each of the "
            f"{count:,} {part}s{of_type(type_ or None)}, in their order and without ids"
        )
    return column.rows


class _Splits:
    def __init__(
        self, nodes: dict[str, Nodes], counts: dict[tuple[str, Any], int], seed: int
    ) -> None:
        self._nodes, self._counts, self._seed = nodes, counts, seed

    def numbered(self, splits: list[Split]) -> list[Split]:
        keys = [(split.name, split.type) for split in splits]
        for split in splits:
            others = {each.part for each in splits if each.name == split.name}
            if keys.count((split.name, split.type)) > 1 or len(others) > 1:
                raise DatasetError(f"the split {split.name!r} is given twice")
        given = [
            each._replace(members=self._members(each))
            for each in splits
            if not isinstance(each.members, float)
        ]
        shares = [each for each in splits if isinstance(each.members, float)]
        for owner in dict.fromkeys((each.part, each.type) for each in given + shares):
            own = [each for each in given if (each.part, each.type) == owner]
            if owner[0] != "pair":
                free = self._left_by(own, self._counts[owner])
                given += self._drawn([s for s in shares if (s.part, s.type) == owner], free)
        return given

    def _members(self, split: Split) -> Array:
        members = split.members
        if split.part == "pair":
            _count("edge", split.type, self._counts, split.path)
            ends = zip(split.type[::2], members, strict=True)
            return np.array([self._nodes[ntype].numbers(ids) for ntype, ids in ends], np.int64)
        count = _count(split.part, split.type, self._counts, split.path)
        if isinstance(members, Ids):
            own = (
                self._nodes[split.type]
                if split.part == "node"
                else Nodes.counted(count, split.part)
            )
            return own.distinct(members, ". If this is a mask, save it as bool")[0].astype(np.int64)
        if split.part == "node":
            return np.flatnonzero(self._nodes[split.type].mask(members, split.path))
        if len(members) != count:
            raise DatasetError(f"{split.path!r} has {len(members):,} rows, and not {count:,}")
        return np.flatnonzero(members)

    @staticmethod
    def _left_by(splits: list[Split], count: int) -> Array:
        free = np.ones(count, np.bool_)
        for split in splits:
            if not free[split.members].all() and "/" not in split.name:
                warnings.warn(
                    f"the split {split.name!r} shares {split.part}s with another",
                    GraphfeedWarning,
                    stacklevel=1,
                )
            free[split.members] = False
        return free

    def _drawn(self, splits: list[Split], free: Array) -> list[Split]:
        """Shares are of what the other splits left."""
        if not splits:
            return []
        ends, left = np.cumsum([split.members for split in splits]), np.flatnonzero(free)
        if ends[-1] > 1 + 1e-9:
            names = listing(split.name for split in splits)
            raise DatasetError(f"the splits {names} add up to {ends[-1]:.0%}")
        left = left[permutation(len(left), derive(self._seed))]
        pieces = np.split(left, np.round(ends * len(left)).astype(int))
        return [s._replace(members=np.sort(p)) for s, p in zip(splits, pieces, strict=False)]
