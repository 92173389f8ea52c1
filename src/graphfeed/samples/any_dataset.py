"""Any of users' datasets, seen as a `SampleSource` is. A plain one has no capabilities."""

import os
from collections.abc import Iterable, Iterator, Sized
from typing import TypeGuard, cast

from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset

from graphfeed._util.aliases import Sample
from graphfeed.errors import GraphfeedError, SampleError
from graphfeed.samples.source import AnyDataset, Indexed, SampleSource, Share

HIDDEN_EPOCHS = (
    "a Subset or ConcatDataset reads only epoch 0 of what it wraps, in every pass. "
    "Wrap dataset.epoch(0) if this is what you want."
)


def is_map_style(dataset: object) -> TypeGuard[Indexed]:
    kind = type(dataset)
    indexable = hasattr(kind, "__getitem__") and hasattr(kind, "__len__")
    return indexable and not isinstance(dataset, IterableDataset)


def check_dataset(dataset: object, what: str) -> None:
    if isinstance(dataset, str | bytes | os.PathLike):
        raise TypeError(f"{what} needs a dataset, not a path; open a store with SampleStore(path)")
    if not is_map_style(dataset) and not hasattr(dataset, "__iter__"):
        raise TypeError(
            f"{what} needs a dataset with __getitem__ and __len__, or an iterable, "
            f"but got {type(dataset).__name__}"
        )


def length_of(items: object) -> int | None:
    """The length of a sampler or an iterable, or None. Many define `__len__` only to refuse."""
    try:
        return len(cast(Sized, items))
    except (NotImplementedError, TypeError, ValueError) as error:
        if isinstance(error, GraphfeedError):
            raise
        return None


def has_epochs(dataset: object) -> TypeGuard[SampleSource]:
    """Epochs and `holds_batches` need no base class, since an iterable may have them too."""
    return hasattr(dataset, "num_epochs") and callable(getattr(dataset, "epoch", None))


def holds_batches(dataset: object) -> bool:
    return isinstance(dataset, DataLoader) or bool(getattr(dataset, "holds_batches", False))


def varies(dataset: object) -> bool:
    return has_epochs(dataset) and dataset.num_epochs != 1


def changes_in_place(dataset: object) -> bool:
    """Whether its epochs differ but are one object, so that only one can be read at a time."""
    return (
        isinstance(dataset, SampleSource)
        and varies(dataset)
        and dataset.epoch(0) is dataset.epoch(1)
    )


def hides_epochs(dataset: object) -> bool:
    """Whether it is one of PyTorch's wrappers, which know of no epochs, around what has several."""
    inner = [dataset.dataset] if isinstance(dataset, Subset) else []
    inner += dataset.datasets if isinstance(dataset, ConcatDataset) else []
    return any(varies(each) or hides_epochs(each) for each in inner)


def epoch_of(dataset: AnyDataset, epoch: int) -> AnyDataset:
    """The samples of pass `epoch`. A dataset without epochs gives the same in every pass."""
    view = dataset.epoch(epoch) if has_epochs(dataset) else dataset
    if view is None:
        raise TypeError(f"{type(dataset).__name__}.epoch() must return that epoch's samples")
    return view


def indexed_epoch(dataset: AnyDataset, epoch: int) -> Indexed:
    """The same, of a dataset that is known to be map-style."""
    return cast(Indexed, epoch_of(dataset, epoch))


def each_sample(dataset: AnyDataset) -> Iterator[Sample]:
    """Iterate by length where there is one: an IndexError inside must not pass for the end."""
    if is_map_style(dataset):
        return (dataset[index] for index in range(len(dataset)))
    return iter(dataset)


def is_thread_safe(dataset: object) -> bool:
    return isinstance(dataset, SampleSource) and dataset.thread_safe is True


def identity_of(dataset: object) -> str | None:
    identity = dataset.identity if isinstance(dataset, SampleSource) else None
    return identity if isinstance(identity, str) and identity else None


def read_ahead(dataset: object, indices: Iterable[int]) -> Iterable[Sample] | None:
    if type(dataset) is Subset:
        return read_ahead(dataset.dataset, (dataset.indices[index] for index in indices))
    return dataset.read_ahead(indices) if isinstance(dataset, SampleSource) else None


def portion_of(dataset: Indexed, indices: range, share: Share) -> Indexed:
    if isinstance(dataset, SampleSource):
        if len(portion := dataset.portion_of(indices, share)) != len(indices):
            raise SampleError(f"portion_of gave {len(portion):,} samples for the {indices}")
        return portion
    if type(dataset) is list or type(dataset) is tuple:
        return dataset[indices.start : indices.stop]
    return subset(dataset, indices)


def subset(dataset: Indexed, indices: range) -> Indexed:
    return Subset(dataset, indices)  # type: ignore[arg-type]
