"""The manifest: the one file whose appearance makes a store exist."""

import dataclasses
from typing import Any

from graphfeed.core import fingerprints
from graphfeed.core.errors import StoreError
from graphfeed.core.names import AnyType
from graphfeed.io.folder import Folder
from graphfeed.store import limits
from graphfeed.store.document import Kind
from graphfeed.store.limits import bounded, expect
from graphfeed.store.shard import SHARD_NAME, Shard

MANIFEST = "manifest.json"
VERSION = 1
KIND = Kind("graphfeed-samples", VERSION, "sample store")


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
    def id_fingerprints(self) -> dict[AnyType, str]:
        return fingerprints.from_json(self.source.get(fingerprints.KEY, ()))

    @property
    def checksum(self) -> str:
        return KIND.checksum(vars(self))

    def to_bytes(self) -> bytes:
        data = KIND.seal(vars(self))
        if len(data) > limits.MANIFEST_BYTES:
            raise StoreError("the store has too many shards; raise samples_per_shard")
        return data


def read_manifest(folder: Folder, name: str = MANIFEST) -> Manifest:
    return KIND.read(folder, name, _parse)


def _parse(fields: dict[str, Any]) -> Manifest:
    manifest = Manifest(**{f.name: fields[f.name] for f in dataclasses.fields(Manifest)})
    manifest.epochs = [[checked_shard(*entry) for entry in epoch] for epoch in manifest.epochs]
    expect(manifest.epochs, "it lists no epoch")
    expect(isinstance(manifest.source, dict) and isinstance(manifest.keep, list), "it is malformed")
    return manifest


def checked_shard(name: Any, samples: Any, size: Any) -> Shard:
    expect(SHARD_NAME.fullmatch(name), f"{name!r:.60} is not the name of a shard")
    bounded(samples, 1, limits.SHARD_SAMPLES, "the number of samples in a shard")
    bounded(size, 1, (samples + 1) * limits.RECORD_BYTES, "the size of a shard")
    shard = Shard(name, samples, size)
    expect(shard.index_start > 0, "a shard is smaller than its index")
    return shard
