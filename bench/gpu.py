"""How long a model on a GPU waits for its batches, and how much of the PCIe link they take.

    python gpu.py [--device cuda] [--nodes 1000000] [--batches 40]

It generates a graph, stores three-hop samples, and trains a GraphSAGE from them with float32 and
quantised features, each with and without `device_memory`. With `--device cpu` nothing crosses, and
the run shows only that the benchmark works.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import workload

import graphfeed as gf

FANOUTS, DEGREE, WIDTH, HIDDEN = [5, 10, 15], 20, 100, 128
#: `device_memory`, as a share of the float32 features.
DEVICE_SHARE = 0.1
PASSES = 3


class Sage(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = itertools.pairwise([WIDTH, HIDDEN, HIDDEN, workload.COMMUNITIES])
        self.layers = torch.nn.ModuleList(torch.nn.Linear(2 * a, b) for a, b in sizes)

    def forward(self, blocks: list[gf.Block]) -> torch.Tensor:
        x = blocks[0].srcdata["feat"]
        for layer, block in zip(self.layers, blocks, strict=True):
            (src, dst), own = block.edges(), x[: block.num_dst_nodes()]
            sums = torch.zeros_like(own).index_add_(0, dst, x.index_select(0, src))
            degrees = own.new_zeros(len(own)).index_add_(0, dst, own.new_ones(len(dst)))
            x = layer(torch.cat([own, sums / degrees.clamp(min=1).unsqueeze(1)], 1))
            x = x if layer is self.layers[-1] else x.relu()
        return x


def train(batches, device: torch.device) -> float:
    """The seconds of one pass. Reading each loss makes the wait in `next()` the GPU's idle time."""
    torch.manual_seed(0)
    model = Sage().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    start = time.perf_counter()
    for _, _, blocks in batches:
        loss = torch.nn.functional.cross_entropy(model(blocks), blocks[-1].dstdata["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
    return time.perf_counter() - start


def link_rate(device: torch.device) -> float:
    """The bytes a second of a plain copy from pinned memory."""
    source, seconds = torch.empty(256 << 20, dtype=torch.uint8, pin_memory=True), []
    target = torch.empty_like(source, device=device)
    for _ in range(5):
        torch.cuda.synchronize(device)
        start = time.perf_counter()
        target.copy_(source, non_blocking=True)
        torch.cuda.synchronize(device)
        seconds.append(time.perf_counter() - start)
    return source.nbytes / min(seconds)


def measure(loader: gf.GraphDataLoader, device: torch.device) -> list[float]:
    """For a batch: the seconds in all, the seconds of waiting, and the bytes that crossed."""
    train(loader, device)  # compiles the kernels and fills the allocators
    passes = []
    for _ in range(PASSES):
        loader.stats.reset()
        passes.append(
            (train(loader, device), loader.stats.wait_seconds, loader.stats.transfer_bytes)
        )
    return [statistics.median(column) / len(loader) for column in zip(*passes, strict=True)]


def run(folder: Path, device: torch.device, nodes: int, batches: int) -> None:
    batch_size = min(1024, nodes // batches)
    workload.write(workload.Size(nodes, DEGREE * nodes, WIDTH, batches * batch_size), folder)
    edges, feat, label, seeds = (
        np.load(folder / f"{name}.npy") for name in ("edges", "feat", "label", "train")
    )
    graph = gf.Topology.from_edges(*edges, num_nodes=nodes)
    samples = gf.sample(graph, seeds, gf.NeighborSampler(FANOUTS), batch_size=batch_size)
    gf.write_samples(folder / "samples", samples, epochs=1)

    def loader_of(features: object) -> gf.GraphDataLoader:
        loader = gf.GraphDataLoader(gf.SampleStore(folder / "samples"), device=device)
        loader.attach_ndata("feat", features, on="inputs")
        loader.attach_ndata("label", label, on="outputs")
        return loader

    link = link_rate(device) if device.type == "cuda" else 0.0
    name = f"{torch.cuda.get_device_name(device)}, {link / 1e9:.1f} GB/s" if link else device
    ready = [next(iter(loader_of(feat)))] * batches
    alone = min(train(ready, device) for _ in range(2)) / batches
    budget = int(DEVICE_SHARE * feat.nbytes)
    print(f"{name}; {nodes:,} nodes; {batches} batches of {batch_size:,} seeds")
    print(f"A step alone takes {1e3 * alone:.1f} ms. device_memory is {budget / 1e6:.1f} MB.\n")
    print("| Features | Hits on the device | ms a batch | ms waiting | MB crossing | Link busy |")
    print("|---|---|---|---|---|---|")
    for bits in (None, 8, 4):
        features = gf.quantize(feat, bits=bits) if bits else feat
        for cached in (False, True):
            with loader_of(features) as loader:
                report = loader.plan(device_memory=budget, progress=False) if cached else None
                seconds, waited, crossed = measure(loader, device)
            rates = [each.device_hit_rate for each in report.features] if report else []
            cells = (
                f"{bits} bits" if bits else "float32",
                f"{max(rates):.0%}" if rates else "no cache",
                f"{1e3 * seconds:.1f}",
                f"{1e3 * waited:.1f}",
                f"{crossed / 1e6:.1f}",
                f"{crossed / seconds / link:.0%}" if link else "no link",
            )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--batches", type=int, default=40)
    args = parser.parse_args()
    if args.device.type == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; --device cpu runs the benchmark without one")
    with tempfile.TemporaryDirectory() as name:
        run(Path(name), args.device, args.nodes, args.batches)
