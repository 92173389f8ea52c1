"""The gather: rows at arbitrary ids, copied into one buffer about as fast as a plain copy.

Two things get it there. Each row is prefetched some rows before its turn, so that many cache misses
overlap. And a large result is written with streaming stores, which spare the memory bus the read
of every line that is about to be overwritten.

The kernels work on addresses, so a row's dtype and shape are nothing to them but its width.
"""

import numpy as np

from graphfeed._runtime.kernel import LINE, claim, copy_bytes, drain, kernel, prefetch, stream_line
from graphfeed._runtime.parallel import run_together, thread_count
from graphfeed._util.aliases import Array

STREAM_BYTES = 8 << 20  # a smaller result is better left in the cache for its consumer
THREAD_BYTES = 4 << 20  # the least work that pays for another thread
CHUNK_BYTES = 1 << 20
AHEAD_BYTES = 16 << 10
PREFETCHED_BYTES = 1024  # the processor follows the rest of a longer row by itself

#: An item for each line of a row that is prefetched, so at most `width / LINE`, rounded up. A
#: tuple's length is part of its type, so a kernel is compiled for each, with its loops unrolled.
#: That takes a fifth off the time.
Lines = tuple[int, ...]


@kernel
def _rows_ahead(width: int) -> int:
    """A row's first line is asked for twice as early as this, to find its page in time."""
    return max(2, min(32, AHEAD_BYTES // max(width, 1)))


@kernel
def _copy_rows(table: int, rows: int, stride: int, width: int, ids: Array, out: int) -> bool:
    """It takes no `Lines`, so that one compiled version serves all small gathers."""
    ahead = _rows_ahead(width)
    for i in range(len(ids)):
        if i + 2 * ahead < len(ids):
            prefetch(table + ids[i + 2 * ahead] * stride)
            soon = table + ids[i + ahead] * stride
            line = (soon & -LINE) + LINE
            while line < soon + min(width, PREFETCHED_BYTES):
                prefetch(line)
                line += LINE
        row = ids[i]
        if row < 0 or row >= rows:
            return False
        # A copy of constant size is one instruction; any other is a call.
        if width == 8:
            copy_bytes(out + i * 8, table + row * stride, 8)
        elif width == 4:
            copy_bytes(out + i * 4, table + row * stride, 4)
        else:
            copy_bytes(out + i * width, table + row * stride, width)
    return True


@kernel
def _stream_rows(
    table: int, rows: int, stride: int, width: int, lines: Lines, ids: Array, out: int, seam: int
) -> bool:
    """Lines go straight from the table. `out` starts on a line, and a row is at least a line wide.

    A line that two rows share is put together in scratch memory: one row's end lies before `seam`,
    and the next row's start after it.
    """
    ahead = _rows_ahead(width)
    for i in range(len(ids)):
        if i + 2 * ahead < len(ids):
            prefetch(table + ids[i + 2 * ahead] * stride)
            soon = table + ids[i + ahead] * stride
            for line in range(1, len(lines)):
                prefetch(soon + line * LINE)
            prefetch(soon + min(width, PREFETCHED_BYTES) - 1)
        row = ids[i]
        if row < 0 or row >= rows:
            return False
        at, begun, done = table + row * stride, out % LINE, -out % LINE
        if begun:
            copy_bytes(seam, at, LINE)
            stream_line(out - begun, seam - begun)
        for _ in range(len(lines) - 2):  # a row has so many whole lines, wherever it starts
            stream_line(out + done, at + done)
            done += LINE
        while done + LINE <= width:
            stream_line(out + done, at + done)
            done += LINE
        copy_bytes(seam - LINE, at + width - LINE, LINE)
        out += width
    copy_bytes(out & -LINE, seam - out % LINE, out % LINE)
    return True


@kernel
def _gather_chunks(
    table: int, rows: int, stride: int, width: int, lines: Lines, ids: Array, out: int, state: Array
) -> None:
    """Copy chunks until none is left. `state` is the next chunk to claim, and a flag for a bad id.

    Threads share the work in here, and not in Python, where each chunk would wait for the GIL.
    """
    chunk = LINE * max(1, CHUNK_BYTES // (LINE * max(width, LINE)))  # so each starts on a line
    scratch = np.empty(3 * LINE, np.uint8)
    seam = (int(np.int64(scratch.ctypes.data)) + 2 * LINE) & -LINE
    while True:
        start = claim(state.ctypes.data) * chunk
        if start >= len(ids):
            break
        some, to = ids[start : start + chunk], out + start * width
        if width >= LINE and out % LINE == 0:
            good = _stream_rows(table, rows, stride, width, lines, some, to, seam)
        else:
            good = _copy_rows(table, rows, stride, width, some, to)
        drain()
        if not good:
            state[1] = 1
    scratch[0] = 0  # Numba frees an array after its last use, and taking its address is not one


def gather_rows(table: int, rows: int, stride: int, width: int, ids: Array, out: int) -> bool:
    """Copy `width` bytes from `table + id * stride` to `out`, for each id in turn.

    Every id is checked against `rows` just before it is used. Returns False if one failed.
    """
    ids = np.require(ids, np.int64, ["C", "A", "W"])
    traffic = len(ids) * max(width, LINE)
    if traffic < STREAM_BYTES:
        return _copy_rows(table, rows, stride, width, ids, out)
    state = np.zeros(2, np.int64)
    lines = (0,) * -(-min(max(width, 1), PREFETCHED_BYTES) // LINE)
    threads = min(thread_count(), traffic // THREAD_BYTES)
    run_together(
        lambda: _gather_chunks(table, rows, stride, width, lines, ids, out, state), threads
    )
    return not state[1]
