"""What propagating, quantising and LABOR cost in test accuracy. Prints a Markdown table.

    python accuracy.py DATA [--graphs NAME ...]

DATA holds cora/, computers/, tolokers/ and facebook/. The model is GraphSAGE with two mean layers.
With propagated features its first layer is a Linear with the same weights, and needs no block.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import stored_epochs
import torch
from scipy.stats import rankdata
from torch import nn
from torch.nn.functional import cross_entropy, dropout, embedding_bag

import graphfeed as gf

FANOUT, HIDDEN, EPOCHS, SEEDS, COMPONENTS = 10, 64, 30, 5, 128


class Task(NamedTuple):
    graph: gf.Topology
    feat: np.ndarray
    label: np.ndarray
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    batch_size: int = 256


def converted(folder):
    arrays = (np.load(folder / f"{name}.npy") for name in ("label", "train", "val", "test"))
    return np.load(folder / "feat.npz")["feat"], *arrays


def cora(folder):
    return Task(stored_epochs.cora(folder).graph, *converted(folder), 32)


def computers(folder):
    return Task(gf.Topology.from_edges(*np.load(folder / "edges.npz")["edges"]), *converted(folder))


def tolokers(folder):
    data = np.load(folder / "tolokers.npz")
    graph = gf.Topology.from_edges(*data["edges"].T, add_reverse=True)
    splits = (np.flatnonzero(data[f"{name}_masks"][0]) for name in ("train", "val", "test"))
    return Task(graph, data["node_features"].astype(np.float32), data["node_labels"], *splits)


def facebook(folder):
    """Its 4,714 binary features are reduced to principal components, as those of Computers are."""
    graph, bags, label, train, rest, _ = stored_epochs.facebook(folder)
    binary = torch.zeros(len(bags), bags.max() + 1).scatter_(1, torch.from_numpy(bags), 1)[:, 1:]
    torch.manual_seed(0)
    feat = torch.pca_lowrank(binary, COMPONENTS)[0]
    return Task(graph, (feat / feat.std(0)).numpy(), label, train, *np.split(rest, [len(train)]))


class Sage(nn.Module):
    def __init__(self, inputs, classes):
        super().__init__()
        self.first, self.second = nn.Linear(2 * inputs, HIDDEN), nn.Linear(2 * HIDDEN, classes)

    def hidden(self, both):
        return dropout(self.first(both).relu(), 0.5, self.training)

    def layers(self, propagated):
        def beside_mean(block, x):
            indptr, sources, _ = block.csc()
            return torch.cat(
                [x[: block.num_dst_nodes()], embedding_bag(sources, x, indptr[:-1])], 1
            )

        if propagated:
            return [lambda block, x: self.second(beside_mean(block, self.hidden(x)))]
        return [
            lambda block, x: self.hidden(beside_mean(block, x)),
            lambda block, x: self.second(beside_mean(block, x)),
        ]


def auroc(scores, label):
    ranks, positives = rankdata(scores[:, 1] - scores[:, 0]), label.sum()
    return (ranks[label == 1].mean() - (positives + 1) / 2) / (len(label) - positives)


def accuracy(scores, label):
    return (scores.argmax(1) == label).mean()


def run(task, x, sampler, seed):
    """The test scores after the epoch, among every fifth, that does best on the validation set."""
    options = {"batch_size": task.batch_size, "shuffle": True, "seed": seed}
    loader = gf.GraphDataLoader(gf.sample(task.graph, task.train, sampler, **options))
    loader.attach_ndata("x", x, on="inputs")
    loader.attach_ndata("label", task.label, on="outputs")
    torch.manual_seed(seed)
    model = Sage(task.feat.shape[1], task.label.max() + 1)
    layers = model.layers(propagated=len(sampler.fanouts) == 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    metrics, results = [accuracy, auroc] if task.label.max() == 1 else [accuracy], []
    for epoch in range(1, EPOCHS + 1):
        for _, _, blocks in loader:
            h = blocks[0].srcdata["x"]
            for layer, block in zip(layers, blocks, strict=True):
                h = layer(block, h)
            optimizer.zero_grad()
            cross_entropy(h, blocks[-1].dstdata["label"]).backward()
            optimizer.step()
        if epoch % 5 == 0:
            scores = gf.layerwise(task.graph, x, layers, progress=False)
            val, test = ((scores.fetch(i).numpy(), task.label[i]) for i in (task.val, task.test))
            results.append((metrics[-1](*val), [100 * metric(*test) for metric in metrics]))
    return max(results, key=lambda each: each[0])[1]


def inputs(task):
    one, two = [FANOUT], [FANOUT, FANOUT]
    x = gf.propagate(task.graph, task.feat, progress=False)
    return {
        "Sampled": (task.feat, gf.NeighborSampler(two)),
        "Propagated": (x, gf.NeighborSampler(one)),
        "Propagated, 8 bits": (gf.quantize(x, bits=8, progress=False), gf.NeighborSampler(one)),
        "Propagated, 4 bits": (gf.quantize(x, bits=4, progress=False), gf.NeighborSampler(one)),
        "LABOR": (task.feat, gf.LaborSampler(two)),
        "LABOR, independent layers": (task.feat, gf.LaborSampler(two, layer_dependency=False)),
    }


def main():
    readers = {reader.__name__: reader for reader in (cora, computers, tolokers, facebook)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--graphs", nargs="+", choices=readers, default=list(readers))
    args = parser.parse_args()
    heads, rows = [], {}
    for name in args.graphs:
        task = readers[name](args.data / name)
        heads += [name.title()] + [f"{name.title()}, AUROC"] * int(task.label.max() == 1)
        for way, (x, sampler) in inputs(task).items():
            runs = np.array([run(task, x, sampler, seed) for seed in range(SEEDS)])
            cells = [f"{each.mean():.1f} ± {each.std(ddof=1):.1f}" for each in runs.T]
            rows.setdefault(way, []).extend(cells)
    print(f"| Input | {' | '.join(heads)} |\n|{'---|' * (len(heads) + 1)}")
    for way, cells in rows.items():
        print(f"| {way} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
