"""The one decorator for Numba kernels.

Numba's disk cache watches only the file that defines a kernel. So a kernel calls only kernels and
intrinsics of its own file, or an edit elsewhere would leave stale machine code in use.
"""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

_F = TypeVar("_F", bound=Callable[..., Any])


def kernel(function: _F) -> _F:
    """Compile `function` on first use, to run without the GIL; cache it on disk if possible."""
    try:
        return cast(_F, numba.njit(nogil=True, cache=True)(function))
    except RuntimeError:  # no folder is writable
        return cast(_F, numba.njit(nogil=True)(function))


# A child forked while another thread compiles would inherit the compiler's lock, held for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
