import pytest
import torch
from interop.test_dgl import Recording
from support import (
    COUNTS,
    EDGES,
    LIKES_POST,
    NODES,
    assert_same,
    need,
    random_edges,
    ring,
    typed_edges,
)

import graphfeed as gf

pytestmark = pytest.mark.interop


def parent(pyg, typed):
    data = pyg.data.HeteroData() if typed else pyg.data.Data()
    for ntype, count in COUNTS.items() if typed else [(None, NODES)]:
        store = data[ntype] if typed else data
        store.x, store.time = torch.randn(count, 4), torch.randint(50, (count,))
    for etype, ends in typed_edges().items() if typed else [(None, random_edges())]:
        store = data[etype] if typed else data
        store.edge_index, store.edge_attr = torch.stack(tuple(ends)), torch.randn(len(ends[0]), 2)
    return data


def make_loader(pyg, data, task):
    need("pyg-samplers")
    typed = isinstance(data, pyg.data.HeteroData)
    options = {"batch_size": 8, "shuffle": True, "disjoint": "disjoint" in task}
    times = torch.arange(20) + 30 if "time" in task else None
    if times is not None:
        options["time_attr"] = "time"
    if "nodes" in task:
        seeds = ("post", torch.arange(5, 25)) if typed else torch.arange(5, 25)
        return pyg.loader.NeighborLoader(data, [3, 2], seeds, input_time=times, **options)
    pairs = (data[LIKES_POST] if typed else data).edge_index[:, :20]
    if "triplet" not in task:
        options["edge_label"] = torch.arange(20) % 3
    if "labels" not in task:
        options["neg_sampling"] = {
            "mode": "triplet" if "triplet" in task else "binary",
            "amount": 2,
        }
    return pyg.loader.LinkNeighborLoader(
        data, [3, 2], (LIKES_POST, pairs) if typed else pairs, edge_label_time=times, **options
    )


TASKS = ["nodes", "nodes, disjoint", "nodes, time", "labels", "binary", "binary, time", "triplet"]


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_what_a_pyg_loader_yields_comes_back_with_its_features(tmp_path, pyg, task, typed):
    data = parent(pyg, typed)
    recording = Recording(make_loader(pyg, data, task))
    gf.write_samples(tmp_path, recording, epochs=2)
    store = gf.SampleStore(tmp_path, "pyg")
    assert not {"x", "time", "edge_attr"} & set(store[0].keys())
    loader = gf.GraphDataLoader(store)
    loader.attach_ndata("x", data.x_dict if typed else data.x)
    loader.attach_ndata("time", data.time_dict if typed else data.time)
    loader.attach_edata("edge_attr", data.edge_attr_dict if typed else data.edge_attr)
    for originals in recording.epochs:
        batches = list(loader)
        assert type(batches[0]) is type(data)
        assert_same(batches, originals)
    assert len(recording.epochs) == 2


@pytest.mark.parametrize("typed", [False, True])
def test_outputs_are_the_seeds_rows(tmp_path, pyg, typed):
    gf.write_samples(tmp_path, make_loader(pyg, parent(pyg, typed), "nodes"))
    store = gf.SampleStore(tmp_path, "pyg")
    assert store.num_nodes() == (87 if typed else NODES)
    loader = gf.GraphDataLoader(store)
    loader.attach_ndata("y", torch.arange(NODES), "post" if typed else None, on="outputs")
    for batch in loader:
        seeds = batch["post"] if typed else batch
        assert_same(seeds.y, seeds.input_id + 5)


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("format", ["pyg", "native"])
def test_pairs_are_joined_by_input_id(tmp_path, pyg, typed, format):
    gf.write_samples(tmp_path, make_loader(pyg, parent(pyg, typed), "labels"))
    loader = gf.GraphDataLoader(gf.SampleStore(tmp_path, format))
    loader.attach_edata("y", torch.arange(20) % 3, LIKES_POST if typed else None, on="pairs")
    for batch in loader:
        fields = batch.attrs if format == "native" else batch[LIKES_POST] if typed else batch
        assert_same(fields["y"], fields["edge_label"])


def test_to_blocks_computes_what_the_whole_batch_does(tmp_path, pyg):
    data = parent(pyg, False)
    batch = next(iter(make_loader(pyg, data, "nodes")))
    gf.write_samples(tmp_path, [batch])
    layers, x = [pyg.nn.SAGEConv(4, 4), pyg.nn.SAGEConv(4, 4)], batch.x
    for layer, block in zip(layers, gf.SampleStore(tmp_path)[0].to_blocks(), strict=True):
        x = layer((x, x[: block.num_dst_nodes()]), block.edge_index)
    whole = layers[1](layers[0](batch.x, batch.edge_index), batch.edge_index)
    torch.testing.assert_close(x, whole[: batch.batch_size])


def test_a_mark_set_by_hand_follows_what_is_attached(pyg):
    data = ring("pyg")
    data.x, data.w, data.y = gf.LazyFeature(), gf.LazyFeature(), gf.LazyFeature(id_=[9])
    loader = gf.GraphDataLoader([data], batch_size=None)
    loader.attach_ndata("x", torch.arange(NODES))
    loader.attach_edata("w", torch.arange(EDGES))
    loader.attach_data("y", torch.arange(10))
    [joined] = loader
    assert_same([joined.x, joined.w, joined.y], [data.n_id, data.e_id, torch.tensor([9])])
    loader.attach_edata("x", torch.arange(EDGES))
    with pytest.raises(gf.FeatureError, match="both nodes and edges"):
        list(loader)


def test_one_name_cannot_serve_both_nodes_and_edges_of_a_data(pyg):
    loader = gf.GraphDataLoader([ring("pyg")], batch_size=None)
    loader.attach_ndata("x", torch.arange(5))
    loader.attach_edata("x", torch.arange(5))
    with pytest.raises(gf.FeatureError, match="one attribute of each name"):
        list(loader)
    with pytest.raises(gf.GraphError, match="one attribute of each name"):
        gf.mark(ring("pyg"), ndata=["x"], edata=["x"])


def test_a_stored_batch_can_be_taken_apart(tmp_path, pyg):
    graphs = [ring("pyg", size) for size in (2, 5, 3)]
    for label, graph in enumerate(graphs):
        graph.y = torch.tensor([label])
    gf.write_samples(tmp_path, pyg.loader.DataLoader(graphs, batch_size=3))
    batch = gf.SampleStore(tmp_path, "pyg")[0]
    assert batch.num_graphs == 3
    assert_same(batch.to_data_list(), graphs)


def test_an_edge_index_out_of_range_is_not_stored(tmp_path, pyg):
    data = ring("pyg")
    data.edge_index[1, 0] = 7
    with pytest.raises(gf.IdError, match="include 7"):
        gf.write_samples(tmp_path, [data])


def molecule(pyg, nodes, y):
    edges = torch.zeros(2, 0, dtype=torch.int64)
    return pyg.data.Data(edge_index=edges, x=torch.ones(nodes, 2), n_id=torch.arange(nodes), y=y)


@pytest.mark.parametrize("format", ["pyg", "native"])
def test_a_graph_of_one_node_keeps_its_label(tmp_path, pyg, format):
    gf.write_samples(tmp_path, [molecule(pyg, n, torch.tensor([n])) for n in (1, 3)])
    [batch] = gf.GraphDataLoader(gf.SampleStore(tmp_path, format), batch_size=2)
    assert (batch.y if format == "pyg" else batch.attrs["y"]).view(-1).tolist() == [1, 3]


def test_an_attribute_that_only_sometimes_looks_like_a_feature_is_never_lost(tmp_path, pyg):
    graphs = [molecule(pyg, n, torch.arange(4)) for n in (4, 3)]
    with pytest.raises(gf.SampleError, match=r"keep=\['y'\]"):
        gf.write_samples(tmp_path, graphs)
    gf.write_samples(tmp_path, graphs, keep=["y"])
    assert [graph.y.tolist() for graph in gf.SampleStore(tmp_path, "pyg")] == [[0, 1, 2, 3]] * 2
