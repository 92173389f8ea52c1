"""`Topology.build` writes the bytes of `from_edges(...).save`, from any input and budget."""

import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import torch
from imports import files_in as files

import graphfeed as gf
from graphfeed._util import dtypes
from graphfeed.topology import buckets, built_relations, sorted_runs

RNG = np.random.default_rng(0)
EDGES, WEIGHTS = RNG.integers(700, size=(2, 20_000)), RNG.random(20_000, np.float32)
LIKES, KNOWS = ("user", "likes", "post"), ("user", "knows", "user")


def saved(folder, edges, **options):
    gf.Topology.from_edges(edges, **options).save(folder / "saved", overwrite=True)
    return files(folder / "saved")


def built(folder, edges, memory=1, **options):
    gf.Topology.build(edges, folder / "built", memory=memory, overwrite=True, **options)
    assert all(path.is_file() for path in (folder / "built").iterdir())
    return files(folder / "built")


def chunks(edges, rng):
    """Of any length, and all in one buffer, which the builder must not keep."""
    buffer, start = np.empty_like(edges), 0
    while start < edges.shape[1]:
        piece = edges[:, start : start + rng.integers(edges.shape[1] // 3 + 2)]
        buffer[:, : piece.shape[1]] = piece
        yield tuple(buffer[:, : piece.shape[1]])
        start += piece.shape[1]


def random_edges(rng, num_src, num_dst):
    count = rng.choice([0, 1, 50, 3000])
    dst = (rng.random(count) ** rng.choice([1, 30]) * num_dst).astype(np.int64)
    dst = [dst, np.sort(dst), np.sort(dst)[::-1], num_dst - 1 - dst][rng.integers(4)]
    return np.array([rng.integers(num_src, size=count), dst], rng.choice(["i8", "i4", "u2"]))


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_and_budgets(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    for module in (sorted_runs, built_relations):
        monkeypatch.setattr(module, "FEWEST_RECORDS", int(rng.integers(200, 900)))
    monkeypatch.setattr(dtypes, "NARROW_LIMIT", rng.choice([1 << 31, 1 << 31, 100, 3000, 3001]))
    users, posts = map(int, rng.choice([1, 7, 300, 5000], 2))
    edges = {LIKES: random_edges(rng, users, posts), KNOWS: random_edges(rng, users, users)}
    kinds = rng.choice(["?", "u1", "f2", "u4", ">f4", "f8", "M8[s]"], 2)
    edata = {
        name: {t: rng.integers(99, size=edges[t].shape[1]).astype(kind) for t in types}
        for name, kind, types in zip("wt", kinds, [edges, [KNOWS]], strict=True)
    }
    options = {
        "num_nodes": [None, {"post": posts + 9, "alone": 3, "user": users}][rng.integers(2)],
        "edata": edata if seed % 3 else None,
        "add_reverse": seed % 2,
    }
    given = {t: chunks(each, rng) if rng.integers(2) else each for t, each in edges.items()}
    memory = int(rng.choice([1, 100_000, 10**9]))
    assert built(tmp_path, given, memory, **options) == saved(tmp_path, edges, **options)


@pytest.mark.parametrize("nodes", [2, 600, 1 << 14, 1 << 21])
def test_arrays_of_several_parts_from_long_runs(tmp_path, nodes):
    edges = np.random.default_rng(1).integers(nodes, size=(2, 300_000))
    assert built(tmp_path, edges, "1GB") == saved(tmp_path, edges)


def test_ids_that_outgrow_32_bits_partway(tmp_path):
    edges = {LIKES: EDGES.copy()}
    edges[LIKES][0, 15_000] = (1 << 40) - 1
    stream = {LIKES: chunks(edges[LIKES], np.random.default_rng(0))}
    assert built(tmp_path, stream) == saved(tmp_path, edges)


def test_edge_ids_beyond_32_bits_come_from_narrow_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(dtypes, "NARROW_LIMIT", 10_000)
    graph = gf.Topology.build(EDGES, tmp_path, memory=1, add_reverse=True)
    [relation] = graph.relations.values()
    assert relation.entries.dtype == [("src", "i4"), ("id", "i8")]
    assert np.array_equal(graph.edges(), np.hstack([EDGES, EDGES[::-1]]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "threads"), [("hub", None), ("sorted", None), ("sparse", None), ("uniform", 16)]
)
def test_it_holds_no_more_than_its_budget(tmp_path, shape, threads):
    edges = np.random.default_rng(2).integers(50_000, size=(2, 1_000_000))
    dst = edges[1]
    edges[1] = {"hub": np.where(dst % 8, 77, dst), "sorted": np.sort(dst), "sparse": dst * 40}.get(
        shape, dst
    )
    np.save(tmp_path / "edges.npy", edges)
    options = {"edata": {"w": edges[0]}}
    built(tmp_path, EDGES, edata={"w": EDGES[0]})  # compiles
    with ThreadPoolExecutor(threads) as pool:
        tracemalloc.start()
        try:
            gf.Topology.build(
                tmp_path / "edges.npy",
                tmp_path / "big",
                memory="4MB",
                executor=threads and pool,
                **options,
            )
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 4_000_000
    assert files(tmp_path / "big") == saved(tmp_path, edges, **options)


def npy(folder, name, array):
    np.save(folder / name, array)
    return folder / name


def parquet(folder, **columns):
    """Parts whose names sort rightly only as numbers. One has no rows."""
    folder.mkdir()
    table, cuts = pa.table(columns), [0, 0, *range(1, 20_000, 1999), 20_000]
    for number in range(len(cuts) - 1):
        part = table[cuts[number] : cuts[number + 1]]
        pq.write_table(part, folder / f"part-{number}.parquet", row_group_size=700)
    return folder


FORMS = {
    "npy": lambda at: npy(at, "e.npy", EDGES),
    "npy of rows": lambda at: str(npy(at, "e.npy", EDGES.T.astype(">u2", order="C"))),
    "npy by columns": lambda at: npy(at, "e.npy", EDGES.T),
    "npy parts": lambda at: [npy(at, "b.npy", EDGES[:, :9]), npy(at, "a.npy", EDGES[:, 9:])],
    "two npy": lambda at: (npy(at, "s.npy", EDGES[0]), npy(at, "d.npy", EDGES[1])),
    "mapped": lambda at: np.load(npy(at, "e.npy", EDGES), "r"),
    "parquet": lambda at: parquet(at / "p", x=WEIGHTS, dst=EDGES[1], src=EDGES[0]),
    "pattern": lambda at: parquet(at / "p", a=EDGES[0], b=EDGES[1]) / "part-*.parquet",
    "tensor": lambda at: torch.from_numpy(EDGES),
    "lists": lambda at: EDGES.tolist(),
    "two chunks": lambda at: [tuple(EDGES[:, :2]), torch.from_numpy(EDGES[:, 2:])],
    "matrix": lambda at: scipy.sparse.coo_array((WEIGHTS, tuple(EDGES))),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_edges(tmp_path, form):
    edata = {"w": WEIGHTS}
    assert built(tmp_path, FORMS[form](tmp_path), edata=edata) == saved(
        tmp_path, EDGES, edata=edata
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1])
def test_a_part_of_two_edges_lies_as_the_others_do(tmp_path, axis, order):
    pieces = np.split(EDGES if axis else EDGES.T, [2, 19_998], axis)
    parts = [npy(tmp_path, f"{k}.npy", each.copy(order)) for k, each in enumerate(pieces)]
    assert built(tmp_path, parts) == saved(tmp_path, EDGES)


def test_each_form_of_edge_data(tmp_path):
    dates = EDGES[0].astype("M8[ms]")
    edges = parquet(tmp_path / "p", a=EDGES[0], when=dates, b=EDGES[1])
    changed = np.load(npy(tmp_path, "zeros.npy", WEIGHTS * 0), "c")
    changed[:] = WEIGHTS
    edata = {
        "npy": npy(tmp_path, "w.npy", WEIGHTS[:, None]),
        "mapped": np.load(tmp_path / "w.npy", "r"),
        "changed": changed,
        "tensor": torch.from_numpy(WEIGHTS),
        "other": parquet(tmp_path / "q", first=EDGES[0], other=WEIGHTS),
    }
    times = {"own": "when", "objects": dates.astype(object), "file": npy(tmp_path, "t.npy", dates)}
    plain = dict.fromkeys(edata, WEIGHTS) | dict.fromkeys(times, dates)
    assert built(tmp_path, edges, edata=edata | times) == saved(tmp_path, EDGES, edata=plain)


def test_remote_input_and_output(tmp_path, monkeypatch):
    import fsspec

    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    fsspec.filesystem("memory").put(str(npy(tmp_path, "e.npy", EDGES)), f"{tmp_path}/e.npy")
    graph = gf.Topology.build(f"memory://{tmp_path}/e.npy", f"memory://{tmp_path}/g", memory=1)
    assert graph.fingerprint == gf.Topology.from_edges(EDGES).fingerprint
    assert np.array_equal(graph.edges(), EDGES)
    assert not list(temporary.iterdir())


def test_progress_tells_the_disk_needed(tmp_path, capsys):
    gf.Topology.build(EDGES, tmp_path, num_nodes=700, progress=True)
    assert "Sorting edges (about 402.80 kB of disk)" in capsys.readouterr().err


BAD = {
    "include 699, but there are only 699": lambda at: (iter([EDGES]), {"num_nodes": 699}),
    "destinations .* cannot be negative": lambda at: (iter([EDGES, ([0], [-1])]), {}),
    "must be integers": lambda at: (npy(at, "e.npy", EDGES / 2), {}),
    "the limit is": lambda at: (([0], [1 << 41]), {}),
    "2 sources but 1 destinations": lambda at: (iter([([0, 1], [1])]), {}),
    "each chunk of the edges must be": lambda at: (iter([5]), {}),
    "must be files, arrays or an iterable": lambda at: (5, {}),
    r"need shape \(2, E\)": lambda at: (npy(at, "e.npy", np.zeros((3, 3), int)), {}),
    "may be its rows or its columns": lambda at: (
        [npy(at, f"{k}.npy", each) for k, each in enumerate([EDGES, EDGES.T, EDGES[:, :2]])],
        {},
    ),
    "named 'src' and 'dst'": lambda at: (parquet(at / "p", a=WEIGHTS, b=WEIGHTS, c=WEIGHTS), {}),
    "'src' .* empty cells": lambda at: (
        parquet(at / "p", src=pa.array(EDGES[0], mask=EDGES[0] == 5), dst=EDGES[1]),
        {},
    ),
    "neither a file nor a column": lambda at: (FORMS["parquet"](at), {"edata": {"w": "y"}}),
    "is not a .npy, Parquet.* gf.import_dataset": lambda at: (__file__, {}),
    "20,000 numbers, .* but are 3": lambda at: (EDGES, {"edata": {"w": [1, 2, 3]}}),
    "at least .* but are 3": lambda at: (iter([EDGES]), {"edata": {"w": [1, 2, 3]}}),
    "be 1 numbers, .* but are 3": lambda at: (iter([([0], [0])]), {"edata": {"w": [1, 2, 3]}}),
    "no count for the node type 'post'": lambda at: ({LIKES: EDGES}, {"num_nodes": {"user": 9}}),
    "memory must be at least 1": lambda at: (EDGES, {"memory": 0}),
    "executor must be": lambda at: (EDGES, {"executor": 4}),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named_and_leaves_nothing(tmp_path, message):
    edges, options = BAD[message](tmp_path)
    with pytest.raises((ValueError, TypeError), match=message):
        gf.Topology.build(edges, tmp_path / "new" / "graph", **{"memory": 1} | options)
    assert not (tmp_path / "new").exists()


def test_an_earlier_topology_is_refused_before_the_stream_is_read(tmp_path):
    gf.Topology.from_edges([0], [1]).save(tmp_path)
    with pytest.raises(gf.StoreExistsError, match="overwrite=True"):
        gf.Topology.build(stream := iter([EDGES]), tmp_path)
    assert next(stream) is EDGES


def test_a_bucket_whose_ids_really_pass_32_bits(tmp_path):
    maker = sorted_runs.RunMaker(stem := str(tmp_path / "0"), True, 1)
    maker.num_ids = first = (1 << 32) - 7
    for run in itertools.chain(maker.add(*EDGES, {}, 699), maker.flush()):
        run.write()
    types = [np.dtype("i8"), np.dtype([("src", "i4"), ("id", "i8")])]
    for number in range(2):
        open(buckets.final_path(stem, number), "wb").close()
    for each in buckets.divide(stem, maker.runs, 700, 9000, buckets.Border()):
        buckets.Bucket(stem, *each, types).write()
    [relation] = gf.Topology.from_edges(EDGES, add_reverse=True).relations.values()
    ids = relation.signed_ids.astype(np.int64)
    found = np.fromfile(buckets.final_path(stem, 1), types[1])
    assert np.array_equal(found["id"], np.where(ids < 0, ~(first + ~ids), first + ids))
