"""The topology of an import, and the fingerprints of its numbering."""

from collections.abc import Mapping

import numpy as np
import xxhash

from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError
from graphfeed.graph import fingerprints
from graphfeed.graph.edges import EdgeLists
from graphfeed.graph.names import AnyType, EdgeType, check_etype, of_type
from graphfeed.importer.earlier_import import Gone
from graphfeed.importer.inputs import Key
from graphfeed.tables.reporting import note
from graphfeed.tables.rows import Rows, rearranged
from graphfeed.topology import building
from graphfeed.topology.relation import CHUNK, Relation, build_relation, count_degrees
from graphfeed.topology.symmetry import is_symmetric
from graphfeed.topology.topology import DATED, FILLED, TIME, UNTIMED, Extras, Topology

#: A self-loop's edge features, as in DGL and PyG.
LOOP_VALUE = 1
#: So many columns are copied into the topology. Samplers read any others from the dataset.
MOST_EDATA = 8

_Maps = Mapping[str, IdMap]


def _add_loops(
    edges: EdgeLists, columns: dict[Key, Rows], counts: Mapping[str, int], gone: Mapping[str, Gone]
) -> None:
    """Append a loop for each node that has none, so that the given edges keep their ids."""
    if not (etypes := [etype for etype in edges if etype[0] == etype[2]]):
        raise DatasetError("self_loops=True needs a relation from a node type to itself")
    for etype in etypes:
        (src, dst), lacking = edges[etype], np.ones(counts[etype[0]], np.bool_)
        lacking[src[src == dst]] = False
        if etype[0] in gone:
            lacking[gone[etype[0]].numbers] = False
        nodes = np.flatnonzero(lacking).astype(src.dtype)
        edges[etype] = np.concatenate([src, nodes]), np.concatenate([dst, nodes])

        def places(ids: Array, given: int = len(src)) -> Array:
            return np.where(ids < given, ids, -1)

        for key in [key for key in columns if key[:2] == ("edge", etype)]:
            columns[key] = rearranged(columns[key], len(src) + len(nodes), places, LOOP_VALUE)


def _node_fingerprints(edges: EdgeLists, maps: _Maps) -> dict[AnyType, str]:
    degrees = {ntype: np.zeros(len(each), np.uint32) for ntype, each in maps.items()}
    for etype, ends in edges.items():
        for ntype, ids in zip(etype[::2], ends, strict=True):
            count_degrees(ids, degrees[ntype])
    return {t: fingerprints.of_nodes(maps[t]._numbering, degrees[t]) for t in maps}


def _edge_fingerprint(etype: EdgeType, ends: tuple[Array, Array], maps: _Maps) -> str:
    hasher = xxhash.xxh3_128(b"edges")
    for ntype, ids in zip(etype[::2], ends, strict=True):
        hasher.update(fingerprints.of_ids(maps[ntype]._numbering).encode())
        for start in range(0, len(ids), CHUNK):
            hasher.update(ids[start : start + CHUNK].astype(index_type(len(maps[ntype]))).data)
    return hasher.hexdigest()


def _loops_once(relation: Relation) -> Relation:
    """A loop is its own reverse."""
    twice = (relation.sources == relation.destinations()) & (relation.signed_ids < 0)
    return relation.select(~twice) if twice.any() else relation


def build_topology(
    edges: EdgeLists,
    columns: dict[Key, Rows],
    maps: _Maps,
    gone: Mapping[str, Gone],
    undirected: bool,
    self_loops: bool,
) -> Topology:
    """With `self_loops`, the edge features among the `columns` gain rows for the loops."""
    counts = {ntype: len(each) for ntype, each in maps.items()}
    prints = _node_fingerprints(edges, maps)  # of the given edges alone, so loops change nothing
    if self_loops:
        _add_loops(edges, columns, counts, gone)
    relations, reverses = dict[EdgeType, Relation](), dict[EdgeType, EdgeType]()
    scalars: dict[AnyType, list[tuple[str, Rows]]] = {etype: [] for etype in edges}
    for (part, type_, name), rows in columns.items():
        if part == "edge" and len(rows.shape) == 1 and rows.classes is None:
            scalars[type_] += [(name, rows)] * (rows.dtype.kind in "biuf")
    for etype, ends in edges.items():
        edata = {name: rows.whole() for name, rows in scalars[etype][:MOST_EDATA]}
        reverse = undirected and not _has_reverse(etype, edges)
        own = {ntype: counts[ntype] for ntype in etype[::2]}
        built, _, added = building.build({etype: ends}, own, edata, reverse)
        if built[etype].mirrored:
            built[etype] = _loops_once(built[etype])
        relations |= built
        reverses |= added
        prints |= dict.fromkeys(built, _edge_fingerprint(etype, ends, maps))
    ordered = {etype: relations[etype] for etype in [*edges, *reverses]}
    traits = [
        (check_etype(type_), name, trait)
        for (part, type_, name), rows in columns.items()
        for trait, holds in ((DATED, rows.dated), (FILLED, rows.filled))
        if part == "edge" and holds
    ]
    return Topology(ordered, counts, reverses, prints, Extras(traits=frozenset(traits)))


def linked_topology(
    edges: EdgeLists, maps: _Maps, times: dict[str, Array], dated: bool
) -> Topology:
    """For a database. Each link's reverse is a type of its own, even within one table.

    It empties `edges`, so that they take no memory beside the relations.
    """
    counts, prints = {t: len(each) for t, each in maps.items()}, _node_fingerprints(edges, maps)
    reverses = {(b, f"rev_{name}", a): (a, name, b) for a, name, b in edges}
    for etype in reverses.keys() & edges.keys():
        raise DatasetError(f"the link {etype!r} has the name of another's reverse. Rename it.")
    relations = dict[EdgeType, Relation]()
    for reverse, etype in reverses.items():
        src, dst = ends = edges.pop(etype)
        relations[etype] = build_relation(src, dst, counts[etype[0]], counts[etype[2]], False)
        relations[reverse] = build_relation(dst, src, counts[etype[2]], counts[etype[0]], False)
        prints[etype] = prints[reverse] = _edge_fingerprint(etype, ends, maps)
    traits = [(t, TIME, DATED if t in times else UNTIMED) for t in maps if dated or t not in times]
    extras = Extras({TIME: times}, frozenset(traits)) if times else None
    ordered = {etype: relations[etype] for etype in [*reverses.values(), *reverses]}
    return Topology(ordered, counts, reverses, prints, extras)


def _has_reverse(etype: EdgeType, edges: EdgeLists) -> bool:
    (a, name, b), (src, dst) = etype, edges[etype]
    if a == b:
        found = is_symmetric(src, dst)
    else:
        forward = name.startswith("rev_") and (b, name.removeprefix("rev_"), a) in edges
        found = forward or (b, f"rev_{name}", a) in edges
    if found:
        note(f"the edges{of_type(etype)} already run both ways, so no reverses were added")
    return found
