"""Time `write_samples` from a topology on disk, within a quarter of its size, and from memory.

    python sweeping.py WORKLOAD [--fanouts 10,10,10] [--seeds N] [--share 0.25] [--scratch DIR]

WORKLOAD is a folder that workload.py wrote. Its `graph` is saved again under the scratch folder.
Each run is a process of its own. Before the swept one, the topology is put out of the page cache.
The bytes read are the kernel's count of what came from the disk, so they leave out cache hits.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import graphfeed as gf


def counter(file: str, name: str) -> int:
    lines = Path("/proc/self", file).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def evict(folder: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run(args: argparse.Namespace, folder: Path, memory: int | None) -> dict[str, float]:
    seeds = np.load(args.workload / "train.npy")[: args.seeds]
    sampler = gf.NeighborSampler([int(count) for count in args.fanouts.split(",")])

    def write(name: str, graph: gf.Topology, seeds: np.ndarray) -> None:
        batches = gf.sample(graph, seeds, sampler, batch_size=1024, shuffle=True)
        gf.write_samples(folder / name, batches, memory=memory, overwrite=True, progress=False)

    graph = gf.Topology.open(folder / "graph")
    if memory is None:
        graph._verify()  # so that every page is mapped
    write("warm", graph, seeds[:2])  # loads the kernels
    if memory is not None:
        del graph
        evict(folder / "graph")
    before, peak, done = counter("status", "VmRSS"), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], counter("status", "VmRSS"))

    threading.Thread(target=watch, daemon=True).start()
    read, start = counter("io", "read_bytes"), time.perf_counter()
    write(args.run, graph if memory is None else gf.Topology.open(folder / "graph"), seeds)
    seconds = time.perf_counter() - start
    done.set()
    read = counter("io", "read_bytes") - read
    return {"seconds": seconds, "read": read, "grown": 1024 * (peak[0] - before)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", type=Path)
    parser.add_argument("--fanouts", default="10,10,10")
    parser.add_argument("--seeds", type=int, default=196_608)
    parser.add_argument("--share", type=float, default=0.25)
    parser.add_argument("--scratch", type=Path)
    parser.add_argument("--run", choices=["memory", "swept"], help=argparse.SUPPRESS)
    args = parser.parse_args()

    def size_of(folder: Path) -> int:
        return sum(path.stat().st_size for path in (folder / "graph").iterdir())

    if args.run:
        memory = int(size_of(args.scratch) * args.share) if args.run == "swept" else None
        print(json.dumps(run(args, args.scratch, memory)))
        return
    with tempfile.TemporaryDirectory(dir=args.scratch or args.workload.parent) as name:
        folder, results = Path(name), {}
        if (args.workload / "graph").exists():
            gf.Topology.open(args.workload / "graph").save(folder / "graph")
        else:
            edges = np.load(args.workload / "edges.npy", mmap_mode="r")
            gf.Topology.from_edges(edges).save(folder / "graph")
        size = size_of(folder)
        print(f"topology {size / 1e6:,.0f} MB, memory= {size * args.share / 1e6:,.0f} MB")
        for kind in ("memory", "swept"):
            command = [sys.executable, *sys.argv, "--scratch", name, "--run", kind]
            each = results[kind] = json.loads(subprocess.check_output(command))
            print(
                f"{kind:>6}: {each['seconds']:6.2f} s, read {each['read'] / 1e6:,.0f} MB from disk "
                f"({each['read'] / size:.1f} topologies), grew by {each['grown'] / 1e6:,.0f} MB"
            )
        manifests = {(folder / kind / "manifest.json").read_bytes() for kind in results}
        ratio = results["swept"]["seconds"] / results["memory"]["seconds"]
        print(f"{ratio:.2f} times as long; the stores are the same: {len(manifests) == 1}")


if __name__ == "__main__":
    main()
