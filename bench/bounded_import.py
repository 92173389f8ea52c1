"""An import from Parquet parts with 13-digit ids, within a budget of memory.

    python bench/bounded_import.py WORKLOAD [--share S] [--memory SIZE] [--dir DIR] [--features]

It takes the first share of a workload's edges, folded onto the same share of its nodes, with a node
table of labels and a training split. It imports them with the budget and then without one, each in
a process of its own, and checks that the two manifests, which hold the hash of every file, are the
same. Peaks count from after the libraries have loaded. It needs Linux, and removes its files.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from ours import resident

import graphfeed as gf

PART_ROWS = 1 << 22


def original_ids(numbers, nodes, text):
    """They ascend with gaps of every size, so the rows of an array still belong to their nodes."""
    gap = 9 * 10**12 // nodes
    ids = pa.array(10**12 + numbers * gap + numbers * 2654435761 % gap)
    return pc.binary_join_element_wise("n", ids.cast(pa.string()), "") if text else ids


def write_inputs(args, folder):
    edges, labels = (np.load(args.workload / f"{n}.npy", "r") for n in ("edges", "label"))
    count, nodes = int(edges.shape[1] * args.share), int(len(labels) * args.share)
    (folder / "edges").mkdir()
    for part, start in enumerate(range(0, count, PART_ROWS)):
        ends = edges[:, start : min(count, start + PART_ROWS)] % nodes
        table = pa.table([original_ids(end, nodes, args.text) for end in ends], ["src", "dst"])
        pq.write_table(table, folder / "edges" / f"part-{part:05}.parquet")
    table = {"id": original_ids(np.arange(nodes), nodes, args.text), "label": labels[:nodes]}
    pq.write_table(pa.table(table), folder / "nodes.parquet")
    train = np.load(args.workload / "train.npy")
    train = original_ids(train[train < nodes], nodes, args.text)
    pq.write_table(pa.table({"id": train}), folder / "train.parquet")
    if args.features and args.share == 1:
        (folder / "feat.npy").symlink_to((args.workload / "feat.npy").resolve())
    elif args.features:
        np.save(folder / "feat.npy", np.load(args.workload / "feat.npy", "r")[:nodes])
    return count, nodes


def measure(folder, memory, undirected):
    """The kernel keeps no peak of anonymous memory, so it is polled."""
    importer = gf.import_dataset
    before = {field: resident(field) for field in ("RssAnon", "VmRSS")}
    peaks, free = dict.fromkeys([*before, "disk"], 0), shutil.disk_usage(folder).free

    def watch():
        while True:
            for field, start in before.items():
                peaks[field] = max(peaks[field], resident(field) - start)
            peaks["disk"] = max(peaks["disk"], free - shutil.disk_usage(folder).free)
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
    start, feat = time.perf_counter(), folder / "feat.npy"
    importer(
        folder / "edges",
        folder / "out",
        nodes=folder / "nodes.parquet",
        features={"feat": feat} if feat.exists() else None,
        splits={"train": folder / "train.parquet"},
        undirected=undirected,
        memory=memory,
    )
    print(json.dumps({"seconds": time.perf_counter() - start, **peaks}))


def run(args, folder):
    edges, nodes = write_inputs(args, folder)
    print(f"{edges:,} edges and {nodes:,} nodes")
    print(f"{'memory=':10}{'time':>10}{'own memory':>14}{'with maps':>14}{'disk':>14}")
    manifests = []
    for memory in (args.memory, "1TB"):
        line = [sys.executable, __file__, folder, "--memory", memory, "--measure"]
        got = json.loads(subprocess.check_output(line + ["--undirected"] * args.undirected))
        sizes = "".join(f"{got[key] / 1e9:11.3f} GB" for key in ("RssAnon", "VmRSS", "disk"))
        print(f"{memory:10}{got['seconds']:8.1f} s{sizes}", flush=True)
        manifests.append((folder / "out" / "dataset.json").read_bytes())
        shutil.rmtree(folder / "out")
        if args.bounded_only:
            return
    assert manifests[0] == manifests[1], "the datasets differ"
    print("The datasets are the same.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", type=Path)
    parser.add_argument("--share", type=float, default=1)
    parser.add_argument("--memory", default="1GB")
    parser.add_argument("--dir", type=Path, help="for its files; by default, the workload's")
    parser.add_argument("--features", action="store_true", help="import feat.npy too")
    parser.add_argument("--text", action="store_true", help="put a letter before each id")
    parser.add_argument("--undirected", action="store_true")
    parser.add_argument("--bounded-only", action="store_true")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure(args.workload, args.memory, args.undirected)
    with tempfile.TemporaryDirectory(dir=args.dir or args.workload) as folder:
        return run(args, Path(folder))


if __name__ == "__main__":
    main()
