"""What every planned read or write is given: memory for buffers, a tally, and a way to stop it."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from graphfeed._runtime.executor import CancelledError
from graphfeed._runtime.parallel import run_together
from graphfeed._runtime.pool import empty_array
from graphfeed._util.aliases import Array
from graphfeed.io.direct import PAGE, on_a_page, padded

_Task = TypeVar("_Task")

#: Takes the wanted rows numbered `low` to `high`: some bytes, and where each row starts in them.
Sink = Callable[[int, int, Array, Array], None]


def least_buffer(width: int) -> int:
    """Enough for one row, wherever it lies in its pages."""
    return padded(width) + 2 * PAGE


class Tally:
    """Bytes read from storages and from packs, by any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._storage = self._packs = 0

    def add(self, storage: int = 0, packs: int = 0) -> None:
        with self._lock:
            self._storage += storage
            self._packs += packs

    def take(self) -> tuple[int, int]:
        """Both counts since the last call."""
        with self._lock:
            counts, self._storage, self._packs = (self._storage, self._packs), 0, 0
        return counts


@dataclass
class Work:
    memory: int
    tally: Tally = field(default_factory=Tally)
    stopped: Callable[[], bool] = bool

    def check(self) -> None:
        if self.stopped():
            raise CancelledError("the pass was cancelled")

    def share(
        self, call: Callable[[_Task, Array], None], tasks: Sequence[_Task], threads: int, size: int
    ) -> None:
        """`call(task, buffer)` for every task, on `threads` that each have a buffer of `size`."""
        threads, size = min(threads, len(tasks)), padded(size)
        if not threads:
            return
        space = on_a_page(empty_array((threads * size + PAGE,), np.uint8), threads * size)
        buffers, rest = list(space.reshape(threads, size)), iter(tasks)

        def serve() -> None:
            buffer = buffers.pop()
            try:
                for task in rest:
                    self.check()
                    call(task, buffer)
            finally:
                list(rest)  # after a failure, the other threads have nothing left to do

        run_together(serve, threads)
