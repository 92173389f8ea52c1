"""`Topology.build` when it is killed, loses a worker, or runs out of disk."""

import os
import shutil
import signal
import time
from concurrent.futures import Future
from functools import partial

import numpy as np
import pytest
from imports import files_in as files
from support import run_script

import graphfeed as gf
from graphfeed.io.input_file import InputFile

EDGES = np.random.default_rng(0).integers(900, size=(2, 40_000))
WEIGHTS = np.arange(40_000, dtype=np.float32)


class Inline:
    """An executor that counts its tasks, and is interrupted after some."""

    def __init__(self, most=None, before=lambda: None):
        self.tasks, self.most, self.before = 0, most, before

    def submit(self, function):
        self.before()
        if self.tasks == self.most:
            raise KeyboardInterrupt
        self.tasks += 1
        (future := Future()).set_result(function())
        return future


class Job:
    def __init__(self, folder):
        self.input, self.out, self.saved = folder / "edges.npy", folder / "out", folder / "saved"
        np.save(self.input, EDGES)

    def run(self, executor=None, weights=WEIGHTS, edges=None, **options):
        options = {"memory": 1, "overwrite": True, "edata": {"w": weights}} | options
        gf.Topology.build(edges or self.input, self.out, executor=executor, **options)
        return executor and getattr(executor, "tasks", None)

    def interrupt(self, after, **options):
        with pytest.raises(KeyboardInterrupt):
            self.run(Inline(after), **options)

    def check(self, weights=WEIGHTS, **options):
        graph = gf.Topology.from_edges(np.load(self.input), edata={"w": weights}, **options)
        graph.save(self.saved, overwrite=True)
        assert sorted(os.listdir(self.out)) == sorted(os.listdir(self.saved))
        assert files(self.out) == files(self.saved)


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def test_it_goes_on_from_its_finished_buckets(job):
    whole = job.run(Inline())
    job.interrupt(4)
    job.interrupt(3)
    assert job.run(Inline()) == whole - 7 > 0
    job.check()


def test_it_goes_on_under_another_budget(job, caplog):
    job.interrupt(4)
    assert job.run(Inline(), memory="1GB") == 1
    assert not caplog.records
    job.check()


@pytest.mark.parametrize("change", ["file", "weights", "num_nodes", "add_reverse"])
def test_nothing_is_kept_for_other_input(job, change):
    job.interrupt(6)
    if change == "file":
        before = job.input.stat()
        np.save(job.input, EDGES[::-1])
        os.utime(job.input, ns=(before.st_atime_ns, before.st_mtime_ns))
    options = {"weights": -WEIGHTS, "num_nodes": 1000, "add_reverse": True}
    options = {name: value for name, value in options.items() if name == change}
    job.run(**options)
    job.check(**options)


@pytest.mark.parametrize("name", ["0-run3", "0-run3-0", "0-array1", "0-sorted.json"])
@pytest.mark.parametrize("harm", ["bit", "zeros", "lost"])
def test_damaged_scratch_is_noticed(job, name, harm):
    job.interrupt(4)
    [path] = job.out.glob(f"*/{name}")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data if harm == "bit" else bytes(len(data)))
    if harm == "lost":
        path.unlink()
    job.run()
    job.check()


def test_an_interrupted_stream_leaves_nothing(job):
    job.interrupt(4, edges=iter([EDGES]))
    assert not job.out.exists()


def test_a_file_that_changes_while_it_is_read_is_refused(job, monkeypatch):
    real = InputFile.read

    def read(file, start, *arguments, **options):
        if start > 100_000 and np.load(job.input)[0, 0] != 901:
            time.sleep(0.02)  # the file's time moves in ticks
            np.save(job.input, EDGES * 0 + 901)
        return real(file, start, *arguments, **options)

    monkeypatch.setattr(InputFile, "read", read)
    with pytest.raises(gf.GraphError, match="has changed while it was read"):
        job.run()
    assert not job.out.exists()


def test_a_running_build_keeps_its_scratch_from_another(job):
    job.run(Inline(before=partial(next, (job.run() for _ in [1]), None)))
    job.check()


def test_scratch_is_freed_as_buckets_finish_and_stays_within_the_estimate(job, monkeypatch):
    sizes = []

    def measure():
        sizes.append(sum(path.stat().st_size for path in job.out.glob("*/*")))

    job.run(Inline(before=measure))
    assert sizes[-1] < sizes[0] < 17 * 40_000
    set_free(monkeypatch, int(max(sizes) * 0.95))
    with pytest.raises(gf.StoreError, match="disk space"):
        job.run()
    set_free(monkeypatch, int(max(sizes) * 1.1))
    job.run()
    job.check()


def set_free(monkeypatch, free):
    usage = shutil.disk_usage(".")._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)


def test_too_little_disk_is_refused_before_the_work_or_as_a_stream_is_read(job, monkeypatch):
    set_free(monkeypatch, 200_000)
    with pytest.raises(gf.StoreError, match=r"needs about 6.* kB .* room for 200.00 kB"):
        job.run()
    stream = iter(np.split(EDGES, 40, axis=1))
    with pytest.raises(OSError, match=r"needs at least 2.* kB"):
        job.run(edges=stream)
    assert len(list(stream)) > 20
    assert not job.out.exists()


def test_ids_with_gaps_are_named_as_the_cause_of_too_little_disk(job, monkeypatch):
    set_free(monkeypatch, 10**9)
    for edges in (tuple(EDGES * 10**9), iter([EDGES * 10**9])):
        with pytest.raises(gf.StoreError, match=r"899,000,000,001 nodes.*gf\.import_dataset"):
            job.run(edges=edges)


def test_a_full_temporary_folder_is_named(tmp_path):
    resource = pytest.importorskip("resource")
    edges = np.tile(EDGES, 5)
    graph = gf.Topology.build(edges, tmp_path, edata={"t": -np.arange(200_000)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    seeds, sampler = gf.Seeds(nodes=[0], time=[0]), gf.NeighborSampler([1], time="t")
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(gf.StoreError, match="set TMPDIR"):
            gf.sample(graph, seeds, sampler, batch_size=1)[0]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("limit", [100, 20_000, 200_000])
def test_a_write_that_fails_is_told_and_leaves_the_earlier_topology(job, limit):
    resource = pytest.importorskip("resource")
    job.run(add_reverse=True)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        with pytest.raises(gf.StoreError, match="is full"):
            job.run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    job.check(add_reverse=True)


KILLED_AT_EACH_STEP = """
    import itertools, os, shutil, signal, sys
    import graphfeed as gf

    def die_at(step):
        count = itertools.count()
        def before_call(frame, event, function):
            changes = ("write", "fsync", "replace", "rename", "truncate", "remove", "rmdir")
            if event == "c_call" and function.__name__ in changes and next(count) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.setprofile(before_call)

    gf.Topology.build("edges.npy", "new", memory=1)
    for step in itertools.count():
        shutil.copytree("old", f"runs/{step}")
        if not (child := os.fork()):
            die_at(step)
            gf.Topology.build("edges.npy", f"runs/{step}", memory=1, overwrite=True)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print(step)
            sys.exit(status)
"""


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_a_whole_topology_and_a_job_that_ends_well(tmp_path):
    np.save(edges := tmp_path / "edges.npy", EDGES[:, :6000])
    gf.Topology.from_edges([0], [1]).save(tmp_path / "old")
    steps, found, tasks = int(run_script(tmp_path, KILLED_AT_EACH_STEP)), [], []
    for step in range(steps + 1):
        found.append(gf.Topology.open(out := tmp_path / "runs" / str(step)).num_edges())
        gf.Topology.build(edges, out, memory=1, overwrite=True, executor=(counter := Inline()))
        tasks.append(counter.tasks)
        assert files(out) == files(tmp_path / "new")
        assert all(path.is_file() for path in out.iterdir())
    assert found == sorted(found)
    assert (set(found), set(tasks)) == ({1, 6000}, {0, 1, 2})


@pytest.mark.slow
def test_a_dask_worker_killed_mid_build_changes_no_byte(job, client, tmp_path):
    def die_once(marker):
        from graphfeed.topology.buckets import Bucket

        def put(bucket, number, start, array, real=Bucket._put):
            if number == 2 and start > 15_000 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return real(bucket, number, start, array)

        Bucket._put = put

    client.run(die_once, tmp_path / "died")
    job.run(client)
    assert (tmp_path / "died").exists()
    job.check()
