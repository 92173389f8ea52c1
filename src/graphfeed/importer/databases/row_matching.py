"""Telling which rows of a table without a key are those that an earlier import had.

A row's position says nothing once others are added or removed. It is known by two hashes instead:
one of its links and its time, and one of its values too.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import xxhash

from graphfeed._runtime.random import mixed
from graphfeed._util.aliases import Array

_CELLS = 1 << 20  # at a time


class Hashed(NamedTuple):
    """A column to hash."""

    shape: tuple[int, ...]
    take: Callable[[Array], Array]

    @classmethod
    def of(cls, values: Array) -> "Hashed":
        return cls(values.shape, values.__getitem__)


def row_hashes(count: int, places: Mapping[str, Hashed], values: Mapping[str, Hashed]) -> Array:
    """Two rows of hashes: of the columns `places`, and of those with the `values`."""
    own = _summed(count, places, 1)
    return np.stack([own, own + _summed(count, values, 2)])


def _summed(count: int, columns: Mapping[str, Hashed], seed: int) -> Array:
    """Neither the columns' order nor their types play a part. It is never left at 0."""
    sums = np.ones(count, np.uint64)
    for name, column in columns.items():
        width = math.prod(column.shape[1:])
        salt = np.uint64(xxhash.xxh3_64_intdigest(name.encode(), seed))
        salts, step = mixed(np.arange(width, dtype=np.uint64) + salt), _CELLS // (width + 1) + 1
        for start in range(0, count, step):
            cells = column.take(rows := np.arange(start, min(count, start + step)))
            bits = _bits(cells).reshape(len(rows), width)
            sums[start : start + step] += mixed(mixed(bits) + salts).sum(1, np.uint64)
    return sums


def _bits(cells: Array) -> Array:
    """A whole number has the same as a float, unless it is too large for one."""
    floats = cells.astype(np.float64) + 0.0  # which turns -0.0 into 0.0
    floats[np.isnan(floats)] = np.nan
    bits = floats.view(np.uint64)
    return (
        np.where(abs(floats) < 2**53, bits, cells.astype(np.uint64))
        if cells.dtype.kind in "iu"
        else bits
    )


def matched(old: Array, turns: list[Array], new: Array, placed: bool) -> Array:
    """The earlier node of each row, or -1. `old` and `new` are `row_hashes`.

    `turns` are lists of the earlier nodes, in the order in which they are offered. Equal rows are
    matched first. If rows are `placed` by links or a time, the others are then taken to have been
    edited, unless some with the same place were added or removed, which leaves open which.
    """
    found, free = np.full(new.shape[1], -1), np.ones(old.shape[1], np.bool_)
    for by, nodes in [(1, np.concatenate(turns)), *((0, each) for each in turns if placed)]:
        nodes, rows = nodes[free[nodes]], np.flatnonzero(found < 0)
        theirs, ours = _paired(old[by, nodes], new[by, rows], evenly=by == 0)
        found[rows[ours]], free[nodes[theirs]] = nodes[theirs], False
    return found


def _paired(old: Array, new: Array, evenly: bool) -> tuple[Array, Array]:
    """The places of equal values, in their order. `evenly` asks for as many on both sides."""
    theirs, ours = np.argsort(old, kind="stable"), np.argsort(new, kind="stable")
    old, new = old[theirs], new[ours]
    first, start = np.searchsorted(old, new), np.searchsorted(new, new)
    counts, ranks = np.searchsorted(old, new, "right") - first, np.arange(len(new)) - start
    fits = counts == np.searchsorted(new, new, "right") - start if evenly else ranks < counts
    return theirs[(first + ranks)[fits]], ours[fits]
