"""What each code of a quantised column stands for, and how that is chosen.

Code 0 is zero. The others are levels from the column's least nonzero value to its greatest, in
three even stretches: fine steps over the bulk of the values, and coarse ones below and above it.
Even steps throughout would let one outlier squeeze all other values into a few levels. A free table
of levels would cost a look-up for each value, where this form decodes in vector arithmetic.
"""

import itertools
from typing import NamedTuple

import numpy as np
import torch

from graphfeed._util.aliases import Array

#: The rows of `Levels.numbers`: the bulk's first level and that level's code, its number of steps,
#: and the length of a step in it, below it and above it.
ANCHOR, FIRST, SPAN, FINE, BELOW, ABOVE = range(6)
#: The shares of a column's values that may lie on either side of the bulk.
_TAILS = (0.0, 0.001, 0.004, 0.015, 0.05, 0.15)
#: The most error that is allowed, in even steps. It is just under the 2 that is promised.
_MOST_ERROR = 1.95


class Levels(NamedTuple):
    bits: int
    #: Of shape `(6, columns)`, in float32 or float64. Decoding is done in that type.
    numbers: Array

    @property
    def columns(self) -> int:
        return int(self.numbers.shape[1])

    @property
    def row_bytes(self) -> int:
        """With 4 bits, byte `j` has column `j` in its low half, and `j + row_bytes` in its high."""
        return -(-self.columns * self.bits // 8)


def fit(least: Array, most: Array, sample: Array, bits: int, dtype: torch.dtype) -> Levels:
    """For each column, the bulk that gives the `sample` of rows the least squared error.

    `least` and `most` are the columns' nonzero extremes, which the sample may lack.
    """
    steps, columns = (1 << bits) - 2, np.arange(len(least))
    even = (most - least) / steps
    # Rounding a level to `dtype` uses up some of the error that is allowed.
    rounding = torch.finfo(dtype).eps / 2 * np.maximum(abs(least), abs(most))
    longest = np.maximum(even, 2 * (_MOST_ERROR * even - rounding))
    ordered = np.sort(np.where(sample == 0, np.nan, sample), axis=0)  # NaN comes last
    last = np.maximum(np.count_nonzero(sample, axis=0) - 1, 0)

    def cut(share: float, end: Array) -> Array:
        found = ordered[np.rint(share * last).astype(np.int64), columns] if len(ordered) else end
        return np.where(np.isnan(found), end, found).astype(np.float64)

    none = np.zeros_like(even)
    best = np.stack([least, none + 1, none + steps, even, none, none])
    lowest_cost = np.ones_like(even)  # in squares of an even step
    unit = np.where(even > 0, even, 1)
    rare = 1 / (last + 2)  # the share of all values that lies beyond a sample's extreme
    for low, high in itertools.product(_TAILS, repeat=2):
        start, stop = cut(low, least), cut(1 - high, most)
        widths = np.stack([start - least, stop - start, most - stop])
        shares = np.stack([low + rare, none + 1 - low - high, high + rare])
        counts = _deal_steps(widths / unit, shares, np.where(even > 0, longest / unit, 1), steps)
        lengths = widths / np.maximum(counts, 1)
        cost = (shares * (lengths / unit) ** 2).sum(0)
        better = (counts[1] >= 1) & (lengths[1] <= longest) & (cost < lowest_cost) & (even > 0)
        better &= longest > even
        found = np.stack([start, counts[0] + 1, counts[1], lengths[1], lengths[0], lengths[2]])
        best, lowest_cost = np.where(better, found, best), np.where(better, cost, lowest_cost)
    return Levels(bits, best.astype(arithmetic_of(dtype)))


def _deal_steps(widths: Array, shares: Array, longest: Array, steps: int) -> Array:
    """Squared error is least with steps in proportion to these weights. The bulk gets the rest."""
    weights = np.cbrt(shares * widths**2)
    wanted = np.floor(steps * weights / np.maximum(weights.sum(0), 1e-9))
    counts: Array = np.maximum(wanted, np.ceil(widths / longest))
    counts[1] = steps - counts[0] - counts[2]
    return counts


def arithmetic_of(dtype: torch.dtype) -> type[np.floating]:
    return np.float64 if dtype == torch.float64 else np.float32
