"""Run graphfeed beside its peers, one process at a time.

    python bench/run.py [WORKLOAD] [--only SECTION ...]

It needs the environments that `make bench` sets up, and keeps its data in .bench/.
docs/benchmarks.md explains each figure.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from workload import SIZES, write

ROOT = Path(__file__).resolve().parent.parent
PYTHONS = {
    "ours": sys.executable,
    "dgl": ROOT / ".peers/dgl/bin/python",
    "pyg": ROOT / ".peers/pyg/bin/python",
}
ONLINE = {"dgl-online": "dgl", "graphbolt": "dgl", "pyg": "pyg"}
SAMPLING_PEERS = {
    "neighbors": ["dgl-sample", "graphbolt-sample"],
    "hops": ["pyg-sample"],
    "links": ["dgl-link", "graphbolt-link"],
    "hop-links": ["pyg-link"],
}
WAYS = ("pandas", "ours")
missed = []


def run(environment, script, *arguments, **variables):
    command = [PYTHONS[environment], ROOT / "bench" / script, *map(str, arguments)]
    variables = {**os.environ, "DGLBACKEND": "pytorch", **variables}
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=variables)
    return json.loads(done.stdout.splitlines()[-1])


def best(name, times):
    """A peer's time per batch: the better of no workers and two."""
    show(name, f"{min(times.values()):.2f} ms ({min(times, key=times.get)} workers)")
    return min(times.values())


def peer(name, environment, *arguments):
    runs = {w: run(environment, "peers.py", name, *arguments, "--workers", w) for w in (0, 2)}
    return best(name, {workers: found["ms_per_batch"] for workers, found in runs.items()})


def show(label, text):
    print(f"  {label:50}{text}", flush=True)


def target(label, value, *, least=None, most=None, unit="x"):
    met = value >= least if most is None else value <= most
    bound = f"at least {least}" if most is None else f"at most {most}"
    show(f"  {label}", f"{value:.2f}{unit}  ({bound}{unit}: {'met' if met else 'MISSED'})")
    if not met:
        missed.append(label)


def replay(folder, sizes):
    """Replay: 1024 seeds, fan-out 10,10,10, per batch"""
    by_hand = peer("dgl-replay", "dgl", folder)
    online = min(peer(name, env, folder) for name, env in ONLINE.items())
    for label, environment, options, variables in [
        ("native format", "ours", [], {}),
        ("DGL format", "dgl", ["--format", "dgl"], {}),
        ("native, features in a .npy file", "ours", ["--mapped"], {}),
        ("native, consumer on one thread", "ours", [], {"OMP_NUM_THREADS": "1"}),
    ]:
        ours = run(environment, "ours.py", "replay", folder, *options, **variables)
        ms, (low, high), copy = ours["ms_per_batch"], ours["range"], ours["copy_ms"]
        show(f"graphfeed, {label}", f"{ms:.2f} ms ({low:.1f} to {high:.1f})")
        target("against dgl-replay", by_hand / ms, least=5)
        target("against the fastest online peer", online / ms, least=8)
        show("  time over a plain copy's", f"{ms / copy:.2f}x  (copy {copy:.1f} ms; goal 1.5x)")


def size(folder, sizes):
    """Stored size, per batch"""
    recorded = run("dgl", "ours.py", "record-dgl", folder)
    show("DGL's pickles", f"{recorded['pickles'] / 1e6:.2f} MB")
    for sampler, stored in (("our sampler", sizes), ("DGL's sampler", recorded)):
        for key, note, least in (("with_edge_ids", "", 4), ("without", ", edge_ids=False", 8)):
            show(f"graphfeed, {sampler}{note}", f"{stored[key] / 1e6:.2f} MB")
            target("smaller than the pickles", recorded["pickles"] / stored[key], least=least)


def memory(folder, sizes):
    """Peak memory beyond the features"""
    for store in ("short", "long"):
        found = run("ours", "ours.py", "memory", folder, "--store", store)
        show(
            f"a store of {found['store_batches']} batches",
            f"{found['batch_bytes'] / 1e6:.0f} MB each",
        )
        target("peak", found["peak_batches"], most=found["limit_batches"], unit=" batches")


def overlap(folder, sizes):
    """Overlap: a consumer that sleeps 1.2 times the loader's batch time"""
    found = run("ours", "ours.py", "overlap", folder)
    show("the loader alone", f"{found['alone_ms']:.2f} ms")
    target("share of the epoch spent waiting", 100 * found["wait_share"], most=5, unit="%")


def small(folder, sizes):
    """Replay of small batches: 32 seeds, per batch"""
    options = ("--batch-size", 32, "--batches", 397)
    by_hand = peer("dgl-replay", "dgl", folder, *options)
    for format, environment in (("native", "ours"), ("dgl", "dgl")):
        ours = run(environment, "ours.py", "replay", folder, "--store", "small", "--format", format)
        show(f"graphfeed, {format} format", f"{ours['ms_per_batch']:.2f} ms")
        target("against dgl-replay", by_hand / ours["ms_per_batch"], least=1)


def batching(folder, sizes):
    """Batching 128 small graphs, per batch"""
    for name, label, least in (("dgl", "DGL's GraphDataLoader", 3), ("pyg", "PyG's DataLoader", 1)):
        times = run(name, "batching.py", name)
        theirs = best(f"{label}, features inline", {w: times[f"peer, {w} workers"] for w in (0, 2)})
        for kind in (each for each in times if not each.startswith("peer")):
            show(f"graphfeed, features attached: {kind}", f"{times[kind]:.2f} ms")
            target(f"against {label}", theirs / times[kind], least=least)


def sampling(folder, sizes):
    """Sampling: structure with edge ids, fan-out 10,10,10, per batch"""
    for kind, peers in SAMPLING_PEERS.items():
        fastest = min(peer(name, "pyg" if "pyg" in name else "dgl", folder) for name in peers)
        ours = run("ours", "sampling.py", "time", folder, "--kind", kind)
        show(f"graphfeed, {kind}", f"{ours['all_ms']:.2f} ms ({ours['rows']:,} input nodes)")
        target(f"against {' and '.join(peers)}", fastest / ours["all_ms"], least=2)
        target("all cores over one", ours["one_ms"] / ours["all_ms"], least=1.7)
        if kind == "neighbors":
            little = run("ours", "sampling.py", "time", prepared("small"), "--kind", kind)
            per_edge = [each["one_ms"] / each["edges"] * 1e6 for each in (little, ours)]
            show(
                "  per sampled edge, on one core",
                "{:.1f} ns on small, {:.1f} here".format(*per_edge),
            )
            target("growth from small", per_edge[1] / per_edge[0], most=2)
    written = run("ours", "sampling.py", "write", folder)
    show("graphfeed, neighbors, written to a store", f"{written['all_ms']:.2f} ms")
    target("all cores over one", written["one_ms"] / written["all_ms"], least=1.7)


def topology(folder, sizes):
    """Building the topology of the papers workload"""
    found = run("ours", "sampling.py", "build", prepared("papers", features=False))
    show(
        "from 240 million mapped edges",
        f"{found['seconds']:.1f} s, {found['saved'] / 1e9:.2f} GB saved",
    )
    target("peak memory over the saved size", found["peak"] / found["saved"], most=1.5)


def importing(folder, sizes):
    """Importing an edge list from CSV"""
    build, seconds = run("ours", "importing.py", "build", folder)["seconds"], {}
    show("building the topology", f"{build:.2f} s")
    for label, options in (("ids from 0", []), ("ids of 13 digits", ["--gapped"])):
        parse = run("ours", "importing.py", "parse", folder, *options)["seconds"]
        found = run("ours", "importing.py", "whole", folder, *options)
        seconds[label] = found["seconds"]
        show(f"{label}: pyarrow's read_csv", f"{parse:.2f} s")
        show("graphfeed", f"{found['seconds']:.2f} s; as a command, {found['command']:.2f} s")
        target("over three parses and a build", found["seconds"] / (3 * parse + build), most=1)
        target("peak memory", found["peak"] / 1e9, most=3, unit=" GB")
    little = run("ours", "importing.py", "whole", prepared("small"))["seconds"]
    show("the small workload", f"{little:.2f} s, {little / seconds['ids from 0']:.3f} of the time")


def database(folder, sizes):
    """Importing a database of Parquet files: the middle of three runs, in turns"""
    seconds = []
    for rows in (2_000_000, 20_000_000):
        tables = ROOT / ".bench/database" / str(rows)
        run("ours", "import_tables.py", "write", tables, "--rows", rows)
        runs = [[run("ours", "import_tables.py", w, tables) for w in WAYS] for _ in range(3)]
        theirs, ours = (
            {key: sorted(each[at][key] for each in runs)[1] for key in ("seconds", "peak")}
            for at in range(2)
        )
        for way, found in zip(WAYS, (theirs, ours), strict=True):
            show(f"{rows:,} rows: {way}", f"{found['seconds']:.2f} s, {found['peak'] / 1e9:.2f} GB")
        seconds.append(ours["seconds"])
    target("against pandas", theirs["seconds"] / ours["seconds"], least=1)
    target("peak memory over pandas'", ours["peak"] / theirs["peak"], most=1)
    target("time for ten times the rows", seconds[1] / seconds[0], most=13)


def remote(folder, sizes):
    """Replay through a proxy that adds 20 ms to each request, per batch"""
    found = run("ours", "remote.py", folder)
    show("graphfeed, from local disk", f"{found['local']:.2f} ms")
    for name in ("s3", "hdfs"):
        ms, bulk, pickles = (found[f"{name} {each}"] for each in ("store", "bulk", "pickles"))
        show(f"{name}: a batch's bytes, in bulk", f"{bulk:.2f} ms")
        show(f"{name}: a pickle a batch, read in the loop", f"{pickles:.2f} ms")
        show(f"{name}: graphfeed", f"{ms:.2f} ms")
        target("over local replay plus bulk transfer", ms / (found["local"] + bulk), most=1.25)
        target("against the pickles", pickles / ms, least=5)


def switching(folder, sizes):
    """One import: the same program with a peer's loader and with ours, per batch"""
    f1 = Path(os.environ.get("GRAPHFEED_TEST_DATA", ROOT.parent / "shared/data"), "f1")
    jobs = [("pyg", folder), ("dgl", folder), ("shop",), *[("f1", f1)] * f1.is_dir()]
    for job in jobs:
        found = run("dgl" if job[0] == "dgl" else "pyg", "switching.py", *job)
        for label, (alone, with_workers, ms) in found.items():
            theirs = best(f"{job[0]}, {label}: the peer", {0: alone, 2: with_workers})
            show("graphfeed", f"{ms:.2f} ms")
            target("against it", theirs / ms, least=1.5 if job[0] == "f1" or "32" in label else 3)


def fewer(folder, sizes):
    """Fewer bytes: a three-layer GraphSAGE's batches, decoded to float32"""
    times = run("ours", "fewer_bytes.py", "product", folder)
    for name, seconds in times.items():
        show(f"the neighbours' mean: {name}", f"{seconds:.2f} s")
    fastest = min(times["torch.int32"], times["torch.int64"])
    target("against torch.sparse.mm (goal 2)", fastest / times["ours"], least=1)
    cost = run("ours", "fewer_bytes.py", "prepare", folder)
    show("propagating and quantising", f"{cost['propagate']:.1f} s and {cost['quantize']:.1f} s")
    peers = {"dgl-replay": "dgl", **ONLINE}
    plain = min(peer(name, env, folder, "--batches", 30) for name, env in peers.items())
    print("  With propagated features, and a hop fewer:")
    same = min(peer(name, env, folder, "--propagated") for name, env in peers.items())
    ours = {}
    for label, options in {
        "float32, three hops": ["feat.npy"],
        "8 bits, three hops": ["quantized.gf"],
        "propagated": ["propagated.npy"],
        "propagated, 8 bits": ["both.gf"],
        "propagated, 8 bits, from the file": ["both.gf", "--mapped"],
        "propagated, 4 bits": ["both4.gf"],
    }.items():
        found = run("ours", "fewer_bytes.py", "replay", folder, "--features", *options)
        ms = ours[label] = found["ms_per_batch"]
        show(
            f"graphfeed, {label}", f"{ms:.2f} ms, {found['bytes'] / 1e6:.1f} MB, {plain / ms:.1f}x"
        )
    ms = ours["propagated, 8 bits"]
    target("against the fastest peer's three hops (goal 25)", plain / ms, least=10)
    show("  against the peer with propagated features", f"{same / ms:.2f}x")
    for label, other in (("the peer", plain), ("our three hops", ours["float32, three hops"])):
        epochs = 1e3 * (cost["propagate"] + cost["quantize"]) / (other - ms) / found["batches"]
        show(f"  epochs that repay it, beside {label}", f"{epochs:.2f}")


UNSTORED = (batching, sampling, switching, topology, importing, database)
SECTIONS = {f.__name__: f for f in (replay, size, memory, overlap, small, fewer, *UNSTORED, remote)}


def prepared(workload, features=True):
    folder = ROOT / ".bench" / workload
    if not (folder / ("train.npy" if features else "label.npy")).exists():  # the last one written
        print(f"Preparing the {workload} workload in {folder}", file=sys.stderr)
        write(SIZES[workload], folder, features)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", nargs="?", choices=SIZES, default="products")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS)[:-1])
    args = parser.parse_args()
    folder, sizes = prepared(args.workload), None
    if set(args.only) - {f.__name__ for f in UNSTORED}:
        sizes = run("ours", "ours.py", "write", folder)
    for name in args.only:
        print(f"\n{SECTIONS[name].__doc__}", flush=True)
        SECTIONS[name](folder, sizes)
    print(f"\nTargets missed: {len(missed)}")


if __name__ == "__main__":
    main()
