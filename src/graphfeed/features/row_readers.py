"""Where a planned feature's rows come from. A source gives them all in order, or chosen ones."""

import contextlib
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from graphfeed._runtime.parallel import on_threads
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import tensor_bytes
from graphfeed.errors import FeatureError
from graphfeed.features.foreign import ForeignStorage
from graphfeed.features.memory import ArrayStorage
from graphfeed.features.ranged import GAP_BYTES, READS_AT_ONCE
from graphfeed.features.storage import RowStorage
from graphfeed.io.direct import PAGE, DirectFile, padded, page_buffers
from graphfeed.io.input_file import PIECE_BYTES, InputFile
from graphfeed.planning.work import Sink, Work, least_buffer

#: What a request costs, in bytes that could have been read in sequence meanwhile.
DISK_REQUEST = 16 << 10
SERVER_REQUEST = GAP_BYTES
#: A byte from a server costs about as much as this many from a local disk.
SERVER_BYTE = 4
_DISK_READS, _DISK_GROUP = 32, 512 << 10
_DISK_PIECES, _SERVER_PIECES = 3, 8
_SERVER_PIECE = 1 << 20  # a scan rather has fewer requests under way than shorter ones
_CLIENT_COPIES = 3  # of a reply, at worst, on its way through an HTTP client

Pieces = Generator[tuple[int, Array], None, None]


class Reads(NamedTuple):
    size: float
    #: In bytes of sequential reading from a local disk.
    cost: float


class RowSource(ABC):
    """`rows` rows of `width` bytes."""

    remote = False

    def __init__(self, rows: int, width: int) -> None:
        self.rows, self.width = rows, width

    @abstractmethod
    def scan(self, work: Work) -> Pieces:
        """Each piece's first row and its bytes, which last until the next piece is asked for."""

    @abstractmethod
    def read(self, rows: Array, sink: Sink, work: Work) -> None:
        """Hand `sink` the `rows`, which are sorted and distinct."""

    @abstractmethod
    def estimate(self, rows: Array, memory: int) -> Reads:
        """What `read` would take."""

    @property
    def whole(self) -> Reads:
        """What `scan` would take."""
        size = self.rows * self.width
        return Reads(size, size * (SERVER_BYTE if self.remote else 1))


class Extent(NamedTuple):
    """Rows that lie one after another in a file."""

    file: DirectFile | InputFile
    offset: int
    rows: int
    shown: str


class _Spans(NamedTuple):
    """Reads of one extent. Span `i` holds the wanted rows from `bounds[i]` to `bounds[i + 1]`."""

    extent: Extent
    first: int
    bounds: Array
    starts: Array
    sizes: Array


class FileRows(RowSource):
    def __init__(self, extents: list[Extent], width: int, verify: bool = False) -> None:
        self._firsts = [0, *itertools.accumulate(extent.rows for extent in extents)]
        super().__init__(self._firsts[-1], width)
        self._extents, self._verify = extents, verify
        self.remote = any(isinstance(extent.file, InputFile) for extent in extents)

    def scan(self, work: Work) -> Pieces:
        most = max(2, min(_SERVER_PIECES, work.memory // _CLIENT_COPIES // _SERVER_PIECE))
        threads, size = self._buffers(
            work.memory, most if self.remote else _DISK_PIECES, PIECE_BYTES
        )
        step = (size - 2 * PAGE) // self.width
        buffers = itertools.cycle(page_buffers(threads, size))
        tasks = (
            (extent, first, at, min(step, extent.rows - at), next(buffers))
            for extent, first in zip(self._extents, self._firsts, strict=False)
            for at in range(0, extent.rows, step)
        )

        def read(task: tuple[Extent, int, int, int, Array]) -> tuple[int, Array]:
            extent, first, at, count, buffer = task
            start, size = extent.offset + at * self.width, count * self.width
            skip = start % PAGE if isinstance(extent.file, DirectFile) else 0
            spans = np.array([[start - skip], [padded(skip + size, _unit(extent))]])
            data = self._fetch(extent, spans[0], spans[1], skip + size, buffer, work)
            return first + at, data[skip : skip + size]

        return on_threads(read, tasks, threads)

    def read(self, rows: Array, sink: Sink, work: Work) -> None:
        threads, size = self._group_buffers(work.memory)

        def read(group: _Spans, buffer: Array) -> None:
            extent, first, bounds, starts, sizes = group
            low, high = int(bounds[0]), int(bounds[-1])
            shifts = np.repeat(np.cumsum(sizes) - sizes - starts, bounds[1:] - bounds[:-1])
            at = (rows[low:high] - first) * self.width + extent.offset + shifts
            data = self._fetch(extent, starts, sizes, int(at[-1]) + self.width, buffer, work)
            sink(low, high, data, at)

        rows = rows.astype(np.int64, copy=False)
        groups = [each for spans in self._spans(rows, size) for each in _groups(spans, size)]
        work.share(read, groups, threads, 0 if self.remote and not self._mixed else size)

    def estimate(self, rows: Array, memory: int) -> Reads:
        spans = list(self._spans(rows.astype(np.int64), self._group_buffers(memory)[1]))
        size, count = sum(int(s.sizes.sum()) for s in spans), sum(len(s.sizes) for s in spans)
        if self.remote:
            return Reads(size, (size + count * SERVER_REQUEST) * SERVER_BYTE)
        return Reads(size, size + count * DISK_REQUEST)

    @property
    def _mixed(self) -> bool:
        return any(isinstance(extent.file, DirectFile) for extent in self._extents)

    def _buffers(self, memory: int, most: int, largest: int) -> tuple[int, int]:
        """How many reads can be under way in `memory`, and the size of each."""
        least = least_buffer(self.width)
        memory //= _CLIENT_COPIES if self.remote else 1
        size = max(least, min(largest, memory // most) // PAGE * PAGE)
        return max(1, min(most, memory // size)), size

    def _group_buffers(self, memory: int) -> tuple[int, int]:
        if self.remote:
            return self._buffers(memory, READS_AT_ONCE, PIECE_BYTES)
        return self._buffers(memory, _DISK_READS, _DISK_GROUP)

    def _spans(self, rows: Array, size: int) -> Iterator[_Spans]:
        """Merge rows that are closer than a request is worth, into spans that fit `size`."""
        edges = np.searchsorted(rows, self._firsts).tolist()
        longest = max(1, size - self.width - 2 * PAGE)
        for extent, first, low, high in zip(
            self._extents, self._firsts, edges, edges[1:], strict=False
        ):
            if low == high:
                continue
            unit, at = _unit(extent), (rows[low:high] - first) * self.width + extent.offset
            gap = SERVER_REQUEST if isinstance(extent.file, InputFile) else DISK_REQUEST
            cuts = (np.diff(at) - self.width > gap) | (np.diff(at // longest) > 0)
            bounds = np.concatenate([[0], 1 + np.flatnonzero(cuts), [high - low]])
            starts, ends = at[bounds[:-1]] // unit * unit, at[bounds[1:] - 1] + self.width
            yield _Spans(extent, first, low + bounds, starts, ends + -ends % unit - starts)

    def _fetch(
        self, extent: Extent, starts: Array, sizes: Array, need: int, buffer: Array, work: Work
    ) -> Array:
        work.check()
        if isinstance(extent.file, InputFile):
            data = extent.file.read(int(starts[0]), int(starts[0] + sizes[0]), self._verify)
        else:
            data = buffer[: extent.file.read_spans(starts, sizes, buffer)]
        if len(data) < need:
            raise FeatureError(f"{extent.shown!r} has been cut short since it was opened")
        work.tally.add(source=len(data))
        return data


def _unit(extent: Extent) -> int:
    return extent.file.unit if isinstance(extent.file, DirectFile) else 1


def _groups(spans: _Spans, size: int) -> Iterator[_Spans]:
    """As many spans at a time as fit one buffer; from a server, one."""
    ends, low = np.cumsum(spans.sizes), 0
    while low < len(ends):
        high = int(np.searchsorted(ends, ends[low] - spans.sizes[low] + size, "right"))
        high = low + 1 if isinstance(spans.extent.file, InputFile) else high
        yield spans._replace(
            bounds=spans.bounds[low : high + 1],
            starts=spans.starts[low:high],
            sizes=spans.sizes[low:high],
        )
        low = high


class ScannedRows(RowSource):
    """Any storage that has `shape`, `dtype` and `scan()`. What it returns is checked."""

    def __init__(self, storage: Any, dtype: torch.dtype, what: str) -> None:
        self._row_shape, self._dtype = tuple(map(int, storage.shape[1:])), dtype
        super().__init__(int(storage.shape[0]), math.prod(self._row_shape) * dtype.itemsize)
        self._storage, self._foreign, self._what = storage, ForeignStorage(storage), what

    def scan(self, work: Work) -> Pieces:
        step = [self._step(work.memory)] if isinstance(self._storage, RowStorage) else []
        turn: Callable[[], Any] = contextlib.nullcontext
        if not self._foreign.thread_safe:
            turn = lambda: self._foreign.turn.lock  # noqa: E731
        with turn():
            pieces, done = iter(self._storage.scan(*step)), 0
        while True:
            work.check()
            with turn():
                first, rows = next(pieces, (self.rows, None))
            if first != done or (rows is not None and done + len(rows) > self.rows):
                raise FeatureError(
                    f"scan() of {self._what} must give its {self.rows:,} rows in order, but "
                    f"{'ended' if rows is None else f'gave row {first:,}'} after {done:,}"
                )
            if rows is None:
                return
            yield done, self._bytes(rows, work)
            done += len(rows)

    def read(self, rows: Array, sink: Sink, work: Work) -> None:
        step = self._step(work.memory)
        for low in range(0, len(rows), step):
            work.check()
            some = rows[low : low + step]
            found = self._foreign.fetch(some, torch.device("cpu"), False, self._what)
            sink(low, low + len(some), self._bytes(found, work), None)

    def estimate(self, rows: Array, memory: int) -> Reads:
        return Reads(len(rows) * self.width, len(rows) * (self.width + DISK_REQUEST))

    def _step(self, memory: int) -> int:
        return max(1, min(PIECE_BYTES, memory // 2) // self.width)

    def _bytes(self, rows: Any, work: Work) -> Array:
        if isinstance(rows, np.ndarray):
            rows = ArrayStorage(rows).fetch(np.arange(len(rows)))
        if (rows.dtype, rows.shape[1:]) != (self._dtype, self._row_shape):
            raise FeatureError(
                f"the storage of {self._what} has rows of {self._dtype} and shape "
                f"{self._row_shape}, but gave {rows.dtype} and {tuple(rows.shape[1:])}"
            )
        work.tally.add(source=len(rows) * self.width)
        return tensor_bytes(rows)
