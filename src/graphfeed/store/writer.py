"""Writing samples to a store."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from types import TracebackType
from typing import Any

from torch.utils.data import DataLoader

from graphfeed.core.arguments import name_list, whole_number
from graphfeed.core.datasets import check_dataset, each_sample, epoch_of, has_epochs
from graphfeed.core.errors import GraphfeedWarning, SampleError, StoreError
from graphfeed.core.names import listing
from graphfeed.interop.adapters import adapter_of
from graphfeed.io.folder import open_folder
from graphfeed.io.urls import Url
from graphfeed.store import limits
from graphfeed.store.commit import check_writable, commit, finish_part, part_path
from graphfeed.store.encode import encode_sample
from graphfeed.store.manifest import Manifest
from graphfeed.store.shard import Shard, ShardWriter
from graphfeed.store.strip import Stripper

SHARD_BYTES = 64 << 20
MOST_SAMPLES_BY_DEFAULT = 4096


class SampleWriter:
    """Writes a store one sample at a time. Nothing of it can be read until `close`.

        with gf.SampleWriter("samples/train") as writer:
            for sample in dgl_loader:
                writer.write(sample)

    Separate processes each take a `part`, from 0 up, and one then calls `commit_samples`. Leaving
    the `with` block by an exception abandons the work, and any older store stays as it was.
    """

    def __init__(
        self,
        url: Url,
        part: int | None = None,
        *,
        edge_ids: bool = True,
        keep: Iterable[str] = (),
        overwrite: bool = False,
        samples_per_shard: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._part = None if part is None else whole_number(part, "part")
        if samples_per_shard is not None and (
            whole_number(samples_per_shard, "samples_per_shard", 1) > limits.SHARD_SAMPLES
        ):
            raise ValueError(f"samples_per_shard may be at most {limits.SHARD_SAMPLES:,}")
        if isinstance(keep, Mapping):
            raise TypeError("keep is a list of feature names, which applies to all types")
        self._samples_per_shard = samples_per_shard
        self._strip = Stripper(bool(edge_ids), frozenset(name_list(keep, "keep")))
        self._overwrite = bool(overwrite)
        self._folder = open_folder(url, storage_options)
        self._epochs: list[list[Shard]] = [[]]
        self._shard: ShardWriter | None = None
        self._source: dict[str, Any] = {}
        self._holds_batches = False
        self._state = "open"
        check_writable(self._folder, overwrite)
        if self._part is not None:
            # If this writer dies, an earlier job's part must not be committed in its place.
            self._folder.remove(part_path(self._part))

    def write(self, sample: Any) -> None:
        """Add a sample to the current epoch. One that is refused leaves the writer usable."""
        self._check_open()
        try:
            record = encode_sample(self._strip(sample))
        except RecursionError:
            raise SampleError(f"a sample may be nested at most {limits.NESTING} deep") from None
        if self._samples_per_shard is None:
            # A power of two, so that the cuts rarely depend on the first sample's exact size.
            fitting = min(max(1, SHARD_BYTES // len(record)), MOST_SAMPLES_BY_DEFAULT)
            self._samples_per_shard = 1 << fitting.bit_length() - 1
        try:
            if self._shard is None:
                self._shard = ShardWriter(self._folder)
            self._shard.add(record)
        except BaseException:
            self._stop("abandoned after an error")
            raise
        if len(self._shard) == self._samples_per_shard:
            self._cut()

    def next_epoch(self) -> None:
        """End the current epoch. The samples that follow go into a new one."""
        self._check_open()
        self._cut()
        self._epochs.append([])

    def close(self) -> None:
        """Finish the store, or this part of it. Closing again does nothing."""
        if self._state == "closed":
            return
        self._check_open()
        self._cut()
        strip = self._strip
        manifest = Manifest(
            epochs=self._epochs,
            edge_ids=strip.edge_ids,
            keep=sorted(strip.keep),
            has_blocks=strip.has_blocks,
            holds_batches=self._holds_batches or not strip.single_graphs,
            source=self._source,
        )
        self._state = "abandoned after an error"  # unless the next step succeeds
        if self._part is None:
            commit(self._folder, manifest, self._overwrite)
        else:
            finish_part(self._folder, self._part, manifest, self._overwrite)
        self._state = "closed"
        if manifest.shards and (unseen := sorted(set(strip.keep) - strip.kept)):
            message = f"keep names {listing(unseen)}, which no graph in the samples has"
            warnings.warn(message, GraphfeedWarning, stacklevel=2)

    def abort(self) -> None:
        """Give up. Finished shards stay until the next commit to this store removes them."""
        self._stop("aborted")

    def __enter__(self) -> "SampleWriter":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            self.abort()
        elif (
            self._state != "aborted"
        ):  # a writer that failed says so here; one told to stop does not
            self.close()

    def _stop(self, state: str) -> None:
        if self._state == "open":
            self._state = state
            if self._shard is not None:
                self._shard.discard()

    def _check_open(self) -> None:
        if self._state != "open":
            raise StoreError(f"the writer of {self._folder.name!r} has been {self._state}")

    def _cut(self) -> None:
        if self._shard is not None:
            try:
                self._epochs[-1].append(self._shard.finish())
            except BaseException:
                self._stop("abandoned after an error")
                raise
            self._shard = None


def write_samples(
    url: Url,
    samples: Any,
    *,
    epochs: int = 1,
    edge_ids: bool = True,
    keep: Iterable[str] = (),
    overwrite: bool = False,
    samples_per_shard: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Store the structure of `samples`: `gf.sample(...)`, a DGL or PyG loader, or any dataset.

    It is read once for each of `epochs`. Graphs lose their features, except those named in `keep`,
    and with `edge_ids=False` the ids of their edges too, which about halves the store.

        gf.write_samples("samples/train", batches, epochs=3)
    """
    epochs = whole_number(epochs, "epochs", 1)
    if adapter_of(samples):
        raise TypeError("write_samples needs a dataset of samples, but got one graph")
    check_dataset(samples, "write_samples")
    if epochs > 1 and isinstance(samples, Iterator):
        raise ValueError(
            f"epochs={epochs} needs samples that can be read again, but an iterator runs only once"
        )
    with SampleWriter(
        url,
        edge_ids=edge_ids,
        keep=keep,
        overwrite=overwrite,
        samples_per_shard=samples_per_shard,
        storage_options=storage_options,
    ) as writer:
        writer._source = _origin(samples)
        writer._holds_batches = isinstance(samples, DataLoader) or bool(
            getattr(samples, "holds_batches", False)
        )
        for epoch in range(epochs):
            if epoch:
                writer.next_epoch()
            count = 0
            for count, sample in enumerate(each_sample(epoch_of(samples, epoch)), 1):  # noqa: B007
                writer.write(sample)
            if epoch and not count and writer._epochs[0] and not has_epochs(samples):
                raise StoreError(f"the samples were empty when read again for epoch {epoch}")


def _origin(samples: Any) -> dict[str, Any]:
    """What can be told about the graph and the sampler behind `samples`."""
    if has_epochs(samples) and callable(getattr(samples, "metadata", None)):
        known = samples.metadata()
        return {key: known[key] for key in ("num_nodes", "sampling") if known.get(key)}
    if isinstance(samples, DataLoader):
        for graph in (getattr(samples, "graph", None), getattr(samples, "data", None)):
            if adapter := adapter_of(graph):
                tables = adapter.tables(graph)
                # Samples of a PyG graph that has an n_id of its own carry those ids instead.
                if graph is getattr(samples, "graph", None) or all(t.ids is None for t in tables):
                    return {"num_nodes": {t.type: t.rows for t in tables if t.part == "node"}}
    return {}
