"""Time, memory and disk of `Topology.build` on a generated stream, beside `from_edges`.

    python bench/building.py --edges 1e9 --nodes 1e8 --memory 4GB --out .bench/built

The build runs in a process of its own, which this one watches. Edge i's ends are a pure function of
i, so sampled edges are checked against their ids without a copy of the graph.
"""

import argparse
import multiprocessing
import shutil
import time
from pathlib import Path

import numba
import numpy as np
import psutil

import graphfeed as gf

CHUNK = 1 << 20
SHAPES = ("uniform", "skewed", "sorted")


@numba.njit(nogil=True)
def _fraction(number):
    number *= np.uint64(0x9E3779B97F4A7C15)
    number = (number ^ (number >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(number >> np.uint64(11)) * 2.0**-53


@numba.njit(nogil=True)
def _ends(ids, nodes, edges, shape):
    ends = np.empty((2, len(ids)), np.int64)
    for at, edge in enumerate(ids):
        place = edge / edges if shape == 2 else _fraction(np.uint64(2 * edge + 1))
        ends[0, at] = int(_fraction(np.uint64(2 * edge)) * nodes)
        ends[1, at] = int((place**16 if shape == 1 else place) * nodes)
    return ends


def ends(ids, nodes, edges, shape="uniform"):
    """The sources and destinations of these edges. Skewed, a third of them end at one node."""
    return _ends(np.asarray(ids, np.int64), nodes, edges, SHAPES.index(shape))


def stream(nodes, edges, shape="uniform"):
    for start in range(0, edges, CHUNK):
        yield ends(np.arange(start, min(edges, start + CHUNK)), nodes, edges, shape)


def build(args, pipe):
    small = args.out / "warm"
    gf.Topology.build(stream(args.nodes // 1000 + 9, 1000), small, overwrite=True)  # compiles
    shutil.rmtree(small)
    generating = 0.0

    def timed():
        nonlocal generating
        chunks = stream(args.nodes, args.edges, args.shape)
        while (start := time.perf_counter()) and (chunk := next(chunks, None)) is not None:
            generating += time.perf_counter() - start
            yield chunk

    pipe.send(psutil.Process().memory_info())
    start = time.perf_counter()
    gf.Topology.build(timed(), args.out, num_nodes=args.nodes, memory=args.memory)
    pipe.send((time.perf_counter() - start, generating))
    pipe.recv()


def disk_of(folder):
    try:
        return sum(path.stat().st_blocks * 512 for path in folder.rglob("*"))
    except FileNotFoundError:  # a scratch file was freed meanwhile
        return 0


def watch(args):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=build, args=(args, theirs))
    child.start()
    theirs.close()
    before, process = ours.recv(), psutil.Process(child.pid)
    anonymous = resident = disk = looks = 0
    while not ours.poll(0.02):
        now, looks = process.memory_info(), looks + 1
        anonymous, resident = max(anonymous, now.rss - now.shared), max(resident, now.rss)
        disk = disk if looks % 10 else max(disk, disk_of(args.out))
    seconds, generating = ours.recv()
    ours.send(None)
    child.join()
    result, idle = disk_of(args.out), before.rss - before.shared
    print(f"build: {args.edges:,} edges, {args.nodes:,} nodes, {args.shape}, memory={args.memory}")
    print(f"  {seconds:.1f} s, {seconds / args.edges * 1e9:.1f} ns an edge", end=" ")
    print(f"(of which the generator took {generating / args.edges * 1e9:.1f})")
    print(f"  peak anonymous memory {anonymous / 1e9:.2f} GB ({idle / 1e9:.2f} GB before)")
    print(f"  peak resident memory {resident / 1e9:.2f} GB ({before.rss / 1e9:.2f} GB before)")
    print(f"  peak disk {max(disk, result) / 1e9:.2f} GB, result {result / 1e9:.2f} GB")
    return seconds / args.edges


def check(args):
    graph, rng = gf.Topology.open(args.out), np.random.default_rng(0)
    assert (graph.num_nodes(), graph.num_edges()) == (args.nodes, args.edges)
    last = np.arange(max(0, args.edges - 100), args.edges)
    nodes = np.append(
        rng.integers(args.nodes, size=2000), ends(last, args.nodes, args.edges, args.shape)[1]
    )
    src, dst, ids = graph.sample_neighbors(nodes, 50, rng)
    assert np.array_equal(ends(ids, args.nodes, args.edges, args.shape), [src, dst])
    print(f"  {len(ids):,} sampled edges have the right ends; their ids reach {ids.max():,}")


def in_memory(args):
    """With the same mean degree."""
    edges = min(args.edges, args.compare)
    nodes = max(1, args.nodes * edges // args.edges)
    src, dst = ends(np.arange(edges), nodes, edges, args.shape)
    gf.Topology.from_edges(src[:9], dst[:9], nodes)
    start = time.perf_counter()
    graph = gf.Topology.from_edges(src, dst, nodes)
    built = time.perf_counter()
    graph.save(args.out / "compared")
    times = [(end - start) / edges for end in (built, time.perf_counter())]
    shutil.rmtree(args.out / "compared")
    print(f"from_edges: {edges:,} edges, {nodes:,} nodes")
    print(f"  {times[0] * 1e9:.1f} ns an edge, and {times[1] * 1e9:.1f} with save")
    return times


def count(text):
    return int(float(text))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=count, default=10**8)
    parser.add_argument("--nodes", type=count, help="a tenth of the edges by default")
    parser.add_argument("--memory", default="4GB")
    parser.add_argument("--shape", choices=SHAPES, default=SHAPES[0])
    parser.add_argument("--compare", type=count, default=10**8, help="edges for from_edges, or 0")
    parser.add_argument("--out", type=Path, default=Path(".bench/built"), help="a new folder")
    parser.add_argument("--keep", action="store_true", help="leave the topology in --out")
    args = parser.parse_args()
    args.nodes = args.nodes or max(1, args.edges // 10)
    args.out.mkdir(parents=True)
    try:
        times = in_memory(args) if args.compare else None
        each = watch(args)
        check(args)
        if times:
            print(f"ratio: {each / times[0]:.2f}, and {each / times[1]:.2f} with save")
    finally:
        if not args.keep:
            shutil.rmtree(args.out)


if __name__ == "__main__":
    main()
