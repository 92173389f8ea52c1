"""Threads that never hold up the end of the program.

They are daemons, so a storage that blocks cannot block exit. A daemon that is inside PyTorch when
the interpreter goes down aborts the process, though, so an exit hook first cancels them and waits
a moment.
"""

import atexit
import contextlib
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from queue import Empty, SimpleQueue
from typing import TypeVar

_T = TypeVar("_T")

MOST_THREADS = 8  # a few cores saturate the memory bus; the rest are better left to the model
EXIT_WAIT = 1.0
SIGNAL_WAIT = 0.1  # seconds between two looks for Ctrl-C

_running: "weakref.WeakKeyDictionary[threading.Thread, Callable[[], None] | None]"
_running = weakref.WeakKeyDictionary()


class ForkSafeLock:
    """A re-entrant lock that a forked child finds open, whichever thread held it."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def __call__(self) -> threading.RLock:
        return self._by_process.setdefault(os.getpid(), threading.RLock())

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


def thread_count(most: int | None = MOST_THREADS) -> int:
    """How many threads one piece of work may use: a thread per core, up to `most`."""
    setting = os.environ.get("GRAPHFEED_THREADS")
    if setting:
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"GRAPHFEED_THREADS must be a positive number, but is {setting!r}")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, most or cores or 1)


def start(
    name: str, target: Callable[[], None], cancel: Callable[[], None] | None = None
) -> threading.Thread:
    """Run `target` on a new thread. `cancel` asks it to end, and is called at exit."""

    def run() -> None:
        try:
            target()
        finally:
            _running.pop(thread, None)

    thread = threading.Thread(target=run, name=f"graphfeed-{name}", daemon=True)
    _running[thread] = cancel
    thread.start()
    return thread


def join(threads: Iterable[threading.Thread], seconds: float) -> None:
    """Wait for `threads`, for `seconds` in all."""
    deadline = time.monotonic() + seconds
    for thread in threads:
        if thread is not threading.current_thread() and thread.is_alive():
            thread.join(max(0.0, deadline - time.monotonic()))


def take(queue: "SimpleQueue[_T]", seconds: float = math.inf) -> _T:
    """`queue.get(timeout=seconds)`, for a thread that must notice Ctrl-C.

    A signal does not end a wait if it arrives just before it, or at another thread.
    """
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > SIGNAL_WAIT:
        with contextlib.suppress(Empty):
            return queue.get(timeout=SIGNAL_WAIT)
    return queue.get(timeout=max(0.0, left))


@atexit.register
def _stop_all() -> None:
    threads = [thread for ref in _running.keyrefs() if (thread := ref()) is not None]
    for thread in threads:
        if cancel := _running.get(thread):
            cancel()
    join(threads, EXIT_WAIT)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)
