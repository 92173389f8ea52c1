"""Keeps PyTorch's idle threads from spinning on the cores that the loader needs.

After each operation they spin for milliseconds. There is a remedy for each of the two OpenMP
runtimes that PyTorch comes with, and neither leaves a setting changed. Both start a team whose
threads only call `free(NULL)`. With `GRAPHFEED_OPENMP=0` the loader uses neither.
"""

import ctypes
import os
from functools import cache

import torch

from graphfeed._util.arguments import one_of


def enabled() -> bool:
    setting = os.environ.get("GRAPHFEED_OPENMP") or "1"
    one_of(setting, "GRAPHFEED_OPENMP", ("0", "1"))
    return setting == "1"


@cache
def _runtime(llvm: bool) -> ctypes.CDLL | None:
    """The process's symbols, if its runtime is of that kind. LLVM's has GNU's entry points too."""
    loaded = ctypes.CDLL(None) if os.name == "posix" else None
    if hasattr(loaded, "GOMP_parallel") and hasattr(loaded, "kmp_set_blocktime") == llvm:
        return loaded
    return None


def declare(threads: int) -> None:
    """Count `threads` of ours among GNU OpenMP's, until the calling one ends.

    It stops spinning when it knows of more threads than cores. It knows only of those in its teams,
    so this starts one that sleeps. With cores to spare, nothing changes.
    """
    if gnu := _runtime(llvm=False):
        gnu.GOMP_parallel(gnu.free, None, 1 + threads, 0)


def rest() -> None:
    """With LLVM's or Intel's runtime, put the calling thread's team to sleep until its next job."""
    if (llvm := _runtime(llvm=True)) and (team := torch.get_num_threads()) > 1:
        spin = llvm.kmp_get_blocktime()
        try:
            llvm.kmp_set_blocktime(0)
            llvm.GOMP_parallel(llvm.free, None, team, 0)
        finally:
            llvm.kmp_set_blocktime(spin)
