"""Users' storages under a plan, written with public names alone."""

import concurrent.futures
import dataclasses
import pickle
import threading
import time

import numpy as np
import pytest
import torch
from plans import ROWS, WIDTH, check_rows, loader_in, packs_in, planned, prepare, table
from support import finish, start_script

import graphfeed as gf

METHODS = pytest.mark.parametrize("method", ["direct", "kept", "windows", "memory"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("plans"))


class Fetched(gf.FeatureStorage):
    shape, dtype = (ROWS, WIDTH), torch.float32

    def __init__(self, seed=0, **attributes):
        self.rows, self.calls = table(seed=seed), []
        vars(self).update(attributes)

    def fetch(self, indices, device, pin_memory=False, **kwargs):
        self.calls.append(indices)
        return self.rows[indices.numpy()]


class Plannable(Fetched):
    plannable = True


class Ranged(Plannable):
    def read_range(self, start, stop):
        self.calls.append((start, stop))
        future = concurrent.futures.Future()
        future.set_result(self.rows[start:stop])
        return future


class Scanned(Fetched):
    def scan(self):
        return ((first, self.rows[first : first + 777]) for first in range(0, ROWS, 777))


def reused(folder, storage, directory):
    """Whether a plan finds its packs. The rows must be the storage's either way."""
    loader = loader_in(folder, storage)
    report = planned(loader, "kept", directory)
    check_rows(loader, storage.rows)
    return report.reused


@pytest.mark.slow
@METHODS
def test_shape_dtype_and_fetch_are_enough(folder, method):
    loader = loader_in(folder, storage := Plannable(), shuffle=True)
    planned(loader, method)
    check_rows(loader, table())
    assert all(ids.dtype == torch.int64 and (ids.diff() > 0).all() for ids in storage.calls)


def test_a_scan_reads_consecutive_ranges_that_fit_the_memory(folder):
    loader = loader_in(folder, storage := Ranged())
    planned(loader, "kept", memory="2MB")
    check_rows(loader, table())
    starts, stops = np.array(storage.calls).T
    assert [*starts, ROWS] == [0, *stops]
    assert 0 < (stops - starts).min() <= (stops - starts).max() < 2_000_000 / (4 * WIDTH)


def test_a_plannable_storage_may_stream_its_rows_instead(folder, tmp_path):
    storage = Scanned(plannable=True, version=1)
    assert [reused(folder, storage, tmp_path) for _ in range(2)] == [False, True]
    assert storage.calls == []


@pytest.mark.slow
def test_a_later_run_reuses_the_packs_of_a_version_and_not_of_another(folder, tmp_path):
    script = """
        import pathlib, sys, numpy as np, graphfeed as gf, plans
        class Mine(gf.FeatureStorage):
            shape, dtype, plannable = (plans.ROWS, plans.WIDTH), np.float32, True
            def __init__(self, version):
                self.version, self.rows = version, plans.table(seed=version)
            def fetch(self, indices, device, pin_memory=False, **kwargs):
                return self.rows[indices.numpy()]
        for version in map(int, sys.argv[2:]):
            loader = plans.loader_in(pathlib.Path(sys.argv[1]), Mine(version))
            print(plans.planned(loader, "kept", "packs").reused)
            plans.check_rows(loader, plans.table(seed=version))
    """
    runs = [finish(start_script(tmp_path, script, folder, *each)) for each in ([0], [0, 1])]
    assert [run.split() for run in runs] == [["False"], ["True", "False"]]


def test_without_a_version_no_pack_outlasts_the_plan(folder, tmp_path):
    assert not reused(folder, Plannable(), tmp_path)
    assert not packs_in(tmp_path)


@pytest.mark.slow
def test_one_version_of_other_classes_or_features_has_other_packs(folder, tmp_path):
    assert not reused(folder, Plannable(0, version=1), tmp_path)
    assert not reused(folder, Ranged(1, version=1), tmp_path)
    loader = loader_in(folder, Plannable(0, version=1))
    loader.attach_ndata("other", Plannable(2, version=1), on="inputs")
    planned(loader, "kept", tmp_path)
    nodes, _, blocks = next(iter(loader))
    assert np.array_equal(blocks[0].srcdata["feat"], table(seed=0)[nodes])
    assert np.array_equal(blocks[0].srcdata["other"], table(seed=2)[nodes])


@pytest.mark.slow
@METHODS
def test_a_version_that_changes_under_a_plan_is_an_error_until_the_next_plan(folder, method):
    loader = loader_in(folder, storage := Plannable(version="old"))
    planned(loader, method)
    running = iter(loader)
    next(running)
    storage.version, storage.rows = "new", table(seed=1)
    for attempt in (lambda: list(running), lambda: next(iter(loader))):
        with pytest.raises(gf.FeatureError, match=r"'feat' has changed.*'old' to 'new'"):
            attempt()
    planned(loader, method)
    check_rows(loader, table(seed=1))


def test_a_version_that_changes_during_packing_leaves_no_pack(folder, tmp_path):
    class Changing(Plannable):
        version = property(lambda self: len(self.calls) > 3)

    with pytest.raises(gf.FeatureError, match="has changed"):
        planned(loader_in(folder, Changing()), "kept", tmp_path)
    assert not packs_in(tmp_path)


def test_a_pickled_loader_finds_the_packs_again(folder, tmp_path):
    loader = loader_in(folder, Plannable(version=1))
    planned(loader, "kept", tmp_path)
    check_rows(pickle.loads(pickle.dumps(loader)), table())
    assert len(packs_in(tmp_path)) == 1


@pytest.mark.slow
def test_fetches_ranges_and_versions_are_asked_for_one_at_a_time(folder):
    inside, overlaps = threading.Lock(), []

    def alone(answer):
        if inside.acquire(blocking=False):
            time.sleep(0.0005)
            inside.release()
        else:
            overlaps.append(answer)
        return answer

    class Connection(Plannable):
        version = property(lambda self: alone(1))

        def fetch(self, indices, device, pin_memory=False, **kwargs):
            return alone(self.rows[indices.numpy()])

        def read_range(self, start, stop):
            return alone(self.rows[start:stop])

    loaders = [loader_in(folder, storage) for storage in [Connection()] * 2]
    planned(loaders[0], "windows")
    planned(loaders[1], "direct")
    assert len(list(zip(*loaders, strict=True))) == 24
    assert overlaps == []


class Short(Plannable):
    def read_range(self, start, stop):
        return self.rows[start : stop - 1]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Plannable(shape=None), "lacks a valid shape"),
        (lambda: Plannable(shape=(-1, WIDTH)), "lacks a valid shape"),
        (lambda: Plannable(dtype="text"), "lacks a valid dtype"),
        (lambda: Plannable(dtype=None), "lacks a valid dtype"),
        (lambda: Plannable(dtype=torch.float16), "has rows of torch.float16.*gave torch.float32"),
        (lambda: Plannable(shape=(ROWS, 65)), r"shape \(65,\), but gave.*\(64,\)"),
        (lambda: Plannable(version=lambda: 1), "a string or a number as its version"),
        (Short, r"was asked for [\d,]+ rows, but returned shape"),
    ],
)
def test_a_broken_contract_is_named(folder, make, words):
    with pytest.raises(gf.FeatureError, match=f"node feature 'feat'.*{words}"):
        planned(loader_in(folder, make()), "kept")


def test_a_faulty_version_property_is_not_taken_for_no_version(folder):
    class Faulty(Plannable):
        version = property(lambda self: self.misspelt)

    with pytest.raises(AttributeError, match="misspelt"):
        loader_in(folder, Faulty()).plan("1MB")


@pytest.mark.parametrize("own", [{}, {"version": 3}, {"read_range": None}, {"plannable": "soon"}])
def test_a_subclass_that_does_not_opt_in_stays_unplanned(folder, own):
    loader = loader_in(folder, storage := Fetched(**own))
    with pytest.warns(gf.GraphfeedWarning, match="nothing to do"):
        assert loader.plan("1MB", "1GB").method == "unplanned"
    storage.rows = table(seed=1)
    check_rows(loader, table(seed=1))


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.0", lambda: None])
def test_a_scanned_subclass_keeps_no_packs_by_a_version_of_its_own(folder, tmp_path, version):
    for seed in range(2):
        assert not reused(folder, Scanned(seed, version=version, read_range=None), tmp_path)


def test_the_base_class_gives_no_default_to_the_fields_of_a_subclass():
    @dataclasses.dataclass
    class Mine(gf.FeatureStorage):
        version: int
        path: str

        def __getattr__(self, name):
            return f"its own {name}"

    assert (Mine(3, "x").version, Mine(3, "x").scan) == (3, "its own scan")
