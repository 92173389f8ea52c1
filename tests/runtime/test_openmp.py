import ctypes
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch
from support import eventually

import graphfeed as gf
from graphfeed._runtime import openmp

RUNTIME = ctypes.CDLL(None)
LLVM = hasattr(RUNTIME, "kmp_set_blocktime")


@pytest.mark.skipif(LLVM, reason="this PyTorch does not use GNU OpenMP")
def test_threads_declared_to_openmp_end_with_their_owner():
    def running():
        return {thread.id for thread in psutil.Process().threads()}

    before, during = running(), set()

    def declare():
        openmp.declare(2)
        during.update(running() - before)

    owner = threading.Thread(target=declare)
    owner.start()
    owner.join()
    assert len(during) == 3
    eventually(lambda: not during & running())


def others_on_a_core():
    states = []
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # it has ended
            if int(task.name) != threading.get_native_id():
                states.append((task / "stat").read_text().rpartition(")")[2].split()[0])
    return "R" in states


@pytest.fixture
def long_spin():
    threads, spin = torch.get_num_threads(), RUNTIME.kmp_get_blocktime()
    torch.set_num_threads(2)
    RUNTIME.kmp_set_blocktime(100_000)
    yield RUNTIME.kmp_get_blocktime()
    openmp.rest()
    RUNTIME.kmp_set_blocktime(spin)
    torch.set_num_threads(threads)


@pytest.mark.interop
@pytest.mark.skipif(not LLVM, reason="this PyTorch does not use LLVM's OpenMP")
@pytest.mark.parametrize("depth", [0, 1])
def test_a_starved_model_stops_spinning_and_keeps_its_setting(long_spin, depth):
    class Slow:
        def fetch(self, indices, device, pin_memory=False):
            time.sleep(0.05)
            if indices[0] == 9:
                eventually(lambda: not others_on_a_core())
            return indices

    samples = [gf.LazyFeature("x", torch.tensor([i])) for i in range(10)]
    loader = gf.GraphDataLoader(samples, batch_size=None, prefetch_depth=depth)
    loader.attach_data("x", Slow())
    assert [int(torch.ones(1 << 20).sum() + x) - (1 << 20) for x in loader] == list(range(10))
    assert RUNTIME.kmp_get_blocktime() == long_spin
    torch.ones(1 << 20).sum()
    assert others_on_a_core()


@pytest.mark.parametrize(("setting", "expected"), [("1", {"declare", "rest"}), ("0", set())])
def test_the_loader_leaves_openmp_alone_when_told_to(monkeypatch, setting, expected):
    called = set()
    for name in ("declare", "rest"):
        monkeypatch.setattr(openmp, name, lambda *_, name=name: called.add(name))
    monkeypatch.setenv("GRAPHFEED_OPENMP", setting)
    list(gf.GraphDataLoader(gf.transforms.Map([0.02] * 12, time.sleep), batch_size=None))
    assert called == expected
    monkeypatch.setenv("GRAPHFEED_OPENMP", "off")
    with pytest.raises(ValueError, match="GRAPHFEED_OPENMP must be one of '0', '1'"):
        list(gf.GraphDataLoader([1]))
