"""The topology of an import, and the fingerprints of its numbering."""

from collections.abc import Mapping

import numpy as np
import xxhash

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError
from graphfeed.graph import fingerprints
from graphfeed.graph.edges import EdgeLists
from graphfeed.graph.names import AnyType, EdgeType, of_type
from graphfeed.importer.inputs import Key
from graphfeed.tables.reporting import note
from graphfeed.tables.rows import Rows, rearranged
from graphfeed.topology import building
from graphfeed.topology.relation import CHUNK, Relation, count_degrees
from graphfeed.topology.topology import Topology

#: A self-loop's edge features, as in DGL and PyG.
LOOP_VALUE = 1
#: Each column that samplers can use as weights or times is stored twice, so their number is capped.
MOST_EDATA = 8

_Maps = Mapping[str, IdMap]


def _add_loops(edges: EdgeLists, columns: dict[Key, Rows], counts: Mapping[str, int]) -> None:
    """Append a loop for each node that has none, so that the given edges keep their ids."""
    if not (etypes := [etype for etype in edges if etype[0] == etype[2]]):
        raise DatasetError("self_loops=True needs a relation from a node type to itself")
    for etype in etypes:
        (src, dst), lacking = edges[etype], np.ones(counts[etype[0]], np.bool_)
        lacking[src[src == dst]] = False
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
    return {t: fingerprints.of_nodes(maps[t].fingerprint, degrees[t]) for t in maps}


def _edge_fingerprint(etype: EdgeType, ends: tuple[Array, Array], maps: _Maps) -> str:
    hasher = xxhash.xxh3_128(b"edges")
    for ntype, ids in zip(etype[::2], ends, strict=True):
        hasher.update(maps[ntype].fingerprint.encode())
        for start in range(0, len(ids), CHUNK):
            hasher.update(ids[start : start + CHUNK].astype(index_type(len(maps[ntype]))).data)
    return hasher.hexdigest()


@kernel
def _lopsidedness(src: Array, dst: Array) -> int:
    """A sum of hashes, which is 0 if each edge comes as often as its reverse, and else hardly."""
    total = np.uint64(0)
    for i in range(len(src)):
        low, high = np.uint64(min(src[i], dst[i])), np.uint64(max(src[i], dst[i]))
        bits = (low * np.uint64(0x9E3779B97F4A7C15) + high) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> np.uint64(31)) * np.uint64(0x94D049BB133111EB)
        total += (bits ^ bits >> np.uint64(29)) * np.uint64(np.sign(np.int64(dst[i]) - src[i]))
    return int(total != 0)


def _loops_once(relation: Relation) -> Relation:
    """A loop is its own reverse."""
    twice = (relation.sources == relation.destinations()) & (relation.signed_ids < 0)
    return relation.select(~twice) if twice.any() else relation


def build_topology(
    edges: EdgeLists, columns: dict[Key, Rows], maps: _Maps, undirected: bool, self_loops: bool
) -> Topology:
    """With `self_loops`, the edge features among the `columns` gain rows for the loops."""
    counts = {ntype: len(each) for ntype, each in maps.items()}
    prints = _node_fingerprints(edges, maps)  # of the given edges alone, so loops change nothing
    if self_loops:
        _add_loops(edges, columns, counts)
    relations, reverses = dict[EdgeType, Relation](), dict[EdgeType, EdgeType]()
    for etype, ends in edges.items():
        scalars = [
            (key[2], rows)
            for key, rows in columns.items()
            if key[:2] == ("edge", etype) and len(rows.shape) == 1 and rows.classes is None
            if rows.dtype.kind in "biuf"
        ]
        edata = {name: rows.whole() for name, rows in scalars[:MOST_EDATA]}
        reverse = undirected and not _has_reverse(etype, edges)
        built, _, added = building.build({etype: ends}, counts, edata, reverse)
        if built[etype].mirrored:
            built[etype] = _loops_once(built[etype])
        relations |= built
        reverses |= added
        prints |= dict.fromkeys(built, _edge_fingerprint(etype, ends, maps))
    ordered = {etype: relations[etype] for etype in [*edges, *reverses]}
    return Topology(ordered, counts, reverses, prints)


def _has_reverse(etype: EdgeType, edges: EdgeLists) -> bool:
    (a, name, b), (src, dst) = etype, edges[etype]
    if a == b:
        found = bool((src != dst).any()) and not _lopsidedness(src, dst)
    else:
        forward = name.startswith("rev_") and (b, name.removeprefix("rev_"), a) in edges
        found = forward or (b, f"rev_{name}", a) in edges
    if found:
        note(f"the edges{of_type(etype)} already run both ways, so no reverses were added")
    return found
