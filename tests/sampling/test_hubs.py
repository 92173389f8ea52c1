"""Nodes with so many edges that they are searched, and drawn from through a tree."""

from collections import Counter

import numpy as np
import pytest
from reference import chances_of_draws, fits

import graphfeed as gf

DEGREE = 12_345
PLACES = [0, 1, 700, 6172, 6173, DEGREE - 1]
DUST = 1e-30


def hub(**edata):
    """Node 1's edge `i` comes from node `i + 2`. One more edge, the last, runs into node 0."""
    edata = {name: np.append(values, values[0]) for name, values in edata.items()}
    return gf.Topology.from_edges([*range(2, DEGREE + 2), 1], [1] * DEGREE + [0], edata=edata)


def weighing(weights):
    values = np.full(DEGREE, DUST)
    values[PLACES[: len(weights)]] = weights
    return values


def drawn_into(block, node):
    """The edge ids that each copy of `node` drew."""
    ids, owners = block.edata[gf.EID].numpy(), block.edges()[1].numpy()
    copies = np.flatnonzero(block.dstdata[gf.NID].numpy() == node)
    return [tuple(sorted(ids[owners == copy].tolist())) for copy in copies]


def likely(weights, count, replace):
    return {k: p for k, p in chances_of_draws(weights, count, replace).items() if p > 1e-4}


@pytest.mark.parametrize(
    "weights", [[1e9, 1, 2e9, 2, 3, 4], [1e150, 1e100, 1e-9, 3e-9, 2e-9], [9, 1, 2, 30, 3, 20]]
)
def test_light_edges_keep_their_proportions_once_the_heavy_ones_are_drawn(weights):
    sampler = gf.NeighborSampler([4], weights="w")
    batches = gf.sample(hub(w=weighing(weights)), [1] * 4000, sampler, batch_size=1000)
    counts = Counter(each for *_, [block] in batches for each in drawn_into(block, 1))
    assert fits(counts, likely(dict(zip(PLACES, weights, strict=False)), 4, False))


@pytest.mark.parametrize("replace", [False, True])
def test_weights_leave_out_the_excluded_and_the_late(replace):
    weights = [5, 1e12, 2, 3, 1e15, 1e15]
    graph = hub(w=weighing(weights), t=np.arange(DEGREE))
    layers = gf.NeighborSampler([2], weights="w", time="t", replace=replace)
    seeds = gf.Seeds(edges=[1] * 4000, time=[6173] * 4000)
    batches = gf.sample(graph, seeds, gf.LinkSampler(layers, exclude="self"), batch_size=1000)
    counts = Counter(each for *_, [block] in batches for each in drawn_into(block, 1))
    assert fits(counts, likely({0: 5, 700: 2, 6172: 3}, 2, replace))


def test_a_large_weighted_fanout_is_fair_and_has_no_repeats():
    weights = np.where(np.arange(DEGREE) % 2, 1.0, 3.0)
    sampler = gf.NeighborSampler([60], weights="w")
    *_, [block] = gf.sample(hub(w=weights), [1] * 500, sampler, batch_size=500)[0]
    assert {len(set(each)) for each in drawn_into(block, 1)} == {60}
    ids = block.edata[gf.EID].numpy()
    kinds = Counter(zip((ids % 2).tolist(), (ids * 3 // DEGREE).tolist(), strict=True))
    assert fits(kinds, {(odd, third): (1 if odd else 3) / 12 for odd, third in np.ndindex(2, 3)})


def test_all_but_one_of_a_hubs_edges_can_be_drawn_by_weight():
    weights = np.ones(DEGREE)
    weights[77] = DUST
    sampler = gf.NeighborSampler([DEGREE - 1], weights="w")
    *_, [block] = gf.sample(hub(w=weights), [1], sampler, batch_size=1)[0]
    assert sorted(block.edata[gf.EID].tolist()) == [*range(77), *range(78, DEGREE)]


def crowded():
    """Nodes 3 and 5 are hubs, with many repeated edges and loops."""
    rng = np.random.default_rng(0)
    dst = np.append(rng.choice([3, 5], 60_000), rng.integers(3000, size=5000))
    return rng.integers(3000, size=len(dst)), dst


@pytest.mark.parametrize("exclude", ["self", "reverse"])
@pytest.mark.parametrize("time", [None, "t"])
def test_exclusion_at_hubs_removes_exactly_the_seed_edges(exclude, time):
    src, dst = crowded()
    when = np.random.default_rng(1).random(len(src))
    graph = gf.Topology.from_edges(src, dst, edata={"t": when})
    edges = np.array([0, 1, 1, 2, 64_000, np.flatnonzero((src == 3) & (dst == 5))[0]])
    seeds = gf.Seeds(edges=edges, time=time and [2.0] * len(edges))
    sampler = gf.LinkSampler(gf.NeighborSampler([-1], time=time), exclude=exclude)
    *_, [block] = gf.sample(graph, seeds, sampler, batch_size=10)[0]
    gone = np.isin(np.arange(len(src)), edges)
    if exclude == "reverse":
        links = np.minimum(src, dst) * 3000 + np.maximum(src, dst)
        gone = np.isin(links, links[edges])
    for node in (3, 5):
        assert set(drawn_into(block, node)) == {tuple(np.flatnonzero((dst == node) & ~gone))}


def test_a_subgraph_with_hubs_has_every_edge_among_its_nodes_in_order():
    src, dst = crowded()
    nodes = np.array([9, 5, 2999, 40, 3, 0, 17])
    small = gf.Topology.from_edges(src, dst).subgraph(nodes)
    ids = [i for node in nodes for i in np.flatnonzero((dst == node) & np.isin(src, nodes))]
    assert small.edata[gf.EID].tolist() == ids
    assert [nodes[end].tolist() for end in small.edges()] == [src[ids].tolist(), dst[ids].tolist()]


@pytest.mark.parametrize(
    "seeds", [gf.Seeds(edges=[0]), gf.Seeds(pairs=([0], [0])), gf.Seeds(pairs=([0], [0]), ids=[0])]
)
def test_both_copies_of_a_seed_that_is_a_loop_are_excluded(seeds):
    graph = gf.Topology.from_edges([0, 1], [0, 0], add_reverse=True)
    sampler = gf.LinkSampler(gf.NeighborSampler([-1]), exclude="self")
    *_, [block] = gf.sample(graph, seeds, sampler, batch_size=1)[0]
    assert block.edata[gf.EID].tolist() == [1]


def test_a_seed_that_is_an_added_reverse_is_excluded():
    graph = gf.Topology.from_edges([0, 2], [1, 0], add_reverse=True)
    sampler = gf.LinkSampler(gf.NeighborSampler([-1]), exclude="self")
    *_, [block] = gf.sample(graph, gf.Seeds(pairs=([1], [0]), ids=[0]), sampler, batch_size=1)[0]
    assert drawn_into(block, 0) == [(1,)]


def test_sizes_that_no_machine_holds_are_refused_with_their_numbers():
    with pytest.raises(gf.GraphError, match="500,000,000,000 nodes would take"):
        gf.Topology.from_edges([0], [499_999_999_999])
    graph = gf.Topology.from_edges([0], [1])
    sampler = gf.NeighborSampler([2_000_000_000], replace=True)
    with pytest.raises(gf.SampleError, match="2,000,000,000,000 edges"):
        gf.sample(graph, [1] * 1000, sampler, batch_size=1000)[0]
    sampler = gf.LinkSampler(gf.NeighborSampler([1]), negatives=1_000_000)
    with pytest.raises(gf.SampleError, match="100,000,000,000 negatives"):
        gf.sample(graph, [0] * 100_000, sampler, batch_size=100_000)[0]
