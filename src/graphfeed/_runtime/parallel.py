"""Two ways to divide work among an executor's threads: by item, and all on one piece."""

import itertools
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import torch

from graphfeed._runtime.cores import usable_cores
from graphfeed._runtime.executor import Call, Executor, shut_down

_Item = TypeVar("_Item")
_T = TypeVar("_T")

MOST_THREADS = 8  # a few cores saturate the memory bus; the rest are better left to the model
WORTH_THREADS = 0.002  # seconds. A shorter call is mostly Python, and threads would only contend
STOP_WAIT = 1.0

_kept = threading.local()


def thread_count(most: int | None = MOST_THREADS) -> int:
    """How many threads one piece of work may use: a thread per usable core, up to `most`."""
    setting = os.environ.get("GRAPHFEED_THREADS")
    if setting:
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"GRAPHFEED_THREADS must be a positive number, but is {setting!r}")
        return int(setting)
    cores = usable_cores()
    return min(cores, most or cores)


def on_threads(
    function: Callable[[_Item], _T], items: Iterable[_Item], count: int, window: int | None = None
) -> Generator[_T, None, None]:
    """`map(function, items)` on `count` threads, with `window` results under way, or `count`."""
    if count <= 1:
        yield from map(function, items)
        return
    items, window = iter(items), window or count
    executor, calls = Executor("ahead", count), deque[Call[_T]]()
    try:
        while True:
            for item in itertools.islice(items, window - len(calls)):
                calls.append(executor.submit(function, item))
            if not calls:
                return
            yield calls.popleft().result()
    finally:
        shut_down([executor], STOP_WAIT)


def map_ahead(
    function: Callable[[_Item], _T], items: Iterable[_Item], extra: int = 0
) -> Generator[_T, None, None]:
    """The same on all cores, once a call has proved slow enough to gain from them.

    It holds two results a thread, and `extra` more.
    """
    return _map_once_slow(function, items, time.perf_counter, WORTH_THREADS, 1, (2, extra))


def map_lasting(
    function: Callable[[_Item], _T], items: Iterable[_Item]
) -> Generator[_T, None, None]:
    """The same for a consumer with other work. It holds a result a thread, and one more.

    It waits for two slow calls in a row, since the first may only have warmed things up.
    Threads pay off sooner here, because the calls are not on the consumer's thread anyway.
    """
    return _map_once_slow(function, items, time.thread_time, WORTH_THREADS / 2, 2, (1, 1))


def _map_once_slow(
    function: Callable[[_Item], _T],
    items: Iterable[_Item],
    clock: Callable[[], float],
    seconds: float,
    in_a_row: int,
    held: tuple[int, int],
) -> Generator[_T, None, None]:
    """`held` is the number of results under way for each thread, and the number beyond those."""
    rest, count, slow = iter(items), thread_count(None), 0
    for item in rest:
        start = clock()
        result = function(item)
        slow = slow + 1 if clock() - start >= seconds else 0
        yield result
        del result
        if slow >= in_a_row and count > 1:
            # A new thread would record gradients, whether or not the caller does.
            in_mode = torch.set_grad_enabled(torch.is_grad_enabled())(lambda each: function(each))
            yield from on_threads(in_mode, rest, count, held[0] * count + held[1])


@contextmanager
def keeping_helpers() -> Iterator[None]:
    """Meanwhile, this thread's calls of `run_together` share their helpers.

    Starting a thread waits for it to get a core and the GIL, and so for a busy consumer.
    """
    helpers = _kept.helpers = Executor("helper", 0)
    try:
        yield
    finally:
        _kept.helpers = None
        shut_down([helpers], math.inf)


def run_together(work: Callable[[], None], count: int) -> None:
    """Call `work` once on this thread and `count - 1` times on others, and wait for them all.

    The calls must not wait for each other to end: a helper that is done may take another.
    """
    helpers: Executor | None = getattr(_kept, "helpers", None)
    if count <= 1:
        return work()
    if helpers is None:
        with keeping_helpers():
            return run_together(work, count)
    helpers.grow(count - 1)
    with ExitStack() as at_the_end:
        _kept.helpers = None  # they are busy, if `work` itself should want help
        at_the_end.callback(setattr, _kept, "helpers", helpers)
        for _ in range(count - 1):
            at_the_end.callback(helpers.submit(work).result)
        return work()
