"""What the `switch_dgl_*` examples share: their flags, their data and a small GraphSAGE."""

import argparse
import importlib

import dgl
import numpy as np
import torch
from dgl.nn import SAGEConv

GROUPS = 8


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--loader", choices=["graphfeed.dgl", "dgl.dataloading"], default="graphfeed.dgl"
    )
    parser.add_argument("--nodes", type=int, default=4000)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--runs", type=int, default=5)
    return parser.parse_args()


def main(description, run):
    """`run(dataloading, args)` trains a model with that module's names, and gives its score."""
    args, scores = arguments(description), []
    for seed in range(args.runs):
        seed_all(seed)
        scores.append(100 * run(importlib.import_module(args.loader), args))
        print(f"seed {seed}: {scores[-1]:.1f}%")
    print(f"mean: {np.mean(scores):.1f}%")


def seed_all(seed):
    for function in (dgl.seed, np.random.seed, torch.manual_seed):
        function(seed)


def planted(nodes, degree=8):
    """Edges that mostly stay within a group, and features that say little of it on their own."""
    rng = np.random.default_rng(0)
    src, dst = rng.integers(nodes // GROUPS * GROUPS, size=(2, nodes * degree))
    dst = np.where(rng.random(len(dst)) < 0.7, dst - dst % GROUPS + src % GROUPS, dst)
    labels = np.arange(nodes) % GROUPS
    features = np.eye(GROUPS)[labels] + rng.normal(size=(nodes, GROUPS)) * 1.5
    return [torch.from_numpy(each) for each in (src, dst, features.astype("float32"), labels)]


def planted_graph(nodes):
    """Edge `i + num_edges / 2` is the reverse of edge `i`."""
    src, dst, features, labels = planted(nodes)
    graph = dgl.graph((torch.cat([src, dst]), torch.cat([dst, src])), num_nodes=nodes)
    graph.ndata.update(feat=features, label=labels)
    return graph


class Sage(torch.nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.first, self.second = SAGEConv(GROUPS, 32, "mean"), SAGEConv(32, outputs, "mean")

    def forward(self, blocks):
        return self.second(blocks[1], self.first(blocks[0], blocks[0].srcdata["feat"]).relu())


def fit(model, loader, epochs, loss_of):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            loss_of(*batch).backward()
            optimizer.step()
