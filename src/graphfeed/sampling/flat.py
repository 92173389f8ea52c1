"""A graph of any types as one untyped graph, for walks and partitions that cross types."""

import itertools

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed._util.extras import import_extra
from graphfeed.errors import GraphError
from graphfeed.topology.relation import Relation, build_relation
from graphfeed.topology.topology import Topology


def first_nodes(graph: Topology) -> dict[str, int]:
    """Nodes are numbered type after type. This is where each type starts."""
    return dict(zip(graph.counts, itertools.accumulate([0, *graph.counts.values()]), strict=False))


def by_type(graph: Topology, nodes: Array) -> dict[str, Array]:
    return {
        ntype: nodes[(nodes >= first) & (nodes < first + graph.counts[ntype])] - first
        for ntype, first in first_nodes(graph).items()
    }


def _flat_edges(graph: Topology) -> tuple[Array, Array]:
    first, at = first_nodes(graph), 0
    edges = np.empty((2, graph.num_edges()), index_type(graph.num_nodes()))
    for etype, relation in graph.relations.items():
        own = edges[:, at : at + len(relation.entries)]
        own[0], own[1] = relation.sources, relation.destinations()
        own += np.array([[first[etype[0]]], [first[etype[2]]]], edges.dtype)
        at += len(relation.entries)
    return edges[0], edges[1]


def outgoing(graph: Topology) -> Relation:
    """Turned round, so that each node's `sources` are where its edges lead."""
    if len(graph.counts) == len(graph.relations) == 1:
        [relation] = graph.relations.values()
        if relation.mirrored:
            return relation

    def make() -> Relation:
        (src, dst), count = _flat_edges(graph), graph.num_nodes()
        return build_relation(dst, src, count, count, mirror=False)

    return graph.derived("outgoing", make)


def partition(graph: Topology, num_parts: int) -> Array:
    """Each node's part, by METIS."""
    count = graph.num_nodes()
    if num_parts > count:
        raise GraphError(f"{count:,} nodes cannot be split into {num_parts:,} parts")
    if count >= 1 << 31:
        raise GraphError(f"METIS can split fewer than 2**31 nodes, but the graph has {count:,}")
    pymetis = import_extra("pymetis", "graphfeed[cluster]", "ClusterGCNSampler")

    def make() -> Array:
        src, dst = (ends.astype(np.int64) for ends in _flat_edges(graph))
        # METIS crashes unless the graph is symmetric, without loops or repeated edges.
        src, dst = src[src != dst], dst[src != dst]
        keys = np.sort(np.concatenate([src * count + dst, dst * count + src]))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        if num_parts == 1 or not len(keys):
            return np.arange(count) * num_parts // count
        starts = np.searchsorted(keys, np.arange(count + 1) * count)
        adjacency = pymetis.CSRAdjacency(starts, keys % count)
        _, parts = pymetis.part_graph(num_parts, adjacency, options=pymetis.Options(seed=0))
        return np.array(parts, np.int64)

    return graph.derived(("partition", num_parts), make)
