"""One attempt at each operation on a file system that fsspec knows."""

import contextlib
import posixpath
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed.io.folder import TEMPORARY, NotMovedError, Stat
from graphfeed.io.retry import http_reply

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# Each file system has its own names for a file's version. The most exact come first.
_VERSIONS = (
    *("ETag", "etag", "generation"),  # S3 and HTTP, Azure, GCS
    *("Digest", "Content-MD5", "blob_id", "sha"),  # HTTP, Hugging Face, GitHub
    *("mtime", "LastModified", "Last-Modified", "last_modified"),  # most, S3, HTTP, Azure
    *("modificationTime", "modify", "modified", "created"),  # WebHDFS, FTP, Databricks, memory
)
# These show an object only once its upload is complete, and most of them have no rename.
_OBJECT_STORES = {"abfs", "az", "gcs", "gs", "memory", "oss", "s3", "s3a"}
# memory:// shows a file while it is written, and fails to list a folder that changes meanwhile.
_memory_lock = ForkSafeLock()


class FsspecClient:
    """Only fsspec's calls for single files are used: the others expand wildcards in a path."""

    def __init__(self, system: "AbstractFileSystem") -> None:
        from fsspec import AbstractFileSystem

        self._system = system
        protocols = [system.protocol] if isinstance(system.protocol, str) else system.protocol
        #: Whether a file is known to take another's place in one step.
        self.atomic = not _OBJECT_STORES.isdisjoint(protocols)
        self._reads_ranges = (
            getattr(system.cat_file, "__func__", None) is not AbstractFileSystem.cat_file
        )
        self._turn: Callable[[], contextlib.AbstractContextManager[object]] = (
            _memory_lock if "memory" in protocols else contextlib.nullcontext
        )

    def stat(self, path: str) -> Stat | None:
        """None for a folder."""
        self._forget(path)
        with self._turn():
            info = self._system.info(path)
        if info["type"] == "directory":
            return None
        if info["size"] is None:
            raise OSError("the server does not tell the file's size")
        version = next((info[name] for name in _VERSIONS if info.get(name)), "")
        return Stat(int(info["size"]), str(version))

    def _forget(self, path: str) -> None:
        """Some file systems answer for a file from the last listing of its folder."""
        self._system.invalidate_cache(path)
        self._system.invalidate_cache(posixpath.dirname(path))

    def read(self, path: str, start: int, end: int) -> bytes:
        try:
            with self._turn():
                data = self._range(path, start, end)
        except Exception as error:
            if http_reply(error)[0] == 416:  # it starts past the end
                return b""
            raise
        if len(data) > end - start:
            raise OSError("the server does not support ranged reads")
        return data

    def _range(self, path: str, start: int, end: int) -> bytes:
        from fsspec.caching import BaseCache
        from fsspec.spec import AbstractBufferedFile

        if self._reads_ranges:
            return bytes(self._system.cat_file(path, start=start, end=end))
        with self._system.open(path, "rb") as file:
            # Its cache would read megabytes ahead, and not every `open` passes `cache_type` on.
            if isinstance(file, AbstractBufferedFile):
                file.cache = BaseCache(file.blocksize, file.cache.fetcher, file.size)
            file.seek(start)
            return bytes(file.read(end - start))

    def entries(self, path: str) -> dict[str, int | None]:
        self._forget(path)
        with self._turn():
            listed = self._system.ls(path, detail=True)
        # Listing a file gives that file, and on S3 a folder may have a marker of its own name.
        return {
            posixpath.basename(name): None if entry["type"] == "directory" else entry["size"]
            for entry in listed
            if (name := entry["name"].rstrip("/")).strip("/") != path.strip("/")
        }

    def put(self, local: str, path: str, root: str) -> None:
        if self.atomic:
            with self._turn():
                self._system.put_file(local, path)
            return
        beside = posixpath.join(root, TEMPORARY + uuid.uuid4().hex)
        self._system.makedirs(posixpath.dirname(path), exist_ok=True)
        try:
            self._system.put_file(local, beside)
            self._system.mv(beside, path)
            self._forget(beside)
            if self._system.exists(beside):
                raise NotMovedError
        except Exception:
            with contextlib.suppress(Exception):
                self.remove(beside)
            raise

    def remove(self, path: str) -> None:
        with self._turn():
            self._system.rm_file(path)

    def remove_folder(self, path: str) -> None:
        if not self.atomic:  # those have no empty folders
            self._system.rmdir(path)
