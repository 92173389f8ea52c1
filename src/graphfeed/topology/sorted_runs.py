"""The first half of a build: edges, as they come, become runs on disk, sorted by destination.

A run is consecutive edges. A bucket, which is a range of destinations, is then one stretch of each
run, so buckets can be chosen when all the edges are known, however skewed or sorted those are. A
run lies in its file in descending order: cutting the file short frees the finished buckets.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from graphfeed._runtime.kernel import LINE, copy_bytes, kernel, prefetch
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type

#: A record is a destination, a source, and an id that counts from its run's first edge.
FIELDS = 3
#: However small the budget, a run or a bucket may hold this many records.
FEWEST_RECORDS = 1 << 12
#: Shorter runs sort faster, and fewer runs merge faster, so runs grow with what has been read.
_FIRST_RECORDS, _MOST_RECORDS, _GROWTH = 1 << 22, 1 << 26, 16
#: Runs grow to this under any budget, since each bucket has to read from each run.
_ALWAYS_FITTING = 1 << 15
_DIGIT_BITS, _CACHED = 10, 1 << 13
_GATHERED = 1 << 16
_GOLDEN = (math.sqrt(5) - 1) / 2


class Run(NamedTuple):
    """Its file holds its marks, which are the destinations of every so many records, and then its
    records. Each column of edge data has a further file, in the order of the records.
    """

    number: int
    first_id: int
    records: int
    #: The bytes of a record's field.
    width: int

    @property
    def spacing(self) -> int:
        return math.isqrt(self.records)

    @property
    def marked(self) -> range:
        """Ascending positions. Runs start theirs apart, or their errors would all add up."""
        return range(int(self.number * _GOLDEN % 1 * self.spacing), self.records, self.spacing)

    def path(self, stem: str, column: int | None = None) -> str:
        return f"{stem}-run{self.number}" + ("" if column is None else f"-{column}")

    def offset(self, position: int) -> int:
        """In its file, the end of the records from an ascending position on."""
        return 8 * len(self.marked) + (self.records - position) * FIELDS * self.width


def word_sum(array: Array) -> int:
    """A checksum that is the same however the elements are ordered and divided, modulo 2**32."""
    return int(array.reshape(-1).view(f"u{min(4, array.itemsize)}").sum(dtype=np.uint32))


class Unsorted(NamedTuple):
    """A run in memory, with its last record first, and its edge data in the order of the ids."""

    stem: str
    run: Run
    records: Array
    columns: list[Array]

    def write(self) -> int:
        """Sort and write it. Returns the sum of `word_sum` of its records and edge data."""
        records = _sorted(self.records)
        marked, total = self.run.marked, word_sum(records)
        with open(self.run.path(self.stem), "wb") as file:
            file.write(records[::-1, 0][marked.start :: marked.step].astype(np.int64).data)
            file.write(records.data)
        for number, column in enumerate(self.columns):
            with open(self.run.path(self.stem, number), "wb") as file:
                for start in range(0, len(records), _GATHERED):
                    ids = records[start : start + _GATHERED, 2]
                    values = column.take(np.maximum(ids, ~ids))
                    total += word_sum(values)
                    file.write(values.view(np.uint8).data)
        return total


class RunMaker:
    """Collects one relation's edges. A run takes at most `memory` bytes until it is written."""

    def __init__(self, stem: str, mirror: bool, memory: int) -> None:
        self._stem, self._sides, self._memory = stem, 1 + mirror, memory
        self.runs: list[Run] = []
        self.num_ids = 0
        self._records, self._held = np.empty((0, FIELDS), np.int32), 0
        self._columns: list[Array] = []

    def add(
        self, src: Array, dst: Array, edata: Mapping[str, Array], largest: int
    ) -> Iterator[Unsorted]:
        """Copy edges whose ids are checked, and at most `largest`. Yields the runs that fill up."""
        dtype, start = index_type(largest), 0
        if dtype.itemsize > self._records.itemsize:
            yield from self.flush()
        src, dst = _plain(src), _plain(dst)
        while start < len(src):
            if not self._held:
                self._begin(dtype, edata)
            free = len(self._records) - self._held * self._sides
            stop = min(len(src), start + free // self._sides)
            _pack(src[start:stop], dst[start:stop], self._held, self._sides, self._records[:free])
            for column, values in zip(self._columns, edata.values(), strict=True):
                column[self._held : self._held + stop - start] = values[start:stop]
            self._held += stop - start
            self.num_ids += stop - start
            start = stop
            if self._held * self._sides == len(self._records):
                yield from self.flush()

    def flush(self) -> Iterator[Unsorted]:
        if self._held:
            count = self._held * self._sides
            run = Run(len(self.runs), self.num_ids - self._held, count, self._records.itemsize)
            self.runs.append(run)
            yield Unsorted(self._stem, run, self._records[-count:], self._columns)
            self._records, self._held, self._columns = np.empty((0, FIELDS), np.int32), 0, []

    def _begin(self, dtype: np.dtype[np.signedinteger], edata: Mapping[str, Array]) -> None:
        each = 2 * FIELDS * dtype.itemsize + sum(values.itemsize for values in edata.values())
        grown = self.num_ids * self._sides // _GROWTH
        fitting = min(self._memory // each, max(_FIRST_RECORDS, grown), _MOST_RECORDS)
        edges = max(FEWEST_RECORDS, min(grown, _ALWAYS_FITTING), fitting) // self._sides
        self._records = np.empty((edges * self._sides, FIELDS), dtype)
        self._columns = [np.empty(edges, values.dtype) for values in edata.values()]


def _plain(ids: Array) -> Array:
    """One type for the kernel, whatever the user's is."""
    view = np.ascontiguousarray(ids, np.int64).view()
    view.flags.writeable = False
    return view


@kernel
def _pack(src: Array, dst: Array, first: int, sides: int, records: Array) -> None:
    """Fill `records` from its end. An edge's reverse comes after it, with its id's complement."""
    at = len(records)
    for edge in range(len(src)):
        at -= sides
        row = at + sides - 1
        records[row, 0], records[row, 1], records[row, 2] = dst[edge], src[edge], first + edge
        if sides == 2:
            records[at, 0], records[at, 1], records[at, 2] = src[edge], dst[edge], ~(first + edge)


def _sorted(records: Array) -> Array:
    """A stable radix sort by descending destination. It spoils `records`.

    The highest digit comes first, so that the other passes stay within the processor's cache.
    """
    low, high = _extremes(records)
    bits, out = int(high - low).bit_length(), np.empty_like(records)
    top = min(bits, _DIGIT_BITS, (len(records) // _CACHED).bit_length())
    passes = -(-(bits - top) // _DIGIT_BITS)
    digit = -(-(bits - top) // max(1, passes))
    cells, cursors = np.empty(1 << top, np.uint64), np.empty(1 << digit, np.uint64)
    _sort(records.reshape(-1), high, bits - top, cells, digit, passes, cursors, out.reshape(-1))
    return out


@kernel
def _extremes(records: Array) -> tuple[int, int]:
    low = high = records[0, 0]
    for row in range(len(records)):
        low, high = min(low, records[row, 0]), max(high, records[row, 0])
    return low, high


@kernel
def _sort(
    words: Array,
    high: int,
    shift: int,
    cells: Array,
    digit: int,
    passes: int,
    cursors: Array,
    out: Array,
) -> None:
    _move_by_digit(words, high, shift, cells, out)
    start = np.int64(0)
    for end in cells:
        stop = np.int64(end)
        cell, spare = out[start:stop], words[: stop - start]
        for number in range(passes if stop > start else 0):
            _move_by_digit(cell, high, number * digit, cursors, spare)
            cell, spare = spare, cell
        if passes % 2:
            copy_bytes(spare.ctypes.data, cell.ctypes.data, cell.nbytes)
        start = stop


@kernel
def _move_by_digit(words: Array, high: int, shift: int, cursors: Array, out: Array) -> None:
    """A counting sort, which leaves each cursor at its digit's end. Unsigned indices are faster."""
    mask, one, two, step = np.uint64(len(cursors) - 1), np.uint64(1), np.uint64(2), np.uint64(3)
    cursors[:] = 0
    for row in range(len(words) // FIELDS):
        cursors[np.uint64((high - words[np.uint64(row) * step]) >> shift) & mask] += step
    total = np.uint64(0)
    for value in range(len(cursors)):
        cursors[value], total = total, total + cursors[value]
    for row in range(len(words) // FIELDS):
        at = np.uint64(row) * step
        node, src, edge = words[at], words[at + one], words[at + two]
        own = np.uint64((high - node) >> shift) & mask
        to = cursors[own]
        cursors[own] = to + step
        prefetch(out.ctypes.data + np.int64(to) * out.itemsize + 2 * LINE)
        out[to], out[to + one], out[to + two] = node, src, edge
