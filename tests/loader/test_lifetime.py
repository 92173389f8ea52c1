"""Threads, processes, descriptors and memory, from start to exit."""

import copy
import os
import pickle
import signal
import threading

import psutil
import pytest
import torch
from support import (
    NODES,
    Rows,
    assert_same,
    eventually,
    finish,
    ring,
    run_script,
    sampled,
    start_script,
)

import graphfeed as gf
from graphfeed.transforms import Map, SetBlockListLazyFeatures

X = torch.randn(NODES, 2)


def usage():
    process = psutil.Process()
    return threading.active_count(), process.num_fds(), len(process.children())


def back_to(baseline):
    eventually(lambda: all(now <= then for now, then in zip(usage(), baseline, strict=True)))


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_loops_that_break_leave_nothing_behind(tmp_path, workers):
    gf.write_samples(tmp_path, sampled())
    loader = gf.GraphDataLoader(gf.SampleStore(tmp_path), num_workers=workers)
    loader.attach_ndata("x", Rows(X))
    baseline = usage()
    for _ in range(100):
        for _batch in loader:
            assert threading.active_count() > baseline[0]
            break
    back_to(baseline)


def pid_of_reader(sample):
    return os.getpid()


@pytest.mark.parametrize("end", ["close", "drop"])
def test_persistent_workers_live_until_the_loader_is_closed_or_dropped(end):
    baseline = usage()
    loader = gf.GraphDataLoader(
        Map(range(8), pid_of_reader), batch_size=None, num_workers=2, persistent_workers=True
    )
    pids = set(loader)
    next(iter(loader))
    eventually(lambda: loader._workers._idle)
    assert len(pids) == 2
    assert set(loader) == pids
    if end == "close":
        loader.close()
        loader.close()
    else:
        del loader
    back_to(baseline)


def test_a_closed_pass_raises_rather_than_ending_early():
    loader = gf.GraphDataLoader(range(9), batch_size=None)
    batches = iter(loader)
    next(batches)
    loader.close()
    with pytest.raises(gf.GraphfeedError, match="closed"):
        next(batches)
    assert list(loader) == list(range(9))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_every_start_method_gives_the_same_batches(tmp_path, method):
    gf.write_samples(tmp_path / "store", sampled(), epochs=2)
    script = """
        import sys, torch
        import graphfeed as gf
        from graphfeed.transforms import SetBlockListLazyFeatures
        from support import assert_same

        def passes(dataset, **options):
            loader = gf.GraphDataLoader(SetBlockListLazyFeatures(dataset, ["x"]), **options)
            loader.attach_ndata("x", torch.arange(200))
            return [list(loader) for _ in range(2 if hasattr(dataset, "epoch") else 1)]

        if __name__ == "__main__":
            store = gf.SampleStore("store")
            expected = passes(store)
            options = {"num_workers": 1, "multiprocessing_context": sys.argv[1], "batch_size": None}
            assert_same(passes(store, persistent_workers=True, **options), expected)
            assert_same(passes((sample for sample in store), **options), expected[:1])
            print("same")
    """
    assert run_script(tmp_path, script, method).strip() == "same"


def test_a_loader_can_be_pickled_with_its_attachments():
    loader = gf.GraphDataLoader(SetBlockListLazyFeatures(sampled(), ["x", "y"]), shuffle=True)
    loader.attach_ndata("x", X)
    loader.attach_ndata("y", Rows(X))
    list(loader)
    twins = [pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)]
    assert_same([list(twin) for twin in twins], [list(loader)] * 2)


def die_on_3(sample):
    if sample == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return sample


def test_a_killed_worker_is_an_error_not_a_hang():
    loader = gf.GraphDataLoader(Map(range(9), die_on_3), num_workers=2)
    with pytest.raises(RuntimeError, match="worker"):
        list(loader)


def test_an_error_in_a_worker_keeps_its_type():
    loader = gf.GraphDataLoader(SetBlockListLazyFeatures([ring()], ["x"]), num_workers=1)
    with pytest.raises(gf.SampleError, match="list of blocks"):
        list(loader)


BLOCKED = """
    import signal, sys, threading, torch
    import graphfeed as gf
    from support import Rows, ring

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it

    def block(indices):
        if indices[0]:
            print("blocked", flush=True)
            threading.Event().wait()

    loader = gf.GraphDataLoader([ring(first=k) for k in range(9)], num_workers=int(sys.argv[1]))
    loader.attach_ndata("x", Rows(torch.ones(99), block))
    for batch in loader:
        if sys.argv[2] == "raise":
            raise ValueError("mid-loop")
"""


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c_exits_with_the_usual_status_while_a_storage_is_blocked(tmp_path, workers):
    process = start_script(tmp_path, BLOCKED, workers, "wait")
    assert process.stdout.readline() == "blocked\n"
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process, -signal.SIGINT, seconds=20).strip().endswith("KeyboardInterrupt")


@pytest.mark.slow
@pytest.mark.parametrize("waiter", ["loader", "map"])
def test_ctrl_c_that_does_not_wake_the_main_thread_still_ends_its_wait(tmp_path, waiter):
    script = """
        import signal, sys, threading, time, torch
        import graphfeed as gf
        from graphfeed._runtime.parallel import on_threads
        from support import Rows, ring

        signal.signal(signal.SIGINT, signal.default_int_handler)

        def block(_):
            time.sleep(0.5)  # for the main thread to start waiting
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
            threading.Event().wait()

        loader = gf.GraphDataLoader([ring()])
        loader.attach_ndata("x", Rows(torch.ones(99), block))
        list(loader if sys.argv[1] == "loader" else on_threads(block, [0], 2))
    """
    process = start_script(tmp_path, script, waiter)
    assert finish(process, -signal.SIGINT, seconds=60).strip().endswith("KeyboardInterrupt")


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_a_script_that_raises_mid_loop_exits(tmp_path, workers):
    process = start_script(tmp_path, BLOCKED, workers, "raise")
    assert finish(process, 1, seconds=60).strip().endswith("ValueError: mid-loop")


@pytest.mark.slow
def test_exit_is_clean_while_threads_are_busy_inside_pytorch(tmp_path):
    script = """
        import torch
        import graphfeed as gf
        from support import Rows, ring

        loader = gf.GraphDataLoader([ring()] * 999, prefetch_depth=500)
        loader.attach_ndata("x", Rows(torch.ones(9), lambda ids: torch.ones(3_000_000).exp()))
        batches = iter(loader)
        print(next(batches).num_nodes())
    """
    assert run_script(tmp_path, script).strip() == "5"


@pytest.mark.slow
def test_many_kept_batches_of_many_types_need_few_descriptors(tmp_path):
    script = """
        import resource, torch
        import graphfeed as gf

        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        graph = gf.Graph({("a", str(k), "a"): ([0], [1]) for k in range(50)}, 5000)
        graph.ndata[gf.NID] = torch.arange(5000)  # large enough to go through shared memory
        graph.edata[gf.EID] = {etype: torch.tensor([3]) for etype in graph.canonical_etypes}
        loader = gf.GraphDataLoader([graph] * 500, batch_size=None, num_workers=2)
        loader.attach_edata("w", dict.fromkeys(graph.canonical_etypes, torch.arange(5)))
        print(sum(int(w) for batch in list(loader) for w in batch.edata["w"].values()))
    """
    assert int(run_script(tmp_path, script)) == 500 * 50 * 3


@pytest.mark.slow
def test_memory_levels_off_over_fifty_epochs(tmp_path):
    script = """
        import psutil, torch
        import graphfeed as gf
        from support import random_edges

        def held():
            processes = [psutil.Process(), *psutil.Process().children()]
            sizes = [process.memory_full_info() for process in processes]
            return sum(size.pss for size in sizes), sum(each.num_fds() for each in processes)

        graph = gf.Topology.from_edges(*random_edges(20_000, 400_000))
        batches = gf.sample(graph, range(8000), gf.NeighborSampler([20]), batch_size=1000)
        gf.write_samples("store", batches)
        loader = gf.GraphDataLoader(gf.SampleStore("store"), num_workers=2, persistent_workers=True)
        loader.attach_ndata("x", torch.ones(20_000, 8))
        readings = []
        for epoch in range(50):
            for batch in loader:
                pass
            readings.append(held())
        for column in zip(*readings):
            print(min(column[-10:]) - max(column[5:15]))
    """
    # The 280 batches in between hold over 250 MB, and each crosses in a segment of its own.
    memory, descriptors = map(int, run_script(tmp_path, script).split())
    assert memory < 10_000_000
    assert descriptors <= 0


@pytest.mark.slow
def test_two_loaders_with_workers_and_a_cold_kernel_cache(tmp_path):
    gf.write_samples(tmp_path / "store", sampled())
    script = """
        import threading, torch
        import graphfeed as gf
        from numba.core.compiler_lock import global_compiler_lock
        from support import eventually

        train, valid = (gf.GraphDataLoader(gf.SampleStore("store"), num_workers=1) for _ in "ab")
        train.attach_ndata("x", torch.ones(200, 3))
        training = threading.Thread(target=lambda: print(len(list(train))))
        training.start()
        eventually(lambda: repr(global_compiler_lock._lock).startswith("<locked"), 100)
        count = len(list(valid))  # forks while the other loader compiles its gather
        training.join()
        print(count)
    """
    cache = str(tmp_path / "cache")
    assert run_script(tmp_path, script, NUMBA_CACHE_DIR=cache).split() == ["5", "5"]
