"""Joining the columns and marks of several graphs into those of one batch."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from graphfeed.core.errors import SampleError
from graphfeed.core.ids import as_ids
from graphfeed.core.marks import is_mark
from graphfeed.core.names import listing

OTHER_TYPES = "graphs can be batched only if they have the same node and edge types"


def merge_columns(tables: Sequence[Mapping[str, Any]], rows: Sequence[int]) -> dict[str, Any]:
    """The tables' columns, end to end. As in DGL, a table without rows need not have them."""
    if 0 in rows:
        filled = [table for table, count in zip(tables, rows, strict=True) if count]
        tables = filled or [max(tables, key=len)]
    names = tables[0].keys()
    for table in tables:
        if table.keys() != names:
            raise SampleError(
                "graphs can be batched only if they have the same columns, but one has "
                f"{listing(names)} and another {listing(table)}"
            )
    return {name: _merge(name, [table[name] for table in tables]) for name in names}


def _merge(name: str, values: list[Any]) -> Any:
    first = values[0]
    if is_mark(first):
        return merge_marks(name, values, stack=False)
    try:
        if any(value.dtype != first.dtype for value in values):
            raise TypeError("their dtypes differ")
        return torch.cat(values)
    except (AttributeError, RuntimeError, TypeError) as error:
        raise SampleError(f"the graphs' columns {name!r} cannot be batched: {error}") from None


def merge_marks(key: Any, marks: Sequence[Any], stack: bool) -> Any:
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
