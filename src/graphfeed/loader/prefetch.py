"""Working ahead of the consumer: one thread reads samples, and another finishes batches.

The consumer asks for one more batch each time that it takes one, so `depth` are under way. That
alone bounds the memory in flight. Results and errors come in the order of asking, so an error
arrives after the batches before it.
"""

import math
import time
from collections import deque
from contextlib import closing
from functools import partial

from graphfeed._runtime import openmp
from graphfeed._runtime.executor import Call, CancelledError, Executor, OverdueError, shut_down
from graphfeed._runtime.parallel import keeping_helpers
from graphfeed.errors import LoaderTimeoutError
from graphfeed.loader.batch_reader import Samples
from graphfeed.loader.fetch import Fetcher, Pending, Ready

STARVED = 3  # waits in a row by the consumer, which show that the loader is the bottleneck
LONG_WAIT = 0.002  # seconds; a shorter one would not repay waking the model's threads again


class Prefetcher:
    """With a `depth` of 0 nothing runs ahead, and `get` does the work itself."""

    def __init__(self, samples: Samples, fetcher: Fetcher, depth: int, first: int) -> None:
        self._samples, self._fetcher, self._depth, self._number = samples, fetcher, depth, first
        self._may_rest = openmp.enabled()
        self._may_declare = self._may_rest and depth > 0
        self._cancelled, self._waits, self._last_wait = False, 0, 0.0
        self._ahead: deque[Call[Ready | None]] = deque()
        self._reader = Executor("read", 0, partial(closing, samples))
        self._joiner = Executor("join", 0, keeping_helpers, self.cancel)
        try:
            for executor in (self._reader, self._joiner):
                executor.grow(min(1, depth))
            self._ahead.extend(self._ask() for _ in range(depth))
        except BaseException:  # such as Ctrl-C; nobody else could end the threads
            self.cancel()
            raise

    def get(self, timeout: float) -> Ready | None:
        """The next batch, or None after the last."""
        ahead = self._ahead
        if self._cancelled:
            return None
        self._waits = 0 if ahead and ahead[0].done() else self._waits + 1
        if self._may_rest and self._waits >= STARVED and self._last_wait > LONG_WAIT:
            openmp.rest()
        start = time.monotonic()
        try:
            batch = (ahead[0] if ahead else self._ask()).result(start + (timeout or math.inf))
        except OverdueError:
            culprit = self._fetcher.waiting_for or "the dataset"
            raise LoaderTimeoutError(
                f"the loader timed out after {timeout:g} seconds, waiting for {culprit}"
            ) from None
        except CancelledError:
            if self._cancelled:
                return None
            raise
        self._last_wait = time.monotonic() - start
        if ahead:
            ahead.append(self._ask())
            ahead.popleft()
        return batch

    def cancel(self) -> None:
        """Ask the threads to end. It never waits, so a finalizer may call it."""
        self._cancelled = True
        for call in list(self._ahead):
            call.cancel()
        self._reader.cancel()
        self._joiner.cancel()
        self._fetcher.cancel()

    def close(self, wait: float) -> None:
        self.cancel()
        shut_down([self._reader, self._joiner, *self._fetcher.executors], wait)
        if not self._depth:
            self._samples.close()
        self._ahead = deque()  # lets go of finished batches

    def _ask(self) -> Call[Ready | None]:
        return self._joiner.submit(self._finish, self._reader.submit(self._read))

    def _read(self) -> Pending | None:
        for sample, cost in self._samples:
            self._number += 1
            return self._fetcher.begin(sample, self._number - 1, cost)
        return None

    def _finish(self, reading: Call[Pending | None]) -> Ready | None:
        if (pending := reading.result()) is None or self._cancelled:
            return None
        # It slows the model's own operations a little, so only if the model waits anyway.
        if self._may_declare and self._waits >= STARVED:
            self._may_declare = False
            openmp.declare(len(self._reader.threads + self._joiner.threads))
        return self._fetcher.finish(pending)
