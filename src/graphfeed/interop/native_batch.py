"""The disjoint union of our own graphs.

Batching small graphs is bound by cache misses on their Python objects, not by their data. So each
graph keeps a digest, one flat tuple that refers straight to what a union needs. It holds the live
column dicts and views of the edges, never copies, so it cannot go stale.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np
import torch

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed.errors import SampleError
from graphfeed.graph.edges import Edges
from graphfeed.graph.frames import Frame
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import AnyType, EdgeType, Part
from graphfeed.graph.structure import Structure
from graphfeed.interop import merge
from graphfeed.interop.adapter import Collate


@lru_cache(maxsize=256)
def _shared(layout: tuple[tuple[Part, AnyType], ...]) -> object:
    """One object for all equal layouts, which then compare by identity."""
    return layout


def _digest(graph: Structure) -> tuple[Any, ...]:
    """The layout, whether it is a batch, `attrs`, then each type's rows, columns and edges."""
    parts: tuple[Part, Part] = ("node", "edge")
    layout = tuple((part, type_) for part in parts for type_ in sorted(graph.frames[part]))
    items = [_shared(layout), bool(graph.batch_counts), graph.attrs]
    for part, type_ in layout:
        frame = graph.frames[part][type_]
        items += (frame.rows, frame.columns)
        if part == "edge":
            index = graph.adjacency[type_].index
            items.append(index.view(-1) if index.is_cpu and index.is_contiguous() else None)
    graph.digest = tuple(items)
    return graph.digest


def batch_graphs(graphs: Sequence[Structure], collate: Collate) -> Graph:
    digests = merge.field_of(graphs, "digest")
    if not all(digests):
        digests = [digest or _digest(graph) for graph, digest in zip(graphs, digests, strict=True)]
    fields = zip(*digests, strict=False)
    layouts, nested, attrs = next(fields), any(next(fields)), next(fields)
    if layouts.count(layouts[0]) != len(graphs):
        raise merge.other_types(graphs)
    first = graphs[0]
    batch = Graph.unchecked(dict(first.adjacency), {p: dict(f) for p, f in first.frames.items()})
    batch.batch_counts = {"node": {}, "edge": {}}
    counts = {}
    for part, type_ in layouts[0]:
        rows = next(fields)
        pieces = merge.columns_by_name(next(fields), rows)
        columns = {name: merge.merge_column(name, each) for name, each in pieces.items()}
        batch.frames[part][type_] = Frame(sum(rows), columns)
        counts[type_] = np.fromiter(rows, np.int64)
        batch.batch_counts[part][type_] = (
            torch.cat([cast(Graph, graph)._batch_counts(part, type_) for graph in graphs])
            if nested
            else torch.from_numpy(counts[type_]).to(first.device)
        )
        if part == "edge":
            nodes = np.array([counts[type_[0]], counts[type_[2]]])
            batch.adjacency[type_] = _edges(graphs, type_, next(fields), nodes, counts[type_])
    if any(attrs):
        batch.attrs = collate(list(attrs))
    return batch


def _edges(
    graphs: Sequence[Structure],
    etype: EdgeType,
    flat: tuple[torch.Tensor, ...],
    nodes: Array,
    edges: Array,
) -> Edges:
    try:
        # PyTorch joins tensors several times faster end to end than side by side.
        joined = torch.cat(flat)
    except TypeError:  # some graph has no flat view
        indices = [graph.adjacency[etype].index for graph in graphs]
        return Edges(merge.merge_edges(indices, nodes, edges))
    merge.check_node_total(nodes, joined.dtype)
    if len(joined) != 2 * edges.sum():
        raise SampleError("the edges of a graph have been resized in place")
    index = torch.empty_like(joined).view(2, len(joined) // 2)
    _side_by_side(joined.numpy(), nodes, edges, index.numpy())
    return Edges(index)


@kernel
def _side_by_side(joined: Array, nodes: Array, edges: Array, index: Array) -> None:
    """`joined` is each graph's sources, then its destinations. Shift both into `index`."""
    for end in range(2):
        at = shift = 0
        for graph in range(len(edges)):
            count = edges[graph]
            origin, target = joined[2 * at + end * count :], index[end, at:]
            for i in range(count):
                target[i] = origin[i] + shift
            at += count
            shift += nodes[end, graph]
