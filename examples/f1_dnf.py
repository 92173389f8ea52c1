"""From nine Formula 1 tables to a file of predictions: who fails to finish in the next 30 days?"""

import argparse
import copy
import csv
import tempfile
from pathlib import Path

import numpy as np
import torch
from f1_task import TEST_FROM, VALID_FROM, auroc, write_training_table
from torch import nn
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import HeteroConv, SAGEConv

import graphfeed as gf

NEIGHBORS, HIDDEN, BATCH_SIZE, EPOCHS, RATE = [4, 4], 32, 256, 8, 0.003
#: A row's age is given to the model as how far it has faded over each of these numbers of days.
SPANS = torch.tensor([30.0, 120.0, 365.0, 1500.0])
OF_A_RACE = ["results", "qualifying", "driver_standings"]
OF_A_RACE += ["constructor_results", "constructor_standings"]


def prepare(tables, training_table, out):
    times = {"races": "date"} | dict.fromkeys(OF_A_RACE, "raceId.date")
    # Only drivers who raced after 2013 have a number, so that column would tell the future.
    columns = {"text_columns": "statusId", "drop_columns": "drivers.number"}
    data = gf.import_tables(tables, out, times=times, **columns)
    seeds = data.seeds(training_table, type="drivers", time="date", label="dnf")
    x = data.stack(standardize=True, before=VALID_FROM)
    return data, seeds.split(VALID_FROM, TEST_FROM), {"x": x, "status": data.ndata["statusId"]}


def graphfeed_loader(data, seeds, features, shuffle, seed):
    sampler = gf.HopSampler(NEIGHBORS, time="time", strategy="last")
    options = {"batch_size": BATCH_SIZE, "shuffle": shuffle, "seed": seed, "format": "pyg"}
    loader = gf.GraphDataLoader(gf.sample(data.topology, seeds, sampler, **options))
    for name, storages in (features | data.topology.ndata).items():
        loader.attach_ndata(name, storages)
    return loader


def pyg_loader(data, seeds, features, shuffle, seed):
    """The same batches from PyG's own loader, for comparison. It needs pyg-lib."""
    seconds = torch.from_numpy(seeds.time.astype("datetime64[s]").astype(np.int64))
    return NeighborLoader(
        data.to_pyg(ndata=features),
        NEIGHBORS,
        ("drivers", torch.from_numpy(seeds.nodes)),
        input_time=seconds - 1,  # PyG would also draw the race of the seed's own day
        time_attr="time",
        temporal_strategy="last",
        batch_size=BATCH_SIZE,
        shuffle=shuffle,
    )


class Model(nn.Module):
    def __init__(self, data, x):
        super().__init__()
        self.inputs = nn.ModuleDict({t: nn.Linear(x[t].shape[1], HIDDEN) for t in x})
        self.ages = nn.ModuleDict({t: nn.Linear(len(SPANS), HIDDEN) for t in x})
        self.status = nn.Embedding(len(data.classes["statusId"]["results"]), HIDDEN)
        nn.init.zeros_(self.status.weight)  # so that a status that training never saw adds nothing
        etypes = data.topology.canonical_etypes
        self.first = HeteroConv({t: SAGEConv(HIDDEN, HIDDEN) for t in etypes})
        self.last = HeteroConv({t: SAGEConv(HIDDEN, HIDDEN) for t in etypes})
        self.norm, self.head = nn.LayerNorm(HIDDEN), nn.Linear(HIDDEN, 1)

    def forward(self, batch):
        h = {ntype: layer(batch[ntype].x) for ntype, layer in self.inputs.items()}
        for ntype, times in batch.time_dict.items():
            days = (batch["drivers"].seed_time[batch[ntype].batch] - times).float() / 86400
            h[ntype] = h[ntype] + self.ages[ntype](torch.exp(-days[:, None] / SPANS))
        h["results"] = h["results"] + self.status(batch["results"].status)
        h = {t: self.norm(each).relu() for t, each in self.first(h, batch.edge_index_dict).items()}
        inward = {t: index for t, index in batch.edge_index_dict.items() if t[2] == "drivers"}
        drivers = self.last(h, inward)["drivers"]
        return self.head(drivers[: batch["drivers"].batch_size].relu())[:, 0]


@torch.no_grad()
def predict(model, loader):
    return torch.cat([model(batch) for batch in loader]).sigmoid().numpy()


def train(model, loaders, parts):
    """It leaves the model as it was after its best epoch, and gives that one's validation score."""
    optimizer, best = torch.optim.Adam(model.parameters(), lr=RATE), (0, None)
    labels = torch.from_numpy(parts[0].label).float()
    for _ in range(EPOCHS):
        for batch in loaders[0]:
            optimizer.zero_grad()
            truth = labels[batch["drivers"].input_id]
            nn.functional.binary_cross_entropy_with_logits(model(batch), truth).backward()
            optimizer.step()
        if (score := auroc(predict(model, loaders[1]), parts[1].label)) > best[0]:
            best = score, copy.deepcopy(model.state_dict())
    model.load_state_dict(best[1])
    return best[0]


def write_predictions(path, data, seeds, chances):
    rows = zip(data.ids("drivers").decode(seeds.nodes), seeds.time, chances, strict=True)
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([("driverId", "date", "dnf"), *rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the nine tables")
    parser.add_argument("--runs", type=int, default=5, help="how many seeds to train with")
    parser.add_argument("--loader", choices=["graphfeed", "pyg"], default="graphfeed")
    parser.add_argument("--out", type=Path, help="a CSV file for the last run's predictions")
    args = parser.parse_args()
    if not (args.data / "results.csv").is_file():
        parser.error(f"there is no results.csv in {args.data}")
    make_loader, scores = pyg_loader if args.loader == "pyg" else graphfeed_loader, []
    with tempfile.TemporaryDirectory() as scratch:
        write_training_table(args.data, table := Path(scratch, "dnf.csv"))
        data, parts, features = prepare(args.data, table, Path(scratch, "f1.gf"))
        for seed in range(args.runs):
            torch.manual_seed(seed)
            model = Model(data, features["x"])
            loaders = [make_loader(data, part, features, part is parts[0], seed) for part in parts]
            train(model, loaders, parts)
            chances = predict(model, loaders[2])
            scores.append(auroc(chances, parts[2].label))
            print(f"seed {seed}: {scores[-1]:.1%}")
        if args.out:
            write_predictions(args.out, data, parts[2], chances)
    print(f"mean test AUROC: {np.mean(scores):.1%}")


if __name__ == "__main__":
    main()
