from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import World, agree, chances_of_draws, fits

import graphfeed as gf


def star(**edata):
    """Node 1's edges come from nodes 2 and up; node 0 has one, so they do not start at 0."""
    count = len(next(iter(edata.values())))
    edata = {name: np.concatenate([values, values[:1]]) for name, values in edata.items()}
    return gf.Topology.from_edges([*range(2, count + 2), 0], [1] * count + [0], edata=edata)


def draws(graph, sampler, repeats=8000, **fields):
    seeds = gf.Seeds(nodes=[1] * repeats, **{k: np.repeat(v, repeats) for k, v in fields.items()})
    counts = Counter()
    for _, outputs, [block] in gf.sample(graph, seeds, sampler, batch_size=1000):
        counts.update(
            tuple(sorted(row)) for row in block.edata[gf.EID].view(len(outputs), -1).tolist()
        )
    return counts


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize(
    "weights", [[1, 2, 0, 3, 4], [1e12, 1, 2, 3], [1e150, 1e100, 1e-9, 3e-9, 2e-9]]
)
def test_each_draw_is_in_proportion_to_the_weights_left(weights, replace):
    counts = draws(star(w=weights), gf.NeighborSampler([3], weights="w", replace=replace))
    chances = chances_of_draws(dict(enumerate(weights)), 3, replace)
    assert fits(counts, {outcome: p for outcome, p in chances.items() if p > 1e-4})


def test_a_large_weighted_fanout_matches_an_exponential_race():
    weights = np.arange(1.0, 41.0)
    counts = draws(star(w=weights), gf.NeighborSampler([39], weights="w"))
    left_out = Counter({780 - sum(outcome): n for outcome, n in counts.items()})
    race = np.random.default_rng(0).exponential(size=(8000, 40)) / weights
    assert agree(left_out, Counter(race.argmax(1).tolist()))


def test_the_edges_of_a_hub_are_equally_likely():
    counts = draws(star(w=np.ones(1500)), gf.NeighborSampler([100]), 1000)
    assert all(len(set(outcome)) == 100 for outcome in counts)
    edges = Counter(edge for outcome in counts for edge in outcome)
    assert fits(edges, dict.fromkeys(range(1500), 1 / 1500))


@pytest.mark.interop
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("weights", [None, "w"])
def test_draws_are_distributed_as_in_dgl(dgl, weights, replace):
    graph = dgl.graph((torch.arange(2, 7), torch.ones(5, dtype=torch.int64)))
    graph.edata["w"] = torch.tensor([1.0, 2, 0, 3, 8])
    theirs = dgl.sampling.sample_neighbors(graph, [1] * 8000, 2, prob=weights, replace=replace)
    theirs = Counter(tuple(sorted(row)) for row in theirs.edata[dgl.EID].view(-1, 2).tolist())
    sampler = gf.NeighborSampler([2], weights=weights, replace=replace)
    assert agree(draws(gf.Topology.from_dgl(graph, edata="w"), sampler), theirs)


@pytest.mark.parametrize("weights", [None, "w"])
def test_draws_before_a_time_are_fair(weights):
    graph = star(t=[5, 9, 1, 7, 3, 2], w=[1, 9, 2, 9, 3, 4])
    counts = draws(graph, gf.NeighborSampler([2], time="t", weights=weights), time=7)
    left = {0: 1, 2: 2, 4: 3, 5: 4} if weights else dict.fromkeys([0, 2, 4, 5], 1)
    assert fits(counts, chances_of_draws(left, 2, False))


def test_last_takes_the_latest_edges_before_the_seed():
    sampler = gf.NeighborSampler([2], time="t", strategy="last")
    graph = star(t=[5, 9, 1, 7, 5, 5])
    assert [list(draws(graph, sampler, 1, time=t)) for t in (1, 2, 7, 99)] == [
        [()],
        [(2,)],
        [(4, 5)],
        [(1, 3)],
    ]


@pytest.mark.parametrize(
    ("times", "seed", "earlier"),
    [
        (np.array([2**60, 2**60 + 1, 2**60 + 2]), 2**60 + 2, 2),
        (np.array([1, 2, 3], np.int8), 2.5, 2),
        (np.array([1, 2, 3], np.uint8), 1000, 3),
        (np.array([1, 2, 3]), np.inf, 3),
        (np.array([1, 2, 3]), np.float32(3), 2),
        (np.array([1, 1_700_000_070, 1_700_000_080]), np.float32(1_700_000_070), 1),  # it rounds up
        (np.array([1, 2**60 + 200]), float(2**60 + 200), 1),
        (np.array([0.05, 0.1]), np.float32(0.1), 1),
        (np.array([1, 2, 3]), -np.inf, 0),
        (np.array([0.5, 0.7, 0.9], np.float32), 0.7, 1),  # 0.7 rounds down in float32
        (np.array([0.5, 0.75, 2], np.float16), 0.8, 2),
        (np.array([1289241911.72836, 1289241911.72837]), 1289241911.72837, 1),
        (np.array(["2020-01-01", "2020-01-03"], "M8[D]"), np.datetime64("2020-01-01T00:00:01"), 1),
    ],
)
def test_times_of_any_type_compare_exactly(times, seed, earlier):
    counts = draws(star(t=times), gf.NeighborSampler([-1], time="t"), 1, time=seed)
    assert list(counts) == [tuple(range(earlier))]


WORLDS = [World(False), World(True)]


@given(
    world=st.sampled_from(WORLDS),
    hops=st.booleans(),
    fanout=st.sampled_from([-1, 2]),
    rules=st.sampled_from([{}, {"strategy": "last"}, {"replace": True}, {"weights": "t"}]),
    seeds=st.lists(st.tuples(st.integers(0, 9), st.integers(0, 45)), min_size=1, max_size=5),
)
def test_no_tree_holds_an_edge_from_its_seeds_future(world, hops, fanout, rules, seeds):
    nodes, times = zip(*seeds, strict=True)
    sampler = (gf.HopSampler if hops else gf.NeighborSampler)([fanout] * 2, time="t", **rules)
    given = gf.Seeds(nodes=nodes, time=times, type=world.ntype)
    sample = gf.sample(world.graph, given, sampler, batch_size=5)[0]
    blocks = sample.to_blocks() if hops else sample[2]
    assert blocks[-1].dstnodes[world.ntype].data["batch"].tolist() == list(range(len(seeds)))
    trees = [set() for _ in seeds]
    for block in blocks:
        world.edges_of(block)
        for etype in world.edges:
            (u, v), ids = block.edges(etype=etype), block.edges[etype].data[gf.EID]
            owners = block.dstnodes[etype[2]].data["batch"][v].tolist()
            assert block.srcnodes[etype[0]].data["batch"][u].tolist() == owners
            for tree, edge in zip(owners, ids.tolist(), strict=True):
                trees[tree].add((etype, edge))
    for tree, (node, time) in zip(trees, seeds, strict=True):
        least = "weights" in rules

        def allowed(etype, edge, least=least, time=time):
            return least <= world.times[etype][edge] < time

        whole = set().union(*world.hops([(world.ntype, node)], 2, allowed)[1])
        assert tree == whole if fanout < 0 else tree <= whole
        assert bool(tree) == bool(whole)


def test_a_type_without_times_is_always_there():
    world = WORLDS[1]
    graph = gf.Topology.from_edges(world.edges, edata={"t": {"by": np.full(120, 9)}})
    seeds = gf.Seeds(nodes={"user": range(30)}, time={"user": np.zeros(30)})
    with pytest.warns(gf.GraphfeedWarning, match="follows"):
        [block] = gf.sample(graph, seeds, gf.NeighborSampler([-1], time="t"), batch_size=30)[0][2]
    assert (block.num_edges("by"), block.num_edges("follows")) == (0, 120)


@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf])
def test_a_bad_weight_is_named(bad):
    with pytest.raises(gf.GraphError, match=f"edge 1 has {bad} as its 'w'"):
        draws(star(w=[1, bad]), gf.NeighborSampler([1], weights="w"))


def test_bad_times_and_rules_are_refused():
    graph, timed = star(t=[1.0, 2.0]), gf.NeighborSampler([1], time="t")
    with pytest.raises(gf.GraphError, match="edge 1 has nan"):
        draws(star(t=[1, np.nan]), timed, time=1)
    with pytest.raises(gf.GraphError, match="NaN, at position 0"):
        draws(graph, timed, time=np.nan)
    with pytest.raises(gf.GraphError, match="NaT"):
        draws(graph, timed, time=np.datetime64("NaT", "s"))
    with pytest.raises(gf.GraphError, match="cannot be compared with float64"):
        draws(graph, timed, time=np.datetime64("2020-01-01"))
    with pytest.raises(ValueError, match="needs a time for each seed"):
        draws(graph, timed)
    with pytest.raises(ValueError, match="draw from their future"):
        draws(graph, gf.NeighborSampler([1]), time=1)
    with pytest.raises(gf.GraphError, match="time='when' is not among the topology's edata"):
        draws(graph, gf.NeighborSampler([1], time="when"), time=1)
    for rules in ({}, {"time": "t", "replace": True}, {"time": "t", "weights": "t"}):
        with pytest.raises(ValueError, match="strategy='last' needs"):
            gf.HopSampler([1], strategy="last", **rules)
    with pytest.raises(TypeError, match="not the data"):
        gf.HopSampler([1], weights=np.ones(3))
