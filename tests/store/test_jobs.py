"""`write_samples` on threads, processes and a Dask cluster, and after a crash."""

import os
import pickle
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from reference import World
from support import assert_same, eventually, finish, need, sampled, start_script, topology, watched

import graphfeed as gf
from graphfeed._runtime import parallel
from graphfeed.io.artifact import JOB
from graphfeed.topology import saved
from graphfeed.transforms import Map


def files(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.fixture(params=["none", "threads", "fork", "spawn", "dask"])
def executor(request, monkeypatch):
    if request.param == "none":
        monkeypatch.setattr(parallel, "WORTH_THREADS", 0)
        yield None
    elif request.param == "dask":
        yield request.getfixturevalue("client")
    else:
        threads = request.param == "threads"
        with (
            ThreadPoolExecutor(3)
            if threads
            else ProcessPoolExecutor(2, get_context(request.param)) as pool
        ):
            yield pool


class InTurn(Map):
    """It has no capability, so a plain `SampleWriter` writes it."""

    thread_safe, identity = False, None


@pytest.mark.slow
def test_every_executor_writes_the_bytes_that_one_writer_does(tmp_path, executor):
    world = World(True)
    sampler = gf.LinkSampler(gf.HopSampler([2, 2], time="t"), negatives=1)
    batches = gf.sample(world.graph, {world.etype: range(50)}, sampler, batch_size=4, shuffle=True)
    datasets = [batches, Map(sampled(shuffle=True), tuple), list("abcde")]
    if need("pymetis"):
        datasets.append(gf.sample(world.graph, range(6), gf.ClusterGCNSampler(6), batch_size=2))
    for number, dataset in enumerate(datasets):
        for size in (None, 3):
            ours, plain = tmp_path / f"ours-{number}-{size}", tmp_path / f"plain-{number}-{size}"
            gf.write_samples(ours, dataset, epochs=2, executor=executor, samples_per_shard=size)
            in_turn = InTurn(dataset, lambda sample: sample)
            gf.write_samples(plain, in_turn, epochs=2, samples_per_shard=size)
            assert files(ours) == files(plain)


@pytest.mark.slow
@pytest.mark.parametrize("has_url", [False, True])
def test_dask_workers_open_the_topology_once_and_return_little(tmp_path, client, has_url):
    graph = gf.Topology.from_edges(*np.random.default_rng(0).integers(1000, size=(2, 50_000)))
    if has_url:
        graph.save(tmp_path / "graph")
        graph = gf.Topology.open(tmp_path / "graph")
    sent, futures, dask = [], [], client.get_executor(pure=False)

    class Spy:
        def submit(self, function, task):
            sent.append(len(pickle.dumps(task)))
            futures.append(dask.submit(function, task))
            return futures[-1]

    def count_loads():
        load, saved.loads = getattr(saved, "real_load", saved.load), []
        saved.real_load, saved.load = load, lambda folder: saved.loads.append(1) or load(folder)

    client.run(count_loads)
    batches = watched(tmp_path, graph)
    gf.write_samples(tmp_path / "store", batches, executor=Spy(), samples_per_shard=2)
    assert len(sent) == 10
    assert max(sent) < 3000
    assert max(len(pickle.dumps(future.result())) for future in futures) < 400
    assert max(client.run(lambda: len(saved.loads)).values()) == 1
    assert os.getpid() not in {pid for _, pid, _ in batches.sampler.calls()}


@pytest.mark.slow
def test_a_dask_worker_killed_mid_job_changes_no_byte(tmp_path, client):
    gf.write_samples(tmp_path / "local", watched(tmp_path), epochs=2, samples_per_shard=4)
    batches = watched(tmp_path, stall=9)

    def kill():
        eventually(lambda: batches.sampler.calls(9), 120)
        os.kill(batches.sampler.calls(9)[0][1], signal.SIGKILL)

    killer = threading.Thread(target=kill)
    killer.start()
    gf.write_samples(tmp_path / "dask", batches, epochs=2, samples_per_shard=4, executor=client)
    killer.join()
    assert len(batches.sampler.calls(9)) >= 3
    assert files(tmp_path / "dask") == files(tmp_path / "local")


@pytest.mark.slow
def test_a_job_that_failed_does_only_the_rest(tmp_path, executor):
    store = tmp_path / "store"
    gf.write_samples(tmp_path / "whole", watched(tmp_path), samples_per_shard=4)
    with pytest.raises(OSError, match="the machine failed"):
        gf.write_samples(store, watched(tmp_path, fail=17), samples_per_shard=4, executor=executor)
    with pytest.raises(gf.StoreNotFoundError, match="unfinished"):
        gf.SampleStore(store)
    done = {int(path.stem.split("-")[-1]) for path in (store / JOB).glob("*-0-*.json")}
    assert done == {0, 4, 8, 12} if executor is None else done <= {0, 4, 8, 12}
    assert done
    batches = watched(tmp_path)
    gf.write_samples(store, batches, samples_per_shard=4)
    assert {row[0] // 4 * 4 for row in batches.sampler.calls()} == set(range(0, 20, 4)) - done
    assert files(store) == files(tmp_path / "whole")


@pytest.mark.slow
def test_a_job_killed_over_an_old_store_resumes(tmp_path):
    script = """
        import pathlib, graphfeed as gf
        from support import watched
        batches = watched(pathlib.Path(), stall=9)
        gf.write_samples("store", batches, samples_per_shard=4, overwrite=True)
    """
    gf.write_samples(tmp_path / "store", ["old"])
    process = start_script(tmp_path, script)
    eventually(lambda: len(list((tmp_path / "store" / JOB).glob("*.json"))) == 2, 120)
    process.kill()
    finish(process, -9)
    assert list(gf.SampleStore(tmp_path / "store")) == ["old"]
    batches = watched(tmp_path)
    gf.write_samples(tmp_path / "store", batches, samples_per_shard=4, overwrite=True)
    assert sorted(row[0] for row in batches.sampler.calls()) == list(range(8, 20))
    assert_same(list(gf.SampleStore(tmp_path / "store")), list(batches))


@pytest.mark.parametrize("change", ["seed", "graph", "edge_ids", "shard", "receipt"])
def test_nothing_is_kept_of_another_job_or_of_damaged_work(tmp_path, change):
    store = tmp_path / "store"
    with pytest.raises(OSError, match="the machine failed"):
        gf.write_samples(store, watched(tmp_path, fail=5), samples_per_shard=4)
    for path in store.glob({"shard": "shards/*", "receipt": f"{JOB}/*"}.get(change, "none")):
        path.write_bytes(path.read_bytes()[:-1])
    graph = topology().edge_subset(np.arange(1499)) if change == "graph" else None
    batches = watched(tmp_path, graph, seed=int(change == "seed"))
    options = {"samples_per_shard": 4, "edge_ids": change != "edge_ids"}
    gf.write_samples(store, batches, **options)
    assert len(batches.sampler.calls()) == 20
    gf.write_samples(tmp_path / "fresh", batches, **options)
    assert files(store) == files(tmp_path / "fresh")


def test_the_format_asked_of_the_sampler_changes_no_byte(tmp_path, dgl):
    for format in ("native", "dgl"):
        gf.write_samples(tmp_path / format, sampled(format=format))
    assert files(tmp_path / "native") == files(tmp_path / "dgl")


def test_progress_shows_on_request_and_not_in_a_pipe(tmp_path, capsys):
    gf.write_samples(tmp_path / "quiet", sampled())
    assert capsys.readouterr() == ("", "")
    gf.write_samples(tmp_path / "shown", sampled(), epochs=2, progress=True)
    assert "10/10" in capsys.readouterr().err


def test_what_an_executor_cannot_do_is_refused(tmp_path):
    with ThreadPoolExecutor() as pool, pytest.raises(TypeError, match="can only be iterated"):
        gf.write_samples(tmp_path, iter([1]), executor=pool)
    for executor in (4, ThreadPoolExecutor):
        with pytest.raises(TypeError, match="executor must be an instance"):
            gf.write_samples(tmp_path, sampled(), executor=executor)
