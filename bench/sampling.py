"""Measure graphfeed's samplers on a reference workload. Each command prints one JSON line.

    python sampling.py {time,write,build} DIR [--kind KIND]

One core and all cores take turns, so that both see the same load on the machine.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from ours import resident
from peers import FANOUTS, LINK_BATCH, load, seed_edges

import graphfeed as gf

BATCHES, ROUNDS = 60, 5


def topology(args, edges=None):
    edges = np.load(args.dir / "edges.npy", mmap_mode="r") if edges is None else edges
    num_nodes = len(np.load(args.dir / "label.npy", mmap_mode="r"))
    return gf.Topology.from_edges(*edges, num_nodes=num_nodes)


def make_batches(args):
    """What the peer of each kind samples, in `peers.py`."""
    blocks, hops = gf.NeighborSampler(FANOUTS), gf.HopSampler(FANOUTS)
    sampler = {
        "neighbors": blocks,
        "hops": hops,
        "links": gf.LinkSampler(blocks, negatives=1, exclude="reverse"),
        "hop-links": gf.LinkSampler(hops, gf.Negatives(1, corrupt="both")),
    }[args.kind]
    seeds, size = (
        (seed_edges(args), LINK_BATCH) if "links" in args.kind else (load(args, "train"), 1024)
    )
    format = "pyg" if "hop" in args.kind else "native"
    seeds = np.resize(seeds.numpy(), BATCHES * size)  # the small workload has fewer
    return gf.sample(topology(args), seeds, sampler, batch_size=size, format=format)


def one_and_all(work):
    cores, times = os.sched_getaffinity(0), {"one_ms": [], "all_ms": []}
    work()
    for _ in range(ROUNDS):
        for name, allowed in (("one_ms", {min(cores)}), ("all_ms", cores)):
            os.sched_setaffinity(0, allowed)
            start = time.perf_counter()
            work()
            times[name].append(1e3 * (time.perf_counter() - start) / BATCHES)
    return {name: statistics.median(each) for name, each in times.items()}


def time_sampling(args):
    batches, counts = make_batches(args), {}

    def work():
        rows = edges = 0
        for batch in batches:
            blocks = isinstance(batch, tuple)
            inputs = batch[0] if blocks else batch.n_id
            inputs.numpy().sum()
            rows += len(inputs)
            edges += sum(block.num_edges() for block in batch[-1]) if blocks else batch.num_edges
        counts.update(rows=rows // BATCHES, edges=edges // BATCHES)

    return one_and_all(work) | counts


def write(args):
    batches = make_batches(args)

    def work():
        with tempfile.TemporaryDirectory(dir=args.dir) as folder:
            gf.write_samples(folder, batches, progress=False)

    return one_and_all(work)


def build(args):
    """The input is read first, so that its mapped pages are in the baseline and not in the peak."""
    edges = np.load(args.dir / "edges.npy", mmap_mode="r")
    gf.Topology.from_edges(*edges[:, :10])  # loads the kernels
    edges.max()
    Path("/proc/self/clear_refs").write_text("5")
    before, start = resident("VmRSS"), time.perf_counter()
    graph = topology(args, edges)
    seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        graph.save(folder)
        saved = sum(path.stat().st_size for path in Path(folder).iterdir())
    return {"seconds": seconds, "saved": saved, "peak": resident("VmHWM") - before}


def main():
    commands = {"time": time_sampling, "write": write, "build": build}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=commands)
    parser.add_argument("dir", type=Path)
    parser.add_argument(
        "--kind", choices=["neighbors", "hops", "links", "hop-links"], default="neighbors"
    )
    args = parser.parse_args()
    print(json.dumps(commands[args.command](args)))


if __name__ == "__main__":
    main()
