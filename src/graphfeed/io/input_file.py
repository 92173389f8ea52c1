"""A user's file, local or remote, that has no checksums of its own."""

import io
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from graphfeed._runtime.parallel import on_threads
from graphfeed._util.aliases import Array
from graphfeed.errors import FeatureError, RemoteError
from graphfeed.io.folder import Folder, Stat

HEAD_BYTES = 1 << 14
PIECE_BYTES = 8 << 20
ATTEMPTS = 8
_PIECES_AT_ONCE = 8


def stamp_of(path: str) -> tuple[int, ...] | None:
    """It tells a local file from any that takes its place. None if there is no such file.

    Copying tools can carry a modification time over, but not the inode or the time of change.
    """
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return None
    return found.st_size, found.st_mtime_ns, found.st_ino, found.st_ctime_ns


class InputFile:
    """It is the file as it was when opened: its size, and its ETag or modification time."""

    def __init__(self, folder: Folder, name: str, stat: Stat) -> None:
        self.folder, self.name, self.stat = folder, name, stat
        #: The file as messages show it; for a local one, its path.
        self.path = folder.path_of(name)
        self.size = stat.size
        self.remote = folder.remote
        self.stamp = None if self.remote else stamp_of(self.path)

    @cached_property
    def head(self) -> bytes:
        return self.read(0, min(self.size, HEAD_BYTES), verify=True).tobytes()

    def read(self, start: int, end: int, verify: bool) -> Array:
        """Exactly these bytes. With `verify`, remote ones are read until two reads agree."""
        earlier: list[Array] = []
        for _ in range(ATTEMPTS):
            data = self.folder.read(self.name, start, end)
            if len(data) != end - start:
                self.check_unchanged()
            elif not (verify and self.remote) or any(np.array_equal(data, e) for e in earlier):
                return data
            else:
                earlier.append(data)
        self.check_unchanged()
        raise RemoteError(f"{ATTEMPTS} reads of {self.path!r} came back short, or all different")

    def pieces(self, start: int, end: int, verify: bool) -> Iterator[Array]:
        """A long range, in order, with several requests in flight."""
        starts = range(start, end, PIECE_BYTES)

        def read(at: int) -> Array:
            return self.read(at, min(end, at + PIECE_BYTES), verify)

        return on_threads(read, starts, min(len(starts), _PIECES_AT_ONCE if self.remote else 1))

    def check_unchanged(self) -> None:
        if self.folder.stat(self.name) != self.stat:
            raise FeatureError(f"{self.path!r} has changed since it was opened")

    def open(self, verify: bool) -> Any:
        """A file object, for parsers of containers."""
        return _RemoteStream(self, verify) if self.remote else open(self.path, "rb")


class _RemoteStream(io.RawIOBase):
    def __init__(self, file: InputFile, verify: bool) -> None:
        self._file, self._verify, self._at = file, verify, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        at = offset + (0, self._at, self._file.size)[whence]
        if at < 0:
            raise OSError("a position before the start of the file")
        self._at = at
        return at

    def read(self, size: int | None = -1) -> bytes:
        file, start = self._file, self._at
        end = file.size if size is None or size < 0 else min(file.size, start + size)
        self._at = max(start, end)
        if end <= len(file.head):
            return file.head[start:end]
        # Short reads are headers and footers, on which the meaning of all else depends.
        verify = self._verify or end - start <= 4 * HEAD_BYTES
        return b"".join(piece.data for piece in file.pieces(start, end, verify))
