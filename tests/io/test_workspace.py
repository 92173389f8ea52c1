"""Whose scratch files count as abandoned."""

import os
import sys

import numpy as np
import pytest

import graphfeed as gf
from graphfeed.io.folder import LocalFolder
from graphfeed.io.owners import is_running, new_owner
from graphfeed.io.workspace import workspace

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="owners are told through /proc")


def earlier_owner():
    """A process that had this one's id, as the first of each run of a container has."""
    return f"{new_owner().rpartition('_')[0]}_1"


def left(monkeypatch, owner, parent, **options):
    """The workspace of a job that is killed."""
    with monkeypatch.context() as patch:
        patch.setattr("graphfeed.io.workspace.new_owner", lambda: owner)
        with workspace(LocalFolder(str(parent)), **options) as space:
            path = space.path
    os.mkdir(path)
    space.note("done", {})
    return path


def test_a_restart_under_the_same_process_id_goes_on(tmp_path, monkeypatch):
    assert is_running(f"a-{new_owner()}")
    left(monkeypatch, earlier_owner(), tmp_path, identity="job")
    with workspace(LocalFolder(str(tmp_path)), "job") as space:
        assert space.resumed
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("exists", [False, True])
def test_an_import_removes_only_what_is_abandoned(tmp_path, monkeypatch, exists):
    out, elsewhere = tmp_path / "out", "elsewhere-1-0"
    kept = [
        left(monkeypatch, elsewhere, tmp_path, identity="job"),
        left(monkeypatch, elsewhere, tmp_path, output="another"),
        left(monkeypatch, new_owner(), tmp_path, output=str(out)),
    ]
    gone = [
        left(monkeypatch, elsewhere, tmp_path, output=str(out)),
        left(monkeypatch, earlier_owner(), tmp_path, output="a third"),
    ]
    if exists:
        out.mkdir()
    np.save(tmp_path / "edges.npy", [[0, 1, 2], [1, 2, 0]])
    gf.import_dataset(tmp_path / "edges.npy", out)
    assert list(map(os.path.exists, kept + gone)) == [True] * 3 + [False] * 2
