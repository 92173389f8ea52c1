"""The programs that the project exists for, run as users write them."""

import os

import numpy as np
import pytest
import torch
from support import EDGES, NODES, MyFiles, assert_same, need, random_edges, sampled, save_files

import graphfeed as gf
from graphfeed import GraphDataLoader
from graphfeed.transforms import SetBlockListLazyFeatures, SetPairGraphLazyFeatures, Transform

pytestmark = pytest.mark.parametrize("workers", [0, 2])

FEAT, LABEL = torch.randn(NODES, 6), torch.arange(NODES) * 3
WEIGHT, EDGE_LABEL = torch.randn(EDGES, 2), torch.arange(EDGES) + 1000


class InThisProcess(gf.FeatureStorage):
    def __init__(self, table):
        self.table, self.process = table, os.getpid()

    def fetch(self, indices, device, pin_memory=False, **kwargs):
        assert os.getpid() == self.process
        return self.table[indices].to(device)


def dgl_samples(sampler, seeds):
    dgl = need("dgl")
    graph = dgl.graph(tuple(random_edges()), num_nodes=NODES)
    return list(dgl.dataloading.DataLoader(graph, seeds, sampler, batch_size=8))


def node_samples(kind):
    if kind == "native":
        return list(sampled())
    return dgl_samples(need("dgl").dataloading.NeighborSampler([3, 4]), torch.arange(40))


def link_samples(kind):
    if kind == "dgl":
        loading = need("dgl").dataloading
        sampler = loading.as_edge_prediction_sampler(
            loading.NeighborSampler([3, 4]), negative_sampler=loading.negative_sampler.Uniform(2)
        )
        return dgl_samples(sampler, torch.arange(100, 140))
    samples = []
    for number, (inputs, outputs, blocks) in enumerate(sampled()):
        pairs, negatives = gf.Graph(([0, 1], [2, 3]), 8), gf.Graph(([0, 1], [7, 6]), 8)
        pairs.ndata[gf.NID] = negatives.ndata[gf.NID] = outputs
        pairs.edata[gf.EID] = torch.tensor([900, 17]) + number
        samples.append((inputs, pairs, negatives, blocks))
    return samples


def check_blocks(inputs, blocks, original):
    assert_same(blocks[0].srcdata["feat"], FEAT[inputs])
    for block, source in zip(blocks, original, strict=True):
        assert type(block) is type(source)
        assert_same(tuple(block.edges()), tuple(source.edges()))
        assert_same(block.edata["weight"], WEIGHT[source.edata[gf.EID]])


def test_node_classification(tmp_path, block_kind, workers):
    samples = node_samples(block_kind)
    paths = save_files(tmp_path, samples)
    np.save(tmp_path / "feat.npy", FEAT)
    storage1, storage2, storage3 = (
        gf.open_features(tmp_path / "feat.npy"),
        LABEL,
        InThisProcess(WEIGHT),
    )

    dataset = SetBlockListLazyFeatures(
        MyFiles(paths),
        prefetch_node_feats=["feat"],
        prefetch_labels=["label"],
        prefetch_edge_feats=["weight"],
    )
    loader = GraphDataLoader(dataset, batch_size=None, num_workers=workers)
    loader.attach_ndata("feat", storage1)
    loader.attach_ndata("label", storage2)
    loader.attach_edata("weight", storage3)
    for (input_nodes, output_nodes, blocks), sample in zip(loader, samples, strict=True):
        assert_same([input_nodes, output_nodes], list(sample[:2]))
        assert_same(blocks[-1].dstdata["label"], LABEL[output_nodes])
        assert "label" not in blocks[0].srcdata
        check_blocks(input_nodes, blocks, sample[2])


def test_link_prediction(tmp_path, block_kind, workers):
    samples = link_samples(block_kind)
    paths = save_files(tmp_path, samples)
    storage1, storage2, storage3 = InThisProcess(FEAT), InThisProcess(EDGE_LABEL), WEIGHT.numpy()

    dataset = SetBlockListLazyFeatures(
        MyFiles(paths), prefetch_node_feats=["feat"], prefetch_edge_feats=["weight"]
    )
    dataset = SetPairGraphLazyFeatures(dataset, prefetch_labels=["label"])
    loader = GraphDataLoader(dataset, batch_size=None, num_workers=workers)
    loader.attach_ndata("feat", storage1)
    loader.attach_edata("label", storage2)
    loader.attach_edata("weight", storage3)
    for (input_nodes, pair_graph, neg_pair_graph, blocks), sample in zip(
        loader, samples, strict=True
    ):
        assert_same(pair_graph.edata["label"], EDGE_LABEL[sample[1].edata[gf.EID]])
        assert_same(neg_pair_graph, sample[2])
        check_blocks(input_nodes, blocks, sample[3])


class BuildBlocks(Transform):
    def __init__(self, dataset, kind):
        super().__init__(dataset)
        self.kind = kind

    def apply(self, sample):
        make = gf.Block if self.kind == "native" else need("dgl").create_block
        blocks = []
        for layer in sample:
            block = make((layer["src"], layer["dst"]), len(layer["nodes"]), layer["num_dst"])
            block.srcdata[gf.NID] = layer["nodes"]
            block.dstdata[gf.NID] = layer["nodes"][: layer["num_dst"]]
            block.edata[gf.EID] = layer["edges"]
            blocks.append(block)
        return sample[0]["nodes"], blocks[-1].dstdata[gf.NID], blocks


@pytest.mark.parametrize("stored", ["files", "store"])
def test_a_transform_that_builds_blocks_from_stored_indices(tmp_path, block_kind, workers, stored):
    samples = node_samples(block_kind)
    indices = [
        [
            {
                "src": block.edges()[0],
                "dst": block.edges()[1],
                "nodes": block.srcdata[gf.NID],
                "edges": block.edata[gf.EID],
                "num_dst": block.num_dst_nodes(),
            }
            for block in blocks
        ]
        for _, _, blocks in samples
    ]
    if stored == "store":
        gf.write_samples(tmp_path, indices)
    files = (
        gf.SampleStore(tmp_path) if stored == "store" else MyFiles(save_files(tmp_path, indices))
    )
    dataset = SetBlockListLazyFeatures(
        BuildBlocks(files, block_kind), ["feat"], ["label"], ["weight"]
    )
    loader = GraphDataLoader(dataset, batch_size=None, num_workers=workers)
    loader.attach_ndata("feat", InThisProcess(FEAT))
    loader.attach_ndata("label", LABEL)
    loader.attach_edata("weight", WEIGHT)
    for (input_nodes, _, blocks), sample in zip(loader, samples, strict=True):
        assert_same(blocks[-1].dstdata["label"], LABEL[sample[1]])
        check_blocks(input_nodes, blocks, sample[2])


def test_sample_store_replay(tmp_path, block_kind, workers):
    batches = sampled(shuffle=True, format=block_kind)
    gf.write_samples(tmp_path, batches, epochs=2)
    dataset = gf.SampleStore(tmp_path, format=block_kind)
    loader = GraphDataLoader(
        SetBlockListLazyFeatures(dataset, ["feat"], None, ["weight"]), num_workers=workers
    )
    loader.attach_ndata("feat", FEAT)
    loader.attach_edata("weight", WEIGHT)
    for epoch in (0, 1, 0):
        for (inputs, outputs, blocks), sample in zip(loader, batches.epoch(epoch), strict=True):
            assert_same(outputs, sample[1])
            check_blocks(inputs, blocks, sample[2])
