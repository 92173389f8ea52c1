"""The whole job in small: generate a graph, sample it to a store, and train from the store."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress
from torch import nn

import graphfeed as gf
from graphfeed._util.aliases import Array

CLASSES, WIDTH, DEGREE = 8, 64, 16
FANOUTS, BATCH_SIZE, STORED_EPOCHS = [10, 10], 512, 2


class SageLayer(nn.Module):
    """GraphSAGE with the mean aggregator, in plain PyTorch."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, outputs)
        self.neighbors = nn.Linear(inputs, outputs, bias=False)

    def forward(self, block: gf.Block, x: torch.Tensor) -> Any:
        indptr, sources, _ = block.csc()
        mean = nn.functional.embedding_bag(sources, x, indptr, include_last_offset=True)
        return self.own(x[: block.num_dst_nodes()]) + self.neighbors(mean)


class Sage(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = SageLayer(WIDTH, 128), SageLayer(128, CLASSES)

    def forward(self, blocks: list[gf.Block]) -> Any:
        return self.second(blocks[1], self.first(blocks[0], blocks[0].srcdata["feat"]).relu())


def generate(nodes: int, seed: int) -> tuple[gf.Topology, Array, Array]:
    """Communities whose features are too noisy to classify a node without its neighbours."""
    rng = np.random.default_rng(seed)
    labels = np.arange(nodes) % CLASSES
    src, dst = rng.integers(nodes // CLASSES * CLASSES, size=(2, nodes * DEGREE))
    src = np.where(rng.random(len(src)) < 0.6, src - labels[src] + labels[dst], src)
    centres = 0.15 * rng.standard_normal((CLASSES, WIDTH), np.float32)
    features = centres[labels] + rng.standard_normal((nodes, WIDTH), np.float32)
    return gf.Topology.from_edges(src, dst, num_nodes=nodes), features, labels


def run(nodes: int, epochs: int, seed: int) -> None:
    # Windows cannot remove a file while it is mapped, so all that uses the folder ends first.
    with tempfile.TemporaryDirectory(prefix="graphfeed-demo-", ignore_cleanup_errors=True) as path:
        _run_in(Path(path), nodes, epochs, seed)


def _run_in(folder: Path, nodes: int, epochs: int, seed: int) -> None:
    torch.manual_seed(seed)
    console = Console(stderr=True)
    with Progress(console=console, disable=not console.is_terminal) as progress:
        store, feature_file = folder / "train", folder / "feat.npy"
        for _ in progress.track([None], description="Generating a graph"):
            graph, features, labels = generate(nodes, seed)
            np.save(feature_file, features)
        sampler, split = gf.NeighborSampler(FANOUTS), nodes // 4
        train, test = (
            gf.sample(graph, ids, sampler, batch_size=BATCH_SIZE, shuffle=True, seed=seed)
            for ids in (np.arange(split), np.arange(split, split + nodes // 10))
        )
        with gf.SampleWriter(store, edge_ids=False) as writer:
            for epoch in range(STORED_EPOCHS):
                for batch in progress.track(train.epoch(epoch), description="Sampling to a store"):
                    writer.write(batch)
                writer.next_epoch()

        def loader_of(dataset: gf.SampleSource) -> gf.GraphDataLoader:
            loader = gf.GraphDataLoader(dataset, shuffle=True, seed=seed)
            loader.attach_ndata("feat", gf.open_features(feature_file), on="inputs")
            loader.attach_ndata("label", labels, on="outputs")
            return loader

        next(iter(loader_of(gf.SampleStore(store))))  # a first run compiles the kernels here
        loader, model = loader_of(gf.SampleStore(store)), Sage()
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        for epoch in range(epochs):
            for _, _, blocks in progress.track(loader, description=f"Training, epoch {epoch + 1}"):
                loss = nn.functional.cross_entropy(model(blocks), blocks[-1].dstdata["label"])
                optimizer.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                optimizer.step()
        with torch.no_grad():
            right = [
                model(blocks).argmax(1) == blocks[-1].dstdata["label"]
                for _, _, blocks in progress.track(loader_of(test), description="Testing")
            ]

    stats, stored = loader.stats, loader.dataset.metadata()
    batches = sum(stored["num_samples"])
    inline = stats.fetch_bytes / stats.batches * batches
    print(f"Graph      {graph.num_nodes():,} nodes, {graph.num_edges():,} edges")
    print(f"Features   {features.nbytes / 1e6:.1f} MB, in a .npy file")
    print(
        f"Store      {stored['bytes'] / 1e6:.1f} MB for {batches} batches "
        f"(their features would add {inline / 1e6:,.0f} MB)"
    )
    print(f"Training   {stats.batches} steps in {stats.total_seconds:.1f} s")
    print(f"Waiting    {stats.wait_share:.1%} of that time was spent waiting for data")
    accuracy = float(torch.cat(right).float().mean())
    print(f"Accuracy   {accuracy:.1%} on held-out nodes (chance is {1 / CLASSES:.1%})")
