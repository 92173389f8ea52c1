"""Stores, topologies and datasets are published in one way, and so are tested together."""

import itertools
import os
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from imports import files_in
from publishers import KINDS, outcome, winners_of_a_race

import graphfeed as gf
from graphfeed.io import folder_lock
from graphfeed.io.folder import LocalFolder

MANIFESTS = {"store": "manifest.json", "topology": "topology.json", "dataset": "dataset.json"}
each_kind = pytest.mark.parametrize("name", KINDS)


@each_kind
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_writer_at_any_step_of_the_first_leaves_one_whole(
    tmp_path, monkeypatch, name, overwrite
):
    """The first stalls before a change, until the second has ended or waits for the lock."""
    write, read = KINDS[name]
    for number in (1, 2):
        write(tmp_path / f"alone-{number}", number, tmp_path)
    first, told, go_on = threading.current_thread(), 0, threading.Event()

    def stalling(change):
        def changed(*arguments):
            if threading.current_thread() is first and next(steps) == step:
                go_on.clear()
                second.append(pool.submit(outcome, write, url, 2, tmp_path, overwrite=overwrite))
                second[0].add_done_callback(lambda _: go_on.set())
                assert go_on.wait(60)
            change(*arguments)

        return changed

    monkeypatch.setattr(folder_lock, "_pause", lambda: go_on.set() or time.sleep(0.001))
    for method in ("publish", "remove"):
        monkeypatch.setattr(LocalFolder, method, stalling(getattr(LocalFolder, method)))
    with ThreadPoolExecutor(1) as pool:
        for step in itertools.count():
            url, steps, second = tmp_path / str(step), itertools.count(), []
            won = [outcome(write, url, 1, tmp_path, overwrite=overwrite)]
            if not second:
                break
            won.append(second[0].result())
            assert won[read(url) - 1]
            assert overwrite or won.count(True) == 1
            assert files_in(url) == files_in(tmp_path / f"alone-{read(url)}")
            told += not all(won)
    assert told >= (1 if overwrite else 4)


@pytest.mark.slow
@each_kind
@pytest.mark.parametrize("remote", [False, True])
def test_of_writers_that_start_together_one_wins(tmp_path, name, remote):
    write, read = KINDS[name]
    for _ in range(3):
        url = f"{'local://' * remote}{tmp_path}/{uuid.uuid4().hex}"  # a URL goes through fsspec
        assert winners_of_a_race(write, url, tmp_path) == [read(url)]


@each_kind
def test_every_writer_refuses_the_same_folders(tmp_path, name):
    write, read = KINDS[name]
    write(tmp_path / "taken", 1, tmp_path)
    (tmp_path / "file").write_text("mine")
    for folder, text in (("json", '{"mine": 1}'), ("text", "mine")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / MANIFESTS[name]).write_text(text)
    before = files_in(tmp_path)
    for folder, words in [
        ("file", "is a file"),
        ("file/inside", "is a file"),
        ("json", "not graphfeed's"),
        ("text", "not graphfeed's"),
        ("taken", "already.*overwrite=True"),
    ]:
        with pytest.raises(gf.StoreExistsError, match=words):
            write(tmp_path / folder, 1, tmp_path, overwrite=folder != "taken")
    assert files_in(tmp_path) == before
    manifest = tmp_path / "taken" / MANIFESTS[name]
    for damage in (lambda text: text[:-9], lambda text: text.replace("graphfeed", "graphfeet")):
        manifest.write_text(damage(manifest.read_text()))
        write(tmp_path / "taken", 2, tmp_path, overwrite=True)
        assert read(tmp_path / "taken") == 2


def test_a_store_and_a_dataset_do_not_share_a_folder_unnoticed(tmp_path):
    (write_store, read_store), (write_dataset, read_dataset) = KINDS["store"], KINDS["dataset"]
    write_store(tmp_path / "a", 1, tmp_path)
    with pytest.raises(gf.StoreExistsError, match="holds a sample store"):
        write_dataset(tmp_path / "a", 2, tmp_path)
    write_dataset(tmp_path / "b", 1, tmp_path)
    with pytest.warns(gf.GraphfeedWarning, match="holds a dataset"):
        write_store(tmp_path / "b", 2, tmp_path)
    assert (read_dataset(tmp_path / "b"), read_store(tmp_path / "b")) == (1, 2)


@each_kind
def test_a_manifest_that_was_not_replaced_keeps_its_files(tmp_path, monkeypatch, name):
    (write, read), replace = KINDS[name], os.replace
    write(tmp_path / "out", 1, tmp_path)
    monkeypatch.setattr(os, "replace", lambda old, new: os.path.exists(new) or replace(old, new))
    with pytest.raises(gf.StoreError, match="was not replaced"):
        write(tmp_path / "out", 2, tmp_path, overwrite=True)
    assert read(tmp_path / "out") == 1


def test_a_topology_may_be_saved_beside_a_store_that_is_being_written(tmp_path):
    write, read = KINDS["topology"]
    with gf.SampleWriter(tmp_path) as writer:
        writer.write("a")
        write(tmp_path, 1, tmp_path)
        writer.write("b")
    assert (list(gf.SampleStore(tmp_path)), read(tmp_path)) == (["a", "b"], 1)
