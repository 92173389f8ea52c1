"""Reading a store."""

import bisect
import copy
import itertools
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial

from graphfeed._runtime.parallel import on_threads
from graphfeed._util.aliases import Array, Fields, Sample, StorageOptions
from graphfeed._util.arguments import byte_count
from graphfeed.errors import CorruptStoreError, SampleError, StoreError, StoreNotFoundError
from graphfeed.graph import fingerprints
from graphfeed.graph.names import resolve_type
from graphfeed.interop.adapter import NO_PYG_BLOCKS
from graphfeed.interop.registry import adapter_named
from graphfeed.interop.walk import to_format
from graphfeed.io.artifact import STORE
from graphfeed.io.document import reread
from graphfeed.io.folder import TEMPORARY, Folder
from graphfeed.io.malformed import MalformedError
from graphfeed.io.remote import open_folder
from graphfeed.io.retry import Gate
from graphfeed.io.urls import Url, local_path
from graphfeed.samples.epochs import Epoch, EpochSource
from graphfeed.samples.meter import METER
from graphfeed.store.commit import PARTS
from graphfeed.store.decode import decode_sample
from graphfeed.store.manifest import read_manifest
from graphfeed.store.shard import SHARDS, Shard, read_index, read_record
from graphfeed.store.shard_cache import ShardCache

MOST_READS = 64
BYTES_AHEAD = 96 << 20
_INDEXES_KEPT = 1 << 14


class _Slot:
    """What the reads of one shard share, so that it is asked for once."""

    def __init__(self) -> None:
        self.gate = Gate()
        self.index: Array | None = None


class SampleStore(EpochSource):
    """The samples that `write_samples` stored, as a map-style dataset.

    Indexed directly, it is epoch 0. `epoch(e)` wraps around after `num_epochs`, and a loader reads
    the next epoch in each pass. A remote store is read well ahead of its use.

    Args:
        url: The store's folder: a path, or a URL such as `s3://bucket/samples`.
        format: The kind of graph to give, whichever was written: "native", "dgl" or "pyg".
        storage_options: Arguments for the file system's client.
        cache: A local folder in which to keep shards, for later passes and other processes.
        cache_size: The most that the cache may hold, in bytes or as a text such as "10GB".

    Attributes:
        num_epochs: How many epochs were stored.

    Raises:
        StoreNotFoundError: There is no finished store at `url`.

    Example:
        ```python
        store = gf.SampleStore("samples/train")
        input_nodes, output_nodes, blocks = store.epoch(1)[0]
        ```
    """

    num_epochs: int
    thread_safe = True

    def __init__(
        self,
        url: Url,
        format: str = "native",
        storage_options: StorageOptions | None = None,
        *,
        cache: Url | None = None,
        cache_size: int | str = "10GB",
    ) -> None:
        if not isinstance(cache, str | os.PathLike | None):
            raise TypeError(f"cache is the path of a folder, but got {cache!r}")
        limit, directory = byte_count(cache_size, "cache_size"), cache and local_path(cache)
        if cache is not None and not directory:
            raise ValueError("cache must be a folder on this machine")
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
        numbering = self._manifest.source.get(fingerprints.KEY, ())
        self.id_fingerprints = fingerprints.from_json(numbering)
        self._starts = [
            [0, *itertools.accumulate(shard.samples for shard in epoch)]
            for epoch in self._manifest.epochs
        ]
        self._slots: dict[Shard, _Slot] = {}
        self._cache = ShardCache(os.fspath(directory), limit) if directory else None

    def __init_subclass__(cls, **options: object) -> None:
        """A subclass may give other samples, so it has only the capabilities that it declares."""
        super().__init_subclass__(**options)
        for name in {"thread_safe", "identity"} - vars(cls).keys():
            setattr(cls, name, getattr(EpochSource, name))

    @cached_property
    def identity(self) -> str:  # type: ignore[override]
        return f"{self._manifest.fingerprint} as {self.format}"

    def metadata(self) -> Fields:
        """What the store holds and how it was made.

        Returns:
            Plain values: `num_epochs`, `num_samples` by epoch, `num_shards`, `bytes`, `edge_ids`,
                `keep`, the format's `version`, a `fingerprint` of the contents, and where they
                are known, `num_nodes` and the `sampling`.
        """
        manifest = self._manifest
        return {
            **copy.deepcopy(manifest.source),
            "version": manifest.version,
            "fingerprint": manifest.fingerprint,
            "num_epochs": self.num_epochs,
            "num_samples": [starts[-1] for starts in self._starts],
            "num_shards": len(manifest.shards),
            "bytes": sum(shard.size for shard in manifest.shards.values()),
            "edge_ids": manifest.edge_ids,
            "keep": list(manifest.keep),
        }

    def num_nodes(self, ntype: str | None = None) -> int:
        """The size of the graph that was sampled.

        Args:
            ntype: A node type, or None for all of them together.

        Returns:
            The number of nodes.
        """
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

    def read_ahead(self, indices: Iterable[int], epoch: int = 0) -> Iterable[Sample] | None:
        """A server's samples are read many at a time, and decoded in their turn."""
        if not self._folder.remote and self._cache is None:
            return None
        return self._many(epoch, map(Epoch(self, epoch).position, indices))

    def _many(self, epoch: int, indices: Iterable[int]) -> Iterator[Sample]:
        size = sum(shard.size for shard in self._manifest.epochs[epoch % self.num_epochs])
        count = self._length(epoch)
        reads = max(2, min(MOST_READS, BYTES_AHEAD * count // max(1, size), count))
        with closing(on_threads(lambda i: (i, self._read(epoch, i)), indices, reads)) as records:
            yield from itertools.starmap(partial(self._decode, epoch), records)

    def _sample(self, epoch: int, index: int) -> Sample:
        return self._decode(epoch, index, self._read(epoch, index))

    def _read(self, epoch: int, index: int) -> Array:
        with self._locate(epoch, index) as (shard, position):
            slot, holder = self._slot(shard), self._folder
            if self._cache:
                with slot.gate():
                    holder = self._cache.holder(self._folder, shard)
            if self._cache and holder is not self._folder:
                try:
                    return self._record(holder, shard, position)
                except (MalformedError, FileNotFoundError):
                    self._cache.forget(shard)
            return reread(lambda: self._record(self._folder, shard, position))

    def _decode(self, epoch: int, index: int, record: Array) -> Sample:
        start = time.perf_counter()
        with self._locate(epoch, index):
            sample = to_format(decode_sample(record), self.format)
        METER.decode_seconds += time.perf_counter() - start
        METER.read_bytes += len(record)
        return sample

    @contextmanager
    def _locate(self, epoch: int, index: int) -> Iterator[tuple[Shard, int]]:
        """A sample's shard and its place there. Damage found meanwhile is put down to it."""
        epoch %= self.num_epochs
        number = bisect.bisect_right(self._starts[epoch], index) - 1
        shard = self._manifest.epochs[epoch][number]
        try:
            yield shard, index - self._starts[epoch][number]
        except (MalformedError, FileNotFoundError) as error:
            gone = "it is missing. Has the store been overwritten since it was opened?"
            raise CorruptStoreError(
                f"sample {index:,} of epoch {epoch} cannot be read from {shard.path} in "
                f"{self._folder.name!r}: {error if isinstance(error, MalformedError) else gone}"
            ) from None

    def _slot(self, shard: Shard) -> _Slot:
        if len(self._slots) >= _INDEXES_KEPT:
            self._slots.clear()
        return self._slots.get(shard) or self._slots.setdefault(shard, _Slot())

    def _record(self, folder: Folder, shard: Shard, position: int) -> Array:
        slot = self._slot(shard)
        if slot.index is None:
            with slot.gate():
                slot.index = read_index(folder, shard) if slot.index is None else slot.index
        return read_record(folder, shard, slot.index, position)

    def __repr__(self) -> str:
        return f"SampleStore({self._folder.name!r}, format={self.format!r})"


def _why_absent(folder: Folder) -> str:
    if folder.sizes(PARTS):
        return f"the store in {folder.name!r} is unfinished: its parts still need commit_samples"
    if folder.sizes(SHARDS) or any(name.startswith(TEMPORARY) for name in folder.sizes("")):
        return (
            f"the store in {folder.name!r} is unfinished: it has no {STORE.manifest}, so its "
            "writer is still running or has stopped early. Wait for it, or write the store again."
        )
    return f"there is no sample store in {folder.name!r}"
