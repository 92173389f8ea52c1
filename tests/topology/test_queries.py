"""The queries that a user's sampler makes, against plain edge lists."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import World, is_uniform
from support import assert_same, topology

import graphfeed as gf

NODE = st.integers(0, 7)


def triples(arrays):
    assert [(type(each), each.dtype) for each in arrays] == [(np.ndarray, np.int64)] * 3
    return list(zip(*(each.tolist() for each in arrays), strict=True))


@given(
    st.lists(st.tuples(NODE, NODE)),
    st.lists(NODE),
    st.integers(-1, 4),
    st.booleans(),
    st.booleans(),
)
def test_queries_give_the_edges_of_the_list(pairs, nodes, fanout, replace, reverse):
    src, dst = np.array(pairs, np.int64).reshape(-1, 2).T
    whole = gf.Topology.from_edges(src, dst, 8, add_reverse=reverse)
    graph = whole.edge_subset(np.arange(len(pairs)) % 3 > 0)
    edges = [(u, v, k) for k, (u, v) in enumerate(pairs) if k % 3]
    edges = sorted(edges + [(v, u, k) for u, v, k in edges if reverse], key=lambda edge: edge[2])
    into = [[edge for edge in edges if edge[1] == node] for node in nodes]
    assert triples(graph.in_edges(nodes)) == [edge for each in into for edge in each]

    drawn = triples(
        graph.sample_neighbors(nodes, fanout, np.random.default_rng(0), replace=replace)
    )
    for own in into:
        count = len(own) if fanout < 0 else fanout if replace and own else min(fanout, len(own))
        mine, drawn = Counter(drawn[:count]), drawn[count:]
        assert mine.total() == count
        assert not (mine.keys() - set(own) if replace else mine - Counter(own))
    assert drawn == []

    chosen = list(dict.fromkeys(nodes))
    subgraph = graph.subgraph(chosen)
    ids, (u, v) = subgraph.ndata[gf.NID], subgraph.edges()
    assert ids.tolist() == chosen
    found = triples([each.numpy() for each in (ids[u], ids[v], subgraph.edata[gf.EID])])
    assert Counter(found) == Counter(e for e in edges if e[0] in chosen and e[1] in chosen)


@pytest.mark.parametrize(("replace", "outcomes"), [(False, 10), (True, 25)])
def test_draws_are_uniform_within_a_call_and_between_calls(replace, outcomes):
    graph, rng = gf.Topology.from_edges(range(5), [0] * 5), np.random.default_rng(0)
    within = graph.sample_neighbors([0] * 2000, 2, rng, replace=replace)[0].reshape(-1, 2)
    between = [graph.sample_neighbors([0], 2, rng, replace=replace)[0] for _ in range(2000)]
    for draws in (within, between):
        assert is_uniform(Counter(tuple(d if replace else sorted(d)) for d in draws), outcomes)


def test_types_and_masks():
    world = World(True)
    src, dst = world.edges[world.etype]
    ids = torch.nonzero(dst == 4).ravel()
    expected = triples([each.numpy() for each in (src[ids], dst[ids], ids)])
    mask, rng = np.arange(world.counts["post"]) == 4, np.random.default_rng(0)
    assert triples(world.graph.in_edges(mask, world.etype)) == expected != []
    assert triples(world.graph.sample_neighbors([4], -1, rng, etype=world.etype)) == expected
    subgraph = world.graph.subgraph({"user": range(12), "post": torch.arange(9, 30)})
    assert set(world.edges_of(subgraph)) == world.among(world.nodes_of(subgraph)) != set()
    assert subgraph.num_nodes("shop") == 0


def test_added_reverses_in_a_subgraph_get_their_forward_types_features():
    graph = gf.Topology.from_edges({("a", "r", "b"): ([0, 1], [1, 0])}, add_reverse=True)
    loader = gf.GraphDataLoader([graph.subgraph({"a": [1], "b": [0]})], batch_size=None)
    loader.attach_edata("w", torch.tensor([5, 7]), etype="r")
    assert [rows.tolist() for rows in next(iter(loader)).edata["w"].values()] == [[7], [7]]


def test_results_share_no_memory_with_the_arguments_or_the_graph():
    graph, nodes = topology(), np.arange(9)
    for array in (*graph.in_edges(nodes), graph.subgraph(nodes).ndata[gf.NID]):
        array[:] = 0
    assert nodes.tolist() == list(range(9))
    assert_same(graph.edges(), topology().edges())


@pytest.mark.parametrize(
    ("nodes", "words"),
    [([200], "only 200 nodes"), ([-1], "negative"), ([0.5], "integers"), ([[1]], "one dimension")],
)
def test_bad_ids_reach_no_kernel(nodes, words):
    graph, rng = topology(), np.random.default_rng(0)
    for query in (graph.in_edges, graph.subgraph, lambda n: graph.sample_neighbors(n, 1, rng)):
        with pytest.raises(gf.IdError, match=words):
            query(nodes)


def test_other_bad_arguments_are_named():
    graph, typed, rng = topology(), World(True).graph, np.random.default_rng(0)
    with pytest.raises(gf.IdError, match=r"repeat 3.*np\.unique"):
        graph.subgraph([3, 1, 3])
    with pytest.raises(ValueError, match="at least -1"):
        graph.sample_neighbors([0], -2, rng)
    with pytest.raises(TypeError, match="Generator"):
        graph.sample_neighbors([0], 2, 0)
    for query in (typed.in_edges, typed.subgraph):
        with pytest.raises(gf.GraphError, match="say which"):
            query([0])
