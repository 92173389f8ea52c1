"""Writing a whole dataset to a store."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from typing import Any

from graphfeed._runtime.progress_bar import Advance, progress_bar
from graphfeed._util.aliases import StorageOptions
from graphfeed._util.arguments import byte_count, whole_number
from graphfeed.errors import GraphfeedWarning, StoreError
from graphfeed.interop.registry import adapter_of
from graphfeed.io.urls import Url
from graphfeed.io.workspace import telling_of_full_disk
from graphfeed.samples import any_dataset
from graphfeed.samples.epochs import Epoch
from graphfeed.samples.provenance import layers_of, origin_of
from graphfeed.samples.source import AnyDataset, SampleSource
from graphfeed.samples.transform import Transform
from graphfeed.store.runners import as_executor, run_here, run_on
from graphfeed.store.tasks import Job
from graphfeed.store.writer import SampleWriter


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
    memory: int | str | None = None,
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
        memory: For a saved topology that is larger than this, such as "4GB": sample many batches
            a hop at a time, in passes over its files that hold about so much. With an executor,
            each task that is running does. The samples are the same.

    Raises:
        StoreExistsError: A store is there, or another job has published one meanwhile.
        StoreError: Another job has replaced the store meanwhile, and removed this one's shards.

    Example:
        ```python
        gf.write_samples("samples/valid", batches, epochs=2, edge_ids=False)
        ```
    """
    epochs = whole_number(epochs, "epochs", 1)
    budget = None if memory is None else whole_number(byte_count(memory, "memory"), "memory", 1)
    _check_samples(samples, epochs, executor)
    samples = samples.for_storing() if isinstance(samples, SampleSource) else samples
    executor = None if executor is None else as_executor(executor)
    writer = _JobWriter(
        url,
        edge_ids=edge_ids,
        keep=keep,
        overwrite=overwrite,
        samples_per_shard=samples_per_shard,
        storage_options=storage_options,
    )
    with (
        telling_of_full_disk(writer._folder.name),
        writer,
        progress_bar("Writing samples", _total(samples, epochs), progress) as advance,
    ):
        writer.write_all(samples, epochs, executor, _sweep_memory(samples, budget), advance)


def _sweep_memory(samples: AnyDataset, memory: int | None) -> int | None:
    """`memory`, if the samples are to be drawn in sweeps. It says what that cannot bound."""
    if memory is None:
        return None
    # A batch that pauses is asked for again, which only these wrappers are known to bear.
    inner = next((e for e in layers_of(samples) if not isinstance(e, Epoch | Transform)), None)
    sweeps, unbounded = False, "samples that do not come straight from gf.sample"
    if ask := getattr(inner, "_sweeping", None):
        sweeps, unbounded = ask(memory)
    if sweeps and not any_dataset.is_thread_safe(samples):
        sweeps, unbounded = False, "samples under a transform that is not thread-safe"
    if unbounded:
        message = "memory= cannot bound what is read for %s, so that is left to the page cache"
        logging.getLogger("graphfeed").warning(message, unbounded)
    return memory if sweeps else None


def _check_samples(samples: AnyDataset, epochs: int, executor: object) -> None:
    if adapter_of(samples):
        raise TypeError("write_samples needs a dataset of samples, but got one graph")
    any_dataset.check_dataset(samples, "write_samples")
    if epochs > 1 and isinstance(samples, Iterator):
        raise ValueError(
            f"epochs={epochs} needs samples that can be read again, but an iterator runs only once"
        )
    if epochs > 1 and any_dataset.hides_epochs(samples):
        warnings.warn(any_dataset.HIDDEN_EPOCHS, GraphfeedWarning, stacklevel=3)
    excludes_self = getattr(getattr(samples, "graph_sampler", None), "exclude", None) == "self"
    if excludes_self and len(samples.graph.canonical_etypes) == 1:  # type: ignore[union-attr]
        warnings.warn(
            "with exclude='self', DGL sorts the pair graph's edge ids but not its edges, so what "
            "is joined to the pairs would be wrong. Give it exclude=torch.clone in its place.",
            GraphfeedWarning,
            stacklevel=3,
        )
    if executor is not None and not any_dataset.is_map_style(samples):
        raise TypeError(
            "an executor needs samples that can be divided by index, such as gf.sample(...), but "
            f"a {type(samples).__name__} can only be iterated. Give each process a "
            "SampleWriter(url, part=k) instead."
        )


def _total(samples: AnyDataset, epochs: int) -> int | None:
    lengths = [any_dataset.length_of(any_dataset.epoch_of(samples, each)) for each in range(epochs)]
    return None if None in lengths else sum(filter(None, lengths))


class _JobWriter(SampleWriter):
    """It takes a whole dataset, whose shards may be written elsewhere, or be there already."""

    _job: Job | None = None

    def write_all(
        self,
        samples: AnyDataset,
        epochs: int,
        executor: Executor | None,
        memory: int | None,
        advance: Advance,
    ) -> None:
        manifest = self._manifest
        manifest.source = origin_of(samples)
        manifest.holds_batches = any_dataset.holds_batches(samples)
        in_turn = executor is None and not any_dataset.is_thread_safe(samples)
        in_place = epochs > 1 and any_dataset.changes_in_place(samples)
        if in_place and executor is not None:
            raise TypeError("an executor needs epoch() to return a new dataset for each epoch")
        if in_place or (in_turn and any_dataset.identity_of(samples) is None):
            self._write_each(samples, epochs, advance)
            return
        how = self._samples_per_shard, in_turn, memory, executor is None
        job = self._job = Job(self._folder, self._recorder, samples, epochs, *how)
        with self._writing():
            if executor is not None:
                written = run_on(executor, job, advance)
            else:
                written = run_here(job, advance) if memory is None else job.sweep(advance)
        manifest.epochs = [[] for _ in range(epochs)]
        for (epoch, _), shard, notes in sorted(job.done + written):
            manifest.epochs[epoch].append(shard)
            self._notes |= notes

    def _own_files(self) -> list[str]:
        return super()._own_files() + (self._job.files() if self._job else [])

    def _write_each(self, samples: AnyDataset, epochs: int, advance: Advance) -> None:
        for epoch in range(epochs):
            if epoch:
                self.next_epoch()
            empty = True
            for sample in any_dataset.each_sample(any_dataset.epoch_of(samples, epoch)):
                self.write(sample)
                advance(1)
                empty = False
            if empty and self._manifest.epochs[0] and not any_dataset.has_epochs(samples):
                raise StoreError(f"the samples were empty when read again for epoch {epoch}")
