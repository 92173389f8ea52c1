"""A map whose calls run ahead of its consumer, on threads, and whose results keep their order."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from queue import SimpleQueue
from typing import Any, TypeVar

from graphfeed.core import threads

_T = TypeVar("_T")

WORTH_THREADS = 0.002  # seconds. A shorter call is mostly Python, and threads would only contend
STOP_WAIT = 1.0


def map_ahead(
    function: Callable[[Any], _T], items: Iterable[Any], extra: int = 0
) -> Generator[_T, None, None]:
    """`map(function, items)` on all cores, holding two results a thread, and `extra` more."""
    rest, count = iter(items), threads.thread_count(None)
    for item in rest:
        start = time.perf_counter()
        result = function(item)
        slow = time.perf_counter() - start >= WORTH_THREADS
        yield result
        del result
        if slow and count > 1:
            yield from on_threads(function, rest, count, 2 * count + extra)


def on_threads(
    function: Callable[[Any], _T], items: Iterable[Any], count: int, window: int | None = None
) -> Generator[_T, None, None]:
    """The same on `count` threads, with at most `window` results under way: by default, `count`."""
    if count <= 1:
        yield from map(function, items)
        return
    items, window = iter(items), window or count
    calls: SimpleQueue[Any] = SimpleQueue()
    outcomes: deque[SimpleQueue[Any]] = deque()
    cancelled = False

    def cancel() -> None:
        nonlocal cancelled
        cancelled = True
        calls.put(None)

    def serve() -> None:
        while (call := calls.get()) and not cancelled:
            try:
                call[1].put((function(call[0]), None))
            except BaseException as error:
                call[1].put((None, error))
            del call
        calls.put(None)  # for the other threads

    helpers = [threads.start("ahead", serve, cancel) for _ in range(count)]
    try:
        while True:
            for item in itertools.islice(items, window - len(outcomes)):
                outcomes.append(SimpleQueue())
                calls.put((item, outcomes[-1]))
            if not outcomes:
                return
            result, error = threads.take(outcomes.popleft())
            if error is not None:
                raise error
            yield result
            del result
    finally:
        cancel()
        threads.join(helpers, STOP_WAIT)
