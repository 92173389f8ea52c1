"""A folder of files that appear whole or not at all."""

import contextlib
import os
import posixpath
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.core.ids import Array
from graphfeed.core.pool import empty_array
from graphfeed.io.urls import Url, local_path, redact

TEMPORARY = ".graphfeed-tmp-"

# These show an object only once its upload is complete, and most of them have no rename.
_OBJECT_STORES = {"abfs", "az", "gcs", "gs", "memory", "oss", "s3", "s3a"}


class Draft:
    """A local file on its way into a folder, where it gets its name once it is complete."""

    def __init__(self, directory: str) -> None:
        self.path = os.path.join(directory, TEMPORARY + uuid.uuid4().hex)
        # Unbuffered, so that a forked worker has nothing of ours to flush a second time.
        self.file = open(self.path, "xb", buffering=0)  # noqa: SIM115

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self.file.write(rest) :]

    def discard(self) -> None:
        self.file.close()
        with contextlib.suppress(FileNotFoundError):
            os.remove(self.path)


class Folder(ABC):
    """Names are relative, with `/` between their parts. A missing file is a FileNotFoundError."""

    #: The folder as messages show it.
    name: str

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def read(self, name: str, start: int, end: int) -> Array:
        """The bytes from `start` to `end`; fewer, where the file is shorter."""

    @abstractmethod
    def sizes(self, subfolder: str) -> dict[str, int]:
        """The files directly in `subfolder`, which need not exist, with their sizes."""

    @abstractmethod
    def draft(self) -> Draft: ...

    @abstractmethod
    def publish(self, draft: Draft, name: str) -> None:
        """Make `draft` the file `name` in one step, in place of any that is there."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file, if it is there."""

    @abstractmethod
    def child(self, subfolder: str) -> "Folder": ...

    @abstractmethod
    def prune(self, subfolder: str) -> None:
        """Remove `subfolder`, if it is there and empty."""

    def write(self, name: str, data: bytes | memoryview) -> None:
        draft = self.draft()
        try:
            draft.write(data)
            self.publish(draft, name)
        finally:
            draft.discard()


class LocalFolder(Folder):
    def __init__(self, path: str) -> None:
        self.name = path

    def size(self, name: str) -> int:
        return os.path.getsize(os.path.join(self.name, name))

    def read(self, name: str, start: int, end: int) -> Array:
        with open(os.path.join(self.name, name), "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            data = empty_array((max(0, min(end, size) - start),), np.uint8)
            file.seek(min(start, size))
            done = 0
            while done < len(data) and (count := file.readinto(data[done:].data)):
                done += count
        return data[:done]

    def sizes(self, subfolder: str) -> dict[str, int]:
        try:
            with os.scandir(os.path.join(self.name, subfolder)) as entries:
                return {entry.name: entry.stat().st_size for entry in entries if entry.is_file()}
        except (FileNotFoundError, NotADirectoryError):
            return {}

    def draft(self) -> Draft:
        os.makedirs(self.name, exist_ok=True)
        return Draft(self.name)

    def publish(self, draft: Draft, name: str) -> None:
        path = os.path.join(self.name, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.fsync(draft.file.fileno())
        draft.file.close()
        os.replace(draft.path, path)
        with contextlib.suppress(OSError):  # not every system can sync a directory
            directory = os.open(os.path.dirname(path), os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove(os.path.join(self.name, name))

    def child(self, subfolder: str) -> Folder:
        return LocalFolder(os.path.join(self.name, subfolder))

    def prune(self, subfolder: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(os.path.join(self.name, subfolder))


class RemoteFolder(Folder):
    """Only fsspec's calls for single files are used: the others expand wildcards in a path."""

    def __init__(self, url: str, options: Mapping[str, Any], within: str = "") -> None:
        self.name = posixpath.join(redact(url), within) if within else redact(url)
        self._within = within
        self._url = url
        self._options = dict(options)
        self._clients: dict[int, tuple[Any, str]] = {}
        self._locate("")

    def __reduce__(self) -> Any:
        return type(self), (self._url, self._options, self._within)

    def _locate(self, name: str) -> tuple[Any, str]:
        """The file system and a path on it. No client survives a fork, so each process has one."""
        if os.getpid() not in self._clients:
            from fsspec.core import url_to_fs

            self._clients[os.getpid()] = url_to_fs(self._url, **self._options)
        system, root = self._clients[os.getpid()]
        return system, posixpath.join(root, self._within, name).rstrip("/")

    def size(self, name: str) -> int:
        system, path = self._locate(name)
        system.invalidate_cache(path)
        return int(system.size(path))

    def read(self, name: str, start: int, end: int) -> Array:
        system, path = self._locate(name)
        return np.frombuffer(system.cat_file(path, start=start, end=end), np.uint8)

    def sizes(self, subfolder: str) -> dict[str, int]:
        system, path = self._locate(subfolder)
        system.invalidate_cache(path)
        try:
            entries = system.ls(path, detail=True)
        except FileNotFoundError:
            return {}
        return {posixpath.basename(e["name"]): e["size"] for e in entries if e["type"] == "file"}

    def draft(self) -> Draft:
        return Draft(tempfile.gettempdir())

    def publish(self, draft: Draft, name: str) -> None:
        system, path = self._locate(name)
        draft.file.close()
        if _is_object_store(system):
            system.put_file(draft.path, path)
            return
        _, beside = self._locate(os.path.basename(draft.path))
        system.makedirs(posixpath.dirname(path), exist_ok=True)
        system.put_file(draft.path, beside)
        system.mv(beside, path)

    def remove(self, name: str) -> None:
        system, path = self._locate(name)
        with contextlib.suppress(FileNotFoundError):
            system.rm_file(path)

    def child(self, subfolder: str) -> Folder:
        return RemoteFolder(self._url, self._options, posixpath.join(self._within, subfolder))

    def prune(self, subfolder: str) -> None:
        system, path = self._locate(subfolder)
        if not _is_object_store(system):  # those have no empty folders
            with contextlib.suppress(OSError):
                if not system.ls(path):
                    system.rmdir(path)


def _is_object_store(system: Any) -> bool:
    return bool(_OBJECT_STORES.intersection(np.atleast_1d(system.protocol).tolist()))


def open_folder(url: Url, storage_options: Mapping[str, Any] | None) -> Folder:
    path = local_path(url)
    return (
        RemoteFolder(os.fspath(url), storage_options or {}) if path is None else LocalFolder(path)
    )
