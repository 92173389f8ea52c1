"""Whatever the plan, the batches are those of the same loader without one."""

import itertools
import pickle
import shutil

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plans import (
    BUDGETS,
    EDGES,
    ROWS,
    batches,
    check_rows,
    disk_use,
    loader_in,
    passes,
    planned,
    prepare,
    table,
)
from support import COUNTS, LIKES_POST, need, plain, typed_edges

import graphfeed as gf
from graphfeed.io import spool
from graphfeed.io.direct import DirectFile

METHODS = pytest.mark.parametrize("method", ["direct", "kept", "windows"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = prepare(tmp_path_factory.mktemp("plans"))
    np.save(folder / "weight.npy", table(EDGES, (3, 5), 1).astype(np.float16))
    np.save(folder / "label.npy", np.arange(ROWS) % 7)
    return folder


@pytest.mark.slow
def test_over_budgets_orders_and_resume_points(folder):
    methods = set()

    def make(**options):
        loader = loader_in(folder, **options)
        loader.attach_ndata("label", gf.open_features(folder / "label.npy"), on="outputs")
        loader.attach_edata("weight", gf.open_features(folder / "weight.npy"))
        return loader

    @settings(max_examples=20)
    @given(
        memory=st.sampled_from([300_000, 500_000, 1 << 20, 3 << 20, 20 << 20]),
        disk=st.sampled_from([0, 600_000, 1_500_000, 3_000_000, 6_000_000, 10**8]),
        seed=st.integers(0, 9),
        shuffle=st.booleans(),
        depth=st.integers(0, 3),
        epoch=st.integers(0, 2),
        stop=st.integers(0, 24),
    )
    def check(memory, disk, seed, shuffle, depth, epoch, stop):
        options = {"seed": seed, "shuffle": shuffle, "prefetch_depth": depth}
        reference, loader, packs = make(**options), make(**options), folder / "packs"
        reference.set_epoch(epoch)
        list(itertools.islice(reference, stop))
        state = reference.state_dict()
        reference.load_state_dict(state)
        loader.load_state_dict(state)
        report = loader.plan(memory, disk, packs)
        methods.add(report.method)
        assert report.memory_bytes <= memory
        for _ in range(2):
            for ours, theirs in zip(loader, reference, strict=True):
                assert plain(ours) == plain(theirs)
                assert disk_use(packs) <= disk
        shutil.rmtree(packs, ignore_errors=True)

    check()
    assert methods == set(BUDGETS)


def _parts(folder, rows):
    for number, part in enumerate(np.split(rows, [7_001, 7_001, 15_000])):
        np.save(folder / f"part-{number}.npy", part)
    return gf.open_features(folder / "part-*.npy")


def _saved(change=lambda rows: rows, **options):
    def make(folder, rows):
        np.save(folder / "x.npy", change(rows))
        return gf.open_features(folder / "x.npy", **options)

    return make


def _raw(folder, rows):
    rows.tofile(folder / "x")
    return gf.open_features(folder / "x", source_dtype=torch.bfloat16, shape=(-1, 2, 64))


def _compressed(folder, rows):
    np.savez_compressed(folder / "x.npz", rows)
    return gf.open_features(folder / "x.npz")


def _parquet(ids=None, **options):
    def make(folder, rows):
        chosen = np.arange(ROWS) if ids is None else ids
        cells = pa.FixedSizeListArray.from_arrays(rows[chosen].reshape(-1), rows.shape[1])
        pq.write_table(pa.table({"id": chosen, "x": cells}), folder / "x.pq", use_dictionary=False)
        return gf.open_features(folder / "x.pq", columns="x", **options)

    return make


def _mapped(folder, rows):
    np.save(folder / "x.npy", rows)
    return np.load(folder / "x.npy", mmap_mode="r")


class Scannable:
    def __init__(self, folder, rows):
        self.rows, self.shape, self.dtype = torch.from_numpy(rows), rows.shape, rows.dtype

    def fetch(self, indices, device, pin_memory=False):
        return self.rows[indices]

    def scan(self):
        return ((first, self.rows[first : first + 777]) for first in range(0, ROWS, 777))


STORAGES = {
    "parts": _parts,
    "cast": _saved(dtype=torch.float16),
    "odd rows": _saved(lambda rows: rows[:, :61].copy()),
    "column-major": _saved(np.asfortranarray),
    "big-endian": _saved(lambda rows: rows.astype(">f4"), dtype=torch.float64),
    "raw": _raw,
    "compressed": _compressed,
    "Parquet": _parquet(),
    "Parquet by id": _parquet(
        np.random.default_rng(0).permutation(ROWS)[:-900], id_column="id", fill=-1
    ),
    "memmap": _mapped,
    "the user's own": Scannable,
}


@pytest.mark.slow
@METHODS
@pytest.mark.parametrize("kind", STORAGES)
def test_every_storage_that_can_be_scanned(folder, tmp_path, monkeypatch, kind, method):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    feat = STORAGES[kind](tmp_path, table())
    loader = loader_in(folder, feat, shuffle=True)
    planned(loader, method, tmp_path, **{"disk": "3MB"} if method == "windows" else {})
    assert passes(loader) == passes(loader_in(folder, feat, shuffle=True))


@METHODS
def test_where_there_is_no_direct_io(folder, monkeypatch, method):
    monkeypatch.delattr("os.O_DIRECT")
    assert DirectFile(open(folder / "feat.npy", "rb")).unit == 1  # noqa: SIM115
    loader = loader_in(folder)
    planned(loader, method)
    check_rows(loader, table())


@pytest.mark.slow
@METHODS
def test_with_workers_and_in_dgl_format(folder, method):
    need("dgl")
    store = gf.SampleStore(folder / "store", format="dgl")
    loader = loader_in(folder, dataset=store, shuffle=True, num_workers=2)
    planned(loader, method)
    check_rows(loader, table())


def opened(path, rows, remote):
    """Windows pay for rows of many kilobytes only where each direct read is a server's request."""
    url = f"{'memory' if remote else 'file'}://{path}"
    with fsspec.open(url, "wb") as file:
        np.save(file, rows)
    return gf.open_features(url, keep_bytes=0)


@pytest.mark.slow
@METHODS
def test_rows_wider_than_a_block_and_repeated_ids(tmp_path, method):
    rows = table(300, (5000,))
    picks = np.random.default_rng(0).integers(300, size=(40, 9, 7))
    samples = [{"x": gf.LazyFeature("x", torch.from_numpy(ids))} for ids in picks]
    loader = gf.GraphDataLoader([*samples, {}, samples[0]], batch_size=None)
    loader.attach_data("x", opened(tmp_path / "x.npy", rows, method == "windows"))
    planned(loader, method, disk={"direct": 0, "kept": "100MB", "windows": "20MB"}[method])
    found = [batch["x"] for batch in loader if batch]
    assert np.array_equal(torch.stack(found), rows[[*picks, picks[0]]])


@pytest.mark.slow
@pytest.mark.parametrize("disk", [0, "3MB", "100MB"])
def test_heterogeneous_graphs(tmp_path, disk):
    graph = gf.Topology.from_edges(typed_edges(), num_nodes=COUNTS)
    data = gf.sample(graph, {"post": range(50)}, gf.NeighborSampler([2, 2]), batch_size=2)
    gf.write_samples(tmp_path / "store", data)
    storages = {}
    for seed, (name, count) in enumerate({**COUNTS, LIKES_POST: 120}.items()):
        rows = table(count, (3000,), seed)
        storages[name] = opened(tmp_path / f"{seed}.npy", rows, remote=disk == "3MB")
    loaders = [gf.GraphDataLoader(gf.SampleStore(tmp_path / "store")) for _ in range(2)]
    for loader in loaders:
        loader.attach_ndata("x", {name: storages[name] for name in COUNTS})
        loader.attach_edata("w", storages[LIKES_POST], LIKES_POST)
    report = loaders[0].plan("500kB", disk, tmp_path)
    assert len(report.features) == 4
    assert report.method == {0: "direct", "3MB": "windows", "100MB": "kept"}[disk]
    assert passes(loaders[0]) == passes(loaders[1])


@pytest.mark.slow
def test_fresh_samples_are_planned_a_window_ahead(folder):
    loader = loader_in(folder, dataset=batches(shuffle=True))
    planned(loader, "windows", disk="100MB")
    assert passes(loader, 3) == passes(loader_in(folder, dataset=batches(shuffle=True)), 3)
    assert loader.stats.pack_bytes > 0


@pytest.mark.slow
def test_collated_graphs_in_the_order_of_the_users_sampler(folder):
    graphs = [gf.Graph(([0], [1]), 40) for _ in range(400)]
    for graph, ids in zip(graphs, torch.randint(ROWS, (400, 40)), strict=True):
        graph.ndata[gf.NID] = ids

    def make():
        sampler = torch.utils.data.RandomSampler(graphs, generator=torch.Generator().manual_seed(1))
        return loader_in(folder, dataset=graphs, batch_size=16, sampler=sampler)

    loader = make()
    planned(loader, "windows", disk="100MB")
    assert passes(loader, 2) == passes(make(), 2)


def test_an_iterable_gets_a_cache_and_sorted_reads(folder):
    class Stream:
        def __iter__(self):
            return iter(gf.SampleStore(folder / "store"))

    loader = loader_in(folder, dataset=Stream(), batch_size=None)
    planned(loader, "direct", disk="100MB")
    assert passes(loader) == passes(loader_in(folder))


@pytest.mark.slow
@METHODS
def test_a_peek_two_passes_at_once_and_a_copy(folder, tmp_path, method):
    loader = loader_in(folder)
    planned(loader, method, tmp_path)
    [expected] = passes(loader_in(folder))
    assert plain(next(iter(loader))) == expected[0]
    copy = pickle.loads(pickle.dumps(loader))
    for one, other, right in zip(loader, loader, expected, strict=True):
        assert plain(one) == plain(other) == right
    assert passes(copy) == [expected]
    assert copy.stats.source_bytes + copy.stats.pack_bytes > 0
