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

#: Records that are merged at a time, so that their entries stay in the processor's cache.
_TILE, _TILE_PER_RUN = 1 << 15, 256
_AHEAD = 64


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
        records, rows, own = self._read()
        first, count = sum(each.start for each in own), int(np.diff(rows).sum())
        starts = np.empty(self.high.node - self.low.node + 1, np.int64)
        entries, *columns = (np.empty(count, dtype) for dtype in self.dtypes[1:])
        places = np.empty(len(records) if columns else 0, np.int64)
        first_ids = np.array([each.run.first_id for each in own], np.int64)
        tile = max(_TILE, _TILE_PER_RUN * len(own)) * len(starts) // max(1, count)
        cursors = np.empty(min(max(1, tile), _TILE), np.int64)
        if not _merge(records, rows, first_ids, self.low.node, cursors, starts, entries, places):
            raise damaged(self.stem)
        total = sum(word_sum(records[begin:end]) for begin, end in rows)
        for number, column in enumerate(columns):
            for (run, _, stop), (begin, end) in zip(own, rows, strict=True):
                values = np.empty(end - begin, column.dtype)
                read_into(
                    run.path(self.stem, number), (run.records - stop) * column.itemsize, values
                )
                column[places[begin:end]] = values
                total += word_sum(values)
        known = int(self.low != Border())  # an earlier bucket has written its first node's start
        starts += first
        spans = [self._put(0, self.low.node + known, starts[known:].astype(self.dtypes[0]))]
        spans += [self._put(at, first, each) for at, each in enumerate([entries, *columns], 1)]
        return Written(spans, total)

    def _read(self) -> tuple[Array, Array, list[Stretch]]:
        """The stretches; and for each, the rows and the positions of the bucket's own records."""
        width = max((each.run.width for each in self.stretches), default=4)
        size = sum(each.stop - each.start for each in self.stretches)
        records, rows, own, end = np.empty((size, FIELDS), f"i{width}"), [], [], 0
        for run, start, stop in self.stretches:
            part = records[end : (end := end + stop - start)]
            stored = part if run.width == width else np.empty(part.shape, f"i{run.width}")
            if read_into(run.path(self.stem), run.offset(stop), stored) is not part:
                part[:] = stored
            low, high = (
                border.position - start
                if border.run == run.number
                else _below(part, border.node + (run.number < border.run))
                for border in (self.low, self.high)
            )
            if not 0 <= low <= high <= len(part):
                raise damaged(self.stem)
            rows.append((end - high, end - low))
            own.append(Stretch(run, start + low, start + high))
        return records, np.array(rows, np.int64).reshape(-1, 2), own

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
def _merge(
    records: Array,
    rows: Array,
    first_ids: Array,
    low: int,
    cursors: Array,
    starts: Array,
    entries: Array,
    places: Array,
) -> bool:
    """A counting sort of the runs' `rows`, for as many nodes at a time as there are `cursors`.

    It tells where the entries of each node from `low` on start, and where each record went, unless
    `places` is empty. False means that a run is not sorted, or holds another bucket's nodes.
    """
    heads, stops, total = rows[:, 1].copy(), rows[:, 1].copy(), 0
    for first in range(0, len(starts), len(cursors)):
        count, base = min(len(cursors), len(starts) - first), low + first
        cursors[:] = 0
        for run in range(len(rows)):
            row, begin = heads[run], rows[run, 0]
            while row > begin:
                node = np.uint64(records[np.uint64(row - 1), 0] - base)
                if node >= np.uint64(count):
                    break
                prefetch(records.ctypes.data + (row - _AHEAD) * FIELDS * records.itemsize)
                cursors[node] += 1
                row -= 1
            stops[run] = row
        for each in range(count):
            starts[first + each] = total
            cursors[each], total = total, total + cursors[each]
        for run in range(len(rows)):
            first_id = first_ids[run]
            for row in range(heads[run] - 1, stops[run] - 1, -1):
                own = np.uint64(row)
                node, edge = np.uint64(records[own, 0] - base), records[own, 2]
                at = np.uint64(cursors[node])
                cursors[node] += 1
                entries[at]["src"] = records[own, 1]
                entries[at]["id"] = edge + first_id if edge >= 0 else edge - first_id
                if len(places):
                    places[own] = at
            heads[run] = stops[run]
    return total == len(entries)
