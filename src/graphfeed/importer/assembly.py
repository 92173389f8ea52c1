"""From what was read to what is stored: nodes get numbers, and all else follows them."""

from typing import NamedTuple

import numpy as np

from graphfeed._runtime.random import derive, permutation
from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError
from graphfeed.graph.edges import EdgeLists
from graphfeed.graph.names import AnyType, of_type
from graphfeed.importer.imported_topology import build_topology
from graphfeed.importer.inputs import Column, Inputs, Key, Split
from graphfeed.importer.numbering import NodeNumbering, Numbering
from graphfeed.tables.id_column import OriginalIds
from graphfeed.tables.id_join import distinct_numbers
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import warn
from graphfeed.tables.rows import Rows, held
from graphfeed.topology.topology import Topology

#: By part and type.
_Numberings = dict[tuple[str, AnyType], Numbering]


class Contents(NamedTuple):
    topology: Topology
    maps: dict[str, IdMap]
    columns: dict[Key, Rows]
    #: Each with the numbers of its members.
    splits: list[tuple[Split, Array]]
    graph_sizes: Array | None


def assemble(inputs: Inputs, undirected: bool, self_loops: bool, seed: int) -> Contents:
    """It empties `inputs`, so that the original ids take no memory beside the topology."""
    nodes = {ntype: NodeNumbering(inputs, ntype) for ntype in inputs.ntypes}
    maps, sizes = {ntype: each.map for ntype, each in nodes.items()}, inputs.graph_sizes
    if not any(map(len, maps.values())):
        raise DatasetError("the files hold no edge and no node")
    known: _Numberings = {("node", ntype): each for ntype, each in nodes.items()}
    for etype in inputs.edges:
        known["edge", etype] = Numbering("edge", etype, IdMap(range(len(inputs.edges[etype][0]))))
    if sizes is not None:
        known["graph", ""] = Numbering("graph", "", IdMap(range(len(sizes))))
    columns = {key: _of(known, *key[:2], c.path).arranged(c) for key, c in inputs.columns.items()}
    splits = _numbered(inputs.splits, known, seed)
    edges: EdgeLists = {
        etype: (nodes[etype[0]].spent(src), nodes[etype[2]].spent(dst))
        for etype, (src, dst) in inputs.edges.items()
    }
    if sizes is not None:
        owners = np.repeat(np.arange(len(sizes)), sizes)
        for etype, (src, dst) in edges.items():
            inputs.edges[etype][0].places.refuse(owners[src] != owners[dst], "it joins two graphs")
    for read in (inputs.edges, inputs.columns, inputs.tables, inputs.splits, nodes, known):
        read.clear()
    topology = build_topology(edges, columns, maps, undirected, self_loops)
    return Contents(topology, maps, columns, splits, sizes)


def _of(known: _Numberings, part: str, type_: AnyType, path: str) -> Numbering:
    if (part, type_) not in known:
        raise DatasetError(f"{path!r} is for {part}s{of_type(type_ or None)}, but there are none")
    return known[part, type_]


def _numbered(splits: list[Split], known: _Numberings, seed: int) -> list[tuple[Split, Array]]:
    keys = [(split.name, split.type) for split in splits]
    for split in splits:
        others = {each.part for each in splits if each.name == split.name}
        if keys.count((split.name, split.type)) > 1 or len(others) > 1:
            raise DatasetError(f"the split {split.name!r} is given twice")
    given = [(s, _members(s, known)) for s in splits if not isinstance(s.members, float)]
    shares = [each for each in splits if isinstance(each.members, float)]
    ordered = [split for split, _ in given if split.part != "pair"] + shares
    for owner in dict.fromkeys((split.part, split.type) for split in ordered):
        free = np.ones(len(known[owner].map), np.bool_)
        for split, members in [each for each in given if (each[0].part, each[0].type) == owner]:
            if not free[members].all() and "/" not in split.name:
                warn(f"the split {split.name!r} shares {split.part}s with another")
            free[members] = False
        if own := [each for each in shares if (each.part, each.type) == owner]:
            given += zip(own, _drawn(own, np.flatnonzero(free), seed), strict=False)
    return given


def _members(split: Split, known: _Numberings) -> Array:
    members, part = split.members, "edge" if split.part == "pair" else split.part
    own = _of(known, part, split.type, split.path)
    if isinstance(members, list):
        ends = zip(split.type[::2], members, strict=True)
        return np.array([known["node", ntype].numbers(ids) for ntype, ids in ends], np.int64)
    if isinstance(members, OriginalIds):
        advice = ". If this is a mask, save it as bool"
        return distinct_numbers(own.map, members, own.noun, advice).astype(np.int64)
    mask = Column(held(np.asarray(members)), split.path, Options(fill=0))
    return np.flatnonzero(own.arranged(mask).whole())


def _drawn(shares: list[Split], left: Array, seed: int) -> list[Array]:
    """Each one's share of what the other splits have `left`."""
    ends = np.cumsum(np.array([split.members for split in shares]))
    if ends[-1] > 1 + 1e-9:
        raise DatasetError(f"the splits {listing(s.name for s in shares)} add up to {ends[-1]:.0%}")
    left = left[permutation(len(left), derive(seed))]
    return [np.sort(piece) for piece in np.split(left, np.round(ends * len(left)).astype(int))]
