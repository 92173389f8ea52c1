"""Predict whom a Bitcoin-OTC trader rates next, from the ratings that came before.

Each candidate is seen as it was at the time of the rating: its latest ratings, with their values
and ages. The score is the mean reciprocal rank of the true trader among random ones.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

import graphfeed as gf

NEIGHBORS, HIDDEN, BATCH_SIZE, EPOCHS, CANDIDATES = [8, 4], 32, 256, 2, 20
DAY = 86_400_000_000  # times are in microseconds


class Ratings:
    def __init__(self, path):
        source, target, rating, seconds = np.loadtxt(path, delimiter=",").T
        traders, ends = np.unique(np.stack([source, target]), return_inverse=True)
        self.num_nodes, self.edges = len(traders), torch.from_numpy(ends.reshape(2, -1))
        self.rating = torch.from_numpy(rating / 10).float()
        self.time = torch.from_numpy(seconds * 1e6).round().long()
        order = self.time.argsort()
        self.train, self.test = order[: len(order) * 85 // 100], order[len(order) * 85 // 100 :]


def graphfeed_loader(data, edge_ids, negatives, seed, store):
    graph = gf.Topology.from_edges(*data.edges, edata={"time": data.time}, add_reverse=True)
    hops = gf.HopSampler(NEIGHBORS, time="time", strategy="last")
    sampler = gf.LinkSampler(hops, gf.Negatives(negatives, layout="triplet"))
    seeds = gf.Seeds(edges=edge_ids)  # each takes its time from its edge
    batches = gf.sample(graph, seeds, sampler, batch_size=BATCH_SIZE, shuffle=True, seed=seed)
    gf.write_samples(store, batches, epochs=EPOCHS if negatives == 1 else 1, overwrite=True)

    loader = gf.GraphDataLoader(gf.SampleStore(store, format="pyg"))
    loader.attach_edata("rating", data.rating)  # a reverse edge reads its forward edge's row
    loader.attach_edata("edge_time", data.time)
    return loader


def pyg_loader(data, edge_ids, negatives, seed, store):
    """The same batches from PyG's own loader, for comparison. It needs pyg-lib."""
    from torch_geometric.data import Data
    from torch_geometric.loader import LinkNeighborLoader

    index = torch.cat([data.edges, data.edges.flip(0)], 1)
    columns = {"rating": data.rating.repeat(2), "edge_time": data.time.repeat(2)}
    return LinkNeighborLoader(
        Data(edge_index=index, num_nodes=data.num_nodes, **columns),
        NEIGHBORS,
        data.edges[:, edge_ids],
        edge_label_time=data.time[edge_ids] - 1,  # PyG would take edges at the seed's own time
        time_attr="edge_time",
        temporal_strategy="last",
        neg_sampling={"mode": "triplet", "amount": negatives},
        batch_size=BATCH_SIZE,
        shuffle=True,
    )


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.edges = nn.ModuleList(nn.Linear(2, HIDDEN) for _ in NEIGHBORS)
        self.updates = nn.ModuleList(nn.Linear(HIDDEN, HIDDEN) for _ in NEIGHBORS)
        self.score = nn.Sequential(nn.Linear(2 * HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))

    def forward(self, batch):
        """A row of scores for each rating: the true trader's, then the random ones'."""
        src, dst = batch.edge_index
        age = (batch.seed_time[batch.batch[dst]] - batch.edge_time) / DAY
        features = torch.stack([batch.rating, torch.log(age + 0.01) / 4], 1)
        h = torch.zeros(batch.num_nodes, HIDDEN)
        for edge, update in zip(self.edges, self.updates, strict=True):
            h = update(h.index_add(0, dst, (h[src] + edge(features)).relu() / 4))
        targets = h[torch.column_stack([batch.dst_pos_index, batch.dst_neg_index])]
        return self.score(torch.cat([targets, targets * h[batch.src_index, None]], 2))[..., 0]


def train_and_test(data, make_loader, seed, store):
    torch.manual_seed(seed)
    model, loader = Model(), make_loader(data, data.train, 1, seed, store)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    for _ in range(EPOCHS):
        for batch in loader:
            optimizer.zero_grad()
            (-model(batch).log_softmax(1)[:, 0].mean()).backward()
            optimizer.step()
    with torch.no_grad():
        scores = torch.cat(
            [model(b) for b in make_loader(data, data.test, CANDIDATES, seed, store)]
        )
    true, others = scores[:, :1], scores[:, 1:]
    ranks = 1 + (others > true).sum(1) + (others == true).sum(1) / 2
    return (1 / ranks).mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of soc-sign-bitcoinotc.csv")
    parser.add_argument("--runs", type=int, default=5, help="how many seeds to train with")
    parser.add_argument("--loader", choices=["graphfeed", "pyg"], default="graphfeed")
    args = parser.parse_args()
    if not (path := args.data / "soc-sign-bitcoinotc.csv").is_file():
        parser.error(f"there is no {path}")
    data, scores = Ratings(path), []
    make_loader = pyg_loader if args.loader == "pyg" else graphfeed_loader
    with tempfile.TemporaryDirectory() as store:
        for seed in range(args.runs):
            scores.append(train_and_test(data, make_loader, seed, store))
            print(f"seed {seed}: {scores[-1]:.1%}")
    print(f"mean test MRR: {np.mean(scores):.1%}")


if __name__ == "__main__":
    main()
