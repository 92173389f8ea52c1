import numpy as np
import torch

from graphfeed._runtime.pool import BufferPool

MB = 1 << 20


def idle_bytes(pool):
    return sum(map(len, [*pool._idle, *pool._returned]))


def test_a_released_buffer_is_used_again():
    pool = BufferPool()
    address = pool.take(MB).ctypes.data
    assert idle_bytes(pool) > MB
    assert pool.take(MB + 1000).ctypes.data == address
    assert address % 64 == 0


def test_any_view_keeps_a_buffer_out_of_the_pool():
    for hold in (
        lambda a: a[5:9],
        lambda a: a.view(np.int64).reshape(2, -1)[1],
        lambda a: torch.from_numpy(a).view(torch.float32)[3:].detach(),
        lambda a: torch.from_numpy(a).untyped_storage(),
        memoryview,
    ):
        pool = BufferPool()
        held = hold(pool.take(MB))
        assert idle_bytes(pool) == 0
        del held
        assert idle_bytes(pool) > 0


def test_idle_memory_is_capped():
    pool = BufferPool(idle_bytes=10 * MB)
    held = [pool.take(MB) for _ in range(50)]
    del held
    assert 5 * MB < idle_bytes(pool) <= 10 * MB
    pool.trim()
    assert idle_bytes(pool) == 0


def test_growing_requests_leave_no_trail():
    pool = BufferPool()
    for size in range(MB, 8 * MB, MB // 4):
        pool.take(size)
    assert idle_bytes(pool) < 10 * MB
