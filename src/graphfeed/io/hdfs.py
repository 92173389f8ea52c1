"""HDFS through hdfs-native, which needs no JVM."""

import contextlib
import importlib.util
import os
import posixpath
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from graphfeed._util.aliases import StorageOptions
from graphfeed._util.extras import import_extra
from graphfeed.io.folder import TEMPORARY, Stat

_inherited = False


def _note_fork() -> None:
    global _inherited
    _inherited = "hdfs_native" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def _library() -> ModuleType:
    """hdfs-native or, in a child forked after it was loaded, a second copy of it.

    It keeps idle connections to data nodes in a global. A child would take its parent's, and wait
    on them for ever. Only loading the library again, from another file, gives it an empty one.
    """
    library = import_extra("hdfs_native", "graphfeed[hdfs]", "an hdfs:// URL")
    name = f"_graphfeed_hdfs_{os.getpid()}"
    if _inherited and name not in sys.modules:
        with tempfile.TemporaryDirectory(prefix="graphfeed-") as folder:
            copy = shutil.copytree(library.__path__[0], os.path.join(folder, name))
            spec: Any = importlib.util.spec_from_file_location(name, f"{copy}/__init__.py")
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
    return sys.modules[name] if _inherited else library


class HdfsClient:
    """hdfs-native's own client: its fsspec wrapper cuts a path short at `#` or `?`."""

    atomic = True

    def __init__(self, server: str, options: StorageOptions) -> None:
        # Left alone it tries for minutes. A name service needs some tries, to find the active node.
        attempts = "0" if server.rpartition(":")[2].isdecimal() else "3"
        config = {"dfs.client.failover.max.attempts": attempts, **options}
        self._client = _library().Client(
            server, {name: str(value) for name, value in config.items()}
        )

    def stat(self, path: str) -> Stat | None:
        with _hdfs_errors():
            status = self._client.get_file_info(path)
        return None if status.isdir else Stat(status.length, str(status.modification_time))

    def read(self, path: str, start: int, end: int) -> bytes:
        with _hdfs_errors():
            file = self._client.read(path)
            size = min(end, len(file)) - start  # a read past the end panics
            return bytes(file.read_range(start, size)) if size > 0 else b""

    def entries(self, path: str) -> dict[str, int | None]:
        with _hdfs_errors():
            found = [each for each in self._client.list_status(path) if each.path != path]
        return {posixpath.basename(s.path): None if s.isdir else s.length for s in found}

    def put(self, local: str, path: str, root: str) -> None:
        # A new name each time: a failed attempt keeps its lease on the old one.
        beside = posixpath.join(root, TEMPORARY + uuid.uuid4().hex)
        with open(local, "rb") as file, _hdfs_errors():
            self._client.mkdirs(posixpath.dirname(path), 0o755, True)
            target = self._client.create(beside)
            shutil.copyfileobj(file, target, 4 << 20)
            target.close()
            self._client.rename(beside, path, True)

    def remove(self, path: str) -> None:
        with _hdfs_errors():
            self._client.delete(path, False)

    remove_folder = remove


_HDFS_PASSING = (
    "BlocksNotFound",
    "ChecksumError",
    "DataTransferError",
    "IOError",
    "InternalError",
    "InvalidRPCResponse",
    "NotReplicatedYetException",
    "OperationFailed",
    "RetriableException",
    "SafeModeException",
    "StandbyException",
    "could only be",  # written to no data node
)


@contextlib.contextmanager
def _hdfs_errors() -> Iterator[None]:
    """It raises a bare OSError for the network, and a RuntimeError for nearly all else."""
    try:
        yield
    except BaseException as error:
        text = str(error).partition("\\n")[0]  # a Java stack trace follows
        panic = type(error).__name__ == "PanicException"
        if not panic and type(error) not in (OSError, RuntimeError):
            raise
        if any(word in text for word in ("AccessControlException", "SASL", "GSSAPI")):
            raise PermissionError(text) from None
        if "File does not exist" in text or "FileNotFoundException" in text:
            raise FileNotFoundError(text) from None  # it was removed while it was being written
        if panic or type(error) is OSError or any(word in text for word in _HDFS_PASSING):
            raise ConnectionError(text) from None
        raise OSError(text) from None
