"""From what was read to what is stored: nodes get numbers, and all else follows them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphfeed._runtime.random import derive, permutation
from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError
from graphfeed.graph.edges import EdgeLists
from graphfeed.graph.names import AnyType, check_etype, of_type
from graphfeed.importer.class_codes import recode
from graphfeed.importer.earlier_import import Earlier, Gone, Retired
from graphfeed.importer.imported_topology import build_topology
from graphfeed.importer.inputs import Column, Inputs, Key, Split
from graphfeed.importer.link_splits import Links, Members
from graphfeed.importer.numbering import NodeNumbering, Numbering
from graphfeed.importer.renumbering import check_graphs, renumber
from graphfeed.tables.id_column import OriginalIds
from graphfeed.tables.id_join import distinct_numbers
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import warn
from graphfeed.tables.rows import Rows, held
from graphfeed.topology.topology import Topology

#: By part and type.
_Numberings = dict[tuple[str, AnyType], Numbering]
#: Each split with the numbers of its members.
_Numbered = list[tuple[Split, Array]]


class Contents(NamedTuple):
    topology: Topology
    maps: dict[str, IdMap]
    columns: dict[Key, Rows]
    splits: _Numbered
    graph_sizes: Array | None
    gone: Mapping[str, Gone] = {}  # nothing writes to it
    retired: Sequence[Retired] = ()


def assemble(
    inputs: Inputs, earlier: Earlier | None, undirected: bool, self_loops: bool, seed: int
) -> Contents:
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
    given = _given(inputs.splits, known)
    edges: EdgeLists = {
        etype: (nodes[etype[0]].spent(src), nodes[etype[2]].spent(dst))
        for etype, (src, dst) in inputs.edges.items()
    }
    splits = given + _drawn(inputs.splits, given, known, edges, undirected, seed)
    if sizes is not None:
        owners = np.repeat(np.arange(len(sizes)), sizes)
        for etype, (src, dst) in edges.items():
            inputs.edges[etype][0].places.refuse(owners[src] != owners[dst], "it joins two graphs")
    for read in (inputs.edges, inputs.columns, inputs.tables, inputs.splits, nodes, known):
        read.clear()
    gone, retired = dict[str, Gone](), list[Retired]()
    if earlier is not None:
        earlier.check_types(maps)
        check_graphs(earlier, sizes)
        recode(earlier, columns)
        gone = renumber(earlier, maps, edges, columns, splits)
        retired = earlier.retired(maps, columns)
    topology = build_topology(edges, columns, maps, gone, undirected, self_loops)
    return Contents(topology, maps, columns, splits, sizes, gone, retired)


def _of(known: _Numberings, part: str, type_: AnyType, path: str) -> Numbering:
    if (part, type_) not in known:
        raise DatasetError(f"{path!r} is for {part}s{of_type(type_ or None)}, but there are none")
    return known[part, type_]


def _given(splits: list[Split], known: _Numberings) -> _Numbered:
    keys = Counter((split.name, split.type) for split in splits)
    parts = Counter(name for name, _ in {(split.name, split.part) for split in splits})
    for split in splits:
        if keys[split.name, split.type] > 1 or parts[split.name] > 1:
            raise DatasetError(f"the split {split.name!r} is given twice")
    return [(s, _members(s, known)) for s in splits if not isinstance(s.members, float)]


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


def _drawn(
    splits: list[Split],
    given: _Numbered,
    known: _Numberings,
    edges: EdgeLists,
    undirected: bool,
    seed: int,
) -> _Numbered:
    """The splits that are shares of what the `given` ones have left."""
    chosen: dict[tuple[str, AnyType], Members] = {}
    shares: dict[tuple[str, AnyType], list[Split]] = {}
    for split, members in given:
        if split.part != "pair":
            chosen.setdefault((split.part, split.type), {})[split.name] = members
    for split in splits:
        if isinstance(split.members, float):
            chosen.setdefault((split.part, split.type), {})
            shares.setdefault((split.part, split.type), []).append(split)
    counts = {str(t): len(each.map) for (part, t), each in known.items() if part == "node"}
    of_edges = {check_etype(t): dict(own) for (part, t), own in chosen.items() if part == "edge"}
    links, drawn = Links(edges, counts, of_edges), _Numbered()
    links.check(undirected)
    for (part, type_), own in chosen.items():
        free = np.ones(len(known[part, type_].map), np.bool_)
        for name, members in own.items():
            if not free[members].all() and "/" not in name:
                warn(f"the split {name!r} shares {part}s with another")
            free[members] = False
        if not (wanted := shares.get((part, type_))):
            continue
        names, ends = [s.name for s in wanted], np.cumsum(np.array([s.members for s in wanted]))
        if ends[-1] > 1 + 1e-9:
            raise DatasetError(f"the splits {listing(names)} add up to {ends[-1]:.0%}")
        order = np.flatnonzero(free)[permutation(int(free.sum()), derive(seed))]
        if part == "edge":
            pieces = links.draw(check_etype(type_), names, ends, order)
        else:
            pieces = list(map(np.sort, np.split(order, np.round(ends * len(order)).astype(int))))
        drawn += zip(wanted, pieces, strict=False)
    return drawn
