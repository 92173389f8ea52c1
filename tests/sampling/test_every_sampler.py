"""What holds for all samplers: the same batches anywhere, and no crash on odd input."""

import hashlib
import threading

import numpy as np
import pytest
from reference import World
from support import assert_same, eventually, need, plain, run_script

import graphfeed as gf
from graphfeed._runtime import parallel

SAMPLERS = {
    "neighbor": gf.NeighborSampler([2, 3]),
    "weights": gf.NeighborSampler([2, 3], weights="t"),
    "replace": gf.NeighborSampler([2, 3], replace=True, disjoint=True),
    "hops": gf.HopSampler([3, 2]),
    "links": gf.LinkSampler(gf.NeighborSampler([2, 2]), 2, "self"),
    "timed links": gf.LinkSampler(gf.HopSampler([2, 2], time="t"), gf.Negatives(2, "both")),
    "shadow": gf.ShaDowKHopSampler([2, 2]),
    "saint": gf.SAINTSampler(3),
    "labor": gf.LaborSampler([2, 3]),
    "labor links": gf.LinkSampler(gf.LaborSampler([2, 2], layer_dependency=False), 2, "self"),
}

# These must never change: users reproduce stored samples from their seeds.
GOLDEN = {
    "neighbor": "0ae78e34b097",
    "weights": "e45f63ad766b",
    "replace": "d92ce5f0b36e",
    "hops": "48194775c5d6",
    "links": "6fdbf5ac7949",
    "timed links": "82cba6e8bf1f",
    "shadow": "3b3681bf0324",
    "saint": "92df2928ba3f",
    "labor": "a89563e3f523",
    "labor links": "bd607cceeb62",
}


def batches_of(name, world):
    seeds = {world.etype if "links" in name else world.ntype: np.arange(20)}
    return gf.sample(world.graph, seeds, SAMPLERS[name], batch_size=3, shuffle=True, seed=7)


def digests():
    worlds = [World(False), World(True)]
    for world in worlds:  # NumPy's generators may change, so this graph comes from arithmetic
        for etype, (src, _) in world.edges.items():
            numbers = np.arange(len(src))
            ends = (
                numbers**2 // 7 % world.counts[etype[0]],
                numbers * 5 % 23 % world.counts[etype[2]],
            )
            world.edges[etype], world.times[etype] = ends, numbers * 11 % 40
        world.graph = gf.Topology.from_edges(world.edges, world.counts, edata={"t": world.times})
    samples = {name: [list(batches_of(name, w).epoch(2)) for w in worlds] for name in SAMPLERS}
    return {k: hashlib.sha256(repr(plain(v)).encode()).hexdigest()[:12] for k, v in samples.items()}


def test_batches_are_pinned():
    assert digests() == GOLDEN


@pytest.mark.slow
def test_another_process_and_hash_seed_give_the_same_batches(tmp_path):
    script = "from sampling.test_every_sampler import digests; print(digests())"
    printed = run_script(tmp_path, script, PYTHONHASHSEED="123", GRAPHFEED_THREADS="1")
    assert printed.strip() == str(digests())


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLERS)
def test_threads_and_stores_give_the_same_batches(tmp_path, monkeypatch, world, name):
    monkeypatch.setattr(parallel, "WORTH_THREADS", 0)
    monkeypatch.setenv("GRAPHFEED_THREADS", "5")
    batches = batches_of(name, world)
    expected = [batches.epoch(1)[index] for index in range(7)]
    assert_same(list(batches.epoch(1)), expected)
    gf.write_samples(tmp_path, batches, epochs=2)
    assert_same(list(gf.SampleStore(tmp_path).epoch(1)), expected)


def test_threads_end_with_the_loop_and_errors_keep_their_place(monkeypatch):
    monkeypatch.setattr(parallel, "WORTH_THREADS", 0)
    monkeypatch.setenv("GRAPHFEED_THREADS", "3")
    before = threading.active_count()
    for number in parallel.map_ahead(abs, range(10**12)):
        if number == 5:
            assert threading.active_count() == before + 3
            break
    eventually(lambda: threading.active_count() == before)
    results = parallel.map_ahead(lambda x: 6 // x, [6, 3, 2, 0, 1])
    assert [next(results) for _ in range(3)] == [1, 2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize("name", [*SAMPLERS, "cluster"])
def test_a_graph_without_edges_gives_its_seeds(name):
    graph = gf.Topology.from_edges([], [], num_nodes=4, edata={"t": []})
    seeds, sampler = [1, 1], SAMPLERS.get(name) or (need("pymetis") and gf.ClusterGCNSampler(4))
    if "links" in name:
        seeds = gf.Seeds(pairs=(seeds, seeds), time=[0, 0] if "timed" in name else None)
    [sample] = gf.sample(graph, seeds, sampler, batch_size=2)
    last = sample[-1] if isinstance(sample, tuple) else sample
    for graph in last if isinstance(last, list) else [last]:
        assert graph.num_edges() == 0
        assert 1 in (graph.srcdata if graph.is_block else graph.ndata)[gf.NID]


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_graph_without_nodes_has_no_batches_and_refuses_seeds(tmp_path, name):
    graph = gf.Topology.from_edges([], [], edata={"t": []})
    gf.write_samples(tmp_path, gf.sample(graph, [], SAMPLERS[name], batch_size=2))
    assert len(gf.SampleStore(tmp_path)) == 0
    for seed in (0, -1):
        with pytest.raises(gf.IdError, match=f"include {seed}"):
            gf.sample(graph, [seed], SAMPLERS[name], batch_size=2)


@pytest.mark.parametrize("name", ["hops", "shadow"])
def test_a_repeated_seed_gets_a_row_and_neighbours_of_its_own(world, name):
    sampler = type(SAMPLERS[name])([-1])
    sample = gf.sample(world.graph, {world.ntype: [4, 4]}, sampler, batch_size=2)[0]
    graph = sample if name == "hops" else sample[2]
    world.edges_of(graph)
    assert graph.nodes[world.ntype].data[gf.NID][:2].tolist() == [4, 4]
    degree = int(world.graph.in_degrees(world.etype)[4])
    assert graph.csc(world.etype)[0][:3].tolist() == [0, degree, 2 * degree] != [0, 0, 0]


@pytest.mark.parametrize("name", SAMPLERS)
def test_changing_a_batch_or_the_seeds_changes_no_later_batch(world, name):
    ids = np.arange(6)
    batches = gf.sample(
        world.graph,
        {world.etype if "links" in name else world.ntype: ids},
        SAMPLERS[name],
        batch_size=6,
    )
    sample, expected = batches[0], plain(batches[0])
    ids[:] = 10**9
    for part in sample if isinstance(sample, tuple) else [sample]:
        for graph in part if isinstance(part, list) else [part]:
            if hasattr(graph, "frames"):
                graph.apply(lambda tensor: tensor.fill_(99))
    assert plain(batches[0]) == expected
