"""`graphfeed.dgl.GraphDataLoader`."""

import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from torch.utils.data import DistributedSampler, default_convert

from graphfeed._util.aliases import Array, Sample
from graphfeed.dgl.drawing import seeded
from graphfeed.dgl.structure_only import StructureSamples, no_samples, without_features
from graphfeed.loader.batch_reader import Reader, Stopwatch
from graphfeed.loader.ranks import rank_and_world
from graphfeed.loader.redrawing import RedrawingLoader
from graphfeed.samples.any_dataset import holds_batches, is_map_style


class GraphDataLoader(RedrawingLoader):
    """DGL's `GraphDataLoader`: it batches a dataset of whole graphs.

    Unlike `gf.GraphDataLoader`, it shuffles anew at every `iter()`, from PyTorch's generator, and
    splits among ranks exactly as DGL does. The methods are those of `gf.GraphDataLoader`.

    Args:
        dataset: Graphs, or samples that hold them, such as `(graph, label)`.
        collate_fn: Makes a batch of a list of samples.
        use_ddp: Whether to split each epoch among the ranks.
        ddp_seed: With `use_ddp`, it decides the shuffle.
        **kwargs: PyTorch's loader arguments, and those of `gf.GraphDataLoader`, such as `device`.

    Example:
        ```python
        import dgl
        from graphfeed.dgl import GraphDataLoader

        dataset = [(dgl.rand_graph(10, 30), number % 2) for number in range(100)]
        for graphs, labels in GraphDataLoader(dataset, batch_size=32, shuffle=True):
            sizes = graphs.batch_num_nodes()
        ```
    """

    def __init__(
        self,
        dataset: Any,
        collate_fn: Callable[[Sample], Sample] | None = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        **kwargs: Any,
    ) -> None:
        self._order = bool(kwargs.get("shuffle")), bool(kwargs.get("drop_last"))
        self._own_order = any(kwargs.get(name) is not None for name in ("sampler", "batch_sampler"))
        ours = holds_batches(dataset) or kwargs.keys() & {"shard", "ddp_tail"}
        if use_ddp and is_map_style(dataset) and not (self._own_order or ours):
            # As in DGL, `drop_last` then evens out the ranks, and each keeps its short last batch.
            (rank, world), (shuffle, drop_last) = rank_and_world(), self._order
            sized: Any = dataset
            split: object = DistributedSampler(sized, world, rank, shuffle, ddp_seed, drop_last)
            kwargs |= {"sampler": split, "shuffle": False, "drop_last": False, "shard": False}
        if (
            collate_fn is None
            and kwargs.get("batch_size", 1) is None
            and not holds_batches(dataset)
        ):
            collate_fn = default_convert
        super().__init__(
            dataset, collate_fn=collate_fn, use_ddp=use_ddp, ddp_seed=ddp_seed, **kwargs
        )

    @cached_property
    def samples(self) -> StructureSamples:
        """The batches of all ranks as a lazy dataset, without what is attached."""
        options = copy.copy(self._options)
        if self._own_order or not options.map_style:
            raise no_samples("it does not choose the order itself")
        options.dataset, options.sampler = range(len(options.dataset)), None
        options.shuffle, options.drop_last = self._order
        return StructureSamples(options, self._fresh_seed(), partial(_batch, Reader(self._options)))


def _batch(reader: Reader, positions: Array, key: int) -> Sample:
    with seeded(key):
        return without_features(reader.batch(0, positions.tolist(), Stopwatch())[0])
