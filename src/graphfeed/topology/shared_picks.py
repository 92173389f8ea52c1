"""Kernels that choose in-edges by a random number for each source, which all destinations share.

`spans`, `offsets` and `picks` are as in `picks.py`. Callers have checked every index.
"""

import numpy as np

from graphfeed._runtime.kernel import LINE, kernel, prefetch
from graphfeed._util.aliases import Array

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_BITS = 31  # of a number, so that its product with a degree fits in 64
_MOST_COPIES = 255
_AHEAD, _LINES = 6, 16
_REMEMBERED = 1024  # the degree from which a node that recurs is not passed over again


@kernel
def count_copies(starts: Array, entries: Array, num_src: int, copies: Array) -> bool:
    """Note in the zeroed `copies` how many earlier edges have both ends of each. Are there any?"""
    seen, found = np.zeros(num_src, np.uint8), False
    for node in range(len(starts) - 1):
        found |= _count_run(entries, starts[node], starts[node + 1], seen, copies)
    return found


@kernel
def count_copies_in(
    spans: Array, entries: Array, num_src: int, copies: Array, counted: Array
) -> None:
    """The same for some nodes' runs, unless `counted` says that it is done.

    A run of two entries or more has its flag at half its first, which no other such run has.
    """
    seen = np.zeros(0, np.uint8)
    for i in range(len(spans)):
        first, degree = spans[i, 0], spans[i, 1]
        if degree > 1 and not counted[first >> 1]:
            seen = seen if len(seen) else np.zeros(num_src, np.uint8)
            _count_run(entries, first, first + degree, seen, copies)
            counted[first >> 1] = 1


@kernel
def _count_run(entries: Array, first: int, end: int, seen: Array, copies: Array) -> bool:
    """`seen` is all zeros before and after."""
    found = False
    for at in range(first, end):
        source = np.uint64(entries[at].src)
        earlier = seen[source]
        if earlier:
            copies[at], found = earlier, True
        seen[source] = min(earlier + 1, _MOST_COPIES)
    for at in range(first, end):
        seen[np.uint64(entries[at].src)] = 0
    return found


@kernel
def _number(key: np.uint64, ticket: np.int64) -> np.int64:
    """The top bits of SplitMix64, which its last step would not change."""
    bits = key + _STEP * np.uint64(ticket)
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    return np.int64((bits ^ (bits >> np.uint64(27))) * _SECOND >> np.uint64(64 - _BITS))


@kernel
def _list_below(
    entries: Array, copies: Array, first: int, end: int, key: np.uint64, bound: int, out: Array
) -> int:
    """List the entries whose numbers are below `bound`, each with its number, and count them.

    With `copies`, the numbers of a repeated edge are independent.
    """
    found = np.uint64(0)
    for at in range(np.uint64(first), np.uint64(end)):
        ticket = np.int64(entries[at].src)
        if len(copies) and copies[at]:
            copy = np.int64(copies[at])
            ticket = ticket + (copy << 48) if copy < _MOST_COPIES else ~np.int64(at)
        number = _number(key, ticket)
        out[found, 0], out[found, 1] = at, number
        found += np.uint64(number < bound)
    return int(np.int64(found))


@kernel
def _without(listed: Array, count: int, excluded: Array) -> int:
    """Move the listed entries that are not among the sorted `excluded` to the front."""
    kept = 0
    for j in range(count):
        place = np.searchsorted(excluded, listed[j, 0])
        listed[kept, 0], listed[kept, 1] = listed[j, 0], listed[j, 1]
        kept += place == len(excluded) or excluded[place] != listed[j, 0]
    return kept


@kernel
def _load_ahead(entries: Array, copies: Array, spans: Array, i: int, fanout: int) -> None:
    if i + _AHEAD < len(spans) and spans[i + _AHEAD, 1] > fanout:
        first, size = spans[i + _AHEAD, 0], spans[i + _AHEAD, 1] * entries.itemsize
        for line in range(min(_LINES, size // LINE + 2)):
            prefetch(entries.ctypes.data + first * entries.itemsize + line * LINE)
        if len(copies):
            prefetch(copies.ctypes.data + first)
            prefetch(copies.ctypes.data + first + LINE)


@kernel
def pick_smallest(
    entries: Array,
    copies: Array,
    spans: Array,
    offsets: Array,
    excluded: Array,
    skips: Array,
    fanout: int,
    key: np.uint64,
    picks: Array,
) -> None:
    """Each node takes the edges with the smallest numbers. `skips` is empty, or by node.

    The numbers are uniform, so buckets of equal width hold about one each. Only those in the first
    few buckets are listed, and only those in the bucket where the count is reached are compared.
    """
    most = spans[:, 1].max() + len(excluded) + 1
    listed, tally, hubs = np.empty((most, 2), np.int64), np.empty(most, np.int32), {-1: -1}
    enough = fanout + int(2 * np.sqrt(max(fanout, 0))) + 2
    for i in range(len(spans)):
        _load_ahead(entries, copies, spans, i, fanout)
        first, left = spans[i, 0], spans[i, 1]
        at, end = offsets[i], offsets[i + 1]
        skip, last = (skips[i, 0], skips[i, 1]) if len(skips) else (0, 0)
        if at == end or (end - at == left and skip == last):
            for j in range(end - at):
                picks[np.uint64(at + j)] = first + j
            continue
        same = hubs.setdefault(first, at) if left >= _REMEMBERED else at
        if same != at:
            for j in range(end - at):
                picks[at + j] = picks[same + j]
            continue
        found, buckets, stop = 0, enough if fanout > 0 else left, first + left + last - skip
        while True:
            buckets = min(buckets, left)
            bound = ((buckets << _BITS) + left - 1) // left
            found = _list_below(entries, copies, first, stop, key, bound, listed)
            if skip < last:
                found = _without(listed, found, excluded[skip:last])
            if found >= end - at:
                break
            buckets *= 2
        for j in range(buckets):
            tally[np.uint64(j)] = 0
        for j in range(found):
            tally[np.uint64(listed[np.uint64(j), 1] * left >> _BITS)] += 1
        border = total = close = 0
        for j in range(buckets):
            total += tally[np.uint64(j)]
            border += total < end - at
        for j in range(found):
            entry, number = listed[np.uint64(j), 0], listed[np.uint64(j), 1]
            picks[np.uint64(at)] = listed[np.uint64(close), 0] = entry
            listed[np.uint64(close), 1], bucket = number, number * left >> _BITS
            at, close = at + (bucket < border), close + (bucket == border)
        for place in range(at, end):
            best = 0
            for j in range(1, close):
                best = j if listed[j, 1] < listed[best, 1] else best
            picks[place], listed[best, 1] = listed[best, 0], 1 << _BITS


@kernel
def pick_below(entries: Array, spans: Array, fanout: int, key: np.uint64, offsets: Array) -> Array:
    """Each node takes the edges whose numbers are below `fanout / degree`. It fills `offsets`."""
    listed, no_copies = np.empty((spans[:, 1].max() + 1, 2), np.int64), np.empty(0, np.uint8)
    picks = np.empty(np.minimum(spans[:, 1], fanout).sum() + len(listed), np.int64)
    at = offsets[0] = 0
    for i in range(len(spans)):
        _load_ahead(entries, no_copies, spans, i, 0)
        first, degree = spans[i, 0], spans[i, 1]
        bound = (fanout << _BITS) // max(degree, 1)
        found = _list_below(entries, no_copies, first, first + degree, key, bound, listed)
        if at + found > len(picks):
            picks = np.concatenate((picks, np.empty_like(picks)))
        for j in range(found):
            picks[np.uint64(at + j)] = listed[np.uint64(j), 0]
        at = offsets[i + 1] = at + found
    return picks[:at]
