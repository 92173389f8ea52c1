"""Threads that help with one large piece of work, such as a gather."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from graphfeed.core import threads

_kept = threading.local()


class _Helpers:
    """They serve one thread, a piece of work at a time."""

    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._done: SimpleQueue[None] = SimpleQueue()

    def run(self, work: Callable[[], None], helpers: int) -> None:
        errors: list[BaseException] = []

        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                errors.append(error)

        while len(self._threads) < helpers:
            self._threads.append(threads.start("helper", self._serve))
        for _ in range(helpers):
            self._jobs.put(guarded)
        try:
            work()
        finally:
            for _ in range(helpers):
                self._done.get()
        if errors:
            raise errors[0]

    def dismiss(self) -> None:
        self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # or what it works on would stay in memory until the next
            self._done.put(None)
        self._jobs.put(None)  # for the others, even one that Ctrl-C kept out of `_threads`


@contextmanager
def keeping_helpers() -> Iterator[None]:
    """Meanwhile, this thread's calls of `run_together` share their helpers.

    Starting a thread waits for it to get a core and the GIL, and so for a busy consumer.
    """
    helpers = _kept.helpers = _Helpers()
    try:
        yield
    finally:
        _kept.helpers = None
        helpers.dismiss()


def run_together(work: Callable[[], None], count: int) -> None:
    """Call `work` once on this thread and `count - 1` times on others, and wait for them all.

    The calls must not wait for each other to end: a helper that is done may take another.
    """
    helpers = getattr(_kept, "helpers", None)
    if helpers is None:
        with keeping_helpers():
            return run_together(work, count)
    _kept.helpers = None  # they are busy, if `work` itself should want help
    try:
        helpers.run(work, count - 1)
    finally:
        _kept.helpers = helpers
