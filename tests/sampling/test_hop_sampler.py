import itertools
from collections import Counter

import pytest
import torch
from reference import World, agree
from support import BY, FOLLOWS, LIKES_POST, LIKES_SHOP, assert_same, need

import graphfeed as gf

SEEDS = torch.tensor([7, 3, 20, 11])


def first_batch(world, sampler, format="native", **fields):
    seeds = gf.Seeds(nodes=SEEDS, type=world.ntype, **fields)
    return gf.sample(world.graph, seeds, sampler, batch_size=4, format=format)[0]


def by_hop(items, counts):
    bounds = [0, *itertools.accumulate(counts)]
    assert bounds[-1] == len(items)
    return [sorted(items[start:end]) for start, end in itertools.pairwise(bounds)]


def test_a_full_fanout_is_a_breadth_first_search(world):
    graph = first_batch(world, gf.HopSampler([-1] * 3), label=SEEDS * 2)
    nodes, edges = world.hops([(world.ntype, n) for n in SEEDS.tolist()], 3)
    world.edges_of(graph)
    for types, field, data, expected in (
        (world.counts, "num_sampled_nodes", graph.nodes, nodes),
        (world.edges, "num_sampled_edges", graph.edges, edges),
    ):
        for type_ in types:
            hops = by_hop(data[type_].data[gf.NID].tolist(), world.own(graph.attrs[field], type_))
            assert hops == [sorted(n for t, n in hop if t == type_) for hop in expected]
    assert_same(graph.nodes[world.ntype].data[gf.NID][:4], SEEDS)
    assert_same(world.own(graph.attrs["seed_label"], world.ntype), SEEDS * 2)


def test_blocks_at_full_fanout_hold_every_hop_so_far(world):
    _, _, blocks = first_batch(world, gf.NeighborSampler([-1] * 3))
    _, edges = world.hops([(world.ntype, n) for n in SEEDS.tolist()], 3)
    for depth, block in enumerate(reversed(blocks), 1):
        assert sorted(world.edges_of(block)) == sorted(set().union(*edges[:depth]))


@pytest.mark.interop
def test_blocks_at_full_fanout_are_those_of_dgl(dgl, world):
    seeds = {world.ntype: SEEDS} if world.typed else SEEDS
    theirs = dgl.dataloading.NeighborSampler([-1, -1]).sample(world.to_dgl(dgl), seeds)[2]
    ours = first_batch(world, gf.NeighborSampler([-1, -1]), "dgl")[2]
    assert [sorted(world.edges_of(b)) for b in ours] == [sorted(world.edges_of(b)) for b in theirs]


def test_the_first_count_is_the_seeds_and_a_node_is_expanded_once():
    world = World(True)
    counts = {LIKES_POST: [1, 0], LIKES_SHOP: [0, 0], "by": [0, 2], FOLLOWS: [0, -1]}
    graph = first_batch(world, gf.HopSampler(counts))
    assert len(set(world.edges_of(graph))) == graph.num_edges()
    users = graph.nodes["user"].data[gf.NID][: graph.attrs["num_sampled_nodes"]["user"][1]]
    degrees = {etype: world.graph.in_degrees(etype) for etype in world.edges}
    assert graph.attrs["num_sampled_edges"] == {
        LIKES_POST: [int(degrees[LIKES_POST][SEEDS].clamp(max=1).sum()), 0],
        LIKES_SHOP: [0, 0],
        BY: [0, int(degrees[BY][users].clamp(max=2).sum())],
        FOLLOWS: [0, int(degrees[FOLLOWS][users].sum())],
    }
    with pytest.raises(ValueError, match="equally long"):
        gf.HopSampler({"by": [1], "follows": [1, 2]})


def summary(data):
    """All that a PyG batch says, in a form that does not depend on the order within a hop."""
    found = {}
    for store in data.node_stores:
        trees = store.batch.tolist() if "batch" in store else [0] * len(store.n_id)
        nodes = found["names", store._key] = list(zip(trees, store.n_id.tolist(), strict=True))
        found["nodes", store._key] = by_hop(nodes, store.num_sampled_nodes)
    for store in data.edge_stores:
        ends = store._key[::2] if store._key else (None, None)
        u, v = (
            [found["names", t][i] for i in row]
            for t, row in zip(ends, store.edge_index, strict=True)
        )
        edges = list(zip(store.e_id.tolist(), u, v, strict=True))
        found["edges", store._key] = by_hop(edges, store.num_sampled_edges)
    for store in data.stores:
        found["fields", store._key] = set(store.keys()) - {"t", "num_nodes"}
        for name in {"input_id", "batch_size", "seed_time"} & set(store.keys()):
            found[name, store._key] = torch.as_tensor(store[name]).tolist()
    return {key: value for key, value in found.items() if key[0] != "names"}


@pytest.mark.interop
@pytest.mark.parametrize("mode", ["merged", "disjoint", "time", "last"])
def test_batches_are_those_of_neighbor_loader(pyg, world, mode):
    need("pyg-samplers")
    options, rules, fields = {"disjoint": mode != "merged"}, {}, {}
    counts = [2, 2] if mode == "last" else [-1, -1]
    if mode in ("time", "last"):
        # Distinct times, so that "last" has no ties. None equals a seed's, which PyG would take.
        world.times = {t: 2 * torch.randperm(len(v)).numpy() for t, v in world.times.items()}
        world.graph = gf.Topology.from_pyg(world.to_pyg(pyg), edata="t")
        fields = {"time": torch.tensor([101, 151, 201, 999])}
        rules = {"time": "t", "strategy": "uniform" if mode == "time" else "last"}
        options |= {"time_attr": "t", "input_time": fields["time"]}
        options["temporal_strategy"] = rules["strategy"]
    seeds = (world.ntype, SEEDS) if world.typed else SEEDS
    [theirs] = pyg.loader.NeighborLoader(world.to_pyg(pyg), counts, seeds, batch_size=4, **options)
    ours = first_batch(
        world, gf.HopSampler(counts, disjoint=mode != "merged", **rules), "pyg", **fields
    )
    assert type(ours) is type(theirs)
    assert summary(ours) == summary(theirs)


@pytest.mark.interop
def test_draws_are_distributed_as_in_pyg(pyg):
    need("pyg-samplers")
    index = torch.tensor([[1, 2, 3, 3, 4, 5, 4, 0, 5], [0, 0, 0, 1, 1, 1, 2, 2, 3]])
    data, seeds = pyg.data.Data(edge_index=index, num_nodes=6), torch.zeros(2000, dtype=torch.int64)
    graph = gf.Topology.from_pyg(data)
    theirs = pyg.loader.NeighborLoader(data, [2, 1], seeds)
    ours = gf.sample(graph, seeds, gf.HopSampler([2, 1]), batch_size=1, format="pyg")
    assert agree(*(Counter(frozenset(b.e_id.tolist()) for b in each) for each in (ours, theirs)))


@pytest.mark.interop
@pytest.mark.parametrize("stored", [False, True])
def test_trim_to_layer_and_to_hetero_work(tmp_path, pyg, world, stored):
    seeds = gf.Seeds(nodes=SEEDS, type=world.ntype)
    batches = gf.sample(world.graph, seeds, gf.HopSampler([3, 3]), batch_size=4, format="pyg")
    if stored:
        gf.write_samples(tmp_path, batches)
        assert_same(gf.SampleStore(tmp_path, "pyg")[0], batches[0])
    loader = gf.GraphDataLoader(gf.SampleStore(tmp_path, "pyg") if stored else batches)
    loader.attach_ndata("x", {t: torch.randn(count, 4) for t, count in world.counts.items()})
    loader.attach_ndata("y", torch.arange(200), world.ntype, on="outputs")
    [batch] = loader
    assert_same(world.own(batch, world.ntype).y, SEEDS)

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = pyg.nn.SAGEConv(4, 4)

        def forward(self, x, edge_index):
            return self.conv(x, edge_index)

    layers = [
        pyg.nn.to_hetero(Layer(), world.graph.metadata()) if world.typed else Layer() for _ in "ab"
    ]
    names = ("x", "edge_index", "num_sampled_nodes", "num_sampled_edges")
    x, index, nodes, edges = (getattr(batch, name + "_dict" * world.typed) for name in names)
    whole = layers[1](layers[0](x, index), index)
    for number, layer in enumerate(layers):
        x, index, _ = pyg.utils.trim_to_layer(number, nodes, edges, x, index)
        x = layer(x, index)
    torch.testing.assert_close(*(world.own(each, world.ntype)[:4] for each in (x, whole)))
