"""One pass under a plan."""

import threading
from functools import partial
from typing import Any

from graphfeed._runtime.executor import Executor
from graphfeed._runtime.parallel import run_together
from graphfeed._util.aliases import Array
from graphfeed.features.gather import THREAD_BYTES
from graphfeed.features.storage import RowStorage
from graphfeed.planning.plan import Plan, ids_change
from graphfeed.planning.planned_feature import Feature, Through
from graphfeed.planning.row_cache import key_of
from graphfeed.planning.windows import Accesses, Windows
from graphfeed.planning.work import Sink, Tally, Work


class Serving:
    """`accesses` are the pass's batches from number `first` on, if the plan has windows."""

    def __init__(
        self, plan: Plan, features: dict[Any, Feature], accesses: Accesses | None, first: int
    ) -> None:
        self.features, self.tally = features, Tally()
        self._plan, self._windows, self._cancelled = plan, None, False
        # Batches that shared the disk would end together, and leave it idle while the next start.
        self._turns = {feature: threading.Lock() for feature in features.values()}
        self.executors: list[Executor] = []
        if plan.choice.shape and accesses:
            work, after = Work(plan.choice.buffers // 2, self.tally), plan.windows
            plan.windows = Windows(plan.choice.shape, plan.directory, accesses, first, work, after)
            self._windows = plan.windows
            self.executors.append(plan.windows.executor)

    def storage(self, key: Any, number: int) -> RowStorage:
        """One of the `features`, for one batch."""
        feature = self.features[key]
        return Through(feature, partial(self._read, feature, number))

    def finish(self, number: int) -> tuple[int, int]:
        """Returns the bytes read from sources and from packs since the batch before."""
        if self._windows:
            self._windows.release(number)
        return self.tally.take()

    def cancel(self) -> None:
        self._cancelled = True
        if self._windows:
            self._windows.close()

    def _read(self, feature: Feature, number: int, ids: Array, out: Array) -> None:
        split = feature.cache.split(ids)
        jobs = [
            partial(self._read_missing, feature, number, split.missing, split.sink(out)),
            partial(feature.cache.copy_hits, split, out),
        ]
        if len(split.places) * feature.width < THREAD_BYTES:
            for job in jobs:
                job()
        else:  # the disk would stand idle during the copy
            run_together(lambda: jobs.pop()(), len(jobs))

    def _read_missing(self, feature: Feature, number: int, rows: Array, sink: Sink) -> None:
        work = Work(self._plan.choice.lane_memory, self.tally, lambda: self._cancelled)
        windows = self._windows
        volume, run = self._plan.volumes.get(feature), None
        if len(rows) and volume:
            if (run := volume.runs.get(key_of(rows))) is None:
                raise ids_change(feature, f"batch {number} asks")
            with self._turns[feature]:
                volume.packs.read(feature, run, rows, sink, work)
        elif len(rows) and windows and feature in self._plan.choice.packed:
            run = windows.run_of(number, feature)
            if run and run.key != key_of(rows):
                raise ids_change(feature, f"batch {number} asks")
            if run:
                with self._turns[feature]:
                    windows.packs.read(feature, run, rows, sink, work, lambda: windows.open)
        direct = run is None and len(rows) > 0
        if direct:
            feature.source.read(rows, sink, work)
        feature.check(remote=direct)
