"""The loops of sampling. Callers have checked every id that these use as an index."""

import numpy as np

from graphfeed.core.ids import Array
from graphfeed.core.kernel import kernel

# SplitMix64, as in core/random.py. A kernel may use only what is defined in its own file.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@kernel
def _draw(key: np.uint64, position: int) -> np.uint64:
    bits = key + _STEP * np.uint64(position + 1)
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return bits ^ (bits >> np.uint64(31))


@kernel
def _below(key: np.uint64, position: int, bound: int) -> int:
    return int(np.int64(_draw(key, position) >> np.uint64(11)) * 2.0**-53 * bound)


@kernel
def sort_by_destination(src: Array, dst: Array, indptr: Array, indices: Array, eids: Array) -> None:
    """A stable counting sort into CSC. `indptr` starts as zeros, with a spare entry at its end."""
    for node in dst:
        indptr[node + 2] += 1
    for node in range(2, len(indptr)):
        indptr[node] += indptr[node - 1]
    for edge in range(len(dst)):
        at = indptr[dst[edge] + 1]
        indptr[dst[edge] + 1] = at + 1
        indices[at] = src[edge]
        eids[at] = edge


@kernel
def count_picks(
    indptr: Array, nodes: Array, fanout: int, replace: bool, spans: Array, offsets: Array
) -> None:
    """Note each node's first edge and degree in `spans`, and where its picks go in `offsets`."""
    for i in range(len(nodes)):
        spans[i, 0] = indptr[nodes[i]]
        spans[i, 1] = indptr[nodes[i] + 1] - indptr[nodes[i]]
    offsets[0] = 0
    for i in range(len(nodes)):
        degree = spans[i, 1]
        count = degree if fanout < 0 else fanout if replace and degree else min(fanout, degree)
        offsets[i + 1] = offsets[i] + count


@kernel
def pick_uniform(
    spans: Array, offsets: Array, replace: bool, key: np.uint64, picks: Array, dst: Array
) -> None:
    """Fill `picks` with positions in the CSC arrays, and `dst` with whose picks they are."""
    for i in range(len(spans)):
        first, degree = spans[i, 0], spans[i, 1]
        at, count = offsets[i], offsets[i + 1] - offsets[i]
        stream = _draw(key, i)
        for j in range(count):
            dst[at + j] = i
        if replace:
            for j in range(count):
                picks[at + j] = first + _below(stream, j, degree)
        elif count == degree:
            for j in range(count):
                picks[at + j] = first + j
        elif count * count <= 16 * degree:
            # Floyd's algorithm: quadratic in the fan-out, but independent of the degree.
            for j in range(count):
                last = degree - count + j
                pick = first + _below(stream, j, last + 1)
                taken = False
                for earlier in range(j):
                    taken |= picks[at + earlier] == pick
                picks[at + j] = first + last if taken else pick
        else:
            # Selection sampling: one pass over the neighbours.
            needed = count
            for j in range(degree):
                if _below(stream, j, degree - j) < needed:
                    picks[at + count - needed] = first + j
                    needed -= 1


@kernel
def look_up(indices: Array, eids: Array, picks: Array, src: Array) -> None:
    """Fill `src` with the picked edges' sources, and turn `picks` into their edge ids."""
    for i in range(len(picks)):
        src[i] = indices[picks[i]]
        picks[i] = eids[picks[i]]


@kernel
def _slot(table: Array, nodes: Array, node: int, direct: bool) -> int:
    if direct:
        return node
    mask = len(table) - 1
    slot = np.int64((np.uint64(node) * _STEP) >> np.uint64(32)) & mask
    while table[slot] >= 0 and nodes[table[slot]] != node:
        slot = (slot + 1) & mask
    return int(slot)


@kernel
def index_nodes(table: Array, direct: bool, nodes: Array, count: int) -> None:
    """Enter the first `count` of `nodes` in `table`. Of a repeated node, the first counts."""
    for local in range(count - 1, -1, -1):
        table[_slot(table, nodes, nodes[local], direct)] = local


@kernel
def relabel(table: Array, direct: bool, nodes: Array, count: int, ids: Array) -> int:
    """Replace `ids` by their places in `nodes`, adding those that are new; return the new count.

    `table` holds places, or -1. If `direct`, it has one entry per node of the graph; otherwise it
    is a hash table whose size is a power of two.
    """
    for i in range(len(ids)):
        node = ids[i]
        slot = _slot(table, nodes, node, direct)
        if table[slot] < 0:
            table[slot] = count
            nodes[count] = node
            count += 1
        ids[i] = table[slot]
    return count
