"""Making a plan: the survey, the choice, the packs that are kept, and the caches."""

import contextlib
import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from tempfile import gettempdir

import numpy as np

from graphfeed._runtime.progress_bar import progress_bar
from graphfeed._util.aliases import Array
from graphfeed.errors import GraphfeedWarning, PlanError
from graphfeed.features.work import Work
from graphfeed.planning import kept
from graphfeed.planning.choice import RUN_BYTES, Batches, Budgets, Choice, Chooser
from graphfeed.planning.moving import in_order
from graphfeed.planning.packs import Run, writing
from graphfeed.planning.planned_feature import Feature
from graphfeed.planning.report import FeatureReport, PlanReport
from graphfeed.planning.row_cache import key_of
from graphfeed.planning.survey import Usage, distinct_rows
from graphfeed.planning.windows import Windows

_ROWS_AT_ONCE = 1 << 17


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
        self.features, self._batches, self.budgets = features, batches, budgets
        self._progress = progress
        self.directory = os.path.join(directory, kept.FOLDER) if directory else gettempdir()
        self.volumes: dict[Feature, kept.Volume] = {}
        #: The latest pass's, whose space the next one takes over.
        self.windows: Windows | None = None
        self._reused = False
        if directory and budgets.disk:
            with writing(directory):
                os.makedirs(self.directory, exist_ok=True)
        self.choice, steps = self._choose()
        if self.choice.packed:
            with kept.sole_use(self.directory) if directory else contextlib.nullcontext():
                self._prepare_disk(rebuild)
        for feature in features:
            self._load_cache(feature)
        self.report = self._report(steps, time.perf_counter() - began)

    def release(self) -> None:
        for volume in self.volumes.values():
            volume.release()

    def _choose(self) -> tuple[Choice, int]:
        batches, usages = self._batches, {f: Usage(f.reader.rows) for f in self.features}
        with progress_bar("Reading ids", batches.surveyed, self._progress) as advance:
            for batch in batches.survey():
                for feature, usage in usages.items():
                    usage.add(batch[feature])
                advance(1)
        if not (seen := usages[self.features[0]].batches):
            raise PlanError("there is nothing to plan for: the loader has no batches")
        steps = seen if batches.steps is None else batches.steps
        self._digests = {feature: usage.digest for feature, usage in usages.items()}
        return Chooser(usages, batches, steps, self.budgets).choose(), steps

    def _prepare_disk(self, rebuild: bool) -> None:
        choice, budgets, new = self.choice, self.budgets, {}
        named = budgets.shared and all(feature.identity for feature in choice.packed)
        by_name: dict[object, kept.Volume] = {}  # one storage may be attached twice
        for feature in choice.sizes:
            name = kept.name_of(feature, self._digests[feature], choice.block) if named else None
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
                others = kept.make_room(self.directory, total, budgets.disk, replaced, {*by_name})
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
            volume.create()
            try:
                self._pack(feature, volume)
            except BaseException:
                volume.discard()
                raise

    def _pack(self, feature: Feature, volume: kept.Volume) -> None:
        """The caches are still empty, so their memory holds ids, which saves scans."""
        work, batches, digest = Work(self.budgets.buffers), self._batches, self._digests[feature]
        memory, id_type = self.budgets.memory - work.memory, feature.cache.id_type
        runs: list[tuple[Run, int, int]] = []
        rows, used = np.empty(memory // id_type.itemsize, id_type), 0

        def scan(rows: Array) -> None:
            if volume.size > self.choice.sizes[feature]:
                raise ids_change(feature, "the batches ask")
            volume.reserve()
            label = f"Packing {feature.name}"
            with progress_bar(label, feature.reader.rows, self._progress) as advance:
                volume.packs.write(feature, rows, runs, lambda r, n: r.offsets[n], work, advance)
            runs.clear()

        def wanted(advance: Callable[[int], None]) -> Iterator[Array]:
            nonlocal digest
            yield feature.cache.rows()
            for batch in batches.survey():
                digest -= key_of(distinct_rows(batch[feature], feature.reader.rows))
                yield feature.cache.split(batch[feature]).missing
                advance(1)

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
        rows, data, work = feature.cache.rows(), feature.cache.data, Work(self.budgets.buffers)
        if not len(rows):
            return
        reader, volume = feature.reader, self.volumes.get(feature)
        chunks = [slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(rows), _ROWS_AT_ONCE)]
        costs = (reader.estimate(rows[chunk], work.memory).cost for chunk in chunks)
        with progress_bar(f"Loading {feature.name}", len(rows), self._progress) as advance:
            if volume is not None:
                volume.packs.read(feature, volume.runs[key_of(rows)], rows, in_order(data), work)
                advance(len(rows))
            elif sum(costs) < reader.whole.cost:
                for chunk in chunks:
                    reader.read(rows[chunk], in_order(data[chunk]), work)
                    advance(len(data[chunk]))
            else:
                low = 0
                for first, piece in reader.scan(work):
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
            method, read, packs = "direct" if missing else "memory", steps * direct.size, 0.0
            if feature in choice.packed:
                scans = math.ceil(steps / shape.batches) if shape else 0
                method = "windows" if shape else "kept"
                read, packs = scans * feature.reader.whole.size, steps * missing * feature.width
            rate = 1 - missing / used if used else 1.0
            reports.append(
                FeatureReport(feature.name, method, feature.cache.size, rate, int(read), int(packs))
            )
        cached = sum(feature.cache.data.nbytes for feature in self.features)
        kept_bytes = sum(volume.size for volume in set(self.volumes.values()))
        return PlanReport(
            tuple(reports),
            memory_bytes=cached + self.budgets.buffers + choice.window_memory,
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
