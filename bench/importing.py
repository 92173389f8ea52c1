"""Measure an import from CSV, and what it is compared with. Each command prints one JSON line.

    python importing.py {parse,build,whole} DIR [--gapped]

`run.py` runs them all.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import graphfeed as gf


def edge_list(args):
    """With `gapped`, ids are 13 digits long and far apart."""
    path = args.dir / ("gapped.csv" if args.gapped else "edges.csv")
    if not path.exists():
        src, dst = np.load(args.dir / "edges.npy") * (1_000_003 if args.gapped else 1)
        csv.write_csv(pa.table({"src": src, "dst": dst}), path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


def best_of_three(work):
    def seconds():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(seconds() for _ in range(3))


def parse(args):
    path = edge_list(args)
    return {"seconds": best_of_three(lambda: csv.read_csv(path))}


def build(args):
    src, dst = np.load(args.dir / "edges.npy")
    return {"seconds": best_of_three(lambda: gf.Topology.from_edges(src, dst))}


def whole(args):
    """The call alone, and the command with the start of Python. Both write and sync the folder."""
    path, expected = edge_list(args), np.load(args.dir / "edges.npy", mmap_mode="r").shape[1]

    def command():
        with tempfile.TemporaryDirectory(dir=args.dir) as out:
            line = [sys.executable, "-m", "graphfeed", "import", path, "--out", out, "--json"]
            assert json.loads(subprocess.check_output(line))["edges"] == expected

    def call():
        with tempfile.TemporaryDirectory(dir=args.dir) as out:
            gf.import_dataset(path, out)

    found = {"command": best_of_three(command)}
    found["peak"] = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return found | {"seconds": best_of_three(call)}


COMMANDS = {f.__name__: f for f in (parse, build, whole)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--gapped", action="store_true")
    args = parser.parse_args()
    print(json.dumps(COMMANDS[args.command](args)))


if __name__ == "__main__":
    main()
