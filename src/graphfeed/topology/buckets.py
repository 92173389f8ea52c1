"""The second half of a build: each bucket takes its stretch of every run, and writes its part of
the final arrays.

Records are ordered by destination, then by run, then by position. A bucket is a range in that
order, so a node with more in-edges than memory holds is simply shared among several.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from graphfeed._runtime.kernel import kernel, prefetch
from graphfeed._util.aliases import Array
from graphfeed.io.workspace import damaged
from graphfeed.topology.sorted_runs import FIELDS, Run, word_sum

_AHEAD = 16


class Border(NamedTuple):
    """Where a bucket starts: at a marked record, or with `run` -1 at a node's first."""

    node: int = 0
    run: int = -1
    position: int = 0
    #: How many marks of all runs come before it.
    marks: int = 0


class Stretch(NamedTuple):
    """Ascending positions in a run, between which a bucket's records are known to lie."""

    run: Run
    start: int
    stop: int


class Written(NamedTuple):
    #: For each final array, the offset, size and XXH3-64 of the bytes that the bucket wrote.
    spans: list[tuple[int, int, int]]
    #: The sum of `word_sum` of all that it took from the runs.
    total: int


class Bucket(NamedTuple):
    """A task. It makes no file, and writes the same bytes however often it is run."""

    stem: str
    low: Border
    high: Border
    stretches: list[Stretch]
    #: Of the final arrays: `indptr`, the entries, and each column of edge data.
    dtypes: Sequence[np.dtype[np.generic]]

    def write(self) -> Written:
        low, high = self.low.node, self.high.node
        parts = [self._read(each) for each in self.stretches]
        cursors, total = np.zeros(high - low + 2, np.int64), 0
        for _, records in parts:
            if not _count(records, low, cursors[1:]):
                raise damaged(self.stem)
            total += word_sum(records)
        np.cumsum(cursors, out=cursors)
        first, count = sum(stretch.start for stretch, _ in parts), int(cursors[-1])
        known = int(self.low != Border())  # an earlier bucket has written its first node's start
        spans = [self._put(0, low + known, (cursors[known:-1] + first).astype(self.dtypes[0]))]
        entries, *columns = (np.empty(count, dtype) for dtype in self.dtypes[1:])
        for (run, start, stop), records in parts:
            places = np.empty(len(records) if columns else 0, np.int64)
            _place(records, low, run.first_id, cursors, entries, places)
            for number, column in enumerate(columns):
                at = (run.records - stop) * column.itemsize
                values = read_into(
                    run.path(self.stem, number), at, np.empty_like(column[: stop - start])
                )
                column[places] = values
                total += word_sum(values)
        spans += [self._put(at, first, each) for at, each in enumerate([entries, *columns], 1)]
        return Written(spans, total)

    def _read(self, stretch: Stretch) -> tuple[Stretch, Array]:
        """Exactly the bucket's records, last first, and where they lie."""
        run, start, stop = stretch
        records = np.empty((max(0, stop - start), FIELDS), f"i{run.width}")
        read_into(run.path(self.stem), run.offset(stop), records)
        low, high = (
            border.position
            if border.run == run.number
            else start + _below(records, border.node + (run.number < border.run))
            for border in (self.low, self.high)
        )
        if not start <= low <= high <= stop:
            raise damaged(self.stem)
        own = records[stop - high : stop - low]
        return Stretch(run, low, high), own.copy() if 2 * len(own) < len(records) else own

    def _put(self, number: int, start: int, array: Array) -> tuple[int, int, int]:
        data, offset = array.view(np.uint8).data, start * array.itemsize
        try:
            with open(final_path(self.stem, number), "r+b") as file:
                file.seek(offset)
                file.write(data)
        except FileNotFoundError:
            raise damaged(self.stem) from None
        return offset, len(data), xxhash.xxh3_64_intdigest(data)


def final_path(stem: str, number: int) -> str:
    return f"{stem}-array{number}"


def read_into(path: str, offset: int, out: Array) -> Array:
    """From a scratch file. It is not mapped, since mapped pages count as the process's memory."""
    if out.size:
        try:
            with open(path, "rb") as file:
                file.seek(offset)
                if file.readinto(out.reshape(-1).view(np.uint8).data) != out.nbytes:
                    raise damaged(path)
        except FileNotFoundError:
            raise damaged(path) from None
    return out


def divide(
    stem: str, runs: Sequence[Run], num_dst: int, size: int, low: Border
) -> Iterator[tuple[Border, Border, list[Stretch]]]:
    """Buckets from `low` on, of about `size` records, and at most as many nodes."""
    lengths = [len(run.marked) for run in runs]
    marks = np.empty(sum(lengths), np.int64)
    for run, end, length in zip(runs, np.cumsum(lengths), lengths, strict=True):
        read_into(run.path(stem), 0, marks[end - length : end])
    owners = np.repeat(np.arange(len(runs), dtype=np.int32), lengths)
    owners = owners[np.argsort(marks, kind="stable")]
    marks.sort()
    if len(marks) and not 0 <= marks[0] <= marks[-1] < num_dst:
        raise damaged(stem)
    firsts = np.array([run.marked.start for run in runs], np.int64)
    spacings = np.array([run.spacing for run in runs], np.int64)
    records_before = np.append(0, spacings[owners].cumsum())
    # In each run, the position of the first mark that is not before the border.
    next_marks = firsts + spacings * np.bincount(owners[: low.marks], minlength=len(runs))
    while low.node < num_dst:
        starts = np.maximum(next_marks - spacings + 1, 0).tolist()
        node = min(num_dst, low.node + size)
        at = int(np.searchsorted(records_before, records_before[low.marks] + size))
        if not (at_mark := at < len(marks) and marks[at] < node):
            at = int(np.searchsorted(marks, node))
        next_marks += spacings * np.bincount(owners[low.marks : at], minlength=len(runs))
        high = Border(node, marks=at)
        if at_mark:
            high = Border(int(marks[at]), int(owners[at]), int(next_marks[owners[at]]), at)
        ends = zip(runs, starts, next_marks.tolist(), strict=True)
        yield low, high, [Stretch(run, start, min(stop, run.records)) for run, start, stop in ends]
        low = high


@kernel
def _below(records: Array, node: int) -> int:
    """How many of the descending records have a smaller destination."""
    low, high = 0, len(records)
    while low < high:
        middle = (low + high) // 2
        if records[middle, 0] < node:
            high = middle
        else:
            low = middle + 1
    return len(records) - low


@kernel
def _count(records: Array, low: int, degrees: Array) -> bool:
    """False if a destination is not the bucket's."""
    for row in range(len(records)):
        node = records[row, 0] - low
        if not 0 <= node < len(degrees):
            return False
        degrees[node] += 1
    return True


@kernel
def _place(
    records: Array, low: int, first_id: int, cursors: Array, entries: Array, places: Array
) -> None:
    """Put each record at its node's cursor, and tell where in `places`, unless that is empty."""
    for row in range(len(records) - 1, -1, -1):
        if row >= _AHEAD:
            ahead = cursors[records[row - _AHEAD, 0] - low]
            prefetch(entries.ctypes.data + ahead * entries.itemsize)
        node, edge = records[row, 0] - low, records[row, 2]
        at = cursors[node]
        cursors[node] = at + 1
        entries[at]["src"] = records[row, 1]
        entries[at]["id"] = edge + first_id if edge >= 0 else edge - first_id
        if len(places):
            places[row] = at
