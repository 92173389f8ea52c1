"""The commands after `import`, and how all of them speak."""

import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from imports import command, files_in, put
from support import assert_same, need

import graphfeed as gf

COMMANDS = [
    "import",
    "import-tables",
    "propagate",
    "quantize",
    "sample",
    "info",
    "verify",
    "plan",
    "bench",
    "demo",
]


def ok(line):
    status, out, err = command(*line.split())
    assert status == 0, err
    return json.loads(out) if "--json" in line else out


def refused(line, status=1):
    ran = command(*line.split())
    assert (ran.status, ran.out, ran.err.count("\n")) == (status, "", 1)
    assert ran.err.startswith("graphfeed: ")
    return ran.err


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    edges = [
        f"n{a},n{b},{1 + t % 3},{t},{'old' if t < 500 else 'new'}\n"
        for t, (a, b) in enumerate(rng.integers(100, size=(600, 2)))
    ]
    put(tmp_path, "edges.csv", "src,dst,W,Time,age\n" + "".join(edges))
    put(
        tmp_path,
        "nodes.csv",
        "id,time,kind\n" + "".join(f"n{n},{n},k{n % 3}\n" for n in range(100)),
    )
    put(tmp_path, "feat.npy", rng.random((100, 1024), np.float32))
    put(tmp_path, "seeds.txt", "n7\nn50\n")
    put(tmp_path, "pairs.txt", "n7 n50\nn1 n2\n")
    files = "edges.csv --nodes nodes.csv --features feat=feat.npy"
    ok(f"import {files} --split train=40% --split-column age --undirected --out data")
    return gf.open_dataset("data")


def _cases(data):
    graph, train, ids = data.topology, data.splits["train"], data.ids().encode
    blocks, hops = gf.NeighborSampler([10, 10]), gf.HopSampler([3, -1])
    new, triplets = data.splits["new"], gf.Negatives(2, layout="triplet")
    held_out = gf.Seeds(pairs=[end[new] for end in graph.edges()], ids=new)
    return {
        "--split train": (graph, train, blocks),
        "--seeds seeds.txt --weights w": (
            graph,
            ids(["n7", "n50"]),
            gf.NeighborSampler([10, 10], weights="w"),
        ),
        "--sampler hop --fanouts 3,-1": (graph, range(100), hops),
        "--split train --time TIME --strategy last": (
            graph,
            gf.Seeds(nodes=train, time=data.ndata["time"].fetch(train)),
            gf.NeighborSampler([10, 10], time="time", strategy="last"),
        ),
        "--sampler link --split new --over old": (
            graph.edge_subset(data.splits["old"]),
            held_out,
            gf.LinkSampler(blocks, 1, "reverse"),
        ),
        "--sampler link-hop --fanouts 3,-1 --seeds pairs.txt --negatives 2 --layout triplet": (
            graph,
            ids([["n7", "n1"], ["n50", "n2"]]),
            gf.LinkSampler(hops, triplets, "reverse"),
        ),
        "--sampler link-shadow --fanouts 2 --split new --negatives 0 --exclude none": (
            graph,
            new,
            gf.LinkSampler(gf.ShaDowKHopSampler([2])),
        ),
        "--sampler shadow --fanouts 2 --split train": (graph, train, gf.ShaDowKHopSampler([2])),
        "--sampler labor --fanouts 2,3 --split train": (graph, train, gf.LaborSampler([2, 3])),
        "--sampler link-labor --fanouts 2 --split new": (
            graph,
            new,
            gf.LinkSampler(gf.LaborSampler([2]), 1, "reverse"),
        ),
        "--sampler saint --walk-length 3 --split train": (graph, train, gf.SAINTSampler(3)),
        "--sampler cluster --parts 4": (graph, range(4), gf.ClusterGCNSampler(4)),
    }


@pytest.mark.slow
def test_every_sampler_stores_what_the_library_samples(data):
    need("pymetis")
    for flags, arguments in _cases(data).items():
        told = ok(
            f"sample data --out s --overwrite --batch-size 16 --epochs 2 --seed 5 --json {flags}"
        )
        expected = gf.sample(*arguments, batch_size=16, shuffle=True, seed=5)
        assert told["samples"] == 2 * len(expected)
        assert told["sampling"]["sampler"] == repr(arguments[2])
        assert_same(list(gf.SampleStore("s").epoch(1)), list(expected.epoch(1)))


@pytest.mark.slow
def test_a_scheduler_gives_the_same_store(data, client, tmp_path):
    line = "sample data --split train --batch-size 8 --out"
    with need("dask").get_task_stream(client) as tasks:
        ok(f"{line} there --scheduler {client.scheduler.address}")
    ok(f"{line} here")
    assert files_in(tmp_path / "there") == files_in(tmp_path / "here")
    assert "write_shard" in str(tasks.data)


def test_info_on_a_dataset(data):
    told = ok("info data --json")
    assert (told["nodes"], told["edges"]) == (100, data.topology.num_edges())
    assert {each["name"]: each["count"] for each in told["splits"]} == {
        "new": 100,
        "old": 500,
        "train": 40,
    }
    assert "100 x 1,024, float32" in ok("info data")


def test_info_counts_the_reuse_of_rows(data, tmp_path):
    ok("sample data --fanouts 2 --batch-size 10 --epochs 2 --out s")
    store = gf.SampleStore("s")
    counts = np.bincount(np.concatenate([s[0] for epoch in (0, 1) for s in store.epoch(epoch)]))
    (reuse,) = ok("info s --json --plot reuse.png")["reuse"]
    assert (reuse["uses"], reuse["samples"]) == (counts.sum(), 20)
    assert reuse["hit_rates"][10] == {
        "share": 0.1,
        "hit_rate": np.sort(counts)[-10:].sum() / counts.sum(),
    }
    assert (tmp_path / "reuse.png").read_bytes().startswith(b"\x89PNG")
    assert "NeighborSampler([2]" in ok("info s")


def test_verify_names_each_damaged_sample(data, tmp_path):
    batches = gf.sample(data.topology, range(100), gf.NeighborSampler([2]), batch_size=10)
    gf.write_samples("s", batches, epochs=2, samples_per_shard=2)
    assert ok("verify s") == "No damage found; samples checked: 20\n"
    epochs = json.loads((tmp_path / "s/manifest.json").read_text())["epochs"]
    (tmp_path / "s/shards" / epochs[0][1][0]).unlink()
    with open(tmp_path / "s/shards" / epochs[1][4][0], "r+b") as shard:
        shard.write(b"oops")
    status, out, err = command("verify", "s", "--json")
    assert (status, err) == (1, "graphfeed: 3 of 20 samples are damaged\n")
    assert [(d["epoch"], d["sample"]) for d in json.loads(out)["damaged"]] == [
        (0, 2),
        (0, 3),
        (1, 8),
    ]
    assert "sample 8 of epoch 1" in command("verify", "s").out
    assert "No damage" in ok("verify data")
    next((tmp_path / "data/arrays").iterdir()).unlink()
    assert command("verify", "data").status == 1
    files = 1 + len(json.loads((tmp_path / "data/dataset.json").read_text())["files"])
    assert command("verify", "data").err == f"graphfeed: 1 of {files} files are damaged\n"


@pytest.mark.slow
def test_training_finds_the_packs_that_plan_made(data):
    ok("sample data --fanouts 5,5 --batch-size 10 --out s")
    told = ok("plan s data --features feat --memory 200kB --disk 1GB --directory packs --json")
    assert (told["method"], told["reused"]) == ("kept", False)
    loader = gf.GraphDataLoader(gf.SampleStore("s"), shuffle=True)
    loader.attach_ndata("feat", data.ndata["feat"], on="inputs")
    assert loader.plan("200kB", "1GB", "packs").reused
    assert "smallest that works is --memory " in refused("plan s data --memory 1")


def test_bench_reports_what_it_fetched(data):
    ok("sample data --batch-size 50 --out s")
    told = ok(
        "bench s data --features x=feat.npy --labels kind --edge-features w --batches 6 --json"
    )
    assert (told["batches"], told["feature_bytes"]["kind"]) == (6, 6 * 50 * 8)
    assert told["feature_bytes"].keys() == {"x", "kind", "w"}
    assert "ms a batch" in ok("bench s data --memory 1MB --batches 2")
    assert told["plan"] is None
    assert ok("bench s data --memory 1MB --batches 2 --json")["plan"]["method"]
    ok("import nodes.csv --src id --dst kind --nodes nodes.csv --fill 0 --out other")
    assert "another import" in refused("bench s other")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import nothing.csv --out x", "there is no file"),
        ("import edges.csv --out data", "Pass --overwrite"),
        ("import edges.csv --out x --features feat.npy", "[TYPE:]NAME=FILE"),
        ("import edges.csv --out x --file-option edges.csv:colour=1", "no option 'colour'"),
        ("import a:b=edges.csv --out x", "SOURCE:RELATION:DESTINATION"),
        ("sample nothing --out s", "there is no dataset"),
        ("sample data --out s --split nope", "the dataset has 'new', 'old', 'train'"),
        ("sample data --out s --split new", "of edges"),
        ("sample data --out s --seeds edges.csv", "one id a row"),
        ("sample data --out s --fanouts a", "whole numbers"),
        ("sample data --out s --negatives 3", "no effect on --sampler neighbor"),
        ("sample data --out data", "a dataset's folder"),
        ("import edges.csv --out x --drop-columns leek", "no table has a column 'leek'"),
        ("info nothing", "no dataset or store"),
        ("info data --plot x.png", "needs a store"),
        ("info data --storage-options secret", "a JSON object"),
    ],
)
def test_an_error_is_one_line_on_standard_error(data, tmp_path, line, message):
    before = files_in(tmp_path)
    assert message in refused(line)
    assert files_in(tmp_path) == before


def test_the_version_is_printed():
    assert ok("--version") == ok("--version info") == f"graphfeed {gf.__version__}\n"


def test_a_wrong_command_line_is_one_line_too():
    assert "--out" in refused("import edges.csv", 2)
    assert "nonesuch" in refused("nonesuch", 2)


def test_notes_go_to_standard_error_and_users_text_stays_text(tmp_path):
    path = put(tmp_path, "e.csv", "Title\nsrc,dst,\x1b[2J[red]\nann,\x1b]0;x\x07,1\n")
    status, out, err = command("import", path, "--out", tmp_path / "out")
    assert (status, "\x1b" in out + err, "\\x1b[2j[red]" in out) == (0, False, True)
    assert err.endswith("line 1: skipped as a title\n")


@pytest.mark.slow
def test_help_has_an_example_and_loads_nothing_heavy():
    for name in [[], *([each] for each in COMMANDS)]:
        line = [sys.executable, "-X", "importtime", "-m", "graphfeed", *name, "--help"]
        done = subprocess.run(line, capture_output=True, text=True, check=True)
        assert " ".join(["graphfeed", *name]) in done.stdout.partition("Example:")[2]
        assert not {"torch", "numpy", "pyarrow"} & set(done.stderr.split())


@pytest.mark.slow
def test_progress_shows_on_a_terminal(tmp_path):
    path = put(tmp_path, "[red]e.csv", "0,1\n")
    ours, theirs = pty.openpty()
    line = [sys.executable, "-m", "graphfeed", "import", path, "--out", tmp_path / "out", "--json"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    done = subprocess.run(line, stdout=subprocess.PIPE, stderr=theirs, check=True, env=environment)
    shown = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert b"Reading '[red]e.csv'" in shown
    assert json.loads(done.stdout)["edges"] == 1
