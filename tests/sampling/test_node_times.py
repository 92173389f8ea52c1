"""Times and weights on nodes, the inclusive bound, subgraphs, and the options of negatives."""

import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from reference import fits
from support import make_graph, need

import graphfeed as gf

BUYS, SOLD = ("user", "buys", "item"), ("item", "rev_buys", "user")


def star(**ndata):
    """Edge `i` runs from node `i + 1` into node 0."""
    return gf.Topology.from_edges([1, 2, 3], [0, 0, 0], ndata=ndata)


def seen(graph, time=None, **options):
    sampler = gf.HopSampler([-1], time="ts", **options)
    [sample] = gf.sample(graph, gf.Seeds(nodes=[0], time=time), sampler, batch_size=1)
    return sample.ndata[gf.NID][1:].tolist()


def test_a_neighbour_must_be_earlier_than_the_seed_which_defaults_to_its_nodes_time():
    graph = star(ts=[5, 9, 5, 1])
    assert (seen(graph), seen(graph, inclusive=True)) == ([3], [3, 2])
    assert (seen(graph, [9]), seen(graph, [8.5], inclusive=True)) == ([3, 2], [3, 2])
    assert seen(graph, [9.0], inclusive=True) == [3, 2, 1]


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64, "M8[s]"])
def test_inclusive_takes_the_edges_at_the_seeds_own_time(dtype):
    times = np.array([7, 8, 6]).astype(dtype)
    graph = gf.Topology.from_edges([1, 2, 3], [0, 0, 0], edata={"ts": times})
    assert (seen(graph, times[:1]), seen(graph, times[:1], inclusive=True)) == ([3], [3, 1])


def test_node_columns_outlive_a_subset_a_pickle_and_saving(tmp_path):
    graph = star(ts=np.array([5, 9, 5, 1], "M8[D]"))
    graph.save(tmp_path)
    again = gf.Topology.open(tmp_path)
    assert again.fingerprint == graph.fingerprint != star(ts=[5, 9, 5, 2]).fingerprint
    for each in (again, pickle.loads(pickle.dumps(graph.edge_subset([0, 2])))):
        assert seen(each) == [3]


@pytest.mark.interop
@pytest.mark.parametrize("kind", ["dgl", "pyg"])
def test_node_columns_come_from_a_frameworks_graph(kind):
    need(kind)
    graph = make_graph(kind, ([1, 2, 3], [0, 0, 0]), 4, ndata={"ts": torch.tensor([5, 9, 5, 1])})
    build = getattr(gf.Topology, f"from_{kind}")
    assert seen(build(graph, ndata="ts")) == [3]
    with pytest.raises(gf.GraphError, match="nodes have no 'when'"):
        build(graph, ndata="when")


def test_a_neighbour_is_drawn_by_its_nodes_weight():
    sampler = gf.NeighborSampler([1], weights="w")
    *_, [block] = gf.sample(star(w=[9, 1, 0, 3]), [0] * 4000, sampler, batch_size=4000)[0]
    assert fits(Counter(block.edata[gf.EID].tolist()), {0: 0.25, 2: 0.75})


def test_a_node_type_without_times_is_named_and_bad_times_are_refused():
    graph = gf.Topology.from_edges(
        {BUYS: ([0], [0])}, ndata={"ts": {"item": [4]}}, add_reverse=True
    )
    with pytest.warns(gf.GraphfeedWarning, match="nodes of type 'user' have no 'ts'"):
        gf.sample(graph, {"item": [0]}, gf.HopSampler([1], time="ts"), batch_size=1)
    sampler = gf.HopSampler([1], time="ts", untimed="user")
    assert gf.sample(graph, {"item": [0]}, sampler, batch_size=1)[0].num_edges() == 1
    with pytest.raises(ValueError, match="needs a time for each seed"):
        gf.sample(graph, gf.Seeds(edges=[0]), gf.LinkSampler(sampler), batch_size=1)
    with pytest.raises(gf.GraphError, match="node 2 has nan"):
        seen(star(ts=[1, 2, np.nan, 4]))
    with pytest.raises(gf.GraphError, match="both the topology's ndata and its edata"):
        seen(gf.Topology.from_edges([1], [0], edata={"ts": [1]}, ndata={"ts": [1, 2]}))


def edges_of(sample, etype=None):
    """By original ids, in the sample's order."""
    etype = sample.to_canonical_etype(etype)
    ends = zip(etype[::2], sample.edges(etype=etype), strict=True)
    return list(zip(*(sample.nodes[t].data[gf.NID][e].tolist() for t, e in ends), strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_subgraphs_follow_from_the_directional_sample(seed):
    src, dst = np.random.default_rng(seed).integers([[200], [200 if seed else 2]], size=(2, 900))
    graph = gf.Topology.from_edges(src, dst, 200)
    drawn, both, induced = (
        gf.sample(
            graph, range(5), gf.HopSampler([3 if seed else -1, 2], subgraph=kind), batch_size=5
        )[0]
        for kind in ("directional", "bidirectional", "induced")
    )
    nodes, pairs = set(drawn.ndata[gf.NID].tolist()), set(edges_of(drawn))
    assert sorted(edges_of(both)) == sorted(pairs | {pair[::-1] for pair in pairs})
    order = both.edges()[1] * 200 + both.edges()[0]
    assert (order.diff() > 0).all()
    for pair, edge in zip(edges_of(both), both.edata[gf.EID].tolist(), strict=True):
        assert (src[edge], dst[edge]) == (pair if pair in pairs else pair[::-1])
    among = [i for i in range(900) if {src[i], dst[i]} <= nodes]
    assert sorted(induced.edata[gf.EID].tolist()) == among


@pytest.mark.parametrize("added", [True, False])
def test_a_bidirectional_sample_fills_the_reverse_type(tmp_path, added):
    edges = {BUYS: ([0, 1, 1], [0, 0, 1])} | ({} if added else {SOLD: ([1, 0, 0], [1, 1, 0])})
    graph = gf.Topology.from_edges(edges, add_reverse=added)
    batches = gf.sample(
        graph, {"item": [0]}, gf.HopSampler([-1], subgraph="bidirectional"), batch_size=1
    )
    gf.write_samples(tmp_path, batches)
    for sample in (batches[0], gf.SampleStore(tmp_path)[0]):
        assert (edges_of(sample, BUYS), edges_of(sample, SOLD)) == (
            [(0, 0), (1, 0)],
            [(0, 0), (0, 1)],
        )
        assert (gf.EID in sample.edges[SOLD].data) == added


def test_subgraphs_that_would_leak_or_cannot_be_made_are_named():
    with pytest.raises(ValueError, match="exclude='reverse'"):
        gf.LinkSampler(gf.HopSampler([1], subgraph="bidirectional"), exclude="self")
    with pytest.raises(ValueError, match="no time or disjoint"):
        gf.HopSampler([1], subgraph="induced", time="ts")
    graph = gf.Topology.from_edges({BUYS: ([0], [0])})
    with pytest.warns(gf.GraphfeedWarning, match="no one type reverses"):
        gf.sample(graph, {"item": [0]}, gf.HopSampler([1], subgraph="bidirectional"), batch_size=1)


def negatives_of(graph, time=None, **options):
    """Of the pair (0, 1)."""
    sampler = gf.LinkSampler(
        gf.NeighborSampler([1], time=time and "ts"), gf.Negatives(4000, **options)
    )
    seeds = gf.Seeds(pairs=([0], [1]), time=time and [time])
    _, _, negatives, _ = gf.sample(graph, seeds, sampler, batch_size=1)[0]
    return edges_of(negatives)


def destinations(*arguments, **options):
    return Counter(dst for _, dst in negatives_of(*arguments, **options))


@pytest.mark.parametrize("weights", ["w", [4, 0, 1, 3, 50], {"_N": "w"}])
def test_negatives_follow_weights_candidates_and_node_times(weights):
    ndata = {"w": [4, 0, 1, 3, 50], "ts": [1, 1, 20, 2, 21]}
    graph = gf.Topology.from_edges([0], [1], 5, ndata=ndata)
    assert fits(destinations(graph, weights=weights, among=[1, 2, 3]), {2: 0.25, 3: 0.75})
    assert fits(destinations(graph, 20, weights=weights), {0: 0.5, 2: 0.125, 3: 0.375})
    assert {src for src, _ in negatives_of(graph, 20, corrupt="both")} == {0, 1, 2, 3}
    with pytest.raises(gf.GraphError, match="exists by the time of the earliest seed"):
        negatives_of(graph, 5, among=[2, 4])


def test_rejected_negatives_are_no_edges_that_the_seed_may_see():
    graph = gf.Topology.from_edges([0, 0, 0, 4], [2, 3, 2, 0], edata={"ts": [9, 7, 1, 1]})
    assert fits(destinations(graph, true_edges="reject"), {0: 0.5, 4: 0.5})
    assert fits(destinations(graph, 7, true_edges="reject"), dict.fromkeys([0, 3, 4], 1 / 3))
    both = set(negatives_of(graph, true_edges="reject", corrupt="both"))
    assert set(np.ndindex(5, 5)) - both == {(0, 1), (0, 2), (0, 3), (4, 0)}
    sampler = gf.LinkSampler(gf.HopSampler([1]), gf.Negatives(1, among=[2], true_edges="reject"))
    with pytest.raises(gf.SampleError, match="node 0 has edges to nearly all"):
        gf.sample(graph, [0], sampler, batch_size=1)[0]


def test_negatives_are_told_apart_by_their_options():
    assert repr(gf.Negatives(2)) == "Negatives(k=2, corrupt='dst', layout='binary')"
    assert gf.Negatives(2, among=[1, 2]) == gf.Negatives(2, among=torch.tensor([1, 2]))
    assert gf.Negatives(2, among=[1, 2]) != gf.Negatives(2, among=[1, 3])
