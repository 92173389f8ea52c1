"""One pass over a loader."""

import time
import warnings
import weakref
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from graphfeed._util.aliases import Sample
from graphfeed.errors import GraphfeedError, GraphfeedWarning
from graphfeed.loader.fetch import Fetcher
from graphfeed.loader.prefetch import Prefetcher
from graphfeed.loader.progress import Cursor, Progress
from graphfeed.loader.stats import LoaderStats

DROP_WAIT = 0.25  # a blocked storage must not hold up a `break`
CLOSE_WAIT = 5.0


class Running(NamedTuple):
    prefetcher: Prefetcher
    fetcher: Fetcher
    cursor: Cursor
    workers: list[BaseProcess]


class LoaderIterator:
    """It starts at the first `next()`. The threads do not refer to it, so dropping it ends them."""

    def __init__(
        self,
        start: Callable[[], Running],
        progress: Progress,
        stats: LoaderStats,
        timeout: float,
        length: Callable[[], int],
    ) -> None:
        self._start, self._length = start, length
        self._progress = progress
        self._stats = stats
        self._timeout = timeout
        self._running: Running | None = None
        self._over: str | None = None
        self._clock = 0.0

    def __iter__(self) -> "LoaderIterator":
        return self

    def __len__(self) -> int:
        """The loader's length, as PyTorch's iterators give it."""
        return self._length()

    def __bool__(self) -> bool:
        return True

    def begin(self) -> Running:
        """Start the threads and any workers, unless they are running."""
        if self._running is None:
            self._clock = time.perf_counter()
            self._running = running = self._start()
            self._on_drop = weakref.finalize(self, _drop, running, self._progress)
            self._on_drop.atexit = False  # the threads' own exit hook does that
        return self._running

    @property
    def _workers(self) -> list[BaseProcess]:
        """PyTorch's name, by which programs find the processes, as to check their affinity."""
        return self.begin().workers

    def __next__(self) -> Sample:
        self._check_open()
        if self._over:
            raise StopIteration
        asked = time.perf_counter()
        running = self.begin()
        try:
            ready = running.prefetcher.get(self._timeout)
            batch = None if ready is None else ready.take()
        except StopIteration as error:  # it must not pass for the end of the epoch
            self._stop("failed", DROP_WAIT)
            raise RuntimeError("a storage raised StopIteration, or the transform did") from error
        except Exception:
            self._stop("failed", DROP_WAIT)
            raise
        except BaseException:
            self._stop("closed", 0)
            raise
        self._check_open()
        if ready is None:
            self._stop("finished", CLOSE_WAIT)
            self._progress.end(running.cursor)
            self._count(asked)
            _warn_of_unused(running)
            raise StopIteration
        self._progress.step(running.cursor)
        self._stats.add(ready.cost)
        self._count(asked)
        return batch

    def close(self) -> None:
        """Stop the pass and its threads. It may be called more than once."""
        if self._running is not None:
            self._stop("closed", CLOSE_WAIT)

    def _check_open(self) -> None:
        if self._over == "closed":
            raise GraphfeedError("the loader was closed during this pass")

    def _stop(self, why: str, wait: float) -> None:
        running, self._running = self._running, None
        if running is not None:
            self._over = why
            self._on_drop.detach()
            running.prefetcher.close(wait)

    def _count(self, asked: float) -> None:
        now = time.perf_counter()
        self._stats.wait_seconds += now - asked
        self._stats.total_seconds += now - self._clock
        self._clock = now


def _drop(running: Running, progress: Progress) -> None:
    progress.abandon(running.cursor)
    running.prefetcher.close(DROP_WAIT)


def _warn_of_unused(running: Running) -> None:
    unused = ", ".join(map(str, running.fetcher.unused))
    if unused and running.cursor.steps and not running.cursor.start:
        warnings.warn(
            f"no batch of this pass used the attached {unused}. Check name and type. "
            "A batch with marks gets only what is marked, and what is attached with on=.",
            GraphfeedWarning,
            stacklevel=3,
        )
