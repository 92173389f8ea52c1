"""`gf.layerwise` gives what a pass over the whole graph gives."""

import numpy as np
import pytest
import torch
from support import need
from torch.testing import assert_close

import graphfeed as gf
from graphfeed.features import row_writer

NODES = 50
COUNTS = {"user": 23, "post": 17, "tag": 4, "none": 0}


def plain_edges():
    """With repeated edges, loops, a hub, and a last batch whose nodes have no edges."""
    src, dst = torch.from_numpy(np.random.default_rng(0).integers(40, size=(2, 300)))
    return torch.stack([src, torch.where(torch.arange(300) < 80, 7, dst)])


def typed_edges():
    """No edge ends at a tag, and none at the first users, who fill a batch."""
    rng = np.random.default_rng(1)
    sizes = {("user", "likes", "post"): 60, ("post", "shown", "user"): 40, ("tag", "on", "post"): 9}
    sizes |= {("user", "follows", "user"): 30, ("user", "owns", "none"): 0}
    return {
        (a, name, b): (
            torch.from_numpy(rng.integers(COUNTS[a], size=n)),
            torch.from_numpy(rng.integers(9 * (b == "user"), max(1, COUNTS[b]), size=n)),
        )
        for (a, name, b), n in sizes.items()
    }


@pytest.fixture
def graph():
    return gf.Topology.from_edges(*plain_edges(), NODES)


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(NODES, 6)


def whole(storage):
    return storage.fetch(range(storage.shape[0]))


def add_up(block, x):
    src, dst = block.edges()
    return x[: block.num_dst_nodes()].index_add(0, dst, x[src]).tanh()


def add_up_whole(x):
    return add_up(gf.Block(plain_edges(), NODES, NODES), x)


@pytest.mark.parametrize("batch_size", [1, 8, 4096])
def test_it_equals_a_pass_over_the_whole_graph(graph, x, batch_size):
    result = gf.layerwise(graph, x.numpy(), [add_up, add_up], batch_size=batch_size)
    assert_close(whole(result), add_up_whole(add_up_whole(x)))


def test_features_may_be_in_a_storage_of_the_user_s(graph, x):
    class Own(gf.FeatureStorage):
        def fetch(self, indices, device, pin_memory=False):
            return x[indices]

    assert_close(whole(gf.layerwise(graph, Own(), [add_up], batch_size=8)), add_up_whole(x))


def test_rows_may_come_from_codes_and_go_to_files(graph, x, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(row_writer, "available_memory", lambda: 0)
    codes = gf.quantize(x, tmp_path / "x.gf")
    expected = add_up_whole(add_up_whole(whole(codes)))
    result = gf.layerwise(
        graph, codes, [add_up] * 2, tmp_path / "h.gf", batch_size=8, progress=True
    )
    assert "100/100" in capsys.readouterr().err
    assert_close(whole(result), expected)
    assert_close(whole(gf.open_features(tmp_path / "h.gf")), expected)
    with pytest.raises(gf.StoreExistsError, match="the input itself"):
        gf.layerwise(graph, codes, [add_up], tmp_path / "x.gf")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64, torch.int64, torch.bool], ids=str)
def test_a_layer_gets_the_type_and_the_shape_that_the_last_one_gave(graph, x, dtype):
    def second(block, h):
        assert (h.dtype, h.shape[1:]) == (dtype, (2, 3))
        return h[: block.num_dst_nodes(), 1, 2]

    layers = [lambda block, h: h[: block.num_dst_nodes()].to(dtype).view(-1, 2, 3), second]
    assert_close(whole(gf.layerwise(graph, x, layers, batch_size=8)), x[:, 5].to(dtype))


def test_modules_are_evaluated_and_keep_their_modes(graph, x):
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(6), torch.nn.Dropout(), torch.nn.Linear(6, 2))
    model[2].eval()
    result = gf.layerwise(
        graph, torch.nn.Parameter(x), [lambda block, h: model(add_up(block, h))], batch_size=8
    )
    assert [module.training for module in model.modules()] == [True, True, True, False]
    assert model[0].num_batches_tracked == 0
    assert torch.is_grad_enabled()
    assert_close(whole(result), model.eval()(add_up_whole(x)))


DROPOUT = torch.nn.Dropout()


def test_a_module_that_only_a_comprehension_names_is_evaluated_too(graph, x):
    def layer(block, h):
        return next(DROPOUT(each) for each in [add_up(block, h)])

    assert_close(whole(gf.layerwise(graph, x, [layer])), add_up_whole(x))


@pytest.mark.interop
def test_modules_that_look_past_their_block_are_warned_of(graph, x):
    nn = need("pyg").nn
    own = type("Own", (nn.GCNConv,), {})(6, 3)
    for module in (nn.LGConv(), own, nn.ChebConv(6, 3, 3), nn.GraphSAGE(6, 3, 2)):
        layers = [lambda data, h, module=module: module(h, data.edge_index)]
        with pytest.warns(gf.GraphfeedWarning, match="differs from a pass over the whole graph"):
            gf.layerwise(graph, x, layers, batch_size=8, format="pyg")


def test_the_result_of_propagated_rows_is_kept_from_samples_that_must_not_see_all(graph, x):
    result = gf.layerwise(graph, gf.propagate(graph, x), [add_up, add_up])
    links = gf.LinkSampler(gf.NeighborSampler([2]), exclude="self")
    loader = gf.GraphDataLoader(gf.sample(graph, range(9), links, batch_size=3))
    with pytest.raises(gf.FeatureError, match="propagated over every edge"):
        loader.attach_ndata("h", result)


@pytest.mark.parametrize(
    ("layers", "error", "message"),
    [
        (
            [add_up, lambda block, h: h],
            gf.FeatureError,
            r"layers\[1\] returned \d+ rows for 8 dest",
        ),
        ([lambda block, h: None], TypeError, "dense tensor .* but returned None"),
        ([lambda block, h: h.sum()], TypeError, "a row for each destination"),
        ([lambda b, h: add_up(b, h)[:, : 1 + bool(b.num_edges())]], gf.FeatureError, "all alike"),
        ([], ValueError, "layers is empty"),
        ([add_up, 3], TypeError, r"layers\[1\] must be a function"),
        (add_up, TypeError, "must be a list of functions"),
    ],
)
def test_a_bad_layer_is_named_and_leaves_no_file(graph, x, tmp_path, layers, error, message):
    with pytest.raises(error, match=message):
        gf.layerwise(graph, x, layers, tmp_path / "h.gf", batch_size=8)
    assert not list(tmp_path.iterdir())


def test_features_and_results_must_fit_the_graph(graph, x, tmp_path):
    with pytest.raises(gf.FeatureError, match="49 rows, but the graph has 50 nodes"):
        gf.layerwise(graph, x[1:], [add_up])
    typed, users = gf.Topology.from_edges(typed_edges(), COUNTS), {"user": x[:23]}
    with pytest.raises(gf.FeatureError, match="as a dict by type"):
        gf.layerwise(typed, x, [add_up])
    with pytest.raises(TypeError, match="must return a dict by node type"):
        gf.layerwise(typed, users, [lambda block, h: h["user"]])
    with pytest.raises(gf.FeatureError, match="rows for 'usr'"):
        gf.layerwise(typed, users, [lambda block, h: {"usr": h["user"]}])
    with pytest.raises(gf.FeatureError, match="no rows for any"):
        gf.layerwise(typed, users, [lambda block, h: {}])
    with pytest.raises(gf.FeatureError, match="no file for 'user'"):
        gf.layerwise(typed, users, [lambda block, h: h], {"post": tmp_path / "post.gf"})


def test_types_may_be_empty_lack_features_or_be_left_out(tmp_path):
    def layer(block, h):
        sums = {t: torch.zeros(block.num_dst_nodes(t), 1) for t in ("none", "post", "user")}
        for etype in block.canonical_etypes:
            if etype[0] in h:
                src, dst = block.edges(etype=etype)
                sums[etype[2]].index_add_(0, dst, h[etype[0]][src])
        return sums

    graph = gf.Topology.from_edges(typed_edges(), COUNTS)
    x = {"tag": torch.arange(4.0)[:, None], "user": torch.ones(23, 1)}
    everything = gf.Block(typed_edges(), COUNTS, COUNTS)
    result = gf.layerwise(graph, x, [layer, layer], tmp_path, batch_size=8)
    assert_close({t: whole(h) for t, h in result.items()}, layer(everything, layer(everything, x)))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["none.gf", "post.gf", "user.gf"]


@pytest.mark.interop
def test_dgl_layers_give_their_whole_graph_results(graph, x):
    dgl = need("dgl")
    g, lonely = dgl.graph(tuple(plain_edges()), num_nodes=NODES), {"allow_zero_in_degree": True}
    sage, gat = dgl.nn.SAGEConv(6, 5, "mean", feat_drop=0.5), dgl.nn.GATConv(5, 2, 2, **lonely)
    result = gf.layerwise(graph, x, [sage, gat], batch_size=8, format="dgl")
    assert_close(whole(result), gat(g, sage.eval()(g, x)))

    gcn, bare = dgl.nn.GraphConv(6, 3, **lonely), dgl.nn.GraphConv(6, 3, "none", **lonely)
    bare.load_state_dict(gcn.state_dict())
    src, dst = g.edges()
    weight = (g.out_degrees()[src] * g.in_degrees()[dst]) ** -0.5
    layers = [lambda block, h: bare(block, h, edge_weight=weight[block.edata[gf.EID]])]
    assert_close(whole(gf.layerwise(graph, x, layers, batch_size=8, format="dgl")), gcn(g, x))
    with pytest.warns(gf.GraphfeedWarning, match="GraphConv divides by the degrees"):
        gf.layerwise(graph, x, [gcn], batch_size=8, format="dgl")


@pytest.mark.interop
def test_dgl_layers_for_several_types(x):
    dgl = need("dgl")
    g, h = dgl.heterograph(typed_edges(), COUNTS), {t: x[:n] for t, n in COUNTS.items()}
    convs = [
        dgl.nn.HeteroGraphConv({name: dgl.nn.SAGEConv(6, 6, "mean") for name in g.etypes})
        for _ in range(2)
    ]
    result = gf.layerwise(gf.Topology.from_dgl(g), h, convs, batch_size=8, format="dgl")
    assert_close({t: whole(rows) for t, rows in result.items()}, convs[1](g, convs[0](g, h)))


@pytest.mark.interop
def test_pyg_layers_give_their_whole_graph_results(graph, x):
    nn, index = need("pyg").nn, plain_edges()
    convs = nn.SAGEConv(6, 5), nn.GATConv(5, 2, heads=2)
    expected = convs[1](convs[0](x, index), index)
    layers = [lambda data, h, conv=conv: conv(h, data.edge_index) for conv in convs]
    assert_close(whole(gf.layerwise(graph, x, layers, batch_size=8, format="pyg")), expected)
    layers = [lambda b, h, c=c: c((h, h[: b.num_dst_nodes()]), b.edge_index) for c in convs]
    assert_close(whole(gf.layerwise(graph, x, layers, batch_size=8)), expected)
    with pytest.raises(TypeError, match=r"but takes \(x, edge_index\)"):
        gf.layerwise(graph, x, convs, format="pyg")

    gcn, bare = nn.GCNConv(6, 3), nn.GCNConv(6, 3, normalize=False)
    bare.load_state_dict(gcn.state_dict())
    looped, weight = nn.conv.gcn_conv.gcn_norm(index, num_nodes=NODES)
    layers = [lambda data, h: bare(h, data.edge_index, weight[data.e_id])]
    result = gf.layerwise(gf.Topology.from_edges(*looped), x, layers, batch_size=8, format="pyg")
    assert_close(whole(result), gcn(x, index))
    with pytest.warns(gf.GraphfeedWarning, match="GCNConv divides by the degrees"):
        gf.layerwise(graph, x, [lambda d, h: gcn(h, d.edge_index)], batch_size=8, format="pyg")


@pytest.mark.interop
@pytest.mark.filterwarnings("ignore:There exist node types")
def test_pyg_layers_for_several_types(x):
    nn, h = need("pyg").nn, {t: x[:n] for t, n in COUNTS.items()}
    index = {etype: torch.stack(ends) for etype, ends in typed_edges().items()}
    conv = nn.HeteroConv({etype: nn.SAGEConv(6, 4) for etype in index})
    graph, layers = gf.Topology.from_edges(index, COUNTS), [lambda d, h: conv(h, d.edge_index_dict)]
    result = gf.layerwise(graph, h, layers, batch_size=8, format="pyg")
    assert_close({t: whole(rows) for t, rows in result.items()}, conv(h, index))
