"""From generated edges to a trained epoch, within a budget of memory.

    python bench/large.py [--edges N] [--memory SIZE] [--dir DIR]

By default it takes a billion edges, or as many as fit the free disk, with a tenth as many nodes and
a thousandth as many seeds. Each stage prints its time and the peak of the process's own memory,
beyond what PyTorch and the other libraries took to load. It needs Linux, and removes its files.
"""

import argparse
import contextlib
import shutil
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import torch
from ours import resident

import graphfeed as gf
from graphfeed._util.arguments import byte_count

CLASSES, WIDTH, CHUNK = 16, 64, 1 << 21
#: The topology and its scratch files, the codes, the samples and the packs, with some to spare.
DISK_PER_EDGE = 28


def edge_chunks(edges, nodes):
    """Degrees are skewed, and four edges in five join nodes of one class."""
    rng, groups = np.random.default_rng(0), nodes // CLASSES
    for start in range(0, edges, CHUNK):
        count = min(CHUNK, edges - start)
        dst = rng.integers(nodes, size=count)
        rank = (groups * rng.random(count) ** 2).astype(np.int64)
        kind = np.where(rng.random(count, np.float32) < 0.8, dst, rank) % CLASSES
        yield rank * 2654435761 % groups * CLASSES + kind, dst


class Features(gf.FeatureStorage):
    """Noise that says little about a node's class, until its neighbours' is averaged."""

    dtype, thread_safe = torch.float32, True

    def __init__(self, nodes):
        torch.manual_seed(0)
        self.shape, rows = (nodes, WIDTH), 4093 * CLASSES
        centres = 0.15 * torch.randn(CLASSES, WIDTH)
        self.rows = torch.randn(rows, WIDTH) + centres[torch.arange(rows) % CLASSES]

    def fetch(self, indices, device, pin_memory=False):
        return self.rows.index_select(0, indices % len(self.rows))


class Sage(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(2 * WIDTH, n) for n in (WIDTH, CLASSES))

    def forward(self, blocks, x):
        for layer, block in zip(self.layers, blocks, strict=True):
            indptr, sources, _ = block.csc()
            mean = torch.nn.functional.embedding_bag(sources, x, indptr[:-1])
            x = layer(torch.cat([x[: len(mean)], mean], 1))
            x = x if block is blocks[-1] else x.relu()
        return x


class Watch(threading.Thread):
    """The kernel keeps no peak of anonymous memory, so it is polled."""

    def __init__(self):
        super().__init__(daemon=True)
        self.before, self.peak, self.highest = resident("RssAnon"), 0, 0
        self.start()

    def run(self):
        while True:
            self.peak = max(self.peak, resident("RssAnon") - self.before)
            time.sleep(0.01)

    @contextlib.contextmanager
    def stage(self, label):
        self.peak, start = 0, time.perf_counter()
        yield
        self.highest = max(self.highest, self.peak)
        print(
            f"{label:22}{time.perf_counter() - start:8.1f} s{self.peak / 1e9:8.2f} GB", flush=True
        )


def train(loader):
    """The accuracy on the last tenth of the batches, each scored before it is trained on."""
    model, scores = Sage(), []
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _, nodes, blocks in loader:
        logits, labels = model(blocks, blocks[0].srcdata["feat"]), nodes % CLASSES
        scores.append(float((logits.argmax(1) == labels).float().mean()))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()
    return np.mean(scores[-max(1, len(scores) // 10) :])


def run(folder, edges, memory):
    nodes, watch = edges // 10 // CLASSES * CLASSES, Watch()
    print(f"{edges:,} edges, {nodes:,} nodes and {edges // 1000:,} seeds, in {memory:,} bytes")
    with watch.stage("Generating alone"):
        for _ in edge_chunks(edges, nodes):
            pass
    with watch.stage("Generating, building"):
        chunks = edge_chunks(edges, nodes)
        gf.Topology.build(chunks, folder / "graph", num_nodes=nodes, memory=memory)
    with watch.stage("Opening"):
        graph = gf.Topology.open(folder / "graph")
    with watch.stage("Quantising"):
        feat = gf.quantize(Features(nodes), folder / "feat.gf")
    with watch.stage("Sampling"):
        seeds = np.unique(np.random.default_rng(1).integers(nodes, size=edges // 990))
        seeds = np.random.default_rng(2).permutation(seeds)[: edges // 1000]
        batches = gf.sample(graph, seeds, gf.NeighborSampler([10, 10]), batch_size=1024)
        gf.write_samples(folder / "samples", batches, edge_ids=False, memory=memory)
    with gf.GraphDataLoader(gf.SampleStore(folder / "samples"), shuffle=True, seed=0) as loader:
        loader.attach_ndata("feat", feat, on="inputs")
        with watch.stage("Planning"):
            report = loader.plan(memory // 2, 10 * edges, folder / "packs")
        with watch.stage("Training"):
            accuracy = train(loader)
    sizes = {
        each.name: sum(f.stat().st_size for f in [each, *each.rglob("*")] if f.is_file())
        for each in sorted(folder.iterdir())
    }
    print(", ".join(f"{name} {size / 1e9:.2f} GB" for name, size in sizes.items()))
    print(f"The plan's method was {report.method!r}; waiting took {loader.stats.wait_share:.0%}.")
    print(f"Accuracy {accuracy:.1%}. The peak was {watch.highest / memory:.2f} of the budget.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--edges", type=int)
    parser.add_argument("--memory", default="4GB")
    parser.add_argument("--dir", type=Path, default=Path(__file__).parent.parent / ".bench")
    args = parser.parse_args()
    args.dir.mkdir(parents=True, exist_ok=True)
    edges = args.edges or min(10**9, shutil.disk_usage(args.dir).free // DISK_PER_EDGE)
    gf.Topology, gf.quantize, gf.write_samples, gf.GraphDataLoader  # noqa: B018  # they load now
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        run(Path(folder), edges, byte_count(args.memory, "--memory"))


if __name__ == "__main__":
    main()
