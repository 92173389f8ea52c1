"""Measure propagating and quantising, and replay with their results. Each prints one JSON line.

    python fewer_bytes.py {product,prepare,replay} DIR [options]

`prepare` writes what `replay`, `disk.py --propagated` and `peers.py --propagated` read. `run.py`
and `run_disk.py` run them.
"""

import argparse
import json
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from disk import STORES, drop_from_cache, opened_graph
from ours import ROUNDS, consume, resident, timed_pass
from peers import FANOUTS, load

import graphfeed as gf


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def warm_kernels(folder):
    """Loading them is no part of any figure."""
    graph, path = gf.Topology.from_edges([0, 1], [1, 0]), folder / "warm.gf"
    gf.quantize(gf.propagate(graph, np.ones((2, 2), np.float32), path))
    path.unlink()


def product(args):
    """The mean of the neighbours alone. PyTorch's matrix is built and normalised beforehand."""
    graph, x = opened_graph(args), load(args, "feat")
    (relation,) = graph.relations.values()
    degrees = graph.in_degrees()
    values = (1 / degrees.float()).repeat_interleave(degrees)
    indices = [torch.tensor(each) for each in (relation.indptr, relation.sources)]
    matrices = {
        kind: torch.sparse_csr_tensor(*(each.to(kind) for each in indices), values, (len(x),) * 2)
        for kind in (torch.int32, torch.int64)
    }
    ways = {str(kind): lambda m=matrix: torch.sparse.mm(m, x) for kind, matrix in matrices.items()}
    ways["ours"] = lambda: gf.propagate(graph, x, keep_self=False)
    ways["ours, with own rows"] = lambda: gf.propagate(graph, x)
    some = torch.arange(0, len(x), 997)
    torch.testing.assert_close(ways["ours"]().fetch(some), ways["torch.int32"]()[some])
    rounds = [{name: seconds(way) for name, way in ways.items()} for _ in range(3)]
    return {name: statistics.median(each[name] for each in rounds) for name in ways}


def prepare(args):
    """From the file of features to files, which are synced."""
    graph, feat = opened_graph(args), gf.open_features(args.dir / "feat.npy")
    warm_kernels(args.dir)
    if args.memory:
        drop_from_cache(args.dir / "feat.npy")
    Path("/proc/self/clear_refs").write_text("5")
    before, wide = resident("VmRSS"), args.dir / "propagated.npy"
    found = {"propagate": seconds(lambda: gf.propagate(graph, feat, wide, memory=args.memory))}
    found["peak"] = resident("VmHWM") - before
    found["quantize"] = seconds(lambda: gf.quantize(gf.open_features(wide), args.dir / "both.gf"))
    if args.memory:
        wide.unlink()  # the disk's room is needed for packs
    else:
        gf.quantize(feat, args.dir / "quantized.gf")
        gf.quantize(gf.open_features(wide), args.dir / "both4.gf", bits=4)
    for name, count in STORES.items():
        seeds, sampler = load(args, "train")[: count * 1024], gf.NeighborSampler(FANOUTS[1:])
        batches = gf.sample(graph, seeds, sampler, batch_size=1024, shuffle=True)
        gf.write_samples(args.dir / f"{name}, two hops", batches, overwrite=True)
    return found


def replay(args):
    """The features are held in memory, as they are for the peers."""
    feat = gf.open_features(args.dir / args.features)
    store = "epoch, two hops" if feat.propagated else "long"
    loader = gf.GraphDataLoader(gf.SampleStore(args.dir / store), shuffle=True, seed=0)
    rows = feat.undecoded()
    if hasattr(feat, "bits"):
        wide = "propagated.npy" if feat.propagated else "feat.npy"
        held = gf.quantize(gf.open_features(args.dir / wide), bits=feat.bits)
    else:
        held = torch.from_numpy(np.load(args.dir / args.features))
    loader.attach_ndata("feat", feat if args.mapped else held, on="inputs")
    loader.attach_ndata("label", load(args, "label"), on="outputs")
    timed_pass(loader, consume)
    passes, stats = [timed_pass(loader, consume) for _ in range(ROUNDS)], loader.stats
    count = stats.feature_bytes["feat"] / stats.batches / feat.row_bytes
    return {
        "ms_per_batch": statistics.median(passes),
        "batches": stats.batches,
        "bytes": count * rows.row_bytes,
    }


COMMANDS = {f.__name__: f for f in (product, prepare, replay)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--memory", help="propagate's budget; the features then start on disk")
    parser.add_argument("--features", default="both.gf", help="the file to replay with")
    parser.add_argument("--mapped", action="store_true", help="read the features from their file")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(json.dumps(COMMANDS[args.command](args)))


if __name__ == "__main__":
    main()
