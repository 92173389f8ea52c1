"""`LaborSampler` draws as `NeighborSampler` does for each node, from numbers that all share."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from reference import World, is_uniform
from support import assert_same, data_folder

import graphfeed as gf
from graphfeed._runtime import random
from graphfeed.topology import shared_picks
from graphfeed.topology.relation import build_relation

STARS = 4000


def draws(block, what="edges", etype=None):
    """The sorted edge ids, or sources, of each destination."""
    indptr, sources, _ = block.csc(etype)
    etype = block.to_canonical_etype(etype)
    ids = block.edges[etype].data[gf.EID]
    ids = ids if what == "edges" else block.srcnodes[etype[0]].data[gf.NID][sources]
    return [tuple(sorted(ids[a:b].tolist())) for a, b in itertools.pairwise(indptr.tolist())]


def stars(leaves):
    """Nodes from 0 to `STARS` each have their own sources, in the pattern of `leaves`."""
    centres = np.arange(STARS).repeat(len(leaves))
    return gf.Topology.from_edges(STARS + 10 * centres + np.tile(leaves, STARS), centres)


def one_batch(graph, seeds, sampler, seed=0):
    return gf.sample(graph, seeds, sampler, batch_size=10**6, seed=seed)[0]


@pytest.mark.parametrize("fanout", [1, 3, 10, 40, 1500, -1])
def test_the_kernel_takes_the_smallest_numbers_that_are_not_excluded(fanout):
    degrees, key = np.array([0, 1, 3, 4, 11, 2000, *range(12, 300)]), 0xFEDCBA9876543210
    rng = np.random.default_rng(0)
    src = np.concatenate([rng.permutation(3000)[:degree] for degree in degrees])
    relation = build_relation(
        src, np.arange(len(degrees)).repeat(degrees), 3000, len(degrees), False
    )
    numbers = random._draws(3001, key - random.STEP)[src] >> np.uint64(33)
    excluded = np.flatnonzero(rng.random(len(src)) < 0.2 * (np.arange(len(src)) < 9000))
    nodes = np.append(np.arange(len(degrees)), [5, 9])
    ends = relation.indptr[np.column_stack([nodes, nodes + 1])].astype(np.int64)
    left = [np.setdiff1d(np.arange(*each), excluded) for each in ends]
    expected = [each[np.argsort(numbers[each])[: None if fanout < 0 else fanout]] for each in left]
    spans = np.column_stack([ends[:, 0], list(map(len, left))])
    offsets = np.cumsum([0, *map(len, expected)])
    picks, entries = np.full(offsets[-1], -1), relation.entries
    entries.flags.writeable = False
    rest = excluded, np.searchsorted(excluded, ends), fanout, np.uint64(key), picks
    shared_picks.pick_smallest(entries, np.empty(0, np.uint8), spans, offsets, *rest)
    assert list(map(sorted, np.split(picks, offsets[1:-1]))) == list(map(sorted, expected))


@pytest.mark.parametrize("leaves", [[0, 1, 2, 3, 4, 5], [0, 1, 0, 2, 1, 0]], ids=["once", "again"])
@pytest.mark.parametrize("fanout", [1, 3])
def test_every_set_of_a_node_s_edges_is_equally_likely(leaves, fanout):
    *_, blocks = one_batch(stars(leaves), range(STARS), gf.LaborSampler([fanout, 2]))
    for block, count in zip(blocks, (fanout, 2), strict=True):
        sets = Counter(tuple(edge % 6 for edge in each) for each in draws(block)[:STARS])
        assert is_uniform(sets, math.comb(6, count))


def test_one_node_draws_uniformly_from_batch_to_batch():
    graph = gf.Topology.from_edges(range(5), [0] * 5)
    batches = gf.sample(graph, [0] * 600, gf.LaborSampler([2]), batch_size=1)
    assert is_uniform(Counter(draws(blocks[0])[0] for *_, blocks in batches), 10)


def test_an_edge_that_is_repeated_a_thousand_times_is_drawn_evenly():
    graph = gf.Topology.from_edges([1] * 1000 + list(range(2, 202)), [0] * 1200)
    batches = gf.sample(graph, [0] * 100, gf.LaborSampler([50]), batch_size=1)
    picks = [draws(blocks[0])[0] for *_, blocks in batches]
    assert is_uniform(Counter(edge // 100 for each in picks for edge in each), 12)
    assert max(sum(edge >= 1000 for edge in each) for each in picks) < 22


def test_destinations_edge_types_and_layers_share_the_numbers():
    rng = np.random.default_rng(0)
    edges = {
        ("a", name, "b"): (np.concatenate([rng.permutation(90) % 60 for _ in range(4)]), dst)
        for name, dst in (("r", np.arange(4).repeat(90)), ("s", np.arange(4).repeat(90)))
    }
    graph, seeds = gf.Topology.from_edges(edges), {"b": range(4)}

    def sets(**options):
        *_, blocks = one_batch(graph, seeds, gf.LaborSampler([5, 5], **options))
        return [{each for t in edges for each in draws(b, "sources", t)} for b in blocks]

    [first], [second] = sets()
    assert first == second
    [first], [second] = sets(layer_dependency=False)
    assert first != second


def test_independent_layers_draw_uniformly_for_the_nodes_that_were_reached():
    """Each leaf has the edges of its centre, so its own small number would favour its loop."""
    group, to, origin = np.unravel_index(np.arange(STARS * 12), (STARS, 4, 3))
    graph = gf.Topology.from_edges(4 * group + origin + 1, 4 * group + to)
    sampler = gf.LaborSampler([1, 1], layer_dependency=False)
    *_, [block, _] = one_batch(graph, 4 * np.arange(STARS), sampler)
    assert is_uniform(Counter(draws_ % 12 for [draws_] in draws(block)[STARS:]), 9)


def test_blocks_hold_true_edges_and_the_fan_out(world):
    seeds = {world.ntype: np.arange(15)}
    for block in one_batch(world.graph, seeds, gf.LaborSampler([2, 3]))[-1][:1]:
        assert len(set(edges := world.edges_of(block))) == len(edges)
        for etype in world.edges:
            degrees = world.graph.in_degrees(etype)[block.dstnodes[etype[2]].data[gf.NID]]
            assert block.csc(etype)[0].diff().tolist() == degrees.clamp(max=2).tolist()
    samplers = gf.LaborSampler([-1, 0, -1]), gf.NeighborSampler([-1, 0, -1])
    assert_same(*(one_batch(world.graph, seeds, sampler) for sampler in samplers))


def test_the_fan_out_is_drawn_from_the_edges_that_are_not_excluded():
    sampler = gf.LinkSampler(gf.LaborSampler([2]), exclude="self")
    *_, [block] = one_batch(stars([0, 1, 0, 2, 1]), 5 * np.arange(STARS), sampler)
    sets = Counter(tuple(edge % 5 for edge in each) for each in draws(block) if each)
    assert set(sets) == set(itertools.combinations(range(1, 5), 2))
    assert is_uniform(sets, 6)


def test_a_store_can_tell_the_two_kinds_apart():
    assert repr(gf.LaborSampler([2, 3])) == "LaborSampler([2, 3])"
    apart = gf.LaborSampler([2], layer_dependency=False)
    assert repr(apart) == "LaborSampler([2], layer_dependency=False)"


@pytest.mark.slow
def test_dask_stores_the_same_batches(tmp_path, client):
    world = World(typed=True)
    batches = gf.sample(
        world.graph, {world.ntype: range(20)}, gf.LaborSampler([2, 2]), batch_size=7
    )
    gf.write_samples(tmp_path, batches, samples_per_shard=2, executor=client)
    assert_same(list(gf.SampleStore(tmp_path)), list(batches))


def test_it_needs_far_fewer_input_nodes_on_a_dense_graph():
    data = np.load(data_folder("tolokers") / "tolokers.npz")
    graph = gf.Topology.from_edges(*data["edges"].T, add_reverse=True)

    def inputs(kind):
        batches = gf.sample(
            graph, data["train_masks"][0], kind([10, 10]), batch_size=256, shuffle=True
        )
        return sum(len(batch[0]) for batch in batches)

    assert inputs(gf.LaborSampler) <= 0.6 * inputs(gf.NeighborSampler)
