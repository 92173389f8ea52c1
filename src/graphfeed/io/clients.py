"""One attempt at each operation on a remote file, and each process's clients for them."""

import os
import posixpath
import uuid
from typing import TYPE_CHECKING, cast

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._util.aliases import StorageOptions
from graphfeed._util.extras import import_extra
from graphfeed.io.folder import TEMPORARY, Stat
from graphfeed.io.hdfs import HdfsClient
from graphfeed.io.retry import http_reply
from graphfeed.io.urls import scheme_of

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

CONNECTIONS = 128
_VERSIONS = ("ETag", "etag", "generation", "mtime", "LastModified", "modified", "created")
# These show an object only once its upload is complete, and most of them have no rename.
_OBJECT_STORES = {"abfs", "az", "gcs", "gs", "memory", "oss", "s3", "s3a"}


class FsspecClient:
    """Only fsspec's calls for single files are used: the others expand wildcards in a path."""

    def __init__(self, system: "AbstractFileSystem") -> None:
        self._system = system
        protocols = [system.protocol] if isinstance(system.protocol, str) else system.protocol
        self._atomic = not _OBJECT_STORES.isdisjoint(protocols)

    def stat(self, path: str) -> Stat | None:
        """None for a folder."""
        self._system.invalidate_cache(path)
        info = self._system.info(path)
        version = next((info[name] for name in _VERSIONS if info.get(name)), "")
        return Stat(int(info["size"]), str(version)) if info["type"] != "directory" else None

    def read(self, path: str, start: int, end: int) -> bytes:
        try:
            data: bytes = self._system.cat_file(path, start=start, end=end)
        except OSError as error:
            if http_reply(error)[0] == 416:  # it starts past the end
                return b""
            raise
        if len(data) > end - start:
            raise OSError("the server does not support ranged reads")
        return data

    def entries(self, path: str) -> dict[str, int | None]:
        self._system.invalidate_cache(path)
        # Listing a file gives that file, and on S3 a folder may have a marker of its own name.
        return {
            posixpath.basename(name): None if entry["type"] == "directory" else entry["size"]
            for entry in self._system.ls(path, detail=True)
            if (name := entry["name"].rstrip("/")).strip("/") != path.strip("/")
        }

    def put(self, local: str, path: str, root: str) -> None:
        if self._atomic:
            self._system.put_file(local, path)
            return
        beside = posixpath.join(root, TEMPORARY + uuid.uuid4().hex)
        self._system.makedirs(posixpath.dirname(path), exist_ok=True)
        self._system.put_file(local, beside)
        self._system.mv(beside, path)

    def remove(self, path: str) -> None:
        self._system.rm_file(path)

    def remove_folder(self, path: str) -> None:
        if not self._atomic:  # those have no empty folders
            self._system.rmdir(path)


Client = FsspecClient | HdfsClient

_lock = ForkSafeLock()
# Never emptied: in a forked child, closing a parent's client would disturb the parent's sockets.
_clients: dict[tuple[object, ...], Client] = {}


def connect(url: str, options: StorageOptions) -> tuple[Client, str]:
    """A client, and the path that `url` names on its server.

    No client survives a fork, so each process has its own for each server and set of options.
    """
    scheme, rest = scheme_of(url), url.partition("://")[2]
    if scheme in ("hdfs", "viewfs"):
        host, _, path = rest.partition("/")
        server, path = f"{scheme}://{host}", posixpath.normpath(f"/{path.lstrip('/')}")
    elif scheme in ("s3", "s3a"):
        server, path = "s3://", rest
    else:
        from fsspec.core import url_to_fs

        system, path = url_to_fs(url, **options)
        return FsspecClient(system), path
    settings = sorted(
        item for item in os.environ.items() if item[0].startswith(("AWS_", "HADOOP_"))
    )
    key = (os.getpid(), server, repr(options), tuple(settings))
    with _lock():
        if key not in _clients:
            _clients[key] = _s3(options) if server == "s3://" else HdfsClient(server, options)
        return _clients[key], path


def _s3(options: StorageOptions) -> FsspecClient:
    s3fs = import_extra("s3fs", "graphfeed[s3]", "an s3:// URL")
    config = {
        "max_pool_connections": CONNECTIONS,
        "read_timeout": 60,
        "retries": {"total_max_attempts": 1},
        **cast(StorageOptions, options.get("config_kwargs") or {}),
    }
    own = {"config_kwargs": config, "skip_instance_cache": True, "use_listings_cache": False}
    system = s3fs.S3FileSystem(**{**options, **own})
    system.retries = 1  # botocore's tries and s3fs's two loops of them would multiply with ours
    system.connect()  # now, under the lock: concurrent first calls would each make a session
    return FsspecClient(system)
