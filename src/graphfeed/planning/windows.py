"""Packs for one pass, made a window of batches ahead and dropped after use.

They share one nameless file of equal blocks, which cannot outgrow the budget or outlive the
process. A scan needs blocks only as it goes, and gets those of the window before as training
passes them. So a window can take nearly the whole budget, and still be made in the background.
"""

import heapq
import math
import os
import tempfile
import threading
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from graphfeed._runtime.executor import CancelledError, Executor, shut_down
from graphfeed._util.aliases import Array
from graphfeed.errors import IdError, MissingRowError
from graphfeed.features.work import Work
from graphfeed.io.direct import DirectFile
from graphfeed.planning.packs import PackFile, Run, blocks_for, empty_run, writing
from graphfeed.planning.planned_feature import Feature
from graphfeed.planning.row_cache import key_of

#: For each coming batch, the ids that it asks of each feature.
Accesses = Generator[dict[Feature, Array], None, None]


class Shape(NamedTuple):
    block: int
    blocks: int
    #: The most batches in a window, and the most ids that it may hold.
    batches: int
    ids: int
    #: The packed features, each with the fewest batches for which its scan pays.
    least_batches: dict[Feature, float]


class _Window:
    def __init__(self, shape: Shape) -> None:
        wide = any(feature.cache.id_type.itemsize > 4 for feature in shape.least_batches)
        self._shape, self._blocks, self._used = shape, 0, 0
        self.rows = np.empty(shape.ids, np.int64 if wide else np.uint32)
        self.batches: list[dict[Feature, tuple[Run, int, int]]] = []

    def add(self, missing: dict[Feature, Array]) -> bool:
        """Whether the batch fits. One that no window could hold is added without runs."""
        shape = self._shape
        blocks = {f: blocks_for(len(rows), f.width, shape.block) for f, rows in missing.items()}
        ids = sum(map(len, missing.values()))
        if self._blocks + sum(blocks.values()) > shape.blocks or self._used + ids > shape.ids:
            if self._used:
                return False
            missing = {}
        self.batches.append({})
        for feature, rows in missing.items():
            low, self._used = self._used, self._used + len(rows)
            self.rows[low : self._used] = rows
            self.batches[-1][feature] = empty_run(key_of(rows), blocks[feature]), low, self._used
            self._blocks += blocks[feature]
        return True


class Windows:
    """Batches are numbered from `first`. `after` is a pass whose space this one takes over."""

    def __init__(
        self,
        shape: Shape,
        directory: str,
        accesses: Accesses,
        first: int,
        work: Work,
        after: "Windows | None",
    ) -> None:
        with writing(directory):
            os.makedirs(directory, exist_ok=True)
            file = tempfile.TemporaryFile(buffering=0, dir=directory)  # noqa: SIM115
        self.packs, self._file = PackFile(DirectFile(file), shape.block, directory), file
        self._open = True
        self._shape, self._accesses, self._after = shape, accesses, after
        self._work = Work(work.memory, work.tally, lambda: not self._open)
        self._changed = threading.Condition()
        self._free, self._fresh = list[int](), 0
        self._runs: dict[int, dict[Feature, Run]] = {}
        self._made = self._done = first  # the batches before these are packed, and finished
        self._ended = False
        self._failure: BaseException | None = None
        if after is not None:
            after.close()
        self.executor = Executor("pack", 1, on_cancel=self.close)
        self.executor.submit(self._run)

    def run_of(self, number: int, feature: Feature) -> Run | None:
        """It waits for the batch's window. None if the rows are to be read from the storage."""
        with self._changed:
            self._changed.wait_for(lambda: number < self._made or self._ended or not self._open)
            if number >= self._made and self._failure is not None:
                raise self._failure
            return self._runs.get(number, {}).get(feature) if self._open else None

    def release(self, number: int) -> None:
        with self._changed:
            self._done = number + 1
            self._reclaim(number)

    def close(self) -> None:
        """It never waits. The packing thread gives the space back as it ends."""
        self._open = self.packs.in_use = False
        self.executor.cancel()
        with self._changed:
            self._changed.notify_all()

    def _reclaim(self, number: int) -> None:
        for run in self._runs.pop(number, {}).values():
            for offset in run.offsets.tolist():
                heapq.heappush(self._free, offset)
        self._changed.notify_all()

    def _place(self, run: Run, number: int) -> int:
        with self._changed:
            self._changed.wait_for(
                lambda: self._free or self._fresh < self._shape.blocks or not self._open
            )
            self._work.check()
            if self._free:
                return heapq.heappop(self._free)
            self._fresh += 1
            return (self._fresh - 1) * self._shape.block

    def _run(self) -> None:
        try:
            if self._after is not None:
                shut_down([self._after.executor], math.inf)
                self._after = None
            with closing(self._accesses):
                self._pack_all()
        except CancelledError:
            pass
        except BaseException as error:
            self._failure = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._open)
        self._file.truncate(0)  # a forked worker may hold it open for long

    def _pack_all(self) -> None:
        window = _Window(self._shape)
        while True:
            self._work.check()
            try:
                if (asked := next(self._accesses, None)) is None:
                    break
            except Exception:  # it belongs to this batch, and must not overtake the earlier ones
                self._pack(window)
                raise
            missing = {f: _missing(f, asked[f]) for f in self._shape.least_batches}
            if not window.add(missing):
                window = self._pack(window)
                window.add(missing)
            del asked, missing
            if len(window.batches) == self._shape.batches:
                window = self._pack(window)
        self._pack(window)

    def _pack(self, window: _Window) -> _Window:
        """Returns the next window."""
        packed = []
        for feature, least in self._shape.least_batches.items():
            runs = [batch[feature] for batch in window.batches if feature in batch]
            if len(filled := [each for each in runs if each[1] < each[2]]) >= max(1, least):
                self.packs.write(feature, window.rows, filled, self._place, self._work)
                packed.append(feature)
        with self._changed:
            for batch in window.batches:
                self._runs[self._made] = {f: batch[f][0] for f in packed if f in batch}
                if self._made < self._done:  # it needed nothing, and has gone ahead
                    self._reclaim(self._made)
                self._made += 1
            self._changed.notify_all()
        del window.rows
        return _Window(self._shape)


def _missing(feature: Feature, ids: Array) -> Array:
    try:
        return feature.cache.split(feature.rows_of(ids)).missing
    except (IdError, MissingRowError):  # the batch itself will raise it, in its turn
        return ids[:0]
