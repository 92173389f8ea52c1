"""The kernels that turn rows into codes and back. `levels.py` says what a code stands for.

Indices are unsigned where a loop must be vectorised: a signed one could count from the end.
"""

import numpy as np

from graphfeed._runtime.kernel import (
    LINE,
    claim,
    copy_bytes,
    drain,
    kernel,
    prefetch,
    stream_line,
)
from graphfeed._runtime.parallel import run_together, thread_count
from graphfeed._util.aliases import Array
from graphfeed.features.gather import CHUNK_BYTES, PREFETCHED_BYTES, STREAM_BYTES, THREAD_BYTES
from graphfeed.features.levels import ABOVE, ANCHOR, BELOW, FINE, FIRST, SPAN, Levels

_GROUP = 16  # so many rows of float32 fill whole lines, whatever their width
_AHEAD = 16


@kernel
def _level(numbers: Array, column: int | np.uint64, code: float) -> float:
    """`code` is not 0, and has the numbers' type. The anchor is added last, to round only once."""
    zero = numbers.dtype.type(0)
    steps = code - numbers[FIRST, column]
    inside = min(max(steps, zero), numbers[SPAN, column])
    beyond = steps - inside
    tails = min(beyond, zero) * numbers[BELOW, column] + max(beyond, zero) * numbers[ABOVE, column]
    level: float = numbers[ANCHOR, column] + (inside * numbers[FINE, column] + tails)
    return level


@kernel
def _decode_chunks(
    codes: Array, ids: Array, numbers: Array, bits: int, out: Array, stream: bool, state: Array
) -> None:
    """Decode chunks until none is left. `state` is as in the gather."""
    (rows, width), columns, size = codes.shape, out.shape[1], out.strides[0]
    chunk = _GROUP * max(1, CHUNK_BYTES // (_GROUP * size))
    group, zero = np.empty((_GROUP, columns), out.dtype), out.dtype.type(0)
    while True:
        start = claim(state.ctypes.data) * chunk
        if start >= len(ids):
            break
        for first in range(start, min(start + chunk, len(ids)), _GROUP):
            count = min(_GROUP, len(ids) - first)
            for i in range(count):
                if first + i + _AHEAD < len(ids):
                    soon = codes.ctypes.data + ids[first + i + _AHEAD] * width
                    for line in range(0, min(width, PREFETCHED_BYTES), LINE):
                        prefetch(soon + line)
                    prefetch(soon + width - 1)
                if not 0 <= ids[first + i] < rows:
                    state[1] = 1
                    return
                row = np.uint64(ids[first + i])
                for half in range(8 // bits):
                    shift, mask = np.uint8(4 * half), np.uint8((1 << bits) - 1)
                    for j in range(np.uint64(min(width, columns - half * width))):
                        code = out.dtype.type(np.uint8(codes[row, j] >> shift) & mask)
                        column = np.uint64(j) + np.uint64(half * width)
                        level = _level(numbers, column, code)
                        group[np.uint64(i), column] = level if code else zero
            to = out.ctypes.data + first * size
            if stream and count == _GROUP:
                for line in range(0, _GROUP * size, LINE):
                    stream_line(to + line, group.ctypes.data + line)
            else:
                copy_bytes(to, group.ctypes.data, count * size)
        drain()
    group[0, 0] = 0  # Numba frees an array after its last use, and taking its address is not one


def decode_rows(codes: Array, ids: Array, levels: Levels, out: Array) -> bool:
    """Write the rows of `codes` at `ids` to `out`, decoded. Returns False if an id is out of range.

    Both arrays are dense and have two dimensions, and `out` has the type of the levels.
    """
    if codes.shape[1] != levels.row_bytes or out.shape != (len(ids), levels.columns):
        raise ValueError("the codes do not fit their levels")
    codes, ids = codes.view(), np.require(ids, np.int64, ["C", "A", "W"])
    codes.flags.writeable = False  # as a mapped file is, so that one compiled version serves both
    stream = out.nbytes >= STREAM_BYTES and not out.ctypes.data % LINE
    state = np.zeros(2, np.int64)
    run_together(
        lambda: _decode_chunks(codes, ids, levels.numbers, levels.bits, out, stream, state),
        min(thread_count(), out.nbytes // THREAD_BYTES),
    )
    return not state[1]


def table_of(levels: Levels) -> Array:
    """Row `c` holds what the code `c` stands for in each column."""
    every = np.arange(1 << levels.bits)
    codes = np.repeat(every * (17 if levels.bits == 4 else 1), levels.row_bytes).astype(np.uint8)
    table = np.empty((len(every), levels.columns), levels.numbers.dtype)
    decode_rows(codes.reshape(len(every), -1), every, levels, table)
    return table


@kernel
def _encode(rows: Array, numbers: Array, rates: Array, bits: int, out: Array, error: Array) -> None:
    """`rates` are the steps to a unit: in the bulk, below it and above it."""
    columns, width, top = np.uint64(rows.shape[1]), np.uint64(out.shape[1]), (1 << bits) - 1.0
    codes = np.zeros(2 * width, np.uint8)
    for i in range(np.uint64(len(rows))):
        for j in range(columns):
            value = np.float64(rows[i, j])
            offset = value - numbers[ANCHOR, j]
            inside = min(max(offset, 0.0), np.float64(numbers[SPAN, j]) * numbers[FINE, j])
            beyond = offset - inside
            steps = inside * rates[0, j] + min(beyond, 0.0) * rates[1, j]
            steps += max(beyond, 0.0) * rates[2, j]
            # A bulk of one value has no length, and the steps above it start at its end.
            steps += numbers[SPAN, j] if beyond > 0 and rates[0, j] == 0 else 0.0
            code = min(max(np.rint(steps) + numbers[FIRST, j], 1.0), top)
            missed = abs(_level(numbers, j, numbers.dtype.type(code)) - value)
            error[j] = max(error[j], missed if value else 0.0)
            codes[j] = np.int32(code if value else 0.0)
        for j in range(width):
            out[i, j] = codes[j] | (codes[j + width] << 4)


def encode_rows(rows: Array, levels: Levels) -> tuple[Array, Array]:
    """The codes of dense, finite rows, and the greatest error that they make in each column."""
    if rows.shape[1] != levels.columns:
        raise ValueError("the rows do not fit their levels")
    lengths = levels.numbers[[FINE, BELOW, ABOVE]].astype(np.float64)
    rates = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 1e-300)
    codes, error = np.empty((len(rows), levels.row_bytes), np.uint8), np.zeros(levels.columns)
    _encode(rows, levels.numbers, rates, levels.bits, codes, error)
    return codes, error


@kernel
def _widen(rows: Array, least: Array, most: Array) -> bool:
    finite = True
    for i in range(np.uint64(len(rows))):
        for j in range(np.uint64(len(least))):
            value, low, high = rows[i, j], least[j], most[j]
            finite &= abs(value) < np.inf
            least[j] = value if (value < low) & (value != 0) else low
            most[j] = value if (value > high) & (value != 0) else high
    return finite


def nonzero_extremes(rows: Array) -> tuple[Array, Array] | None:
    """By column, and infinite in one of only zeros. None if a value is not finite."""
    least, most = (np.full(rows.shape[1], each, rows.dtype) for each in (np.inf, -np.inf))
    return (least, most) if _widen(rows, least, most) else None
