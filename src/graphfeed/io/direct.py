"""Local files, read and written past the page cache where the file system allows it.

Bytes that are used once would only push everything else out of the cache, and cost a copy each.
"""

import contextlib
import os
import sys
from typing import IO

import numpy as np
from numba import types

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed.errors import PlanError

PAGE = 4096
SECTOR = 512
NO_PLANS = (
    "plans need system calls that Windows lacks. Leave out plan(), and the features are read as "
    "each batch needs them, or run under WSL."
)

_pread = types.ExternalFunction(
    "pread", types.int64(types.int32, types.int64, types.int64, types.int64)
)


def check_system() -> None:
    """Only plans use a `DirectFile`, and they ask this first."""
    if not hasattr(os, "preadv"):
        raise PlanError(NO_PLANS)


def padded(size: int, unit: int = PAGE) -> int:
    return size + -size % unit


def on_a_page(buffer: Array, size: int) -> Array:
    """`size` bytes that start on a page, out of a `buffer` that is a page longer."""
    start = -buffer.ctypes.data % PAGE
    return buffer[start : start + size]


def page_buffers(count: int, size: int) -> Array:
    """`count` rows of at least `size` zeros, each starting on a page."""
    total = count * padded(size)
    return on_a_page(np.zeros(total + PAGE, np.uint8), total).reshape(count, padded(size))


@kernel
def _read_spans(descriptor: int, starts: Array, sizes: Array, to: int) -> int:
    """Returns how many came whole. In Python, each small read would wait for the GIL."""
    for i in range(len(starts)):
        if _pread(np.int32(descriptor), to, sizes[i], starts[i]) != sizes[i]:
            return i
        to += sizes[i]
    return len(starts)


class DirectFile:
    """Offsets and sizes must be multiples of `unit`, and buffers must start on one.

    It takes over `file`, which stays open for as long as any thread holds this.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.descriptor = file, file.fileno()
        self.unit = self._go_direct()

    def __del__(self) -> None:
        self._file.close()

    def _go_direct(self) -> int:
        if sys.platform == "win32":
            raise PlanError(NO_PLANS)
        import fcntl

        flags = fcntl.fcntl(self.descriptor, fcntl.F_GETFL)
        direct = getattr(os, "O_DIRECT", 0)
        # An empty file takes any read, and so cannot tell whether it takes small ones.
        for unit in (SECTOR, PAGE)[os.fstat(self.descriptor).st_size <= SECTOR :] if direct else ():
            with contextlib.suppress(OSError):
                fcntl.fcntl(self.descriptor, fcntl.F_SETFL, flags | direct)
                probe = page_buffers(1, 2 * PAGE)[0, unit : 2 * unit]
                os.preadv(self.descriptor, [probe.data], unit % PAGE)
                return unit
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, flags & ~direct)
        return 1

    def read(self, start: int, buffer: Array) -> int:
        """Fill `buffer`, and return the number of bytes: fewer, at the end of the file."""
        if sys.platform == "win32":
            raise PlanError(NO_PLANS)
        done = 0
        while done < len(buffer) and not done % self.unit:
            if not (count := os.preadv(self.descriptor, [buffer[done:].data], start + done)):
                break
            done += count
        return done

    def read_spans(self, starts: Array, sizes: Array, buffer: Array) -> int:
        """Read spans in rising order, one after another, into `buffer`. Returns as `read` does."""
        if int(sizes.sum()) > len(buffer):
            raise ValueError("the spans do not fit their buffer")
        whole = _read_spans(self.descriptor, starts, sizes, buffer.ctypes.data)
        done = int(sizes[:whole].sum())
        for start, size in zip(starts[whole:].tolist(), sizes[whole:].tolist(), strict=True):
            count = self.read(start, buffer[done : done + size])  # it raises what went wrong
            done += count
            if count < size:
                break
        return done

    def write(self, start: int, buffer: Array) -> None:
        if sys.platform == "win32":
            raise PlanError(NO_PLANS)
        done = 0
        while done < len(buffer):
            done += os.pwrite(self.descriptor, buffer[done:].data, start + done)
