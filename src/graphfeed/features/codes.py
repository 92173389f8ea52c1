"""The kernels that turn rows into codes and back. `levels.py` says what a code stands for.

Indices are unsigned where a loop must be vectorised: a signed one could count from the end.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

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
_AHEAD, _LANES = 2 * _GROUP, 16


@kernel
def _level(numbers: Array, column: int | np.uint64, code: float) -> float:
    """`code` is not 0, and has the numbers' type. The anchor is added last, to round only once."""
    zero = numbers.dtype.type(0)
    steps = code - numbers[FIRST, column]
    inside = min(max(steps, zero), numbers[SPAN, column])
    beyond = steps - inside
    below, above = numbers[BELOW, column], numbers[ABOVE, column]
    tail = beyond * (below if beyond < 0 else above)
    level: float = numbers[ANCHOR, column] + (inside * numbers[FINE, column] + tail)
    return level


@intrinsic  # type: ignore[untyped-decorator]
def _decode_lanes(context: Any, numbers: Any, column: Any, rows: Any, part: Any, out: Any) -> Any:
    """`_level` for `_LANES` columns from `column` on, whose numbers stay in registers meanwhile.

    `rows` holds the address of the codes for each row of `out`. `part` is where these columns'
    codes start in a row, and the shift and the mask that take them out of their bytes.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        table, addresses, group = (
            context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 2, 4)
        )
        floats = ir.VectorType(context.get_value_type(numbers.dtype), _LANES)
        bytes_, words = (ir.VectorType(ir.IntType(bits), _LANES) for bits in (8, 32))
        start, shift, mask = cgutils.unpack_tuple(builder, args[3])
        zero, columns = floats(None), builder.extract_value(table.shape, 1)

        def lanes_of(array: Any, row: Any) -> Any:
            at = builder.gep(array.data, [builder.add(builder.mul(row, columns), args[1])])
            return builder.bitcast(at, floats.as_pointer())

        def in_every_lane(number: Any) -> Any:
            word = builder.trunc(number, words.element)
            first = builder.insert_element(words(None), word, words.element(0))
            return builder.shuffle_vector(first, first, words(None))

        def pick(left: Any, test: str, right: Any, yes: Any, no: Any) -> Any:
            return builder.select(builder.fcmp_ordered(test, left, right), yes, no)

        own = [builder.load(lanes_of(table, columns.type(row)), align=1) for row in range(6)]
        shift, mask = in_every_lane(shift), in_every_lane(mask)
        with cgutils.for_range(builder, addresses.nitems) as loop:
            at = builder.add(builder.load(builder.gep(addresses.data, [loop.index])), start)
            packed = builder.load(builder.inttoptr(at, bytes_.as_pointer()), align=1)
            code = builder.and_(builder.lshr(builder.zext(packed, words), shift), mask)
            code = builder.sitofp(code, floats)
            steps = builder.fsub(code, own[FIRST])
            inside = pick(steps, ">", zero, steps, zero)
            inside = pick(inside, "<", own[SPAN], inside, own[SPAN])
            beyond = builder.fsub(steps, inside)
            tail = builder.fmul(beyond, pick(beyond, "<", zero, own[BELOW], own[ABOVE]))
            level = builder.fadd(own[ANCHOR], builder.fadd(builder.fmul(inside, own[FINE]), tail))
            builder.store(pick(code, ">", zero, level, zero), lanes_of(group, loop.index), align=1)

    return types.void(numbers, types.int64, rows, types.UniTuple(types.int64, 3), out), build


@kernel
def _decode_chunks(
    codes: Array, ids: Array, numbers: Array, bits: int, out: Array, stream: bool, state: Array
) -> None:
    """Decode chunks until none is left. `state` is as in the gather.

    While one group of rows is decoded, the next is prefetched and the last is streamed out.
    """
    (rows, width), columns, size = codes.shape, out.shape[1], out.itemsize * out.shape[1]
    chunk, mask = _GROUP * max(1, CHUNK_BYTES // (_GROUP * size)), (1 << bits) - 1
    table, addresses = np.int64(codes.ctypes.data), np.empty(_GROUP, np.int64)
    result, groups = int(np.int64(out.ctypes.data)), np.empty((2, _GROUP, columns), out.dtype)
    turns = max(1, (columns - width) // _LANES + width // _LANES)
    share = -(-_GROUP * size // LINE // turns) * LINE
    while True:
        start = claim(state.ctypes.data) * chunk
        if start >= len(ids):
            break
        stop, origin, to, owed = min(start + chunk, len(ids)), 0, 0, 0
        for first in range(start, stop, _GROUP):
            count, group, turn = min(_GROUP, stop - first), groups[first // _GROUP & 1], 0
            for i in range(_GROUP):
                row = ids[first + min(i, count - 1)]
                if row < 0 or row >= rows:
                    state[1] = 1
                    return
                addresses[i] = table + row * width
            for half in range(8 // bits):
                span = min(width, columns - half * width)
                for j in range(0, span if span >= _LANES else 0, _LANES):
                    at = min(j, span - _LANES)  # the last lanes overlap those before
                    _decode_lanes(
                        numbers, half * width + at, addresses, (at, 4 * half, mask), group
                    )
                    coming = first + _AHEAD + turn
                    for i in range(coming, min(first + _AHEAD + _GROUP, len(ids)), turns):
                        for line in range(0, min(width, PREFETCHED_BYTES), LINE):
                            prefetch(table + ids[i] * width + line)
                        prefetch(table + ids[i] * width + width - 1)
                    for _ in range(0, min(share, owed), LINE):
                        stream_line(to, origin)
                        origin, to, owed = origin + LINE, to + LINE, owed - LINE
                    turn += 1
                for i in range(count if span < _LANES else 0):
                    for j in range(span):
                        code = out.dtype.type(codes[ids[first + i], j] >> 4 * half & mask)
                        level = _level(numbers, half * width + j, code)
                        group[i, half * width + j] = level if code else 0
            copy_bytes(to, origin, owed)
            origin, to = int(np.int64(group.ctypes.data)), result + first * size
            owed = count * size
            if not stream or first + _GROUP >= stop:
                copy_bytes(to, origin, owed)
                owed = 0
        drain()
    groups[0, 0, 0] = 0  # as in the gather, this keeps it alive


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


def level_table(levels: Levels) -> Array:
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
