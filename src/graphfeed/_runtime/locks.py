"""A lock that survives a fork and pickling."""

import os
import threading


class ForkSafeLock:
    """A re-entrant lock that a forked child finds open, whichever thread held it."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def __call__(self) -> threading.RLock:
        return self._by_process.setdefault(os.getpid(), threading.RLock())

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()
