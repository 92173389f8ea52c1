"""Kernels that pack integers into fields of a fixed number of bits, lowest bit first.

A field is read or written as one unaligned 64-bit word. So fields have at most `WIDEST` bits, and
callers must leave `SLACK` bytes after the last one.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from graphfeed.core.ids import Array
from graphfeed.core.kernel import kernel, load_word

WIDEST = 56
SLACK = 8

_I64 = ir.IntType(64)
_WORD = _I64.as_pointer()
_EIGHT = ir.VectorType(_I64, 8)


@intrinsic  # type: ignore[untyped-decorator]
def _store(context: Any, address: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], _WORD), align=1)

    return types.void(types.int64, types.int64), build


@kernel
def pack(values: Array, base: int, width: int, address: int) -> None:
    word = filled = 0
    for value in values:
        word |= (value - base) << filled
        filled += width
        _store(address, word)
        address += filled >> 3
        word >>= filled & -8
        filled &= 7


@intrinsic  # type: ignore[untyped-decorator]
def _unpack_eights(context: Any, address: Any, base: Any, width: Any, out: Any) -> Any:
    """`unpack` for all but the last `len(out) % 8` fields, as vectors.

    Eight fields fill `width` bytes exactly, so each eight has the same offsets and shifts.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, base, width, _ = args
        array = context.make_array(out)(context, builder, args[3])
        stored = ir.VectorType(context.get_data_type(out.dtype), 8)

        def vector(items: list[Any]) -> Any:
            whole = _EIGHT(None)
            for lane, item in enumerate(items):
                whole = builder.insert_element(whole, item, _I64(lane))
            return whole

        def larger(one: Any, other: Any) -> Any:
            return builder.select(builder.icmp_signed(">", one, other), one, other)

        starts = [builder.mul(width, _I64(lane)) for lane in range(8)]
        offsets = [builder.lshr(start, _I64(3)) for start in starts]
        shifts = vector([builder.and_(start, _I64(7)) for start in starts])
        masks = vector([builder.sub(builder.shl(_I64(1), width), _I64(1))] * 8)
        bases, largest = vector([base] * 8), cgutils.alloca_once_value(builder, _EIGHT(None))
        with cgutils.for_range(builder, builder.lshr(array.nitems, _I64(3))) as loop:
            first = builder.add(address, builder.mul(loop.index, width))
            places = [builder.inttoptr(builder.add(first, each), _WORD) for each in offsets]
            words = vector([builder.load(place, align=1) for place in places])
            fields = builder.and_(builder.lshr(words, shifts), masks)
            builder.store(larger(fields, builder.load(largest)), largest)
            to = builder.gep(builder.bitcast(array.data, stored.as_pointer()), [loop.index])
            builder.store(builder.trunc(builder.add(fields, bases), stored), to, align=1)
        lanes = [builder.extract_element(builder.load(largest), _I64(lane)) for lane in range(8)]
        return reduce(larger, lanes)

    dense = out.ndim == 1 and out.layout == "C"
    return (types.int64(types.int64, types.int64, types.int64, out), build) if dense else None


@kernel
def unpack(address: int, base: int, width: int, out: Array) -> int:
    """Fill `out`, and return the largest field."""
    largest: int = _unpack_eights(address, base, width, out)
    for i in range(len(out) & -8, len(out)):
        at = i * width
        field = (load_word(address + (at >> 3)) >> (at & 7)) & ((1 << width) - 1)
        out[i] = base + field
        largest = max(largest, field)
    return largest


@kernel
def find_counted(values: Array, largest: int, counted: Array, others: Array) -> int:
    """Flag the longest subsequence that counts up by one to `largest`; return its length.

    The other values go to the end of `others`, which is as long as `values`.
    """
    wanted = largest
    for i in range(len(values) - 1, -1, -1):
        found = values[i] == wanted
        counted[i] = found
        others[np.uint64(i + largest - wanted)] = values[i]
        wanted -= found
    return largest - wanted


@kernel
def merge_counted(flags: Array, start: int, first_field: int, out: Array) -> None:
    """Fill `out` from a counter where a flag is 1, and from the next field where it is 0.

    The fields wait at the end of `out`, from `first_field` on, and there is one for each 0. Flags
    are bytes: of a single bit the compiler would make a branch, and they are as good as random.
    """
    at, last = first_field, len(out) - 1
    for i in range(len(out)):
        counted = -np.int64(flags[i])
        out[i] = (start & counted) | (out[np.uint64(min(at, last))] & ~counted)
        start -= counted  # type: ignore[assignment]
        at += 1 + counted  # type: ignore[assignment]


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
