"""How a plan reads a storage's rows, as bytes: all of them in order, or chosen ones."""

import itertools
import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np
import torch

from graphfeed._runtime.parallel import on_threads
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import tensor_bytes
from graphfeed.errors import FeatureError
from graphfeed.features.ranged import GAP_BYTES, READS_AT_ONCE
from graphfeed.features.storage import Backend, Extent
from graphfeed.features.work import Sink, Work, least_buffer
from graphfeed.io.direct import PAGE, padded, page_buffers
from graphfeed.io.input_file import PIECE_BYTES, InputFile

#: What a request costs, in bytes that could have been read in sequence meanwhile.
DISK_REQUEST = 16 << 10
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


class RowReader:
    """It reads `rows` rows of `width` bytes and of `dtype`, with the storage's own methods."""

    remote = False

    def __init__(self, storage: Backend, name: str) -> None:
        self._storage, self._name, self._row_shape = storage, name, storage.shape[1:]
        self.rows, self.dtype = storage.shape[0], storage.dtype
        self.width = math.prod(self._row_shape) * self.dtype.itemsize

    def scan(self, work: Work) -> Pieces:
        """Each piece's first row and its bytes, which last until the next piece is asked for."""
        for first, rows in self._storage.scan(self._step(work)):
            work.check()
            yield first, self._bytes(rows, work)

    def read(self, rows: Array, sink: Sink, work: Work) -> None:
        """Hand `sink` the `rows`, which are sorted and distinct."""
        step = self._step(work)
        for low in range(0, len(rows), step):
            work.check()
            data = self._bytes(
                self._storage.fetch(rows[low : low + step], torch.device("cpu")), work
            )
            sink(low, min(low + step, len(rows)), data, np.arange(0, len(data), self.width))

    def estimate(self, rows: Array, memory: int) -> Reads:
        """What `read` would take."""
        return Reads(len(rows) * self.width, len(rows) * (self.width + DISK_REQUEST))

    @property
    def whole(self) -> Reads:
        """What `scan` would take."""
        size = self.rows * self.width
        return Reads(size, size * (SERVER_BYTE if self.remote else 1))

    def _step(self, work: Work) -> int:
        return max(1, min(PIECE_BYTES, work.memory // 2) // self.width)

    def _bytes(self, rows: torch.Tensor, work: Work) -> Array:
        if (rows.dtype, rows.shape[1:]) != (self.dtype, self._row_shape):
            raise FeatureError(
                f"the storage of {self._name} has rows of {self.dtype} and shape "
                f"{self._row_shape}, but gave {rows.dtype} and {tuple(rows.shape[1:])}"
            )
        work.tally.add(storage=len(rows) * self.width)
        return tensor_bytes(rows)


class _Spans(NamedTuple):
    """Reads of one extent. Span `i` holds the wanted rows from `bounds[i]` to `bounds[i + 1]`."""

    extent: Extent
    first: int
    bounds: Array
    starts: Array
    sizes: Array


class ExtentReader(RowReader):
    """It reads the stored rows straight from their files: in long pieces, or merged requests."""

    def __init__(self, storage: Backend, extents: list[Extent]) -> None:
        self._firsts = [0, *itertools.accumulate(extent.rows for extent in extents)]
        self._extents = extents
        self.rows, self.dtype = self._firsts[-1], storage.stored_dtype
        self.width, self.remote = storage.row_bytes, any(extent.remote for extent in extents)

    def scan(self, work: Work) -> Pieces:
        requests = max(2, min(_SERVER_PIECES, work.memory // _CLIENT_COPIES // _SERVER_PIECE))
        most = requests if self.remote else _DISK_PIECES
        threads, size = self._buffers(work.memory, most, PIECE_BYTES)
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
            skip = 0 if extent.remote else start % PAGE
            spans = np.array([[start - skip], [padded(skip + size, extent.unit)]])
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
        local = not all(extent.remote for extent in self._extents)  # a reply brings its own memory
        work.share(read, groups, threads, size if local else 0)

    def estimate(self, rows: Array, memory: int) -> Reads:
        spans = list(self._spans(rows.astype(np.int64), self._group_buffers(memory)[1]))
        size, count = sum(int(s.sizes.sum()) for s in spans), sum(len(s.sizes) for s in spans)
        request, byte = (GAP_BYTES, SERVER_BYTE) if self.remote else (DISK_REQUEST, 1)
        return Reads(size, (size + count * request) * byte)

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
        for number, (low, high) in enumerate(itertools.pairwise(edges)):
            extent, first = self._extents[number], self._firsts[number]
            if low == high:
                continue
            unit, at = extent.unit, (rows[low:high] - first) * self.width + extent.offset
            gap = GAP_BYTES if extent.remote else DISK_REQUEST
            cuts = (np.diff(at) - self.width > gap) | (np.diff(at // longest) > 0)
            bounds = np.concatenate([[0], 1 + np.flatnonzero(cuts), [high - low]])
            starts, ends = at[bounds[:-1]] // unit * unit, at[bounds[1:] - 1] + self.width
            yield _Spans(extent, first, low + bounds, starts, ends + -ends % unit - starts)

    def _fetch(
        self, extent: Extent, starts: Array, sizes: Array, need: int, buffer: Array, work: Work
    ) -> Array:
        work.check()
        if isinstance(extent.file, InputFile):
            data = extent.file.read(int(starts[0]), int(starts[0] + sizes[0]), extent.verify)
        else:
            data = buffer[: extent.file.read_spans(starts, sizes, buffer)]
        if len(data) < need:
            raise FeatureError(f"{extent.shown!r} has been cut short since it was opened")
        work.tally.add(storage=len(data))
        return data


def _groups(spans: _Spans, size: int) -> Iterator[_Spans]:
    """As many spans at a time as fit one buffer; from a server, one."""
    ends, low = np.cumsum(spans.sizes), 0
    while low < len(ends):
        high = int(np.searchsorted(ends, ends[low] - spans.sizes[low] + size, "right"))
        high = low + 1 if spans.extent.remote else high
        yield spans._replace(
            bounds=spans.bounds[low : high + 1],
            starts=spans.starts[low:high],
            sizes=spans.sizes[low:high],
        )
        low = high
