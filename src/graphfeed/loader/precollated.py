"""`pack=True`: a dataset of small graphs, collated once, from which each batch is then cut.

Collating visits dozens of Python objects for each sample. Cutting a batch out of flat arrays takes
the same few calls whatever its size.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from graphfeed._runtime.kernel import kernel
from graphfeed._runtime.pool import empty_array
from graphfeed._util.aliases import Array, Sample
from graphfeed._util.dtypes import tensor_bytes
from graphfeed.graph.edges import Edges
from graphfeed.graph.frames import Column, ColumnMap, Frame
from graphfeed.graph.graph import Graph
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import Part
from graphfeed.graph.structure import Structure
from graphfeed.interop.registry import adapter_named, adapter_of
from graphfeed.interop.walk import children, map_leaves
from graphfeed.loader.collate import collate, collate_columns
from graphfeed.samples.any_dataset import each_sample
from graphfeed.samples.source import AnyDataset


class Precollated:
    def __init__(self, dataset: AnyDataset, collator: Callable[[Sample], Sample] | None) -> None:
        samples = list(each_sample(dataset))
        if samples:
            (collator or collate)(samples[:1])  # refuses whole minibatches
        self._numbers = np.arange(len(samples))
        self._parts = _Loose(samples, collator) if collator or not samples else _flatten(samples)

    def take(self, indices: Sequence[int]) -> Sample:
        """What `collate` gives for these samples."""
        # Indexing checks the indices and wraps negative ones, as a list would, for the kernels.
        return _take(self._parts, self._numbers[np.fromiter(indices, np.int64)])


def _take(parts: Sample, indices: Array) -> Sample:
    return map_leaves(parts, lambda part: part.take(indices))


def _flatten(items: list[Sample]) -> Sample:
    """One place in all the samples, as containers whose leaves can `take`."""
    if children(items[0]) is not None:
        return collate_columns(items, _flatten)
    if isinstance(items[0], torch.Tensor | np.ndarray | np.generic | int | float):
        table = collate(items)
        return _Table(table) if _is_plain(table) else _Loose(items)
    adapter = adapter_of(items[0])
    # PyG decides attribute by attribute how to batch, so only its own collation is exact.
    if adapter and adapter.format != "pyg" and all(adapter_of(item) is adapter for item in items):
        graphs = [adapter.to_native(item) for item in items]
        if all(map(_can_flatten, graphs)):
            return _Graphs(graphs, adapter.format)
    return _Loose(items)


def _is_plain(value: Column) -> bool:
    if is_mark(value):
        return value.id_ is None
    return bool(value.is_cpu and value.layout == torch.strided and not value.requires_grad)


def _can_flatten(graph: Structure) -> bool:
    frames = (frame for of_part in graph.frames.values() for frame in of_part.values())
    plain = all(_is_plain(column) for frame in frames for column in frame.values())
    return plain and graph.device.type == "cpu" and not graph.is_block and not graph.batch_counts


class _Loose:
    """What has no flat form is collated batch by batch."""

    _collator: Callable[[Sample], Sample] | None = None

    def __init__(
        self, items: list[Sample], collator: Callable[[Sample], Sample] | None = None
    ) -> None:
        self._items, self._collator = items, collator

    def take(self, indices: Array) -> Sample:
        return (self._collator or collate)([self._items[index] for index in indices.tolist()])


class _Table:
    """The rows of a tensor, of which a batch takes some runs."""

    def __init__(self, table: torch.Tensor) -> None:
        self._rows, self._row_shape, self._dtype = len(table), table.shape[1:], table.dtype
        self._bytes = tensor_bytes(table)

    def take(self, indices: Array) -> torch.Tensor:
        return self.runs(indices, np.ones_like(indices), len(indices))

    def runs(self, starts: Array, counts: Array, total: int) -> torch.Tensor:
        width = len(self._bytes) // max(1, self._rows)
        if not total * width:
            return torch.empty((total, *self._row_shape), dtype=self._dtype)
        out = empty_array((total * width,), np.uint8)
        _copy_runs(self._bytes, width, starts, counts, out)
        return torch.from_numpy(out).view(self._dtype).view(total, *self._row_shape)


class _Graphs:
    def __init__(self, graphs: list[Structure], format: str) -> None:
        self._format = format
        self._attrs = _flatten([graph.attrs for graph in graphs])
        whole = adapter_named("native").batch(graphs, lambda attrs: {})
        self._edges = {etype: edges.index.numpy() for etype, edges in whole.adjacency.items()}
        # Node types come first, since edges shift by how far their nodes move.
        self._types: list[tuple[Part, Any, Array, Array, ColumnMap]] = []
        for part, batch_counts in whole.batch_counts.items():
            for type_, frame in whole.frames[part].items():
                counts = batch_counts[type_].numpy()
                columns = {name: c if is_mark(c) else _Table(c) for name, c in frame.items()}
                self._types.append((part, type_, counts.cumsum() - counts, counts, columns))

    def take(self, indices: Array) -> Sample:
        batch = Graph.unchecked({}, {"node": {}, "edge": {}})
        batch.attrs, batch.batch_counts = _take(self._attrs, indices), {"node": {}, "edge": {}}
        moves = {}
        for part, type_, all_starts, all_counts, tables in self._types:
            starts, counts = all_starts[indices], all_counts[indices]
            ends = counts.cumsum()
            total, moves[type_] = int(ends[-1]), ends - counts - starts
            columns = {
                name: table.runs(starts, counts, total) if isinstance(table, _Table) else table
                for name, table in tables.items()
            }
            batch.frames[part][type_] = Frame(total, columns)
            batch.batch_counts[part][type_] = torch.from_numpy(counts)
            if part == "edge":
                whole = self._edges[type_]
                index = empty_array((2, total), whole.dtype)
                _copy_edges(whole, starts, counts, moves[type_[0]], moves[type_[2]], index)
                batch.adjacency[type_] = Edges(torch.from_numpy(index))
        return adapter_named(self._format).from_native(batch)


@kernel
def _copy_runs(table: Array, width: int, starts: Array, counts: Array, out: Array) -> None:
    at = 0
    for run in range(len(starts)):
        origin, target = table[starts[run] * width :], out[at:]
        for i in range(counts[run] * width):
            target[i] = origin[i]
        at += counts[run] * width


@kernel
def _copy_edges(
    whole: Array, starts: Array, counts: Array, src_moves: Array, dst_moves: Array, out: Array
) -> None:
    at = 0
    for run in range(len(starts)):
        for end in range(2):
            origin, target = whole[end, starts[run] :], out[end, at:]
            move = dst_moves[run] if end else src_moves[run]
            for i in range(counts[run]):
                target[i] = origin[i] + move
        at += counts[run]
