"""The topology of a DGL graph, built once for all the loaders of that graph."""

import warnings
from typing import Any

import dgl
import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed.errors import GraphError, GraphfeedWarning
from graphfeed.graph.names import EdgeType, of_type
from graphfeed.topology.topology import Topology

WEIGHTS = "prob"


def _cache(graph: dgl.DGLGraph) -> dict[object, Any]:
    """DGL drops this when the graph's structure changes, and never pickles it."""
    cache: dict[object, Any] = graph._graph._cache
    return cache


def directed(etype: EdgeType, outward: bool) -> EdgeType:
    return etype[::-1] if outward else etype


def ends_of(graph: dgl.DGLGraph, etype: EdgeType) -> tuple[Array, Array]:
    """The sources and the destinations, by edge id."""
    if "coo" in graph.formats()["created"]:
        src, dst = graph.edges(etype=etype)
        return src.numpy(), dst.numpy()
    # Without COO, DGL lists edges only in the order that it keeps them.
    *listed, ids = (each.numpy() for each in graph.edges("all", None, etype))
    ends = np.empty((2, len(ids)), ids.dtype)
    ends[0, ids], ends[1, ids] = listed
    return ends[0], ends[1]


def all_ends_of(graph: dgl.DGLGraph) -> dict[EdgeType, tuple[Array, Array]]:
    """They are kept for the next pass."""
    cache, key = _cache(graph), (ends_of, *graph.canonical_etypes)
    if key not in cache:
        cache[key] = {etype: ends_of(graph, etype) for etype in graph.canonical_etypes}
    return dict(cache[key])


def topology_of(graph: dgl.DGLGraph, outward: bool = False) -> Topology:
    """With `outward`, every edge is turned round, so that in-edges are the graph's out-edges."""
    cache, key = _cache(graph), (Topology, outward, *graph.ntypes, *graph.canonical_etypes)
    if key not in cache:
        edges = {
            directed(etype, outward): ends_of(graph, etype)[:: -1 if outward else 1]
            for etype in graph.canonical_etypes
        }
        cache[key] = Topology.from_edges(edges, {t: graph.num_nodes(t) for t in graph.ntypes})
    topology: Topology = cache[key]
    return topology


def weighted_topology_of(graph: dgl.DGLGraph, outward: bool, name: str) -> Topology:
    """With the edges' column `name` as `WEIGHTS`. It is made anew once that column has changed."""
    plain = topology_of(graph, outward)
    frames = zip(graph.canonical_etypes, graph._edge_frames, strict=True)
    columns = {directed(t, outward): frame[name].detach() for t, frame in frames if name in frame}
    if not columns:
        warnings.warn(
            f"the sampler's prob or mask is {name!r}, which is not among the graph's edata, so "
            "neighbours are drawn uniformly, as DGL would.",
            GraphfeedWarning,
            stacklevel=1,
        )
        return plain
    cache, key = _cache(graph), (plain, name)
    known = cache[key][0] if key in cache else {}
    if known.keys() != columns.keys() or not all(known[t].equal(columns[t]) for t in known):
        relations = dict(plain.relations)
        for etype, column in columns.items():
            if column.numel() != len(column):
                raise GraphError(
                    f"prob or mask must be one number for each edge, but {name!r}{of_type(etype)} "
                    f"has shape {tuple(column.shape)}"
                )
            # DGL never draws an edge whose value is not positive, and integers are masks.
            values = (column > 0).float()
            if column.is_floating_point():
                values = torch.where(column > 0, column, 0).double()
            weights = relations[etype].by_entry(values.reshape(-1).numpy())
            relations[etype] = relations[etype]._replace(edata={WEIGHTS: weights})
        copies = {etype: column.clone() for etype, column in columns.items()}
        cache[key] = copies, Topology(relations, plain.counts, {})
    topology: Topology = cache[key][1]
    return topology
