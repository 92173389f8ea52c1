"""Which stored destination each negative pair of a batch gets."""

from typing import NamedTuple

import numpy as np

from graphfeed._runtime.kernel import kernel
from graphfeed._runtime.random import MULTIPLIERS, integers
from graphfeed._util.aliases import Array

#: A pair chooses among the trees of about this many positives, the latest that it may see. Trees
#: from much earlier are smaller than the positive's own, and a model would learn to tell by that.
RECENT = 16
_SPREAD = tuple(map(np.uint64, MULTIPLIERS))


class Pairs(NamedTuple):
    """Pairs of one type, by the ids of their ends in the whole graph."""

    src: Array
    dst: Array
    times: Array | None


def deal(positives: Pairs, negatives: Pairs, key: int) -> Array:
    """For each negative, the number of the one whose destination it takes.

    Without times it is a permutation. With them it cannot be, since the only permutation that moves
    nothing back in time is among equal times; so some destinations serve twice, and some not at
    all. No move makes a pair that is one of the positives up to its time.
    """
    count, known = len(negatives.src), len(positives.src)
    ranks, order = np.zeros(known + count, np.int64), np.arange(count)
    if positives.times is not None and negatives.times is not None:
        times = np.concatenate([positives.times, negatives.times])
        ranks = np.unique(times, return_inverse=True)[1].astype(np.int64, copy=False)
        order = np.argsort(ranks[known:], kind="stable")
    rows = np.empty((known + count, 3), np.int64)
    rows[:known, 0], rows[:known, 1] = positives.src, positives.dst
    rows[known:, 0], rows[known:, 1] = negatives.src, negatives.dst
    rows[:, 2] = ranks
    table = np.full(1 << (4 * known).bit_length(), -1, np.int64)
    _enter(rows[:known], table)
    reach, taken = RECENT * -(-count // max(1, known)), np.arange(count)
    _deal(rows[:known], table, rows[known:], order, integers(count, 1 << 62, key), reach, taken)
    return taken


@kernel
def _place(positives: Array, table: Array, src: int, dst: int) -> int:
    """Where a pair is in the hash table, or the free place for it."""
    mixed = (np.uint64(src) * _SPREAD[0] + np.uint64(dst)) * _SPREAD[1]
    at = np.int64(mixed >> np.uint64(32)) & (len(table) - 1)
    while table[at] >= 0 and (positives[table[at], 0] != src or positives[table[at], 1] != dst):
        at = (at + 1) & (len(table) - 1)
    return int(at)


@kernel
def _enter(positives: Array, table: Array) -> None:
    """Of a pair that repeats, the table has the earliest."""
    for row in range(len(positives)):
        at = _place(positives, table, positives[row, 0], positives[row, 1])
        if table[at] < 0 or positives[row, 2] < positives[table[at], 2]:
            table[at] = row


@kernel
def _fits(positives: Array, table: Array, negatives: Array, pair: int, giver: int) -> bool:
    """A later positive must not count, or the negatives would tell of the future."""
    found = table[_place(positives, table, negatives[pair, 0], negatives[giver, 1])]
    return bool(found < 0 or positives[found, 2] > negatives[pair, 2])


@kernel
def _deal(
    positives: Array,
    table: Array,
    negatives: Array,
    order: Array,
    draws: Array,
    reach: int,
    taken: Array,
) -> None:
    """Both kinds of pair are rows of source, destination and time. `order` is by time."""
    start = 0
    while start < len(order):
        end = start + 1
        while end < len(order) and negatives[order[end], 2] == negatives[order[start], 2]:
            end += 1
        first = max(0, end - reach)
        for at in range(start, end):
            pair = order[at]
            if first < start:
                giver = order[first + draws[at] % (end - first)]
                if _fits(positives, table, negatives, pair, giver):
                    taken[pair] = giver
            else:  # its own time has enough to choose from, or is the earliest
                other = order[start + draws[at] % (at + 1 - start)]
                if _fits(positives, table, negatives, pair, taken[other]) and _fits(
                    positives, table, negatives, other, taken[pair]
                ):
                    taken[pair], taken[other] = taken[other], taken[pair]
        start = end
