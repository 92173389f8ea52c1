"""Relational databases as PyG graphs, with the seeds of a temporal job in RelBench's shape.

Every row is a node with 32 features, and every foreign key is an edge in both directions.
"""

import csv

import numpy as np
import torch
from torch_geometric.data import HeteroData

WIDTH = 32
SHOP = {"customer": 200_000, "product": 50_000, "order": 4_000_000, "review": 1_000_000}
# A foreign key's rank is n * u**skew: the top 1% of customers have 10% of the events.
SKEW = {"customer": 2.0, "product": 3.0}
START, SPAN, SEEDS = 1_600_000_000, 3 * 365 * 86_400, 102_400


def link(data, table, key, targets):
    edges = torch.stack([torch.arange(len(targets)), torch.as_tensor(targets)])
    data[table, f"{table}_{key}", key].edge_index = edges
    data[key, f"rev_{table}_{key}", table].edge_index = edges.flip(0)


def shop():
    """Generated customers and products, and orders and reviews that each have a time."""
    rng, data = np.random.default_rng(0), HeteroData()
    for table, count in SHOP.items():
        data[table].x = torch.from_numpy(rng.standard_normal((count, WIDTH), np.float32))
    for table in ("order", "review"):
        seconds = np.sort(rng.integers(SPAN // 2, size=SHOP[table]))
        data[table].time = torch.from_numpy(START + 2 * seconds)
    times = rng.choice(START + np.linspace(2 * SPAN // 3, SPAN, 12).astype(np.int64) | 1, SEEDS)
    for key, skew in SKEW.items():
        id_of_rank = rng.permutation(SHOP[key])
        for table in ("order", "review"):
            ranks = (SHOP[key] * rng.random(SHOP[table]) ** skew).astype(np.int64)
            link(data, table, key, id_of_rank[ranks])
    nodes = torch.from_numpy(rng.integers(SHOP["customer"], size=SEEDS))
    return data, ("customer", nodes), torch.from_numpy(times)


def f1(folder):
    """Formula 1's tables, dated by their races. A seed is a driver on the eve of a race."""
    tables, data = {}, HeteroData()
    for path in sorted(folder.glob("*.csv")):
        with path.open(encoding="utf-8") as file:  # some rows lack the last, unused columns
            tables[path.stem] = {name: rest for name, *rest in zip(*csv.reader(file), strict=False)}
    keys = {next(iter(columns)): table for table, columns in tables.items()}
    rows = {key: {id_: row for row, id_ in enumerate(tables[t][key])} for key, t in keys.items()}
    dates = torch.from_numpy(np.array(tables["races"]["date"], "M8[s]").astype(np.int64))
    for table, columns in tables.items():
        own, *others = columns
        data[table].x = torch.randn(len(columns[own]), WIDTH)
        for key in (key for key in others if key in keys):
            link(data, table, keys[key], [rows[key][id_] for id_ in columns[key]])
        if "raceId" in columns:
            data[table].time = dates[[rows["raceId"][id_] for id_ in columns["raceId"]]]
    drivers = torch.tensor([rows["driverId"][id_] for id_ in tables["results"]["driverId"]])
    order = torch.from_numpy(np.random.default_rng(0).permutation(len(drivers)))
    return data, ("drivers", drivers[order]), data["results"].time[order] - 1
