"""Writing a whole dataset to a store."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache
from typing import Any, cast

from torch.utils.data import DataLoader

from graphfeed import __version__
from graphfeed._runtime.progress_bar import progress_bar
from graphfeed._util.aliases import Fields, StorageOptions
from graphfeed._util.arguments import whole_number
from graphfeed.errors import GraphfeedWarning, StoreError
from graphfeed.graph import fingerprints
from graphfeed.interop.registry import adapter_of
from graphfeed.io.urls import Url
from graphfeed.samples.any_dataset import (
    HIDDEN_EPOCHS,
    check_dataset,
    each_sample,
    epoch_of,
    has_epochs,
    hides_epochs,
    holds_batches,
    identity_of,
    indexed_epoch,
    is_map_style,
    is_thread_safe,
    portion_of,
    subset,
)
from graphfeed.samples.identity import identify
from graphfeed.samples.provenance import metadata_of, numberings_of
from graphfeed.samples.source import AnyDataset, Indexed, SampleSource, Share
from graphfeed.store.commit import JOB
from graphfeed.store.runners import Place, Tasks, as_executor, run_here, run_on
from graphfeed.store.strip import Record
from graphfeed.store.tasks import Receipt, Task, earlier_receipt
from graphfeed.store.writer import SampleWriter, samples_that_fit


def write_samples(
    url: Url,
    samples: AnyDataset,
    *,
    epochs: int = 1,
    edge_ids: bool = True,
    keep: Iterable[str] = (),
    overwrite: bool = False,
    executor: Any = None,
    samples_per_shard: int | None = None,
    progress: bool | None = None,
    storage_options: StorageOptions | None = None,
) -> None:
    """Sample ahead of training: store the structure of `samples`, without their features.

    A thread-safe source, such as `gf.sample(...)`, is read on all cores. One with an identity goes
    on from its finished shards if the same call is made again after a crash. The bytes are the
    same however the work was done.

    Args:
        url: The folder to write: a path, or a URL such as `s3://bucket/samples`.
        samples: `gf.sample(...)`, a DGL or PyG loader, or any dataset. It is read once an epoch.
        epochs: How many epochs to store.
        edge_ids: With False, edges lose their ids. That about halves the store, but then no edge
            features can be joined.
        keep: The names of columns to store. A graph's other columns are left out as features,
            except those that its sampler put there.
        overwrite: Whether to replace a store that is there. It stays whole until the new one is.
        executor: A `concurrent.futures.Executor` or a Dask `Client`, to do the work.
        samples_per_shard: How many samples go in one file. By default, about 64 MB of them.
        progress: Whether to show a progress bar. By default, only in a terminal or a notebook.
        storage_options: Arguments for the file system's client.

    Raises:
        StoreExistsError: A store is there, or another job has published one meanwhile.
        StoreError: Another job has replaced the store meanwhile, and removed this one's shards.

    Example:
        ```python
        gf.write_samples("samples/valid", batches, epochs=2, edge_ids=False)
        ```
    """
    epochs = whole_number(epochs, "epochs", 1)
    _check_samples(samples, epochs, executor)
    samples = samples.for_storing() if isinstance(samples, SampleSource) else samples
    executor = None if executor is None else as_executor(executor)
    writer = SampleWriter(
        url,
        edge_ids=edge_ids,
        keep=keep,
        overwrite=overwrite,
        samples_per_shard=samples_per_shard,
        storage_options=storage_options,
    )
    with writer, progress_bar("Writing samples", _total(samples, epochs), progress) as advance:
        writer._origin = _origin(samples) | _numbering(samples)
        writer._holds_batches = holds_batches(samples)
        identity = identity_of(samples)
        if executor is None and identity is None and not is_thread_safe(samples):
            _write_in_turn(writer, samples, epochs, advance)
        else:
            _Job(writer, samples, identity, epochs, executor).run(advance)


def _check_samples(samples: AnyDataset, epochs: int, executor: object) -> None:
    if adapter_of(samples):
        raise TypeError("write_samples needs a dataset of samples, but got one graph")
    check_dataset(samples, "write_samples")
    if epochs > 1 and isinstance(samples, Iterator):
        raise ValueError(
            f"epochs={epochs} needs samples that can be read again, but an iterator runs only once"
        )
    if epochs > 1 and hides_epochs(samples):
        warnings.warn(HIDDEN_EPOCHS, GraphfeedWarning, stacklevel=3)
    excludes_self = getattr(getattr(samples, "graph_sampler", None), "exclude", None) == "self"
    if excludes_self and len(samples.graph.canonical_etypes) == 1:  # type: ignore[union-attr]
        warnings.warn(
            "with exclude='self', DGL sorts the pair graph's edge ids but not its edges, so what "
            "is joined to the pairs would be wrong. Give it exclude=torch.clone in its place.",
            GraphfeedWarning,
            stacklevel=3,
        )
    if executor is not None and not is_map_style(samples):
        raise TypeError(
            "an executor needs samples that can be divided by index, such as gf.sample(...), but "
            f"a {type(samples).__name__} can only be iterated. Give each process a "
            "SampleWriter(url, part=k) instead."
        )


def _total(samples: AnyDataset, epochs: int) -> int | None:
    try:
        return sum(len(indexed_epoch(samples, epoch)) for epoch in range(epochs))
    except TypeError:
        return None


def _write_in_turn(
    writer: SampleWriter, samples: AnyDataset, epochs: int, advance: Callable[[int], None]
) -> None:
    for epoch in range(epochs):
        if epoch:
            writer.next_epoch()
        empty = True
        for sample in each_sample(epoch_of(samples, epoch)):
            writer.write(sample)
            advance(1)
            empty = False
        if empty and writer._epochs[0] and not has_epochs(samples):
            raise StoreError(f"the samples were empty when read again for epoch {epoch}")


class _Job:
    """A map-style dataset as one task per shard, cut where `SampleWriter` would cut it."""

    def __init__(
        self,
        writer: SampleWriter,
        samples: AnyDataset,
        identity: str | None,
        epochs: int,
        executor: Executor | None,
    ) -> None:
        self._writer, self._folder, self._executor = writer, writer._folder, executor
        self._views = [indexed_epoch(samples, epoch) for epoch in range(epochs)]
        self._in_turn = executor is None and not is_thread_safe(samples)
        self._earlier = self._folder.sizes(JOB)
        self._receipts: dict[Place, Receipt] = {}
        self._first: Record | None = None
        view = next(filter(len, self._views), ())
        before = identity_of(view) if self._in_turn else None
        self._size = writer._samples_per_shard or self._probe(view)
        edge_ids, keep = writer._recorder
        job = __version__, type(samples).__qualname__, identity, edge_ids, keep, self._size
        self._key = None if identity is None else identify(job)
        if self._in_turn and not any(name.startswith(f"{self._key}-") for name in self._earlier):
            # If reading a sample changes it, as with a counter, skipping some would alter the rest.
            self._probe(view)
            self._key = self._key if identity_of(view) == before else None

    def _probe(self, view: Indexed) -> int:
        """Make the first record, and return how many like it go in a shard."""
        if self._first is None and len(view):
            self._first = self._writer._recorder(view[0])
        return samples_that_fit(self._first[0]) if self._first else 1

    def run(self, advance: Callable[[int], None]) -> None:
        tasks = self._remaining(advance)
        if self._executor is None:
            receipts = run_here(tasks, None if self._in_turn else self._size, advance)
        else:
            receipts = run_on(self._executor, tasks, advance)
        with contextlib.closing(receipts):
            self._receipts.update(receipts)
        self._writer._epochs = [[] for _ in self._views]
        for (epoch, _), (shard, notes) in sorted(self._receipts.items()):
            self._writer._epochs[epoch].append(shard)
            self._writer._notes |= notes

    def _remaining(self, advance: Callable[[int], None]) -> Tasks:
        here = self._executor is None or isinstance(self._executor, ThreadPoolExecutor)
        scratch, recorder = self._folder.child(JOB), self._writer._recorder
        share = cast(Share, cache(lambda it: (lambda: it) if here else it.share_through(scratch)))
        first = self._first if here else None
        for epoch, view in enumerate(self._views):
            for start in range(0, len(view), self._size):
                indices = range(start, min(start + self._size, len(view)))
                name = self._key and f"{self._key}-{epoch}-{start}.json"
                receipt = name and name in self._earlier and earlier_receipt(self._folder, name)
                if receipt and receipt.shard.samples == len(indices):
                    self._receipts[epoch, start] = receipt
                    advance(len(indices))
                else:
                    # A portion is a copy, and would not share a transform's state with the next.
                    samples = (
                        subset(view, indices) if self._in_turn else portion_of(view, indices, share)
                    )
                    yield (epoch, start), Task(self._folder, recorder, samples, name, first)
                first = None


def _numbering(samples: AnyDataset) -> Fields:
    found = numberings_of(samples)
    same = found and all(each == found[0] for each in found)
    return {fingerprints.KEY: fingerprints.to_json(found[0])} if same else {}


def _origin(samples: AnyDataset) -> Fields:
    """What can be told about the graph and the sampler behind `samples`."""
    if known := metadata_of(samples):
        return {k: known[k] for k in ("num_nodes", "sampling") if known.get(k)}
    if isinstance(samples, DataLoader):
        for graph in (getattr(samples, "graph", None), getattr(samples, "data", None)):
            if adapter := adapter_of(graph):
                tables = adapter.tables(graph)
                # Samples of a PyG graph that has an n_id of its own carry those ids instead.
                if graph is getattr(samples, "graph", None) or all(t.ids is None for t in tables):
                    return {"num_nodes": {t.type: t.rows for t in tables if t.part == "node"}}
    return {}
