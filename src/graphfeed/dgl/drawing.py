"""From one batch's seeds to its sample: by our kernels if the sampler is DGL's, or by a call."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import dgl
import numpy as np
import torch
from dgl.dataloading.dataloader import remove_parent_storage_columns
from dgl.utils import recursive_apply
from torch.utils.data import get_worker_info

from graphfeed._util.aliases import Array, Fields, Sample
from graphfeed.dgl.indices import Indices, TypedIds
from graphfeed.dgl.moulds import bare
from graphfeed.dgl.stock_edges import StockEdges, has_callbacks, is_stock_for_edges
from graphfeed.dgl.stock_nodes import StockNodes, is_stock_for_nodes
from graphfeed.dgl.topologies import topology_of
from graphfeed.graph import lineage
from graphfeed.interop.walk import map_leaves

_SEEDS = 1 << 31  # what `dgl.seed` takes
#: DGL's loader rebuilds a sample's containers, which under DGL 1 makes a list of a tuple.
_BATCH = type(recursive_apply((), None))


def seed_from_dgl() -> int:
    """From the generator that `dgl.seed` sets, which is this thread's. JSON holds it exactly."""
    high, low = dgl.random.choice(1 << 26, 2).tolist()
    return int(high << 26 | low)


@contextlib.contextmanager
def seeded(key: int) -> Iterator[None]:
    """Meanwhile, every global generator follows `key`. DGL's cannot be put back, only moved on."""
    python, numpy, later = random.getstate(), np.random.get_state(), seed_from_dgl()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(key)
        for seed in (random.seed, np.random.seed, dgl.seed):
            seed(key % _SEEDS)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
            dgl.seed(later % _SEEDS)


class Drawing:
    """Without `features`, our kernels' graphs get neither the graph's columns nor marks."""

    def __init__(self, graph: Any, sampler: Any, features: bool = True) -> None:
        self.graph, self.sampler, self._features = graph, sampler, features
        self.refresh()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.graph, self.sampler, self._features)

    def refresh(self) -> None:
        """Take the graph and the sampler as they are now. Either may change between passes."""
        graph, sampler = self.graph, self.sampler
        ours = isinstance(graph, dgl.DGLGraph) and not graph.is_block
        for_edges = ours and is_stock_for_edges(sampler)
        stock = None
        if for_edges or (ours and is_stock_for_nodes(sampler)):
            # Reading a lazy column changes it, so threads must not share the graph's own.
            parent = graph.local_var() if self._features else bare(graph)
            stock = (StockEdges if for_edges else StockNodes)(
                graph, parent, sampler, self._features
            )
        self.stock: StockEdges | StockNodes | None = stock
        self.calls_user = stock is None or (for_edges and has_callbacks(sampler))

    @property
    def follows_dgl_seed(self) -> bool:
        """Whether the seed of a pass stands in for draws from DGL's generator."""
        return isinstance(self.stock, StockNodes) or (self.stock is not None and self.stock.draws)

    def __call__(self, seeds: TypedIds, key: int) -> Sample:
        if get_worker_info() is None:
            return self._sample(seeds, key)
        dgl.utils.set_num_threads(1)  # OpenMP's threads do not survive a fork
        dgl.seed(key % _SEEDS)
        sample = self._sample(seeds, key)
        return map_leaves(sample, lambda leaf: remove_parent_storage_columns(leaf, self.graph))

    def _sample(self, seeds: TypedIds, key: int) -> Sample:
        stock = self.stock
        if stock is None:
            return recursive_apply(self.sampler.sample(self.graph, seeds), lambda leaf: leaf)
        return _BATCH(stock(seeds, key))

    def at(self, indices: Indices, share: Array | None, positions: Array, key: int) -> Sample:
        """For `SeedBatches`. The positions are among this rank's `share`, if there is one."""
        return self(indices.take(positions if share is None else share[positions]), key)

    def of_batch(self, seeds: TypedIds) -> Sample:
        """For indices that come in batches. Workers seed only PyTorch's generator."""
        in_worker = get_worker_info() is not None
        if in_worker or not self.follows_dgl_seed:
            return self(seeds, int(torch.randint(1 << 53, ())) if in_worker or self.stock else 0)
        return self(seeds, seed_from_dgl())

    def describe(self, indices: Indices, world: int) -> Fields:
        """What a position in a pass depends on."""
        sampling = {"sampler": type(self.sampler).__name__, "seeds_hash": indices.fingerprint()}
        return {"sampling": sampling | {"ranks": world}} | self.exposure()

    def exposure(self) -> Fields:
        """Which edges the samples may see, by which propagated features are checked."""
        sampler, graph, hides = self.sampler, None, None
        for_edges = isinstance(sampler, dgl.dataloading.EdgePredictionSampler)
        if self.stock is not None:
            graph = lineage.Lineage(topology_of(self.graph).fingerprint)
            # DGL keeps a mask under the name `prob`.
            name, frames = (sampler.sampler if for_edges else sampler).prob, self.graph._edge_frames
            masked = any(name in each and not each[name].is_floating_point() for each in frames)
            hides = "mask" if masked else ""
        if for_edges and sampler.exclude is not None:
            hides = "exclude"
        return {lineage.KEY: lineage.to_json([lineage.Exposure(graph, hides)])}
