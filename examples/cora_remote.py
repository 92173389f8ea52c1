"""Train a GCN on Cora with its samples, node features and edge features in three different places.

    python cora_remote.py DATA hdfs://namenode:8020/cora s3://bucket/cora.npy redis://localhost/0

It replaces whatever an earlier run left there.
"""

import argparse
from pathlib import Path

import fsspec
import numpy as np
import torch
from cora import BATCH_SIZE, EPOCHS, FANOUTS, HIDDEN, Cora
from torch import nn

import graphfeed as gf
from graphfeed.transforms import SetBlockListLazyFeatures

PREFIX = "graphfeed-example-weight"


class Gcn(nn.Module):
    """A node takes the weighted mean of itself and its sampled neighbours."""

    def __init__(self, inputs, classes):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(inputs, HIDDEN), nn.Linear(HIDDEN, classes)])

    def forward(self, blocks):
        h = blocks[0].srcdata["feat"]
        for layer, block in zip(self.layers, blocks, strict=True):
            (src, dst), weight, count = block.edges(), block.edata["weight"], block.num_dst_nodes()
            h = layer(nn.functional.dropout(h, 0.5, self.training))
            total = torch.ones(count, 1).index_add(0, dst, weight)
            h = h[:count].index_add(0, dst, weight * h[src]) / total
            h = h if block is blocks[-1] else h.relu()
        return h


def publish(cora, args):
    """What other jobs would have done, ahead of training."""
    sampler = gf.NeighborSampler(FANOUTS)
    batches = gf.sample(cora.graph, cora.train, sampler, batch_size=BATCH_SIZE, shuffle=True)
    gf.write_samples(args.samples, batches, epochs=5, overwrite=True)
    with fsspec.open(args.features, "wb") as file:
        np.save(file, cora.feat)
    (src, dst), degrees = cora.graph.edges(), cora.graph.in_degrees() + 1
    weights = (degrees[dst] / degrees[src]).sqrt()[:, None]
    gf.write_redis(args.redis, weights, prefix=PREFIX, overwrite=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder laid out as examples/README.md says")
    parser.add_argument("samples", help="the URL of a folder for the samples")
    parser.add_argument("features", help="the URL of a file for the node features")
    parser.add_argument("redis", help="the URL of a Redis database for the edge features")
    args = parser.parse_args()
    cora = Cora(args.data)
    publish(cora, args)
    feat, weight = gf.open_features(args.features), gf.open_features(args.redis, prefix=PREFIX)

    def loader_of(dataset):
        dataset = SetBlockListLazyFeatures(dataset, ["feat"], ["label"], ["weight"])
        loader = gf.GraphDataLoader(dataset, batch_size=None, shuffle=True)
        loader.attach_ndata("feat", feat)
        loader.attach_ndata("label", cora.label)
        loader.attach_edata("weight", weight)
        return loader

    torch.manual_seed(0)
    model = Gcn(feat.shape[1], int(cora.label.max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    loader = loader_of(gf.SampleStore(args.samples))
    for _ in range(EPOCHS):
        for _, _, blocks in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(blocks), blocks[-1].dstdata["label"]).backward()
            optimizer.step()
    print(loader.stats)

    everything = gf.NeighborSampler([-1] * len(FANOUTS))
    [(_, _, blocks)] = loader_of(
        gf.sample(cora.graph, cora.test, everything, batch_size=len(cora.test))
    )
    right = model.eval()(blocks).argmax(1) == blocks[-1].dstdata["label"]
    print(f"test accuracy: {right.float().mean():.1%}")


if __name__ == "__main__":
    main()
