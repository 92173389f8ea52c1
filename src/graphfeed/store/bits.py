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
from graphfeed.core.kernel import kernel, load_word

WIDEST = 56
SLACK = 8

_WORD = ir.IntType(64).as_pointer()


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
        field = (load_word(address + (at >> 3)) >> (at & 7)) & mask
        out[i] = base + field
        largest = max(largest, field)
        at += width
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
