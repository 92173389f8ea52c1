"""How a recommender's recall depends on the stored negatives. Prints a Markdown table.

    python stored_negatives.py DATA

DATA holds bitcoin_otc/. With --ratings, it takes any CSV of user, item, rating and time instead.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import embedding_bag, softplus

import graphfeed as gf

FANOUT, WIDTH, BATCH_SIZE, EPOCHS, TOP = 10, 32, 1024, 30, 20
RATES = ("user", "rates", "item")
#: The stored epochs, or None for fresh samples; and whether the negatives are dealt anew.
WAYS = [(None, False), (1, False), (2, False), (5, False), (10, False), (1, True)]


class Task(NamedTuple):
    graph: gf.Topology
    seen: torch.Tensor
    held_out: torch.Tensor
    time: str | None


def task_of(users, items, times, timed=False):
    """A fixed random fifth of the ratings is held out."""
    ends = np.stack([np.unique(each, return_inverse=True)[1] for each in (users, items)])
    test, train = np.split(np.random.default_rng(0).permutation(len(users)), [len(users) // 5])
    counts = dict(zip(("user", "item"), (ends.max(1) + 1).tolist(), strict=True))
    graph = gf.Topology.from_edges(
        {RATES: ends[:, train]},
        num_nodes=counts,
        edata={"time": {RATES: times[train]}},
        add_reverse=True,
    )
    seen, held_out = torch.zeros(2, *counts.values(), dtype=torch.bool)
    seen[tuple(ends[:, train])] = held_out[tuple(ends[:, test])] = True
    return Task(graph, seen, held_out, "time" if timed else None)


def read(path):
    with open(path, encoding="utf-8") as file:
        header = not file.read(1).isdigit()
    users, items, _, times = np.loadtxt(path, delimiter=",", skiprows=int(header)).T
    return users, items, times


def generated(users=1000, items=2000, each=30):
    """Each user rates items by a taste of eight dimensions and by their popularity."""
    rng = np.random.default_rng(0)
    liking = 0.7 * rng.normal(size=(users, 8)) @ rng.normal(size=(8, items))
    chosen = np.argsort(-(liking + rng.normal(size=items) + rng.gumbel(size=liking.shape)))
    return np.arange(users).repeat(each), chosen[:, :each].ravel(), rng.permutation(users * each)


class Recommender(nn.Module):
    """A node's embedding plus the mean of its sampled neighbours'."""

    def __init__(self, graph):
        super().__init__()
        rows = {t: 0.1 * torch.randn(graph.num_nodes(t), WIDTH) for t in graph.ntypes}
        self.tables = nn.ParameterDict(rows)

    def forward(self, block):
        h = {}
        for source, relation, target in block.canonical_etypes:
            indptr, places, _ = block.csc(relation)
            theirs = block.srcnodes[source].data[gf.NID][places]
            own = self.tables[target].index_select(0, block.dstnodes[target].data[gf.NID])
            mean = embedding_bag(theirs, self.tables[source], indptr, include_last_offset=True)
            h[target] = own + mean
        return h


def scores(h, pairs):
    users, items = pairs.edges(etype=RATES)
    return (h["user"].index_select(0, users) * h["item"].index_select(0, items)).sum(1)


def recall(task, stored, dealt, decay, seed, store):
    neighbors = gf.NeighborSampler([FANOUT], time=task.time)
    sampler = gf.LinkSampler(neighbors, negatives=1, exclude=None if task.time else "reverse")
    seeds = gf.Seeds(edges=range(task.graph.num_edges(RATES)), type=RATES)
    batches = gf.sample(task.graph, seeds, sampler, batch_size=BATCH_SIZE, shuffle=True, seed=seed)
    if stored:
        gf.write_samples(store, batches, epochs=stored, overwrite=True, progress=False)
        batches = gf.SampleStore(store)
    if dealt:
        batches = gf.transforms.ShuffleNegatives(batches, seed)
    loader = gf.GraphDataLoader(batches, shuffle=True, seed=seed)
    torch.manual_seed(seed)
    model = Recommender(task.graph)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=decay, fused=True)
    for _ in range(EPOCHS):
        for _, positives, negatives, [block] in loader:
            h = model(block)
            optimizer.zero_grad()
            softplus(scores(h, negatives) - scores(h, positives)).mean().backward()
            optimizer.step()
    nodes = {ntype: range(task.graph.num_nodes(ntype)) for ntype in task.graph.ntypes}
    everything = gf.sample(task.graph, nodes, gf.NeighborSampler([-1]), batch_size=1 << 30)
    with torch.no_grad():
        h = model(everything[0][-1][0])
    asked = task.held_out.any(1)
    best = (h["user"][asked] @ h["item"].T).masked_fill_(task.seen[asked], -torch.inf).topk(TOP)
    wanted = task.held_out[asked]
    return (wanted.gather(1, best.indices).sum(1) / wanted.sum(1)).mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--ratings", type=Path, help="a CSV with numbers as ids, such as MovieLens")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--weight-decay", type=float, default=1e-5)
    args = parser.parse_args()
    if (args.data is None) == (args.ratings is None):
        parser.error("give either DATA or --ratings")
    name = args.ratings.stem if args.ratings else "Bitcoin-OTC"
    ratings = {name: read(args.ratings or args.data / "bitcoin_otc/soc-sign-bitcoinotc.csv")}
    ratings |= {} if args.ratings else {"Generated": generated()}
    tasks = {
        name + ", by time" * timed: task_of(*columns, timed)
        for name, columns in ratings.items()
        for timed in (False, True)
    }
    print(f"| Samples | {' | '.join(tasks)} |\n|---|{'---|' * len(tasks)}")
    with tempfile.TemporaryDirectory() as store:
        for stored, dealt in WAYS:
            cells = []
            for task in tasks.values():
                how = task, stored, dealt, args.weight_decay
                runs = [100 * recall(*how, seed, store) for seed in range(args.seeds)]
                cells.append(f"{np.mean(runs):.1f} ± {np.std(runs, ddof=1):.1f}")
            way = f"{stored} stored{', dealt anew' * dealt}" if stored else "Fresh"
            print(f"| {way} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
