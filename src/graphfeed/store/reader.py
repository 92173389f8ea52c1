"""Reading a store."""

import bisect
import copy
import itertools
import time
from collections.abc import Mapping
from typing import Any

from graphfeed.core.datasets import EpochDataset
from graphfeed.core.errors import CorruptStoreError, SampleError, StoreError, StoreNotFoundError
from graphfeed.core.ids import Array
from graphfeed.core.meter import METER
from graphfeed.core.names import resolve_type
from graphfeed.interop.adapters import adapter_named
from graphfeed.interop.base import NO_PYG_BLOCKS
from graphfeed.interop.walk import to_format
from graphfeed.io.folder import TEMPORARY, Folder, open_folder
from graphfeed.io.urls import Url
from graphfeed.store.commit import PARTS
from graphfeed.store.decode import decode_sample
from graphfeed.store.document import reread
from graphfeed.store.limits import MalformedError
from graphfeed.store.manifest import MANIFEST, VERSION, read_manifest
from graphfeed.store.shard import SHARDS, Shard, read_index, read_record

_INDEXES_KEPT = 1024


class SampleStore(EpochDataset):
    """The samples that `write_samples` stored, as a map-style dataset.

    `format` is the kind of graph in them: "native", "dgl" or "pyg", whichever they were written
    from. `epoch(e)` wraps around after `num_epochs`, and a loader reads the next one in each pass.

        store = gf.SampleStore("samples/train", format="dgl")
        input_nodes, output_nodes, blocks = store[0]
    """

    num_epochs: int

    def __init__(
        self, url: Url, format: str = "native", storage_options: Mapping[str, Any] | None = None
    ) -> None:
        self._folder = open_folder(url, storage_options)
        try:
            self._manifest = read_manifest(self._folder)
        except (FileNotFoundError, NotADirectoryError):
            raise StoreNotFoundError(_why_absent(self._folder)) from None
        if format == "pyg" and self._manifest.has_blocks:
            raise SampleError(NO_PYG_BLOCKS)
        adapter_named(format)
        self.format = format
        self.num_epochs = len(self._manifest.epochs)
        self.holds_batches = self._manifest.holds_batches
        self.added_reverses = tuple(
            (tuple(reverse), tuple(forward))
            for reverse, forward in self._manifest.source.get("added_reverses", ())
        )
        self._starts = [
            [0, *itertools.accumulate(shard.samples for shard in epoch)]
            for epoch in self._manifest.epochs
        ]
        self._indexes: dict[Shard, Array] = {}

    def metadata(self) -> dict[str, Any]:
        """What the store holds and how it was made, as plain values."""
        manifest = self._manifest
        return {
            **copy.deepcopy(manifest.source),
            "version": VERSION,
            "fingerprint": manifest.checksum,
            "num_epochs": self.num_epochs,
            "num_samples": [starts[-1] for starts in self._starts],
            "num_shards": len(manifest.shards),
            "bytes": sum(shard.size for shard in manifest.shards.values()),
            "edge_ids": manifest.edge_ids,
            "keep": list(manifest.keep),
        }

    def num_nodes(self, ntype: str | None = None) -> int:
        """The number of nodes in the graph that was sampled: of one type, or of all."""
        counts = self._manifest.source.get("num_nodes")
        if not counts:
            raise StoreError(
                f"the store in {self._folder.name!r} does not know the size of its graph, "
                "since it was not written from gf.sample or from a DGL or PyG loader"
            )
        if ntype is None:
            return int(sum(counts.values()))
        return int(counts[resolve_type(ntype, counts, "node")])

    def _length(self, epoch: int) -> int:
        return self._starts[epoch % self.num_epochs][-1]

    def _sample(self, epoch: int, index: int) -> Any:
        epoch %= self.num_epochs
        number = bisect.bisect_right(self._starts[epoch], index) - 1
        shard, position = self._manifest.epochs[epoch][number], index - self._starts[epoch][number]
        try:
            record = reread(lambda: self._record(shard, position))
            start = time.perf_counter()
            sample = to_format(decode_sample(record), self.format)
        except (MalformedError, FileNotFoundError) as error:
            gone = "it is missing. Has the store been overwritten since it was opened?"
            raise CorruptStoreError(
                f"sample {index:,} of epoch {epoch} cannot be read from {shard.path} in "
                f"{self._folder.name!r}: {error if isinstance(error, MalformedError) else gone}"
            ) from None
        METER.decode_seconds += time.perf_counter() - start
        METER.read_bytes += len(record)
        return sample

    def _record(self, shard: Shard, position: int) -> Array:
        index = self._indexes.get(shard)
        if index is None:
            if len(self._indexes) >= _INDEXES_KEPT:
                self._indexes.clear()
            index = self._indexes[shard] = read_index(self._folder, shard)
        return read_record(self._folder, shard, index, position)

    def __repr__(self) -> str:
        return f"SampleStore({self._folder.name!r}, format={self.format!r})"


def _why_absent(folder: Folder) -> str:
    if folder.sizes(PARTS):
        return f"the store in {folder.name!r} is unfinished: its parts still need commit_samples"
    if folder.sizes(SHARDS) or any(name.startswith(TEMPORARY) for name in folder.sizes("")):
        return (
            f"the store in {folder.name!r} is unfinished: it has no {MANIFEST}, so its writer is "
            "still running or has stopped early. Wait for it, or write the store again."
        )
    return f"there is no sample store in {folder.name!r}"
