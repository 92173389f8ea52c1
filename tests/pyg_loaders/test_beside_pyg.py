"""The loaders beside PyG's own, with pyg-lib."""

import copy
import inspect
import itertools
from collections import Counter

import pytest
import torch
from scipy.stats import chi2_contingency
from support import need

need("pyg-samplers")

from pyg_graphs import BUYS, COUNTS, FOLLOWS, TYPES, contents, graph, store_of  # noqa: E402
from torch_geometric import loader as theirs  # noqa: E402
from torch_geometric.data import Data, HeteroData  # noqa: E402
from torch_geometric.sampler import NegativeSampling, NeighborSampler  # noqa: E402
from torch_geometric.testing import MyFeatureStore, MyGraphStore  # noqa: E402

from graphfeed import pyg as ours  # noqa: E402

pytestmark = pytest.mark.interop

#: The level of the times, and `disjoint`.
TREES = [(None, False), (None, True), ("node", False), ("edge", False)]
SUBGRAPHS = ["directional", "bidirectional"]


def assert_same_nodes(data, *args, edge_ids=True, **options):
    mine, real = (each.NeighborLoader(data, *args, **options) for each in (ours, theirs))
    assert len(mine) == len(real) > 0
    ntype = real.input_data.input_type
    for a, b in zip(mine, real, strict=True):
        seeds = {ntype: store_of(b, ntype).batch_size}
        assert type(a) is type(b)
        assert contents(a, seeds, edge_ids) == contents(b, seeds, edge_ids)


@pytest.mark.parametrize("name", ours.__all__)
def test_arguments_have_the_same_order_and_defaults(name):
    mine, real = (inspect.signature(getattr(each, name)).parameters for each in (ours, theirs))
    assert [(p.name, p.default) for p in mine.values()] == [
        (p.name, p.default) for p in real.values()
    ]


@pytest.mark.parametrize("subgraph", SUBGRAPHS)
@pytest.mark.parametrize(("time", "disjoint"), TREES)
@pytest.mark.parametrize("typed", [False, True])
def test_node_batches_are_equal_at_full_fanout(typed, time, disjoint, subgraph):
    forms = itertools.product([None, "mask", "ids"], [torch.int64, torch.int32], [False, True])
    for seed, (form, dtype, replace) in enumerate(forms):
        data = graph(typed, seed, time, torch.int64 if time else dtype)  # as pyg-lib requires
        seeds = {None: None, "mask": torch.rand(23) < 0.6, "ids": torch.randperm(23)[:9]}[form]
        count = 23 if seeds is None else len(seeds.nonzero()) if form == "mask" else 9
        timed = time == "edge" or (time and seed % 2)
        assert_same_nodes(
            data,
            [-1] * (1 + seed % 3),
            ("user", seeds) if typed else seeds,
            torch.randint(10, (count,)) if timed else None,
            replace,
            subgraph,
            disjoint,
            time_attr=time and "time",
            weight_attr="weight" if not time and not typed and seed % 3 == 0 else None,
            batch_size=6,
            drop_last=seed % 4 == 0,
            edge_ids=subgraph == "directional",  # a merged edge has the id of any of its parts
        )


@pytest.mark.parametrize("time", ["node", "edge"])
def test_the_latest_neighbours_are_the_same(time):
    data = graph(False, 0, time)
    data.time = torch.randperm(len(data.time))
    if time == "node":  # repeated edges would tie
        data = Data(time=data.time, edge_index=data.edge_index.unique(dim=1), num_nodes=23)
    times = torch.randint(len(data.time), (23,))
    options = {"time_attr": "time", "temporal_strategy": "last", "batch_size": 8}
    assert_same_nodes(data, [2, 1], None, times, **options)


def test_edges_of_weight_zero_are_taken_where_all_are():
    data = graph(False)
    data.weight[::2] = 0
    assert_same_nodes(data, [60, -1], weight_attr="weight", batch_size=8)


def test_fanouts_by_type_and_no_hops_at_all():
    fanouts = {etype: [-1, 0] if n % 2 else [0, -1] for n, etype in enumerate(TYPES)}
    assert_same_nodes(graph(True), fanouts, "user", batch_size=10)
    assert_same_nodes(graph(True), [], "item", batch_size=10)
    assert_same_nodes(graph(False), [], batch_size=10)


def test_the_graph_s_own_ids_and_given_input_ids_are_kept():
    data = graph(False)
    data.n_id, data.e_id, data.batch = torch.arange(23) + 100, torch.arange(60) * 2, torch.ones(23)
    assert_same_nodes(data, [-1], [4, 2, 9], input_id=torch.tensor([7, 8, 9]), batch_size=2)


def test_both_transforms_and_a_sampler_of_pyg_s():
    def transform(batch):
        store_of(batch, "user").x *= 2
        return batch

    def amend(out):
        out.metadata = (out.metadata[0] + 5, None)
        return out.to_bidirectional(keep_orig_edges=True)

    for typed in (False, True):
        data, seeds = graph(typed), "user" if typed else None
        options = {"transform": transform, "transform_sampler_output": amend, "batch_size": 8}
        sampler = NeighborSampler(data, [-1, -1])
        assert_same_nodes(data, [1], seeds, neighbor_sampler=sampler, batch_size=8)
        mine, real = (m.NeighborLoader(data, [-1], seeds, **options)([3]) for m in (ours, theirs))
        for a, b in zip(mine.stores, real.stores, strict=True):
            assert set(a) == set(b)
            for name in {"x", "input_id"} & set(a):
                assert sorted(a[name].tolist()) == sorted(b[name].tolist())
        assert (
            store_of(mine, BUYS)._orig_edge_index.shape
            == store_of(real, BUYS)._orig_edge_index.shape
        )


@pytest.mark.parametrize("typed", [False, True])
def test_a_feature_store_and_a_graph_store(typed):
    data, features, edges = graph(typed), MyFeatureStore(), MyGraphStore()
    for store in data.node_stores:
        features.put_tensor(store.x, group_name=store._key, attr_name="x", index=None)
    for store in data.edge_stores:
        edges.put_edge_index(
            tuple(store.edge_index), edge_type=store._key, layout="coo", size=store.size()
        )
    seeds = ("user", torch.arange(23)) if typed else torch.arange(23)
    assert_same_nodes((features, edges), [-1, -1], seeds, batch_size=8)


class Replayed(NegativeSampling):
    """Gives PyG the negatives that we drew. Node 0 fills the places that PyG then cuts off."""

    def sample(self, num_samples, endpoint, num_nodes=None):
        drawn = self.drawn[endpoint].long()
        return torch.cat([drawn, drawn.new_zeros(num_samples - len(drawn))])


def negatives_in(batch, etype, mode, disjoint):
    src, dst = (store_of(batch, ntype) for ntype in etype[::2])
    if mode == "triplet":
        index = dst.dst_neg_index.t() if disjoint else dst.dst_neg_index
        return {"dst": dst.n_id[index.flatten()]}
    pairs = store_of(batch, etype)
    ends = pairs.edge_label_index[:, len(pairs.input_id) :]
    return {"src": src.n_id[ends[0]], "dst": dst.n_id[ends[1]]}


@pytest.mark.parametrize("subgraph", SUBGRAPHS)
@pytest.mark.parametrize(("time", "disjoint"), TREES)
@pytest.mark.parametrize("etype", [None, BUYS, FOLLOWS])
def test_link_batches_are_equal_at_full_fanout(etype, time, disjoint, subgraph):
    kinds = [None, ("binary", 1), ("binary", 0.4), ("binary", 2.5), ("triplet", 1), ("triplet", 3)]
    for seed, kind in enumerate(kinds):
        data = graph(
            etype is not None, seed, time, torch.int32 if seed == 1 and not time else torch.int64
        )
        pairs = torch.randint(17, (2, 9))
        labels = [torch.rand(9, 2), None, torch.arange(9) % 3, torch.arange(9) + 1, None, None]
        options = {
            "edge_label_index": (etype, pairs) if etype else pairs,
            "edge_label": labels[seed],
            "edge_label_time": torch.randint(10, (9,)) if time else None,
            "time_attr": time and "time",
            "subgraph_type": subgraph,
            "disjoint": disjoint,
            "batch_size": 4,
        }
        mine = ours.LinkNeighborLoader(data, [-1, -1], neg_sampling=kind, **options)
        replayed = kind and Replayed(*kind)
        real = theirs.LinkNeighborLoader(data, [-1, -1], neg_sampling=replayed, **options)
        for number, a in enumerate(mine):
            if kind:
                replayed.drawn = negatives_in(a, etype or FOLLOWS, kind[0], disjoint or time)
            b = real(list(range(9))[4 * number : 4 * number + 4])
            first = {s._key: s.get("num_sampled_nodes", [1])[0] for s in b.node_stores}
            first = first if subgraph == "directional" else {}
            ids = subgraph == "directional"
            assert contents(a, first, ids) == contents(b, first, ids)
        assert number == 2


def test_pairs_of_a_type_that_the_graph_lacks():
    pairs = torch.tensor([[0, 3], [2, 3]])
    for data, seeds in [
        (Data(num_nodes=5), pairs),
        (HeteroData(a={"num_nodes": 5}), (("a", "a"), pairs)),
    ]:
        mine, real = (m.LinkNeighborLoader(data, [], seeds)([0, 1]) for m in (ours, theirs))
        for a, b in zip(mine.stores, real.stores, strict=True):
            assert {k: repr(v) for k, v in a.items()} == {k: repr(v) for k, v in b.items()}


def assert_same_distribution(name, count, data, *args, **options):
    tallies = []
    for module in (ours, theirs):
        torch.manual_seed(0)
        loader = getattr(module, name)(copy.copy(data), *args, **options)
        tallies.append(Counter(each for batch in loader for each in count(batch)))
    table = [[tally[key] for key in tallies[0] | tallies[1]] for tally in tallies]
    assert len(table[0]) > 3
    assert chi2_contingency(table).pvalue > 1e-3


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("by", [None, "weight_attr", "time_attr"])
def test_neighbours_are_drawn_alike(by, replace):
    data = graph(False, 0, "node")
    data.time = torch.arange(23) % 3
    data.edge_index[:, :23] = torch.arange(23)  # pyg-lib cannot replace among no neighbours
    options = {by: by.removesuffix("_attr")} if by else {}
    options |= {"replace": replace, "disjoint": True, "batch_size": 2300}
    seeds = torch.arange(23).repeat(300)
    assert_same_distribution(
        "NeighborLoader", lambda batch: batch.e_id.tolist(), data, [2], seeds, **options
    )


@pytest.mark.parametrize("mode", ["binary", "triplet"])
@pytest.mark.parametrize("time", [None, "node"])
def test_negatives_are_drawn_alike(time, mode):
    def count(batch):
        drawn = negatives_in(batch, BUYS, mode, time)
        return [(end, node) for end, nodes in drawn.items() for node in nodes.tolist()]

    data = graph(True, 0, time)
    weights = [
        torch.rand(COUNTS[ntype]) * (torch.arange(COUNTS[ntype]) != 3) for ntype in BUYS[::2]
    ]
    assert_same_distribution(
        "LinkNeighborLoader",
        count,
        data,
        [0],
        (BUYS, torch.randint(17, (2, 2000))),
        edge_label_time=torch.randint(10, (2000,)) if time else None,
        time_attr=time and "time",
        neg_sampling=NegativeSampling(mode, 3, *weights),
        batch_size=1000,
    )
