"""Measure graphfeed on a reference workload. Each command prints one JSON line.

    python ours.py {write,record-dgl,replay,overlap,memory} DIR [options]

`write` makes the stores that the others read. `run.py` runs them all, beside the peers.
"""

import argparse
import itertools
import json
import pickle
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from peers import FANOUTS, dgl_graph, dgl_loader, load

import graphfeed as gf
from graphfeed.transforms import SetBlockListLazyFeatures

ROUNDS = 5
SHORT = 16
SMALL_BATCH, SMALL_BATCHES = 32, 400


def bytes_per_batch(path):
    known = gf.SampleStore(path).metadata()
    return known["bytes"] // sum(known["num_samples"])


def write(args):
    """Sample with our own sampler, into a long store, a short one, and one of small batches."""
    src, dst = np.load(args.dir / "edges.npy", mmap_mode="r")
    graph = gf.Topology.from_edges(src, dst, num_nodes=len(load(args, "label")))
    seeds, sampler = load(args, "train"), gf.NeighborSampler(FANOUTS)
    stores = {
        "long": (seeds, args.batch_size, {"epochs": 2}),
        "short": (seeds[: SHORT * args.batch_size], args.batch_size, {"edge_ids": False}),
        "small": (seeds[: SMALL_BATCHES * SMALL_BATCH], SMALL_BATCH, {}),
    }
    for name, (some, batch_size, options) in stores.items():
        batches = gf.sample(graph, some, sampler, batch_size=batch_size, shuffle=True)
        gf.write_samples(args.dir / name, batches, overwrite=True, **options)
    return {
        "with_edge_ids": bytes_per_batch(args.dir / "long"),
        "without": bytes_per_batch(args.dir / "short"),
    }


def record_dgl(args):
    """The same samples from DGL's loader, as pickles and as stores."""
    args.workers = 0
    samples = list(itertools.islice(dgl_loader(args, dgl_graph(args)), SHORT))
    sizes = {"pickles": sum(len(pickle.dumps(s, protocol=5)) for s in samples) // len(samples)}
    for name, edge_ids in (("with_edge_ids", True), ("without", False)):
        with tempfile.TemporaryDirectory() as folder:
            gf.write_samples(folder, samples, edge_ids=edge_ids)
            sizes[name] = bytes_per_batch(folder)
    return sizes


def make_loader(args, store=None):
    dataset = gf.SampleStore(args.dir / (store or args.store), format=args.format)
    dataset = SetBlockListLazyFeatures(dataset, ["feat"], ["label"])
    loader = gf.GraphDataLoader(dataset, batch_size=None, shuffle=True, seed=0)
    feat = gf.open_features(args.dir / "feat.npy") if args.mapped else load(args, "feat")
    loader.attach_ndata("feat", feat)
    loader.attach_ndata("label", load(args, "label"))
    return loader


def consume(blocks):
    """Read a value from every feature row, all the labels, and all of every block's indices."""
    blocks[0].srcdata["feat"][:, 0].sum()
    blocks[-1].dstdata["label"].sum()
    for block in blocks:
        indptr, indices, _ = (
            block.csc() if isinstance(block, gf.Block) else block.adj_tensors("csc")
        )
        indptr.sum()
        indices.sum()


def timed_pass(loader, step):
    """Milliseconds per batch over a whole pass, from before its threads start."""
    loader.stats.reset()
    start = time.perf_counter()
    for _, _, blocks in loader:
        step(blocks)
    return 1e3 * (time.perf_counter() - start) / loader.stats.batches


def plain_copy(table, out):
    """Milliseconds to fill `out`, already in use, from `table`: the faster of two ways."""
    ways = (lambda piece: out.copy_(piece), lambda piece: np.copyto(out.numpy(), piece.numpy()))
    starts = np.linspace(0, len(table) - len(out), 9).astype(int)
    medians = []
    for way in ways:
        times = []
        for start in starts:
            began = time.perf_counter()
            way(table[start : start + len(out)])
            times.append(time.perf_counter() - began)
        medians.append(1e3 * statistics.median(times))
    return min(medians)


def replay(args):
    """Passes and plain copies take turns, so that both see the same load on the machine."""
    loader, table = make_loader(args), load(args, "feat")
    timed_pass(loader, consume)
    rows = loader.stats.feature_bytes["feat"] // loader.stats.batches // table[0].nbytes
    out = torch.ones(rows, table.shape[1])
    rounds = [(timed_pass(loader, consume), plain_copy(table, out)) for _ in range(ROUNDS)]
    passes, copies = zip(*rounds, strict=True)
    return {
        "ms_per_batch": statistics.median(passes),
        "range": [min(passes), max(passes)],
        "copy_ms": statistics.median(copies),
        "rows_per_batch": rows,
    }


def overlap(args):
    """The share of an epoch spent waiting, when a step takes 1.2 times the loader's batch time."""
    loader = make_loader(args)
    alone = statistics.median(timed_pass(loader, lambda blocks: None) for _ in range(3))
    shares = []
    for _ in range(3):
        timed_pass(loader, lambda blocks: time.sleep(1.2e-3 * alone))
        shares.append(loader.stats.wait_share)
    return {"alone_ms": alone, "wait_share": statistics.median(shares)}


def resident(field):
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(fields[field].split()[0])


def memory(args):
    """Peak memory beyond the features, in batches. The consumer is slow, so the queue fills."""
    warm = make_loader(args, "small")
    next(iter(warm))  # loads the kernels, which are no part of any batch
    warm.close()
    del warm
    loader = make_loader(args)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    sizes = []
    for _ in range(loader.dataset.num_epochs):
        for _, _, blocks in loader:
            frames = [f for b in blocks for f in (b.srcdata, b.dstdata, b.edata)]
            tensors = [t for f in frames for t in f.values()] + [b.edge_index for b in blocks]
            sizes.append(sum(tensor.nbytes for tensor in tensors))
            del frames, tensors
            time.sleep(0.05)
    batch = statistics.mean(sizes)
    return {
        "store_batches": len(sizes),
        "batch_bytes": batch,
        "peak_batches": (resident("VmHWM") - before) / batch,
        "limit_batches": loader.prefetch_depth + 3,
    }


COMMANDS = {f.__name__.replace("_", "-"): f for f in (write, record_dgl, replay, overlap, memory)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--store", choices=["long", "short", "small"], default="long")
    parser.add_argument("--format", choices=["native", "dgl"], default="native")
    parser.add_argument("--mapped", action="store_true", help="read features from feat.npy")
    parser.set_defaults(batch_size=1024)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(json.dumps(COMMANDS[args.command](args)))


if __name__ == "__main__":
    main()
