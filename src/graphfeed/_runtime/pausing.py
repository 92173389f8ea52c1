"""Many calls that pause where they need something from a file, so that one sweep serves them all.

A call pauses by raising, and goes on by being made again: what it asked for before is then at hand.
A paused call therefore holds nothing but its requests, and these can be dropped at any time. The
repeats cost little where each step is several times the one before, as the hops of a sample are.
"""

import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, Generic, Protocol, TypeVar

from graphfeed._runtime.parallel import on_threads, thread_count

_T = TypeVar("_T")

LEAST_MEMORY = 16 << 20
#: The shares of the memory for requests and for a sweep's buffers. The rest is for running calls.
_HELD, _BUFFERS = 0.7, 0.1
_CALL_BYTES = 4096  # Python's objects
_SLACK = 0.95  # calls differ a little in size

_running = threading.local()


class Paused(BaseException):
    """No error, so `except Exception` lets it pass."""


class Request(Protocol):
    nbytes: int

    @staticmethod
    def serve(requests: list[Any]) -> None:
        """Answer requests that have one source."""


class Attempts(Generic[_T]):
    """One call, with what it has asked for so far."""

    def __init__(self, call: Callable[[], _T], buffer_bytes: int) -> None:
        self._call = call
        #: What a sweep may take to serve its requests.
        self.buffer_bytes = buffer_bytes
        #: For each pause, the requests, by their source and their number among that source's.
        self.steps: list[dict[tuple[object, int], Request]] = []
        self.is_waiting = False
        self.result: list[_T] = []
        self.nbytes = 0

    def ask(self, source: object, make: Callable[[], Request]) -> Any:
        """The next request to `source`, once it is answered. Until then, this raises `Paused`."""
        key = source, self._asked[source]
        self._asked[source] += 1
        for step in self.steps:
            if key in step:
                return step[key]
        self._new[key] = make()
        raise Paused

    def attempt(self) -> None:
        self._asked, self._new = Counter[object](), dict[tuple[object, int], Request]()
        outer, _running.call = running_call(), self
        try:
            self.result, self.steps = [self._call()], []
        except Paused:
            self.steps.append(self._new)
            self.is_waiting = True
        finally:
            _running.call, self._new = outer, {}


def running_call() -> Attempts[Any] | None:
    """The call that this thread is making, if it may pause."""
    return getattr(_running, "call", None)


def swept(
    calls: Iterable[Callable[[], _T]], memory: int, size_of: Callable[[_T], int]
) -> Generator[_T, None, None]:
    """The calls' results, in order. `size_of` gives the bytes of one that must wait its turn."""
    memory = max(memory, LEAST_MEMORY)
    fresh = (Attempts(call, int(memory * _BUFFERS)) for call in calls)
    line = _Line(fresh, int(memory * _HELD), size_of)
    while True:
        yield from line.advance()
        if line.is_done:
            return
        _sweep(line.calls)


def _sweep(calls: Iterable[Attempts[Any]]) -> None:
    by_source: dict[object, list[Request]] = {}
    for call in calls:
        for (source, _), request in call.steps[-1].items() if call.is_waiting else ():
            by_source.setdefault(source, []).append(request)
        call.is_waiting = False
    for requests in by_source.values():
        requests[0].serve(requests)


class _Line(Generic[_T]):
    """The calls under way, oldest first, in groups that are each a step behind the one before.

    One sweep thus serves the last step of one group and the earlier steps of the next groups. The
    groups are as large as fits `room`, going by what each step has taken so far.
    """

    def __init__(
        self, fresh: Iterator[Attempts[_T]], room: int, size_of: Callable[[_T], int]
    ) -> None:
        self.calls: list[Attempts[_T]] = []
        self._fresh, self._has_more = fresh, True
        self._room, self._size_of, self._held = room, size_of, 0
        #: Those that this round has yet to come to, and behind them those that were put back.
        self._behind, self._put_back = deque[Attempts[_T]](), deque[Attempts[_T]]()
        #: For each call that a thread has now, whether it is expected to stay in the line.
        self._staying = deque[bool]()
        #: For each step, the bytes of all the calls that have paused there, and their number.
        self._bytes, self._counts = Counter[int](), Counter[int]()

    @property
    def is_done(self) -> bool:
        return not (self.calls or self._put_back or self._has_more)

    def advance(self) -> Iterator[_T]:
        """Take each call a step further if there is room, and yield the results that are due."""
        self._behind.extend(self.calls)
        self.calls, threads = [], thread_count(None)
        with closing(on_threads(_take_turn, self._turns(), threads, 2 * threads)) as taken:
            for call in taken:
                self._staying.popleft()
                self._count(call)
                if call.is_waiting:
                    self._bytes[len(call.steps)] += call.nbytes
                    self._counts[len(call.steps)] += 1
                if call.result and not self.calls:
                    self._held -= call.nbytes
                    yield call.result.pop()
                else:
                    self.calls.append(call)
                while self._held > self._room and self._behind:
                    self._drop_last()
        while self._behind:
            self._drop_last()

    def _turns(self) -> Iterator[tuple[Attempts[_T], bool]]:
        """Each call, and whether to attempt it."""
        while not self.calls or self._held <= self._room:
            steps = len(self._counts)
            total = sum(self._bytes[step] / count for step, count in self._counts.items())
            place = len(self.calls) + sum(self._staying)
            ahead = place // max(1, int(_SLACK * self._room / max(total, 1)))
            if ahead >= max(steps, 1):
                return
            queue = self._behind or self._put_back
            if (call := queue.popleft() if queue else next(self._fresh, None)) is None:
                self._has_more = False
                return
            if ahead:
                del call.steps[steps - ahead :]
            self._staying.append(len(call.steps) < steps)
            yield call, not call.result and (not ahead or len(call.steps) < steps - ahead)

    def _count(self, call: Attempts[_T]) -> None:
        size = sum(each.nbytes for step in call.steps for each in step.values())
        size += _CALL_BYTES + sum(map(self._size_of, call.result))
        self._held, call.nbytes = self._held + size - call.nbytes, size

    def _drop_last(self) -> None:
        call = self._behind.pop()
        self._held -= call.nbytes
        call.steps, call.result, call.nbytes = [], [], 0
        self._put_back.appendleft(call)


def _take_turn(turn: tuple[Attempts[_T], bool]) -> Attempts[_T]:
    call, is_due = turn
    if is_due:
        call.attempt()
    return call
