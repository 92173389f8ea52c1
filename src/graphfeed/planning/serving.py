"""One pass under a plan."""

import threading
from functools import partial
from typing import Generic, TypeVar

import torch

from graphfeed._runtime.executor import Executor
from graphfeed._runtime.parallel import run_together
from graphfeed._util.aliases import Array, Device
from graphfeed._util.dtypes import tensor_bytes
from graphfeed.features.gather import THREAD_BYTES
from graphfeed.features.work import Sink, Tally, Work
from graphfeed.graph.ids import first_outside
from graphfeed.planning.plan import Plan, ids_change
from graphfeed.planning.planned_feature import Feature
from graphfeed.planning.row_cache import key_of
from graphfeed.planning.windows import Accesses, Windows

_Key = TypeVar("_Key")


class Serving(Generic[_Key]):
    """`accesses` are the pass's batches from number `first` on, if the plan has windows."""

    def __init__(
        self, plan: Plan, features: dict[_Key, Feature], accesses: Accesses | None, first: int
    ) -> None:
        self.features, self.tally = features, Tally()
        self._plan, self._windows, self._cancelled = plan, None, False
        # Batches that shared the disk would end together, and leave it idle while the next start.
        self._turns = {feature: threading.Lock() for feature in features.values()}
        self.executors: list[Executor] = []
        if plan.choice.shape and accesses:
            work, after = Work(plan.budgets.buffers // 2, self.tally), plan.windows
            plan.windows = Windows(plan.choice.shape, plan.directory, accesses, first, work, after)
            self._windows = plan.windows
            self.executors.append(plan.windows.executor)

    def fetch(self, key: _Key, number: int, ids: Array, device: Device, pin: bool) -> torch.Tensor:
        """The rows of one of the `features`, for one batch."""
        feature = self.features[key]
        gather = feature.storage.by_id(partial(self._gather, feature, number))
        return feature.storage.fetch_with(gather, feature.reader.dtype, ids, device, pin)

    def finish(self, number: int) -> tuple[int, int]:
        """Returns the bytes read from storages and from packs since the batch before."""
        if self._windows:
            self._windows.release(number)
        return self.tally.take()

    def cancel(self) -> None:
        self._cancelled = True
        if self._windows:
            self._windows.close()

    def _gather(self, feature: Feature, number: int, rows: Array, tensor: torch.Tensor) -> bool:
        if first_outside(rows, feature.reader.rows) is not None:
            return False
        split, out = feature.cache.split(rows), tensor_bytes(tensor).reshape(-1, feature.width)
        jobs = [
            partial(self._read_missing, feature, number, split.missing, split.sink(out)),
            partial(feature.cache.copy_hits, split, out),
        ]
        if len(split.places) * feature.width < THREAD_BYTES:
            for job in jobs:
                job()
        else:  # the disk would stand idle during the copy
            run_together(lambda: jobs.pop()(), len(jobs))
        return True

    def _read_missing(self, feature: Feature, number: int, rows: Array, sink: Sink) -> None:
        work = Work(self._plan.budgets.lane_memory, self.tally, lambda: self._cancelled)
        volume, run = self._plan.volumes.get(feature), None
        windows = self._windows if feature in self._plan.choice.packed else None
        if len(rows) and volume:
            if (run := volume.runs.get(key_of(rows))) is None:
                raise ids_change(feature, f"batch {number} asks")
            with self._turns[feature]:
                volume.packs.read(feature, run, rows, sink, work)
        elif len(rows) and windows and (run := windows.run_of(number, feature)):
            if run.key != key_of(rows):
                raise ids_change(feature, f"batch {number} asks")
            with self._turns[feature]:
                windows.packs.read(feature, run, rows, sink, work)
        if direct := run is None and len(rows) > 0:
            feature.reader.read(rows, sink, work)
        feature.check(ask_servers=direct)
