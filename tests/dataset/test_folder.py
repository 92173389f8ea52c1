"""The dataset's own folder: its versions, damage to it, and imports that fail."""

import errno
import json
import pickle

import numpy as np
import pytest
from imports import files_in, imported, pairs, rows
from support import ROOT, finish, start_script

import graphfeed as gf
from graphfeed.io.folder import LocalFolder

EDGES, NODES = "src,dst,w\nb,a,0.5\na,c,2\n", "id,kind\nc,x\nb,y\na,x\n"


def test_a_dataset_of_version_1_opens():
    data = gf.open_dataset(ROOT / "tests/fixtures/dataset-v1")
    assert pairs(data, "likes") == [("bob", 2**64 + 1), ("ann", 5)]
    assert pairs(data, "in") == [(3, 1), (4, 50)]
    assert pairs(data, "near")[:2] == [(5, 70), (2**64 + 1, 9)]
    assert rows(data.ndata["feat"]["user"]) == [[0, 1], [1, 0]]
    assert rows(data.edata["stars"]["user", "likes", "post"]) == [4.5, 1]
    assert (rows(data.ndata["kind"]["user"]), data.classes["kind"]) == (
        [1, 0],
        {"user": ["x", "y"]},
    )
    assert data.splits["train"]["user"].tolist() == [1]
    assert (data.metadata()["nodes"], data.metadata()["edges"]) == (10, 12)
    assert not any(data.check())


def test_the_same_files_give_the_same_bytes(tmp_path):
    for name in "ab":
        data = imported(tmp_path / name, EDGES, NODES, splits={"train": 0.5})
    assert files_in(tmp_path / "a") == files_in(tmp_path / "b")
    assert pairs(pickle.loads(pickle.dumps(data))) == [("b", "a"), ("a", "c")]


def test_overwriting_takes_a_flag_and_removes_only_our_files(tmp_path):
    imported(tmp_path, EDGES, NODES)
    with pytest.raises(gf.StoreExistsError, match="overwrite=True"):
        gf.import_dataset(tmp_path / "edges.csv", tmp_path / "out")
    for folder in (tmp_path, tmp_path / "fresh"):
        (folder / "out/arrays").mkdir(parents=True, exist_ok=True)
        (folder / "out/arrays/mine.npy").write_text("mine")
        imported(folder, "1,2,3\n")
    assert files_in(tmp_path / "out") == files_in(tmp_path / "fresh/out")
    assert (tmp_path / "out/arrays/mine.npy").exists()
    (tmp_path / "out/dataset.json").write_text('{"mine": 1}')
    with pytest.raises(gf.StoreExistsError, match="not graphfeed's"):
        imported(tmp_path, EDGES)


@pytest.mark.parametrize("over", [False, True])
def test_a_full_disk_at_any_file_leaves_things_as_they_were(tmp_path, monkeypatch, over):
    imported(tmp_path / "inputs", EDGES, NODES)
    out, publish, failures = tmp_path / "deep/er", LocalFolder.publish, 0
    if over:
        gf.import_dataset(tmp_path / "inputs/edges.csv", out, undirected=True)
    before = files_in(tmp_path)
    while True:
        calls = iter(range(99))

        def failing(self, draft, name, calls=calls, failures=failures):
            if next(calls) == failures:
                raise OSError(errno.ENOSPC, "No space left on device")
            publish(self, draft, name)

        monkeypatch.setattr(LocalFolder, "publish", failing)
        try:
            edges, nodes = tmp_path / "inputs/edges.csv", tmp_path / "inputs/nodes.csv"
            gf.import_dataset(edges, out, nodes=nodes, overwrite=True)
            break
        except OSError:
            failures += 1
            assert files_in(tmp_path) == before
    assert failures > 6


@pytest.mark.slow
def test_a_killed_import_leaves_no_dataset_and_the_next_one_tidies_up(tmp_path):
    imported(tmp_path / "clean", EDGES)
    script = """
        import os, graphfeed as gf
        from graphfeed.importer import dataset_writer
        dataset_writer._Writer._ids = lambda *_: os.kill(os.getpid(), 9)
        gf.import_dataset("clean/edges.csv", "out", self_loops=True)
    """
    finish(start_script(tmp_path, script), status=-9)
    with pytest.raises(gf.StoreNotFoundError, match="killed"):
        gf.open_dataset(tmp_path / "out")
    gf.import_dataset(tmp_path / "clean/edges.csv", tmp_path / "out")
    assert files_in(tmp_path / "out") == files_in(tmp_path / "clean/out")


def read_whole(folder):
    data = gf.open_dataset(folder)
    return pairs(data), [dict(each) for each in (data.ndata, data.edata, data.classes, data.splits)]


def test_a_changed_byte_in_any_file_is_noticed(tmp_path):
    imported(tmp_path, EDGES, NODES, splits={"train": 0.5})
    paths = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    for path in paths:
        sound = path.read_bytes()
        path.write_bytes(sound[:-3] + bytes([sound[-3] ^ 1]) + sound[-2:])
        if path.name != "dataset.json":
            assert sum(map(bool, gf.open_dataset(tmp_path / "out").check())) == 1
        with pytest.raises(gf.CorruptStoreError):
            read_whole(tmp_path / "out")
        path.write_bytes(sound)
    assert len(paths) > 8


def test_a_later_version_is_refused(tmp_path):
    imported(tmp_path, EDGES)
    path = tmp_path / "out/dataset.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))
    with pytest.raises(gf.StoreVersionError, match="Upgrade"):
        gf.open_dataset(tmp_path / "out")


def test_names_never_become_paths(tmp_path):
    name = "../../\x1b[2J/x"
    data = imported(tmp_path, "0,1\n", features={name: np.ones(2)}, splits={name: [1]})
    assert (rows(data.ndata[name]), data.splits[name].tolist()) == ([1, 1], [1])
    assert {path.name for path in tmp_path.iterdir()} == {"edges.csv", "out"}
    with pytest.raises(KeyError, match="there is no node feature 'x'; the dataset has"):
        data.ndata["x"]
