"""Numbers that are collected batch by batch."""

import contextlib
import mmap
import weakref
from typing import IO

import numpy as np

from graphfeed._runtime.array_allocator import SMALLEST
from graphfeed._util.aliases import Array
from graphfeed.io.memory_budget import disk_errors, must_spill, scratch_file, streamed

_STEP = 1 << 18


class Growing:
    """They grow in place, where concatenating batches would need their room twice over.

    Their type widens to hold each batch. Beyond an import's budget, they move to a scratch file.
    """

    def __init__(self, dtype: np.dtype | type) -> None:
        self._type, self._bytes = np.dtype(dtype), bytearray()
        self._file: IO[bytes] | None = None

    def add(self, numbers: Array) -> None:
        if (wider := np.result_type(self._type, numbers.dtype)) != self._type:
            earlier, self._type = self.finish(), wider
            for start in range(0, len(earlier), _STEP):
                self.add(earlier[start : start + _STEP])
        data = np.ascontiguousarray(numbers, self._type).data
        spills = must_spill(data.nbytes) and len(self._bytes) + data.nbytes >= SMALLEST
        if self._file is None and not spills:
            self._bytes += data
            return
        if self._file is None:
            self._file = scratch_file()
            weakref.finalize(self, _discard, self._file)
        with disk_errors(len(self._bytes) + data.nbytes):
            self._file.writelines((self._bytes, data))
            self._file.flush()
        self._bytes = bytearray()

    def finish(self) -> Array:
        """All that was added, after which it is empty. What lies in a file is read-only."""
        data, file, self._bytes, self._file = self._bytes, self._file, bytearray(), None
        if file is None:
            return np.frombuffer(data, self._type)
        with file:
            streamed(mapping := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return np.frombuffer(mapping, self._type)


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # a write that failed is tried again
        file.close()
