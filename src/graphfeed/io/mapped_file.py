"""A local file that is mapped into memory, and so would show whatever is written to it later."""

import mmap
import os
import sys
import time
from typing import IO

import xxhash

from graphfeed._util.messages import warn_caller
from graphfeed.errors import GraphfeedError

_SPOTS, _SPOT_BYTES = 4, 16 << 10
#: A file of up to this size is its own sample.
SAMPLE_BYTES = _SPOTS * _SPOT_BYTES
#: The coarsest file systems give one time to all the writes in so long.
_TICK_NS = 2 * 10**9


def _spots(size: int) -> list[int]:
    return [max(0, size - _SPOT_BYTES) * spot // (_SPOTS - 1) for spot in range(_SPOTS)]


def sample_of(file: IO[bytes], size: int) -> int:
    """A hash of a file's start, its end and some stretches between."""
    hasher = xxhash.xxh3_64()
    for start in _spots(size):
        file.seek(start)
        hasher.update(file.read(_SPOT_BYTES))
    return hasher.intdigest()


def release_pages(mapping: mmap.mmap) -> None:
    """Mapped pages count as this process's memory. The page cache keeps them all the same.

    A private, writable map would lose its changes.
    """
    if sys.platform != "win32":
        mapping.madvise(mmap.MADV_DONTNEED)


class MappedFile(mmap.mmap):
    """Its checks raise `error`. A file that is renamed, replaced or deleted stays as it was mapped.

    The size and the time of modification tell most changes. A sample of the bytes is compared where
    they cannot: if the file is new, if its time may have been set back, or if it has lost its name.
    It is compared too if the time alone is new, as after `touch`.
    """

    #: The hash of all its bytes, if that is known.
    checksum: str | None = None

    def __new__(cls, file: IO[bytes], path: str, error: type[GraphfeedError]) -> "MappedFile":
        return super().__new__(cls, file.fileno(), 0, access=mmap.ACCESS_READ)

    def __init__(self, file: IO[bytes], path: str, error: type[GraphfeedError]) -> None:
        self._path, self._error = path, error
        self._opened = os.fstat(file.fileno())
        self._sample = sample_of(file, len(self))
        #: The time of change at which the sample was last found unchanged, once the file is old.
        self._vouched: int | None = None

    def check_length(self) -> None:
        """Call it before reading: a mapped page that is no longer in the file kills the process."""
        if self.size() < len(self):
            raise self._error(f"{self._path!r} has been cut short since it was opened")

    def check_unchanged(self) -> None:
        """Call it after reading: a file that is still the same was the same throughout."""
        opened = self._opened
        try:
            now = os.stat(self._path)
        except OSError:
            now = None
        if now is None or not os.path.samestat(now, opened):
            same = self._has_its_sample()
        elif now.st_size != opened.st_size:
            same = False
        elif now.st_mtime_ns != opened.st_mtime_ns:
            if same := self._has_its_sample() and self._only_touched():
                self._opened = now
        elif now.st_ctime_ns == self._vouched:
            return
        else:
            old = abs(time.time_ns() - now.st_ctime_ns) > _TICK_NS
            same = self._has_its_sample()
            self._vouched = now.st_ctime_ns if same and old else None
        if not same:
            raise self._error(f"{self._path!r} has changed since it was opened. Open it again.")

    def _only_touched(self) -> bool:
        if self.checksum is not None:
            return xxhash.xxh3_128_hexdigest(self) == self.checksum
        if len(self) > SAMPLE_BYTES:
            warn_caller(
                f"{self._path!r} has been written or touched since it was opened, so some of its "
                "rows may differ"
            )
        return True

    def _has_its_sample(self) -> bool:
        self.check_length()
        sample = b"".join(self[start : start + _SPOT_BYTES] for start in _spots(len(self)))
        return xxhash.xxh3_64_intdigest(sample) == self._sample
