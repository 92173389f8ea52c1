"""Copies rows from any places in one buffer to any rows of another."""

import numpy as np

from graphfeed._runtime.kernel import LINE, copy_bytes, drain, kernel, prefetch, stream_line
from graphfeed._util.aliases import Array
from graphfeed.features.gather import PREFETCHED_BYTES, STREAM_BYTES
from graphfeed.features.work import Sink


@kernel
def _move_rows(
    data: int, size: int, at: Array, out: int, rows: int, width: int, to: Array, stream: bool
) -> bool:
    for i in range(len(at)):
        if i + 8 < len(at):
            for line in range(0, min(width, PREFETCHED_BYTES), LINE):
                prefetch(data + at[i + 8] + line)
                if not stream:
                    prefetch(out + to[i + 8] * width + line)
        if at[i] < 0 or at[i] > size - width or to[i] < 0 or to[i] >= rows:
            return False
        origin, target = data + at[i], out + to[i] * width
        if stream:
            for line in range(0, width, LINE):
                stream_line(target + line, origin + line)
        else:
            copy_bytes(target, origin, width)
    drain()
    return True


def move_rows(data: Array, at: Array, out: Array, to: Array) -> None:
    """Copy the row that starts at byte `at[i]` of `data` to `out[to[i]]`. Both are dense bytes."""
    (rows, width), address = out.shape, out.ctypes.data
    stream = out.size >= STREAM_BYTES and not width % LINE and not address % LINE
    if len(at) != len(to) or not _move_rows(
        data.ctypes.data, data.size, at, address, rows, width, to, stream
    ):
        raise IndexError("a row lies outside its buffer")


def in_order(out: Array) -> Sink:
    """Puts each wanted row in the row of `out` that has its number."""
    return lambda low, high, data, at: move_rows(data, at, out, np.arange(low, high))
