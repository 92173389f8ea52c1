"""Whole shards on local disk, shared by the processes of a machine.

Training goes round and round a store, so evicting one of its shards for another would gain nothing.
A full cache therefore stays as it is, and the other shards are read by range. Only what nobody has
used for a while makes room.
"""

import contextlib
import os
import re
import time
import warnings
from pathlib import Path

from graphfeed.errors import GraphfeedError, GraphfeedWarning
from graphfeed.io.folder import Folder, LocalFolder
from graphfeed.io.malformed import MalformedError, expect
from graphfeed.store.shard import SHARDS, Shard

IDLE_SECONDS = 3600
_PIECE_BYTES = 16 << 20
_OURS = re.compile(r"[0-9a-f]{32}\.shard(\.part)?")


class ShardCache:
    def __init__(self, directory: str, limit: int) -> None:
        self._folder = LocalFolder(os.path.join(directory, "graphfeed-cache"))
        self._limit = limit
        self._full_until = 0.0

    def holder(self, origin: Folder, shard: Shard) -> Folder:
        """Where to read `shard` from: the cache, if it has it or has room, or else `origin`."""
        path = self._folder.path_of(shard.path)
        if _touch(path):
            return self._folder
        if shard.size > self._limit or time.monotonic() < self._full_until:
            return origin
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with self._lock(shard.name[:2]):  # whoever else wants it waits, and does not download
                if _touch(path) or self._download(origin, shard, path):
                    return self._folder
        except GraphfeedError:  # the origin's, and not the disk's
            raise
        except (FileNotFoundError, MalformedError):
            return origin
        except OSError as error:
            message = (
                f"the cache in {self._folder.name!r} cannot be written, and is left out: {error}"
            )
            warnings.warn(message, GraphfeedWarning, stacklevel=2)
        self._full_until = time.monotonic() + 60
        return origin

    def forget(self, shard: Shard) -> None:
        with contextlib.suppress(OSError):  # it may be another user's or, on Windows, be open
            self._folder.remove(shard.path)

    def _lock(self, name: str) -> contextlib.AbstractContextManager[object]:
        from filelock import FileLock

        return FileLock(self._folder.path_of(f"{name}.lock"))

    def _download(self, origin: Folder, shard: Shard, path: str) -> bool:
        part = Path(f"{path}.part")
        try:
            with self._lock("space"):
                part.unlink(missing_ok=True)  # a process that died left it
                if not self._make_room(shard.size):
                    return False
                with open(part, "wb") as file:
                    file.truncate(shard.size)  # from now on, it counts in full
            with open(part, "r+b") as file:
                for start in range(0, shard.size, _PIECE_BYTES):
                    end = min(shard.size, start + _PIECE_BYTES)
                    expect(file.write(origin.read(shard.path, start, end).data) == end - start, "")
            with self._lock("space"):  # or a listing could miss it under both names
                os.replace(part, path)
        finally:
            part.unlink(missing_ok=True)
        return os.path.isfile(path)

    def _make_room(self, size: int) -> bool:
        files = []
        for entry in os.scandir(self._folder.path_of(SHARDS)):
            with contextlib.suppress(FileNotFoundError):
                if _OURS.fullmatch(entry.name):
                    files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        excess = sum(each for _, each, _ in files) + size - self._limit
        for used, each, path in sorted(files):
            if excess <= 0 or used > time.time() - IDLE_SECONDS:
                break
            Path(path).unlink(missing_ok=True)
            excess -= each
        return excess <= 0


def _touch(path: str) -> bool:
    """Note that the file is in use, and return whether it is there."""
    try:
        os.utime(path)
    except OSError:
        return os.path.isfile(path)  # it may be another user's
    return True
