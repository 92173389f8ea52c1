"""`memory=` changes where an import's arrays lie, and nothing of the dataset."""

import errno
import json
import os
import shutil
import signal
import threading

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from imports import command, files_in, put
from pyarrow import csv, feather
from support import finish, start_script

import graphfeed as gf
from graphfeed._runtime.array_allocator import SUPPORTED
from graphfeed.importer import large_relations
from graphfeed.io import memory_budget
from graphfeed.io.memory_budget import kept, within_memory
from graphfeed.tables import text_pieces, text_sets

pytestmark = pytest.mark.skipif(not SUPPORTED, reason="memory= needs 64-bit Linux")

NODES, EDGES = 5000, 30_000
SPELLINGS = {
    "dense": lambda n: pa.array(n),
    "gapped": lambda n: pa.array(n * 1_000_003 + 10**12),
    "widening": lambda n: pa.array(np.where(n == NODES - 1, 10**12, n)),
    "text": lambda n: pa.array([f"ü{'x' * (i % 19)}{i}" for i in n]),
    "late point": lambda n: pa.array([str(i) if i < NODES - 1 else f"{i}.0" for i in n]),
}


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    """So that small files take the paths of large ones."""
    monkeypatch.setattr(large_relations, "_LEAST_MEMORY", 200_000)
    for module in (text_pieces, text_sets):
        monkeypatch.setattr(module, "ROWS", 4000)
    # Compiling kernels, or another test's threads, may take more than any fixed allowance.
    monkeypatch.setattr(memory_budget, "FIXED_BYTES", 1 << 40)


def scratch_maps(folder):
    with open("/proc/self/maps") as maps:
        return [line for line in maps if str(folder) in line and "(deleted)" in line]


def same_in_any_budget(importer, source, folder, budgets=(1, "600kB"), **options):
    before = set(os.listdir(folder))
    importer(source, folder / "whole", **options)
    for memory in budgets:
        importer(source, folder / "bounded", memory=memory, **options)
        assert files_in(folder / "bounded") == files_in(folder / "whole")
        shutil.rmtree(folder / "bounded")
    assert set(os.listdir(folder)) == before | {"whole"}


def edge_parts(folder, spell, write=pq.write_table):
    rng = np.random.default_rng(0)
    (folder / "edges").mkdir()
    for part, count in enumerate((EDGES // 2, EDGES // 2)):
        src, dst = rng.integers(NODES - 1 + part, size=(2, count))
        src[-1], dst[::3] = NODES - 2 + part, 7
        columns = {
            "src": spell(src),
            "dst": spell(dst),
            "weight": pa.array(rng.random(count), mask=rng.random(count) < 0.1),
            "count": rng.integers(9, size=count),
            "kind": pa.array(rng.choice(["a", "bb", "ccc"], count), mask=rng.random(count) < 0.1),
        }
        write(pa.table(columns), str(folder / "edges" / f"part-{part}.table"))
    return folder / "edges"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ids", "write"),
    [
        ("dense", feather.write_feather),
        ("gapped", pq.write_table),
        ("widening", csv.write_csv),
        ("text", pq.write_table),
        ("late point", csv.write_csv),
    ],
)
def test_every_kind_of_input_gives_the_same_dataset(tmp_path, ids, write):
    rng, spell = np.random.default_rng(1), SPELLINGS[ids]
    order = rng.permutation(NODES)
    vectors = pa.FixedSizeListArray.from_arrays(rng.random(4 * NODES, np.float32), 4)
    table = pa.table({"id": spell(order), "label": order % 7, "vector": vectors})
    pq.write_table(table, tmp_path / "nodes.parquet")
    words = {
        str(each): [at % 5, 9, at % 3 + 20] for at, each in enumerate(spell(order).to_pylist())
    }
    words[next(iter(words))] = [1]
    same_in_any_budget(
        gf.import_dataset,
        edge_parts(tmp_path, spell, write),
        tmp_path,
        nodes=tmp_path / "nodes.parquet",
        features={
            "feat": put(tmp_path, "feat.npy", rng.random((NODES, 3))),
            "words": put(tmp_path, "words.json", json.dumps(words)),
        },
        splits={"test": spell(order[:3000]).to_pylist(), "train": 0.5, "edges:held": 0.2},
        budgets=[1 if ids == "gapped" else "600kB"],
        row_order="table",
        fill=0,
        undirected=ids != "dense",
        self_loops=ids != "gapped",
    )


def test_a_relation_between_two_types_gets_the_same_reverse(tmp_path):
    edges = {("user", "likes", "post"): edge_parts(tmp_path, SPELLINGS["gapped"])}
    same_in_any_budget(gf.import_dataset, edges, tmp_path, undirected=True, fill=0)


@pytest.mark.parametrize("ids", ["gapped", "text"])
def test_a_database_gives_the_same_dataset(tmp_path, ids):
    rng, spell = np.random.default_rng(2), SPELLINGS[ids]
    users = {"id": spell(rng.permutation(NODES)), "town": rng.choice(["x", "y"], NODES)}
    buyers = pc.if_else(rng.random(EDGES) < 0.05, None, spell(rng.integers(NODES, size=EDGES)))
    line, day = rng.permutation(EDGES), rng.integers(99, size=EDGES)
    orders = {"shop": line % 7, "line": line, "user_id": buyers, "day": day}
    (tmp_path / "db").mkdir()
    pq.write_table(pa.table(users), tmp_path / "db" / "users.parquet")
    csv.write_csv(pa.table(orders), tmp_path / "db" / "orders.csv")
    options = {"keys": {"orders": ["shop", "line"]}, "times": {"orders": "day"}}
    same_in_any_budget(gf.import_tables, tmp_path / "db", tmp_path, **options)


@pytest.mark.parametrize("seed", range(3))
def test_sets_of_texts_agree_with_arrow(tmp_path, seed):
    rng = np.random.default_rng(seed)
    parts = rng.choice(["", "a", "\0", "é", "abcdefg", "https://example.org/"], (9000, 6))
    words = [
        "".join(each.replace("é", "\0é") for each in row) + "\0" * (len(row[0]) % 2)
        for row in parts
    ]
    texts = pa.chunked_array([words[:5], [], words[5:]], pa.large_string())[2:]
    known = texts[1000:6000]
    with within_memory(1, str(tmp_path)):
        moved = kept(texts)
        distinct, codes = text_sets.encoded(moved)
        found = text_sets.unique(moved), text_sets.in_order(distinct)
        places = text_sets.places_among(moved, known)
    assert found == (pc.unique(texts), pc.unique(texts).sort())
    assert distinct.take(codes).to_pylist() == words[2:]
    assert places.tolist() == pc.index_in(texts, value_set=known).fill_null(-1).to_pylist()


def test_arrays_beyond_the_budget_lie_in_nameless_files_and_outlive_it(tmp_path):
    threads = threading.active_count()
    with within_memory("10MB", str(tmp_path)):
        small = np.ones(1000)
        assert not scratch_maps(tmp_path)
        large = np.zeros(2_000_000, np.int64)
        large[::2] += np.arange(1_000_000)
        assert len(scratch_maps(tmp_path)) == 1
        assert not os.listdir(tmp_path)
    later = np.ones(2_000_000)
    assert (len(scratch_maps(tmp_path)), threading.active_count()) == (1, threads)
    large.resize(2_000_001, refcheck=False)
    assert (large.sum(), small.sum(), later.sum()) == (499_999_500_000, 1000, 2_000_000)
    del large
    assert not scratch_maps(tmp_path)


def test_an_array_larger_than_the_disk_is_refused(tmp_path):
    size = 2 * shutil.disk_usage(tmp_path).total
    with pytest.raises(OSError, match="cannot take") as raised, within_memory(1, str(tmp_path)):
        np.empty(size, np.uint8)
    assert raised.value.errno == errno.ENOSPC


def test_the_default_budget_follows_the_memory_that_is_available(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_budget, "FIXED_BYTES", 0)
    monkeypatch.setattr(memory_budget, "available_memory", lambda: 1_000_000)
    with within_memory(None, str(tmp_path)):
        moved = kept(np.arange(100_000))
    assert (len(scratch_maps(tmp_path)), moved[-1]) == (1, 99_999)


def test_memory_that_cannot_be_moved_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_budget, "FIXED_BYTES", 0)
    warns = pytest.warns(gf.GraphfeedWarning, match=r"although memory= is 1\.00 MB\. Arrow held")
    with warns, within_memory("1MB", str(tmp_path)):
        before = memory_budget.current_budget().peak
        held = []
        while memory_budget.current_budget().peak < before + 50_000_000:
            held.append(pa.repeat(1, 4_000_000))
            memory_budget.current_budget().measure()


@pytest.mark.parametrize(
    ("memory", "error"), [(0, ValueError), (-5, ValueError), ("much", ValueError), (0.5, TypeError)]
)
def test_a_bad_budget_is_refused(tmp_path, memory, error):
    with pytest.raises(error, match="memory must be"):
        gf.import_dataset(put(tmp_path, "e.csv", "1,2\n"), tmp_path / "out", memory=memory)


@pytest.mark.parametrize("name", ["import", "import-tables"])
def test_the_commands_take_a_budget(tmp_path, name):
    file = put(tmp_path, "db/links.csv", "src,dst\n1,2\n2,3\n")
    line = [name, file if name == "import" else file.parent, "--out", tmp_path / "out", "--memory"]
    assert "memory must be" in command(*line, "much").err
    assert not command(*line, "64MB").status


def test_too_little_disk_is_refused_before_the_edges_are_read(tmp_path, monkeypatch):
    edges, usage = edge_parts(tmp_path, SPELLINGS["gapped"]), shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=500_000))
    with pytest.raises(gf.DatasetError, match=r"30,000 edges need at least 720\.00 kB of disk"):
        gf.import_dataset(edges, tmp_path / "out", memory="100kB")  # reading would miss fill=
    with pytest.raises(gf.DatasetError, match=r"the dataset takes .* has room for 500\.00 kB"):
        gf.import_dataset(edges, tmp_path / "out", drop_columns=["kind", "weight"])
    assert os.listdir(tmp_path) == ["edges"]


@pytest.mark.parametrize("limit", [20_000, 150_000, 300_000, 3_000_000])
def test_a_full_disk_is_a_clear_error_and_leaves_the_earlier_dataset(tmp_path, limit):
    import resource

    edges, out = edge_parts(tmp_path, SPELLINGS["gapped"]), tmp_path / "out"
    options = {
        "overwrite": True,
        "memory": "100kB",
        "drop_columns": ["kind", "weight"][: 1 + (limit < 10**6)],
        "fill": 0,
    }
    gf.import_dataset(edges, out, **options)
    before, limits = files_in(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Free some space") as raised:
            gf.import_dataset(edges, out, undirected=True, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno in (errno.EFBIG, errno.ENOSPC)
    assert files_in(tmp_path) == before


MEASURED = """
    import os, signal, sys, threading, time
    import graphfeed as gf
    from graphfeed.importer import large_relations
    from graphfeed.io.memory_budget import _resident

    gf.import_dataset("small.npy", "out", memory=1, overwrite=True)  # loads the kernels
    start, peak = _resident()[0], 0

    def watch():
        global peak
        while True:
            peak = max(peak, _resident()[0] - start)
            time.sleep(0.002)

    threading.Thread(target=watch, daemon=True).start()
    gf.import_dataset("edges.npy", "large", memory="40MB")
    print(peak, flush=True)
    large_relations.sort_buckets = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    gf.import_dataset("edges.npy", "out", memory="40MB", overwrite=True)
"""


@pytest.mark.slow
def test_the_peak_stays_near_the_budget_and_a_kill_leaves_the_earlier_dataset(tmp_path):
    edges = np.random.default_rng(0).integers(500_000, size=(2, 6_000_000)) * 1_000_003
    put(tmp_path, "edges.npy", edges), put(tmp_path, "small.npy", edges[:, :600_000])
    process = start_script(tmp_path, MEASURED)
    peak = int(process.stdout.readline())
    finish(process, -signal.SIGKILL)
    assert peak < 80_000_000  # the ids and the topology alone take 140 MB
    assert gf.open_dataset(tmp_path / "out").topology.num_edges() == 600_000
    gf.import_dataset(tmp_path / "small.npy", tmp_path / "out", overwrite=True)
    assert not list(tmp_path.rglob(".graphfeed-*"))
