"""A folder of files that appear whole or not at all."""

import contextlib
import errno
import os
import posixpath
from abc import ABC, abstractmethod
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple

import numpy as np
import xxhash

from graphfeed._runtime.pool import empty_array
from graphfeed._util.aliases import Array
from graphfeed.errors import StoreError
from graphfeed.io.owners import new_owner
from graphfeed.io.retry import OutageError

TEMPORARY = ".graphfeed-tmp-"
_PIECE_BYTES = 16 << 20
_READS = 3  # a network can garble what is stored well


class NotMovedError(StoreError):
    """A move raised nothing, but left its file where it was."""


class Stat(NamedTuple):
    size: int
    #: An ETag or a modification time; empty where the file system has neither.
    version: str


class Draft:
    """A local file on its way into a folder, where it gets its name once it is complete."""

    def __init__(self, directory: str) -> None:
        self.path = os.path.join(directory, TEMPORARY + new_owner())
        # Unbuffered, so that a forked worker has nothing of ours to flush a second time.
        self.file = open(self.path, "xb", buffering=0)  # noqa: SIM115
        self.size, self.hasher = 0, xxhash.xxh3_128()

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        self.hasher.update(rest)
        self.size += rest.nbytes
        while rest:
            rest = rest[self.file.write(rest) :]

    def close(self) -> None:
        """Remove the local file. What has been published stays."""
        self.file.close()
        Path(self.path).unlink(missing_ok=True)


class Folder(ABC):
    """Names are relative, with `/` between their parts. A missing file is a FileNotFoundError."""

    #: The folder as messages show it.
    name: str
    remote = False

    def path_of(self, name: str) -> str:
        """A file as messages show it. The empty name is the folder's own, which may be a file's."""
        return posixpath.join(self.name, name) if name else self.name

    @abstractmethod
    def stat(self, name: str) -> Stat | None:
        """None for a folder."""

    def size(self, name: str) -> int:
        if (stat := self.stat(name)) is None:
            raise FileNotFoundError(f"{self.path_of(name)!r} is a folder, not a file")
        return stat.size

    @abstractmethod
    def read(self, name: str, start: int, end: int) -> Array:
        """The bytes from `start` to `end`; fewer, where the file is shorter."""

    @abstractmethod
    def entries(self, subfolder: str) -> dict[str, int | None]:
        """What is directly in `subfolder`, which need not exist: files' sizes, None for folders."""

    def sizes(self, subfolder: str) -> dict[str, int]:
        return {name: size for name, size in self.entries(subfolder).items() if size is not None}

    @abstractmethod
    def draft(self) -> Draft: ...

    @abstractmethod
    def _move(self, draft: Draft, name: str) -> None: ...

    def publish(self, draft: Draft, name: str) -> None:
        """Make `draft` the file `name` in one step, in place of any that is there.

        A move may do nothing without a word, or raise after it has happened. Unless it plainly went
        well, what is then under `name` decides.
        """
        try:
            self._move(draft, name)
            if self.size(name) != draft.size:
                raise NotMovedError
        except (OSError, NotMovedError) as error:
            with contextlib.suppress(OSError):
                if not isinstance(error, OutageError) and self.holds(name, draft):
                    return
            if isinstance(error, NotMovedError):
                raise self._not_replaced(name) from None
            if isinstance(error, FileNotFoundError):
                raise StoreError(
                    f"{self.path_of(name)!r} cannot be written: its folder does not exist, or "
                    "another job has published there and removed this one's unfinished files"
                ) from None
            raise

    def holds(self, name: str, draft: Draft) -> bool:
        """Whether the file `name` has the bytes that were written to `draft`."""

        def matches() -> bool:
            hasher = xxhash.xxh3_128()
            for start in range(0, draft.size, _PIECE_BYTES):
                hasher.update(self.read(name, start, min(draft.size, start + _PIECE_BYTES)).data)
            return hasher.digest() == draft.hasher.digest()

        try:
            return self.size(name) == draft.size and any(matches() for _ in range(_READS))
        except FileNotFoundError:
            return False

    def _not_replaced(self, name: str) -> StoreError:
        return StoreError(
            f"{self.path_of(name)!r} was not replaced or made, although its file system reported "
            "no error. Some will not move a file onto another: write to a new folder there. Or is "
            "another job writing to this one?"
        )

    def is_link(self, subfolder: str) -> bool:
        """Whether what is in `subfolder` is known to lie somewhere else."""
        return False

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file, if it is there."""

    @abstractmethod
    def child(self, subfolder: str) -> "Folder": ...

    @abstractmethod
    def prune(self, subfolder: str) -> None:
        """Remove `subfolder`, if it is there and empty."""

    def write(self, name: str, data: bytes | memoryview) -> None:
        """For a small file, whose name does not tell its content. It is read back."""
        with contextlib.closing(self.draft()) as draft:
            draft.write(data)
            self.publish(draft, name)
            if not self.holds(name, draft):
                raise self._not_replaced(name)


class LocalFolder(Folder):
    def __init__(self, path: str) -> None:
        self.name = path

    def stat(self, name: str) -> Stat | None:
        try:
            found = os.stat(path := self.path_of(name))
        except OSError as error:
            if error.errno == errno.EINVAL:  # on Windows, a name that no file can have, as with `*`
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None
            raise
        return None if S_ISDIR(found.st_mode) else Stat(found.st_size, str(found.st_mtime_ns))

    def read(self, name: str, start: int, end: int) -> Array:
        with open(self.path_of(name), "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            data = empty_array((max(0, min(end, size) - start),), np.uint8)
            file.seek(min(start, size))
            done = 0
            while done < len(data) and (count := file.readinto(data[done:].data)):
                done += count
        return data[:done]

    def entries(self, subfolder: str) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for entry in list(os.scandir(self.path_of(subfolder))):
                with contextlib.suppress(FileNotFoundError):  # another writer's draft may be gone
                    found[entry.name] = None if entry.is_dir() else entry.stat().st_size
        return found

    def draft(self) -> Draft:
        os.makedirs(self.name, exist_ok=True)
        return Draft(self.name)

    def _move(self, draft: Draft, name: str) -> None:
        path = os.path.join(self.name, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.fsync(draft.file.fileno())
        draft.file.close()
        os.replace(draft.path, path)
        if os.path.lexists(draft.path):
            raise NotMovedError
        with contextlib.suppress(OSError):  # not every system can sync a directory
            directory = os.open(os.path.dirname(path), os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)

    def is_link(self, subfolder: str) -> bool:
        inside = os.path.join(os.path.realpath(self.name), subfolder)
        return os.path.realpath(inside) != os.path.normpath(inside)

    def remove(self, name: str) -> None:
        Path(self.name, name).unlink(missing_ok=True)

    def child(self, subfolder: str) -> Folder:
        return LocalFolder(self.path_of(subfolder))

    def prune(self, subfolder: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(os.path.join(self.name, subfolder))
