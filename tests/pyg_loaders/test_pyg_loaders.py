"""What the loaders do beyond PyG's, or without its samplers. Rows are checked against `data`."""

import copy
import gc
import os
import pickle
import threading
import weakref

import numpy as np
import pytest
import torch
from support import need

import graphfeed as gf

need("pyg")

from pyg_graphs import BUYS, FOLLOWS, contents, graph, store_of  # noqa: E402
from torch_geometric import EdgeIndex  # noqa: E402
from torch_geometric import loader as theirs  # noqa: E402
from torch_geometric.data import Batch, Data, OnDiskDataset  # noqa: E402
from torch_geometric.sampler import BaseSampler, SamplerOutput  # noqa: E402
from torch_geometric.testing import MyFeatureStore, MyGraphStore  # noqa: E402
from torch_geometric.transforms import ToSparseTensor  # noqa: E402

from graphfeed.pyg import DataLoader, LinkNeighborLoader, NeighborLoader  # noqa: E402

pytestmark = pytest.mark.interop


def assert_right_rows(batch, data):
    for own in batch.node_stores:
        assert torch.equal(own.x, store_of(data, own._key).x[own.n_id])
    for own in batch.edge_stores:
        whole, (src, _, dst) = store_of(data, own._key), own._key or (None,) * 3
        ends = [store_of(batch, t).n_id[i] for t, i in zip((src, dst), own.edge_index, strict=True)]
        assert torch.equal(torch.stack(ends), whole.edge_index[:, own.e_id])
        assert torch.equal(own.edge_attr, whole.edge_attr[own.e_id])


def passes(loader, count=1):
    return [[contents(batch) for batch in loader] for _ in range(count)]


def loader_of(kind, typed, **options):
    data, options = graph(typed), {"batch_size": 8, "shuffle": True} | options
    if kind == "node":
        return NeighborLoader(data, [2, 2], "user" if typed else None, **options)
    return LinkNeighborLoader(data, [2], BUYS if typed else None, neg_sampling=kind, **options)


KINDS = pytest.mark.parametrize("kind", ["node", "binary", "triplet"])
TYPED = pytest.mark.parametrize("typed", [False, True])


@KINDS
@TYPED
def test_the_global_seed_decides_each_pass_and_a_state_resumes_it(kind, typed):
    loader = loader_of(kind, typed)
    torch.manual_seed(1)
    first, second = passes(loader, 2)
    torch.manual_seed(1)
    assert first != second
    assert_right_rows(next(batches := iter(loader)), loader.data)
    other = loader_of(kind, typed)
    other.load_state_dict(loader.state_dict())
    assert passes(other) == [first[1:]] == [list(map(contents, batches))]
    with pytest.raises(gf.StateError, match="another dataset"):
        loader_of(kind, typed, replace=True).load_state_dict(loader.state_dict())


@KINDS
@TYPED
def test_stored_samples_replay_with_the_loader_s_fields(kind, typed, tmp_path):
    loader = loader_of(kind, typed)
    data = loader.data
    del data.table
    for store in data.stores:
        del store.array, store.weight, store.edge_token_index
    gf.write_samples(tmp_path / "s", loader.samples, epochs=3)
    store = gf.SampleStore(tmp_path / "s", format="pyg")
    for epoch in range(3):
        drawn = list(map(contents, loader.samples.epoch(epoch)))
        assert list(map(contents, store.epoch(epoch))) == drawn
        assert (drawn == list(map(contents, loader.samples))) == (epoch == 0)
    replay = gf.GraphDataLoader(store)
    replay.attach_ndata("x", data.x_dict if typed else data.x)
    replay.attach_ndata("y", data.y_dict if typed else data.y)
    replay.attach_edata("edge_attr", data.edge_attr_dict if typed else data.edge_attr)
    for replayed, fresh in zip(replay, loader, strict=True):
        assert_right_rows(replayed, data)
        fields = [
            {(s._key, k) for s in b.stores for k in s if k != "num_nodes"}
            for b in (replayed, fresh)
        ]
        assert fields[0] == fields[1]


@TYPED
def test_attached_features_are_joined_before_the_transform_and_off_this_thread(typed):
    threads = set()

    def transform(batch):
        threads.add(threading.current_thread())
        users = store_of(batch, "user")
        users.sum = users.x + users.extra
        return batch

    loader, table = loader_of("node", typed, transform=transform), torch.randn(23, 3)
    loader.attach_ndata("extra", table, "user" if typed else None)
    loader.attach_ndata("x", table * 2, "user" if typed else None)
    for batch in loader:
        users = store_of(batch, "user")
        assert torch.equal(users.sum, table[users.n_id] * 2 + table[users.n_id])
    assert threading.current_thread() not in threads
    assert loader.stats.batches == 3
    loader.detach("x"), loader.detach("extra")
    loader.transform = None
    assert_right_rows(next(iter(loader)), loader.data)


def test_batches_are_on_the_device_when_the_transform_gets_them():
    def transform(batch):
        batch.was_on = batch.x.device.type
        return batch

    batch = next(iter(loader_of("node", False, device="meta", transform=transform)))
    assert (batch.was_on, batch.edge_index.device.type) == ("meta", "meta")


def test_a_plan_covers_a_mapped_attribute(tmp_path):
    loader = loader_of("node", False)
    data = copy.copy(loader.data)
    np.save(tmp_path / "x.npy", data.x.numpy())
    loader.data.x = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert loader.plan(memory="16MB").method == "memory"
    for batch in loader:
        assert_right_rows(batch, data)


def test_each_pass_sees_data_as_it_then_is():
    loader = NeighborLoader(graph(False), [-1], batch_size=23)
    assert "x" in next(iter(loader))
    del loader.data.x
    loader.data.num_nodes, loader.data.z = 23, torch.arange(23) * 2
    [batch] = loader
    assert "x" not in batch
    assert torch.equal(batch.z, batch.n_id * 2)


def test_learnable_features_are_fresh_and_get_gradients():
    data = graph(False)
    data.x = torch.nn.Parameter(data.x)
    for batch in NeighborLoader(data, [2], batch_size=4, num_workers=2):
        assert torch.equal(batch.x, data.x[batch.n_id])
        batch.x[:1].sum().backward()
        data.x.data += 1
    assert data.x.grad[:, 0].tolist() == [float(n % 4 == 0) for n in range(23)]
    loader = NeighborLoader(graph(False), [2])
    loader.data.x.requires_grad_()
    with pytest.raises(ValueError, match="filter_per_worker=False"):
        next(iter(loader))


def test_every_kind_of_attribute_and_a_subclass():
    class Sideways(Data):
        def __cat_dim__(self, key, value, *args):
            return 1 if key == "columns" else super().__cat_dim__(key, value, *args)

    data = Sideways(**graph(False).to_dict(), columns=torch.randn(2, 23), options={"a": 1})
    data.words, data.edge_words = [f"n{n}" for n in range(23)], np.arange(60).astype(str)
    data.loose, data.packed = data.x.to_sparse(), data.x.to_sparse_csr()
    batch = NeighborLoader(data, [3], np.arange(23) > 19)(torch.tensor([2, 0]))
    assert (type(batch), batch.options, batch.name) == (Sideways, {"a": 1}, "a graph")
    assert batch.input_id.tolist() == batch.n_id[:2].tolist() == [22, 20]
    assert batch.words == [f"n{n}" for n in batch.n_id]
    assert batch.edge_words.tolist() == list(map(str, batch.e_id.tolist()))
    assert torch.equal(batch.columns, data.columns[:, batch.n_id])
    assert torch.equal(batch.loose.to_dense(), batch.x)
    assert torch.equal(batch.packed.to_dense(), batch.x)


@TYPED
@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
def test_a_sparse_matrix_stays_one_and_its_edges_keep_their_attributes(typed, layout):
    data = graph(typed)
    for store in data.edge_stores:
        store.edge_index = store.edge_index.unique(dim=1)
        del store.weight, store.edge_token_index
        store.edge_weight = torch.rand(store.edge_index.shape[1]) + 1
        store.edge_attr = store.edge_weight * 2
    data = ToSparseTensor(layout=layout)(data)
    for store in data.edge_stores:
        store.edge_attr = (
            store.adj_t.coalesce() if layout == torch.sparse_coo else store.adj_t
        ).values() * 2
    batch = NeighborLoader(data, [-1, -1], "user" if typed else None)([1, 2, 3])
    own, whole, ids = (
        store_of(batch, FOLLOWS),
        store_of(data, FOLLOWS),
        store_of(batch, "user").n_id,
    )
    assert (own.adj_t.layout, "edge_index" in own) == (layout, False)
    assert torch.equal(own.adj_t.to_dense()[:3], whole.adj_t.to_dense()[1:4][:, ids])
    assert torch.equal(own.adj_t.values() * 2, own.edge_attr)
    assert len(LinkNeighborLoader(data, [1], FOLLOWS if typed else None)) == whole.adj_t._nnz()


@TYPED
def test_an_induced_subgraph_has_every_edge_among_its_nodes(typed):
    data = graph(typed)
    with pytest.warns(UserWarning, match="deprecated"):
        batch = NeighborLoader(data, [2], "user" if typed else None, directed=False)([0, 1, 2, 3])
    assert_right_rows(batch, data)
    inside = torch.isin(store_of(data, FOLLOWS).edge_index, store_of(batch, "user").n_id).all(0)
    assert sorted(store_of(batch, FOLLOWS).e_id.tolist()) == inside.nonzero().flatten().tolist()


@pytest.mark.parametrize("degree", [9, 30_000])
def test_edges_of_weight_zero_come_last(degree):
    edges = torch.stack([torch.arange(degree), torch.zeros(degree, dtype=torch.int64)])
    data = Data(edge_index=edges, edge_weight=torch.zeros(degree), num_nodes=degree)
    data.edge_weight[[2, 5]] = torch.tensor([1e-3, 40])
    for count in (2, 6):
        options = {"weight_attr": "edge_weight", "disjoint": True, "batch_size": 50}
        [batch] = NeighborLoader(data, [count], [0] * 50, **options)
        for drawn in map(set, batch.e_id.view(50, count).tolist()):
            assert (len(drawn), drawn >= {2, 5}) == (count, True)


def test_an_edge_index_of_pyg_s_own_class():
    data = graph(False)
    wrapped = Data(**data.to_dict() | {"edge_index": EdgeIndex(data.edge_index)})
    assert_right_rows(LinkNeighborLoader(wrapped, [2])(range(5)), data)
    assert torch.equal(torch.stack(gf.Topology.from_pyg(wrapped).edges()), data.edge_index)


def test_times_in_a_feature_store_bound_the_sample():
    data, features, edges = graph(False, 0, "node"), MyFeatureStore(), MyGraphStore()
    features.put_tensor(data.time, group_name=None, attr_name="time", index=None)
    edges.put_edge_index(tuple(data.edge_index), edge_type=None, layout="coo", size=(23, 23))
    [batch] = NeighborLoader(
        (features, edges), [-1], torch.arange(23), time_attr="time", batch_size=23
    )
    earlier = data.time[data.edge_index[0]] <= data.time[data.edge_index[1]]
    assert sorted(batch.e_id.tolist()) == earlier.nonzero().flatten().tolist()
    assert torch.equal(batch.time, data.time[batch.n_id])


class Alone(BaseSampler):
    def sample_from_nodes(self, index):
        none = torch.empty(0, dtype=torch.int64)
        return SamplerOutput(index.node, none, none, none, metadata=(index.input_id, os.getpid()))

    sample_from_edges = None


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_sampler_of_the_user_s_is_called_where_num_workers_says(workers):
    data = graph(False)
    [batch] = NeighborLoader(
        data, [9], [5, 3], neighbor_sampler=Alone(), batch_size=2, num_workers=workers
    )
    assert torch.equal(batch.x, data.x[[5, 3]])
    assert (batch.seed_time == os.getpid()) == (workers == 0)


def test_one_loader_s_sampler_serves_another():
    first = NeighborLoader(graph(False), [1])
    sampler = copy.copy(first.node_sampler)
    sampler.num_neighbors = [-1]
    [batch] = NeighborLoader(first.data, None, neighbor_sampler=sampler, batch_size=23)
    assert sorted(batch.e_id.tolist()) == list(range(60))
    assert (
        sampler.sample_from_nodes(first.input_data[list(range(23))]).edge.tolist()
        == batch.e_id.tolist()
    )
    assert first(range(23)).num_edges <= 23


@pytest.mark.parametrize("filter_per_worker", [None, False])
def test_a_subclass_s_hooks_are_called(filter_per_worker):
    class Own(NeighborLoader):
        def collate_fn(self, index):
            return super().collate_fn(index[::-1])

        def filter_fn(self, out):
            batch = super().filter_fn(out)
            batch.count = len(out.node)
            return batch

    def double(batch):
        return batch.update({"x": batch.x * 2})

    data = graph(False)
    batch, _ = Own(data, [2], batch_size=12, transform=double, filter_per_worker=filter_per_worker)
    assert (batch.n_id[:2].tolist(), batch.count) == ([11, 10], batch.num_nodes)
    assert torch.equal(batch.x, data.x[batch.n_id] * 2)


def cores_of_worker(out):
    out.metadata = (out.metadata[0], sorted(os.sched_getaffinity(0)))
    return out


@pytest.mark.slow
def test_cpu_affinity_pins_worker_processes_while_it_lasts():
    loader = NeighborLoader(graph(False), [2], batch_size=23, num_workers=1)
    loader.transform_sampler_output, cores = cores_of_worker, sorted(os.sched_getaffinity(0))
    with loader.enable_cpu_affinity(cores[-1:]):
        assert [batch.seed_time for batch in loader] == [cores[-1:]]
    assert [batch.seed_time for batch in loader] == [cores]


@KINDS
def test_a_loader_is_pickled_and_holds_no_cycle(kind):
    loader = loader_of(kind, True, seed=3)
    assert len(loader.samples) == len(list(loader))
    assert passes(pickle.loads(pickle.dumps(loader))) == passes(loader)
    gc.disable()
    try:
        loader = weakref.ref(loader)
        assert loader() is None
    finally:
        gc.enable()


def test_pytorch_s_samplers_choose_the_seeds():
    data = graph(False)
    for options in ({"batch_sampler": [[4, 2], [7]]}, {"sampler": [4, 2, 7], "batch_size": 2}):
        loader = NeighborLoader(data, [2], torch.arange(10, 20), **options)
        for batches in (loader, loader.samples):
            assert [b.n_id[: b.batch_size].tolist() for b in batches] == [[14, 12], [17]]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"input_nodes": [23]}, gf.IdError, "23"),
        ({"time_attr": "absent"}, ValueError, "neither nodes nor edges"),
        ({"input_time": torch.zeros(23)}, ValueError, "time_attr"),
        ({"temporal_strategy": "first"}, ValueError, "temporal_strategy"),
        ({"subgraph_type": "induced", "disjoint": True}, ValueError, "induced"),
        ({"filter_per_worker": False, "num_workers": 1, "worker_init_fn": id}, ValueError, "init"),
        ({"collate_fn": list}, gf.GraphfeedWarning, "ignores collate_fn"),
        ({"batchsize": 2}, TypeError, "batchsize"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, error, words):
    with pytest.raises(error, match=words):
        NeighborLoader(graph(False), [2], **options)


@TYPED
@pytest.mark.parametrize("keys", [(None, None), (["x", "edge_index"], ["y"])])
def test_small_graphs_are_batched_as_in_pyg(typed, keys):
    def plain(value):
        if isinstance(value, Batch):
            return {(s._key, k): plain(v) for s in value.stores for k, v in s.items()}
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(plain, value))
        return value if isinstance(value, str | int | tuple) else (value.dtype, value.tolist())

    samples = [(graph(typed, n), {"a": n / 2, "b": [n, "c", torch.ones(2)]}) for n in range(5)]
    for data, _ in samples:
        for store in data.stores:
            del store.array, store.edge_token_index
    loader = DataLoader(samples, 2, False, *keys)
    expected = list(map(plain, theirs.DataLoader(samples, 2, False, *keys)))
    assert list(map(plain, loader)) == list(map(plain, loader.samples)) == expected
    with pytest.raises(TypeError, match="cannot batch"):
        next(iter(DataLoader([object()])))


def test_small_graphs_get_attached_features_and_are_stored(tmp_path):
    table = torch.randn(12, 2)
    edges = torch.tensor([[0], [1]])
    graphs = [Data(n_id=torch.tensor([n, n + 6]), edge_index=edges) for n in range(6)]
    loader = DataLoader(graphs, 4, shuffle=True)
    gf.write_samples(tmp_path / "s", loader.samples, epochs=2)
    replay = gf.GraphDataLoader(gf.SampleStore(tmp_path / "s", format="pyg"))
    for each in (loader, replay, DataLoader(graphs, 4, pack=True)):
        each.attach_ndata("x", table)
        batches = list(each)
        assert [batch.num_graphs for batch in batches] == [4, 2]
        assert all(torch.equal(batch.x, table[batch.n_id]) for batch in batches)


def test_a_dataset_that_is_bound_to_this_thread_is_read_on_it(tmp_path):
    graphs = [Data(x=torch.randn(n, 2)) for n in (1, 2, 3)]
    dataset = OnDiskDataset(tmp_path)
    dataset.extend(graphs)
    [batch] = DataLoader(dataset, 3)
    dataset.close()
    assert torch.equal(batch.x, torch.cat([each.x for each in graphs]))


@pytest.mark.parametrize("subgraph_type", ["bidirectional", "induced"])
def test_edges_are_sorted_by_destination_except_those_named_as_reverses(subgraph_type):
    batch = NeighborLoader(graph(True), [3, 3], "item", subgraph_type=subgraph_type)(range(9))
    for (_, name, _), (src, dst) in batch.edge_index_dict.items():
        flipped = name == "rev_buys" and subgraph_type == "bidirectional"
        assert ((src if flipped else dst).diff() >= 0).all()
