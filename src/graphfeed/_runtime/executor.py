"""The executor, which starts every thread of graphfeed's.

The standard library's would make the program's exit wait for a storage that blocks, so these
threads are daemons. A daemon that is inside PyTorch when the interpreter goes down aborts the
process, though, so an exit hook first cancels them and waits a moment.
"""

import atexit
import contextlib
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from graphfeed.errors import GraphfeedError

_T = TypeVar("_T")

EXIT_WAIT = 1.0
SIGNAL_WAIT = 0.1  # seconds between two looks for Ctrl-C

_running: dict[threading.Thread, "Executor"] = {}


class CancelledError(GraphfeedError):
    """The work was stopped before it had a result."""


class OverdueError(Exception):
    """A call had no result by the deadline. It differs from any error that the call can raise."""


class Call(Generic[_T]):
    """One call's outcome, which can be taken once. After that it holds no memory."""

    def __init__(self, function: Callable[[], _T]) -> None:
        self._functions = [function]
        self._outcome: SimpleQueue[tuple[_T] | BaseException] = SimpleQueue()

    def run(self) -> None:
        try:
            # No local names: they would keep a batch's buffers until this thread next runs.
            self._outcome.put((self._functions.pop()(),))
        except BaseException as error:
            self._outcome.put(error)

    def cancel(self) -> None:
        """Release whoever waits for the result. A call that is under way goes on."""
        self._outcome.put(CancelledError("the pass was cancelled"))

    def done(self) -> bool:
        return not self._outcome.empty()

    def result(self, deadline: float = math.inf) -> _T:
        """Return or raise as the call did. `deadline` is on the clock of `time.monotonic`."""
        outcome = None
        while outcome is None:
            # In slices, since a signal does not end a wait if it arrives at another thread.
            left = deadline - time.monotonic()
            try:
                outcome = self._outcome.get(timeout=max(0.0, min(left, SIGNAL_WAIT)))
            except Empty:
                if left <= SIGNAL_WAIT:
                    raise OverdueError from None
        if isinstance(outcome, tuple):
            return outcome[0]
        try:
            raise outcome
        finally:
            del outcome  # the traceback holds this frame, which must not hold the error


class Executor:
    """Threads that take calls in the order of their submission, until `cancel`.

    Without threads, `submit` makes the call itself. Each thread lives inside `context()`.
    `on_cancel` tells calls that are under way to stop, and must not wait for them.
    """

    def __init__(
        self,
        name: str,
        threads: int,
        context: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext,
        on_cancel: Callable[[], None] | None = None,
    ) -> None:
        self.threads: list[threading.Thread] = []
        self._name, self._context, self._on_cancel = name, context, on_cancel
        self._calls: SimpleQueue[Call[Any] | None] = SimpleQueue()
        self._cancelled, self._gpu = False, _current_gpu()
        self.grow(threads)

    def grow(self, threads: int) -> None:
        """Start threads until there are this many."""
        try:
            while len(self.threads) < threads:
                thread = threading.Thread(None, self._serve, f"graphfeed-{self._name}", daemon=True)
                self.threads.append(thread)
                _running[thread] = self
                thread.start()
        except BaseException:  # such as Ctrl-C; nobody else could end the threads
            self.cancel()
            raise

    def submit(self, function: Callable[..., _T], *arguments: object) -> Call[_T]:
        call = Call(partial(function, *arguments))
        if not self.threads:
            call.run()
            return call
        self._calls.put(call)
        if self._cancelled:  # the threads may have ended already
            self.cancel()
        return call

    def cancel(self) -> None:
        """Drop the waiting calls and end the threads. It never waits, so a finalizer may use it."""
        self._cancelled = True
        with contextlib.suppress(Empty):
            while True:
                if call := self._calls.get_nowait():
                    call.cancel()
        self._calls.put(None)
        on_cancel, self._on_cancel = self._on_cancel, None
        if on_cancel:
            on_cancel()

    def _serve(self) -> None:
        try:
            if self._gpu:
                sys.modules["torch"].cuda.set_device(self._gpu)
            with self._context():
                while call := self._calls.get():
                    call.run()
                    del call  # or a result that nobody took would stay in memory
                self._calls.put(None)  # for the other threads
        finally:
            _running.pop(threading.current_thread(), None)


def _current_gpu() -> int:
    """A new thread would start on GPU 0, where every rank of a job would then open a context."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return int(cuda.current_device()) if cuda and cuda.is_initialized() else 0


def shut_down(executors: Iterable[Executor], seconds: float) -> None:
    """Cancel them, and wait for their threads for `seconds` in all."""
    executors, deadline = list(executors), time.monotonic() + seconds
    for executor in executors:
        executor.cancel()
    for thread in (thread for executor in executors for thread in executor.threads):
        if thread is not threading.current_thread() and thread.is_alive():
            thread.join(max(0.0, min(deadline - time.monotonic(), threading.TIMEOUT_MAX)))


atexit.register(lambda: shut_down(_running.values(), EXIT_WAIT))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)
