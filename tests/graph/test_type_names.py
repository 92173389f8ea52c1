"""An edge type goes by its relation, or by its ends, wherever only one does."""

import pytest
import torch
from support import BY, COUNTS, FOLLOWS, LIKES_POST, assert_same, typed_edges

import graphfeed as gf

ENDS = LIKES_POST[::2]


def test_a_graph_takes_a_pair_of_ends():
    graph = gf.Graph(typed_edges(), COUNTS)
    graph.edata[gf.EID] = {ENDS: torch.arange(120)}
    assert graph.to_canonical_etype(ENDS) == LIKES_POST
    assert graph[ENDS].canonical_etypes == [LIKES_POST]
    assert_same(graph.edges(etype=ENDS[::-1]), graph.edges(etype=BY))
    for sample in (graph, gf.mark(graph, edata={ENDS: ["w"]})):
        loader = gf.GraphDataLoader([sample], batch_size=None)
        loader.attach_edata("w", torch.arange(120) * 2, ENDS)
        assert_same(next(iter(loader)).edata["w"], {LIKES_POST: torch.arange(120) * 2})


def test_seeds_take_a_pair_of_ends():
    graph = gf.Topology.from_edges(typed_edges(), num_nodes=COUNTS)

    def first(seeds):
        return gf.sample(graph, seeds, gf.LinkSampler(gf.HopSampler([2])), batch_size=2)[0]

    expected = first({LIKES_POST: [3, 4]})
    for seeds in ({ENDS: [3, 4]}, (ENDS, [3, 4]), gf.Seeds(edges=[3, 4], type=ENDS)):
        assert_same(first(seeds), expected)


def test_ends_that_two_types_share_are_ambiguous():
    edges = dict.fromkeys([FOLLOWS, ("user", "blocks", "user")], ([0], [1]))
    for graph in (gf.Graph(edges), gf.Topology.from_edges(edges)):
        with pytest.raises(gf.GraphError, match=r"ends \('user', 'user'\) is ambiguous.*'blocks'"):
            graph.num_edges(("user", "user"))
