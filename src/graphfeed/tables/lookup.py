"""Sets of whole numbers, with a place for each: a plain array if they are dense, else a hash table.

Arrow's hash kernels wait for each cache miss in turn, which makes them several times as slow.
"""

from collections.abc import Sequence

import numpy as np

from graphfeed._runtime.kernel import kernel, prefetch
from graphfeed._runtime.parallel import on_threads, thread_count
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed.tables.growing import Growing

CHUNK = 1 << 18
_AHEAD = 32
#: A plain array may have this many entries for each number, and this many anyway.
_SPARSEST, _ALWAYS_DENSE = 8, 1 << 16


@kernel
def _home(value: int, slots: int) -> int:
    bits = np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
    return int(np.int64(bits >> np.uint64(24))) & (slots - 1)


@kernel
def _probe(table: Array, values: Array, held: int, first: int, out: Array) -> int:
    """Give each value's place, or -1. A slot is a value and its place plus one, or two zeros.

    Unless `held` is negative, it is how many the table has. A new value is then added, and its
    place is the one that it has in `values`, counted from `first`.
    """
    for i in range(len(values)):
        if i + _AHEAD < len(values):
            prefetch(table.ctypes.data + 16 * _home(values[i + _AHEAD], len(table)))
        at = _home(values[i], len(table))
        while table[at, 1] and table[at, 0] != values[i]:
            at = (at + 1) & (len(table) - 1)
        if held >= 0 and not table[at, 1]:
            held += 1
            table[at, 0], table[at, 1] = values[i], first + i + 1
        out[i] = table[at, 1] - 1
    return held


def _table(values: Array, room: int) -> Array:
    """With the `values` in their first places, and at most half full after `room` more."""
    table = np.zeros((1 << (2 * (len(values) + room)).bit_length(), 2), np.int64)
    places = np.empty(min(CHUNK, len(values)), np.int64)
    for chunk in _chunks(values):
        _probe(table, np.array(values[chunk], np.int64), 0, chunk.start, places)
    return table


def _chunks(values: Array) -> list[slice]:
    return [slice(at, at + CHUNK) for at in range(0, len(values), CHUNK)]


def distinct(columns: Sequence[Array]) -> Array:
    """All the values, sorted, as int64. No column is empty."""
    if not columns:
        return np.empty(0, np.int64)
    low, high = min(int(c.min()) for c in columns), max(int(c.max()) for c in columns)
    chunks = [column[chunk] for column in columns for chunk in _chunks(column)]
    if high - low <= _SPARSEST * sum(map(len, columns)) + _ALWAYS_DENSE:
        seen = np.zeros(high - low + 1, np.bool_)
        for chunk in chunks:
            seen[np.subtract(chunk, low, dtype=np.int64)] = True
        return np.flatnonzero(seen) + low
    table, held, places = np.zeros((1, 2), np.int64), 0, np.empty(CHUNK, np.int64)
    for chunk in chunks:
        if 2 * (held + len(chunk)) > len(table):
            values = _values_in(table, held)
            del table
            table = _table(values, len(chunk))
            del values
        held = _probe(table, chunk.astype(np.int64), held, 0, places)
    values = _values_in(table, held)
    values.sort()
    return values


def _values_in(table: Array, held: int) -> Array:
    values, count = np.empty(held, np.int64), 0
    for slots in (table[chunk] for chunk in _chunks(table)):
        some = slots[slots[:, 1] > 0, 0]
        values[count : count + len(some)] = some
        count += len(some)
    return values


def first_places(numbers: Array, count: int) -> Array:
    """For each number below `count`, its first place in `numbers`, or -1."""
    places = np.full(count, -1, index_type(len(numbers)))
    places[numbers[::-1]] = np.arange(len(numbers), dtype=places.dtype)[::-1]
    return places


class Lookup:
    """Finds the first place of a value among the `known`, which may come in any order."""

    def __init__(self, known: range | Array) -> None:
        self._known, self._table, self._plain = known, None, None
        if isinstance(known, range) or not len(known):
            self._low, self._high = (known[0], known[-1]) if len(known) else (1, 0)
            return
        self._low, self._high = int(known.min()), int(known.max())
        if (span := self._high - self._low) > _SPARSEST * len(known) + _ALWAYS_DENSE:
            self._table = _table(known, 0)
        else:
            self._plain = first_places(np.subtract(known, self._low, dtype=np.int64), span + 1)

    def find(self, values: Array) -> Array:
        """Each value's place, or -1."""
        places = values.astype(np.int64)
        if self._table is not None:
            _probe(self._table, places, -1, 0, places)
            return places
        outside = (places < self._low) | (places > self._high)
        places -= self._low
        if self._plain is not None:
            places = self._plain.take(places, mode="clip")
        places[outside] = -1
        return places

    def places(self, values: Array, out: Array) -> None:
        """The same on all cores. If `out` is `values`, all must be known."""

        def fill(chunk: slice) -> None:
            out[chunk] = self.find(values[chunk])

        chunks = _chunks(values)
        for _ in on_threads(fill, chunks, min(len(chunks), thread_count()), 16):
            pass

    def collected(self, values: Array, dtype: np.dtype) -> Array:
        """The same into `Growing`, which fills a file faster than writes to a map do."""
        places, chunks = Growing(dtype), [values[chunk] for chunk in _chunks(values)]
        threads = min(len(chunks), thread_count())
        for some in on_threads(self.find, chunks, threads, threads + 2):
            places.add(some.astype(dtype))
        return places.finish()
