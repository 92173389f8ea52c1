"""Each ends in a rebuild or a clear error, and never in stale rows."""

import errno
import gc
import itertools
import os
import shutil

import numpy as np
import pytest
from plans import ROWS, check_rows, disk_use, loader_in, packs_in, planned, prepare, table
from support import finish, start_script

import graphfeed as gf
from graphfeed.io.direct import DirectFile
from graphfeed.transforms import Map

PACKED = pytest.mark.parametrize("method", ["kept", "windows"])


@pytest.fixture
def folder(tmp_path):
    return prepare(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("same_time", [False, True])
def test_a_replaced_feature_file_is_packed_anew(folder, same_time):
    planned(loader_in(folder), "kept", folder)
    before = (folder / "feat.npy").stat()
    np.save(folder / "feat.npy", table(seed=1))
    if same_time:
        os.utime(folder / "feat.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    loader = loader_in(folder)
    assert not planned(loader, "kept", folder).reused
    check_rows(loader, table(seed=1))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["direct", "kept", "windows", "memory"])
def test_a_file_replaced_under_a_plan_is_an_error(folder, method):
    loader = loader_in(folder)
    planned(loader, method)
    running = iter(loader)
    next(running)
    np.save(folder / "new.npy", table(seed=1))
    os.replace(folder / "new.npy", folder / "feat.npy")
    for attempt in (lambda: list(running), lambda: next(iter(loader)), lambda: loader.plan("1MB")):
        with pytest.raises(gf.FeatureError, match=r"feat.npy' has changed"):
            attempt()


class Shift:
    """It moves the input ids by `by`, which grows by `drift` at each call."""

    by = drift = 0

    def __call__(self, sample):
        self.by += self.drift
        nodes = sample[2][0].srcdata[gf.NID] = (sample[0] + self.by) % ROWS
        return nodes, *sample[1:]


def shifted(folder):
    shift = Shift()
    return shift, loader_in(folder, dataset=Map(gf.SampleStore(folder / "store"), shift))


@pytest.mark.slow
@PACKED
def test_a_transform_that_changes_ids_after_planning(folder, method):
    shift, loader = shifted(folder)
    planned(loader, method, folder)
    shift.drift = 1
    with pytest.raises(gf.PlanError, match="batch 0 asks for other rows of node feature 'feat'"):
        next(iter(loader))
    shift.drift = 0
    assert not planned(loader, method, folder).reused
    check_rows(loader, table())


def test_random_ids_are_refused_packs_but_work_without(folder):
    shift, loader = shifted(folder)
    shift.drift = 1
    with pytest.raises(gf.PlanError, match="disk=0"):
        planned(loader, "kept", folder)
    assert not packs_in(folder)
    planned(loader, "direct")
    check_rows(loader, table())


def flip(path, at):
    with open(path, "r+b") as file:
        file.seek(at, os.SEEK_END if at < 0 else os.SEEK_SET)
        byte = file.read(1)
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte[0] ^ 1]))


@pytest.mark.slow
@pytest.mark.parametrize("where", ["the cache's rows", "a batch's rows", "cut while open"])
def test_a_damaged_pack_is_mended(folder, where):
    loader = loader_in(folder)
    planned(loader, "kept", folder)
    [pack] = packs_in(folder)

    def run():
        if where == "the cache's rows":
            assert planned(loader, "kept", folder).reused
        for _ in range(2):
            check_rows(loader, table())

    if where == "cut while open":
        os.truncate(pack, pack.stat().st_size - 100_000)
    else:
        flip(pack, 5 if where == "the cache's rows" else 4096 * 1000 + 5)
    with pytest.warns(gf.GraphfeedWarning, match="damaged, and has been rebuilt"):
        run()
    run()


@pytest.mark.slow
@pytest.mark.parametrize("damage", [-1, -10, -14, "index", "cut", "empty"])
def test_a_pack_with_a_damaged_index_is_made_again(folder, damage):
    planned(loader_in(folder), "kept", folder)
    [pack] = packs_in(folder)
    if damage in ("cut", "empty"):
        os.truncate(pack, 4096 * 50 * (damage == "cut"))
    else:
        flip(pack, -6000 if damage == "index" else damage)
    loader = loader_in(folder)
    assert not planned(loader, "kept", folder).reused
    check_rows(loader, table())


def test_a_window_that_the_disk_garbles_is_mended(folder, monkeypatch):
    write, calls = DirectFile.write, itertools.count(1)

    def garbling(self, start, buffer):
        write(self, start, buffer)
        if next(calls) == 9:
            os.ftruncate(self.descriptor, start)

    monkeypatch.setattr(DirectFile, "write", garbling)
    loader = loader_in(folder)
    planned(loader, "windows")
    with pytest.warns(gf.GraphfeedWarning, match="damaged"):
        check_rows(loader, table())


@pytest.mark.slow
@PACKED
def test_a_disk_that_fills_up(folder, monkeypatch, method):
    pwrite, calls = os.pwrite, []

    def filling(*arguments):
        calls.append(None)
        if len(calls) > 150:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return pwrite(*arguments)

    def run():
        planned(loader, method, folder / "packs")
        check_rows(loader, table())

    loader = loader_in(folder)
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", filling)
        with pytest.raises(gf.PlanError, match=r"packs.*No space left.*lower disk="):
            run()
    gc.collect()
    assert disk_use(folder / "packs") == 0
    run()


@PACKED
def test_a_disk_without_room_is_refused_at_once(folder, monkeypatch, method):
    usage = shutil.disk_usage(folder)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(gf.PlanError, match="has 1,000 free"):
        planned(loader_in(folder), method, folder)


@pytest.mark.slow
@pytest.mark.parametrize(("call", "count"), [("pwrite", 200), ("replace", 1)])
def test_a_kill_during_packing_leaves_nothing_that_is_used(folder, call, count):
    script = """
        import itertools, os, pathlib, sys, plans
        loader = plans.loader_in(pathlib.Path())
        plans.planned(loader, "kept")  # compiles, which writes files too
        real, calls = getattr(os, sys.argv[1]), itertools.count(1)
        def dying(*arguments):
            if next(calls) == int(sys.argv[2]):
                os.kill(os.getpid(), 9)
            return real(*arguments)
        setattr(os, sys.argv[1], dying)
        plans.planned(loader, "kept", ".")
    """
    finish(start_script(folder, script, call, count), status=-9)
    assert [path.suffix for path in packs_in(folder)] == [".part"]
    loader = loader_in(folder)
    assert not planned(loader, "kept", folder).reused
    assert [path.suffix for path in packs_in(folder)] == [".pack"]
    check_rows(loader, table())


def test_an_id_out_of_range_is_named_when_planning(folder):
    np.save(folder / "short.npy", table(100))
    with pytest.raises(gf.IdError, match="'feat' has 100 rows, but batch 0 asks for node"):
        loader_in(folder, gf.open_features(folder / "short.npy")).plan("1MB")


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["raises", "bad id"])
def test_an_error_met_ahead_arrives_in_its_turn(folder, fault):
    samples, failing = list(gf.SampleStore(folder / "store")), []

    def maybe(index):
        if index in failing and fault == "raises":
            raise KeyError("lost")
        if index in failing:
            samples[index][2][0].srcdata[gf.NID][0] = -1
        return samples[index]

    loader = loader_in(folder, dataset=Map(range(24), maybe), batch_size=None)
    planned(loader, "windows")
    failing.append(14)
    running = iter(loader)
    for _ in range(14):
        next(running)
    with pytest.raises(KeyError if fault == "raises" else gf.IdError):
        next(running)


@pytest.mark.parametrize("firsts", [(0, 15_000), (0,), (0, 10_000, 20_000)])
def test_a_scan_that_skips_or_adds_rows_is_refused(folder, firsts):
    class Wrong:
        shape, dtype = (ROWS, 64), np.float32

        def fetch(self, indices, device, pin_memory=False):
            return table()[indices]

        def scan(self):
            return ((first, table(10_000)) for first in firsts)

    with pytest.raises(gf.FeatureError, match="must give its 20,000 rows in order"):
        planned(loader_in(folder, Wrong()), "kept")


def test_a_users_own_map_is_watched_or_left_alone(tmp_path):
    path = prepare(tmp_path) / "feat.npy"
    writable = np.load(path, mmap_mode="r+")
    loader = loader_in(tmp_path, writable)
    with pytest.warns(gf.GraphfeedWarning, match="writable map"):
        loader.plan("1MB", "1GB")
    writable += 1
    check_rows(loader, np.array(writable))
    loader = loader_in(tmp_path, np.load(path, mmap_mode="r"))
    assert loader.plan("1MB", "1GB").method == "kept"
    np.save(path, np.zeros_like(np.array(writable)))
    with pytest.raises(gf.FeatureError, match="has changed"):
        next(iter(loader))


def test_a_replacement_with_the_same_size_and_time_is_noticed(tmp_path):
    path = prepare(tmp_path) / "feat.npy"
    loader = loader_in(tmp_path)
    planned(loader, "kept", tmp_path)
    np.save(other := tmp_path / "other.npy", np.load(path) + 1)
    os.utime(other, ns=(path.stat().st_atime_ns, path.stat().st_mtime_ns))
    os.replace(other, path)
    with pytest.raises(gf.FeatureError, match="has changed"):
        next(iter(loader))


@pytest.mark.slow
def test_planning_again_frees_the_old_packs_and_a_failure_keeps_the_plan(tmp_path):
    loader = loader_in(prepare(tmp_path), num_workers=1, persistent_workers=True)
    disk = loader.plan("1MB").keeping_bytes
    for memory in ("1MB", "1.1MB"):
        assert loader.plan(memory, disk, tmp_path).method == "kept"
        next(iter(loader))
        assert len(list(tmp_path.rglob("*.pack"))) == 1
    with pytest.raises(gf.PlanError):
        loader.plan(1)
    check_rows(loader, table())
    assert loader.stats.pack_bytes
    with pytest.warns(gf.GraphfeedWarning, match="other plans are using"):
        loader_in(tmp_path).plan("1MB", disk, tmp_path)
    loader.close()
