"""Kernels that write integers into fields of a fixed number of bits, lowest bit first.

A field is read or written as one unaligned 64-bit word. So fields have at most `WIDEST` bits, and
callers must leave `SLACK` bytes after the last one. `bit_reader` reads them back.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array

WIDEST = 56
SLACK = 8

_WORD = ir.IntType(64).as_pointer()


@intrinsic  # type: ignore[untyped-decorator]
def _store(context: Any, address: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], _WORD), align=1)

    return types.void(types.int64, types.int64), build


@kernel
def write_fields(values: Array, base: int, width: int, address: int) -> None:
    word = filled = 0
    for value in values:
        word |= (value - base) << filled
        filled += width
        _store(address, word)
        address += filled >> 3
        word >>= filled & -8
        filled &= 7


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
