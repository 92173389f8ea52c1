"""tests/fixtures/store-v1 was written in format version 1. Every later release must open it.

Never write it again, and never change what `epochs` returns.
"""

from collections import namedtuple

import numpy as np
import pytest
import torch
from support import ROOT, assert_same

import graphfeed as gf

FIXTURE = ROOT / "tests/fixtures/store-v1"
KEEP = ["x"]


def block_sample():
    fresh = [4 + k // 2 if k % 2 else k % 4 for k in range(48)]
    block = gf.Block((fresh, [k // 12 for k in range(48)]), 28, 4)
    block.srcdata[gf.NID] = torch.arange(28) * 37 % 101
    block.dstdata[gf.NID] = block.srcdata[gf.NID][:4].clone()
    block.edata[gf.EID] = torch.arange(48) * 1009 % 4999 + 2**31
    return block.srcdata[gf.NID], block.dstdata[gf.NID].clone(), [block]


def typed_graph(shift):
    likes, by = np.array([[2, 0, 1], [1, 1, 0]], np.int32), np.zeros((2, 0), np.int32)
    edges = {("user", "likes", "post"): likes, ("post", "by", "user"): by}
    graph = gf.Graph(edges, {"user": 3, "post": 2})
    graph.ndata[gf.NID] = {"user": torch.tensor([5, 1, 9]) + shift, "post": torch.tensor([0, 7])}
    graph.nodes["post"].data["x"] = torch.tensor([[0.5, -1.0], [2.0, 3.0]], dtype=torch.bfloat16)
    graph.attrs["y"] = torch.tensor(shift)
    return graph


def epochs():
    values = {
        "scalars": (None, True, -(2**70), 0.1, float("inf"), "tëxt", b"\x00\xff"),
        ("a", 1): [np.arange(6, dtype=np.int16).reshape(2, 3), np.float32(2.5)],
        7: namedtuple("Pair", "mask wide")(
            torch.tensor([True, False]), torch.tensor([-(2**62), 2**62])
        ),
        "mark": gf.LazyFeature("label", torch.tensor([3, 1])),
    }
    batched = gf.collate([typed_graph(0), typed_graph(10)])
    return [[block_sample(), typed_graph(0), values], [batched, block_sample()]]


def test_the_fixture_opens_whole():
    store = gf.SampleStore(FIXTURE)
    assert (store.num_epochs, store.metadata()["version"]) == (2, 1)
    assert_same([list(store.epoch(0)), list(store.epoch(1))], epochs())


@pytest.mark.interop
def test_the_fixture_opens_as_dgl(dgl):
    assert_same(list(gf.SampleStore(FIXTURE, "dgl").epoch(1)), epochs()[1])


def test_the_fixture_holds_every_coding():
    stored = b"".join(path.read_bytes() for path in (FIXTURE / "shards").iterdir())
    assert all(f'["{c}"'.encode() in stored for c in ("raw", "packed", "counted", "runs", "prefix"))
