"""A loader's plan, and its part in a pass."""

import dataclasses
import gc
import itertools
import os
import threading
import time
import warnings
from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple, TypeVar

from graphfeed.errors import GraphfeedWarning
from graphfeed.loader import order
from graphfeed.loader.attachments import Attachment, Attachments
from graphfeed.loader.batch_reader import Reader, Samples
from graphfeed.loader.device import Transfer
from graphfeed.loader.foresight import Foresight, accesses
from graphfeed.loader.options import Options
from graphfeed.loader.pass_samples import open_samples
from graphfeed.loader.ranks import rank_and_world
from graphfeed.loader.resident import Residents, table_of
from graphfeed.loader.resident_choice import Share, choose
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
    device_memory: int = 0


class Planned:
    """A copy in another process has only the request, and plans again at its first pass."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._plan: Plan | None = None
        self._features: dict[Attachment, Feature] | None = None
        self.residents = Residents()
        #: Those that the plan serves, on the host or on the device.
        self._attached: set[Attachment] = set()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._request,)

    def release(self) -> None:
        """Give up the packs and the memory. Another pass would plan again."""
        if self._plan is not None:
            self._plan.release()
        self._plan = self._features = None
        self.residents = Residents()
        gc.collect()  # the error of a cancelled fetch may hold the caches in a cycle

    def make(
        self,
        options: Options,
        attachments: Attachments,
        transfer: Callable[[], Transfer],
        epoch: int,
        depth: int,
        rebuild: bool,
    ) -> PlanReport:
        """The device takes the most used rows, and the host's plan is for the rest."""
        began, (memory, disk, directory, progress, on_device) = time.perf_counter(), self._request
        stored = {item: item.storage.undecoded() for item in attachments.items}
        features = {
            item: Feature(str(item), storage)
            for item, storage in stored.items()
            if (memory or disk or not on_device) and storage.scannable() and all(storage.shape)
        }
        report, shares = PlanReport(()), dict[Attachment, Share]()
        if features or on_device:
            rank, world = rank_and_world()
            show = False if rank and progress is None else progress
            batches = Foresight(options, attachments, features, epoch)
            planned = list(features.values())
            buffers = buffer_bytes(planned, memory, max(1, depth)) if planned else (0, 0)
            if on_device:
                batches.residents, shares = choose(batches, on_device, show)
            for resident in batches.residents.values():
                resident.load(transfer(), show)
            if planned:
                ranks = _local_ranks(world) if world > 1 else 1
                budgets = Budgets(memory, disk, ranks, directory is not None, *buffers)
                self._plan = Plan(planned, batches, budgets, directory, rebuild, show)
                report = self._plan.report
            self.residents = batches.residents
            report = dataclasses.replace(
                report,
                device_bytes=sum(len(each.ids) * each.width for each in self.residents.values()),
                seconds=time.perf_counter() - began,
            )
        self._features, self._attached = features, {*features, *shares} & {*attachments.items}
        # By name, since DGL's loader makes an attachment of a column for each set of types.
        reports = {each.name: each for each in report.features}
        for item in (*attachments.items, *shares):
            reports.setdefault(str(item), FeatureReport(str(item), "unplanned"))
        for name, share in {str(item): share for item, share in shares.items()}.items():
            reports[name] = _with_share(reports[name], share)
        return dataclasses.replace(report, features=tuple(reports.values()))

    def start(
        self,
        options: Options,
        workers: Workers | None,
        attachments: Attachments,
        transfer: Transfer,
        at: tuple[int, int],
        depth: int,
    ) -> tuple[Samples, Serving[Attachment] | None]:
        """A pass from `at`, which is an epoch and a position."""
        epoch, start = at
        if self._features is None:
            self.make(options, attachments, lambda: transfer, epoch, depth, False)
        features = self._still_attached(attachments)
        for feature in features.values():
            feature.check()
        for resident in self.residents.values():
            resident.load(transfer, False)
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
        asked = accesses(coming, attachments, features, self.residents, first)
        return samples, Serving(self._plan, features, asked, first)

    def _still_attached(self, attachments: Attachments) -> dict[Attachment, Feature]:
        planned = self._features or {}
        names = {str(item) for item in self._attached}
        for item in attachments.items:
            if item not in self._attached and str(item) in names:
                warnings.warn(
                    f"{item} was attached again after plan(), and is read without the plan. "
                    "Call plan() again.",
                    GraphfeedWarning,
                    stacklevel=5,
                )
        gone = self._attached - {*attachments.items}
        used = {table_of(item) for item in attachments.items}
        self.residents = Residents(
            (table, each)
            for table, each in self.residents.items()
            if table in used or each.attachment not in gone
        )
        return {item: planned[item] for item in attachments.items if item in planned}


def _with_share(report: FeatureReport, share: Share) -> FeatureReport:
    """The host's plan saw only the rows that the device lacks, so its rate is a share of those."""
    return dataclasses.replace(
        report,
        method="device" if report.method == "unplanned" else report.method,
        hit_rate=report.hit_rate * (1 - share.hit_rate),
        device_rows=share.rows,
        device_hit_rate=share.hit_rate,
    )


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
