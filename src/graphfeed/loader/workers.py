"""Worker processes. PyTorch's loader runs them; they carry structure and marks, never features."""

import random
import time
from collections.abc import Callable, Iterator
from multiprocessing.process import BaseProcess
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Sample
from graphfeed.loader.batch_reader import Reader, Samples, Stopwatch
from graphfeed.loader.options import Options
from graphfeed.loader.order import DrawnAhead
from graphfeed.loader.parcel import Parcel, from_parcel, to_parcel
from graphfeed.loader.stats import Cost
from graphfeed.samples.any_dataset import has_epochs

#: An epoch, a key for the batch, and its indices or its untransformed samples.
_Task = tuple[int, int, list[Sample]]


class _InWorker:
    def __init__(self, reader: Reader, init: Callable[[int], None] | None) -> None:
        self.reader = reader
        self.init = init
        self.epoch = 0


class _Tasks(_InWorker, Dataset[Parcel]):
    def __getitem__(self, task: Parcel) -> Parcel:
        epoch, key, items = from_parcel(task)
        if self.init is None:
            # Seeded by batch, a random transform survives a resume or another worker count.
            random.seed(key)
            np.random.seed(key % (1 << 32))
            torch.default_generator.manual_seed(key)
        return to_parcel(self.reader.batch(epoch, items, Stopwatch()))


class _Stream(_InWorker, IterableDataset[Parcel]):
    def __iter__(self) -> Iterator[Parcel]:
        return map(to_parcel, self.reader.stream(self.epoch))


def _start_worker(worker_id: int) -> None:
    info: Any = get_worker_info()
    ours = info.dataset
    object.__setattr__(info, "dataset", ours.reader.dataset)  # users expect to find theirs
    if ours.init is not None:
        ours.init(worker_id)


def _unchanged(parcel: Parcel) -> Parcel:
    return parcel


class Workers:
    def __init__(
        self, options: Options, init: Callable[[int], None] | None, arguments: dict[str, Any]
    ) -> None:
        self._options = options
        self._init = init
        self._arguments = arguments
        self._idle: list[DataLoader[Parcel]] = []
        self._closes = 0
        self._started: list[BaseProcess] = []
        self._make()  # so that PyTorch refuses bad arguments now

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_idle": [], "_started": []}  # a copy starts processes of its own

    def run(self, epoch: int, key: int, tasks: Iterator[_Task] | None) -> Samples:
        """Start the workers, on this thread, and return their batches in order.

        `tasks` are None for a dataset that splits itself.
        """
        # Each pass has a PyTorch loader to itself, so that passes can overlap.
        loader: Any = self._idle.pop() if self._idle else self._make()
        loader.generator.manual_seed(derive(key))
        loader.dataset.epoch = epoch
        if tasks is not None:
            loader.sampler.items, loader.sampler.error = map(to_parcel, tasks), None
        parcels = iter(loader)
        self._started = list(parcels._workers)
        return self._batches(loader, parcels, self._closes)

    def take_started(self) -> list[BaseProcess]:
        """The latest pass's processes. Each holds file descriptors, so they are not kept here."""
        started, self._started = self._started, []
        return started

    def close(self) -> None:
        self._closes += 1
        while self._idle:
            self._idle.pop()._iterator._shutdown_workers()  # type: ignore[union-attr]

    def _make(self) -> DataLoader[Parcel]:
        options = self._options
        kind = _Stream if options.splits_itself else _Tasks
        return DataLoader(
            kind(Reader(options), self._init),
            batch_size=None,
            sampler=None if options.splits_itself else DrawnAhead[Parcel](),
            num_workers=options.num_workers,
            collate_fn=_unchanged,  # type: ignore[arg-type]
            worker_init_fn=_start_worker,
            generator=torch.Generator(),  # or PyTorch would draw from the global one
            **self._arguments,
        )

    def _batches(self, loader: Any, parcels: Any, closes: int) -> Samples:
        # A worker that iterates by itself cannot be told of a new epoch.
        stale = self._options.splits_itself and has_epochs(self._options.dataset)
        reusable = loader.persistent_workers and not stale
        try:
            batches = map(_open, parcels)
            yield from batches if self._options.splits_itself else loader.sampler.in_turn(batches)
        except Exception:
            reusable = False
            raise
        finally:
            if reusable and closes == self._closes and not self._idle:
                self._idle.append(loader)
            else:
                parcels._shutdown_workers()


def _open(parcel: Parcel) -> tuple[Sample, Cost]:
    start = time.perf_counter()
    batch, cost = from_parcel(parcel)
    cost.decode_seconds += time.perf_counter() - start
    return batch, cost
