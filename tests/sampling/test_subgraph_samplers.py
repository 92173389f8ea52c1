import sys
from collections import Counter

import numpy as np
import pytest
import torch
from reference import agree, fits
from support import assert_same, need

import graphfeed as gf

SEEDS = torch.tensor([7, 3, 20, 11])
WALKED = torch.tensor([[0, 0, 0, 1, 1, 2, 4], [1, 2, 3, 0, 4, 4, 2]])  # node 3 is a dead end


def test_shadow_is_the_subgraph_on_the_nodes_that_blocks_reach(world):
    seeds = gf.Seeds(nodes=SEEDS, type=world.ntype)
    shadow, blocks = (
        gf.sample(world.graph, seeds, kind([1, 3]), batch_size=4)[0]
        for kind in (gf.ShaDowKHopSampler, gf.NeighborSampler)
    )
    assert_same(shadow[:2], blocks[:2])
    assert_same(shadow[2].ndata[gf.NID], shadow[0])
    assert sorted(world.edges_of(shadow[2])) == sorted(world.among(set(world.nodes_of(shadow[2]))))


@pytest.mark.interop
def test_shadow_at_full_fanout_is_that_of_dgl(dgl, world):
    seeds = {world.ntype: SEEDS} if world.typed else SEEDS
    theirs = dgl.dataloading.ShaDowKHopSampler([-1, -1]).sample(world.to_dgl(dgl), seeds)[2]
    ours = gf.sample(world.graph, seeds, gf.ShaDowKHopSampler([-1, -1]), batch_size=4, format="dgl")
    for part in (world.nodes_of, world.edges_of):
        assert sorted(part(ours[0][2])) == sorted(part(theirs))


def test_a_dense_subgraph_of_a_large_graph_is_whole():
    nodes = np.arange(30) * 3001
    graph = gf.Topology.from_edges(nodes.repeat(30), np.tile(nodes, 30))
    subgraph = gf.sample(graph, nodes[:20], gf.SAINTSampler(0), batch_size=20)[0]
    assert sorted(subgraph.edata[gf.EID].tolist()) == [
        30 * u + v for u in range(20) for v in range(20)
    ]


def test_saint_gives_the_subgraph_on_its_walks(world):
    seeds = gf.Seeds(nodes=[7, 3, 7, 20], type=world.ntype)
    subgraph = gf.sample(world.graph, seeds, gf.SAINTSampler(3), batch_size=4)[0]
    nodes = world.nodes_of(subgraph)
    assert subgraph.nodes[world.ntype].data[gf.NID][:3].tolist() == [7, 3, 20]
    assert world.own(subgraph.attrs["seed_index"], world.ntype).tolist() == [0, 1, 0, 2]
    assert 4 < len(nodes) == len(set(nodes)) <= 15
    assert sorted(world.edges_of(subgraph)) == sorted(world.among(set(nodes)))
    reached = {(world.ntype, n) for n in (7, 3, 20)}
    for _ in range(3):
        reached |= {e[3] for e in world.triples if e[2] in reached and e[3] in nodes}
    assert reached == set(nodes)


def walks(graph, seeds):
    batches = gf.sample(graph, seeds, gf.SAINTSampler(2), batch_size=1)
    return Counter(frozenset(subgraph.edata[gf.EID].tolist()) for subgraph in batches)


def test_each_step_follows_an_outgoing_edge_uniformly():
    chances = {(0, 3): 1 / 6, (0, 3, 4): 1 / 6, (1, 5, 6): 1 / 3, (2,): 1 / 3}
    counts = walks(gf.Topology.from_edges(*WALKED), [0] * 1500)
    assert fits(counts, {frozenset(edges): chance for edges, chance in chances.items()})


@pytest.mark.slow
@pytest.mark.interop
def test_walks_are_distributed_as_in_dgl(dgl):
    graph = dgl.graph(tuple(WALKED))
    sampler = dgl.dataloading.SAINTSampler("walk", (1, 2))
    theirs = Counter(
        frozenset(sampler.sample(graph, 0).edata[dgl.EID].tolist()) for _ in range(1500)
    )
    assert agree(walks(gf.Topology.from_dgl(graph), torch.randint(5, (1500,))), theirs)


def test_cluster_batches_are_the_subgraphs_of_their_parts(world):
    need("pymetis")
    sampler, seen = gf.ClusterGCNSampler(6), []
    parts = sampler.partition(world.graph)
    for subgraph in gf.sample(world.graph, range(6), sampler, batch_size=2, shuffle=True):
        nodes = world.nodes_of(subgraph)
        chosen = {int(world.own(parts, ntype)[node]) for ntype, node in nodes}
        assert chosen == set(subgraph.attrs["input_id"].tolist())
        assert sorted(world.edges_of(subgraph)) == sorted(world.among(set(nodes)))
        seen += nodes
    assert sorted(seen) == sorted((t, n) for t, count in world.counts.items() for n in range(count))


def test_clusters_are_those_that_dgl_finds(tmp_path, dgl):
    need("pymetis")
    members = torch.randperm(80).view(4, 20)
    edges = torch.cat(
        [torch.cartesian_prod(each, each) for each in members] + [members[:, 0].view(2, 2)]
    )
    graph = dgl.graph(tuple(edges.T))
    theirs = dgl.dataloading.ClusterGCNSampler(graph, 4, str(tmp_path / "parts"))
    theirs = [theirs.sample(graph, torch.tensor([part])) for part in range(4)]
    ours = gf.sample(gf.Topology.from_dgl(graph), range(4), gf.ClusterGCNSampler(4), batch_size=1)
    found = [{frozenset(g.edata[gf.EID].tolist()) for g in each} for each in (ours, theirs)]
    assert found[0] == found[1]


def test_bad_cluster_arguments_are_refused(monkeypatch):
    graph = gf.Topology.from_edges(*WALKED)
    with pytest.raises(gf.IdError, match="only 2 parts"):
        gf.sample(graph, [2], gf.ClusterGCNSampler(2), batch_size=1)
    with pytest.raises(gf.GraphError, match="5 nodes cannot be split into 6"):
        gf.sample(graph, [0], gf.ClusterGCNSampler(6), batch_size=1)
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(ModuleNotFoundError, match=r"graphfeed\[cluster\]"):
        gf.sample(graph, [0], gf.ClusterGCNSampler(2), batch_size=1)
