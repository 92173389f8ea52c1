"""Where features go that have to be taken out of their file before rows can be picked from them."""

import mmap
import weakref
from typing import IO, Any

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.io.memory_budget import disk_errors, must_spill, scratch_file, streamed

MEMORY_BYTES = 1 << 30


class SpoolMap(mmap.mmap):
    """It keeps the file, which a plan reads past the page cache."""

    file: IO[bytes]


class Spool:
    """In memory while it is small, then in a nameless temporary file, freed however we end."""

    def __init__(self, memory: int | None = None) -> None:
        self._memory = MEMORY_BYTES if memory is None else memory
        self._pieces: list[Array] = []
        self._size = 0
        self._file: IO[bytes] | None = None

    def add(self, data: Any) -> None:
        self._pieces.append(np.frombuffer(data, np.uint8))
        self._size += len(self._pieces[-1])
        spills = must_spill(len(self._pieces[-1])) and self._size
        if spills or self._size > self._memory or self._file:
            self._file = self._file or scratch_file()
            with disk_errors(len(self._pieces[-1])):
                self._file.writelines(piece.data for piece in self._pieces)
            self._pieces.clear()

    def finish(self) -> Array:
        if self._file is None:
            return np.concatenate([np.empty(0, np.uint8), *self._pieces])
        with disk_errors(0):
            self._file.flush()
        mapped = SpoolMap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        mapped.file = self._file
        streamed(mapped)
        weakref.finalize(mapped, self._file.close)
        return np.frombuffer(mapped, np.uint8)
