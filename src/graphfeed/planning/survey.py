"""How often the batches use each row."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.planning.row_cache import key_of

_CHUNK = 1 << 20


class Usage:
    """Of one table. A row counts once for each batch that uses it."""

    def __init__(self, rows: int) -> None:
        self.counts = np.zeros(rows, np.uint32)
        self.batches = self.uses = self.largest = 0
        #: A hash of all the batches' rows, whatever their order.
        self.digest = 0

    def grow(self, rows: int) -> None:
        """For a table whose size is learnt from its ids."""
        if rows > len(self.counts):
            self.counts = np.pad(self.counts, (0, rows - len(self.counts)))

    def add(self, ids: Array) -> None:
        """The caller has checked the ids' range."""
        rows = distinct_rows(ids, len(self.counts))
        self.counts[rows] += 1
        self.batches += 1
        self.uses += len(rows)
        self.largest = max(self.largest, len(rows))
        self.digest += key_of(rows)

    @cached_property
    def histogram(self) -> Array:
        """How many rows have each count."""
        histogram = np.zeros(int(self.counts.max(initial=0)) + 1, np.int64)
        for start in range(0, len(self.counts), _CHUNK):
            histogram += np.bincount(self.counts[start : start + _CHUNK], minlength=len(histogram))
        return histogram

    def hits(self, size: int) -> int:
        """The uses that fall on the `size` most used rows."""
        rows = self.histogram[::-1]
        taken = np.clip(size - (np.cumsum(rows) - rows), 0, rows)
        return int(taken @ np.arange(len(rows))[::-1])


def distinct_rows(ids: Array, rows: int) -> Array:
    ordered = ids.astype(np.uint32 if rows <= 1 << 32 else np.int64)
    ordered.sort()
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def share_memory(
    usages: Sequence[Usage], widths: Sequence[int], memory: int, complete: bool
) -> list[int]:
    """How many rows of each table to keep. Unused rows are left out if the counts are `complete`.

    A kept byte saves as many bytes as its row has uses, so the highest counts win, whatever the
    table. But a small table is kept whole first: its last few rows would cost a request each.
    """
    least = int(complete)
    wanted = [int(usage.histogram[least:].sum()) for usage in usages]
    sizes, spare, rest = [0] * len(usages), memory // 8, []
    for i in sorted(range(len(usages)), key=lambda i: wanted[i] * widths[i]):
        if wanted[i] * widths[i] <= spare:
            sizes[i] = wanted[i]
            spare, memory = spare - wanted[i] * widths[i], memory - wanted[i] * widths[i]
        else:
            rest.append(i)
    for count in range(max((len(usages[i].histogram) for i in rest), default=0) - 1, least - 1, -1):
        for i in rest:
            taken = min(int(usages[i].histogram[count : count + 1].sum()), memory // widths[i])
            sizes[i], memory = sizes[i] + taken, memory - taken * widths[i]
    return sizes
