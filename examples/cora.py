"""What the two Cora examples share: the data, the stored samples, training, and inference."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch

import graphfeed as gf
from graphfeed.transforms import SetBlockListLazyFeatures

FANOUTS, BATCH_SIZE, HIDDEN, EPOCHS = [5, 5], 32, 64, 30


class Cora:
    def __init__(self, folder):
        src, dst = np.loadtxt(folder / "edges.csv", np.int64, delimiter=",", skiprows=1).T
        self.feat = np.load(folder / "feat.npz")["feat"]
        self.label = np.load(folder / "label.npy")
        self.train, self.test = np.load(folder / "train.npy"), np.load(folder / "test.npy")
        self.graph = gf.Topology.from_edges(src, dst, num_nodes=len(self.label))


def train_and_test(cora, make_model, format, seed, store):
    # Ahead of training, perhaps on another machine: sample, and store the structure alone.
    sampler = gf.NeighborSampler(FANOUTS)
    batches = gf.sample(
        cora.graph, cora.train, sampler, batch_size=BATCH_SIZE, shuffle=True, seed=seed
    )
    gf.write_samples(store, batches, epochs=EPOCHS, edge_ids=False, overwrite=True)

    torch.manual_seed(seed)
    model = make_model(cora.feat.shape[1], HIDDEN, int(cora.label.max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    dataset = SetBlockListLazyFeatures(gf.SampleStore(store, format=format), ["feat"], ["label"])
    loader = gf.GraphDataLoader(dataset, batch_size=None, shuffle=True)
    loader.attach_ndata("feat", cora.feat)
    loader.attach_ndata("label", cora.label)
    for _ in range(EPOCHS):
        for _input_nodes, _output_nodes, blocks in loader:
            h = blocks[0].srcdata["feat"]
            for depth, block in enumerate(blocks):
                h = model.layer(depth, block, h)
            loss = torch.nn.functional.cross_entropy(h, blocks[-1].dstdata["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    guesses = infer(cora, model.eval(), format).argmax(1).numpy()
    return (guesses == cora.label)[cora.test].mean()


@torch.no_grad()
def infer(cora, model, format):
    """Scores for every node from all its neighbours, one layer at a time.

    Whole neighbourhoods grow exponentially with depth, but a single layer's never pass the graph's
    size. Each layer's output is the next one's attached feature.
    """
    nodes, everything = range(cora.graph.num_nodes()), gf.NeighborSampler([-1])
    loader = gf.GraphDataLoader(
        gf.sample(cora.graph, nodes, everything, batch_size=512, format=format)
    )
    h = cora.feat
    for depth in range(len(FANOUTS)):
        loader.attach_ndata("h", h, on="inputs")
        h = torch.cat([model.layer(depth, block, block.srcdata["h"]) for _, _, [block] in loader])
    return h


def main(description, make_model, format):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder laid out as examples/README.md says")
    parser.add_argument("--runs", type=int, default=5, help="how many seeds to train with")
    args = parser.parse_args()
    if not (args.data / "edges.csv").is_file():
        parser.error(f"there is no edges.csv in {args.data}")
    cora, accuracies = Cora(args.data), []
    with tempfile.TemporaryDirectory() as store:
        for seed in range(args.runs):
            accuracies.append(train_and_test(cora, make_model, format, seed, store))
            print(f"seed {seed}: {accuracies[-1]:.1%}")
    print(f"mean test accuracy: {np.mean(accuracies):.1%}")
