"""The flags and the generated graph that the `switch_pyg_*` examples share."""

import argparse
import importlib
import statistics

import torch
from torch_geometric.data import Data

CLASSES = 5


def arguments(description):
    """The flags, and the module of loaders that `--loaders` names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--loaders", default="graphfeed.pyg", choices=["graphfeed.pyg", "torch_geometric.loader"]
    )
    parser.add_argument("--nodes", type=int, default=4000)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    return args, importlib.import_module(args.loaders)


def communities(nodes):
    """Most edges stay in a class, and features are so noisy that a model needs the neighbours."""
    torch.manual_seed(0)
    y = torch.arange(nodes) % CLASSES
    dst = torch.arange(nodes).repeat(12)
    alike = torch.randint(nodes // CLASSES, dst.shape) * CLASSES + y[dst]
    src = torch.where(torch.rand(dst.shape) < 0.7, alike, torch.randint(nodes, dst.shape))
    x = torch.eye(CLASSES, 16)[y] + torch.randn(nodes, 16)
    return Data(x=x, y=y, edge_index=torch.stack([src, dst]), train_mask=torch.rand(nodes) < 0.5)


def report(run, runs, quiet=False):
    scores = {}
    for seed in range(runs):
        torch.manual_seed(seed)
        scores[f"seed {seed}"] = 100 * run()
    scores["mean"] = statistics.mean(scores.values())
    for name, score in () if quiet else scores.items():
        print(f"{name}: {score:.1f}%")
