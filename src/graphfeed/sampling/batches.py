"""Sampled batches as a lazy dataset."""

from typing import Any

import numpy as np
import xxhash

from graphfeed.core.arguments import whole_number
from graphfeed.core.datasets import EpochDataset
from graphfeed.core.errors import SampleError
from graphfeed.core.ids import Array
from graphfeed.core.random import derive, permutation
from graphfeed.interop.adapters import adapter_named
from graphfeed.interop.base import NO_PYG_BLOCKS
from graphfeed.interop.walk import to_format
from graphfeed.sampling.neighbor import NeighborSampler
from graphfeed.sampling.seeds import SeedNodes
from graphfeed.sampling.topology import Topology

_ORDER, _BATCH = 0, 1  # the two streams that an epoch draws from


class SampledBatches(EpochDataset):
    num_epochs = None
    holds_batches = True

    def __init__(
        self,
        graph: Topology,
        seeds: SeedNodes,
        sampler: NeighborSampler,
        batch_size: int,
        shuffle: bool,
        drop_last: bool,
        seed: int,
        format: str,
    ) -> None:
        self.graph = graph
        self.sampler = sampler
        self.format = format
        self._seeds = seeds
        self._batch_size = batch_size
        self._shuffle = shuffle
        self._drop_last = drop_last
        self._seed = seed
        self._order: tuple[int, Array] | None = None

    def metadata(self) -> dict[str, Any]:
        """The graph's size and how it is sampled, as plain values."""
        seeds = xxhash.xxh3_64()
        for ids in self._seeds.by_type.values():
            seeds.update(ids.tobytes())
        sampling = {
            "sampler": repr(self.sampler),
            "num_seeds": len(self._seeds),
            "seeds_hash": seeds.hexdigest(),
            "batch_size": self._batch_size,
            "shuffle": self._shuffle,
            "drop_last": self._drop_last,
            "seed": self._seed,
        }
        return {"num_nodes": dict(self.graph.counts), "sampling": sampling}

    def _length(self, epoch: int) -> int:
        whole, rest = divmod(len(self._seeds), self._batch_size)
        return whole + (rest > 0 and not self._drop_last)

    def _sample(self, epoch: int, index: int) -> Any:
        start = index * self._batch_size
        numbers = np.arange(start, min(start + self._batch_size, len(self._seeds)))
        if self._shuffle:
            order = self._order  # read once: another thread may be in another epoch
            if order is None or order[0] != epoch:
                key = derive(self._seed, epoch, _ORDER)
                order = self._order = (epoch, permutation(len(self._seeds), key))
            numbers = order[1][numbers]
        key = derive(self._seed, epoch, _BATCH, index)
        return to_format(
            self.sampler.sample(self.graph, self._seeds.take(numbers), key), self.format
        )

    def __repr__(self) -> str:
        return f"sample({self.graph!r}, {len(self._seeds):,} seeds, {self.sampler!r})"


def sample(
    graph: Topology,
    seeds: Any,
    sampler: NeighborSampler,
    *,
    batch_size: int,
    shuffle: bool = False,
    drop_last: bool = False,
    seed: int = 0,
    format: str = "native",
) -> SampledBatches:
    """A dataset of minibatches, each sampled when it is asked for.

    `seeds` is node ids, a mask, or a dict of either by type. Batch `i` of epoch `e` depends only on
    the arguments, `e` and `i`. Hand the result to the loader to sample during training, or to
    `write_samples` to sample ahead of it.

        batches = gf.sample(graph, train_ids, gf.NeighborSampler([10, 10]), batch_size=1024)
    """
    if not isinstance(graph, Topology):
        raise TypeError(
            f"sample needs a Topology, from Topology.from_edges, but got {type(graph).__name__}"
        )
    if not isinstance(sampler, NeighborSampler):
        raise TypeError(
            f"sample needs one of graphfeed's samplers, but got {type(sampler).__qualname__} from "
            f"{type(sampler).__module__}. For another library's, give its loader to write_samples."
        )
    if format == "pyg" and sampler.gives_blocks:
        raise SampleError(NO_PYG_BLOCKS)
    adapter_named(format)
    sampler.check(graph)
    return SampledBatches(
        graph,
        SeedNodes(graph, seeds),
        sampler,
        whole_number(batch_size, "batch_size", 1),
        bool(shuffle),
        bool(drop_last),
        whole_number(seed, "seed", None),
        format,
    )
