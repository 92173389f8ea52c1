"""Features on disk, and loaders over them, for the tests of plans."""

import contextlib
import os
from pathlib import Path

import numpy as np
from support import plain, random_edges

import graphfeed as gf

ROWS, EDGES, WIDTH = 20_000, 60_000, 64
#: Budgets under which the loaders below choose each method.
BUDGETS = {
    "direct": {"memory": "1MB"},
    "kept": {"memory": "1MB", "disk": "100MB"},
    "windows": {"memory": "1MB", "disk": "1.5MB"},
    "memory": {"memory": "50MB"},
}


def batches(seeds=24 * 64, **options):
    graph = gf.Topology.from_edges(*random_edges(ROWS, EDGES), num_nodes=ROWS)
    return gf.sample(graph, np.arange(seeds), gf.NeighborSampler([4, 4]), batch_size=64, **options)


def table(rows=ROWS, shape=(WIDTH,), seed=0):
    return np.random.default_rng(seed).random((rows, *shape), np.float32)


def prepare(folder):
    gf.write_samples(folder / "store", batches(shuffle=True), epochs=2)
    np.save(folder / "feat.npy", table())
    return folder


def loader_in(folder, feat=None, dataset=None, **options):
    dataset = gf.SampleStore(folder / "store") if dataset is None else dataset
    loader = gf.GraphDataLoader(dataset, **{"seed": 0, **options})
    feat = gf.open_features(folder / "feat.npy") if feat is None else feat
    loader.attach_ndata("feat", feat, on="inputs")
    return loader


def planned(loader, method, directory=None, **options):
    report = loader.plan(**{**BUDGETS[method], "directory": directory, **options})
    assert report.method == method, report
    return report


def passes(loader, count=1):
    return [[plain(batch) for batch in loader] for _ in range(count)]


def check_rows(loader, expected):
    count = 0
    for nodes, _, blocks in loader:
        assert np.array_equal(blocks[0].srcdata["feat"], expected[nodes])
        count += 1
    assert count == len(loader)


def packs_in(directory):
    return sorted(Path(directory).glob("graphfeed-packs/*.pack*"))


def disk_use(directory):
    """Of the files in `directory`, the nameless ones that this process holds included."""
    sizes = {}
    for path in [*Path("/proc/self/fd").iterdir(), *Path(directory).rglob("*")]:
        with contextlib.suppress(OSError):
            if os.path.realpath(path).startswith(str(directory)) and path.is_file():
                sizes[path.stat().st_ino] = path.stat().st_size
    return sum(sizes.values())
