"""Public graphs as they are published, against the counts that come with them."""

import csv
import json

import numpy as np
import pytest
from imports import command, pairs, rows
from support import data_folder

import graphfeed as gf

SPLITS = ("train", "val", "test")


@pytest.fixture
def import_set(tmp_path, monkeypatch):
    def run(name, arguments):
        monkeypatch.chdir(data_folder(name))
        status, out, err = command("import", *arguments.split(), "--out", tmp_path, "--json")
        assert (status, err) == (0, "")
        return gf.open_dataset(tmp_path), (json.loads(out)["nodes"], json.loads(out)["edges"])

    return run


def test_cora(import_set):
    splits = " ".join(f"--split {name}={name}.npy" for name in SPLITS)
    features = "--features feat=feat.npz --features label=label.npy"
    data, counts = import_set("cora", f"edges.csv {features} {splits}")
    assert counts == (2708, 10556)
    assert [len(data.splits[name]) for name in SPLITS] == [140, 500, 1000]
    assert np.array_equal(data.ndata["feat"].fetch(np.arange(2708)), np.load("feat.npz")["feat"])
    assert rows(data.ndata["label"]) == np.load("label.npy").tolist()


def test_acm(import_set):
    edges = "paper:by:author=paper_author.csv paper:on:subject=paper_subject.csv"
    features = " ".join(f"--features {t}:feat={t}_feat.npz" for t in ("paper", "author"))
    splits = " ".join(f"--split paper:{name}={name}.npy" for name in SPLITS)
    data, _ = import_set("acm", f"{edges} {features} --features paper:label=label.npy {splits}")
    assert data.topology.counts == {"paper": 4019, "author": 7167, "subject": 60}
    assert [data.topology.num_edges(name) for name in ("by", "on")] == [13407, 4019]
    assert {t: s.shape[1] for t, s in data.ndata["feat"].items()} == {"paper": 1902, "author": 1902}
    assert np.bincount(rows(data.ndata["label"]["paper"])).tolist() == [1993, 965, 1061]
    assert [len(data.splits[name]["paper"]) for name in SPLITS] == [180, 1000, 1000]


def test_bitcoin_otc(import_set):
    data, counts = import_set("bitcoin_otc", "soc-sign-bitcoinotc.csv")
    table = np.loadtxt("soc-sign-bitcoinotc.csv", delimiter=",")
    assert counts == (5881, 35592)
    assert np.array_equal(pairs(data), table[:, :2])
    assert (np.array(rows(data.edata["col3"])) < 0).sum() == 3563
    assert rows(data.edata["col4"]) == table[:, 3].tolist()


def test_mutag(import_set):
    data, counts = import_set("MUTAG", ".")
    assert (counts, len(data.graphs())) == ((3371, 7442), 188)
    assert (data.classes["label"], np.bincount(rows(data.gdata["label"])).tolist()) == (
        [-1, 1],
        [63, 125],
    )
    assert [len(set(rows(frame["label"]))) for frame in (data.ndata, data.edata)] == [7, 4]
    assert sum(graph.num_edges() for graph, _ in data.graphs()) == 7442


@pytest.mark.slow
def test_facebook(import_set):
    arguments = "facebook_edges.csv --nodes facebook_target.csv --features feat=facebook.json"
    data, counts = import_set("facebook", arguments)
    assert (counts, data.ndata["feat"].shape) == ((22470, 171002), (22470, 4714))
    sizes = np.bincount(rows(data.ndata["page_type"])).tolist()
    expected = {"government": 6880, "company": 6495, "politician": 5768, "tvshow": 3327}
    assert dict(zip(data.classes["page_type"], sizes, strict=True)) == expected
    with open("facebook_target.csv", encoding="utf-8") as file:
        names = [row["page_name"].strip() for row in csv.DictReader(file)]
    assert [data.classes["page_name"][n] for n in rows(data.ndata["page_name"])] == names
    with open("facebook.json") as file:
        for key, ids in list(json.load(file).items())[::500]:
            row = data.ndata["feat"].fetch([data.ids().encode(key)])[0]
            assert row.nonzero().flatten().tolist() == sorted(set(ids))
