"""The kernel of `propagate`: for each node, the sum of its in-neighbours' rows.

It is limited by memory, so each row is prefetched some edges before its turn, and the sum can be
kept in float64 at little cost. A hub's sum then loses nothing.
"""

import numpy as np

from graphfeed._runtime.kernel import LINE, claim, kernel, prefetch
from graphfeed._runtime.parallel import run_together, thread_count
from graphfeed._util.aliases import Array
from graphfeed.features.gather import AHEAD_BYTES, PREFETCHED_BYTES, THREAD_BYTES
from graphfeed.topology.relation import Relation, count_degrees

REDUCTIONS = ("sum", "mean", "gcn")
_MEAN, _GCN = 1, 2
_NODES_A_CLAIM = 512


@kernel
def _add_chunks(
    starts: Array,
    sources: Array,
    out_degrees: Array,
    reduce: int,
    rows: Array,
    first: int,
    ahead: int,
    out: Array,
    column: int,
    state: Array,
) -> None:
    count, width, size = np.uint64(len(rows)), np.uint64(rows.shape[1]), rows.strides[0]
    total, last = np.zeros(rows.shape[1]), starts[len(out)] - 1
    while True:
        low = claim(state.ctypes.data) * _NODES_A_CLAIM
        if low >= len(out):
            break
        for node in range(low, min(low + _NODES_A_CLAIM, len(out))):
            found = False
            for edge in range(starts[node], starts[node + 1]):
                # One unsigned comparison tells whether a source is among the rows.
                soon = np.int64(sources[np.uint64(min(edge + ahead, last))]) - first
                if np.uint64(soon) < count:
                    at = rows.ctypes.data + soon * size
                    for line in range(0, min(size, PREFETCHED_BYTES), LINE):
                        prefetch(at + line)
                    prefetch(at + size - 1)
                    if reduce == _GCN:
                        prefetch(out_degrees.ctypes.data + (soon + first) * out_degrees.itemsize)
                source = np.int64(sources[np.uint64(edge)])
                row = np.uint64(source - first)
                if row < count:
                    weight = 1 / np.sqrt(np.float64(out_degrees[source])) if reduce == _GCN else 1.0
                    for j in range(width):
                        total[j] += weight * rows[row, j]
                    found = True
            if found or not first:
                degree = np.float64(max(1, starts[node + 1] - starts[node]))
                scale = 1 / (degree if reduce == _MEAN else np.sqrt(degree)) if reduce else 1.0
                for j in range(width):
                    to = np.uint64(node), np.uint64(column) + np.uint64(j)
                    out[to] = total[j] * scale + out[to] if first else total[j] * scale
                    total[j] = 0


class NeighborSums:
    """Of one edge type, whose sources are `num_src` nodes."""

    def __init__(self, relation: Relation, num_src: int, reduce: str) -> None:
        self._relation, self._num_src, self._reduce = relation, num_src, REDUCTIONS.index(reduce)
        self.out_degrees = np.zeros(num_src if reduce == "gcn" else 0, relation.indptr.dtype)
        if reduce == "gcn":
            count_degrees(relation.sources, self.out_degrees)

    def add(self, rows: Array, first: int, start: int, out: Array, column: int) -> None:
        """`rows` are those of the sources from `first` on, and `out` has the nodes from `start` on.

        Their share goes to the columns from `column` on. The share of the first rows replaces what
        is there.
        """
        starts = self._relation.starts[start : start + len(out) + 1]
        if len(starts) <= len(out) or column + rows.shape[1] > out.shape[1]:
            raise ValueError("the sums do not fit their buffer")
        size, state = max(LINE, rows.strides[0]), np.zeros(1, np.int64)
        ahead = max(2, min(32, AHEAD_BYTES // 2 // size)) * self._num_src // max(1, len(rows))
        edges = starts, self._relation.sources, self.out_degrees, self._reduce
        run_together(
            lambda: _add_chunks(*edges, rows, first, ahead, out, column, state),
            min(thread_count(None), int(starts[-1] - starts[0]) * size // THREAD_BYTES),
        )
