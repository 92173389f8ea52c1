"""Classify ACM's papers with a heterogeneous GraphSAGE that learns the subjects' features."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch_geometric.data import HeteroData
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import SAGEConv, to_hetero
from torch_geometric.transforms import ToUndirected

import graphfeed as gf

NEIGHBORS, HIDDEN, BATCH_SIZE, EPOCHS = [5, 5], 64, 60, 20


class Acm:
    def __init__(self, folder):
        def pairs(name):
            return torch.from_numpy(
                np.loadtxt(folder / name, np.int64, delimiter=",", skiprows=1).T.copy()
            )

        self.edges = {
            ("paper", "by", "author"): pairs("paper_author.csv"),
            ("paper", "on", "subject"): pairs("paper_subject.csv"),
        }
        self.feat = {
            ntype: torch.from_numpy(np.load(folder / f"{ntype}_feat.npz")["feat"])
            for ntype in ("paper", "author")
        }
        self.label, self.train, self.test = (
            torch.from_numpy(np.load(folder / f"{name}.npy")) for name in ("label", "train", "test")
        )
        self.graph = gf.Topology.from_edges(self.edges, add_reverse=True)


def graphfeed_loader(acm, papers, epochs, seed, store):
    sampler = gf.HopSampler(NEIGHBORS)
    batches = gf.sample(
        acm.graph, {"paper": papers}, sampler, batch_size=BATCH_SIZE, shuffle=True, seed=seed
    )
    gf.write_samples(store, batches, epochs=epochs, edge_ids=False, overwrite=True)

    loader = gf.GraphDataLoader(gf.SampleStore(store, format="pyg"))
    loader.attach_ndata("x", acm.feat)  # subjects are left out, and get nothing
    loader.attach_ndata("y", acm.label, "paper", on="outputs")
    return loader


def pyg_loader(acm, papers, epochs, seed, store):
    """The same batches from PyG's own loader, for comparison. It needs pyg-lib."""
    data = HeteroData({etype: {"edge_index": index} for etype, index in acm.edges.items()})
    data.set_value_dict("x", acm.feat)
    data["paper"].y, data["subject"].num_nodes = acm.label, acm.graph.num_nodes("subject")
    seeds = ("paper", papers)
    return NeighborLoader(
        ToUndirected()(data), NEIGHBORS, seeds, batch_size=BATCH_SIZE, shuffle=True
    )


class Sage(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.first, self.second = SAGEConv(HIDDEN, HIDDEN), SAGEConv(HIDDEN, classes)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


class Model(nn.Module):
    def __init__(self, acm):
        super().__init__()
        self.inputs = nn.ModuleDict({t: nn.Linear(x.shape[1], HIDDEN) for t, x in acm.feat.items()})
        # Learnable rows cannot be fetched ahead of the step, so the model looks them up by id.
        self.subjects = nn.Embedding(acm.graph.num_nodes("subject"), HIDDEN)
        nn.init.normal_(self.subjects.weight, std=0.1)
        self.sage = to_hetero(Sage(int(acm.label.max()) + 1), acm.graph.metadata())

    def forward(self, batch):
        x = {ntype: layer(batch[ntype].x) for ntype, layer in self.inputs.items()}
        x["subject"] = self.subjects(batch["subject"].n_id)
        seeds = batch["paper"].batch_size
        return self.sage(x, batch.edge_index_dict)["paper"][:seeds], batch["paper"].y[:seeds]


def train_and_test(acm, make_loader, seed, store):
    torch.manual_seed(seed)
    model, loader = Model(acm), make_loader(acm, acm.train, EPOCHS, seed, store)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-3)
    for _ in range(EPOCHS):
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(*model(batch)).backward()
            optimizer.step()
    with torch.no_grad():
        results = map(model, make_loader(acm, acm.test, 1, seed, store))
        return torch.cat([scores.argmax(1) == y for scores, y in results]).float().mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder laid out as examples/README.md says")
    parser.add_argument("--runs", type=int, default=5, help="how many seeds to train with")
    parser.add_argument("--loader", choices=["graphfeed", "pyg"], default="graphfeed")
    args = parser.parse_args()
    if not (args.data / "paper_author.csv").is_file():
        parser.error(f"there is no paper_author.csv in {args.data}")
    acm, accuracies = Acm(args.data), []
    make_loader = pyg_loader if args.loader == "pyg" else graphfeed_loader
    with tempfile.TemporaryDirectory() as store:
        for seed in range(args.runs):
            accuracies.append(train_and_test(acm, make_loader, seed, store))
            print(f"seed {seed}: {accuracies[-1]:.1%}")
    print(f"mean test accuracy: {np.mean(accuracies):.1%}")


if __name__ == "__main__":
    main()
