"""Batches live in pooled memory, which must be reused promptly but never too early."""

import gc

import numpy as np
import pytest
import torch
from support import Rows, assert_same, eventually, plain, random_edges, ring

import graphfeed as gf
from graphfeed._runtime import pool

NODES = 20_000
TABLE = torch.randn(NODES, 16)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Its batches are large enough that ids, edges and features all come from the pool."""
    graph = gf.Topology.from_edges(*random_edges(NODES, 30 * NODES))
    batches = gf.sample(graph, np.arange(NODES), gf.NeighborSampler([20]), batch_size=1000)
    path = tmp_path_factory.mktemp("store")
    gf.write_samples(path, batches)
    return path


def loader_of(store, format="native", **options):
    loader = gf.GraphDataLoader(gf.SampleStore(store, format), **options)
    loader.attach_ndata("x", TABLE, on="inputs")
    return loader


HOLDS = {
    "a view": lambda block: block.srcdata["x"][5:, 3],
    "a detached tensor": lambda block: block.srcdata["x"].detach(),
    "an array": lambda block: block.srcdata["x"].numpy()[1:],
    "a DLPack copy": lambda block: np.from_dlpack(block.srcdata["x"]),
    "the edges": lambda block: block.edges()[0][1:],
    "the edge ids": lambda block: block.edata[gf.EID].numpy(),
    "the block": lambda block: block,
}


@pytest.mark.parametrize("hold", HOLDS)
def test_what_a_user_keeps_is_never_overwritten(store, block_kind, hold):
    kept, copies = [], []
    for _, _, [block] in loader_of(store, block_kind):
        kept.append(HOLDS[hold](block))
        copies.append(plain(kept[-1]))
    assert len(kept) == 20
    assert [plain(item) for item in kept] == copies


@pytest.mark.interop
def test_a_dgl_graph_alone_keeps_its_structure(store, dgl):
    kept = [block._graph for _, _, [block] in loader_of(store, "dgl")]
    for index, (_, _, [block]) in zip(kept, gf.SampleStore(store), strict=True):
        assert_same(tuple(index.edges(0, "eid")[:2]), block.edges())


def test_an_autograd_graph_keeps_its_inputs(store):
    weight = torch.ones(16, dtype=torch.float32, requires_grad=True)
    losses, expected = [], []
    for inputs, _, [block] in loader_of(store):
        losses.append((block.srcdata["x"] * weight).sum())
        expected.append(torch.autograd.grad((TABLE[inputs] * weight).sum(), weight))
    assert_same([torch.autograd.grad(loss, weight) for loss in losses], expected)


@pytest.mark.parametrize("depth", [0, 1, 3])
def test_buffers_are_reused_without_the_garbage_collector(store, block_kind, depth, monkeypatch):
    buffers = {}

    class Watched(pool.BufferPool):
        def take(self, size):
            array = super().take(size)
            if size > 700_000:  # only features are this large
                buffers[id(array.base.buffer)] = array.base.buffer
            return array

    monkeypatch.setattr(pool, "POOL", Watched())
    loader = loader_of(store, block_kind, prefetch_depth=depth)
    gc.disable()
    try:
        for _ in range(3):
            for _batch in loader:
                pass
    finally:
        gc.enable()
    assert 1 <= len(buffers) <= depth + 3


@pytest.mark.parametrize("depth", [1, 4])
def test_the_loader_works_ahead_by_its_depth_and_no_further(depth):
    storage = Rows(TABLE)
    loader = gf.GraphDataLoader([ring()] * 20, batch_size=None, prefetch_depth=depth)
    loader.attach_ndata("x", storage)
    batches = iter(loader)
    for taken in range(1, 6):
        next(batches)
        eventually(lambda taken=taken: len(storage.calls) >= taken + depth)
        assert len(storage.calls) == taken + depth
