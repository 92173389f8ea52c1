"""Local numbers for the nodes of one type in one sample, in order of first appearance."""

import numpy as np

from graphfeed._runtime.kernel import kernel, prefetch
from graphfeed._runtime.pool import copy_array, empty_array, empty_ids
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed.topology.relation import Relation

_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 32


class Numbering:
    """Numbers keys below `limit`. It starts with `first`, whose repeats each keep their number."""

    def __init__(self, limit: int, first: Array) -> None:
        self.keys = first
        self._limit = limit
        # Each key's number, or -1. It has an entry per key if `_direct`, and is hashed otherwise.
        self._table: Array = np.empty(0, np.int32)
        self._direct = False

    def add(self, groups: list[Array]) -> None:
        """Replace each key in `groups` by its number, in place. New keys get the next numbers."""
        if not any(map(len, groups)):
            return
        count = len(self.keys)
        most = count + min(self._limit, sum(map(len, groups)))
        self._make_room(most)
        keys = empty_ids(most + 1)
        keys[:count] = self.keys
        for group in groups:
            count = (_add_direct if self._direct else _add_hashed)(self._table, keys, count, group)
        # A batch that is kept would hold on to the spare room.
        self.keys = keys[:count] if 2 * count > most else copy_array(keys[:count])

    def edges_into(self, relation: Relation, nodes: Array, most: int) -> Array:
        """The edges from numbered nodes to `nodes`: rows of sources, destinations and entries.

        It leaves out the nodes that have more than `most` in-edges.
        """
        self._make_room(len(self.keys))
        room = 8 * len(nodes)
        while True:
            found = empty_array((3, room + 1), np.int64)
            count = _edges_into(
                self._table,
                self._direct,
                self.keys,
                relation.starts,
                relation.sources,
                nodes,
                most,
                found,
            )
            if count <= room:
                return found[:, :count]
            room = count

    def _make_room(self, most: int) -> None:
        slots, dtype = 1 << (2 * most).bit_length(), index_type(most)
        if (self._direct or slots <= len(self._table)) and dtype == self._table.dtype:
            return
        self._direct = self._limit <= 8 * slots  # clearing an entry per key then beats hashing
        self._table = empty_array((self._limit if self._direct else slots,), dtype)
        self._table.fill(-1)
        _enter(self._table, self._direct, self.keys)


@kernel
def _home(table: Array, key: int) -> np.uint64:
    return ((np.uint64(key) * _SPREAD) >> np.uint64(28)) & np.uint64(len(table) - 1)


@kernel
def _slot(table: Array, direct: bool, keys: Array, key: int) -> np.uint64:
    if direct:
        return np.uint64(key)
    slot = _home(table, key)
    while table[slot] >= 0 and keys[np.uint64(table[slot])] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return slot


@kernel
def _enter(table: Array, direct: bool, keys: Array) -> None:
    for number in range(len(keys) - 1, -1, -1):  # backwards: of a repeated key, the first counts
        table[_slot(table, direct, keys, keys[number])] = number


@kernel
def _add_direct(table: Array, keys: Array, count: int, group: Array) -> int:
    """It has no branch on whether a key is new, so `keys` needs room for one more."""
    for i in range(len(group)):
        if i + _AHEAD < len(group):
            prefetch(table.ctypes.data + group[i + _AHEAD] * table.itemsize)
        key = group[i]
        number = np.int64(table[np.uint64(key)])
        new = number >> 63
        group[i] = table[np.uint64(key)] = number + ((count + 1) & new)
        keys[np.uint64(count)] = key
        count -= new  # type: ignore[assignment]
    return count


@kernel
def _add_hashed(table: Array, keys: Array, count: int, group: Array) -> int:
    for i in range(len(group)):
        if i + _AHEAD < len(group):
            prefetch(table.ctypes.data + np.int64(_home(table, group[i + _AHEAD])) * table.itemsize)
        slot = _slot(table, False, keys, group[i])
        if table[slot] < 0:
            table[slot], keys[count] = count, group[i]
            count += 1
        group[i] = table[slot]
    return count


@kernel
def _edges_into(
    table: Array,
    direct: bool,
    keys: Array,
    starts: Array,
    sources: Array,
    nodes: Array,
    most: int,
    out: Array,
) -> int:
    """Returns how many there are. Those that `out` has no room for land in its last column."""
    count = 0
    for i in range(len(nodes)):
        first, end = starts[nodes[i]], starts[nodes[i] + 1]
        for at in range(first, end if end - first <= most else first):
            number = table[_slot(table, direct, keys, sources[at])]
            if number >= 0:
                column = min(count, out.shape[1] - 1)
                out[0, column], out[1, column], out[2, column] = number, i, at
                count += 1
    return count
