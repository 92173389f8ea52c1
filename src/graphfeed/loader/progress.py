"""Which epoch a loader is in, and how far."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(eq=False)
class Cursor:
    """One pass. Positions count what all ranks together have consumed of the epoch's order."""

    epoch: int
    start: int
    turn: int
    #: The pass that was current before, to fall back on if this one turns out to be a peek.
    previous: "Cursor | None"
    stride: int = 1
    length: int | None = None
    steps: int = 0


class Progress:
    def __init__(self, announce: Callable[[int], None]) -> None:
        self.epoch = 0
        #: How many passes of this epoch, peeks apart, were dropped before their end.
        self.restarts = 0
        self._announce = announce
        self._loaded = (0, 0)
        self._current: Cursor | None = None
        self._turn = 0  # a pass from an earlier turn no longer moves the loader

    @property
    def position(self) -> int:
        if cursor := self._current:
            return cursor.start + cursor.steps * cursor.stride
        return self._start()

    @property
    def resuming(self) -> bool:
        """Whether the next pass starts in the middle of an epoch."""
        return self._start() > 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch, self._current, self.restarts = epoch, None, 0
        self._turn += 1
        self._announce(epoch)

    def load(self, epoch: int, position: int) -> None:
        self._loaded = (epoch, position)
        self.set_epoch(epoch)

    def begin(self) -> Cursor:
        # A consumer that counts its steps takes the last batch, but never sees the end.
        if (last := self._current) and last.steps == last.length and last.steps > 1:
            self.end(last)
        return Cursor(self.epoch, self._start(), self._turn, self._current)

    def step(self, cursor: Cursor) -> None:
        cursor.steps += 1
        if cursor.turn == self._turn:
            self._current = cursor
            if cursor.steps > 1:
                cursor.previous, self._loaded = None, (0, 0)

    def end(self, cursor: Cursor) -> None:
        if cursor.turn == self._turn:
            self._loaded = (0, 0)
            self.set_epoch(self.epoch + 1)

    def abandon(self, cursor: Cursor) -> None:
        """A pass that is dropped after one batch was a peek, and leaves no trace."""
        if self._current is cursor and cursor.steps <= 1:
            self._current = cursor.previous
        elif self._current is cursor:
            self.restarts += 1

    def _start(self) -> int:
        return self._loaded[1] if self._loaded[0] == self.epoch else 0
