"""A folder on a server, reached with retries."""

import contextlib
import os
import posixpath
import re
import tempfile
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from graphfeed._util.aliases import Array, StorageOptions
from graphfeed.errors import RemoteError
from graphfeed.io.clients import Client, connect
from graphfeed.io.folder import Draft, Folder, LocalFolder, Stat
from graphfeed.io.retry import persist
from graphfeed.io.urls import Url, local_path, redact

_T = TypeVar("_T")


class RemoteFolder(Folder):
    remote = True

    def __init__(self, url: str, options: StorageOptions, within: str = "") -> None:
        self.name = posixpath.join(redact(url), within) if within else redact(url)
        self._url = url
        self._options = dict(options)
        self._within = within
        self._connections: dict[int, tuple[Client, str]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._url, self._options, self._within)

    def _call(self, name: str, action: Callable[[Client, str], _T]) -> _T:
        """`action(client, path)`, repeated while it fails for a reason that may pass."""

        def attempt() -> _T:
            if os.getpid() not in self._connections:
                self._connections[os.getpid()] = connect(self._url, self._options)
            client, root = self._connections[os.getpid()]
            inside = [part for part in (self._within, name) if part]
            return action(client, "/".join([re.sub("/+$", "", root), *inside]) or "/")

        return persist(attempt, self.path_of(name), self._url, self._options)

    def stat(self, name: str) -> Stat | None:
        return self._call(name, lambda client, path: client.stat(path))

    def read(self, name: str, start: int, end: int) -> Array:
        if end <= start:  # S3 would take an empty range for no range, and send the whole file
            return np.empty(0, np.uint8)
        data = self._call(name, lambda client, path: client.read(path, start, end))
        return np.frombuffer(data, np.uint8)

    def entries(self, subfolder: str) -> dict[str, int | None]:
        try:
            return self._call(subfolder, lambda client, path: client.entries(path))
        except FileNotFoundError:
            return {}

    def draft(self) -> Draft:
        return Draft(tempfile.gettempdir())

    def _move(self, draft: Draft, name: str) -> None:
        draft.file.close()
        # A move that is really a copy could stop halfway, and spoil a file that is in use.
        if not self._call(name, lambda client, _: client.atomic) and self.holds(name, draft):
            return
        self._call(name, lambda client, path: client.put(draft.path, path, path[: -len(name)]))

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._call(name, lambda client, path: client.remove(path))

    def child(self, subfolder: str) -> Folder:
        return RemoteFolder(self._url, self._options, posixpath.join(self._within, subfolder))

    def prune(self, subfolder: str) -> None:
        if not self.entries(subfolder):
            with contextlib.suppress(FileNotFoundError, RemoteError):
                self._call(subfolder, lambda client, path: client.remove_folder(path))


def open_folder(url: Url, storage_options: StorageOptions | None) -> Folder:
    if (path := local_path(url)) is not None:
        return LocalFolder(path)
    return RemoteFolder(os.fspath(url), storage_options or {})
