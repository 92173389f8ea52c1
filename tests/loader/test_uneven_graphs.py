"""Collating graphs that differ, and choosing their keys."""

import pytest
import torch
from support import LIKES_POST, assert_same, make_graph, ring

import graphfeed as gf

pytestmark = pytest.mark.interop


def solvable(pyg, **attributes):
    return pyg.data.Data(edge_index=torch.tensor([[0], [1]]), num_nodes=3, **attributes)


ONE = torch.ones(1)
GAPS = {
    "logp": ({"logp": ONE}, {}),
    "more['logp']": ({"more": {"mass": ONE, "logp": ONE}}, {"more": {"mass": ONE}}),
    "views[1]": ({"views": [ONE, ONE]}, {"views": [ONE]}),
}


@pytest.mark.parametrize("path", GAPS)
def test_an_attribute_that_some_graphs_lack_is_named(pyg, path):
    graphs, name = [solvable(pyg, **each) for each in GAPS[path]], path.partition("[")[0]
    with pytest.raises(gf.SampleError, match="only 1 of the 2 graphs") as error:
        gf.collate(graphs)
    with pytest.warns(gf.GraphfeedWarning, match="is left out") as warned:
        gf.collate(graphs[::-1])
    assert repr(path) in str(error.value)
    assert repr(path) in str(warned[0].message)
    assert_same(gf.collate(graphs, exclude_keys=[name]), gf.collate([solvable(pyg)] * 2))


@pytest.mark.parametrize("step", [1, -1])
def test_a_graph_without_edges_needs_no_edge_attributes(pyg, step):
    atom = pyg.data.Data(edge_index=torch.zeros(2, 0, dtype=torch.int64), x=torch.ones(1, 1))
    bonded = solvable(pyg, x=torch.ones(3, 1), edge_attr=torch.ones(1, 4))
    batch = gf.collate([atom, bonded][::step])
    assert [graph.edge_attr.shape[0] for graph in batch.to_data_list()] == [0, 1][::step]
    assert "edge_attr" not in atom


@pytest.mark.parametrize("order", [(0, 1, 1), (1, 0, 1), (1, 1, 0)])
def test_a_type_that_a_graph_lacks_has_no_rows_in_it(pyg, order):
    def graph(posts, spelled_out):
        data = pyg.data.HeteroData(user={"x": torch.ones(2, 1)})
        if posts or spelled_out:
            data["post"].x = torch.ones(posts, 3)
            data[LIKES_POST].edge_index = torch.tensor([[1], [0]])[:, :posts]
            data[LIKES_POST].stars = torch.ones(posts)
        return data

    expected = pyg.data.Batch.from_data_list([graph(posts, True) for posts in order])
    assert_same(gf.collate([graph(posts, False) for posts in order]), expected)


def test_attrs_that_only_a_later_dgl_graph_has_are_named(dgl):
    graphs = [ring("dgl"), ring("dgl")]
    graphs[1].attrs = {"logp": 1.0}
    with pytest.warns(gf.GraphfeedWarning, match="attrs 'logp'"):
        gf.collate(graphs)


def test_a_type_that_only_some_of_our_graphs_have_is_named():
    other = ("user", "hides", "post")
    graphs = [
        gf.Graph(dict.fromkeys(each, ([0], [0]))) for each in ([LIKES_POST], [LIKES_POST, other])
    ]
    with pytest.raises(gf.SampleError, match=r"only some have \('user', 'hides', 'post'\)\."):
        gf.collate(graphs)


@pytest.mark.parametrize("pack", [False, True])
def test_excluded_keys_are_left_out(kind, pack):
    def sample(size, **columns):
        return make_graph(kind, [[0], [1]], size, {"x": torch.ones(size, 1), **columns}), size

    samples = [sample(size, distances=torch.ones(size, size)) for size in (3, 4)]
    with pytest.raises(gf.SampleError, match="'distances' cannot be batched"):
        gf.collate(samples)
    [batch] = gf.GraphDataLoader(samples, batch_size=2, exclude_keys=["distances"], pack=pack)
    assert_same(batch, gf.collate([sample(3), sample(4)]))


@pytest.mark.parametrize("way", ["inside", "attached", "marked"])
def test_followed_keys_get_their_vectors(pyg, way):
    x, w, names = torch.rand(9, 2), torch.rand(9), ["x", "w"]
    graphs, whole = ([ring("pyg", size) for size in (2, 4)] for _ in range(2))
    for graph in whole:
        graph.x, graph.w = x[graph.n_id], w[graph.e_id]
    marked = [gf.mark(graph, ndata=["x"], edata=["w"]) for graph in graphs]
    samples = {"inside": whole, "attached": graphs, "marked": marked}[way]
    loader = gf.GraphDataLoader(samples, batch_size=2, follow_batch=names)
    if way != "inside":
        loader.attach_ndata("x", x)
        loader.attach_edata("w", w)
    assert_same(list(loader), [pyg.data.Batch.from_data_list(whole, follow_batch=names)])


def test_keys_that_would_be_ignored_are_refused():
    with pytest.raises(gf.SampleError, match="batch_num_nodes"):
        gf.collate([ring()], follow_batch=["x"])
    for options in ({"batch_size": None}, {"collate_fn": list}):
        with pytest.raises(ValueError, match="exclude_keys is for the loader's own collation"):
            gf.GraphDataLoader([ring()], exclude_keys=["x"], **options)
