"""The gather: rows at arbitrary ids, copied into one buffer about as fast as a plain copy.

Two things get it there. Each row is prefetched some rows before its turn, so that many cache misses
overlap. And a large result is written with streaming stores, which spare the memory bus the read
of every line that is about to be overwritten. How best to do each depends on the processor and on
the width of a row, by up to a quarter of the time, so the ways race each other as batches go by.

The kernels work on addresses, so one compiled version serves every dtype and shape.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from graphfeed.core.ids import Array
from graphfeed.core.kernel import copy_bytes, kernel, prefetch, prefetch_near
from graphfeed.core.race import Race
from graphfeed.core.threads import run_together, thread_count

LINE = 64
STREAM_BYTES = 8 << 20  # a smaller result is better left in the cache for its consumer
THREAD_BYTES = 4 << 20  # the least work that pays for starting a thread
CHUNK_BYTES = 1 << 20
STAGE_BYTES = 8 << 10
PREFETCHED_BYTES = 1024  # the processor follows the rest of a longer row by itself

# A way is how rows are prefetched...
FAR = 0  # into the second-level cache, for cores that keep few first-level misses in flight
NEAR = 1  # into the first-level cache, a short way ahead
HINT = 2  # one line in `HINTED_BYTES`, for cores that learn to fetch the lines around it
AHEAD_BYTES = (16 << 10, 6400, 4000)  # for each of those
HINTED_BYTES = 7 * LINE
# ...plus how they are written.
BURSTS = 0  # for cores whose streaming stores hold up the buffers that reads need
DIRECT = 4
PLAIN = 8  # no streaming stores
WAYS = (FAR + BURSTS, NEAR + BURSTS, FAR + DIRECT, NEAR + DIRECT, HINT + DIRECT)

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_LINE = ir.VectorType(_I64, LINE // 8)


@intrinsic  # type: ignore[untyped-decorator]
def _stream_line(context: Any, to: Any, source: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line = builder.load(builder.inttoptr(args[1], _LINE.as_pointer()), align=1)
        store = builder.store(line, builder.inttoptr(args[0], _LINE.as_pointer()), align=LINE)
        store.set_metadata("nontemporal", builder.module.add_metadata([_I32(1)]))

    return types.void(types.int64, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def _claim(context: Any, address: Any, amount: Any) -> Any:
    """Add to a shared counter and return its old value. It also drains the streaming stores."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.fence("seq_cst")
        counter = builder.inttoptr(args[0], _I64.as_pointer())
        return builder.atomic_rmw("add", counter, args[1], "seq_cst")

    return types.int64(types.int64, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def _drain(context: Any) -> Any:
    return types.void(), lambda context, builder, signature, args: builder.fence("seq_cst") and None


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
def _look_ahead(row: int, later: int, width: int, reach: int) -> None:
    """From `FAR`, the first line of a `later` row is asked for too, to find its page in time.

    It takes no array: counting references to one here would cost more than the row's copy.
    """
    end = row + min(width, PREFETCHED_BYTES)
    if reach == FAR:
        prefetch(later)
        for line in range((row & -LINE) + LINE, end, LINE):
            prefetch(line)
    elif reach == NEAR:
        for line in range(row & -LINE, end, LINE):
            prefetch_near(line)
    else:
        for line in range(row + min(width - 1, LINE), end, HINTED_BYTES):
            prefetch_near(line)


@kernel
def _rows_ahead(width: int, reach: int) -> int:
    if reach == FAR:
        return max(2, min(32, AHEAD_BYTES[FAR] // max(width, 1)))
    return min(64, AHEAD_BYTES[reach] // min(width, PREFETCHED_BYTES))


@kernel
def _copy_rows(table: int, rows: int, stride: int, width: int, ids: Array, out: int) -> bool:
    ahead = _rows_ahead(width, FAR)
    for i in range(len(ids)):
        if i + 2 * ahead < len(ids):
            soon, later = ids[i + ahead] * stride, ids[i + 2 * ahead] * stride
            _look_ahead(table + soon, table + later, width, FAR)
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
    table: int, rows: int, stride: int, width: int, ids: Array, out: int, stage: int, reach: int
) -> bool:
    """Rows collect in the `STAGE_BYTES` at `stage`, and leave together."""
    ahead = _rows_ahead(width, reach)
    held = 0
    for i in range(len(ids)):
        if i + 2 * ahead < len(ids):
            soon, later = ids[i + ahead] * stride, ids[i + 2 * ahead] * stride
            _look_ahead(table + soon, table + later, width, reach)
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
                    _stream_line(out + line, stage + line)
                out, held = out + STAGE_BYTES, 0
    copy_bytes(out, stage, held)
    return True


@kernel
def _stream_directly(
    table: int, rows: int, stride: int, width: int, ids: Array, out: int, stage: int, reach: int
) -> bool:
    """Lines go straight from the table. One that two rows share is put together at `stage`."""
    ahead = _rows_ahead(width, reach)
    seam = stage + LINE  # the last row's end lies before it, and the next row's start after
    for i in range(len(ids)):
        if i + 2 * ahead < len(ids):
            soon, later = ids[i + ahead] * stride, ids[i + 2 * ahead] * stride
            _look_ahead(table + soon, table + later, width, reach)
        row = ids[i]
        if row < 0 or row >= rows:
            return False
        at, begun = table + row * stride, out % LINE
        done = -out % LINE
        if begun:
            copy_bytes(seam, at, LINE)
            _stream_line(out - begun, seam - begun)
        while done + LINE <= width:
            _stream_line(out + done, at + done)
            done += LINE
        copy_bytes(stage, at + width - LINE, LINE)
        out += width
    copy_bytes(out & -LINE, seam - out % LINE, out % LINE)
    return True


@kernel
def _gather_chunks(
    table: int,
    rows: int,
    stride: int,
    width: int,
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
        number = _claim(state.ctypes.data, 1)
        if number >= len(ways):
            break
        start, way, began = number * chunk, ways[number], _ticks()
        some, to = ids[start : start + chunk], out + start * width
        if way == PLAIN:
            good = _copy_rows(table, rows, stride, width, some, to)
        elif way & DIRECT:
            good = _stream_directly(table, rows, stride, width, some, to, stage, way - DIRECT)
        else:
            good = _stream_in_bursts(table, rows, stride, width, some, to, stage, way)
        ticks[number] = _ticks() - began
        if not good:
            state[1] = 1
    scratch[0] = 0  # Numba frees an array after its last use, and taking its address is not one


@lru_cache(maxsize=256)
def _race(width: int) -> Race:
    return Race(WAYS)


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
    run_together(
        lambda: _gather_chunks(table, rows, stride, width, ids, out, chunk, ways, ticks, state),
        min(thread_count(), traffic // THREAD_BYTES),
    )
    if race:
        whole = len(ids) // chunk
        race.report(ways[:whole], ticks[:whole])
    return not state[1]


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
        source, target = data + at[i], out + to[i] * width
        if stream:
            for line in range(0, width, LINE):
                _stream_line(target + line, source + line)
        else:
            copy_bytes(target, source, width)
    _drain()
    return True


def move_rows(data: Array, at: Array, out: Array, to: Array) -> None:
    """Copy the row that starts at byte `at[i]` of `data` to `out[to[i]]`. Both are dense bytes."""
    (rows, width), address = out.shape, out.ctypes.data
    stream = out.size >= STREAM_BYTES and not width % LINE and not address % LINE
    if len(at) != len(to) or not _move_rows(
        data.ctypes.data, data.size, at, address, rows, width, to, stream
    ):
        raise IndexError("a row lies outside its buffer")
