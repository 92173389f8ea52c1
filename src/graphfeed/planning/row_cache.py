"""Rows kept in memory, and the split of a batch's ids into those and the rest.

Which rows are kept is a bit a row, and a row's place is the number of bits before its own. That
takes a quarter of a byte a row, so the look-up stays in the processor's cache.
"""

from typing import Any, NamedTuple

import numpy as np
import xxhash
from numba import types
from numba.extending import intrinsic

from graphfeed._runtime.kernel import kernel, prefetch
from graphfeed._runtime.pool import empty_array
from graphfeed._util.aliases import Array
from graphfeed.features.work import Sink
from graphfeed.planning.moving import move_rows


@intrinsic  # type: ignore[untyped-decorator]
def _ones(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@kernel
def _choose(counts: Array, threshold: int, ties: int, words: Array) -> None:
    held = 0
    for row in range(len(counts)):
        if not row & 63:
            words[row >> 6, 1] = held
        if counts[row] > threshold or (counts[row] == threshold and ties > 0):
            ties -= counts[row] == threshold
            words[row >> 6, 0] |= 1 << (row & 63)
            held += 1


@kernel
def _list(words: Array, rows: Array) -> None:
    held = 0
    for row in range(64 * len(words)):
        if words[row >> 6, 0] >> (row & 63) & 1:
            rows[held] = row
            held += 1


@kernel
def _split(words: Array, ids: Array, values: Array, positions: Array) -> int:
    """Kept rows' places fill `values` from the front, and the other ids from the back."""
    hits, back = 0, len(ids) - 1
    for i in range(len(ids)):
        if i + 32 < len(ids):
            prefetch(words.ctypes.data + 16 * (ids[i + 32] >> 6))
        row = ids[i]
        word, bit = words[row >> 6, 0], row & 63
        hit = word >> bit & 1
        place = words[row >> 6, 1] + _ones(word & ((1 << bit) - 1))
        to = back + hit * (hits - back)  # a branch here would be mispredicted half the time
        values[to], positions[to] = row + hit * (place - row), i
        hits += hit
        back -= 1 - hit
    return hits


@kernel
def _group(ordered: Array, values: Array, starts: Array) -> int:
    """Each distinct value, and where it starts. Returns how many there are."""
    count = 0
    for i in range(len(ordered)):
        values[count], starts[count] = ordered[i], i
        count += i == 0 or ordered[i] != ordered[i - 1]
    starts[count] = len(ordered)
    return count


def key_of(rows: Array) -> int:
    return xxhash.xxh3_128_intdigest(np.ascontiguousarray(rows).data)


class Split(NamedTuple):
    """A batch's ids. Positions are places in the batch."""

    places: Array
    hit_positions: Array
    #: The rows that are not kept: sorted, and each once.
    missing: Array
    #: Their positions, in that order. Those of `missing[i]` start at `starts[i]`.
    positions: Array
    starts: Array

    def sink(self, out: Array) -> Sink:
        """Puts missing rows where they belong in `out`, which has a row of bytes for each id."""

        def place(low: int, high: int, data: Array, at: Array) -> None:
            starts = self.starts[low : high + 1]
            if starts[-1] - starts[0] > high - low:
                at = np.repeat(at, np.diff(starts))
            move_rows(data, at, out, self.positions[starts[0] : starts[-1]])

        return place


class RowCache:
    """The `size` rows with the highest counts. `histogram[c]` is how many have the count `c`."""

    def __init__(self, counts: Array, histogram: Array, size: int, width: int) -> None:
        above = np.cumsum(histogram[::-1])
        level = min(int(np.searchsorted(above, size)), len(above) - 1)
        ties = size - int(above[level] - histogram[::-1][level])
        self._words = np.zeros((-(-len(counts) // 64), 2), np.int64)
        _choose(counts, len(histogram) - 1 - level, ties, self._words)
        self._id_bits = (len(counts) - 1).bit_length()
        self.id_type = np.dtype(np.uint32 if self._id_bits <= 32 else np.int64)
        self.size = size
        self.data = np.empty((size, width), np.uint8)  # it takes no memory until it is filled

    def rows(self) -> Array:
        rows = np.empty(self.size, self.id_type)
        _list(self._words, rows)
        return rows

    def split(self, ids: Array) -> Split:
        """The caller has checked the ids' range."""
        values, positions, starts = empty_array((3, len(ids) + 1), np.int64)
        values, positions = values[:-1], positions[:-1]
        hits = _split(self._words, np.require(ids, np.int64, ["C", "W"]), values, positions)
        rows, where, bits = values[hits:], positions[hits:], len(ids).bit_length()
        if self._id_bits + bits < 64:  # sorting numbers is several times as fast as `argsort`
            rows <<= bits
            rows |= where
            rows.sort()
            np.bitwise_and(rows, (1 << bits) - 1, out=where)
            rows >>= bits
        else:
            order = np.argsort(rows)
            rows, where = rows[order], where[order]
        missing = empty_array(rows.shape, self.id_type)
        count = _group(rows, missing, starts)
        return Split(values[:hits], positions[:hits], missing[:count], where, starts[: count + 1])

    def copy_hits(self, split: Split, out: Array) -> None:
        move_rows(self.data.reshape(-1), split.places * out.shape[1], out, split.hit_positions)
