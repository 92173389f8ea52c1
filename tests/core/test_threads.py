import ctypes
import threading

import psutil
import pytest
from support import eventually

from graphfeed.core import threads


def test_threads_declared_to_openmp_end_with_their_owner():
    if hasattr(ctypes.CDLL(None), "kmp_set_blocktime"):
        pytest.skip("this PyTorch does not use GNU OpenMP")

    def running():
        return {thread.id for thread in psutil.Process().threads()}

    before, during = running(), set()

    def declare():
        threads.declare_to_openmp(2)
        during.update(running() - before)

    owner = threading.Thread(target=declare)
    owner.start()
    owner.join()
    assert len(during) == 3
    eventually(lambda: not during & running())
