from collections import namedtuple

import numpy as np
import pytest
import torch
from support import (
    COUNTS,
    LIKES_POST,
    Rows,
    assert_same,
    edata,
    make_graph,
    ndata,
    need,
    plain,
    random_edges,
    ring,
    sampled,
    typed_edges,
)

import graphfeed as gf
from graphfeed.transforms import Map, SetSubgraphLazyFeatures

X, W = torch.randn(400, 3), torch.randn(400, 2)
Labels = namedtuple("Labels", "number share")


def molecule(kind, number, features=False):
    nodes, edges = 1 + number % 5, number % 4 * 3  # some have no edges
    ids = torch.arange(nodes) + 10 * number, torch.arange(edges) + 12 * number
    node_data, edge_data = {gf.NID: ids[0]}, {gf.EID: ids[1]}
    if features:
        node_data["x"], edge_data["edge_attr"] = X[ids[0]], W[ids[1]]
    return make_graph(kind, random_edges(nodes, edges, number), nodes, node_data, edge_data)


def rich_sample(graph, number):
    details = {"name": f"m{number}", "array": np.full(2, number), "flag": number % 2 == 0}
    return graph, torch.tensor(number), Labels(np.int32(number), number / 7), details, [number, 1]


def typed_dgl_graph(dgl, number):
    edges = {t: (src[:number], dst[:number]) for t, (src, dst) in typed_edges().items()}
    graph = dgl.heterograph(edges, COUNTS, idtype=torch.int32)
    graph.nodes["shop"].data["x"] = X[number : number + 7]
    graph.edges[LIKES_POST].data["w"] = W[:number]
    return graph


@pytest.mark.slow
@pytest.mark.interop
@pytest.mark.parametrize("shape", ["graph", "rich", "typed", "batched"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 4},
        {"batch_size": 4, "drop_last": True, "num_workers": 2, "persistent_workers": True},
        {"batch_size": 3, "sampler": [9, 2, 2, 5]},
        {"batch_sampler": [[3, 1], [0], [7, 8, 9]]},
        {"batch_size": 5, "collate_fn": len},
    ],
    ids=str,
)
def test_batches_equal_those_of_the_class_of_dgl(dgl, shape, options):
    make = {
        "graph": lambda k: molecule("dgl", k, features=True),
        "rich": lambda k: rich_sample(molecule("dgl", k, features=True), k),
        "typed": lambda k: (typed_dgl_graph(dgl, k), k),
        "batched": lambda k: dgl.batch([molecule("dgl", k + j) for j in range(1 + k % 3)]),
    }[shape]
    dataset = [make(number) for number in range(10)]
    ours, theirs = (
        c(dataset, **options) for c in (gf.GraphDataLoader, dgl.dataloading.GraphDataLoader)
    )
    assert len(ours) == len(theirs)
    assert_same(list(ours), list(theirs))


@pytest.mark.interop
def test_a_batch_of_dgl_graphs_works_as_one_from_dgl(dgl):
    graphs = [molecule("dgl", number, features=True) for number in range(6)]
    ours, theirs = gf.collate(graphs), dgl.batch(graphs)
    assert_same(dgl.unbatch(ours), dgl.unbatch(theirs))
    assert_same(dgl.sum_nodes(ours, "x"), dgl.sum_nodes(theirs, "x"))
    assert_same(ours.batch_num_nodes(), theirs.batch_num_nodes())


@pytest.mark.interop
@pytest.mark.parametrize("typed", [False, True])
def test_our_graphs_batch_as_those_of_dgl_do(tmp_path, dgl, typed):
    graphs = [typed_dgl_graph(dgl, k) if typed else molecule("dgl", k, True) for k in range(7)]
    gf.write_samples(tmp_path, graphs, keep=["x", "w" if typed else "edge_attr"])
    ours = list(gf.SampleStore(tmp_path))
    assert_same(gf.collate(ours), dgl.batch(graphs))
    assert_same(gf.collate([gf.collate(ours[:3]), *ours[3:]]), dgl.batch(graphs))


def pyg_samples(pyg, shape):
    class Shifted(pyg.data.Data):
        def __inc__(self, key, *args, **kwargs):
            return 1000 if key == "x" else super().__inc__(key, *args, **kwargs)

    for number in range(10):
        data = molecule("pyg", number, features=True)
        if shape == "typed":
            data = data.to_heterogeneous(
                torch.zeros(data.num_nodes).long(),
                torch.zeros(data.num_edges).long(),
                ["a"],
                [("a", "r", "a")],
            )
            data["b"].x = X[:number]
        elif shape == "subclass":
            data = Shifted(**data.to_dict())
        elif shape == "labelled":
            data.y, data.z, data.score = torch.tensor([number]), torch.tensor(0.5), number
            del data.num_nodes
        elif shape == "odd":
            data.name, data.root_index, data.face = "m", torch.tensor([0]), torch.zeros(3, 2).long()
        yield data


@pytest.mark.interop
@pytest.mark.parametrize("shape", ["plain", "labelled", "odd", "subclass", "typed"])
def test_batches_equal_those_of_the_loader_of_pyg(pyg, shape):
    dataset = list(pyg_samples(pyg, shape))
    ours, theirs = (
        list(c(dataset, batch_size=4)) for c in (gf.GraphDataLoader, pyg.loader.DataLoader)
    )
    assert_same(ours, theirs)
    for mine, other in zip(ours, theirs, strict=True):
        assert (type(mine), mine.num_graphs) == (type(other), other.num_graphs)
        assert_same(mine.to_data_list(), other.to_data_list())


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("marks", [False, True])
@pytest.mark.parametrize("pack", [False, True])
def test_marks_survive_collation_and_each_feature_is_fetched_once(kind, marks, workers, pack):
    dataset = [molecule(kind, number) for number in range(10)]
    before = plain(dataset)
    marked = SetSubgraphLazyFeatures(dataset, ["x"], ["edge_attr"]) if marks else dataset
    loader = gf.GraphDataLoader(marked, batch_size=4, num_workers=workers, pack=pack)
    nodes, edges = Rows(X), Rows(W)
    loader.attach_ndata("x", nodes)
    loader.attach_edata("edge_attr", edges)
    inline = gf.GraphDataLoader([molecule(kind, k, features=True) for k in range(10)], batch_size=4)
    assert_same(list(loader), list(inline))
    assert (len(nodes.calls), len(edges.calls)) == (3, 3)
    assert plain(dataset) == before


@pytest.mark.parametrize("pack", [False, True])
def test_marks_with_ids_of_their_own_are_merged(kind, pack):
    def sample(k):
        graph = make_graph(kind, [[0], [1]], 2, {"x": gf.LazyFeature("x", [k, k + 50])})
        return graph, gf.LazyFeature("y", k), {"y": gf.LazyFeature(id_=torch.tensor([k, 0]))}

    if kind == "dgl":
        lazy = pytest.importorskip("dgl").LazyFeature
        graphs = [make_graph(kind, [[0], [1]], 2, {"x": lazy("x", [k, k + 50])}) for k in range(3)]
        dataset = [(graph, lazy("y", k), {"y": lazy(id_=[k, 0])}) for k, graph in enumerate(graphs)]
    else:
        dataset = [sample(k) for k in range(3)]
    loader, labels = gf.GraphDataLoader(dataset, batch_size=3, pack=pack), Rows(W)
    loader.attach_ndata("x", X)
    loader.attach_data("y", labels)
    [(graph, one, two)] = loader
    assert_same(ndata(graph, "x"), X[[0, 50, 1, 51, 2, 52]])
    assert_same([one, two["y"]], [W[:3], W[torch.tensor([[0, 0], [1, 0], [2, 0]])]])
    assert len(labels.calls) == 1


@pytest.mark.interop
def test_a_graph_level_mark_on_a_data(pyg):
    dataset = [ring("pyg") for _ in range(3)]
    for number, data in enumerate(dataset):
        data.y, data.z = gf.LazyFeature(id_=number), gf.LazyFeature("y", torch.tensor([number]))
    loader = gf.GraphDataLoader(dataset, batch_size=3)
    loader.attach_data("y", W)
    [batch] = loader
    assert_same([batch.y, batch.z], [W[:3], W[:3]])


@pytest.mark.interop
def test_a_joined_batch_of_data_can_be_taken_apart(pyg):
    loader = gf.GraphDataLoader([molecule("pyg", k) for k in range(5)], batch_size=5)
    loader.attach_ndata("x", X)
    loader.attach_edata("edge_attr", W)
    [batch] = loader
    assert_same(batch.to_data_list(), [molecule("pyg", k, features=True) for k in range(5)])


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"shuffle": True, "seed": 0}, {"sampler": [9, -1, 2, 2, 0]}])
@pytest.mark.parametrize("shape", ["rich", "typed", "batched"])
def test_packing_changes_no_batch(tmp_path, block_kind, shape, options):
    graphs = [molecule(block_kind, k, features=True) for k in range(10)]
    if shape == "typed":
        gf.write_samples(
            tmp_path, [typed_dgl_graph(need("dgl"), k) for k in range(10)], keep=["x", "w"]
        )
        dataset = gf.SampleStore(tmp_path, block_kind)
    elif shape == "batched":
        dataset = [gf.collate(graphs[k // 2 : k + 1]) for k in range(10)]
    else:
        dataset = [rich_sample(graph, k) for k, graph in enumerate(graphs)]
        for k, graph in enumerate(graphs):
            graph.attrs = {"y": k, "name": str(k)}
    packed, loose = (gf.GraphDataLoader(dataset, batch_size=3, pack=p, **options) for p in (1, 0))
    for _ in range(2):
        assert_same(list(packed), list(loose))


def test_a_packed_dataset_is_read_once_and_checks_its_indices():
    read = []
    dataset = Map([ring()] * 4, lambda graph: read.append(1) or graph)
    loader = gf.GraphDataLoader(dataset, batch_size=2, pack=True)
    assert (len(list(loader) + list(loader)), len(read)) == (4, 4)
    with pytest.raises(IndexError):
        list(gf.GraphDataLoader(dataset, sampler=[4], pack=True))


def test_changes_to_a_graph_show_in_its_next_batch():
    graphs = [ring(size=2), ring(size=2)]
    gf.collate(graphs)
    graphs[1].edge_index.share_memory_()[0, 0] = 1
    graphs[1].ndata[gf.NID] = torch.tensor([8, 9])
    marked = [gf.mark(graph, ndata="x") for graph in graphs]
    assert gf.collate(graphs).edge_index.tolist() == [[0, 1, 3, 3], [1, 0, 3, 2]]
    assert gf.collate(graphs).ndata[gf.NID].tolist() == [0, 1, 8, 9]
    assert ("x" in gf.collate(graphs).ndata, "x" in gf.collate(marked).ndata) == (False, True)
    assert gf.collate([graph.to("meta") for graph in graphs]).edge_index.shape == (2, 4)


def test_graph_attributes_are_collated():
    graphs = [ring(), ring()]
    gf.collate(graphs)
    graphs[0].attrs["y"], graphs[1].attrs = 3, {"y": 4}
    batch = gf.collate(graphs)
    assert (batch.attrs["y"].tolist(), batch.batch_size) == ([3, 4], 2)
    assert edata(batch, gf.EID).tolist() == [4, 3, 2, 1, 0] * 2


def hop_sample():
    graph = ring()
    graph.attrs["num_sampled_nodes"] = [1, 4]
    return graph


@pytest.mark.parametrize("dataset", [list(sampled()), [hop_sample()]])
def test_collating_whole_minibatches_is_an_error_that_says_so(dataset):
    with pytest.raises(gf.SampleError, match=r"whole minibatch.*batch_size=None"):
        list(gf.GraphDataLoader(dataset))


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        ([molecule("native", 1), molecule("native", 2, True)], "same columns"),
        ([ring(), gf.Graph(typed_edges())], "same node and edge types"),
        ([ring(), 5], "cannot be batched"),
        (
            [
                gf.mark(molecule("native", 1), ndata="x"),
                make_graph("native", [[], []], 1, {gf.NID: [0], "x": [0]}),
            ],
            "marked in the same way",
        ),
        ([torch.ones(2), torch.ones(3)], "cannot be stacked"),
        ([(1, 2), (1,)], "same length"),
        ([{"a": 1}, {"b": 1}], "same keys"),
        ([object(), object()], "collate_fn"),
    ],
)
def test_samples_that_do_not_fit_together_are_refused(samples, words):
    with pytest.raises(gf.SampleError, match=words):
        gf.collate(samples)
