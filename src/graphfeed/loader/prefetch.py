"""The threads that work ahead of the consumer: one reads samples, one finishes batches.

Results and errors travel through the same queues, so an error arrives after the batches before it.
A batch needs a ticket from the moment that it is read until it is handed over, and there are
`depth` tickets. That alone bounds the memory in flight.
"""

import math
import threading
import time
from collections.abc import Generator
from queue import Empty, SimpleQueue
from typing import Any

from graphfeed.core import openmp, threads
from graphfeed.core.errors import LoaderTimeoutError
from graphfeed.core.helpers import keeping_helpers
from graphfeed.loader.fetch import Fetcher, Pending, Ready
from graphfeed.loader.stats import Cost

Samples = Generator[tuple[Any, Cost], None, None]
STARVED = 3  # waits in a row by the consumer, which show that the loader is the bottleneck
LONG_WAIT = 0.002  # seconds; a shorter one would not repay waking the model's threads again


class Prefetcher:
    """With a `depth` of 0 nothing runs ahead, and `get` does the work itself."""

    def __init__(self, samples: Samples, fetcher: Fetcher, depth: int, first: int) -> None:
        self._samples = samples
        self._fetcher = fetcher
        self._number = first
        self._cancelled = False
        self._waits = 0
        self._last_wait = 0.0
        self._tickets: SimpleQueue[None] = SimpleQueue()
        self._pending: SimpleQueue[Pending | BaseException | None] = SimpleQueue()
        self._ready: SimpleQueue[Ready | BaseException | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        for _ in range(depth):
            self._tickets.put(None)
        if depth:
            try:
                self._threads.append(threads.start("read", self._read, self.cancel))
                self._threads.append(threads.start("join", self._finish, self.cancel))
            except BaseException:  # such as Ctrl-C; nobody else could end the threads
                self.cancel()
                raise

    def get(self, timeout: float) -> Ready | None:
        """The next batch, or None after the last."""
        self._waits = self._waits + 1 if self._ready.empty() else 0
        if self._waits >= STARVED and self._last_wait > LONG_WAIT:
            openmp.rest()
        start = time.perf_counter()
        batch = self._take(timeout) if self._threads else self._make()
        self._last_wait = time.perf_counter() - start
        return batch

    def _make(self) -> Ready | None:
        pending = self._begin()
        return pending and self._fetcher.finish(pending)

    def _take(self, timeout: float) -> Ready | None:
        try:
            item = threads.take(self._ready, timeout or math.inf)
        except Empty:
            culprit = self._fetcher.waiting_for or "the dataset"
            raise LoaderTimeoutError(
                f"the loader timed out after {timeout:g} seconds, waiting for {culprit}"
            ) from None
        if isinstance(item, BaseException):
            try:
                raise item
            finally:
                del item  # the traceback holds this frame, which must not hold the error
        self._tickets.put(None)
        return item

    def cancel(self) -> None:
        """Ask the threads to end. It never waits, so a finalizer may call it."""
        self._cancelled = True
        self._tickets.put(None)
        self._pending.put(None)
        self._fetcher.cancel()

    def close(self, wait: float) -> None:
        self.cancel()
        threads.join(self._threads + self._fetcher.threads, wait)
        if not self._threads:
            self._samples.close()
        self._ready = SimpleQueue()  # lets go of finished batches

    def _begin(self) -> Pending | None:
        for sample, cost in self._samples:
            self._number += 1
            return self._fetcher.begin(sample, self._number - 1, cost)
        return None

    def _read(self) -> None:
        try:
            while True:
                self._tickets.get()
                if self._cancelled or (pending := self._begin()) is None:
                    break
                self._pending.put(pending)
                del pending
        except BaseException as error:
            self._pending.put(error)
        finally:
            self._pending.put(None)
            self._samples.close()

    @keeping_helpers()
    def _finish(self) -> None:
        ready = self._ready
        try:
            declared = False
            while (item := self._pending.get()) is not None and not self._cancelled:
                if isinstance(item, BaseException):
                    ready.put(item)
                    break
                # It slows the model's own operations a little, so only if the model waits anyway.
                if self._waits >= STARVED and not declared:
                    openmp.declare(len(self._threads))
                    declared = True
                finished = self._fetcher.finish(item)
                del item  # the consumer may be done with the batch before this thread runs again
                ready.put(finished)
                del finished
        except BaseException as error:
            ready.put(error)
        finally:
            ready.put(None)
