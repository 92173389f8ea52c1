"""Reusable memory for batches. Faulting in fresh pages costs several times the copy into them.

A buffer is lent through a `_Lease`, which is the base of the array handed out. Every view, tensor,
DGL graph or autograd node over that memory keeps the lease alive, and only its death gives the
buffer back. So nothing that a user still holds, in any form, is ever overwritten.
"""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import DTypeLike

from graphfeed._util.aliases import Array

ALIGNMENT = 64
SMALLEST = 1 << 17  # below this, the system's allocator reuses memory by itself
_FEWEST_POOLED_IDS = 1 << 17
IDLE_BYTES = 512 << 20  # the cap on idle memory, or IDLE_LARGEST times the largest idle buffer
IDLE_LARGEST = 4


class _Lease:
    __slots__ = ("__array_interface__", "buffer", "pool")

    def __init__(self, pool: "BufferPool", buffer: Array, size: int) -> None:
        self.pool = pool
        self.buffer = buffer
        address = buffer.ctypes.data
        self.__array_interface__ = {
            "data": (address + -address % ALIGNMENT, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not exiting():  # by then this module's names may be gone
            self.pool.give_back(self.buffer)


class BufferPool:
    def __init__(self, idle_bytes: int = IDLE_BYTES) -> None:
        self._cap = idle_bytes
        self.reset()

    def reset(self) -> None:
        """Start afresh, as a forked child must: the lock may be held, and the pages are shared."""
        self._lock = threading.Lock()
        self._idle: list[Array] = []  # longest idle first
        self._returned: deque[Array] = deque()

    def take(self, size: int) -> Array:
        """`size` bytes with arbitrary contents, aligned to a cache line."""
        need = size + ALIGNMENT
        with self._lock:
            self._settle()
            sizes = [len(buffer) for buffer in self._idle]
            fitting = [each for each in sizes if need <= each <= 2 * need]
            outgrown = [each for each in sizes if need // 2 < each < need]
            buffer = self._idle.pop(sizes.index(min(fitting))) if fitting else None
            if buffer is None and outgrown:
                # The new buffer takes its place, so growing batches do not leave a trail.
                del self._idle[sizes.index(max(outgrown))]
        if buffer is None:
            # Batches vary a little in size. Room that is never touched costs no memory.
            buffer = np.empty(need + need // 8, np.uint8)
        return np.asarray(_Lease(self, buffer, size))

    def give_back(self, buffer: Array) -> None:
        # The garbage collector can call this on a thread that holds the lock, so it looks first.
        # Not with `acquire(blocking=False)`: Ctrl-C just after that would leave the lock held.
        self._returned.append(buffer)
        if not self._lock.locked():
            with self._lock:
                self._settle()

    def trim(self) -> None:
        """Give all idle memory back to the system."""
        with self._lock:
            self._settle()
            self._idle.clear()

    def _settle(self) -> None:
        while self._returned:
            self._idle.append(self._returned.popleft())
        excess = sum(map(len, self._idle)) - self._cap
        if excess > 0:
            excess -= max(0, IDLE_LARGEST * max(map(len, self._idle)) - self._cap)
            while excess > 0:
                excess -= len(self._idle.pop(0))


POOL = BufferPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.reset)


def empty_array(shape: Sequence[int], dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < SMALLEST:
        return np.empty(shape, dtype)
    array: Array = POOL.take(size).view(dtype)
    return array.reshape(shape)


def empty_ids(*shape: int) -> Array:
    """For samplers, which make dozens of middling arrays a batch. The pool would slow those."""
    large = math.prod(shape) >= _FEWEST_POOLED_IDS
    return empty_array(shape, np.int64) if large else np.empty(shape, np.int64)


def empty_tensor(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    size = math.prod(shape) * dtype.itemsize
    if size < SMALLEST:
        return torch.empty(tuple(shape), dtype=dtype, device="cpu")
    return torch.from_numpy(POOL.take(size)).view(dtype).view(tuple(shape))


def copy_array(array: Array, dtype: DTypeLike | None = None) -> Array:
    copy = empty_array(array.shape, dtype or array.dtype)
    np.copyto(copy, array)
    return copy
