"""Each process's clients for remote files. A client makes one attempt at each operation."""

import os
import posixpath

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._util.aliases import StorageOptions
from graphfeed.io.fsspec_client import FsspecClient
from graphfeed.io.hdfs import HdfsClient
from graphfeed.io.s3 import S3Client
from graphfeed.io.urls import scheme_of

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
            _clients[key] = S3Client(options) if server == "s3://" else HdfsClient(server, options)
        return _clients[key], path
