"""The manifest: the one file whose appearance makes a store exist."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any, TypeVar

import xxhash

from graphfeed.core.errors import CorruptStoreError, StoreError, StoreVersionError
from graphfeed.io.folder import Folder
from graphfeed.store import limits
from graphfeed.store.limits import MISSHAPEN, MalformedError, bounded, expect
from graphfeed.store.shard import SHARD_NAME, Shard

MANIFEST = "manifest.json"
FORMAT = "graphfeed-samples"
VERSION = 1
READ_ATTEMPTS = 3

_T = TypeVar("_T")


@dataclasses.dataclass
class Manifest:
    epochs: list[list[Shard]]
    edge_ids: bool
    keep: list[str]
    has_blocks: bool
    holds_batches: bool
    #: What is known of where the samples came from: the graph's `num_nodes`, the `sampler`.
    source: dict[str, Any]

    @property
    def shards(self) -> dict[str, Shard]:
        return {shard.name: shard for epoch in self.epochs for shard in epoch}

    @property
    def checksum(self) -> str:
        return _checksum(self._document())

    def _document(self) -> dict[str, Any]:
        return {"format": FORMAT, "version": VERSION, **vars(self)}

    def to_bytes(self) -> bytes:
        data = _canonical({**self._document(), "checksum": self.checksum})
        if len(data) > limits.MANIFEST_BYTES:
            raise StoreError("the store has too many shards; raise samples_per_shard")
        return data


def _canonical(document: dict[str, Any]) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def _checksum(document: dict[str, Any]) -> str:
    return xxhash.xxh3_128_hexdigest(_canonical(document))


def reread(read: Callable[[], _T]) -> _T:
    """Call `read` until its bytes pass their checks: a network can garble what is stored well."""
    for _ in range(READ_ATTEMPTS - 1):
        try:
            return read()
        except MalformedError:
            continue
    return read()


def read_document(folder: Folder, name: str) -> Any:
    size = bounded(folder.size(name), 1, limits.MANIFEST_BYTES, "its size")
    try:
        return json.loads(folder.read(name, 0, size).tobytes())
    except (ValueError, RecursionError) as error:
        raise MalformedError(f"it is not JSON ({error})") from None


def is_ours(document: Any) -> bool:
    return isinstance(document, dict) and document.get("format") == FORMAT


def read_manifest(folder: Folder, name: str = MANIFEST) -> Manifest:
    try:
        return reread(lambda: _parse(read_document(folder, name), folder))
    except MalformedError as error:
        raise CorruptStoreError(f"{name} in {folder.name!r} cannot be used: {error}") from None


def _parse(document: Any, folder: Folder) -> Manifest:
    expect(is_ours(document), "it is not the manifest of a graphfeed sample store")
    # The version comes first, since a later one may compute its checksum differently.
    version = bounded(document.get("version"), 1, 1 << 31, "the format version")
    if version > VERSION:
        raise StoreVersionError(
            f"the store in {folder.name!r} has format version {version}, but this graphfeed reads "
            f"only up to version {VERSION}. Upgrade graphfeed."
        )
    try:
        checksum = document.pop("checksum")
        expect(checksum == _checksum(document), "it does not match its checksum")
        manifest = Manifest(**{f.name: document[f.name] for f in dataclasses.fields(Manifest)})
        manifest.epochs = [[_shard(*entry) for entry in epoch] for epoch in manifest.epochs]
    except MISSHAPEN as error:
        raise MalformedError(f"it is malformed ({error!r:.200})") from None
    expect(manifest.epochs, "it lists no epoch")
    expect(isinstance(manifest.source, dict) and isinstance(manifest.keep, list), "it is malformed")
    return manifest


def _shard(name: Any, samples: Any, size: Any) -> Shard:
    expect(SHARD_NAME.fullmatch(name), f"{name!r:.60} is not the name of a shard")
    bounded(samples, 1, limits.SHARD_SAMPLES, "the number of samples in a shard")
    bounded(size, 1, (samples + 1) * limits.RECORD_BYTES, "the size of a shard")
    shard = Shard(name, samples, size)
    expect(shard.index_start > 0, "a shard is smaller than its index")
    return shard
