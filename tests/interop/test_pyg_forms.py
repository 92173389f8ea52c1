"""The forms in which users build PyG's graphs, through stores, topologies and joins."""

import pickle

import pytest
import torch
from support import assert_same, need, ring

import graphfeed as gf

pyg = need("pyg")
from torch_geometric.data import Batch, Data, HeteroData, TemporalData  # noqa: E402

pytestmark = [pytest.mark.interop, pytest.mark.filterwarnings("ignore:Sparse")]

BUYS, FOLLOWS = ("user", "buys", "item"), ("user", "follows", "user")
EDGES = torch.tensor([[2, 0, 3, 1, 0], [0, 1, 1, 2, 3]])  # by destination
WEIGHTS = torch.tensor([0.5, 2.0, 3.0, 4.0, 5.0])


def stored(folder, samples, format="pyg", **options):
    gf.write_samples(folder, samples, overwrite=True, **options)
    return gf.SampleStore(folder, format)


def first_batch(dataset, **options):
    return next(iter(gf.GraphDataLoader(dataset, batch_size=len(dataset), **options)))


def assert_has(actual, expected):
    """All that `expected` holds, `actual` holds too."""
    stores = {store._key: store for store in actual.stores}
    for store in expected.stores:
        assert_same({name: stores[store._key][name] for name in store}, dict(store))


class Bipartite(Data):
    def __inc__(self, key, value, *args, **kwargs):
        if key == "edge_index":
            return torch.tensor([[len(self.x_s)], [len(self.x_t)]])
        return super().__inc__(key, value, *args, **kwargs)


class Pair(Data):
    def __inc__(self, key, value, *args, **kwargs):
        if key.startswith("edge_index_"):
            return len(self["x_" + key[-1]])
        return super().__inc__(key, value, *args, **kwargs)


class Pooled(Data):
    """It counts its own nodes, and has attributes that only look like their features."""

    num_nodes = property(lambda self: len(self.cluster))

    def __inc__(self, key, value, *args, **kwargs):
        own = {"cluster": 2, "unshifted_index": 0, "center": self.num_nodes}
        return own[key] if key in own else super().__inc__(key, value, *args, **kwargs)

    def __cat_dim__(self, key, value, *args, **kwargs):
        own = {"summary": None, "series": 1}
        return own[key] if key in own else super().__cat_dim__(key, value, *args, **kwargs)


class Market(HeteroData):
    def __inc__(self, key, value, store=None, *args, **kwargs):
        if key == "favourite":
            return self["item"].num_nodes
        return super().__inc__(key, value, store, *args, **kwargs)


def sides(n):
    return {"x_s": torch.rand(n, 1), "x_t": torch.rand(n + 2, 1)}


def bipartite(n):
    return Bipartite(edge_index=torch.tensor([[1], [3]]), num_nodes=2 * n + 2, **sides(n))


def pair(n):
    return Pair(edge_index_s=EDGES[:, 1:2], edge_index_t=EDGES[:, :n], **sides(n))


def pooled(n):
    return Pooled(
        edge_index=EDGES[:, : n + 1],
        cluster=torch.arange(4) % 2,
        summary=torch.rand(4),
        series=torch.rand(4, n),
        unshifted_index=torch.tensor([n]),
        more={"center": torch.tensor([1])},
    )


def shop(n=2, kind=HeteroData):
    data = kind()
    data["user"].num_nodes, data["item"].num_nodes = n, n + 1
    data[BUYS].edge_index = torch.tensor([[0, 1, 1], [1, 0, 2]])
    return data


def market(n):
    data = shop(n, Market)
    data["user"].favourite = torch.arange(n)
    return data


@pytest.mark.parametrize("make", [bipartite, pair, pooled, market])
def test_a_stored_subclass_batches_as_it_did(tmp_path, make):
    graphs = [make(n) for n in (2, 4, 3)]
    expected = Batch.from_data_list(graphs)
    store = stored(tmp_path / "once", graphs)
    for again in (store, stored(tmp_path / "twice", store), pickle.loads(pickle.dumps([*store]))):
        batch = first_batch(again)
        assert_has(batch, expected)
        for taken, graph in zip(batch.to_data_list(), graphs, strict=True):
            assert_has(taken, graph)
        assert_has(Batch.from_data_list(batch.to_data_list()), expected)


@pytest.mark.parametrize("make", [bipartite, pair, pooled, market])
def test_a_stored_batch_of_a_subclass_can_be_taken_apart(tmp_path, make):
    graphs = [make(n) for n in (2, 4, 3)]
    batch = Batch.from_data_list(graphs, follow_batch=["x_s"])
    [again] = gf.GraphDataLoader(stored(tmp_path, [batch]))
    assert_has(again, batch)
    assert again.num_graphs == 3
    for taken, graph in zip(again.to_data_list(), graphs, strict=True):
        assert_has(taken, graph)
    with pytest.raises(gf.SampleError, match="did not record how"):
        Batch.from_data_list(again.to_data_list())


@pytest.mark.filterwarnings("error")
def test_a_pair_is_never_asked_for_its_number_of_nodes(tmp_path):
    assert "batch" not in first_batch(stored(tmp_path, [pair(2), pair(3)]))


def test_another_format_says_that_it_batches_a_subclass_otherwise(tmp_path):
    with pytest.warns(gf.GraphfeedWarning, match="only format='pyg' follows"):
        first_batch(stored(tmp_path, [bipartite(2)] * 2, "native"))


def test_ends_that_a_subclass_numbers_beyond_its_nodes_are_explained(tmp_path):
    data = bipartite(2)
    data.num_nodes = 3
    with pytest.raises(gf.SampleError, match="subclass Bipartite numbers the two ends apart"):
        gf.write_samples(tmp_path, [data])


@pytest.mark.parametrize(
    "form", ["{", '{"matrices": [[1]]}', '{"matrices": [[null, "adj", "csr", [2, 2], ""]]}']
)
def test_a_recorded_form_is_not_trusted(tmp_path, form):
    graph = ring()
    graph.attrs["pyg_form"] = form
    with pytest.raises(gf.SampleError, match="fit"):
        stored(tmp_path, [graph])[0]


def test_a_stored_batch_gives_back_attributes_of_any_length(tmp_path):
    graphs = [ring("pyg", size) for size in (2, 5, 3)]
    for size, graph in enumerate(graphs, 1):
        graph.face, graph.name = torch.ones(3, size, dtype=torch.int64), f"graph {size}"
        graph.targets = torch.rand(size + 7)
    assert_same(stored(tmp_path, [Batch.from_data_list(graphs)])[0].to_data_list(), graphs)


def test_indices_as_long_as_a_feature_are_stored(tmp_path):
    data = ring("pyg")
    data.neg_edge_index, data.face = data.edge_index.flip(0), torch.ones(3, 5, dtype=torch.int64)
    data.parent_index, data._orig_edge_index = torch.arange(5).flip(0), EDGES[:, :2]
    again = stored(tmp_path, [data], keep=["parent_index"])[0]
    assert_same([again, again._orig_edge_index], [data, EDGES[:, :2]])
    assert_same(stored(tmp_path, [data])[0], data)


def test_a_type_without_edges_or_nodes_is_kept(tmp_path):
    data = shop()
    assert data[FOLLOWS].num_edges == len(data["tag"]) == 0  # naming a type declares it
    graph = gf.Topology.from_pyg(data)
    assert stored(tmp_path, [data])[0].metadata() == data.metadata()
    assert [set(each) for each in graph.metadata()] == [set(each) for each in data.metadata()]
    assert (graph.num_edges(FOLLOWS), graph.num_nodes("tag")) == (0, 0)


def matrix_of(layout, name, shape=(4, 4)):
    """`EDGES` with `WEIGHTS`, and the order in which the matrix stores them."""
    entries = EDGES.flip(0) if name == "adj_t" else EDGES
    shape = shape[::-1] if name == "adj_t" else shape
    coo = torch.sparse_coo_tensor(entries, WEIGHTS, shape, check_invariants=True)
    if layout == "torch_sparse":
        matrix = pytest.importorskip(layout).SparseTensor.from_dense(coo.to_dense())
    else:
        matrix = coo if layout == "coo" else getattr(coo, f"to_sparse_{layout}")()
    major, minor = entries.flip(0) if layout == "csc" else entries
    return matrix, torch.arange(5) if layout == "coo" else (10 * major + minor).argsort()


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("name", ["adj_t", "adj"])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "torch_sparse"])
def test_edges_as_a_sparse_matrix(tmp_path, layout, name, typed):
    matrix, order = matrix_of(layout, name, (4, 6) if typed else (4, 4))
    data = HeteroData(user={"num_nodes": 4}, item={"num_nodes": 6}) if typed else Data(num_nodes=4)

    def edges(graph):
        return graph[BUYS] if typed else graph

    edges(data)[name], edges(data).e_id = matrix, order
    graph = gf.Topology.from_pyg(data, edata=["edge_weight"])
    same = gf.Topology.from_edges(
        {BUYS: EDGES[:, order]} if typed else EDGES[:, order],
        num_nodes={"user": 4, "item": 6} if typed else 4,
        edata={"edge_weight": WEIGHTS[order]},
    )
    assert graph.fingerprint == same.fingerprint

    native = stored(tmp_path, [data], "native")[0]
    assert_same([native.edge_index, native.edata["edge_weight"]], [EDGES[:, order], WEIGHTS[order]])
    loader = gf.GraphDataLoader(gf.SampleStore(tmp_path, "pyg"), batch_size=None)
    loader.attach_edata("w", WEIGHTS)
    [again] = map(edges, loader)
    assert set(again.keys()) - {"num_nodes"} == {name, "e_id", "w"}
    assert (type(again[name]), getattr(again[name], "layout", 0)) == (
        type(matrix),
        getattr(matrix, "layout", 0),
    )
    assert_same([again[name].to_dense(), again.w], [matrix.to_dense(), WEIGHTS[order]])


@pytest.mark.parametrize("remove", [True, False])
def test_to_sparse_tensor_is_collated_joined_and_stored(tmp_path, remove):
    transform = pyg.transforms.ToSparseTensor(remove_edge_index=remove)
    graphs = [ring("pyg", size, 10 * size) for size in (3, 4)]
    for graph in graphs:
        graph.edge_weight, graph.edge_id = graph.e_id / 2, graph.e_id
    graphs = [transform(graph) for graph in graphs]
    for graph in graphs:
        graph.e_id = graph.pop("edge_id")  # by its name, PyG sorts this one with the edges
    expected = Batch.from_data_list(graphs)
    keep = [] if remove else ["edge_weight"]
    loaders = [
        gf.GraphDataLoader(graphs, batch_size=2),
        gf.GraphDataLoader(stored(tmp_path / "graphs", graphs, keep=keep), batch_size=2),
        gf.GraphDataLoader(stored(tmp_path / "batch", [expected], keep=keep)),
    ]
    for loader in loaders:
        loader.attach_edata("half", torch.arange(50) / 2)
        [batch] = loader
        dense = batch.adj_t.to_dense()
        assert_same([dense, batch.batch], [expected.adj_t.to_dense(), expected.batch])
        assert_same(batch["half"], dense[dense != 0])
        assert ("edge_index" in batch) != remove


@pytest.mark.parametrize(
    ("edges", "message"),
    [({"adj": torch.eye(4)}, "to_sparse"), ({"edge_index": torch.eye(4).to_sparse()}, "which way")],
)
def test_edges_that_cannot_be_read_are_refused(edges, message):
    with pytest.raises(gf.SampleError, match=message):
        gf.Topology.from_pyg(Data(num_nodes=4, **edges))


def test_a_node_attribute_is_never_read_by_edge_id():
    data = ring("pyg")
    data.time, data.edge_time = torch.arange(5), torch.arange(5) + 10
    assert data.is_node_attr("time")
    with pytest.raises(gf.GraphError, match=r"attribute of the nodes.*call it 'edge_time'"):
        gf.Topology.from_pyg(data, edata=["time"])
    same = gf.Topology.from_edges(*data.edge_index, edata={"edge_time": data.edge_time})
    assert gf.Topology.from_pyg(data, edata=["edge_time"]).fingerprint == same.fingerprint
    data.ts = data.edge_time  # a name that could as well be the edges'
    with pytest.warns(gf.GraphfeedWarning, match="PyG takes 'ts' for the nodes'"):
        graph = gf.Topology.from_pyg(data, edata=["ts"])
    same = gf.Topology.from_edges(*data.edge_index, edata={"ts": data.ts})
    assert graph.fingerprint == same.fingerprint
    typed = shop()
    typed["item"].time = torch.arange(3)
    with pytest.raises(gf.GraphError, match=r"attribute of the nodes, and .* by edge id\.$"):
        gf.Topology.from_pyg(typed, edata=["time"])


@pytest.mark.parametrize("way", ["joined", "marked", "converted"])
def test_columns_keep_their_level_where_the_names_mislead(tmp_path, way):
    graph = ring("native" if way == "converted" else "pyg")
    if way == "converted":
        graph.edata["time"], graph.ndata["edge_count"] = WEIGHTS.flip(0), WEIGHTS
        samples = stored(tmp_path / "first", [graph], keep=["time", "edge_count"])
    else:
        graph = gf.mark(graph, ndata=["edge_count"], edata=["time"]) if way == "marked" else graph
        samples = gf.GraphDataLoader([graph])
        samples.attach_edata("time", WEIGHTS)
        samples.attach_ndata("edge_count", WEIGHTS)
    again = stored(tmp_path / "second", samples, "native", keep=["time", "edge_count"])[0]
    assert_same([again.edata["time"], again.ndata["edge_count"]], [WEIGHTS.flip(0), WEIGHTS])


def events():
    src, dst = torch.tensor([7, 1, 2, 7]), torch.tensor([1, 3, 0, 5])
    return TemporalData(src=src, dst=dst, t=torch.tensor([10, 20, 30, 40]), msg=torch.rand(4, 2))


def test_streams_of_events_are_collated_and_stored(tmp_path):
    streams = [events(), events()[:3]]
    expected = Batch.from_data_list(streams)
    batches = [first_batch(streams), first_batch(stored(tmp_path / "streams", streams))]
    for batch in [*batches, stored(tmp_path / "batch", [expected])[0]]:
        assert isinstance(batch, TemporalData)
        assert_same(batch.to_dict(), expected.to_dict())
        assert_same(batch.get_example(1).to_dict(), streams[1].to_dict())


def test_batches_of_events_are_stored_and_joined(tmp_path):
    data = events()
    data.e_id = torch.arange(4)
    batches = list(pyg.loader.TemporalDataLoader(data, batch_size=2, neg_sampling_ratio=1))
    store = stored(tmp_path, batches)
    assert "msg" not in store[0]
    for samples in (batches, store):
        loader = gf.GraphDataLoader(samples, batch_size=None)
        loader.attach_ndata("x", 10 * torch.arange(8))
        loader.attach_edata("msg", data.msg)
        for batch, expected in zip(loader, batches, strict=True):
            assert_same(batch.to_dict(), {**expected.to_dict(), "x": 10 * expected.n_id})


def test_a_topology_from_events():
    data = events()
    same = gf.Topology.from_edges(data.src, data.dst, edata={"t": data.t})
    assert gf.Topology.from_pyg(data, edata=["t"]).fingerprint == same.fingerprint


def test_one_stream_is_not_a_dataset_of_graphs():
    with pytest.warns(gf.GraphfeedWarning, match="TemporalDataLoader"):
        first_batch(events())


def test_a_minibatch_keeps_its_number_of_seeds(tmp_path):
    sample = ring("pyg")
    sample.batch_size = 3
    assert [b.batch_size for b in gf.GraphDataLoader(stored(tmp_path, [sample] * 2))] == [3, 3]
    with pytest.warns(gf.GraphfeedWarning, match="batch.batch_size is the number of graphs"):
        assert first_batch([sample] * 2)["batch_size"].tolist() == [3, 3]


def test_a_list_that_looks_like_a_feature_is_named(tmp_path):
    data = ring("pyg")
    data.names = list("abcde")
    with pytest.warns(gf.GraphfeedWarning, match="leaves out 'names' as features"):
        gf.write_samples(tmp_path, [data])
    assert stored(tmp_path, [data], keep=["names"])[0].names == data.names


def test_python_attributes_that_a_store_leaves_out_are_named(tmp_path, kind):
    graph, name = ring(kind), "_label" if kind == "pyg" else "label"
    setattr(graph, name, 3)
    with pytest.warns(gf.GraphfeedWarning, match=f"leaves out '{name}', which the graphs have"):
        gf.write_samples(tmp_path, [graph])


def test_an_n_id_that_is_not_the_nodes_does_not_count_them(tmp_path):
    from torch_geometric.data import Batch
    from torch_geometric.transforms import RootedEgoNets

    graphs = [ring("pyg"), ring("pyg")]
    for graph in graphs:
        graph.x = torch.ones(5, 1)
        del graph.num_nodes
    graphs = list(map(RootedEgoNets(1), graphs))
    gf.write_samples(tmp_path, graphs, keep=["x"])
    batch = next(iter(gf.GraphDataLoader(gf.SampleStore(tmp_path, format="pyg"), batch_size=2)))
    for key, expected in Batch.from_data_list(graphs).items():
        assert torch.equal(batch[key], expected), key
