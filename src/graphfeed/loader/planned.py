"""A loader's plan, and its part in a pass."""

import dataclasses
import gc
import itertools
import os
import threading
import warnings
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple, TypeVar

from graphfeed.errors import GraphfeedWarning
from graphfeed.loader import order
from graphfeed.loader.attachments import Attachment, Attachments
from graphfeed.loader.batch_reader import Reader, Samples
from graphfeed.loader.foresight import Foresight, accesses
from graphfeed.loader.options import Options
from graphfeed.loader.pass_samples import open_samples
from graphfeed.loader.ranks import rank_and_world
from graphfeed.loader.workers import Workers
from graphfeed.planning.choice import Budgets, buffer_bytes
from graphfeed.planning.plan import Plan
from graphfeed.planning.planned_feature import Feature
from graphfeed.planning.report import FeatureReport, PlanReport
from graphfeed.planning.serving import Serving

_T = TypeVar("_T")


class Request(NamedTuple):
    memory: int
    disk: int
    directory: str | None
    progress: bool | None


class Planned:
    """A copy in another process has only the request, and plans again at its first pass."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._plan: Plan | None = None
        self._features: dict[Attachment, Feature] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._request,)

    def release(self) -> None:
        """Give up the packs and the memory. Another pass would plan again."""
        if self._plan is not None:
            self._plan.release()
        self._plan = self._features = None
        gc.collect()  # the error of a cancelled fetch may hold the caches in a cycle

    def make(
        self, options: Options, attachments: Attachments, epoch: int, depth: int, rebuild: bool
    ) -> PlanReport:
        memory, disk, directory, progress = self._request
        stored = {item: item.storage.undecoded() for item in attachments.items}
        features = {
            item: Feature(str(item), storage)
            for item, storage in stored.items()
            if storage.scannable() and all(storage.shape)
        }
        report = PlanReport(())
        if features:
            rank, world = rank_and_world()
            ranks = _local_ranks(world) if world > 1 else 1
            batches = Foresight(options, attachments, features, epoch)
            buffers = buffer_bytes(list(features.values()), memory, max(1, depth))
            budgets = Budgets(memory, disk, ranks, directory is not None, *buffers)
            show = False if rank and progress is None else progress
            self._plan = Plan(list(features.values()), batches, budgets, directory, rebuild, show)
            report = self._plan.report
        self._features = features
        rest = [FeatureReport(str(i), "unplanned") for i in attachments.items if i not in features]
        return dataclasses.replace(report, features=(*report.features, *rest))

    def start(
        self,
        options: Options,
        workers: Workers | None,
        attachments: Attachments,
        at: tuple[int, int],
        depth: int,
    ) -> tuple[Samples, Serving[Attachment] | None]:
        """A pass from `at`, which is an epoch and a position."""
        epoch, start = at
        if self._features is None:
            self.make(options, attachments, epoch, depth, False)
        features = self._still_attached(attachments)
        for feature in features.values():
            feature.check()
        if self._plan is None or not features:
            return open_samples(options, workers, epoch, start), None
        first = start // order.stride(options)
        if not self._plan.choice.shape:
            samples = open_samples(options, workers, epoch, start)
            return samples, Serving(self._plan, features, None, first)
        # The order is drawn once, for both readers. They take turns, since a dataset need not be
        # safe to share.
        drawn, turn = order.DrawnAhead(order.index_batches(options, epoch, start)), threading.Lock()
        now, ahead = map(drawn.in_turn, itertools.tee(drawn))
        samples = _locked(open_samples(options, workers, epoch, start, now), turn)
        coming = _locked(Reader(options).batches(epoch, ahead), turn)
        asked = accesses(coming, attachments, features, first)
        return samples, Serving(self._plan, features, asked, first)

    def _still_attached(self, attachments: Attachments) -> dict[Attachment, Feature]:
        planned = self._features or {}
        names = {str(item) for item in planned}
        for item in attachments.items:
            if item not in planned and str(item) in names:
                warnings.warn(
                    f"{item} was attached again after plan(), and is read without the plan. "
                    "Call plan() again.",
                    GraphfeedWarning,
                    stacklevel=5,
                )
        return {item: planned[item] for item in attachments.items if item in planned}


def _local_ranks(world: int) -> int:
    """As torchrun, Open MPI or Slurm tell it. Else all of them, which can only waste room."""
    names = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE")
    told = (os.environ.get(name, "") for name in names)
    return max(1, next((int(each) for each in told if each.isdecimal()), world))


def _locked(items: Generator[_T, None, None], turn: threading.Lock) -> Generator[_T, None, None]:
    with closing(items):
        while True:
            with turn:
                taken = list(itertools.islice(items, 1))
            if not taken:
                return
            yield taken.pop()
