"""What counts as a dataset, and how its epochs are reached."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, TypeAlias

from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, Subset

from graphfeed._util.arguments import whole_number

#: What a dataset holds at one index: graphs, tensors and plain values, in tuples, lists and dicts.
Sample: TypeAlias = Any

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


def varies(dataset: Any) -> bool:
    return has_epochs(dataset) and dataset.num_epochs != 1


def hides_epochs(dataset: Any) -> bool:
    """Whether it is one of PyTorch's wrappers, which know of no epochs, around what has several."""
    inner = [dataset.dataset] if isinstance(dataset, Subset) else []
    inner += dataset.datasets if isinstance(dataset, ConcatDataset) else []
    return any(varies(each) or hides_epochs(each) for each in inner)


HIDDEN_EPOCHS = (
    "a Subset or ConcatDataset reads only epoch 0 of what it wraps, in every pass. "
    "Wrap dataset.epoch(0) if this is what you want."
)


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


def reading_ahead(dataset: Any, indices: Iterable[int], stack: ExitStack) -> Any:
    """The same samples, read ahead in the order of `indices` until `stack` closes.

    None where that would gain nothing; `indices` is then left untouched.
    """
    if type(dataset) is Subset:
        inner = reading_ahead(dataset.dataset, (dataset.indices[i] for i in indices), stack)
        return None if inner is None else Subset(inner, dataset.indices)
    return dataset._ahead(indices, stack) if hasattr(type(dataset), "_ahead") else None


class EpochDataset(Dataset[Any]):
    """Samples by epoch and index. Indexed directly, it is epoch 0."""

    num_epochs: int | None
    #: Whether each sample is a whole minibatch, which the loader then does not collate.
    holds_batches: bool

    def _length(self, epoch: int) -> int:
        raise NotImplementedError

    def _sample(self, epoch: int, index: int) -> Any:
        raise NotImplementedError

    def _each(self, epoch: int) -> Iterator[Any]:
        return each_sample(Epoch(self, epoch))

    def _ahead(self, indices: Iterable[int], stack: ExitStack, epoch: int = 0) -> Any:
        return None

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

    def _ahead(self, indices: Iterable[int], stack: ExitStack) -> Any:
        return self.source._ahead(indices, stack, self.number) if type(self) is Epoch else None

    def _portion(self, indices: range, share: Share) -> Any:
        if hasattr(self.source, "_portion"):
            return self.source._portion(indices, share, self.number)
        return Subset(self, indices)

    def __len__(self) -> int:
        return self.source._length(self.number)

    def __getitem__(self, index: int) -> Any:
        return self.source._sample(self.number, self.position(index))

    def position(self, index: int) -> int:
        position, length = operator.index(index), len(self)
        if not -length <= position < length:
            raise IndexError(f"there is no sample {position:,}: the epoch has {length:,}")
        return position % length

    def __iter__(self) -> Iterator[Any]:
        return self.source._each(self.number)

    def __repr__(self) -> str:
        return f"{self.source!r}.epoch({self.number})"
