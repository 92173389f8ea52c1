"""Rows that stay on the device. The host stands in for one, and "meta" shows what would cross."""

import pickle
from collections import Counter

import numpy as np
import plans
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from plans import WIDTH, loader_in, passes
from support import Rows, assert_same, sampled

import graphfeed as gf
from graphfeed._util.dtypes import DTYPES
from graphfeed.loader import resident_choice

ROW = 4 * WIDTH
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return plans.prepare(tmp_path_factory.mktemp("device-memory"))


@pytest.fixture(scope="module")
def expected(folder):
    return passes(loader_in(folder, shuffle=True))


def asking(ids, table, **options):
    """A loader whose batches are just the rows at these lists of ids."""
    marks = [gf.LazyFeature("x", torch.tensor(each, dtype=torch.int64)) for each in ids]
    loader = gf.GraphDataLoader(marks, batch_size=None, **options)
    loader.attach_data("x", table)
    return loader


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["in memory", "file", *plans.BUDGETS])
def test_batches_stay_the_same(folder, expected, tmp_path, method, device):
    feat = plans.table() if method == "in memory" else None
    loader = loader_in(folder, feat, shuffle=True, device=device)
    budgets = plans.BUDGETS.get(method, {})
    report = loader.plan(**budgets, directory=tmp_path, device_memory=1000 * ROW + 7)
    assert report.method == (method if budgets else "device")
    assert (report.features[0].device_rows, report.device_bytes) == (1000, 1000 * ROW)
    assert passes(loader) == expected


def test_the_most_used_rows_stay_and_only_the_rest_cross():
    ids = np.random.default_rng(0).zipf(1.3, (20, 300)) % 1000
    ids = [np.unique(each).tolist() for each in ids]
    uses = sorted(Counter(each for batch in ids for each in batch).values(), reverse=True)
    loader = asking(ids, torch.rand(1000, WIDTH), device="meta")
    report = loader.plan(device_memory=50 * ROW)
    assert report.features[0].device_hit_rate == pytest.approx(sum(uses[:50]) / sum(uses))
    assert f"50 rows on the device serve {sum(uses[:50]) / sum(uses):.0%}" in str(report)
    assert [rows.shape for rows in loader] == [(len(each), WIDTH) for each in ids]
    assert loader.stats.transfer_bytes == 4 * sum(uses) + (4 + ROW) * sum(uses[50:])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("bits", "on_disk"), [(8, False), (4, True)])
def test_quantised_rows_stay_and_cross_as_codes(tmp_path, bits, on_disk, device):
    x = gf.quantize(torch.randn(9, WIDTH), tmp_path / "x.gf" if on_disk else None, bits=bits)
    ids, width = [[1, 2, 3], [], [2, 1], [7]], WIDTH * bits // 8
    budgets = {"memory": "1MB" if on_disk else 0, "device_memory": 2 * width}
    loader, meta = asking(ids, x, device=device), asking(ids, x, device="meta")
    assert [rows.dtype for rows in meta] == [torch.float32] * 4
    assert meta.stats.transfer_bytes == 6 * width
    meta.stats.reset()
    for each in (loader, meta):
        assert each.plan(**budgets).features[0].device_rows == 2
    assert_same(list(loader), [x.fetch(np.array(each, np.int64)) for each in ids])
    assert [rows.shape for rows in meta] == [(len(each), WIDTH) for each in ids]
    assert meta.stats.transfer_bytes == 2 * width + 4 * (5 + 1)


def test_the_cache_in_memory_holds_other_rows_than_the_device(folder):
    used = loader_in(folder).plan(memory="50MB").features[0].cached_rows
    [feat] = loader_in(folder).plan(memory="50MB", device_memory=1000 * ROW).features
    assert (feat.device_rows, feat.cached_rows) == (1000, used - 1000)
    assert feat.device_hit_rate + feat.hit_rate == pytest.approx(1)


@pytest.mark.parametrize("method", ["kept", "windows", "direct"])
def test_a_device_that_holds_all_leaves_nothing_to_read(folder, method):
    loader = loader_in(folder)
    report = loader.plan(**plans.BUDGETS[method], device_memory="1GB")
    plans.check_rows(loader, plans.table())
    assert report.features[0].device_hit_rate == 1
    assert (report.disk_bytes, loader.stats.source_bytes, loader.stats.pack_bytes) == (0, 0, 0)


def test_the_hit_rate_of_fresh_samples_is_not_flattered(folder):
    loader = loader_in(folder, plans.table(), plans.batches(shuffle=True), device="meta")
    bare = gf.GraphDataLoader(plans.batches(shuffle=True), seed=0, device="meta")
    [feat] = loader.plan(device_memory=4000 * ROW).features
    loader.set_epoch(5)
    bare.set_epoch(5)
    used = sum(len(nodes) for nodes, _, _ in loader)
    list(bare)
    missed = (loader.stats.transfer_bytes - bare.stats.transfer_bytes - 4 * used) / (4 + ROW)
    assert feat.device_hit_rate == pytest.approx(1 - missed / used, abs=0.03)


@pytest.mark.parametrize("device", DEVICES)
def test_every_type_and_shape_keeps_its_bits(device):
    ids = [[0, 1, 2], [], [1, 1, 8, 0], [0, 1], [5], [[0, 7], [7, 1]]]
    for dtype in DTYPES.values():
        for shape in ((9,), (3, 4)):
            noise = torch.randint(2 if dtype == torch.bool else 256, (9, *shape, dtype.itemsize))
            table = noise.to(torch.uint8).view(dtype).squeeze(-1)
            loader = asking(ids, table, device=device)
            assert loader.plan(device_memory=2 * table[0].nbytes).features[0].device_rows == 2
            assert_same(list(loader), list(asking(ids, table)))


@pytest.mark.parametrize("far", [1, 10**10])
def test_a_keyed_table_with_gaps_and_a_cast(tmp_path, monkeypatch, far):
    monkeypatch.setattr(resident_choice, "_LEAST_MERGE", 1)
    values = np.random.default_rng(0).random((4, 6))
    columns = {"id": far * np.array([7, 2, 9, 4]), **{f"c{k}": values[:, k] for k in range(6)}}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    table = gf.open_features(tmp_path / "t.parquet", id_column="id", fill=-1, dtype=torch.float16)
    ids = [[far * each for each in batch] for batch in ([7, 3, 2], [3, 9], [9, 3, 4], [0])]
    loader = asking(ids, table)
    [x] = loader.plan(device_memory=2 * 12).features
    assert (x.device_rows, x.device_hit_rate) == (2, 5 / 9)
    assert_same(list(loader), list(asking(ids, table)))


def test_several_features_and_types_share_the_budget():
    counts = {"a": 30, "b": 20}
    rng = np.random.default_rng(0)
    edges = {
        (s, s + d, d): [rng.integers(counts[t], size=90) for t in (s, d)] for s, d in ("ab", "ba")
    }
    graph = gf.Topology.from_edges(edges, num_nodes=counts)
    batches = gf.sample(graph, {"a": np.arange(30)}, gf.NeighborSampler([2, 2]), batch_size=5)
    nodes = {t: torch.rand(count, 8) for t, count in counts.items()}
    loaders = [gf.GraphDataLoader(batches) for _ in range(2)]
    weights, own = {t: torch.rand(90, 4) for t in edges}, Rows(torch.rand(30, 8))
    for loader in loaders:
        loader.attach_ndata("x", nodes)
        loader.attach_ndata("again", nodes["a"], "a")
        loader.attach_ndata("label", torch.arange(30), "a")
        loader.attach_ndata("own", own, "a")
        loader.attach_edata("w", weights)
    report = loaders[0].plan(device_memory=2000)
    x, b, again, label, mine, *of_edges = report.features
    held = 32 * (x.device_rows + b.device_rows) + 16 * sum(w.device_rows for w in of_edges)
    assert 2000 - 16 < held == report.device_bytes <= 2000
    assert (again.device_rows, label.device_rows, mine.method) == (x.device_rows, 0, "unplanned")
    assert passes(loaders[0], 2) == passes(loaders[1], 2)


def test_ranks_share_kept_packs(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    for rank in range(2):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda rank=rank: rank)
        loader = loader_in(folder, use_ddp=True)
        report = plans.planned(loader, "kept", tmp_path, device_memory=1000 * ROW)
        assert (report.reused, len(loader)) == (bool(rank), 12)
        plans.check_rows(loader, plans.table())


def test_a_pickled_loader_plans_again():
    loader = asking([[1, 2], [2, 3]], torch.rand(9, WIDTH), device="meta")
    loader.plan(device_memory="1MB")
    copy = pickle.loads(pickle.dumps(loader))
    assert (len(list(copy)), copy.stats.transfer_bytes) == (2, 4 * 4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("as_array", [False, True])
def test_a_change_in_place_is_seen_at_the_next_pass(as_array, device):
    table = torch.rand(9, 4)
    given = table.numpy() if as_array else table
    loader = asking([[1, 2]], given, device=device)
    with torch.inference_mode():
        loader.plan(device_memory="1MB")
    given[2] = 7
    assert_same(list(loader), [table[1:3]])


def test_a_tensors_change_is_seen_within_a_pass():
    table, seen = torch.zeros(9, 4), []
    loader = asking([[1]] * 3, table, prefetch_depth=0)
    loader.plan(device_memory="1MB")
    for rows in loader:
        seen.append(float(rows[0, 0]))
        table += 1
    assert seen == [0, 1, 2]


def test_a_new_version_of_a_storage_is_an_error():
    class Squares(gf.FeatureStorage):
        shape, dtype, plannable, version = (9, 3), torch.int64, True, 1

        def fetch(self, indices, device, pin_memory=False):
            return (indices**2).unsqueeze(1).expand(-1, 3)

    loader = asking([[2], [2]], storage := Squares(), prefetch_depth=0)
    loader.plan(device_memory="1MB")
    batches = iter(loader)
    assert next(batches).tolist() == [[4, 4, 4]]
    storage.version = 2
    with pytest.raises(gf.FeatureError, match="has changed since it was planned"):
        next(batches)


def test_a_feature_that_is_attached_again_gets_its_new_rows():
    loader = asking([[1]], torch.zeros(9, 4))
    loader.plan(device_memory="1MB")
    loader.attach_data("x", torch.ones(9, 4))
    with pytest.warns(gf.GraphfeedWarning, match="attached again"):
        assert [rows.tolist() for rows in loader] == [[[1.0] * 4]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("bad", "message"), [(9, "has 9 rows"), (-1, "cannot be negative")])
def test_a_bad_id_is_refused_on_the_host(bad, message, device):
    with pytest.raises(gf.IdError, match=message):
        asking([[1, bad]], torch.rand(9, 4), device=device).plan(device_memory="1MB")
    loader = asking([[1, 8]], torch.rand(9, 4), device=device)
    loader.plan(device_memory="1MB")
    loader.dataset[0].id_[1] = bad
    with pytest.raises(gf.IdError, match=message):
        list(loader)
    assert float(torch.ones(1, device=device)) == 1


def test_budgets_are_checked(folder):
    with pytest.raises(ValueError, match="device_memory must be a number of bytes"):
        loader_in(folder).plan(device_memory="lots")
    with pytest.raises(gf.PlanError, match="memory=0 is too small"):
        loader_in(folder).plan(disk="1GB", device_memory="1MB")
    with pytest.warns(gf.GraphfeedWarning, match="nothing to do"):
        gf.GraphDataLoader(sampled()).plan(device_memory="1MB")
    loader = loader_in(folder)
    assert loader.plan(device_memory=ROW - 1).device_bytes == 0
    plans.check_rows(loader, plans.table())


@pytest.mark.interop
@pytest.mark.parametrize("device", DEVICES)
def test_pygs_loader_keeps_the_graphs_own_attribute(pyg, device):
    from graphfeed.pyg import NeighborLoader

    data = pyg.data.Data(torch.rand(50, 8), torch.randint(50, (2, 300)), y=torch.arange(50))
    loader = NeighborLoader(data, [3], batch_size=10, device=device)
    [x] = loader.plan(device_memory=20 * 32).features
    assert (x.name, x.device_rows) == ("node feature 'x'", 20)
    for each in (loader, pickle.loads(pickle.dumps(loader))):
        assert [torch.equal(b.x.cpu(), data.x[b.n_id.cpu()]) for b in each] == [True] * 5
    data.x = torch.ones(50, 2)
    with pytest.warns(gf.GraphfeedWarning, match="replaced after plan"):
        assert [bool((batch.x == 1).all()) for batch in loader] == [True] * 5


@pytest.mark.interop
def test_dgls_loader_keeps_the_columns_that_it_prefetches(dgl, monkeypatch):
    from graphfeed.dgl import DataLoader, NeighborSampler
    from graphfeed.features.memory import TensorStorage

    graph = dgl.rand_graph(50, 300)
    graph.ndata["x"] = torch.rand(50, 8)
    sampler = NeighborSampler([3], prefetch_node_feats=["x"])
    loader = DataLoader(graph, torch.arange(50), sampler, batch_size=10)
    [x] = loader.plan(device_memory="1MB").features
    assert (x.device_rows, x.device_hit_rate) == (50, 1)
    gather, read = TensorStorage.gather, []
    monkeypatch.setattr(
        TensorStorage, "gather", lambda s, i, o: read.append(len(i)) or gather(s, i, o)
    )
    for from_host in (False, True):
        for nodes, _, [block] in loader:
            assert torch.equal(block.srcdata["x"], graph.ndata["x"][nodes])
        assert any(read[-5:]) == from_host
        graph.ndata["x"] = torch.rand(50, 8)
