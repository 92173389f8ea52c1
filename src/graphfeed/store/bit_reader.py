"""Kernels that read back what `bit_writer` wrote. Fields are taken eight at a time, as vectors.

A large result is written with streaming stores, which spare the read of each line that is about to
be overwritten. The gather would empty the caches before the model came to it anyway.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from graphfeed._runtime.kernel import LINE, drain, kernel, load_word
from graphfeed._util.aliases import Array

STREAM_BYTES = 2 << 20

#: `_ZEROS[byte, n]` is the number of zeros among the lowest `n` bits of `byte`, for `n` up to 8.
_ZEROS = np.array(
    [[(~byte & ((1 << n) - 1)).bit_count() for n in range(9)] for byte in range(256)], np.uint8
)
_BYTE, _I64 = ir.IntType(8), ir.IntType(64)
_EIGHT = ir.VectorType(_I64, 8)


class _Lanes:
    """Builds the code for a vector of eight values. Its arguments are all LLVM's values."""

    def __init__(self, context: Any, builder: Any) -> None:
        self._context, self._builder = context, builder

    def of(self, items: list[Any]) -> Any:
        whole = _EIGHT(None)
        for lane, item in enumerate(items):
            whole = self._builder.insert_element(whole, item, _I64(lane))
        return whole

    def all(self, item: Any) -> Any:
        return self.of([item] * 8)

    def load(self, address: Any, offset: Any, kind: Any) -> Any:
        builder = self._builder
        pointer = builder.inttoptr(builder.add(address, offset), kind.as_pointer())
        return builder.load(pointer, align=1)

    def fields(self, address: Any, starts: list[Any], shifts: Any, width: Any) -> Any:
        """The fields that lie `starts` bits after `address`. `shifts` equals `starts`, modulo 8."""
        builder = self._builder
        words = self.of([self.load(address, builder.lshr(at, _I64(3)), _I64) for at in starts])
        mask = builder.sub(builder.shl(_I64(1), width), _I64(1))
        return builder.and_(builder.lshr(words, builder.and_(shifts, _EIGHT(7))), self.all(mask))

    def fill(self, kind: Any, out: Any, stream: Any, eight: Callable[[Any], Any]) -> Any:
        """Fill each whole eight of `out`, and return the largest field.

        `eight(index)` gives the fields that were used, and the values to store.
        """
        builder = self._builder
        array = self._context.make_array(kind)(self._context, builder, out)
        stored = ir.VectorType(self._context.get_data_type(kind.dtype), 8)
        largest = cgutils.alloca_once_value(builder, _EIGHT(0))

        def larger(one: Any, other: Any) -> Any:
            return builder.select(builder.icmp_signed(">", one, other), one, other)

        def step(index: Any, align: int) -> Any:
            fields, values = eight(index)
            builder.store(larger(fields, builder.load(largest)), largest)
            to = builder.gep(builder.bitcast(array.data, stored.as_pointer()), [index])
            return builder.store(builder.trunc(values, stored), to, align=align)

        count = builder.lshr(array.nitems, _I64(3))
        with builder.if_else(stream) as (streamed, plain):
            with streamed, cgutils.for_range(builder, count) as loop:
                store = step(loop.index, kind.dtype.bitwidth)  # the bytes in eight of them
                store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))
            with plain, cgutils.for_range(builder, count) as loop:
                step(loop.index, 1)
        lanes = [builder.extract_element(builder.load(largest), _I64(lane)) for lane in range(8)]
        return reduce(larger, lanes)


def _signature(numbers: Any, out: Any) -> Any:
    dense = out.ndim == 1 and out.layout == "C"
    given = types.UniTuple(types.int64, len(numbers))
    return types.int64(given, out, types.boolean) if dense else None


@intrinsic  # type: ignore[untyped-decorator]
def _read_eights(context: Any, numbers: Any, out: Any, stream: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, base, width = cgutils.unpack_tuple(builder, args[0])
        lanes = _Lanes(context, builder)
        # Eight fields fill `width` bytes exactly, so each eight has the same offsets and shifts.
        starts = [builder.mul(width, _I64(lane)) for lane in range(8)]

        def eight(index: Any) -> Any:
            first = builder.add(address, builder.mul(index, width))
            fields = lanes.fields(first, starts, lanes.of(starts), width)
            return fields, builder.add(fields, lanes.all(base))

        return lanes.fill(out, args[1], args[2], eight)

    return _signature(numbers, out), build


@intrinsic  # type: ignore[untyped-decorator]
def _merge_eights(context: Any, numbers: Any, out: Any, stream: Any) -> Any:
    """Flags are as good as random, so nothing branches on them: every lane reads the next field."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags, zeros, start, address, base, width = cgutils.unpack_tuple(builder, args[0])
        lanes, used = _Lanes(context, builder), cgutils.alloca_once_value(builder, _I64(0))

        def eight(index: Any) -> Any:
            flag, before = builder.zext(lanes.load(flags, index, _BYTE), _I64), builder.load(used)
            row = builder.add(zeros, builder.mul(flag, _I64(_ZEROS.shape[1])))
            skips = [builder.zext(lanes.load(row, _I64(n), _BYTE), _I64) for n in range(9)]
            builder.store(builder.add(before, skips.pop()), used)
            starts = [builder.mul(builder.add(before, skip), width) for skip in skips]
            # The same numbers of fields again, as a vector: moving them into one costs more.
            taken = builder.zext(lanes.load(row, _I64(0), ir.VectorType(_BYTE, 8)), _EIGHT)
            taken = builder.add(taken, lanes.all(before))
            shifts = builder.mul(*[builder.and_(v, _EIGHT(7)) for v in (taken, lanes.all(width))])
            fields = lanes.fields(address, starts, shifts, width)
            first = lanes.all(builder.add(start, builder.shl(index, _I64(3))))
            counter = builder.sub(builder.add(first, _EIGHT(list(range(8)))), taken)
            own = builder.and_(lanes.all(flag), _EIGHT([1 << lane for lane in range(8)]))
            counted = builder.icmp_signed("!=", own, _EIGHT(0))
            values = builder.select(counted, counter, builder.add(fields, lanes.all(base)))
            return builder.select(counted, _EIGHT(0), fields), values

        return lanes.fill(out, args[1], args[2], eight)

    return _signature(numbers, out), build


@kernel
def _streams(out: Array) -> bool:
    return out.nbytes >= STREAM_BYTES and out.ctypes.data % LINE == 0


@kernel
def _field(address: int, width: int, number: int) -> int:
    at = number * width
    field: int = (load_word(address + (at >> 3)) >> (at & 7)) & ((1 << width) - 1)
    return field


@kernel
def read_fields(address: int, base: int, width: int, out: Array) -> int:
    """Fill `out` with `base` plus each field, and return the largest field."""
    largest: int = _read_eights((address, base, width), out, _streams(out))
    drain()
    for i in range(len(out) & -8, len(out)):
        field = _field(address, width, i)
        out[i], largest = base + field, max(largest, field)
    return largest


@kernel
def count_zeros(flags: Array, count: int) -> int:
    """Among the first `count` bits."""
    zeros = int(_ZEROS[flags[-1], count & 7]) if count & 7 else 0
    for i in range(count >> 3):
        zeros += _ZEROS[flags[i], 8]
    return zeros


@kernel
def merge_counted(
    flags: Array, start: int, address: int, fields: int, base: int, width: int, out: Array
) -> int:
    """Like `read_fields` where a flag is 0. Where it is 1, the value is the next of a counter.

    There must be exactly as many `fields` as zeros. One more may be read, from `SLACK`.
    """
    bits, zeros = np.int64(flags.ctypes.data), np.int64(_ZEROS.ctypes.data)
    largest: int = _merge_eights((bits, zeros, start, address, base, width), out, _streams(out))
    drain()
    for i in range(len(out) - 1, (len(out) & -8) - 1, -1):
        if flags[i >> 3] >> (i & 7) & 1:
            out[i] = start + i - fields
        else:
            fields -= 1
            field = _field(address, width, fields)
            out[i], largest = base + field, max(largest, field)
    return largest


@kernel
def expand_runs(lengths: Array, indptr: Array, out: Array) -> bool:
    """Write `lengths[v]` copies of each `v` to `out`, and where each run starts to `indptr`.

    Returns whether the runs fill `out` exactly. They never go past it.
    """
    at = 0
    indptr[0] = 0
    for value in range(len(lengths)):
        length = lengths[value]
        if length < 0 or length > len(out) - at:
            return False
        if length <= 16 and at + 16 <= len(out):
            # A fixed count compiles to a few stores, and the next run overwrites the excess.
            for i in range(16):
                out[np.uint64(at + i)] = value
        else:
            for i in range(length):
                out[np.uint64(at + i)] = value
        at += lengths[value]
        indptr[value + 1] = at
    return at == len(out)
