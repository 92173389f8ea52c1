"""Kernels that pack integers into fields of a fixed number of bits, lowest bit first.

A field is read or written as one unaligned 64-bit word. So fields have at most `WIDEST` bits, and
callers must leave `SLACK` bytes after the last one.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from graphfeed.core.ids import Array
from graphfeed.core.kernel import kernel

WIDEST = 56
SLACK = 8

_WORD = ir.IntType(64).as_pointer()


@intrinsic  # type: ignore[untyped-decorator]
def _load(context: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], _WORD), align=1)

    return types.int64(types.int64), build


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


@kernel
def unpack(address: int, base: int, width: int, out: Array) -> int:
    """Fill `out`, and return the largest field."""
    mask = (1 << width) - 1
    largest = at = 0
    for i in range(len(out)):
        field = (_load(address + (at >> 3)) >> (at & 7)) & mask
        out[i] = base + field
        largest = max(largest, field)
        at += width
    return largest


@kernel
def find_counted(values: Array, largest: int, counted: Array) -> int:
    """Flag the longest subsequence that counts up by one to `largest`; return its length."""
    wanted = largest
    for i in range(len(values) - 1, -1, -1):
        found = values[i] == wanted
        counted[i] = found
        wanted -= found
    return largest - wanted


@kernel
def unpack_counted(
    flags: int, start: int, address: int, fields: int, base: int, width: int, out: Array
) -> tuple[int, int]:
    """Fill `out` from a counter where a flag is set, and from the next field where it is not.

    Returns the largest field used and the counter's last value. It reads no further than `fields`
    fields, whatever the flags say.
    """
    mask = (1 << width) - 1
    end = fields * width
    largest = at = 0
    for first in range(0, len(out), 32):
        word = _load(flags + (first >> 3))
        for i in range(first, min(first + 32, len(out))):
            # No branch on the flag: it is as good as random.
            counted = -(word & 1)
            word >>= 1
            safe = min(at, end)
            field = (_load(address + (safe >> 3)) >> (safe & 7)) & mask & ~counted
            out[np.uint64(i)] = (start & counted) | ((base + field) & ~counted)
            largest = max(largest, field)
            start -= counted
            at += width & ~counted
    return largest, start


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
