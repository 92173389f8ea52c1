"""Train GIN on MUTAG in plain PyTorch. The graphs hold only ids; the loader joins the features."""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn

import graphfeed as gf

HIDDEN, LAYERS, BATCH_SIZE, EPOCHS = 32, 3, 32, 60


def read_mutag(folder):
    """Samples of (graph, mark for its label), and the three tables that their ids index."""

    def column(name):
        return np.loadtxt(folder / f"MUTAG_{name}.txt", np.int64, delimiter=",")

    edges, owner = column("A").T - 1, column("graph_indicator") - 1  # the files count from 1
    samples = []
    for number in range(owner.max() + 1):
        node_ids = np.flatnonzero(owner == number)
        edge_ids = np.flatnonzero(owner[edges[0]] == number)
        graph = gf.Graph(np.searchsorted(node_ids, edges[:, edge_ids]), len(node_ids))
        graph.ndata[gf.NID], graph.edata[gf.EID] = node_ids, edge_ids
        samples.append((graph, gf.LazyFeature("label", number)))
    atoms, bonds = (
        np.eye(kinds.max() + 1, dtype=np.float32)[kinds]
        for kinds in (column("node_labels"), column("edge_labels"))
    )
    return samples, atoms, bonds, (column("graph_labels") > 0).astype(np.int64)


class Gin(nn.Module):
    """GIN whose messages include the edge's features."""

    def __init__(self, atom_kinds, bond_kinds):
        super().__init__()
        self.atoms, self.out = nn.Linear(atom_kinds, HIDDEN), nn.Linear(HIDDEN, 2)
        self.bonds = nn.ModuleList(nn.Linear(bond_kinds, HIDDEN) for _ in range(LAYERS))
        self.updates = nn.ModuleList(
            nn.Sequential(
                nn.Linear(HIDDEN, HIDDEN),
                nn.LayerNorm(HIDDEN),
                nn.ReLU(),
                nn.Linear(HIDDEN, HIDDEN),
            )
            for _ in range(LAYERS)
        )

    def forward(self, graph):
        (src, dst), h = graph.edges(), self.atoms(graph.ndata["atom"])
        for bond, update in zip(self.bonds, self.updates, strict=True):
            h = update(h.index_add(0, dst, (h[src] + bond(graph.edata["bond"])).relu())).relu()
        owner = torch.repeat_interleave(graph.batch_num_nodes())
        return self.out(h.new_zeros(graph.batch_size, HIDDEN).index_add(0, owner, h))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="MUTAG's folder, in the TU format")
    parser.add_argument("--folds", type=int, default=5)
    args = parser.parse_args()
    if not (args.data / "MUTAG_A.txt").is_file():
        parser.error(f"there is no MUTAG_A.txt in {args.data}")
    samples, atoms, bonds, labels = read_mutag(args.data)

    def loader_of(numbers, **options):
        loader = gf.GraphDataLoader([samples[k] for k in numbers], batch_size=BATCH_SIZE, **options)
        # The label is marked, so the other features say where they go.
        loader.attach_ndata("atom", atoms, on="inputs")
        loader.attach_edata("bond", bonds, on="blocks")
        loader.attach_data("label", labels)
        return loader

    torch.manual_seed(0)
    order, right = torch.randperm(len(samples)).numpy(), []
    for fold, held_out in enumerate(np.array_split(order, args.folds)):
        model = Gin(atoms.shape[1], bonds.shape[1])
        optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
        loader = loader_of(np.setdiff1d(order, held_out), shuffle=True)
        for _ in range(EPOCHS):
            for graph, label in loader:
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(graph), label).backward()
                optimizer.step()
        with torch.no_grad():
            right.append(torch.cat([model(g).argmax(1) == y for g, y in loader_of(held_out)]))
        print(f"fold {fold}: {right[-1].float().mean():.1%}")
    print(f"mean test accuracy: {torch.cat(right).float().mean():.1%}")


if __name__ == "__main__":
    main()
