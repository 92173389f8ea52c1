import numpy as np
import pytest
from imports import command, files_in, put
from support import assert_same, random_edges

import graphfeed as gf
from graphfeed.dataset.derived_features import add_feature

IDS = np.arange(200)


def ok(line):
    status, out, err = command(*line.split())
    assert status == 0, err
    return out


def refused(line):
    ran = command(*line.split())
    assert ran.status == 1
    return ran.out + ran.err


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = (
        f"{a},{b},{a / 7},{'xy'[a % 2]},{'new' if b % 5 else 'old'}\n"
        for a, b in random_edges().T.tolist()
    )
    put(tmp_path, "edges.csv", "src,dst,w,kind,age\n" + "".join(lines))
    put(tmp_path, "feat.npy", np.random.default_rng(0).random((200, 20), np.float32))
    ok("import edges.csv --features feat=feat.npy --split-column age --out data")
    return gf.open_dataset("data")


def test_they_add_what_the_functions_give(data):
    assert "200 x 60, float32" in ok("propagate data feat --hops 2 --reduce gcn --memory 1MB")
    ok("quantize data feat_propagated --bits 4")
    ok("quantize data w --name small")
    wide = gf.propagate(data.topology, data.ndata["feat"], hops=2, reduce="gcn")
    after = gf.open_dataset("data")
    assert_same(after.ndata["feat_propagated"].fetch(IDS), wide.fetch(IDS))
    assert_same(
        after.ndata["feat_propagated_4bit"].fetch(IDS), gf.quantize(wide, bits=4).fetch(IDS)
    )
    assert_same(after.edata["small"].fetch(IDS), gf.quantize(data.edata["w"]).fetch(IDS))
    assert_same(after.ndata["feat"].fetch(IDS), data.ndata["feat"].fetch(IDS))
    assert "No damage" in ok("verify data")


def test_the_commands_keep_held_out_edges_from_the_samples(data):
    ok("propagate data feat")
    ok("propagate data feat --over new --name fair")
    ok("sample data --over new --fanouts 3 --out samples")
    assert "edge_subset" in refused("bench samples data --features feat_propagated")
    assert "ms a batch" in ok("bench samples data --features fair --batches 1")


def test_nothing_is_replaced_unasked_or_left_behind(data, tmp_path):
    ok("propagate data feat")
    before = files_in(tmp_path / "data")
    assert "Pass --overwrite, or another --name" in refused("propagate data feat")
    assert "was imported, and stays" in refused("quantize data feat --name feat --overwrite")
    assert "holds classes" in refused("quantize data kind")
    assert "no node feature 'x'" in refused("propagate data x")
    assert "--memory" in refused("propagate data feat --name y --memory 10")
    assert files_in(tmp_path / "data") == before
    ok("quantize data feat_propagated --name feat_propagated --overwrite")
    assert gf.open_dataset("data").ndata["feat_propagated"].bits == 8
    assert len(files_in(tmp_path / "data")) == len(before)


def test_of_two_jobs_at_once_the_later_is_told(data, tmp_path):
    before = files_in(tmp_path / "data")

    def slowly(rows, out):
        ok("propagate data feat")
        return gf.quantize(rows, out)

    with pytest.raises(gf.StoreError, match="another job has changed the dataset"):
        add_feature(data, "node", "feat", "late", slowly, False)
    assert list(gf.open_dataset("data").ndata) == ["feat", "feat_propagated"]
    assert len(files_in(tmp_path / "data")) == len(before) + 1


def test_verify_finds_a_flipped_bit(data, tmp_path):
    gf.quantize({"a": data.ndata["feat"], "b": data.ndata["feat"]}, "codes")
    assert "files checked: 2" in ok("verify codes")
    assert "files checked: 1" in ok("verify codes/a.gf")
    damaged = bytearray((tmp_path / "codes/a.gf").read_bytes())
    damaged[5000] ^= 4
    (tmp_path / "codes/a.gf").write_bytes(damaged)
    assert "do not match their checksum" in refused("verify codes/a.gf")
    assert "1 of 2 files are damaged" in refused("verify codes")
    assert "has no checksums" in refused("verify feat.npy")
