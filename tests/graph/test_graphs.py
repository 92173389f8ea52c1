import copy
import pickle

import numpy as np
import pytest
import torch
from support import BY, COUNTS, LIKES_POST, LIKES_SHOP, assert_same, random_edges, typed_edges

import graphfeed as gf


@pytest.mark.parametrize("wrap", [tuple, np.array, torch.tensor])
def test_edges_may_be_lists_arrays_or_tensors(wrap):
    graph = gf.Graph(wrap([[0, 1, 3], [1, 2, 0]]), 5)
    assert (graph.num_nodes(), graph.num_edges()) == (5, 3)
    assert graph.edge_index.tolist() == [[0, 1, 3], [1, 2, 0]]
    assert [ends.tolist() for ends in graph.edges()] == [[0, 1, 3], [1, 2, 0]]
    assert graph.batch_num_nodes().tolist() == [5]


def test_a_graph_may_have_no_edges_and_keeps_int32():
    assert gf.Graph(([], []), 3).edge_index.shape == (2, 0)
    assert gf.Graph(random_edges().int()).idtype == torch.int32


@pytest.mark.parametrize(
    ("edges", "nodes", "words"),
    [
        (([0, 5], [0, 1]), 5, "include 5, but there are only 5 nodes"),
        (([0, 1], [-1, 1]), 5, "negative"),
        (([0.5], [1.0]), 5, "must be integers"),
        (([0, 1], [1]), 5, "2 sources but 1 destinations"),
        (np.zeros((3, 2), int), 5, r"shape \(2, E\)"),
        ({"likes": ([0], [0])}, 5, "three strings"),
        ({LIKES_POST: ([0], [0])}, 5, "dict by type"),
        ({LIKES_POST: ([0], [0])}, {"user": 1}, "no count for the node type 'post'"),
    ],
)
def test_malformed_edges_are_refused(edges, nodes, words):
    with pytest.raises(gf.GraphfeedError, match=words):
        gf.Graph(edges, nodes)


def test_a_block_needs_its_destinations_among_its_sources():
    with pytest.raises(gf.GraphError, match="3 destinations and 2 sources"):
        gf.Block(([0], [0]), 2, 3)


def test_a_column_needs_one_row_per_node():
    with pytest.raises(gf.GraphError, match="needs 2 rows"):
        gf.Graph(([0], [1])).ndata["x"] = torch.zeros(3)


def test_typed_access_is_spelled_as_in_dgl():
    graph = gf.Graph(typed_edges(), COUNTS)
    graph.nodes["shop"].data["x"] = torch.ones(7)
    graph.ndata["x"] = {"user": torch.zeros(30)}
    graph.edges["by"].data["w"] = torch.ones(120)
    assert set(graph.ndata["x"]) == {"shop", "user"}
    assert list(graph.edata["w"]) == [BY]
    assert (graph.num_nodes(), graph.num_nodes("post"), graph.num_edges("by")) == (87, 50, 120)
    assert_same(graph.edges(etype=LIKES_SHOP), typed_edges()[LIKES_SHOP])
    assert_same(graph["by"].edge_index, graph.edge_index[BY])
    with pytest.raises(gf.GraphError, match=r"ambiguous.*'post'.*'shop'"):
        graph.num_edges("likes")
    with pytest.raises(gf.GraphError, match="say which edge type"):
        graph.edges()
    with pytest.raises(gf.GraphError, match="dict by node type"):
        graph.ndata["y"] = torch.ones(7)


def test_csc_lists_each_destinations_edges():
    src, dst = edges = random_edges(20, 100)
    indptr, indices, positions = gf.Block(edges, 25, 22).csc()
    assert len(indptr) == 23
    for node in range(22):
        mine = slice(indptr[node], indptr[node + 1])
        assert positions[mine].tolist() == (dst == node).nonzero()[:, 0].tolist()
        assert indices[mine].tolist() == src[dst == node].tolist()


def test_copies_and_moves_leave_the_original_alone():
    graph = gf.Graph(([0], [1]))
    graph.ndata["x"], graph.attrs["y"] = torch.ones(2), {"z": torch.ones(1)}
    copy.copy(graph).ndata["other"] = torch.ones(2)
    moved = graph.to("meta")
    assert (moved.device.type, moved.ndata["x"].is_meta) == ("meta", True)
    assert moved.attrs["y"]["z"].is_meta
    assert list(graph.ndata) == ["x"]
    assert graph.ndata["x"].is_cpu
    assert_same(pickle.loads(pickle.dumps(graph)), graph)


def hop_graph():
    graph = gf.Graph(([1, 2, 3, 0], [0, 0, 1, 2]), 4)
    graph.ndata[gf.NID] = torch.tensor([9, 8, 7, 6])
    graph.attrs.update(num_sampled_nodes=[1, 2, 1], num_sampled_edges=[2, 2])
    return graph


def test_a_graph_in_hop_order_gives_blocks():
    outer, inner = hop_graph().to_blocks()
    assert (outer.num_src_nodes(), outer.num_dst_nodes(), outer.num_edges()) == (4, 3, 4)
    assert inner.edge_index.tolist() == [[1, 2], [0, 0]]
    assert (inner.srcdata[gf.NID].tolist(), inner.dstdata[gf.NID].tolist()) == ([9, 8, 7], [9])


def test_only_a_graph_in_hop_order_gives_blocks():
    with pytest.raises(gf.GraphError, match="hop order"):
        gf.Graph(([0], [1])).to_blocks()
    graph = hop_graph()
    graph.attrs["num_sampled_edges"] = [3, 1]
    with pytest.raises(gf.GraphError, match="not in hop order"):
        graph.to_blocks()
