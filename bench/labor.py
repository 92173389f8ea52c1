"""LABOR beside neighbour sampling. Each command prints a Markdown table.

python labor.py nodes DATA    # input nodes, on the graphs of accuracy.py
python labor.py time DIR      # time on one core, on a workload; it needs DGL
"""

import argparse
import os
import statistics
import time
from pathlib import Path

import accuracy
import numpy as np
import torch

import graphfeed as gf

FANOUTS, BATCH_SIZE, BATCHES = [10, 10, 10], 1024, 10


def samplers(fanouts):
    return {
        "`NeighborSampler`": gf.NeighborSampler(fanouts),
        "`LaborSampler`": gf.LaborSampler(fanouts),
        "With `layer_dependency=False`": gf.LaborSampler(fanouts, layer_dependency=False),
    }


def nodes(folder):
    print(f"| Graph | Fan-outs | Seeds | {' | '.join(samplers([1]))} |\n|{'---|' * 6}")
    for read in (accuracy.tolokers, accuracy.computers):
        task = read(folder / read.__name__)
        for fanouts, size in (([10, 10], 256), ([10, 10], 1024), ([10, 10, 10], 256)):
            options, counts = {"batch_size": size, "shuffle": True, "drop_last": True}, []
            for sampler in samplers(fanouts).values():
                batches = gf.sample(task.graph, task.train, sampler, **options)
                counts.append(np.mean([len(batches.epoch(e)[0][0]) for e in range(50)]))
            cells = [read.__name__.title(), ",".join(map(str, fanouts)), size, f"{counts[0]:,.0f}"]
            cells += [f"{count / counts[0]:.0%}" for count in counts[1:]]
            print(f"| {' | '.join(map(str, cells))} |")


def timings(folder):
    import dgl

    from graphfeed.dgl import DataLoader

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    dgl.utils.set_num_threads(1)
    edges, train = np.load(folder / "edges.npy"), torch.from_numpy(np.load(folder / "train.npy"))
    graph, g = gf.Topology.from_edges(*edges), dgl.graph(tuple(torch.from_numpy(edges)))
    theirs = dgl.dataloading.LaborSampler(FANOUTS)
    draws = {
        name: gf.sample(graph, train, sampler, batch_size=BATCH_SIZE).__getitem__
        for name, sampler in samplers(FANOUTS).items()
    }
    ours = DataLoader(g, train, theirs, batch_size=BATCH_SIZE).samples
    draws["DGL's `LaborSampler`, in `graphfeed.dgl`"] = ours.__getitem__
    draws["DGL's `LaborSampler`, in DGL"] = lambda i: theirs.sample(g, train.split(BATCH_SIZE)[i])
    results = {name: [] for name in draws}
    for index in range(BATCHES + 1):
        for name, draw in draws.items():
            start = time.perf_counter()
            count = len(draw(index)[0])
            results[name].append((1e3 * (time.perf_counter() - start), count))
    print("| Sampler | ms a batch | Input nodes |\n|---|---|---|")
    for name, each in results.items():
        taken, count = map(statistics.median, zip(*each[1:], strict=True))
        print(f"| {name} | {taken:.0f} | {round(count, -3):,.0f} |")


def main():
    commands = {"nodes": nodes, "time": timings}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=commands)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    commands[args.command](args.folder)


if __name__ == "__main__":
    main()
