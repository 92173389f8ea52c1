import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from support import BY, COUNTS, FOLLOWS, LIKES_POST, LIKES_SHOP, typed_edges

import graphfeed as gf

N = 700


def matrix(src, dst, num_src, num_dst, reduce):
    counts = sp.csr_matrix(
        (np.ones(len(src)), (np.asarray(dst), np.asarray(src))), (num_dst, num_src)
    )
    into, out = (np.maximum(1, np.asarray(counts.sum(axis)).ravel()) for axis in (1, 0))
    if reduce == "gcn":
        return sp.diags(into**-0.5) @ counts @ sp.diags(out**-0.5)
    return sp.diags(1 / into) @ counts if reduce == "mean" else counts


def awkward_edges():
    """Repeated edges, loops, a hub, and fifty nodes without any edge."""
    src, dst = np.random.default_rng(0).integers(N - 50, size=(2, 6000))
    dst[:2500], src[2500:2600], (src[2600:2700], dst[2600:2700]) = 3, dst[2500:2600], (7, 8)
    return src, dst


def rows(storage):
    return storage.fetch(np.arange(len(storage))).numpy()


def table(count=N, width=21, seed=1):
    return np.random.default_rng(seed).standard_normal((count, width), np.float32)


def assert_close(storage, expected):
    np.testing.assert_allclose(rows(storage), expected, rtol=0, atol=2e-6 * abs(expected).max())


@pytest.fixture(scope="module")
def graph():
    return gf.Topology.from_edges(*awkward_edges(), N)


@pytest.mark.parametrize("reduce", ["mean", "sum", "gcn"])
@pytest.mark.parametrize("width", [1, 15, 16, 37, 300])
def test_it_equals_the_sparse_product(graph, reduce, width):
    x, a = table(width=width), matrix(*awkward_edges(), N, N, reduce)
    found = gf.propagate(graph, x, hops=2, reduce=reduce)
    assert found.dtype == torch.float32
    for hop, expected in enumerate([x, a @ x, a @ (a @ x)]):
        assert_close(gf.as_storage(rows(found)[:, hop * width :][:, :width]), expected)
    assert not rows(found)[-50:, width:].any()


@pytest.mark.parametrize("memory", [9000 + 4 * N, "40kB", "400kB", "1GB"])
@pytest.mark.parametrize("keep_self", [True, False])
@pytest.mark.parametrize("out", [None, "p.npy"])
def test_any_budget_gives_the_same_rows(graph, tmp_path, memory, keep_self, out):
    np.save(tmp_path / "x.npy", x := table())
    a, given = matrix(*awkward_edges(), N, N, "gcn"), gf.open_features(tmp_path / "x.npy")
    options = {"hops": 2, "reduce": "gcn", "keep_self": keep_self, "memory": memory}
    found = gf.propagate(graph, given, out and tmp_path / out, **options)
    assert_close(found, np.hstack([x, a @ x, a @ (a @ x)][not keep_self :]))
    if out:
        assert np.array_equal(np.load(tmp_path / out), rows(found))
    assert np.array_equal(rows(pickle.loads(pickle.dumps(found))), rows(found))
    assert {path.name for path in tmp_path.iterdir()} == {"x.npy", out or "x.npy"}


@pytest.mark.slow
def test_it_allocates_no_more_than_its_budget(tmp_path):
    edges = np.random.default_rng(0).integers(40_000, size=(2, 100_000))
    graph = gf.Topology.from_edges(*edges, 40_000)
    np.save(tmp_path / "x.npy", x := table(40_000, 64))
    gf.propagate(graph, x)  # compiling takes memory of its own
    tracemalloc.start()
    try:
        found = gf.propagate(graph, gf.open_features(tmp_path / "x.npy"), hops=2, memory="3MB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    a = matrix(*edges, 40_000, 40_000, "mean")
    assert_close(found, np.hstack([x, a @ x, a @ (a @ x)]))
    assert peak < 3e6


def test_a_hub_of_a_million_edges_loses_no_precision():
    graph = gf.Topology.from_edges(np.arange(10**6) % 9, np.zeros(10**6, int), 9)
    found = gf.propagate(graph, np.full((9, 20), 0.1, np.float32), keep_self=False)
    np.testing.assert_allclose(rows(found)[0], 0.1, rtol=2e-6)


class Plain:
    def __init__(self, x):
        self.x = torch.from_numpy(x)

    def fetch(self, indices, device, pin_memory=False):
        return self.x[indices]


@pytest.mark.parametrize(
    "form",
    [
        torch.from_numpy,
        np.asfortranarray,
        sp.csr_matrix,
        Plain,
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.int64),
        lambda x: x.reshape(N, 3, 7),
        lambda x: torch.from_numpy(x).bfloat16(),
        lambda x: gf.quantize(x),
    ],
)
def test_features_come_in_any_form(graph, form):
    x = (table() > 0).astype(np.float32)
    found = gf.propagate(graph, form(x))
    assert found.dtype == torch.float32
    assert_close(found, np.hstack([x, matrix(*awkward_edges(), N, N, "mean") @ x]))


@pytest.mark.slow
def test_float64_stays_float64(graph):
    x = np.random.default_rng(0).random(N)
    found = gf.propagate(graph, x, keep_self=False)
    expected = matrix(*awkward_edges(), N, N, "mean") @ x[:, None]
    np.testing.assert_allclose(rows(found), expected, rtol=1e-13)


def test_added_reverses_and_subsets_count_as_they_are():
    (src, dst), x = awkward_edges(), table()
    graph = gf.Topology.from_edges(src, dst, N, add_reverse=True).edge_subset(np.arange(4000))
    ends = np.r_[src[:4000], dst[:4000]], np.r_[dst[:4000], src[:4000]]
    assert_close(gf.propagate(graph, x, keep_self=False), matrix(*ends, N, N, "mean") @ x)


def test_one_row_that_is_cut_from_a_wider_table():
    graph, x = gf.Topology.from_edges({("site", "has", "page"): ([0, 0], [0, 1])}), table(9, 24)
    assert_close(gf.propagate(graph, {"site": x[:1, :20]})["page"], x[[0, 0], :20])


def test_a_graph_without_edges_or_nodes():
    x = table(3)
    assert_close(gf.propagate(gf.Topology.from_edges([], [], 3), x), np.hstack([x, 0 * x]))
    assert gf.propagate(gf.Topology.from_edges([], [], 0), x[:0]).shape == (0, 42)


@pytest.mark.parametrize("reduce", ["mean", "gcn"])
@pytest.mark.parametrize("memory", [None, "6kB"])
def test_each_incoming_edge_type_has_a_slice(tmp_path, reduce, memory):
    edges = typed_edges()
    graph, user, post = gf.Topology.from_edges(edges, COUNTS), table(30, 4), table(50, 3)
    a = {t: matrix(*ends, COUNTS[t[0]], COUNTS[t[2]], reduce) for t, ends in edges.items()}
    given = {"user": user, "post": post}
    found = gf.propagate(graph, given, tmp_path / "x", hops=2, reduce=reduce, memory=memory)
    first = {"user": np.hstack([a[BY] @ post, a[FOLLOWS] @ user]), "post": a[LIKES_POST] @ user}
    expected = {
        "user": [user, first["user"], a[BY] @ first["post"], a[FOLLOWS] @ first["user"]],
        "post": [post, first["post"], a[LIKES_POST] @ first["user"]],
        "shop": [a[LIKES_SHOP] @ user, a[LIKES_SHOP] @ first["user"]],
    }
    assert found.keys() == expected.keys()
    for ntype, pieces in expected.items():
        assert_close(found[ntype], np.hstack(pieces))
    again = gf.open_features(tmp_path / "x/shop.gf")
    assert again.slices == {
        (LIKES_SHOP,): slice(0, 4),
        (BY, LIKES_SHOP): slice(4, 7),
        (FOLLOWS, LIKES_SHOP): slice(7, 11),
    }
    with pytest.raises(gf.FeatureError, match="Open each file on its own"):
        gf.open_features(tmp_path / "x")


def test_the_name_of_a_type_cannot_lead_out_of_the_folder(tmp_path):
    graph = gf.Topology.from_edges({("../a", "r", "../a"): ([0], [1])})
    gf.propagate(graph, {"../a": table(2)}, tmp_path / "x")
    assert [path.name for path in tmp_path.rglob("*.gf")] == ["..%2Fa.gf"]
    graph = gf.Topology.from_edges({("a", "r", "A"): ([0], [0])})
    with pytest.raises(gf.FeatureError, match="two types would share one file"):
        gf.propagate(graph, {"a": table(1)}, tmp_path / "y")


@pytest.mark.parametrize(
    ("features", "options", "error", "message"),
    [
        (table(N + 1), {}, gf.FeatureError, "701 rows, but the graph has 700 nodes"),
        (table().astype(complex), {}, gf.FeatureError, "real numbers"),
        (table(), {"hops": 0}, ValueError, "hops must be at least 1"),
        (table(), {"hops": 10**9}, ValueError, "hops must be at most 256"),
        (table(width=5000), {"hops": 256}, gf.FeatureError, "Take fewer hops"),
        (table(), {"reduce": "max"}, ValueError, "reduce must be one of"),
        (table(), {"memory": 100}, gf.FeatureError, "smallest that works is memory=5376"),
        ({"user": table()}, {}, gf.GraphError, "'user'"),
    ],
)
def test_bad_arguments_are_named(graph, features, options, error, message):
    with pytest.raises(error, match=message):
        gf.propagate(graph, features, **options)
