"""A feature on its way into a dataset. Its rows are made as they are written."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphfeed._util.aliases import Array

NO_CLASS = -1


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

    def whole(self) -> Array:
        return self.take(np.arange(self.shape[0]))


def held(array: Array, classes: list[str] | list[int] | None = None) -> Rows:
    return Rows(array.shape, array.dtype, array.__getitem__, classes)


def as_classes(values: Array) -> Rows:
    classes, numbers = np.unique(values, return_inverse=True)
    return held(numbers.reshape(values.shape).astype(np.int64), classes.tolist())


def side_by_side(columns: list[Rows], dtype: np.dtype | type) -> Rows:
    def take(ids: Array) -> Array:
        pieces = [each.take(ids).reshape(len(ids), -1) for each in columns]
        return np.concatenate(pieces, axis=1, dtype=dtype, casting="unsafe")

    width = sum(int(np.prod(each.shape[1:])) for each in columns)
    return Rows((columns[0].shape[0], width), np.dtype(dtype), take)


def sparse(starts: Array, places: Array, values: Array | None, width: int) -> Rows:
    """Row `i` has `values[starts[i]:starts[i + 1]]` at those `places`. None means ones."""
    dtype = np.dtype(np.uint8) if values is None else values.dtype

    def take(ids: Array) -> Array:
        counts = starts[ids + 1] - starts[ids]
        rows = np.repeat(np.arange(len(ids)), counts)
        at = np.arange(len(rows)) + (starts[ids] - np.cumsum(counts) + counts)[rows]
        out = np.zeros((len(ids), width), dtype)
        out[rows, places[at]] = 1 if values is None else values[at]
        return out

    return Rows((len(starts) - 1, width), dtype, take, cast="float32" if values is None else None)


def holding(dtype: np.dtype, fill: float | None) -> np.dtype:
    """`dtype`, or a wider one if it takes that to hold `fill`."""
    with np.errstate(all="ignore"):
        if fill is None or dtype.kind in "fc" or np.array(float(fill)).astype(dtype) == fill:
            return dtype
    return np.dtype(np.int64 if float(fill).is_integer() and abs(fill) < 2**63 else np.float64)


def rearranged(
    rows: Rows, count: int, places: Callable[[Array], Array], fill: float | None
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
