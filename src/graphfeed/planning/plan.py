"""Making a plan: the survey, the choice, the packs that are kept, and the caches."""

import contextlib
import math
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np

from graphfeed._runtime.progress_bar import progress_bar
from graphfeed._util.aliases import Array
from graphfeed.errors import GraphfeedWarning, PlanError
from graphfeed.planning import kept
from graphfeed.planning.choice import RUN_BYTES, Budgets, Choice, Chooser, Outlook, buffer_bytes
from graphfeed.planning.packs import Run, writing
from graphfeed.planning.planned_feature import Feature
from graphfeed.planning.report import FeatureReport, PlanReport
from graphfeed.planning.row_cache import key_of
from graphfeed.planning.survey import Usage, distinct_rows
from graphfeed.planning.windows import Windows
from graphfeed.planning.work import Work, in_order

_NO_ROWS = np.empty(0, np.int64)
_ROWS_AT_ONCE = 1 << 17


class Batches(Protocol):
    """The loader's batches, each as the source rows that it asks of each feature."""

    complete: bool
    foreseeable: bool
    #: How many `survey` gives, and how many this process gets in a pass; None if unknown.
    surveyed: int | None
    steps: int | None

    def survey(self) -> Iterable[dict[Feature, Array]]: ...

    def probe(self) -> Iterable[dict[Feature, Array]]: ...


class Plan:
    """It holds the caches, and keeps its packs open."""

    def __init__(
        self,
        features: list[Feature],
        batches: Batches,
        budgets: Budgets,
        directory: str | None,
        rebuild: bool,
        progress: bool | None,
    ) -> None:
        began = time.perf_counter()
        self.features, self._progress = features, progress
        self.directory = (
            os.path.join(directory, kept.FOLDER) if directory else tempfile.gettempdir()
        )
        self.volumes: dict[Feature, kept.Volume] = {}
        #: The latest pass's, whose space the next one takes over.
        self.windows: Windows | None = None
        self._reused = False
        buffer_bytes(features, budgets)  # refuses too little memory before any work is done
        if directory and budgets.disk:
            with writing(directory):
                os.makedirs(self.directory, exist_ok=True)
        self.choice, steps, digests = self._choose(batches, budgets)
        if self.choice.packed:
            with kept.sole_use(self.directory) if directory else contextlib.nullcontext():
                self._prepare_disk(batches, budgets, digests, rebuild)
        for feature in features:
            self._load_cache(feature)
        self.report = self._report(steps, time.perf_counter() - began)

    def release(self) -> None:
        for volume in self.volumes.values():
            volume.release()

    def _choose(self, batches: Batches, budgets: Budgets) -> tuple[Choice, int, dict[Feature, int]]:
        usages, seen = {feature: Usage(feature.source.rows) for feature in self.features}, 0
        with progress_bar("Reading ids", batches.surveyed, self._progress) as advance:
            for batch in batches.survey():
                for feature, usage in usages.items():
                    usage.add(batch.get(feature, _NO_ROWS))
                seen += 1
                advance(1)
        if not seen:
            raise PlanError("there is nothing to plan for: the loader has no batches")
        steps = seen if batches.steps is None else batches.steps
        outlook = Outlook(usages, batches.complete, batches.foreseeable, steps, batches.probe)
        digests = {feature: usage.digest for feature, usage in usages.items()}
        return Chooser(outlook, budgets).choose(), steps, digests

    def _prepare_disk(
        self, batches: Batches, budgets: Budgets, digests: dict[Feature, int], rebuild: bool
    ) -> None:
        choice, new = self.choice, {}
        named = budgets.shared and all(feature.identity for feature in choice.packed)
        by_name: dict[object, kept.Volume] = {}  # one storage may be attached twice
        for feature in choice.sizes:
            name = kept.name_of(feature, digests[feature], choice.block) if named else None
            if (volume := by_name.get(name or feature)) is None:
                volume = by_name[name or feature] = kept.Volume(self.directory, name, choice.block)
                # Of several ranks, only the first rebuilds; the others find its file in use.
                again = rebuild and not (budgets.ranks > 1 and name and kept.in_use(volume.path))
                if again or not volume.open():
                    new[feature] = volume
            self.volumes[feature] = volume
        size = choice.shape.blocks * choice.block if choice.shape else 0
        size += sum(choice.sizes[feature] for feature in new)
        if budgets.shared:
            held = sum(volume.size for volume in by_name.values())
            replaced = [volume.name for volume in new.values() if volume.name]
            total = held + size * (1 if named and not choice.shape else budgets.ranks)
            with writing(self.directory):
                others = kept.make_room(self.directory, total, budgets.disk, replaced, [*by_name])
            if others and total + others > budgets.disk:
                warnings.warn(
                    f"with the packs that other plans are using, {self.directory!r} will hold more "
                    "than disk=, and later plans will delete some. Give each its own directory=, "
                    "or all a disk= for their sum.",
                    GraphfeedWarning,
                    stacklevel=5,
                )
        kept.check_free(self.directory, size)
        self._reused = bool(self.volumes) and not new
        for feature, volume in new.items():
            try:
                self._pack(feature, volume, batches, budgets, digests[feature])
            except BaseException:
                volume.discard()
                raise

    def _pack(
        self, feature: Feature, volume: kept.Volume, batches: Batches, budgets: Budgets, digest: int
    ) -> None:
        """The caches are still empty, so their memory holds ids, which saves scans."""
        work = Work(self.choice.buffers)
        memory, id_type = budgets.memory - work.memory, feature.cache.id_type
        runs: list[tuple[Run, int, int]] = []
        rows, used = np.empty(memory // id_type.itemsize, id_type), 0

        def scan(rows: Array) -> None:
            if volume.size > self.choice.sizes[feature]:
                raise ids_change(feature, "the batches ask")
            volume.reserve()
            label = f"Packing {feature.name}"
            with progress_bar(label, feature.source.rows, self._progress) as advance:
                volume.packs.write(feature, rows, runs, lambda r, n: r.offsets[n], work, advance)
            runs.clear()

        def wanted(advance: Callable[[int], None]) -> Iterator[Array]:
            nonlocal digest
            yield feature.cache.rows()
            for batch in batches.survey():
                ids = batch.get(feature, _NO_ROWS)
                digest -= key_of(distinct_rows(ids, feature.source.rows))
                yield feature.cache.split(ids).missing
                advance(1)

        volume.create()
        with progress_bar("Reading ids again", batches.surveyed, self._progress) as advance:
            for missing in wanted(advance):
                need = (used + len(missing)) * id_type.itemsize
                if runs and need + (len(runs) + 1) * (volume.block + RUN_BYTES) > memory:
                    scan(rows)
                    rows, used = np.empty_like(rows), 0
                if (run := volume.add(missing, feature.width)) is None:
                    continue
                if len(missing) > len(rows):
                    runs.append((run, 0, len(missing)))
                    scan(missing)
                else:
                    runs.append((run, used, used + len(missing)))
                    rows[used : used + len(missing)], used = missing, used + len(missing)
        if digest:
            raise ids_change(feature, "the batches ask")
        if runs:
            scan(rows)
        volume.publish()

    def _load_cache(self, feature: Feature) -> None:
        rows, data, work = feature.cache.rows(), feature.cache.data, Work(self.choice.buffers)
        if not len(rows):
            return
        source, volume = feature.source, self.volumes.get(feature)
        starts = range(0, len(rows), _ROWS_AT_ONCE)
        chunks = [slice(start, start + _ROWS_AT_ONCE) for start in starts]
        with progress_bar(f"Loading {feature.name}", len(rows), self._progress) as advance:
            if volume is not None:
                volume.packs.read(feature, volume.runs[key_of(rows)], rows, in_order(data), work)
                advance(len(rows))
            elif (
                sum(source.estimate(rows[c], work.memory).cost for c in chunks) < source.whole.cost
            ):
                for chunk in chunks:
                    source.read(rows[chunk], in_order(data[chunk]), work)
                    advance(len(data[chunk]))
            else:
                low = 0
                for first, piece in source.scan(work):
                    last = rows.dtype.type(first + len(piece) // feature.width - 1)
                    high = int(np.searchsorted(rows, last, "right"))
                    at = (rows[low:high].astype(np.int64) - first) * feature.width
                    in_order(data)(low, high, piece, at)
                    advance(high - low)
                    low = high
        feature.check()

    def _report(self, steps: int, seconds: float) -> PlanReport:
        choice, shape, reports = self.choice, self.choice.shape, []
        for feature, (used, missing, direct) in choice.demands.items():
            method, source, packs = "direct" if missing else "memory", steps * direct.size, 0.0
            if feature in choice.packed:
                scans = math.ceil(steps / shape.batches) if shape else 0
                method, source = choice.method, scans * feature.source.whole.size
                packs = steps * missing * feature.width
            rate = 1 - missing / used if used else 1.0
            reports.append(
                FeatureReport(
                    feature.name, method, feature.cache.size, rate, int(source), int(packs)
                )
            )
        cached = sum(feature.cache.data.nbytes for feature in self.features)
        kept_bytes = sum(volume.size for volume in set(self.volumes.values()))
        return PlanReport(
            tuple(reports),
            memory_bytes=cached + choice.buffers + choice.window_memory,
            disk_bytes=shape.blocks * shape.block if shape else kept_bytes,
            batches=steps,
            window=shape.batches if shape else 0,
            keeping_bytes=choice.keeping_bytes,
            reused=self._reused,
            seconds=seconds,
        )


def ids_change(feature: Feature, who_asks: str) -> PlanError:
    return PlanError(
        f"{who_asks} for other rows of {feature.name} than when the plan read ahead. If the "
        "dataset or a transform has changed, call plan() again. If it draws ids at random, plan "
        "with disk=0."
    )
