"""The gather: rows at arbitrary ids, copied into one buffer about as fast as a plain copy.

Two things get it there. Each row is prefetched some rows before its turn, so that many cache misses
overlap. And a large result is written with streaming stores, which spare the memory bus the read
of every line that is about to be overwritten. How best to do each depends on the processor and on
the width of a row, by up to a quarter of the time, so the ways race each other as batches go by.

The kernels work on addresses, so a row's dtype and shape are nothing to them but its width.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from graphfeed._runtime.kernel import (
    LINE,
    copy_bytes,
    drain,
    kernel,
    load_word,
    prefetch,
    prefetch_near,
    stream_half,
    stream_line,
    stream_quarter,
)
from graphfeed._runtime.parallel import run_together, thread_count
from graphfeed._util.aliases import Array
from graphfeed.features.race import Race

STREAM_BYTES = 8 << 20  # a smaller result is better left in the cache for its consumer
THREAD_BYTES = 4 << 20  # the least work that pays for another thread
CHUNK_BYTES = 1 << 20
STAGE_BYTES = 8 << 10
PREFETCHED_BYTES = 1024  # the processor follows the rest of a longer row by itself

# A way is how rows are prefetched...
FAR = 0  # into the second-level cache, for cores that keep few first-level misses in flight
NEAR = 1  # into the first-level cache, a shorter way ahead
FAR_BYTES, NEAR_BYTES = 16 << 10, 5 << 10
# ...plus how they are written.
BURSTS = 0  # for cores whose streaming stores hold up the buffers that reads need
DIRECT = 2
WAYS = (FAR + BURSTS, NEAR + BURSTS, FAR + DIRECT, NEAR + DIRECT)
# Two more ways stand alone.
PLAIN = 4  # no streaming stores
PIECES = 8  # only for a width that is a multiple of `QUARTER`
HALF, QUARTER = LINE // 2, LINE // 4

#: An item for each line of a row that is prefetched, so at most `width / LINE`, rounded up. A
#: tuple's length is part of its type, so a kernel is compiled for each, with its loops unrolled.
#: That takes a fifth off the time.
Lines = tuple[int, ...]

_I64 = ir.IntType(64)


@intrinsic  # type: ignore[untyped-decorator]
def _claim(context: Any, address: Any) -> Any:
    """Add one to a shared counter and return its old value."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = builder.inttoptr(args[0], _I64.as_pointer())
        return builder.atomic_rmw("add", counter, _I64(1), "seq_cst")

    return types.int64(types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def _ticks(context: Any) -> Any:
    """A fast clock. It stands still except on x86: elsewhere, reading it may be forbidden."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not binding.get_process_triple().startswith("x86_64"):
            return _I64(0)
        kind = ir.FunctionType(_I64, [])
        return builder.call(builder.module.declare_intrinsic("llvm.readcyclecounter", (), kind), [])

    return types.int64(), build


@kernel
def _rows_ahead(width: int, near: bool) -> int:
    if near:
        return min(64, NEAR_BYTES // min(width, PREFETCHED_BYTES))
    return max(2, min(32, FAR_BYTES // max(width, 1)))


@kernel
def _look_ahead(
    table: int, stride: int, width: int, lines: Lines, ids: int, ahead: int, near: bool
) -> None:
    """Unless `near`, a row's first line is asked for twice as early, to find its page in time.

    `ids` is the address of the current id: counting references to an array would cost more here
    than the row's copy. `ahead` more ids must follow it if `near`, and twice as many otherwise.
    """
    row = table + load_word(ids + 8 * ahead) * stride
    last = row + min(width, PREFETCHED_BYTES) - 1
    if near:
        for line in range(len(lines)):
            prefetch_near(row + line * LINE)
        prefetch_near(last)
    else:
        prefetch(table + load_word(ids + 16 * ahead) * stride)
        for line in range(1, len(lines)):
            prefetch(row + line * LINE)
        prefetch(last)


@kernel
def _copy_rows(table: int, rows: int, stride: int, width: int, ids: Array, out: int) -> bool:
    """It does without `_look_ahead`, so that one compiled version serves all small gathers."""
    ahead = _rows_ahead(width, False)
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
def _stream_in_bursts(
    table: int,
    rows: int,
    stride: int,
    width: int,
    lines: Lines,
    ids: Array,
    out: int,
    stage: int,
    near: bool,
) -> bool:
    """Rows collect in the `STAGE_BYTES` at `stage`, and leave together. `out` starts on a line."""
    first, ahead = int(np.int64(ids.ctypes.data)), _rows_ahead(width, near)
    held = 0
    for i in range(len(ids)):
        if i + 2 * ahead < len(ids):
            _look_ahead(table, stride, width, lines, first + 8 * i, ahead, near)
        row = ids[i]
        if row < 0 or row >= rows:
            return False
        at, left = table + row * stride, width
        while left:
            size = min(left, STAGE_BYTES - held)
            copy_bytes(stage + held, at, size)
            at, left, held = at + size, left - size, held + size
            if held == STAGE_BYTES:
                for line in range(0, STAGE_BYTES, LINE):
                    stream_line(out + line, stage + line)
                out, held = out + STAGE_BYTES, 0
    copy_bytes(out, stage, held)
    return True


@kernel
def _stream_directly(
    table: int,
    rows: int,
    stride: int,
    width: int,
    lines: Lines,
    ids: Array,
    out: int,
    stage: int,
    near: bool,
) -> bool:
    """Lines go straight from the table. One that two rows share is put together at `stage`.

    `out` starts on a line, and a row is at least a line wide. The loop is not shared with the
    bursts', since a choice between the two at each row costs about a tenth of the time.
    """
    first, ahead = int(np.int64(ids.ctypes.data)), _rows_ahead(width, near)
    seam = stage + LINE  # one row's end lies before it, and the next row's start after
    for i in range(len(ids)):
        if i + 2 * ahead < len(ids):
            _look_ahead(table, stride, width, lines, first + 8 * i, ahead, near)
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
        copy_bytes(stage, at + width - LINE, LINE)
        out += width
    copy_bytes(out & -LINE, seam - out % LINE, out % LINE)
    return True


@kernel
def _stream_in_pieces(
    table: int, rows: int, stride: int, width: int, lines: Lines, ids: Array, out: int
) -> bool:
    """Rows of whole quarter lines need no seam. `out` starts on a line.

    It suits cores that queue few stores, and that drop a prefetch when too many are in flight. So
    each row is asked for again, just before its turn.
    """
    first, ahead = int(np.int64(ids.ctypes.data)), max(4, _rows_ahead(width, True) // 2)
    for i in range(len(ids)):
        if i + ahead < len(ids):
            _look_ahead(table, stride, width, lines, first + 8 * i, ahead, True)
            soon = table + load_word(first + 8 * (i + 2)) * stride
            for line in range(len(lines)):
                prefetch_near(soon + line * LINE)
        row = ids[i]
        if row < 0 or row >= rows:
            return False
        at, done = table + row * stride, out & QUARTER
        if done:
            stream_quarter(out, at)
        for _ in range(2 * len(lines) - 2):  # a row has so many halves, wherever it starts
            stream_half(out + done, at + done)
            done += HALF
        while done + HALF <= width:
            stream_half(out + done, at + done)
            done += HALF
        if done < width:
            stream_quarter(out + done, at + done)
        out += width
    return True


@kernel
def _gather_chunks(
    table: int,
    rows: int,
    stride: int,
    width: int,
    lines: Lines,
    ids: Array,
    out: int,
    chunk: int,
    ways: Array,
    ticks: Array,
    state: Array,
) -> None:
    """Copy chunks, each in its way, until none is left, and note the `ticks` that each took.

    `state` is the next chunk to claim, and a flag for a bad id. Threads share the work in here, and
    not in Python, where each chunk would wait for the GIL.
    """
    scratch = np.empty(STAGE_BYTES + LINE, np.uint8)
    stage = (int(np.int64(scratch.ctypes.data)) + LINE) & -LINE
    while True:
        number = _claim(state.ctypes.data)
        if number >= len(ways):
            break
        start, way, began = number * chunk, ways[number], _ticks()
        some, to, near = ids[start : start + chunk], out + start * width, bool(way & NEAR)
        if way == PLAIN:
            good = _copy_rows(table, rows, stride, width, some, to)
        elif way == PIECES:
            good = _stream_in_pieces(table, rows, stride, width, lines, some, to)
        elif way & DIRECT:
            good = _stream_directly(table, rows, stride, width, lines, some, to, stage, near)
        else:
            good = _stream_in_bursts(table, rows, stride, width, lines, some, to, stage, near)
        drain()
        ticks[number] = _ticks() - began
        if not good:
            state[1] = 1
    scratch[0] = 0  # Numba frees an array after its last use, and taking its address is not one


def _ways(width: int) -> tuple[int, ...]:
    return WAYS if width % QUARTER else (*WAYS, PIECES)


@lru_cache(maxsize=256)
def _race(width: int) -> Race:
    return Race(_ways(width))


def gather_rows(table: int, rows: int, stride: int, width: int, ids: Array, out: int) -> bool:
    """Copy `width` bytes from `table + id * stride` to `out`, for each id in turn.

    Every id is checked against `rows` just before it is used. Returns False if one failed.
    """
    ids = np.require(ids, np.int64, ["C", "A", "W"])
    traffic = len(ids) * max(width, LINE)
    if traffic < STREAM_BYTES:
        return _copy_rows(table, rows, stride, width, ids, out)
    chunk = LINE * max(1, CHUNK_BYTES // (LINE * max(width, LINE)))  # so each starts on a line
    chunks = -(-len(ids) // chunk)
    race = _race(width) if width >= LINE and out % LINE == 0 else None
    ways = race.deal(chunks) if race else np.full(chunks, PLAIN, np.int64)
    ticks, state = np.zeros(chunks, np.int64), np.zeros(2, np.int64)
    lines = (0,) * -(-min(max(width, 1), PREFETCHED_BYTES) // LINE)

    def work() -> None:
        _gather_chunks(table, rows, stride, width, lines, ids, out, chunk, ways, ticks, state)

    run_together(work, min(thread_count(), traffic // THREAD_BYTES))
    if race:
        whole = len(ids) // chunk
        race.report(ways[:whole], ticks[:whole])
    return not state[1]
