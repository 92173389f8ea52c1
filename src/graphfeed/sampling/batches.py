"""Sampled batches as a lazy dataset."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._runtime.parallel import map_ahead
from graphfeed._runtime.random import derive, permutation
from graphfeed._util.aliases import Array
from graphfeed._util.arguments import whole_number
from graphfeed.errors import SampleError
from graphfeed.graph.names import ADDED_REVERSES
from graphfeed.graph.structure import Structure
from graphfeed.interop.adapter import NO_PYG_BLOCKS
from graphfeed.interop.registry import adapter_named
from graphfeed.interop.walk import leaves, to_format
from graphfeed.samples.source import EpochDataset, Share
from graphfeed.sampling.builtin import Sampler
from graphfeed.sampling.seeds import Columns, SeedTable
from graphfeed.topology.topology import Reference, Topology

_ORDER, _BATCH = 0, 1  # the two streams that an epoch draws from


class SampledBatches(EpochDataset):
    num_epochs = None
    holds_batches = True

    def __init__(
        self,
        graph: Topology,
        seeds: SeedTable,
        sampler: Sampler,
        batch_size: int,
        shuffle: bool,
        drop_last: bool,
        seed: int,
        format: str,
    ) -> None:
        self.graph = graph
        self.id_fingerprints = graph.id_fingerprints
        self.sampler = sampler
        self.format = format
        self._seeds = seeds
        self._batch_size = batch_size
        self._shuffle = shuffle
        self._drop_last = drop_last
        self._seed = seed
        self._order: tuple[int, Array] | None = None
        self._lock = ForkSafeLock()

    def metadata(self) -> dict[str, Any]:
        """The graph's size and how it is sampled, as plain values."""
        sampling = {
            "graph_hash": self.graph.fingerprint,
            "sampler": repr(self.sampler),
            "num_seeds": len(self._seeds),
            "seeds_hash": self._seeds.fingerprint,
            "batch_size": self._batch_size,
            "shuffle": self._shuffle,
            "drop_last": self._drop_last,
            "seed": self._seed,
        }
        return {"num_nodes": dict(self.graph.counts), "sampling": sampling}

    def _length(self, epoch: int) -> int:
        whole, rest = divmod(len(self._seeds), self._batch_size)
        return whole + (rest > 0 and not self._drop_last)

    def _arguments(self, epoch: int, index: int) -> tuple[Columns, int]:
        """A batch's seeds and key: all that it takes, beside the graph, to sample it anywhere."""
        start = index * self._batch_size
        numbers = np.arange(start, min(start + self._batch_size, len(self._seeds)))
        if self._shuffle:
            with self._lock():
                if self._order is None or self._order[0] != epoch:
                    key = derive(self._seed, epoch, _ORDER)
                    self._order = (epoch, permutation(len(self._seeds), key))
                numbers = self._order[1][numbers]
        return self._seeds.take(numbers), derive(self._seed, epoch, _BATCH, index)

    def _sample(self, epoch: int, index: int) -> Any:
        return _draw(self.graph, self.sampler, self._arguments(epoch, index), self.format)

    def _each(self, epoch: int) -> Iterator[Any]:
        return map_ahead(partial(self._sample, epoch), range(self._length(epoch)))

    def _portion(self, indices: range, share: Share, epoch: int = 0) -> "_Portion":
        arguments = [self._arguments(epoch, index) for index in indices]
        return _Portion(share(self.graph), self.sampler, arguments, self.format)

    def _native(self) -> "SampledBatches":
        """What a store writes in place of this, so that its bytes do not depend on the format."""
        native = copy.copy(self)
        native.format = "native"
        return native

    def __repr__(self) -> str:
        return f"sample({self.graph!r}, {len(self._seeds):,} seeds, {self.sampler!r})"


class _Portion:
    """Some batches, still to be sampled, with their own seeds and no others."""

    def __init__(
        self,
        graph: Topology | Reference,
        sampler: Sampler,
        arguments: list[tuple[Columns, int]],
        format: str,
    ) -> None:
        self._graph, self._sampler, self._arguments, self._format = (
            graph,
            sampler,
            arguments,
            format,
        )

    def __len__(self) -> int:
        return len(self._arguments)

    def __getitem__(self, index: int) -> Any:
        # Opened here and not on unpickling, where an error would look like a broken worker.
        graph = self._graph.open() if isinstance(self._graph, Reference) else self._graph
        return _draw(graph, self._sampler, self._arguments[index], self._format)


def _draw(graph: Topology, sampler: Sampler, arguments: tuple[Columns, int], format: str) -> Any:
    drawn = sampler.sample(graph, *arguments)
    for leaf in leaves(drawn) if graph.added_reverses else ():
        if isinstance(leaf, Structure):
            leaf.attrs[ADDED_REVERSES] = tuple(graph.added_reverses)
    return to_format(drawn, format)


def sample(
    graph: Topology,
    seeds: Any,
    sampler: Sampler,
    *,
    batch_size: int,
    shuffle: bool = False,
    drop_last: bool = False,
    seed: int = 0,
    format: str = "native",
) -> SampledBatches:
    """A dataset of minibatches, each sampled when it is asked for.

    `seeds` is ids, a mask, a dict of either by type, or a `Seeds`. Batch `i` of epoch `e` depends
    only on the arguments, `e` and `i`. Hand the result to the loader to sample during training, or
    to `write_samples` to sample ahead of it. Iterating over it samples on all cores.

        batches = gf.sample(graph, train_ids, gf.NeighborSampler([10, 10]), batch_size=1024)
    """
    if not isinstance(graph, Topology):
        raise TypeError(
            f"sample needs a Topology, from Topology.from_edges, from_dgl or from_pyg, "
            f"but got {type(graph).__name__}"
        )
    if isinstance(sampler, type):
        raise TypeError(f"sample needs an instance, such as {sampler.__name__}(...), not the class")
    if seeds is None:
        raise TypeError("sample needs seeds; range(graph.num_nodes()) takes every node")
    if not isinstance(sampler, Sampler):
        raise TypeError(
            f"sample needs one of graphfeed's samplers, but got {type(sampler).__qualname__} from "
            f"{type(sampler).__module__}. For another library's, give its loader to write_samples."
        )
    if format == "pyg" and sampler.gives_blocks:
        raise SampleError(NO_PYG_BLOCKS)
    adapter_named(format)
    sampler = copy.deepcopy(sampler)
    batch_size, seed = whole_number(batch_size, "batch_size", 1), whole_number(seed, "seed", None)
    return SampledBatches(
        graph,
        sampler.seed_table(graph, seeds),
        sampler,
        batch_size,
        bool(shuffle),
        bool(drop_last),
        seed,
        format,
    )
