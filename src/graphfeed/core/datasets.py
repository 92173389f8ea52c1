"""What counts as a dataset, and how its epochs are reached."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from graphfeed.core.arguments import whole_number
from graphfeed.core.names import EdgeType

#: Given something large that has `_publish`, returns a stand-in that is cheap to send to a worker.
Share = Callable[[Any], Any]


def is_map_style(dataset: object) -> bool:
    kind = type(dataset)
    indexable = hasattr(kind, "__getitem__") and hasattr(kind, "__len__")
    return indexable and not isinstance(dataset, IterableDataset)


def check_dataset(dataset: object, what: str) -> None:
    if isinstance(dataset, str | bytes) or hasattr(dataset, "__fspath__"):
        raise TypeError(f"{what} needs a dataset, not a path; open a store with SampleStore(path)")
    if not is_map_style(dataset) and not hasattr(dataset, "__iter__"):
        raise TypeError(
            f"{what} needs a dataset with __getitem__ and __len__, or an iterable, "
            f"but got {type(dataset).__name__}"
        )


def has_epochs(dataset: object) -> bool:
    return hasattr(dataset, "num_epochs") and callable(getattr(dataset, "epoch", None))


def holds_batches(dataset: object) -> bool:
    """Whether each sample is known to be a whole minibatch."""
    return isinstance(dataset, DataLoader) or bool(getattr(dataset, "holds_batches", False))


def epoch_of(dataset: Any, epoch: int) -> Any:
    """The samples of pass `epoch`. A dataset without epochs gives the same in every pass."""
    return dataset.epoch(epoch) if has_epochs(dataset) else dataset


def each_sample(dataset: Any) -> Iterator[Any]:
    """Iterate by length where there is one: an IndexError inside must not pass for the end."""
    if is_map_style(dataset):
        return (dataset[index] for index in range(len(dataset)))
    samples: Iterator[Any] = iter(dataset)
    return samples


def portion(dataset: Any, indices: range, share: Share) -> Any:
    """A run of a map-style dataset's samples, as a dataset that holds as little else as it can."""
    if hasattr(type(dataset), "_portion"):
        return dataset._portion(indices, share)
    if type(dataset) in (list, tuple):
        return dataset[indices.start : indices.stop]
    return Subset(dataset, indices)


class EpochDataset(Dataset[Any]):
    """Samples by epoch and index. Indexed directly, it is epoch 0."""

    num_epochs: int | None
    #: Whether each sample is a whole minibatch, which the loader then does not collate.
    holds_batches: bool
    #: Pairs of an edge type that `add_reverse` made and the type whose features it reads.
    added_reverses: tuple[tuple[EdgeType, EdgeType], ...] = ()

    def _length(self, epoch: int) -> int:
        raise NotImplementedError

    def _sample(self, epoch: int, index: int) -> Any:
        raise NotImplementedError

    def _each(self, epoch: int) -> Iterator[Any]:
        return each_sample(Epoch(self, epoch))

    def metadata(self) -> dict[str, Any]:
        raise NotImplementedError

    def epoch(self, epoch: int) -> "Epoch":
        """The samples of one epoch, as a map-style dataset."""
        return Epoch(self, whole_number(epoch, "epoch"))

    def __len__(self) -> int:
        return self._length(0)

    def __getitem__(self, index: int) -> Any:
        return Epoch(self, 0)[index]

    def __iter__(self) -> Iterator[Any]:
        return self._each(0)


class Epoch(Dataset[Any]):
    def __init__(self, source: EpochDataset, number: int) -> None:
        self.source = source
        self.number = number
        self.holds_batches = source.holds_batches
        self.added_reverses = source.added_reverses

    def _portion(self, indices: range, share: Share) -> Any:
        if hasattr(self.source, "_portion"):
            return self.source._portion(indices, share, self.number)
        return Subset(self, indices)

    def __len__(self) -> int:
        return self.source._length(self.number)

    def __getitem__(self, index: int) -> Any:
        position, length = operator.index(index), len(self)
        if not -length <= position < length:
            raise IndexError(f"there is no sample {position:,}: the epoch has {length:,}")
        return self.source._sample(self.number, position % length)

    def __iter__(self) -> Iterator[Any]:
        return self.source._each(self.number)

    def __repr__(self) -> str:
        return f"{self.source!r}.epoch({self.number})"
