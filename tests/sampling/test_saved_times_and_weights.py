"""A saved topology's times and weights are arranged in files, and give the same samples."""

import tracemalloc

import numpy as np
import pytest
from support import assert_same

import graphfeed as gf
from graphfeed.topology import node_ranges

NODES, EDGES = 20_000, 1_000_000
RULES = [
    {"time": "t"},
    {"time": "t", "strategy": "last"},
    {"weights": "w"},
    {"time": "t", "weights": "w"},
    {"time": "born", "weights": "size"},
]


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("saved")
    src, dst = rng.integers(NODES, size=(2, EDGES))
    dst[:30_000] = 5
    edata = {"t": rng.integers(99, size=EDGES, dtype=np.int32), "w": rng.integers(3, size=EDGES)}
    ndata = {"born": rng.random(NODES) * 99, "size": rng.random(NODES, np.float32)}
    graph = gf.Topology.from_edges(
        src,
        dst,
        NODES + 9,
        edata=edata,
        ndata={n: np.resize(v, NODES + 9) for n, v in ndata.items()},
    )
    graph.save(folder)
    return graph, folder


def first_batch(graph, rules):
    seeds = gf.Seeds(nodes=range(64), time=np.arange(64) + 30 if "time" in rules else None)
    return gf.sample(graph, seeds, gf.NeighborSampler([5, 5], **rules), batch_size=64)[0]


@pytest.mark.slow
@pytest.mark.parametrize("rules", RULES)
def test_they_take_no_copy_of_it_in_memory(graphs, monkeypatch, rules):
    graph, folder = graphs
    with monkeypatch.context() as whole:
        whole.setattr(node_ranges, "RANGE", EDGES)
        expected = first_batch(graph, rules)
    monkeypatch.setattr(node_ranges, "RANGE", 10_000)
    saved = gf.Topology.open(folder)
    saved.edges()  # checking its files takes buffers of its own
    tracemalloc.start()
    try:
        found, peak = first_batch(saved, rules), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_same(found, expected)
    assert peak < 3 * EDGES  # bytes, where the entries alone have 8 for each edge
