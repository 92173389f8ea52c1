"""Runs: the rows that one batch misses, in order, in checksummed blocks of a local file.

A run is known by the hash of its rows' numbers. A batch looks for the run of the rows that it
really asks for, so a plan that has gone wrong can cost time or raise, but cannot give a wrong row.
"""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import xxhash

from graphfeed._runtime.kernel import copy_bytes, kernel, prefetch
from graphfeed._runtime.parallel import on_threads
from graphfeed._util.aliases import Array
from graphfeed.errors import FeatureError, GraphfeedWarning, PlanError
from graphfeed.features.work import Sink, Work
from graphfeed.io.direct import DirectFile, padded, page_buffers
from graphfeed.io.workspace import DISK_FULL
from graphfeed.planning.moving import in_order
from graphfeed.planning.planned_feature import Feature

READERS, WRITERS = 6, 4
SPARE_BLOCKS = 16  # runs fill their blocks at about the same time, so writes come in bursts


class Run(NamedTuple):
    key: int
    #: Each block's place in the file, and its checksum.
    offsets: Array
    sums: Array


def blocks_for(rows: int, width: int, block: int) -> int:
    """A block holds whole rows."""
    return -(-rows // (block // width))


@kernel
def _deal(
    piece: int,
    first: int,
    last: int,
    width: int,
    rows: Array,
    state: Array,
    per_block: int,
    run: int,
) -> int:
    """Copy rows `first` to `last` to each run from `run` on. Stop at one whose block is ready.

    A run's `state` is its next place in `rows`, its end there, its buffer, and the rows in that.
    """
    table = piece - first * width
    while run < len(state):
        i, end, buffer, held = state[run, 0], state[run, 1], state[run, 2], state[run, 3]
        while i < end and first <= rows[i] < last and held < per_block:
            if i + 4 < end:
                for line in range(0, min(width, 512), 64):
                    prefetch(table + rows[i + 4] * width + line)
            copy_bytes(buffer + held * width, table + rows[i] * width, width)
            i, held = i + 1, held + 1
        state[run, 0], state[run, 3] = i, held
        if held == per_block or (held and i == end):
            return run
        run += 1
    return -1


class PackFile:
    def __init__(self, file: DirectFile, block: int, shown: str) -> None:
        self.file, self.block, self.shown = file, block, shown
        #: Once its owner gives up the space, a block that fails its check is not damage to mend.
        self.in_use = True

    def write(
        self,
        feature: Feature,
        rows: Array,
        runs: list[tuple[Run, int, int]],
        place: Callable[[Run, int], int],
        work: Work,
        advance: Callable[[int], None] = lambda rows: None,
    ) -> None:
        """Scan the feature's storage once, and deal out each run's stretch of `rows`.

        `place(run, number)` says where a block goes, and may wait for room. This takes a block of
        memory for each run, beyond `work`'s.
        """
        width, per_block = feature.width, self.block // feature.width
        spares = max(1, min(SPARE_BLOCKS, work.memory // 2 // self.block))
        free = list(page_buffers(len(runs) + spares, self.block))
        filling, done = [free.pop() for _ in runs], [0] * len(runs)
        state = np.array(
            [(low, high, b.ctypes.data, 0) for (_, low, high), b in zip(runs, filling, strict=True)]
        )
        pieces = feature.reader.scan(dataclasses.replace(work, memory=work.memory // 2))

        def ready() -> Iterator[tuple[Run, int, Array, int]]:
            for first, piece in pieces:
                span, i = (piece.ctypes.data, first, first + len(piece) // width), 0
                while (i := _deal(*span, width, rows, state, per_block, i)) >= 0:
                    run, full, size = runs[i][0], filling[i], int(state[i, 3]) * width
                    run.offsets[done[i]] = place(run, done[i])
                    filling[i], done[i] = free.pop(), done[i] + 1
                    state[i, 2:] = filling[i].ctypes.data, 0
                    yield run, done[i] - 1, full, size
                advance(len(piece) // width)

        def write(task: tuple[Run, int, Array, int]) -> Array:
            run, number, buffer, size = task
            run.sums[number] = _checksum(buffer[:size])
            with writing(self.shown):
                self.file.write(int(run.offsets[number]), buffer[: padded(size)])
            return buffer

        written = on_threads(write, ready(), min(WRITERS, spares), spares)
        with contextlib.closing(pieces), contextlib.closing(written):
            for buffer in written:
                free.append(buffer)
        feature.check()  # afterwards: a file that is still the same was the same throughout

    def read(self, feature: Feature, run: Run, rows: Array, sink: Sink, work: Work) -> None:
        """Hand `sink` the run of `rows`. A block that fails its check is read from the storage."""
        per_block, damaged = self.block // feature.width, []

        def read(number: int, buffer: Array) -> None:
            low, high = number * per_block, min(len(rows), (number + 1) * per_block)
            size = (high - low) * feature.width
            try:
                count = self.file.read(int(run.offsets[number]), buffer[: padded(size)])
            except OSError:
                count = 0
            work.tally.add(packs=count)
            if count >= size and _checksum(buffer[:size]) == run.sums[number]:
                sink(low, high, buffer[:size], np.arange(0, size, feature.width))
            else:
                damaged.append((number, low, high))

        threads = max(1, min(READERS, work.memory // self.block))
        work.share(read, range(len(run.offsets)), threads, self.block)
        for number, low, high in damaged:
            buffer = self._remake(feature, rows[low:high], run.sums[number], work)
            sink(low, high, buffer, np.arange(high - low) * feature.width)
            if self.in_use:
                with contextlib.suppress(OSError):
                    self.file.write(int(run.offsets[number]), buffer)
        if damaged and self.in_use:
            warnings.warn(
                f"a pack of {feature.name} in {self.shown!r} was damaged, and has been rebuilt "
                "from its storage",
                GraphfeedWarning,
                stacklevel=1,
            )

    def _remake(self, feature: Feature, rows: Array, checksum: int, work: Work) -> Array:
        size = len(rows) * feature.width
        buffer: Array = page_buffers(1, size)[0]
        feature.reader.read(rows, in_order(buffer[:size].reshape(len(rows), -1)), work)
        feature.check()
        if _checksum(buffer[:size]) != checksum:
            raise FeatureError(f"the rows of {feature.name} have changed since they were packed")
        return buffer


def empty_run(key: int, blocks: int) -> Run:
    return Run(key, np.full(blocks, -1, np.int64), np.zeros(blocks, np.uint64))


@contextlib.contextmanager
def writing(directory: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in DISK_FULL
        advice = " Free some space, lower disk=, or choose another directory=." * full
        raise PlanError(
            f"packs cannot be written in {directory!r}: {error.strerror or error}.{advice}"
        ) from None


def _checksum(data: Array) -> int:
    hasher = xxhash.xxh3_64()
    hasher.update(data.data)  # unlike the one-shot functions, it lets go of the GIL
    return hasher.intdigest()
