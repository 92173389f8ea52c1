"""The gather: rows at arbitrary ids, copied into one buffer about as fast as a plain copy.

Two things get it there. Each row is prefetched some rows before its turn, so that many cache misses
overlap. And a large result is written with streaming stores, which spare the memory bus the read
of every line that is about to be overwritten.

The kernels work on addresses, so one compiled version serves every dtype and shape.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from graphfeed.core.ids import Array
from graphfeed.core.kernel import copy_bytes, kernel, prefetch, prefetch_near
from graphfeed.core.threads import run_together, thread_count

LINE = 64
STREAM_BYTES = 8 << 20  # a smaller result is better left in the cache for its consumer
THREAD_BYTES = 4 << 20  # the least work that pays for starting a thread
CHUNK_BYTES = 1 << 20
AHEAD_BYTES = 16 << 10
STAGE_BYTES = 8 << 10
PREFETCHED_BYTES = 1024  # the processor follows the rest of a longer row by itself
#: AMD's cores keep many first-level misses in flight, and are faster with rows fetched straight
#: there, a short way ahead. Intel's keep few.
NEAR = binding.get_host_cpu_name().startswith("znver")
NEAR_BYTES = 6400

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


@kernel
def _look_ahead(
    table: int, stride: int, width: int, ids: Array, i: int, ahead: int, near: bool
) -> None:
    """Unless `near`, a row's first line is asked for twice as early, to find its page in time."""
    if i + 2 * ahead >= len(ids):
        return
    if near:
        row = table + ids[i + min(2 * ahead, NEAR_BYTES // min(width, PREFETCHED_BYTES))] * stride
        for line in range(row & -LINE, row + min(width, PREFETCHED_BYTES), LINE):
            prefetch_near(line)
    else:
        prefetch(table + ids[i + 2 * ahead] * stride)
        row = table + ids[i + ahead] * stride
        for line in range((row & -LINE) + LINE, row + min(width, PREFETCHED_BYTES), LINE):
            prefetch(line)


@kernel
def _copy_rows(table: int, rows: int, stride: int, width: int, ids: Array, out: int) -> bool:
    ahead = max(2, min(32, AHEAD_BYTES // max(width, 1)))
    for i in range(len(ids)):
        _look_ahead(table, stride, width, ids, i, ahead, False)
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
    table: int, rows: int, stride: int, width: int, ids: Array, out: int, stage: int, near: bool
) -> bool:
    """Needs `out` aligned to a line, and `STAGE_BYTES` of scratch at `stage`.

    Rows collect there and leave in bursts: streaming stores between the reads would hold up the
    buffers that those need.
    """
    ahead = max(2, min(32, AHEAD_BYTES // width))
    held = 0
    for i in range(len(ids)):
        _look_ahead(table, stride, width, ids, i, ahead, near)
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
def _gather_chunks(
    table: int,
    rows: int,
    stride: int,
    width: int,
    ids: Array,
    out: int,
    stream: bool,
    near: bool,
    state: Array,
) -> None:
    """Copy chunks until none is left. `state` is the next row to claim, and a flag for a bad id.

    Threads share the work in here, and not in Python, where each chunk would wait for the GIL.
    """
    chunk = LINE * max(1, CHUNK_BYTES // (LINE * max(width, LINE)))  # so each starts on a line
    scratch = np.empty(STAGE_BYTES + LINE, np.uint8)
    stage = (int(np.int64(scratch.ctypes.data)) + LINE) & -LINE
    while True:
        start = _claim(state.ctypes.data, chunk)
        if start >= len(ids):
            break
        some, to = ids[start : start + chunk], out + start * width
        if stream:
            good = _stream_rows(table, rows, stride, width, some, to, stage, near)
        else:
            good = _copy_rows(table, rows, stride, width, some, to)
        if not good:
            state[1] = 1
    scratch[0] = 0  # Numba frees an array after its last use, and taking its address is not one


def gather_rows(table: int, rows: int, stride: int, width: int, ids: Array, out: int) -> bool:
    """Copy `width` bytes from `table + id * stride` to `out`, for each id in turn.

    Every id is checked against `rows` just before it is used. Returns False if one failed.
    """
    ids = np.require(ids, np.int64, ["C", "A", "W"])
    traffic = len(ids) * max(width, LINE)
    stream = width >= LINE and traffic >= STREAM_BYTES and out % LINE == 0
    state = np.zeros(2, np.int64)

    def work() -> None:
        _gather_chunks(table, rows, stride, width, ids, out, stream, NEAR, state)

    if traffic < 2 * THREAD_BYTES:
        work()
    else:
        run_together(work, min(thread_count(), traffic // THREAD_BYTES))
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
