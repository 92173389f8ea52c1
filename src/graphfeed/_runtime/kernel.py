"""The one decorator for Numba kernels.

Numba's disk cache watches only the file that defines a kernel. So a kernel calls only kernels and
intrinsics of its own file, or an edit elsewhere would leave stale machine code in use. The
exceptions are the intrinsics here, whose meaning never changes.
"""

import contextlib
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from graphfeed._runtime.kernel_cache import KernelCache

LINE = 64  # the bytes of a cache line

_F = TypeVar("_F", bound=Callable[..., Any])


def kernel(function: _F) -> _F:
    """Compile `function` on first use, to run without the GIL; cache it on disk if possible."""
    compiled = numba.njit(nogil=True)(function)
    # No folder may be writable, and Numba does not promise to keep its cache's inner names.
    with contextlib.suppress(RuntimeError, OSError, AttributeError):
        compiled._cache = KernelCache(function)
    return cast(_F, compiled)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(context: Any, address: Any) -> Any:
    """In a kernel: start loading the cache line at `address`, which need not be valid.

    It goes to the second-level cache, which can have more misses in flight than the first.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], pointer), *map(word, (0, 2, 1))])

    return numba.types.void(numba.types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def copy_bytes(context: Any, to: Any, origin: Any, size: Any) -> Any:
    """In a kernel: `memcpy` between two addresses."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = [builder.inttoptr(address, ir.IntType(8).as_pointer()) for address in args[:2]]
        cgutils.raw_memcpy(builder, *pointers, args[2], 1)

    return numba.types.void(*[numba.types.int64] * 3), build


@intrinsic  # type: ignore[untyped-decorator]
def load_word(context: Any, address: Any) -> Any:
    """In a kernel: the 64-bit integer at `address`, which need not be aligned."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(64).as_pointer()), align=1)

    return numba.types.int64(numba.types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def stream_line(context: Any, to: Any, origin: Any) -> Any:
    """In a kernel: fill the line that starts at `to`, past the caches. `drain` must follow."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = ir.VectorType(ir.IntType(64), LINE // 8).as_pointer()
        line = builder.load(builder.inttoptr(args[1], pointer), align=1)
        store = builder.store(line, builder.inttoptr(args[0], pointer), align=LINE)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return numba.types.void(numba.types.int64, numba.types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def claim(context: Any, address: Any) -> Any:
    """In a kernel: add one to a shared counter and return its old value."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = builder.inttoptr(args[0], ir.IntType(64).as_pointer())
        return builder.atomic_rmw("add", counter, ir.IntType(64)(1), "seq_cst")

    return numba.types.int64(numba.types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def drain(context: Any) -> Any:
    """In a kernel: wait until other threads can see the lines that were streamed."""
    return numba.types.void(), lambda _, builder, *rest: builder.fence("seq_cst") and None


# A child forked while another thread compiles would inherit the compiler's lock, held for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
