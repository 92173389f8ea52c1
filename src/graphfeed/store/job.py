"""Writing a whole dataset to a store."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from torch.utils.data import DataLoader

from graphfeed import __version__
from graphfeed._runtime.progress_bar import progress_bar
from graphfeed._util.arguments import whole_number
from graphfeed.errors import GraphfeedWarning, StoreError
from graphfeed.graph import fingerprints
from graphfeed.interop.registry import adapter_of
from graphfeed.io.document import hash_of
from graphfeed.io.urls import Url
from graphfeed.samples.provenance import numberings_of
from graphfeed.samples.source import (
    HIDDEN_EPOCHS,
    check_dataset,
    each_sample,
    epoch_of,
    has_epochs,
    hides_epochs,
    holds_batches,
    is_map_style,
    portion,
)
from graphfeed.store.commit import JOB
from graphfeed.store.runners import Tasks, as_executor, run_here, run_on
from graphfeed.store.tasks import Receipt, Task, earlier_receipt
from graphfeed.store.writer import SampleWriter, samples_that_fit


def write_samples(
    url: Url,
    samples: Any,
    *,
    epochs: int = 1,
    edge_ids: bool = True,
    keep: Iterable[str] = (),
    overwrite: bool = False,
    executor: Any = None,
    samples_per_shard: int | None = None,
    progress: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Store the structure of `samples`: `gf.sample(...)`, a DGL or PyG loader, or any dataset.

    It is read once for each of `epochs`. Graphs lose their features, except those named in `keep`,
    and with `edge_ids=False` the ids of their edges too, which about halves the store.

    `gf.sample(...)` is sampled on all cores or, given a `concurrent.futures.Executor` or a Dask
    `Client`, on its workers. The bytes are the same. After a crash, the same call does only what
    was left.

        gf.write_samples("samples/train", batches, epochs=3)
    """
    epochs = whole_number(epochs, "epochs", 1)
    _check_samples(samples, epochs, executor)
    samples = samples._native() if _is_pure(samples) else samples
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
        writer._source = _origin(samples) | _numbering(samples)
        writer._holds_batches = holds_batches(samples)
        if executor is None and not _is_pure(samples):
            _write_in_turn(writer, samples, epochs, advance)
        else:
            _Job(writer, samples, epochs, executor).run(advance)


def _check_samples(samples: Any, epochs: int, executor: Any) -> None:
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
    if excludes_self and len(samples.graph.canonical_etypes) == 1:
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


def _is_pure(samples: Any) -> bool:
    """Whether it is `gf.sample(...)`: safe on any thread, and decided by its `metadata()`."""
    return hasattr(type(samples), "_native")


def _total(samples: Any, epochs: int) -> int | None:
    try:
        return sum(len(epoch_of(samples, epoch)) for epoch in range(epochs))
    except TypeError:
        return None


def _write_in_turn(
    writer: SampleWriter, samples: Any, epochs: int, advance: Callable[[int], None]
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

    def __init__(self, writer: SampleWriter, samples: Any, epochs: int, executor: Any) -> None:
        self._writer, self._folder, self._executor = writer, writer._folder, executor
        self._views = [epoch_of(samples, epoch) for epoch in range(epochs)]
        self._size = writer._samples_per_shard or self._default_size()
        self._receipts: dict[tuple[int, int], Receipt] = {}
        self._key = None
        if _is_pure(samples):
            edge_ids, keep = writer._recorder
            job = [__version__, samples.metadata(), edge_ids, sorted(keep), self._size]
            self._key = hash_of(job)

    def _default_size(self) -> int:
        for view in filter(len, self._views):
            first = portion(view, range(1), lambda large: large)[0]
            return samples_that_fit(self._writer._recorder(first)[0])
        return 1

    def run(self, advance: Callable[[int], None]) -> None:
        tasks = self._remaining(advance)
        if self._executor is None:
            receipts = run_here(tasks, self._size, advance)
        else:
            receipts = run_on(self._executor, tasks, advance)
        with contextlib.closing(receipts):
            for place, receipt in receipts:
                self._receipts[place] = receipt
        self._writer._epochs = [[] for _ in self._views]
        for (epoch, _), (shard, notes) in sorted(self._receipts.items()):
            self._writer._epochs[epoch].append(shard)
            self._writer._notes |= notes

    def _remaining(self, advance: Callable[[int], None]) -> Tasks:
        here = self._executor is None or isinstance(self._executor, ThreadPoolExecutor)
        share = cache(lambda large: large if here else large._publish(self._folder.child(JOB)))
        earlier = self._folder.sizes(JOB)
        for epoch, view in enumerate(self._views):
            bounds = [*range(0, len(view), self._size), len(view)]
            for start, end in itertools.pairwise(bounds):
                name = self._key and f"{self._key}-{epoch}-{start}.json"
                if name and name in earlier and (receipt := earlier_receipt(self._folder, name)):
                    self._receipts[epoch, start] = receipt
                    advance(end - start)
                else:
                    samples = portion(view, range(start, end), share)
                    yield (epoch, start), Task(self._folder, self._writer._recorder, samples, name)


def _numbering(samples: Any) -> dict[str, Any]:
    found = numberings_of(samples)
    same = found and all(each == found[0] for each in found)
    return {fingerprints.KEY: fingerprints.to_json(found[0])} if same else {}


def _origin(samples: Any) -> dict[str, Any]:
    """What can be told about the graph and the sampler behind `samples`."""
    if has_epochs(samples) and callable(getattr(samples, "metadata", None)):
        known = samples.metadata()
        return {k: known[k] for k in ("num_nodes", "sampling") if known.get(k)}
    if isinstance(samples, DataLoader):
        for graph in (getattr(samples, "graph", None), getattr(samples, "data", None)):
            if adapter := adapter_of(graph):
                tables = adapter.tables(graph)
                # Samples of a PyG graph that has an n_id of its own carry those ids instead.
                if graph is getattr(samples, "graph", None) or all(t.ids is None for t in tables):
                    return {"num_nodes": {t.type: t.rows for t in tables if t.part == "node"}}
    return {}
