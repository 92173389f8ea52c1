import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import is_uniform
from support import (
    BY,
    COUNTS,
    FOLLOWS,
    LIKES_POST,
    LIKES_SHOP,
    NODES,
    assert_same,
    plain,
    random_edges,
    sampled,
    topology,
    typed_edges,
)

import graphfeed as gf
from graphfeed._runtime.random import derive, permutation


def check_blocks(blocks, edges, fanouts, replace=False):
    """Hold blocks against the edge lists that they were drawn from."""
    for layer, (block, fanout) in enumerate(zip(blocks, fanouts, strict=True)):
        for ntype in block.srctypes:
            src_ids, dst_ids = (
                block.srcnodes[ntype].data[gf.NID],
                block.dstnodes[ntype].data[gf.NID],
            )
            assert_same(src_ids[: len(dst_ids)], dst_ids)
            new = src_ids[len(dst_ids) :].tolist()
            assert len(set(new) - set(dst_ids.tolist())) == len(new)
            if layer:
                assert_same(blocks[layer - 1].dstnodes[ntype].data[gf.NID], src_ids)
        for etype, (src, dst) in edges.items():
            u, v = block.edges(etype=etype)
            eids = block.edges[etype].data[gf.EID]
            targets = block.dstnodes[etype[2]].data[gf.NID]
            assert_same(block.srcnodes[etype[0]].data[gf.NID][u], src[eids])
            assert_same(targets[v], dst[eids])
            assert (
                block.csc(etype)[0].diff().tolist() == v.bincount(minlength=len(targets)).tolist()
            )
            most = fanout[etype] if isinstance(fanout, dict) else fanout
            for local, node in enumerate(targets.tolist()):
                degree, mine = int((dst == node).sum()), eids[v == local].tolist()
                if replace and most >= 0:
                    assert len(mine) == (most if degree else 0)
                else:
                    assert len(set(mine)) == len(mine) == min(degree, most % 10**9)


@given(
    nodes=st.sampled_from([1, 12, 60, 50_000]),
    edges=st.integers(0, 400),
    fanouts=st.lists(st.sampled_from([-1, 0, 1, 3, 40]), min_size=1, max_size=3),
    replace=st.booleans(),
    seeds=st.lists(st.integers(0, 11), min_size=1, max_size=6),
)
def test_blocks_hold_the_right_number_of_true_edges(nodes, edges, fanouts, replace, seeds):
    spread = max(1, nodes // 12)  # a large graph is numbered through the hash table
    src, dst = random_edges(min(nodes, 12), edges) * spread
    seeds = [seed * spread % nodes for seed in seeds]
    graph = gf.Topology.from_edges(src, dst, num_nodes=nodes)
    sampler = gf.NeighborSampler(fanouts, replace=replace)
    inputs, outputs, blocks = gf.sample(graph, seeds, sampler, batch_size=6)[0]
    assert outputs.tolist() == seeds
    assert_same(inputs, blocks[0].srcdata[gf.NID])
    check_blocks(blocks, {("_N", "_E", "_N"): (src, dst)}, fanouts, replace)


def test_heterogeneous_graphs_with_fanouts_by_type():
    fanouts = [2, {LIKES_POST: 3, LIKES_SHOP: 1, BY: -1, FOLLOWS: 0}]
    graph = gf.Topology.from_edges(typed_edges(), num_nodes=COUNTS)
    seeds = {"post": torch.arange(10, 20), "user": np.arange(30) < 3}
    seen = {"post": [], "user": []}
    for inputs, outputs, blocks in gf.sample(
        graph, seeds, gf.NeighborSampler(fanouts), batch_size=5, shuffle=True
    ):
        assert (set(inputs), set(outputs)) == (set(COUNTS), {"post", "user"})
        check_blocks(blocks, typed_edges(), fanouts)
        assert_same(blocks[-1].dstdata["input_id"]["post"] + 10, outputs["post"])
        for ntype, ids in outputs.items():
            seen[ntype] += ids.tolist()
    assert (sorted(seen["post"]), sorted(seen["user"])) == (list(range(10, 20)), [0, 1, 2])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("degree", "fanout", "replace"),
    [(6, 3, False), (30, 28, False), (4, 3, True), (1100, 1099, False)],
)
def test_every_choice_of_neighbours_is_equally_likely(degree, fanout, replace):
    graph = gf.Topology.from_edges(np.arange(1, degree + 1), np.zeros(degree, int))
    sampler = gf.NeighborSampler([fanout], replace=replace)
    counts = Counter()
    for _, _, [block] in gf.sample(graph, np.zeros(20_000, int), sampler, batch_size=500):
        draws = block.edata[gf.EID].view(-1, fanout).tolist()
        counts.update(tuple(draw if replace else sorted(draw)) for draw in draws)
    assert is_uniform(counts, degree**fanout if replace else math.comb(degree, fanout))


def test_every_order_of_seeds_is_equally_likely():
    counts = Counter(tuple(permutation(4, derive(0, epoch))) for epoch in range(4000))
    assert is_uniform(counts, 24)


def test_a_batch_depends_only_on_seed_epoch_and_index():
    first, second = sampled(shuffle=True, seed=3), sampled(shuffle=True, seed=3)
    places = list(itertools.product(range(3), range(5)))
    forward = [plain(first.epoch(e)[i]) for e, i in places]
    assert [plain(second.epoch(e)[i]) for e, i in reversed(places)] == forward[::-1]
    assert len(set(map(repr, forward))) == len(places)
    assert plain(first[2]) == forward[2] != plain(sampled(shuffle=True, seed=4)[2])
    assert first.num_epochs is None


def test_the_generator_is_pinned():
    # These must never change: users reproduce stored samples from their seeds.
    assert derive(0) == 0x48218226FF3CD4BF
    graph = gf.Topology.from_edges(np.arange(100), np.arange(100) % 4)
    batches = gf.sample(graph, [0, 1, 2, 3], gf.NeighborSampler([2]), batch_size=2, shuffle=True)
    assert batches.epoch(1)[1][0].tolist() == [1, 2, 37, 13, 86, 38]


def test_lengths_and_indices():
    assert (len(sampled(41)), len(sampled(41, drop_last=True)), len(sampled(0))) == (6, 5, 0)
    assert sampled(41)[-1][1].tolist() == [40]
    with pytest.raises(IndexError, match="no sample 6"):
        sampled(41)[6]


@pytest.mark.parametrize(
    ("seeds", "words"),
    [
        ([0, NODES], "include 200, but there are only 200"),
        ([-1], "negative"),
        ([0.5], "integers"),
        ([[0, 1]], "one dimension"),
        ([True, False], "mask of shape"),
        ({"paper": [0]}, "no node type 'paper'"),
    ],
)
def test_bad_seeds_are_refused(seeds, words):
    with pytest.raises(gf.GraphfeedError, match=words):
        gf.sample(topology(), seeds, gf.NeighborSampler([2]), batch_size=2)


def test_bad_graphs_and_samplers_are_refused():
    with pytest.raises(gf.IdError, match=r"destinations.*include 9"):
        gf.Topology.from_edges([0], [9], num_nodes=5)
    for fanouts in ([], 5, [-2], [1.5], [2**40]):
        with pytest.raises((TypeError, ValueError), match="fan"):
            gf.NeighborSampler(fanouts)
    typed = gf.Topology.from_edges(typed_edges())
    with pytest.raises(gf.GraphError, match="leave out"):
        gf.sample(typed, {"user": [0]}, gf.NeighborSampler([{"by": 1}]), batch_size=1)
    with pytest.raises(gf.GraphError, match="say which node type"):
        gf.sample(typed, [0], gf.NeighborSampler([1]), batch_size=1)
    with pytest.raises(gf.SampleError, match=r"HopSampler.*Block\.edge_index"):
        sampled(format="pyg")
