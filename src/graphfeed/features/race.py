"""Finds the fastest of several ways to do the same work, by timing them on the work itself."""

from collections.abc import Sequence

import numpy as np

from graphfeed._util.aliases import Array

LAPS = 48  # chunks timed for each way, in one race
LONGEST_REST = 64  # in races' lengths


class Race:
    """Deals out ways to chunks of equal size: in turns during a race, and then the winner's.

    Races recur, ever more rarely, since the first runs on cold memory. A tie goes to the earlier
    way. There is no lock: threads that interleave can spoil only a verdict, and any way is right.
    """

    def __init__(self, ways: Sequence[int]) -> None:
        self.winner = ways[0]
        self._ways = np.array(ways, np.int64)
        self._times: dict[int, list[int]] = {way: [] for way in ways}
        self._turn = 0
        self._rest = 1
        self._resting = 0  # chunks until the next race

    def deal(self, chunks: int) -> Array:
        if self._resting > 0:
            return np.full(chunks, self.winner, np.int64)
        self._turn += chunks
        return self._ways[np.arange(self._turn - chunks, self._turn) % len(self._ways)]

    def report(self, ways: Array, times: Array) -> None:
        """Take the time of each chunk that was done in the way dealt."""
        if self._resting > 0:
            self._resting -= len(ways)
            return
        found = self._times
        for way, laps in found.items():
            laps += times[ways == way].tolist()
        if min(map(len, found.values())) >= LAPS:
            self._times = {way: [] for way in found}
            # The median, since a chunk's time includes any that its thread spent off the core.
            self.winner = min(found, key=lambda way: float(np.median(found[way])))
            self._rest = min(4 * self._rest, LONGEST_REST)
            self._resting = self._rest * sum(map(len, found.values()))
