"""How test accuracy depends on the number of stored epochs. Prints a Markdown table.

    python stored_epochs.py DATA

DATA holds cora/ and facebook/. The model is GraphSAGE with two mean layers. Both sets have binary
features, so a node's row lists those that it has, and the first layer sums their weights.
"""

import argparse
import csv
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, dropout, embedding_bag

import graphfeed as gf

FANOUTS, HIDDEN, EPOCHS, SEEDS = [5, 5], 64, 30, 5
STORED = [1, 2, 5, 10, None]


class Task(NamedTuple):
    graph: gf.Topology
    bags: np.ndarray
    label: np.ndarray
    train: np.ndarray
    test: np.ndarray
    batch_size: int


def padded(lists):
    """Feature ids from 1, with 0 as padding."""
    bags = np.zeros((len(lists), max(map(len, lists))), np.int64)
    for row, ids in zip(bags, lists, strict=True):
        row[: len(ids)] = np.add(ids, 1)
    return bags


def read_pairs(path):
    return np.loadtxt(path, np.int64, delimiter=",", skiprows=1).T


def cora(folder):
    bags = padded([np.flatnonzero(row) for row in np.load(folder / "feat.npz")["feat"]])
    arrays = (np.load(folder / f"{name}.npy") for name in ("label", "train", "test"))
    return Task(gf.Topology.from_edges(*read_pairs(folder / "edges.csv")), bags, *arrays, 32)


def facebook(folder):
    """It has no standard split, so a fixed random tenth trains and the rest tests."""
    features = json.loads((folder / "facebook.json").read_text())
    bags = padded([sorted(set(features[str(node)])) for node in range(len(features))])
    with open(folder / "facebook_target.csv", encoding="utf-8", newline="") as file:
        kinds = {int(row["id"]): row["page_type"] for row in csv.DictReader(file)}
    label = np.unique([kinds[node] for node in range(len(bags))], return_inverse=True)[1]
    graph = gf.Topology.from_edges(*read_pairs(folder / "facebook_edges.csv"), add_reverse=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(bags)), [len(bags) // 10])
    return Task(graph, bags, label, train, test, 256)


class Sage(nn.Module):
    def __init__(self, inputs, classes):
        super().__init__()
        self.first = nn.EmbeddingBag(inputs, 2 * HIDDEN, mode="sum", padding_idx=0)
        nn.init.xavier_uniform_(self.first.weight)
        self.bias, self.second = nn.Parameter(torch.zeros(HIDDEN)), nn.Linear(HIDDEN, 2 * classes)

    def forward(self, blocks):
        h = (self.combine(blocks[0], self.first(blocks[0].srcdata["bag"])) + self.bias).relu()
        return self.combine(blocks[1], self.second(dropout(h, 0.5, self.training)))

    def combine(self, block, projected):
        """A node's own half of the columns, plus the mean of its neighbours' other half."""
        (own, theirs), (indptr, sources, _) = projected.chunk(2, 1), block.csc()
        mean = embedding_bag(sources, theirs.contiguous(), indptr, include_last_offset=True)
        return own[: block.num_dst_nodes()] + mean


def accuracy(task, stored, seed, store):
    def loader_of(dataset):
        loader = gf.GraphDataLoader(dataset, shuffle=True, seed=seed)
        loader.attach_ndata("bag", task.bags, on="inputs")
        loader.attach_ndata("label", task.label, on="outputs")
        return loader

    options = {"batch_size": task.batch_size, "shuffle": True, "seed": seed}
    batches = gf.sample(task.graph, task.train, gf.NeighborSampler(FANOUTS), **options)
    if stored:
        gf.write_samples(store, batches, epochs=stored, overwrite=True, progress=False)
    loader = loader_of(gf.SampleStore(store) if stored else batches)
    torch.manual_seed(seed)
    model = Sage(task.bags.max() + 1, task.label.max() + 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(EPOCHS):
        for _, _, blocks in loader:
            optimizer.zero_grad()
            cross_entropy(model(blocks), blocks[-1].dstdata["label"]).backward()
            optimizer.step()
    whole = gf.sample(
        task.graph, task.test, gf.NeighborSampler([-1, -1]), batch_size=len(task.test)
    )
    [(_, _, blocks)] = loader_of(whole)
    with torch.no_grad():
        return (model.eval()(blocks).argmax(1) == blocks[-1].dstdata["label"]).float().mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    tasks = [cora(data / "cora"), facebook(data / "facebook")]
    print("| stored epochs | Cora | Facebook |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as store:
        for stored in STORED:
            runs = [
                [100 * accuracy(t, stored, seed, store) for seed in range(SEEDS)] for t in tasks
            ]
            cells = [f"{np.mean(each):.1f} ± {np.std(each, ddof=1):.1f}" for each in runs]
            print(f"| {stored or 'fresh samples'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
