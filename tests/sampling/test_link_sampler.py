from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import UNTYPED, chances_of_draws, fits, is_uniform
from support import (
    BY,
    FOLLOWS,
    LIKES_POST,
    LIKES_SHOP,
    NODES,
    assert_same,
    need,
    random_edges,
    typed_edges,
)

import graphfeed as gf

IDS = torch.tensor([5, 80, 17, 44, 9, 60])


def first_batch(graph, seeds, inner, format="native", **options):
    return gf.sample(graph, seeds, gf.LinkSampler(inner, **options), batch_size=64, format=format)[
        0
    ]


def original_pairs(graph, etype=None):
    etype = graph.to_canonical_etype(etype)
    ends = (graph.srcnodes, graph.dstnodes) if graph.is_block else (graph.nodes,) * 2
    u, v = graph.edges(etype=etype)
    return torch.stack([ends[0][etype[0]].data[gf.NID][u], ends[1][etype[2]].data[gf.NID][v]])


def hop_pairs(world, data):
    index = world.own(data, world.etype).edge_label_index
    return torch.stack(
        [world.own(data, t).n_id[row] for t, row in zip(world.etype[::2], index, strict=True)]
    )


@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("as_pairs", [False, True])
def test_pair_graphs_are_over_the_last_blocks_destinations(world, as_pairs, disjoint):
    pairs = torch.stack(world.edges[world.etype])[:, IDS]
    given = {"pairs": pairs} if as_pairs else {"edges": IDS}
    seeds = gf.Seeds(**given, type=world.etype, label=IDS % 3)
    inner = gf.NeighborSampler([-1, -1], disjoint=disjoint)
    inputs, positive, negative, blocks = first_batch(world.graph, seeds, inner, negatives=3)
    assert_same(inputs, blocks[0].srcdata[gf.NID])
    for graph in (positive, negative):
        assert_same(graph.ndata[gf.NID], blocks[-1].dstdata[gf.NID])
        assert graph.canonical_etypes == list(world.edges)
    assert_same(original_pairs(positive, world.etype), pairs)
    assert_same(original_pairs(negative, world.etype)[0], pairs[0].repeat_interleave(3))
    fields = {gf.EID: torch.arange(6) if as_pairs else IDS, "input_id": torch.arange(6)}
    assert_same(dict(positive.edges[world.etype].data), fields | {"edge_label": IDS % 3})
    _, edges = world.hops(world.nodes_of(positive), 2)
    assert set(world.edges_of(blocks[0])) == edges[0] | edges[1]
    assert len(first_batch(world.graph, seeds, inner)) == 3


@pytest.mark.interop
@pytest.mark.parametrize("exclude", [None, "self"])
@pytest.mark.parametrize("kind", ["NeighborSampler", "ShaDowKHopSampler"])
def test_neighbourhoods_are_those_of_dgl(dgl, world, exclude, kind):
    inner = getattr(dgl.dataloading, kind)([-1, -1])
    sampler = dgl.dataloading.as_edge_prediction_sampler(inner, exclude=exclude)
    ids = IDS.sort().values  # or DGL sorts them in place, and mislabels its pair graph
    seeds = {world.etype: ids} if world.typed else ids
    theirs = sampler.sample(world.to_dgl(dgl), seeds)
    ours = first_batch(world.graph, seeds, getattr(gf, kind)([-1, -1]), "dgl", exclude=exclude)

    def edges(sample):
        graphs = [sample[1], *(sample[2] if kind == "NeighborSampler" else sample[2:])]
        return [sorted(world.edges_of(graph)) for graph in graphs]

    assert edges(ours) == edges(theirs)


@pytest.mark.interop
@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("layout", [None, "binary", "triplet"])
def test_fields_are_those_of_link_neighbor_loader(pyg, world, layout, timed):
    need("pyg-samplers")
    pairs, times = torch.stack(world.edges[world.etype])[:, IDS], torch.full((6,), 99)
    options = {"time_attr": "t", "edge_label_time": times} if timed else {}
    options["neg_sampling"] = layout and {"mode": layout, "amount": 2}
    index = (world.etype, pairs) if world.typed else pairs
    [theirs] = pyg.loader.LinkNeighborLoader(
        world.to_pyg(pyg), [-1, -1], index, batch_size=6, **options
    )
    seeds = gf.Seeds(pairs=pairs, type=world.etype, time=times if timed else None)
    inner = gf.HopSampler([-1, -1], time="t" if timed else None)
    negatives = gf.Negatives(2, layout=layout) if layout else 0
    ours = first_batch(world.graph, seeds, inner, "pyg", negatives=negatives)
    for store in theirs.stores:
        own = ours.stores[0] if store._key is None else ours[store._key]
        assert set(own.keys()) - {"num_nodes"} == set(store.keys()) - {"num_nodes", "t"}
        for name in set(store.keys()) & {"input_id", "edge_label", "edge_label_time", "seed_time"}:
            assert_same(own[name], store[name])
        for name in set(store.keys()) & {"edge_label_index", "src_index", "dst_neg_index"}:
            assert own[name].shape == store[name].shape
        if not layout and "e_id" in store:
            assert sorted(own.e_id.tolist()) == sorted(store.e_id.tolist())
    if not layout:
        assert_same(hop_pairs(world, ours), hop_pairs(world, theirs))


@pytest.mark.interop
def test_given_negatives_follow_their_positives_and_labels_are_not_shifted(pyg, world):
    negatives = torch.arange(12).view(6, 2)
    seeds = gf.Seeds(edges=IDS, type=world.etype, negatives=negatives, label=IDS - 5)
    data = first_batch(world.graph, seeds, gf.HopSampler([2], time="t"), "pyg", negatives=5)
    (src, dst), store = torch.stack(world.edges[world.etype])[:, IDS], world.own(data, world.etype)
    expected = [torch.cat([src, src.repeat_interleave(2)]), torch.cat([dst, negatives.view(-1)])]
    assert_same(hop_pairs(world, data), torch.stack(expected))
    assert store.edge_label.tolist() == (IDS - 5).tolist() + [0] * 12
    owners = torch.cat([torch.arange(6), torch.arange(6).repeat_interleave(2)])
    assert_same(store.edge_label_time, torch.from_numpy(world.times[world.etype])[IDS][owners])
    for ntype, row in zip(world.etype[::2], store.edge_label_index, strict=True):
        assert_same(world.own(data, ntype).batch[row], owners)
    for etype, times in world.times.items():
        edges = world.own(data, etype)
        trees = world.own(data, etype[2]).batch[edges.edge_index[1]]
        assert (torch.from_numpy(times)[edges.e_id] < store.edge_label_time[trees]).all()
    assert data.num_edges > 0

    layout = gf.Negatives(0, layout="triplet")
    data = first_batch(world.graph, seeds, gf.HopSampler([2]), "pyg", negatives=layout)
    sources, targets = (world.own(data, ntype) for ntype in world.etype[::2])
    assert_same(sources.n_id[sources.src_index], src)
    assert_same(targets.n_id[targets.dst_pos_index], dst)
    assert_same(targets.n_id[targets.dst_neg_index], negatives)


def test_held_out_pairs_are_joined_by_their_ids_or_with_a_warning():
    edges, sampler = random_edges(), gf.LinkSampler(gf.NeighborSampler([2]))
    graph = gf.Topology.from_edges(*edges).edge_subset(range(100, 1500))

    def ratings(seeds, **options):
        loader = gf.GraphDataLoader(
            gf.sample(graph, seeds, sampler, batch_size=6), prefetch_depth=0
        )
        loader.attach_edata("rating", 10 * torch.arange(1500), **options)
        return next(iter(loader))[1].edata["rating"]

    assert_same(ratings(gf.Seeds(pairs=edges[:, IDS], ids=IDS)), 10 * IDS)
    assert_same(ratings((UNTYPED, edges[:, IDS]), on="pairs"), 10 * torch.arange(6))
    with pytest.warns(gf.GraphfeedWarning, match="by their position"):
        ratings(edges[:, IDS])


def test_both_ends_of_negatives_may_be_given(world):
    negatives = torch.arange(24).view(2, 6, 2)
    seeds = gf.Seeds(edges=IDS, type=world.etype, negatives=negatives)
    negative = first_batch(world.graph, seeds, gf.NeighborSampler([1]))[2]
    assert_same(original_pairs(negative, world.etype), negatives.view(2, 12))


@pytest.mark.parametrize("corrupt", ["dst", "both"])
def test_drawn_negatives_are_uniform(corrupt):
    graph = gf.Topology.from_edges({LIKES_SHOP: ([1], [2])}, {"user": 4, "shop": 5})
    sampler = gf.LinkSampler(gf.NeighborSampler([0]), gf.Negatives(50, corrupt))
    counts = Counter()
    for batch in gf.sample(graph, [0] * 100, sampler, batch_size=10):
        counts.update(map(tuple, original_pairs(batch[2]).T.tolist()))
    assert is_uniform(counts, 5 if corrupt == "dst" else 20)


def test_training_negatives_do_not_depend_on_the_test_edges():
    def negatives(test_seed):
        edges = torch.cat([random_edges(), random_edges(seed=test_seed)], 1)
        graph = gf.Topology.from_edges(*edges, num_nodes=NODES)
        return original_pairs(first_batch(graph, IDS, gf.NeighborSampler([2]), negatives=20)[2])

    assert_same(negatives(1), negatives(2))


@given(
    layout=st.sampled_from(["listed", "add_reverse"]),
    inner=st.sampled_from(["NeighborSampler", "HopSampler", "ShaDowKHopSampler"]),
    rules=st.sampled_from(
        [{}, {"replace": True}, {"weights": "w"}, {"weights": "w", "replace": True}]
    ),
    fanout=st.sampled_from([-1, 1, 3]),
    as_pairs=st.booleans(),
    seed=st.integers(0, 99),
)
def test_no_layer_holds_a_target_in_either_direction(layout, inner, rules, fanout, as_pairs, seed):
    edges = random_edges(8, 40, seed)  # dense, with repeated edges and loops
    if layout == "listed":  # the reverses come in another order
        edges = torch.cat([edges, edges.flip(0)[:, np.random.default_rng(seed).permutation(40)]], 1)
    weights = {"w": 1 + torch.arange(edges.shape[1]) % 4}
    graph = gf.Topology.from_edges(*edges, 8, edata=weights, add_reverse=layout == "add_reverse")
    seeds = edges[:, :6] if as_pairs else range(6)
    sample = first_batch(graph, seeds, getattr(gf, inner)([fanout] * 2, **rules), exclude="reverse")
    layers = [sample] if inner == "HopSampler" else sample[2] if "Neighbor" in inner else sample[2:]
    targets = {frozenset(pair) for pair in edges[:, :6].T.tolist()}
    for layer in layers:
        assert not targets & set(map(frozenset, original_pairs(layer).T.tolist()))
    if inner == "NeighborSampler":  # what is left is drawn from in full
        left = Counter(v for u, v in torch.stack(graph.edges()).T.tolist() if {u, v} not in targets)
        for node, count in zip(
            layers[0].dstdata[gf.NID].tolist(), layers[0].csc()[0].diff(), strict=True
        ):
            most = fanout * bool(left[node]) if "replace" in rules else min(fanout, left[node])
            assert count == (left[node] if fanout < 0 else most)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("weights", [None, "w"])
def test_the_edges_that_are_left_are_drawn_fairly(weights, replace):
    graph = gf.Topology.from_edges(range(1, 7), [0] * 6, edata={"w": [9, 1, 9, 2, 3, 4]})
    inner = gf.NeighborSampler([2], weights=weights, replace=replace, disjoint=True)
    counts = Counter()
    for *_, [block] in gf.sample(
        graph, [0, 2] * 3000, gf.LinkSampler(inner, exclude="self"), batch_size=500
    ):
        counts.update(tuple(sorted(row)) for row in block.edata[gf.EID].view(-1, 2).tolist())
    left = {1: 1, 3: 2, 4: 3, 5: 4} if weights else dict.fromkeys([1, 3, 4, 5], 1)
    assert fits(counts, chances_of_draws(left, 2, replace))


@pytest.mark.parametrize("how", ["named", "by convention", "add_reverse"])
def test_seeds_from_a_relation_and_its_reverse_are_both_excluded(how):
    likes, order = torch.stack(typed_edges()[LIKES_POST]), torch.randperm(120)
    reverse = ("post", "liked" if how == "named" else "rev_likes", "user")
    edges = {LIKES_POST: likes, BY: typed_edges()[BY], reverse: likes.flip(0)[:, order]}
    if how == "add_reverse":
        del edges[reverse]
    graph = gf.Topology.from_edges(edges, add_reverse=how == "add_reverse")
    options = {
        "exclude": "reverse",
        "reverse_etypes": {"liked": "likes"} if how == "named" else None,
    }
    seeds = {"likes": IDS, reverse: IDS + 1}
    _, pairs, blocks = first_batch(graph, seeds, gf.NeighborSampler([-1] * 4), **options)

    def both_ways(sample):
        found = torch.cat(
            [original_pairs(sample, LIKES_POST), original_pairs(sample, reverse).flip(0)], 1
        )
        return set(map(tuple, found.T.tolist()))

    assert pairs.num_edges() == 12
    assert all(not both_ways(block) & both_ways(pairs) for block in blocks)
    assert both_ways(blocks[0]) | both_ways(pairs) == set(map(tuple, likes.T.tolist()))


@pytest.mark.interop
@pytest.mark.parametrize("inner", ["NeighborSampler", "HopSampler", "ShaDowKHopSampler"])
@pytest.mark.parametrize("format", ["native", "dgl", "pyg"])
def test_stored_link_batches_get_their_pairs_features(tmp_path, world, inner, format):
    need(format := "native" if format == "pyg" and inner != "HopSampler" else format)
    sampler = gf.LinkSampler(getattr(gf, inner)([2, 2]), negatives=2, exclude="self")
    seeds = gf.Seeds(edges=IDS, type=world.etype, label=IDS % 2)
    batches = gf.sample(world.graph, seeds, sampler, batch_size=6, format=format)
    gf.write_samples(tmp_path, batches)
    assert_same(gf.SampleStore(tmp_path, format)[0], batches[0])
    loader = gf.GraphDataLoader(gf.SampleStore(tmp_path, format))
    loader.attach_edata("y", 1000 + torch.arange(500), world.etype, on="pairs")
    [batch] = loader
    if inner != "HopSampler":
        rows = batch[1].edges[world.etype].data["y"]
    else:
        rows = (
            world.own(batch, world.etype).y
            if format == "pyg"
            else world.own(batch.attrs["y"], world.etype)
        )
    assert_same(rows, 1000 + IDS)


@pytest.mark.parametrize(
    ("seeds", "options", "words"),
    [
        ({"edges": [120], "type": BY}, {}, "only 120 edge ids"),
        ({"edges": [7], "type": FOLLOWS}, {}, "7, which edge_subset left out"),
        ({"edges": [0]}, {}, "say which edge type"),
        ({"edges": [0], "type": "likes"}, {}, "ambiguous"),
        ({"pairs": ([0], [7]), "type": LIKES_SHOP}, {}, "include 7, but there are only 7"),
        ({"pairs": ([0, 1], [0]), "type": BY}, {}, "2 sources but 1"),
        ({"pairs": np.zeros((5, 2), int), "type": BY}, {}, r"shape \(2, N\)"),
        ({"edges": [0], "type": BY, "negatives": [[30]]}, {}, "negatives.*include 30"),
        ({"edges": [0], "type": BY, "negatives": [1, 2]}, {}, r"need \(1,\)"),
        ({"edges": [0], "type": BY, "label": [1, 2]}, {}, "need 1 rows"),
        ({"edges": {BY: [0], FOLLOWS: [0]}, "label": [1]}, {}, "dict with the seeds' types"),
        ({"nodes": {"user": [0]}}, {}, "edges or pairs, not nodes"),
        ({"edges": [0], "nodes": [0]}, {}, "exactly one"),
        ({"edges": {BY: [0]}}, {"exclude": "reverse"}, "which type reverses"),
        ({"edges": {BY: [0]}}, {"exclude": "reverse", "reverse_etypes": {BY: FOLLOWS}}, "ends"),
        ({"edges": {BY: [0]}}, {"exclude": "reverse_id"}, "exclude must be one of"),
        ({"edges": {BY: [0]}}, {"negatives": -1}, "at least 0"),
        ({"edges": {BY: [0]}}, {"negatives": gf.Negatives(0, layout="triplet")}, "need negatives"),
    ],
)
def test_bad_link_arguments_are_refused(seeds, options, words):
    graph = gf.Topology.from_edges(typed_edges()).edge_subset({FOLLOWS: [0, 100]})
    with pytest.raises((TypeError, ValueError), match=words):
        first_batch(graph, gf.Seeds(**seeds), gf.HopSampler([1]), **options)
