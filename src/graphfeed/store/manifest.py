"""The manifest: the one file whose appearance makes a store exist."""

import dataclasses

from graphfeed._util.aliases import Fields
from graphfeed.errors import StoreError
from graphfeed.io.artifact import STORE
from graphfeed.io.document import DOCUMENT_BYTES, hash_of
from graphfeed.io.folder import Folder
from graphfeed.io.malformed import bounded, expect
from graphfeed.store import limits
from graphfeed.store.shard import SHARD_NAME, Shard


@dataclasses.dataclass
class Manifest:
    epochs: list[list[Shard]]
    edge_ids: bool
    keep: list[str]
    has_blocks: bool = False
    holds_batches: bool = False
    #: The format's name for the samples' origin: the graph's `num_nodes`, and the `sampling`.
    source: Fields = dataclasses.field(default_factory=dict)
    #: The version of the format that it was read from.
    version: int = 1

    @property
    def shards(self) -> dict[str, Shard]:
        return {shard.name: shard for epoch in self.epochs for shard in epoch}

    @property
    def contents(self) -> Fields:
        return {name: value for name, value in vars(self).items() if name != "version"}

    @property
    def fingerprint(self) -> str:
        """A hash of the contents. Loader states hold it, so it stays version 1's checksum."""
        return hash_of({"format": STORE.kind.format, "version": 1, **self.contents})

    def to_bytes(self) -> bytes:
        data = STORE.kind.seal(self.contents)
        if len(data) > DOCUMENT_BYTES:
            raise StoreError("the store has too many shards; raise samples_per_shard")
        return data


def read_manifest(folder: Folder, name: str = STORE.manifest) -> Manifest:
    return STORE.kind.read(folder, name, _parse)


def _parse(fields: Fields) -> Manifest:
    manifest = Manifest(**{f.name: fields[f.name] for f in dataclasses.fields(Manifest)})
    manifest.epochs = [[checked_shard(*entry) for entry in epoch] for epoch in manifest.epochs]
    expect(manifest.epochs, "it lists no epoch")
    expect(isinstance(manifest.source, dict) and isinstance(manifest.keep, list), "it is malformed")
    return manifest


def checked_shard(name: str, samples: int, size: int) -> Shard:
    expect(SHARD_NAME.fullmatch(name), f"{name!r:.60} is not the name of a shard")
    bounded(samples, 1, limits.SHARD_SAMPLES, "the number of samples in a shard")
    bounded(size, 1, (samples + 1) * limits.RECORD_BYTES, "the size of a shard")
    shard = Shard(name, samples, size)
    expect(shard.index_start > 0, "a shard is smaller than its index")
    return shard
