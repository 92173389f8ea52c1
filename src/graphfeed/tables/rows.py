"""A feature on its way into a dataset. Its rows are made as they are written."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.graph.lineage import Lineage
from graphfeed.tables.precision import needs_float64

NO_CLASS = -1
_SPARSE_ROWS = 1024  # at a time, since the indices take many times the memory of the values


class Rows(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    take: Callable[[Array], Array]
    #: What the numbers stand for, if they are classes.
    classes: list[str] | list[int] | None = None
    #: The type that rows are fetched as, where they are stored in a smaller one.
    cast: str | None = None
    #: Whether they were dates, and so count seconds since 1970 in UTC.
    dated: bool = False
    #: In a matrix of which only some columns were dates, the places of those.
    dates_at: tuple[int, ...] = ()
    #: Its name or that of one of its columns, if that is a name for a time.
    time_name: str = ""
    #: Whether `fill=` has put a number in place of a missing one.
    filled: bool = False
    #: The graphs that it was propagated over.
    propagated: tuple[Lineage, ...] = ()

    def whole(self) -> Array:
        return self.take(np.arange(self.shape[0]))


def held(array: Array, classes: list[str] | list[int] | None = None) -> Rows:
    return Rows(array.shape, array.dtype, array.__getitem__, classes)


def as_classes(values: Array) -> Rows:
    classes, numbers = np.unique(values, return_inverse=True)
    return held(numbers.reshape(values.shape).astype(np.int64), classes.tolist())


def side_by_side(columns: list[Rows], dtype: np.dtype | type) -> Rows:
    """Where `dtype` is float32 and would spoil dates or large whole numbers, it is float64."""
    wider = (each for each in columns if each.dtype != np.float32)
    if dtype == np.float32 and any(c.dated or needs_float64(c.whole(), c.time_name) for c in wider):
        dtype = np.float64
    ends = [0, *itertools.accumulate(math.prod(each.shape[1:]) for each in columns)]
    spans = list(zip(columns, ends, ends[1:], strict=False))

    def take(ids: Array) -> Array:
        out = np.empty((ends[-1], len(ids)), dtype)  # in which each column's values are adjacent
        for each, start, end in spans:
            out[start:end] = each.take(ids).reshape(len(ids), end - start).T
        return np.ascontiguousarray(out.T)

    dates = tuple(at for each, start, end in spans if each.dated for at in range(start, end))
    dated = all(each.dated for each in columns)
    name = next((each.time_name for each in columns if each.time_name), "")
    shape = columns[0].shape[0], ends[-1]
    return Rows(shape, np.dtype(dtype), take, None, None, dated, () if dated else dates, name)


def sparse(starts: Array, places: Array, values: Array | None, width: int) -> Rows:
    """Row `i` has `values[starts[i]:starts[i + 1]]` at those `places`. None means ones."""
    dtype = np.dtype(np.uint8) if values is None else values.dtype

    def take(ids: Array) -> Array:
        out = np.zeros((len(ids), width), dtype)
        for first in range(0, len(ids), _SPARSE_ROWS):
            some = ids[first : first + _SPARSE_ROWS]
            counts = starts[some + 1] - starts[some]
            rows = np.repeat(np.arange(len(some)), counts)
            at = np.arange(len(rows)) + (starts[some] - np.cumsum(counts) + counts)[rows]
            out[first:][rows, places[at]] = 1 if values is None else values[at]
        return out

    return Rows((len(starts) - 1, width), dtype, take, cast="float32" if values is None else None)


def holding(dtype: np.dtype, fill: float | Array | None) -> np.dtype:
    """`dtype`, or a wider one if it takes that to hold `fill`."""
    if fill is None or dtype.kind in "fc":
        return dtype
    with np.errstate(all="ignore"):
        if np.array(float(fill)).astype(dtype) == fill:
            return dtype
    return np.dtype(
        np.int64 if float(fill).is_integer() and abs(float(fill)) < 2**63 else np.float64
    )


def rearranged(
    rows: Rows, count: int, places: Callable[[Array], Array], fill: float | Array | None
) -> Rows:
    """Row `i` is the old row `places(i)`. Where that is -1 it is `fill`, or of no class."""
    fill = fill if rows.classes is None else NO_CLASS
    dtype = holding(rows.dtype, fill)

    def take(ids: Array) -> Array:
        old = places(ids)
        if (known := old >= 0).all():
            return rows.take(old).astype(dtype, copy=False)
        out = np.full((len(ids), *rows.shape[1:]), fill, dtype)
        if known.any():
            out[known] = rows.take(old[known])
        return out

    return rows._replace(shape=(count, *rows.shape[1:]), dtype=dtype, take=take)
