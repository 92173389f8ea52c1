"""Joining the columns and marks of several graphs into those of one batch."""

import copy
import itertools
from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.errors import SampleError
from graphfeed.graph.frames import Column, ColumnMap
from graphfeed.graph.ids import as_ids
from graphfeed.graph.marks import LazyFeature, is_mark


def other_types(graphs: Sequence[Any]) -> SampleError:
    """The error for our graphs, or DGL's, that differ in their types."""
    types = [{*graph.ntypes, *graph.canonical_etypes} for graph in graphs]
    uneven = sorted(set.union(*types) - set.intersection(*types), key=str)
    return SampleError(
        "graphs can be batched only if they have the same node and edge types, but only some have "
        f"{listing(uneven)}. Give the others those types, with no nodes or edges."
    )


def field_of(items: Iterable[object], name: str) -> list[Any]:
    """One attribute of each item. Batching is bound by loops like this, so they run in C."""
    return list(map(attrgetter(name), items))


def by_key(mappings: Sequence[ColumnMap]) -> dict[str, list[Column]] | None:
    """Each key's values across `mappings`, or None unless they all have the same keys."""
    if len(set(map(len, mappings))) > 1:
        return None
    try:
        return {key: list(map(itemgetter(key), mappings)) for key in mappings[0]}
    except KeyError:
        return None


def columns_by_name(tables: Sequence[ColumnMap], rows: Sequence[int]) -> dict[str, list[Column]]:
    """Each column's pieces. As in DGL, a table without rows need not have the columns."""
    if 0 in rows:
        tables = list(itertools.compress(tables, rows)) or [max(tables, key=len)]
    columns = by_key(tables)
    if columns is None:
        other = next(table for table in tables if table.keys() != tables[0].keys())
        raise SampleError(
            "graphs can be batched only if they have the same columns, but one has "
            f"{listing(tables[0])} and another {listing(other)}"
        )
    return columns


def merge_column(name: str, pieces: list[Column]) -> Column:
    if is_mark(pieces[0]):
        return merge_marks(name, pieces, stack=False)
    try:
        column = torch.cat(pieces)
    except (RuntimeError, TypeError) as error:
        raise SampleError(f"the graphs' columns {name!r} cannot be batched: {error}") from None
    if len(dtypes := set(field_of(pieces, "dtype"))) > 1:
        raise SampleError(f"the graphs' columns {name!r} are of {listing(sorted(dtypes, key=str))}")
    return column


def check_node_total(nodes: Array, dtype: torch.dtype) -> None:
    if dtype != torch.int64 and int(nodes.sum(1).max()) > torch.iinfo(dtype).max:
        raise SampleError(f"the batch has too many nodes for ids of {dtype}")


def merge_edges(indices: list[torch.Tensor], nodes: Array, edges: Array) -> torch.Tensor:
    """Edge indices side by side, each shifted past the nodes of the graphs before it.

    `nodes` has a row of counts for the sources and one for the destinations, or one for both.
    """
    index = torch.cat(indices, dim=1)
    check_node_total(nodes, index.dtype)
    shifts = np.repeat(nodes.cumsum(1) - nodes, edges, axis=1)
    if index.is_cpu:  # PyTorch would start threads for this, and compete with the model's
        np.add(index.numpy(), shifts, out=index.numpy(), casting="unsafe")
        return index
    return index.add_(torch.from_numpy(shifts).to(index))


def merge_marks(key: str | None, marks: Sequence[LazyFeature], stack: bool) -> LazyFeature:
    """One mark for the rows of all of `marks`, so that the batch needs only one fetch.

    Their ids are put end to end or, with `stack`, along a new first dimension.
    """
    first = marks[0]
    for mark in marks:
        alike = type(mark) is type(first) or is_mark(mark)
        if not alike or mark.name != first.name or (mark.id_ is None) != (first.id_ is None):
            raise SampleError(f"{key!r} must be marked in the same way in every sample of a batch")
    if first.id_ is None:
        return first
    ids = [as_ids(mark.id_, f"the ids of the mark {key!r}") for mark in marks]
    merged = copy.copy(first)
    try:
        merged.id_ = torch.from_numpy(np.stack(ids) if stack else np.hstack(ids))
    except ValueError as error:
        raise SampleError(f"the ids of the marks {key!r} cannot be batched: {error}") from None
    return merged
