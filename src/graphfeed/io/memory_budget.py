"""`memory=` of an import: what does not fit lies in mapped scratch files, which have no names.

NumPy's arrays get there by themselves, through `ArrayAllocator`. Whatever else grows with the rows,
such as the batches that a reader collects, asks `must_spill`, or goes through `kept`.
"""

import contextlib
import math
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import IO

import numpy as np
import pyarrow as pa

from graphfeed._runtime.array_allocator import SUPPORTED, ArrayAllocator
from graphfeed._runtime.executor import Executor, shut_down
from graphfeed._runtime.free_memory import available_memory
from graphfeed._util.aliases import Array
from graphfeed._util.arguments import byte_count, whole_number
from graphfeed._util.messages import size_text, warn_caller
from graphfeed.io.folder import TEMPORARY
from graphfeed.io.mapped_file import release_pages
from graphfeed.io.workspace import DISK_FULL, no_room

#: The readers' buffers and the compiler may take this much, whatever the size of the files.
FIXED_BYTES = 300_000_000
_PIECE_BYTES, _LEAST_SLAB, _ALIGNMENT = 32 << 20, 4 << 20, 64
_WATCH_SECONDS, _PASSES = 0.02, 8

_current: ContextVar["Budget | None"] = ContextVar("budget", default=None)


def _resident() -> tuple[int, int]:
    """The bytes of the process's own memory, and those of the files' pages that it has mapped."""
    with open("/proc/self/statm", "rb", buffering=0) as status:
        total, mapped = (int(pages) * mmap.PAGESIZE for pages in status.read().split()[1:3])
    return total - mapped, mapped


class Budget:
    """It costs nothing until `engage`, which small imports never need."""

    def __init__(self, size: int, folder: str, output: str) -> None:
        self.size, self.folder, self.output = size, folder, output
        self.allocator: ArrayAllocator | None = None
        #: The bytes that were collected, and those of them that `kept` has moved to files.
        self.collected = self._moved = 0
        #: The memory that the process has gained: now, at its most, and Arrow's share of that.
        self.used = self.peak = self.arrow_peak = 0
        self._start, self._arrow_start = _resident(), pa.total_allocated_bytes()
        self._piece_room = min(size // 8, 2 * _PIECE_BYTES)
        self._room = size * 9 // 10 - self._piece_room
        self._slab: tuple[IO[bytes], mmap.mmap] | None = None
        self._maps: list[weakref.ref[mmap.mmap]] = []
        #: Rows that are read at random come back at once, so releasing their pages has to end.
        self._releasable = 0
        self._stop = threading.Event()
        self._watcher = Executor("budget", 0, on_cancel=self._stop.set)

    def engage(self) -> None:
        if self.allocator is None:
            template = os.path.join(self.folder, f"{TEMPORARY}XXXXXX")
            piece = min(self._piece_room // 2, _PIECE_BYTES)
            self.allocator = ArrayAllocator(self._room, piece, self._piece_room, template)
            self._watcher.grow(1)
            self._watcher.submit(self._watch)

    @property
    def free(self) -> int:
        """The size of the largest array that would now lie in memory."""
        return self._room if self.allocator is None else self.allocator.free

    def _watch(self) -> None:
        while not self._stop.wait(_WATCH_SECONDS):
            self.measure()

    def measure(self) -> None:
        """Arrays get the room that all else leaves. Mapped pages go back to the page cache."""
        assert self.allocator is not None
        held = self.allocator.held
        self.used, mapped = (now - then for now, then in zip(_resident(), self._start, strict=True))
        others = max(0, self.used - max(held, self.allocator.held))
        self.allocator.set_room(max(self._room - others, self._room // 3))
        if self.used > self.peak:
            self.peak, self.arrow_peak = self.used, pa.total_allocated_bytes() - self._arrow_start
        if self.used + mapped > max(self.size, FIXED_BYTES) * 3 // 4 and self._releasable > 0:
            for each in (reference() for reference in list(self._maps)):
                with contextlib.suppress(OSError, ValueError):
                    if each is not None:
                        release_pages(each)
            self._releasable -= max(0, mapped + self._start[1] - _resident()[1])

    def streams(self, mapping: mmap.mmap) -> None:
        self._maps = [*(each for each in self._maps if each() is not None), weakref.ref(mapping)]
        self._releasable += _PASSES * len(mapping)

    def moved(self, data: memoryview) -> Array:
        """A copy in a file. Many share one, since each map holds a descriptor."""
        if self._slab is None or self._slab[0].tell() + len(data) > len(self._slab[1]):
            self._close_slab()
            file, size = scratch_file(), max(len(data), _LEAST_SLAB, self._moved // 8)
            with disk_errors(size):
                file.truncate(size)
            self._slab = file, mmap.mmap(file.fileno(), size)
            self.streams(self._slab[1])
        (file, mapping), start = self._slab, self._slab[0].tell()
        with disk_errors(len(data)):
            file.write(data)
            file.flush()
        file.seek(-len(data) % _ALIGNMENT, os.SEEK_CUR)
        self._moved += len(data)
        return np.frombuffer(mapping, np.uint8, len(data), start)

    def _close_slab(self) -> None:
        if self._slab is not None:
            with contextlib.suppress(OSError):  # a write that failed is tried again
                self._slab[0].close()
            self._slab = None

    def no_room(self, number: int, size: int) -> OSError:
        return no_room(
            f"{os.strerror(number)}: what does not fit in {size_text(self.size)} of memory goes to "
            f"scratch files in {self.folder!r}, which cannot take {size_text(size)} more. Free "
            "some space there, or raise memory=.",
            number,
        )

    def close(self) -> None:
        self._close_slab()
        if self.allocator is not None:
            shut_down([self._watcher], math.inf)
            self.allocator.close()


@contextlib.contextmanager
def within_memory(memory: int | str | None, folder: str, output: str = "") -> Iterator[None]:
    """Scratch files go to the `folder`. None stands for most of the memory that is available."""
    size = None if memory is None else whole_number(byte_count(memory, "memory"), "memory", 1)
    if not (SUPPORTED and os.path.exists("/proc/self/statm")):
        if size is not None:
            warn_caller("memory= bounds an import only on 64-bit Linux, so it is ignored here")
        yield
        return
    most = min(size or max(FIXED_BYTES, available_memory() * 4 // 5), 1 << 60)
    budget = Budget(most, folder, output)
    token = _current.set(budget)
    try:
        if size is not None:
            budget.engage()
        yield
    except Exception as error:  # NumPy raises MemoryError, which a reader may have reworded
        if budget.allocator and (failure := budget.allocator.failure):
            raise budget.no_room(*failure) from error
        raise
    finally:
        _current.reset(token)
        budget.close()
    if size is not None and budget.peak > max(size, FIXED_BYTES):
        cause = (
            "Arrow held texts, or a file's large row groups, which cannot be moved to disk"
            if 3 * budget.arrow_peak > budget.peak
            else "The names of classes, single rows and a file's blocks cannot be moved to disk"
        )
        warn_caller(
            f"the import took {size_text(budget.peak)} of memory, although memory= is "
            f"{size_text(size)}. {cause}."
        )


def current_budget() -> Budget | None:
    return _current.get()


def expect(size: int) -> None:
    """Say that arrays of about `size` bytes will follow."""
    if (budget := _current.get()) and size > budget.size // 16:
        budget.engage()


def must_spill(size: int) -> bool:
    """Count `size` more bytes as collected, and tell whether they belong in a file."""
    if (budget := _current.get()) is None:
        return False
    budget.collected += size
    expect(budget.collected)
    return budget.collected > budget.size // 3 or budget.used > budget.size * 3 // 5


def is_bounded() -> bool:
    """Whether memory may be short, so that a slower way that needs less is worth it."""
    return (budget := _current.get()) is not None and budget.allocator is not None


def room_for(size: int) -> bool:
    """Whether NumPy's arrays of that many bytes would lie in memory."""
    expect(size)
    budget = _current.get()
    return budget is None or size <= budget.free


def piece_bytes(usual: int) -> int:
    """How much a loop should take at a time."""
    budget = _current.get()
    return usual if budget is None else min(usual, max(budget.size // 32, 1 << 20))


def streamed(mapping: mmap.mmap | None) -> None:
    """Say that a shared map of a file is read in passes, so that its pages need not stay mapped."""
    if mapping is not None and (budget := _current.get()):
        budget.streams(mapping)


def scratch_file() -> IO[bytes]:
    budget = _current.get()
    with disk_errors(0):
        return tempfile.TemporaryFile(prefix=TEMPORARY, dir=budget.folder if budget else None)


@contextlib.contextmanager
def disk_errors(size: int) -> Iterator[None]:
    """Around a write of `size` bytes to a scratch file."""
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        if budget := _current.get():
            raise budget.no_room(error.errno, size) from None
        raise no_room(
            f"{os.strerror(error.errno)}: the temporary folder {tempfile.gettempdir()!r} has no "
            "room for a scratch file. Free some space there, or set TMPDIR to another folder.",
            error.errno,
        ) from None


def kept(batch: Array | pa.Array) -> pa.Array:
    """Some rows that a reader collects, NumPy's numbers or Arrow's texts, in a file if need be."""
    if (budget := _current.get()) is None or not len(batch) or not must_spill(batch.nbytes):
        return batch
    if isinstance(batch, np.ndarray):
        data = np.ascontiguousarray(batch).reshape(-1).view(np.uint8).data
        return budget.moved(data).view(batch.dtype).reshape(batch.shape)
    if isinstance(batch, pa.ChunkedArray):
        return pa.chunked_array(map(kept, batch.chunks), batch.type)
    if batch.get_total_buffer_size() > 2 * batch.nbytes:  # a slice has all of its parent's buffers
        batch = pa.concat_arrays([batch])
    buffers = [
        pa.py_buffer(budget.moved(memoryview(each))) if each is not None and each.size else each
        for each in batch.buffers()
    ]
    return pa.Array.from_buffers(batch.type, len(batch), buffers, batch.null_count, batch.offset)
