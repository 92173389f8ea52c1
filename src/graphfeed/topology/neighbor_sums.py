"""The kernel of `propagate`: for each node, the sum of its in-neighbours' rows.

It is limited by memory, so each row is prefetched some edges before its turn. Short runs of rows
are summed in the rows' own type, and the runs in float64, so that a hub's sum is as exact as any.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from graphfeed._runtime.kernel import LINE, claim, kernel, prefetch
from graphfeed._runtime.parallel import run_together, thread_count
from graphfeed._util.aliases import Array
from graphfeed.features.gather import PREFETCHED_BYTES, THREAD_BYTES
from graphfeed.topology.relation import Relation, count_degrees

REDUCTIONS = ("sum", "mean", "gcn")
_MEAN, _GCN = 1, 2
_NODES_A_CLAIM = 512
_RUN = 64
_AHEAD, _AHEAD_BYTES = 96, 48 << 10


@intrinsic  # type: ignore[untyped-decorator]
def _add_line(context: Any, to: Any, origin: Any, weight: Any) -> Any:
    """Add the line of floats at `origin`, times `weight`, to the one that starts at `to`.

    The compiler's own loop over a row spends most of its time before and after the vector part.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = 8 * LINE // weight.bitwidth
        vector = ir.VectorType(args[2].type, lanes)
        total, term = (builder.inttoptr(address, vector.as_pointer()) for address in args[:2])
        factor = builder.insert_element(vector(None), args[2], ir.IntType(32)(0))
        factor = builder.shuffle_vector(factor, factor, ir.VectorType(ir.IntType(32), lanes)(None))
        weighted = builder.fmul(builder.load(term, align=1), factor)
        builder.store(builder.fadd(builder.load(total, align=LINE), weighted), total, align=LINE)

    return types.void(types.int64, types.int64, weight), build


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
    count, width, size = (
        np.uint64(len(rows)),
        np.uint64(rows.shape[1]),
        rows.itemsize * rows.shape[1],
    )
    whole, lanes = size // LINE * LINE, LINE // rows.itemsize
    # The end of a row is added as one more line, which overlaps the one before.
    body = np.uint64(whole // rows.itemsize if whole else rows.shape[1])
    shift = np.uint64(np.int64(body) + lanes - rows.shape[1])
    scratch, total = np.zeros(rows.shape[1] + 3 * lanes, rows.dtype), np.zeros(rows.shape[1])
    run = scratch[-np.int64(scratch.ctypes.data) % LINE // rows.itemsize :]
    table, sums, last = np.int64(rows.ctypes.data), np.int64(run.ctypes.data), starts[len(out)] - 1
    while True:
        low = claim(state.ctypes.data) * _NODES_A_CLAIM
        if low >= len(out):
            break
        for node in range(low, min(low + _NODES_A_CLAIM, len(out))):
            edge, end, found = np.int64(starts[node]), np.int64(starts[node + 1]), False
            while edge < end:
                added = 0
                while edge < end and added < _RUN:
                    # One unsigned comparison tells whether a source is among the rows.
                    coming = np.int64(sources[np.uint64(min(edge + ahead, last))])
                    source, edge = np.int64(sources[np.uint64(edge)]), edge + 1
                    soon, at = table + (coming - first) * size, table + (source - first) * size
                    if np.uint64(coming - first) < count:
                        for line in range(0, min(size, PREFETCHED_BYTES), LINE):
                            prefetch(soon + line)
                        prefetch(soon + size - 1)
                        if reduce == _GCN:
                            prefetch(out_degrees.ctypes.data + coming * out_degrees.itemsize)
                    if np.uint64(source - first) >= count:
                        continue
                    weight, added = rows.dtype.type(1), added + 1
                    if reduce == _GCN:
                        weight /= np.sqrt(rows.dtype.type(out_degrees[np.uint64(source)]))
                    for line in range(0, whole, LINE):
                        _add_line(sums + line, at + line, weight)
                    if not whole:
                        for j in range(width):
                            run[j] += weight * rows[np.uint64(source - first), j]
                    elif whole < size:
                        _add_line(sums + whole, at + size - LINE, weight)
                if added:
                    for j in range(body):
                        total[j] += run[j]
                    for j in range(body, width):
                        total[j] += run[j + shift]
                    run[:], found = 0, True
            if found or not first:
                degree = np.float64(max(1, end - starts[node]))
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
        size, state = max(LINE, rows.itemsize * rows.shape[1]), np.zeros(1, np.int64)
        ahead = max(4, min(_AHEAD, _AHEAD_BYTES // size)) * self._num_src // max(1, len(rows))
        edges = starts, self._relation.sources, self.out_degrees, self._reduce
        run_together(
            lambda: _add_chunks(*edges, rows, first, ahead, out, column, state),
            min(thread_count(None), int(starts[-1] - starts[0]) * size // THREAD_BYTES),
        )
