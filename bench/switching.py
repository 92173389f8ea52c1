"""Time one program with a peer's loader and with graphfeed's in its place.

    python switching.py {pyg,dgl} DIR     a workload, with 1024 seeds and with 32
    python switching.py shop              a generated database
    python switching.py f1 DIR            the Formula 1 tables

Run it in the peer's environment. It prints JSON with each case's milliseconds for a
batch: the peer's with no workers and with two, and graphfeed's. The loop reads a value from every
feature row.
"""

import argparse
import importlib
import itertools
import json
import time
import warnings
from functools import partial
from pathlib import Path

import peers

WARM_UP = 5  # more than two workers prepare ahead


def pyg_cases(args):
    from torch_geometric.data import Data

    load = partial(peers.load, args)
    data = Data(x=load("feat"), y=load("label"), edge_index=load("edges"))
    for size, count in ((1024, 20), (32, 300)):
        options = {"input_nodes": load("train"), "batch_size": size}
        yield f"{size} seeds", count, (data, peers.FANOUTS), options, lambda batch: [batch.x]


def dgl_cases(args):
    from dgl.dataloading import NeighborSampler

    graph = peers.dgl_graph(args)
    graph.ndata.update(feat=peers.load(args, "feat"), label=peers.load(args, "label"))
    prefetch = {"prefetch_node_feats": ["feat"], "prefetch_labels": ["label"]}
    given = graph, peers.load(args, "train"), NeighborSampler(peers.FANOUTS, **prefetch)
    for size, count in ((1024, 20), (32, 300)):
        options = {"batch_size": size}
        yield f"{size} seeds", count, given, options, lambda batch: [batch[2][0].srcdata["feat"]]


def database_cases(args):
    import databases

    data, nodes, times = databases.f1(args.dir) if args.kind == "f1" else databases.shop()
    common = {"input_nodes": nodes, "input_time": times, "time_attr": "time", "batch_size": 512}
    for strategy, subgraph in itertools.product(
        ("uniform", "last"), ("directional", "bidirectional")
    ):
        options = common | {"temporal_strategy": strategy, "subgraph_type": subgraph}
        count = 15 if args.kind == "f1" else 60
        yield (
            f"{strategy}, {subgraph}",
            count,
            (data, [128, 64]),
            options,
            lambda b: b.x_dict.values(),
        )


def milliseconds(loader, count, features):
    batches = iter(loader)
    for _ in range(WARM_UP):
        next(batches)
    start = time.perf_counter()
    for batch in itertools.islice(batches, count):
        for x in features(batch):
            x[:, 0].sum()
    return round(1e3 * (time.perf_counter() - start) / count, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["pyg", "dgl", "shop", "f1"])
    parser.add_argument("dir", type=Path, nargs="?")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    modules, name = ("torch_geometric.loader", "graphfeed.pyg"), "NeighborLoader"
    if args.kind == "dgl":
        modules, name = ("dgl.dataloading", "graphfeed.dgl"), "DataLoader"
    theirs, ours = (getattr(importlib.import_module(module), name) for module in modules)
    cases, found = {"pyg": pyg_cases, "dgl": dgl_cases}.get(args.kind, database_cases), {}
    for label, count, given, options, features in cases(args):
        found[label] = [
            milliseconds(kind(*given, **options, num_workers=workers), count, features)
            for kind, workers in ((theirs, 0), (theirs, 2), (ours, 0))
        ]
    print(json.dumps(found))


if __name__ == "__main__":
    main()
