"""PyG's `DataLoader`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.utils.data import Subset, default_collate
from torch_geometric.data import Dataset, InMemoryDataset
from torch_geometric.data.data import BaseData
from torch_geometric.typing import TensorFrame, torch_frame

from graphfeed._util.aliases import Array, Sample
from graphfeed._util.arguments import name_list
from graphfeed.graph.marks import is_mark
from graphfeed.interop import pyg_collate
from graphfeed.loader.batch_reader import Reader, Stopwatch
from graphfeed.loader.collate import collate, collate_columns
from graphfeed.loader.loader_samples import LoaderSamples
from graphfeed.pyg.pyg_loader import PygLoader
from graphfeed.samples.source import AnyDataset, SampleSource


@dataclass
class _Collation:
    """Where PyG's rules differ from those of `gf.collate`, which are DGL's."""

    follow_batch: tuple[str, ...]
    exclude_keys: tuple[str, ...]

    def __call__(self, items: Sequence[Sample]) -> Sample:
        match first := items[0]:
            case BaseData():
                return pyg_collate.collate(items, self.follow_batch, self.exclude_keys)
            case torch.Tensor():
                return default_collate(list(items))
            case float():
                return torch.tensor(items, dtype=torch.float32)
            case int():
                return collate(items)
            case str():
                return items
            case TensorFrame():
                return torch_frame.cat(items, dim=0)
            case Mapping():
                return collate_columns(list(items), self)
            case Sequence():  # its strings come as tuples in PyG
                return collate_columns(list(items), lambda column: self(tuple(column)))
        if is_mark(first):
            return collate(items)
        raise TypeError(f"DataLoader cannot batch a {type(first).__name__}")


class DataLoader(PygLoader):
    """Batches small graphs, as PyG's class of this name does.

    A list, or an `InMemoryDataset` with no transform, is read ahead by a thread. Any other dataset
    is read on the caller's thread, unless `num_workers` or `prefetch_depth` says otherwise.

    Args:
        dataset: Graphs, or samples that hold graphs, tensors, numbers and strings.
        batch_size: The number of samples in a batch.
        shuffle: Whether each pass reads them in a new order.
        follow_batch: Attributes that get a vector `NAME_batch`, with the graph of each row.
        exclude_keys: Attributes to leave out.
        **kwargs: The arguments of PyTorch's `DataLoader` and of `gf.GraphDataLoader`.

    Example:
        ```python
        from torch_geometric.data import Data

        from graphfeed.pyg import DataLoader

        pair = Data(x=torch.ones(2, 3), edge_index=torch.tensor([[0], [1]]))
        for batch in DataLoader([pair] * 64, batch_size=32, shuffle=True):
            assert batch.num_graphs == 32
        ```
    """

    def __init__(
        self,
        dataset: AnyDataset,
        batch_size: int | None = 1,
        shuffle: bool = False,
        follow_batch: Iterable[str] | None = None,
        exclude_keys: Iterable[str] | None = None,
        **kwargs: Any,
    ) -> None:
        self.follow_batch, self.exclude_keys = follow_batch, exclude_keys
        kwargs |= {"batch_size": batch_size, "shuffle": shuffle}
        if not any(map(kwargs.get, ("num_workers", "timeout", "pack"))) and not _is_inert(dataset):
            kwargs.setdefault("prefetch_depth", 0)
        if kwargs.get("pack"):
            super().__init__(
                dataset, follow_batch=follow_batch, exclude_keys=exclude_keys, **kwargs
            )
            return
        names = name_list(follow_batch, "follow_batch"), name_list(exclude_keys, "exclude_keys")
        collates = batch_size is not None or kwargs.get("batch_sampler") is not None
        super().__init__(dataset, _Collation(*names) if collates else None, **kwargs)

    def _make_samples(self, seed: int) -> LoaderSamples:
        return LoaderSamples(self._options, seed, partial(_read, Reader(self._options)))


def _is_inert(dataset: object) -> bool:
    """Whether another thread may read it. Users' code may hold a connection, or draw at random."""
    if isinstance(dataset, Subset):
        return _is_inert(dataset.dataset)
    if isinstance(dataset, InMemoryDataset):
        kind = type(dataset)
        own = kind.get is not InMemoryDataset.get or kind.__getitem__ is not Dataset.__getitem__
        return dataset.transform is None and not own
    return type(dataset) in (list, tuple) or isinstance(dataset, SampleSource)


def _read(reader: Reader, indices: Array, key: int) -> Sample:
    return reader.batch(0, indices.tolist(), Stopwatch())[0]
