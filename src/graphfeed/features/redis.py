"""Features in Redis: a row's bytes under `PREFIX:ID`, and shape and type under `PREFIX:meta`."""

import itertools
import json
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

import numpy as np
import torch

from graphfeed._util.aliases import Array, DType, Fields, StorageOptions
from graphfeed._util.dtypes import DTYPE_NAMES, tensor_bytes
from graphfeed._util.extras import import_extra
from graphfeed.errors import FeatureError, MissingRowError, RemoteError, StoreExistsError
from graphfeed.features.memory import ArrayStorage
from graphfeed.features.storage import RowStorage, checked_fill
from graphfeed.graph.ids import first_outside
from graphfeed.graph.lineage import Lineage
from graphfeed.io.input_file import ATTEMPTS
from graphfeed.io.retry import persist
from graphfeed.io.urls import redact
from graphfeed.tables.array_layouts import element_types, given_shape

_T = TypeVar("_T")

SCHEMES = ("redis", "rediss", "unix")
VERSION = 1
KEYS_A_COMMAND = 2048  # the server answers nobody else during one command
BYTES_A_TRIP = 16 << 20
KEYS_A_TRIP = 1 << 16


def _check_url(url: str) -> None:
    """Neither the URL nor its parser's complaint is shown: either could hold part of a password."""
    try:
        parts = urlsplit(url)
        sound = (parts.port or 0) >= 0 and (
            parts.scheme == "unix" or url.count("@") == parts.netloc.count("@")
        )
    except ValueError:
        sound = False
    if not sound:
        raise ValueError(
            "the Redis URL is malformed. Percent-encode its password, or pass that as "
            "storage_options={'password': ...}."
        )


class _Server:
    def __init__(self, url: str, prefix: str, options: StorageOptions | None) -> None:
        if not isinstance(prefix, str):
            raise TypeError(f"prefix must be a string, but is {prefix!r}")
        _check_url(url)
        self._url, self._options, self._prefix = url, dict(options or {}), prefix.encode()
        self._clients: dict[int, Any] = {}
        self.shown = f"{redact(url)} {prefix}:*"

    def key(self, name: int | str) -> bytes:
        return b"%b:%b" % (self._prefix, str(name).encode())

    def call(self, action: Callable[[Any], _T]) -> _T:
        return persist(lambda: action(self._client()), self.shown, self._url, self._options)

    def _client(self) -> Any:
        if os.getpid() not in self._clients:
            redis = import_extra("redis", "graphfeed[redis]", "a redis:// URL")
            no_retries = redis.retry.Retry(redis.backoff.NoBackoff(), 0)  # they would multiply ours
            defaults = {"socket_connect_timeout": 5, "socket_timeout": 60, "retry": no_retries}
            options = {**defaults, **self._options, "decode_responses": False}
            self._clients[os.getpid()] = redis.Redis.from_url(self._url, **options)
        return self._clients[os.getpid()]

    def pipeline(self, command: str, items: list[bytes], each: int = 1) -> list[Any]:
        """One round trip for all of `items`, of which a key takes `each`."""

        def run(client: Any) -> list[Any]:
            pipe, step = client.pipeline(transaction=False), KEYS_A_COMMAND * each
            for start in range(0, len(items), step):
                pipe.execute_command(command, *items[start : start + step])
            return list(pipe.execute())

        return self.call(run)

    def get(self, keys: list[bytes], verify: bool) -> list[Any]:
        earlier: list[list[Any]] = []
        for _ in range(ATTEMPTS):
            values = [value for reply in self.pipeline("MGET", keys) for value in reply]
            if not verify or values in earlier:
                return values
            earlier.append(values)
        raise RemoteError(f"{ATTEMPTS} reads of {self.shown!r} all came back different")

    def meta(self) -> Fields | None:
        [text] = self.get([self.key("meta")], verify=True)
        try:
            meta = None if text is None else json.loads(text)
            if meta is None or (meta["version"] == VERSION and meta["shape"] and meta["dtype"]):
                return meta
        except (KeyError, TypeError, ValueError):
            pass
        raise FeatureError(f"the meta key of {self.shown!r} is not one that this graphfeed wrote")


def _rows_a_trip(row_bytes: int) -> int:
    return max(1, min(KEYS_A_TRIP, BYTES_A_TRIP // max(1, row_bytes)))


class RedisStorage(RowStorage):
    def __init__(
        self,
        url: str,
        dtype: DType | None,
        options: StorageOptions | None,
        prefix: str = "feat",
        source_dtype: DType | None = None,
        shape: Sequence[int] | None = None,
        fill: object = None,
        verify: bool | None = None,
    ) -> None:
        self._server = server = _Server(url, prefix, options)
        self._meta = meta = server.meta()
        if meta is not None:
            if not meta.get("complete"):
                raise FeatureError(f"{server.shown!r} is unfinished: write_redis has not ended")
            if source_dtype is not None or shape is not None:
                raise FeatureError(
                    f"{server.shown!r} knows its source_dtype and shape; leave them out"
                )
            source_dtype, shape = meta["dtype"], meta["shape"]
            self.propagated = tuple(map(Lineage.from_json, meta.get("propagated", ())))
        elif source_dtype is None or shape is None:
            raise FeatureError(
                f"{server.shown!r} has no meta key. Check prefix=, load it with gf.write_redis, or "
                "describe rows that are there with source_dtype= and shape=."
            )
        self._stored, element = element_types(source_dtype)
        super().__init__(element, dtype)
        self.shape = given_shape(shape, -1)
        if self.shape[0] < 0:
            raise FeatureError("Redis cannot tell the number of rows, so shape= must give it")
        self._verify, self._blank = bool(verify), None
        if fill is not None:
            blank = torch.full(self.shape[1:], checked_fill(fill, element), dtype=element)
            native = tensor_bytes(blank).view(self._stored.newbyteorder("="))
            self._blank = native.astype(self._stored).tobytes()

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        if first_outside(ids, len(self)) is not None:
            return False
        if not out.numel():
            return True
        wanted, places = np.unique(ids, return_inverse=True)
        step = _rows_a_trip(self.row_bytes)
        data = b"".join(self._read(wanted[at : at + step]) for at in range(0, len(wanted), step))
        rows = np.frombuffer(data, self._stored).reshape(len(wanted), *self.shape[1:])
        return ArrayStorage(rows).gather(places, out)

    def _read(self, ids: Array) -> bytes:
        server = self._server
        keys = [*map(server.key, ids.tolist()), server.key("meta")]
        *values, meta = server.get(keys, self._verify)
        # A reply can be garbled, so a difference counts only once a verified read confirms it.
        if self._meta and meta != json.dumps(self._meta).encode() and server.meta() != self._meta:
            raise FeatureError(f"{server.shown!r} has been replaced or removed since it was opened")
        if None in values or set(map(len, values)) != {self.row_bytes}:
            for at, value in enumerate(values):
                if value is None and self._blank is None:
                    raise MissingRowError(
                        f"{server.shown!r} has no key for id {ids[at]}. "
                        "Pass fill= to give such ids a value."
                    )
                values[at] = self._blank if value is None else value
                if len(values[at]) != self.row_bytes:
                    raise FeatureError(
                        f"id {ids[at]} in {server.shown!r} has {len(value):,} bytes, "
                        f"but a row has {self.row_bytes:,}"
                    )
        return b"".join(values)


def write_rows(
    url: str, storage: RowStorage, prefix: str, overwrite: bool, options: StorageOptions | None
) -> None:
    server = _Server(url, prefix, options)
    old = server.meta()
    taken = old["complete"] if old else server.call(lambda client: client.exists(server.key(0)))
    if taken and not overwrite:
        raise StoreExistsError(
            f"{server.shown!r} already holds features. Pass overwrite=True, or another prefix."
        )
    if isinstance(storage, RedisStorage) and storage._server.shown == server.shown:
        raise FeatureError(f"{server.shown!r} cannot be loaded from itself; choose another prefix")
    pieces = storage.scan(_rows_a_trip(storage.row_bytes))
    # A storage that cannot be read fails here, before the server has been changed.
    pieces = itertools.chain(list(itertools.islice(pieces, 1)), pieces)
    reach = max(len(storage), old["rows_used"] if old else 0)
    meta = {
        "version": VERSION,
        "shape": list(storage.shape),
        "dtype": DTYPE_NAMES[storage.dtype],
        "rows_used": reach,
        "token": os.urandom(8).hex(),  # tells a reader that the rows have been replaced
        "complete": False,
    }
    if storage.propagated:
        meta["propagated"] = [each.to_json() for each in storage.propagated]
    server.call(lambda client: client.set(server.key("meta"), json.dumps(meta)))
    for first, rows in pieces:
        data = tensor_bytes(rows).reshape(len(rows), -1 if rows.numel() else 0)
        pairs = ((server.key(id_), row.tobytes()) for id_, row in enumerate(data, first))
        server.pipeline("MSET", [item for pair in pairs for item in pair], each=2)
    for first in range(len(storage), reach, KEYS_A_TRIP):
        server.pipeline("DEL", [*map(server.key, range(first, min(reach, first + KEYS_A_TRIP)))])
    meta |= {"rows_used": len(storage), "complete": True}
    server.call(lambda client: client.set(server.key("meta"), json.dumps(meta)))
