"""Nodes with so many in-edges that no batch should pass over them all, and finding edges there."""

from typing import NamedTuple

import numpy as np

from graphfeed._runtime.kernel import kernel
from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed.topology.relation import CHUNK, Relation

#: Up to this degree, a pass over a node's edges is about as quick as a search among them.
LONGEST_PASS = 2048


class Hubs(NamedTuple):
    #: Each hub's first entry, ascending.
    firsts: Array
    #: The number of edges that the hubs before each have, and then that of all.
    offsets: Array

    @classmethod
    def of(cls, relation: Relation, above: int) -> "Hubs":
        indptr, found = relation.indptr, [np.empty(0, np.int64)]
        for start in range(0, len(indptr), CHUNK):
            found.append(start + np.flatnonzero(np.diff(indptr[start : start + CHUNK + 1]) > above))
        nodes = np.concatenate(found)
        firsts = relation.indptr[nodes].astype(np.int64)
        return cls(firsts, np.append(0, np.cumsum(relation.indptr[nodes + 1] - firsts)))


class EdgeFinder:
    """Finds nodes' in-edges by their sources, or by their signed ids.

    A hub's edges are sorted when it is first asked about, so only hubs in use take time and memory.
    """

    def __init__(self, relation: Relation, by_id: bool) -> None:
        self._starts = relation.starts
        self._column = relation.signed_ids if by_id else relation.sources
        self._firsts, offsets = Hubs.of(relation, LONGEST_PASS)
        self._degrees = np.diff(offsets)
        #: Or 0, if there is no hub.
        self.largest_degree = int(self._degrees.max(initial=0))
        #: Hub after hub, the sorted values with their positions; and where each hub starts, or -1.
        dtype = np.promote_types(self._column.dtype, index_type(self.largest_degree))
        self._orders: Array = np.empty((0, 2), dtype)
        self._places, self._used = np.full(len(self._firsts), -1), 0
        self._lock = ForkSafeLock()

    def find(self, dst: Array, wanted: Array) -> Array:
        """The entries, in no order, that end at some `dst[i]` and have the value `wanted[i]`."""
        if self.largest_degree:
            self._sort(dst)
        order, hubs = np.lexsort((wanted, dst)), (self._firsts, self._places, self._orders)
        return _find(self._starts, self._column, *hubs, dst[order], wanted[order])

    def _sort(self, nodes: Array) -> None:
        firsts = self._starts[nodes]
        hubs = np.searchsorted(
            self._firsts, firsts[self._starts[nodes + 1] - firsts > LONGEST_PASS]
        )
        with self._lock():
            for hub in np.unique(hubs[self._places[hubs] < 0]):
                values = self._column[self._firsts[hub] :][: self._degrees[hub]]
                order = np.argsort(values)
                if (end := self._used + len(order)) > len(self._orders):
                    grown = np.empty((2 * end, 2), self._orders.dtype)
                    grown[: self._used] = self._orders[: self._used]
                    self._orders = grown  # a search on another thread goes on with the old one
                self._orders[self._used : end] = np.column_stack([values[order], order])
                self._places[hub], self._used = self._used, end


@kernel
def _find(
    starts: Array,
    column: Array,
    firsts: Array,
    places: Array,
    orders: Array,
    dst: Array,
    wanted: Array,
) -> Array:
    """Each destination's `wanted` values are one sorted run."""
    found = [0][:0]  # so that Numba knows its type
    maybe = np.zeros(4096, np.bool_)
    low = 0
    while low < len(dst):
        high = low
        while high < len(dst) and dst[high] == dst[low]:
            high += 1
        first, end = starts[dst[low]], starts[dst[low] + 1]
        if end - first > LONGEST_PASS:
            place = places[np.searchsorted(firsts, first)]
            _search(orders[place : place + end - first], first, wanted[low:high], found)
        else:
            _pass_over(column, first, end, wanted[low:high], maybe, found)
        low = high
    return np.array(found, np.int64)


@kernel
def _search(ordered: Array, first: int, wanted: Array, found: list[int]) -> None:
    """All the searches take each step together, so that their cache misses overlap."""
    lows, width = np.zeros(len(wanted), np.int64), len(ordered)
    while width > 1:
        half = width >> 1
        for i in range(len(wanted)):
            lows[i] += half * (ordered[lows[i] + half - 1, 0] < wanted[i])
        width -= half
    for i in range(len(wanted)):
        at = len(ordered) if i and wanted[i] == wanted[i - 1] else lows[i]
        while at < len(ordered) and ordered[at, 0] == wanted[i]:
            found.append(first + ordered[at, 1])
            at += 1


@kernel
def _pass_over(
    column: Array, first: int, end: int, wanted: Array, maybe: Array, found: list[int]
) -> None:
    """`maybe` is a filter, which is all false before and after."""
    for value in wanted:
        maybe[value & 4095] = True
    for at in range(first, end):
        value = column[np.uint64(at)]
        if maybe[np.uint64(value & 4095)]:
            left, right = 0, len(wanted) - 1
            while left < right:
                middle = (left + right) >> 1
                left, right = (middle + 1, right) if wanted[middle] < value else (left, middle)
            if wanted[left] == value:
                found.append(at)
    for value in wanted:
        maybe[value & 4095] = False
