"""Sampled batches as a lazy dataset."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import torch

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._runtime.random import derive, permutation
from graphfeed._util.aliases import Array, Fields, Ids, Sample
from graphfeed._util.arguments import whole_number
from graphfeed.errors import SampleError
from graphfeed.features.storage import FeatureStorage
from graphfeed.graph.edges import EdgeList
from graphfeed.graph.lineage import Exposure, hidden_by
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import ADDED_REVERSES, SAMPLER_COLUMNS, SAMPLER_FIELDS, AnyType, ByType
from graphfeed.interop.adapter import NO_PYG_BLOCKS, Adapter
from graphfeed.interop.registry import adapter_named, adapter_of
from graphfeed.interop.walk import leaves, to_format
from graphfeed.samples.epochs import EpochSource
from graphfeed.samples.identity import identify
from graphfeed.samples.source import Share
from graphfeed.sampling.builtin import BuiltinSampler
from graphfeed.sampling.sampler import Sampler, describe
from graphfeed.sampling.seed_table import Columns, Form, SeedTable, as_seeds, link_seeds, node_seeds
from graphfeed.sampling.seeds import Seeds
from graphfeed.sampling.sweepable import sweeping
from graphfeed.topology.spare_columns import versions
from graphfeed.topology.topology import Topology

_ORDER, _BATCH = 0, 1  # the two streams that an epoch draws from


@dataclass(repr=False, eq=False)
class SampledBatches(EpochSource):
    graph: Topology
    sampler: Sampler
    format: str
    _seeds: SeedTable
    _batch_size: int
    _shuffle: bool
    _drop_last: bool
    _seed: int
    #: For a user's own sampler: how it gets its seeds, and what it was like before it ran.
    _form: Form | None = None
    _described: str | None = None

    num_epochs = None
    holds_batches = thread_safe = _draws_samples = True

    def __post_init__(self) -> None:
        self.id_fingerprints = self.graph.id_fingerprints
        self._order: tuple[int, Array] | None = None
        self._lock = ForkSafeLock()

    @property
    def identity(self) -> str | None:  # type: ignore[override]
        # NumPy does not promise that a generator draws the same in its next version.
        parts = (
            self.sampler,
            self._form,
            self.format,
            np.__version__,
            *versions(self.graph._extras.spare),
        )
        return identify(self.metadata(), *parts)

    def metadata(self) -> Fields:
        """The graph's size and how it is sampled, as plain values."""
        sampling = {
            "graph_hash": self.graph.fingerprint,
            "sampler": self._described or repr(self.sampler),
            "num_seeds": len(self._seeds),
            "seeds_hash": self._seeds.fingerprint,
            "batch_size": self._batch_size,
            "shuffle": self._shuffle,
            "drop_last": self._drop_last,
            "seed": self._seed,
        }
        return {"num_nodes": dict(self.graph.counts), "sampling": sampling}

    @property
    def _exposures(self) -> list[Exposure]:
        return [self.graph._exposure(hidden_by(self._described or repr(self.sampler)))]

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

    def _sample(self, epoch: int, index: int) -> Sample:
        seeds, key = self._arguments(epoch, index)
        return _draw(self.sampler, self._form, self.format, self.graph, seeds, key)

    def portion_of(self, indices: range, share: Share, epoch: int = 0) -> "_Portion":
        draw = partial(_draw, self.sampler, self._form, self.format)
        return _Portion(share(self.graph), draw, [self._arguments(epoch, i) for i in indices])

    def _sweeping(self, memory: int) -> tuple[bool, str | None]:
        """For `write_samples`: whether to draw in sweeps, and what `memory` cannot bound."""
        return sweeping(self.graph, self.sampler, memory)

    def for_storing(self) -> "SampledBatches":
        return replace(self, format="native")

    def __repr__(self) -> str:
        return f"sample({self.graph!r}, {len(self._seeds):,} seeds, {self.sampler!r})"


def _draw(
    sampler: Sampler, form: Form | None, format: str, graph: Topology, seeds: Columns, key: int
) -> Sample:
    graph._check_files()
    if form is None:
        drawn = cast(BuiltinSampler, sampler).sample(graph, seeds, key)
    else:
        rng = np.random.Generator(np.random.PCG64(key))
        drawn = sampler.sample(graph, form.seeds(seeds), rng)
    if drawn is None:
        raise SampleError(f"{type(sampler).__name__}.sample() must return the sample")
    users = not type(sampler).__module__.startswith("graphfeed.")
    for leaf in leaves(drawn) if users or graph.added_reverses else ():
        if adapter := adapter_of(leaf):
            if graph.added_reverses:
                adapter.set_attr(leaf, ADDED_REVERSES, tuple(graph.added_reverses))
            if users and (own := _own_columns(adapter, leaf)):
                adapter.set_attr(leaf, SAMPLER_COLUMNS, own)
    return to_format(drawn, format)


def _own_columns(adapter: Adapter, graph: object) -> tuple[str, ...]:
    """What a store would take for features. PyG does not tell columns from other tensors."""
    columns = [item for table in adapter.tables(graph) for item in table.columns.items()]
    columns += [item for item in adapter.attrs(graph).items() if torch.is_tensor(item[1])]
    return tuple(sorted({name for name, value in columns if not is_mark(value)} - SAMPLER_FIELDS))


@dataclass
class _Portion:
    """Some batches, still to be sampled, with their own seeds and no others."""

    #: It is called on use and not on unpickling, where an error would look like a broken worker.
    open_graph: Callable[[], Topology]
    draw: Callable[[Topology, Columns, int], Sample]
    arguments: list[tuple[Columns, int]]

    def __len__(self) -> int:
        return len(self.arguments)

    def __getitem__(self, index: int) -> Sample:
        return self.draw(self.open_graph(), *self.arguments[index])


def sample(
    graph: Topology,
    seeds: Seeds | ByType[Ids | EdgeList] | tuple[AnyType, Ids | EdgeList],
    sampler: Sampler,
    *,
    batch_size: int,
    shuffle: bool = False,
    drop_last: bool = False,
    seed: int = 0,
    format: str = "native",
) -> SampledBatches:
    """A dataset of minibatches, each sampled when it is asked for.

    Batch `i` of epoch `e` depends only on the arguments, `e` and `i`. Hand the result to the loader
    to sample during training, or to `write_samples` to sample ahead of it. Iterating over it
    samples on all cores, if a batch takes long enough to gain from that.

    Args:
        graph: The graph to sample from.
        seeds: Ids, a mask, a dict of either by type, or a `Seeds`.
        sampler: One of graphfeed's samplers, or your own. It is copied, so a later change to it
            has no effect. Attributes that are memory maps, topologies or storages are shared.
        batch_size: The number of seeds in a batch.
        shuffle: Whether each epoch deals the seeds into batches anew.
        drop_last: Whether to leave out a last batch that is not full.
        seed: Decides every random draw.
        format: The kind of graph to give: "native", "dgl" or "pyg".

    Returns:
        A `SampleSource` with endless epochs. Indexed directly, it is epoch 0.

    Example:
        ```python
        batches = gf.sample(graph, train_ids, gf.NeighborSampler([10, 10]), batch_size=1024)
        input_nodes, output_nodes, blocks = batches.epoch(3)[0]
        ```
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
            "sample needs one of graphfeed's samplers or a subclass of gf.Sampler, but got "
            f"{type(sampler).__qualname__} from {type(sampler).__module__}. For another "
            "library's, give its loader to write_samples."
        )
    if format == "pyg" and isinstance(sampler, BuiltinSampler) and sampler.gives_blocks:
        raise SampleError(NO_PYG_BLOCKS)
    adapter_named(format)
    graph._check_files()
    large = np.memmap | Topology | FeatureStorage
    try:
        shared = {id(each): each for each in vars(sampler).values() if isinstance(each, large)}
        sampler = copy.deepcopy(sampler, shared)
    except (TypeError, RuntimeError):  # it holds a lock, a file or the like, which must be shared
        sampler = copy.copy(sampler)
    batch_size, seed = whole_number(batch_size, "batch_size", 1), whole_number(seed, "seed", None)
    order = batch_size, bool(shuffle), bool(drop_last), seed
    if isinstance(sampler, BuiltinSampler):
        return SampledBatches(graph, sampler, format, sampler.seed_table(graph, seeds), *order)
    given = as_seeds(seeds, links=False)
    table = link_seeds(graph, given, None) if given.nodes is None else node_seeds(graph, given)
    return SampledBatches(graph, sampler, format, table, *order, Form.of(given), describe(sampler))
