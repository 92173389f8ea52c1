"""The protocol of a dataset of samples."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeAlias, TypeVar

from torch.utils.data import Dataset, Subset

from graphfeed._runtime.parallel import map_ahead
from graphfeed._util.aliases import Fields, Sample
from graphfeed.errors import SampleError
from graphfeed.io.folder import Folder


class Indexed(Protocol):
    """What PyTorch calls a map-style dataset."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Sample: ...


AnyDataset: TypeAlias = Indexed | Iterable[Sample]
_Large = TypeVar("_Large", bound="Shareable")


class Shareable(Protocol):
    def share_through(self: _Large, folder: Folder) -> Callable[[], _Large]: ...


class Share(Protocol):
    """Given a topology, it returns a function that opens it, and is cheap to send to a worker."""

    def __call__(self, large: _Large, /) -> Callable[[], _Large]: ...


class SampleSource(Dataset[Sample]):
    """A dataset of samples that says what it can do, so that graphfeed can do more with it.

    A subclass defines `__len__` and `__getitem__`, which give epoch 0. All else is optional, and
    each default is the cautious one. `gf.sample(...)`, `SampleStore` and the transforms over them
    are sample sources too.

    Attributes:
        num_epochs: How many different epochs there are, or None if they never repeat. The
            default is 1, or None in a class that defines `epoch`.
        holds_batches: Whether each sample is a whole minibatch, which the loader does not collate.
        thread_safe: Whether several threads may index it and its epochs at once. Iterating and
            `write_samples` then use all cores.
        identity: A text that is the same, in any process, only for the same samples. With one, a
            `write_samples` that was stopped goes on from its finished shards.

    Example:
        ```python
        class Squares(gf.SampleSource):
            thread_safe = True
            identity = "the first hundred squares"

            def __len__(self):
                return 100

            def __getitem__(self, index):
                return torch.tensor(index**2)

        gf.write_samples("squares", Squares())
        ```
    """

    num_epochs: int | None = 1
    holds_batches: bool = False
    thread_safe: bool = False
    identity: str | None = None
    #: Whether it runs a sampler for each sample. That also counts for whatever wraps it.
    _draws_samples = False

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__()")

    def __getitem__(self, index: int) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__(index)")

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if "epoch" in vars(cls) and cls.num_epochs == 1 and "num_epochs" not in vars(cls):
            cls.num_epochs = None  # a plan must not take its epochs for the same

    def __iter__(self) -> Iterator[Sample]:
        indices = range(len(self))
        if (ahead := self.read_ahead(indices)) is not None:
            yield from next_samples(iter(ahead), len(indices))
        elif self.thread_safe is True:
            yield from map_ahead(self.__getitem__, indices)
        else:
            yield from (self[index] for index in indices)

    def epoch(self, epoch: int) -> Indexed:
        """The samples of one epoch. Define it, and `num_epochs`, if the epochs differ.

        Args:
            epoch: Its number, from 0. A long run goes past `num_epochs`, so wrap around.

        Returns:
            A dataset with `__len__` and `__getitem__`. It must stay valid while other epochs are
                asked for, so leave this source as it is. If it is a `SampleSource`, give it just
                this one epoch, since a loader that is handed it asks for its `epoch(0)`.
        """
        return self

    def metadata(self) -> Fields:
        """What the samples are, as JSON. A loader state loads only where this is the same.

        Returns:
            By default, the `identity`.
        """
        return {"identity": self.identity} if isinstance(self.identity, str) else {}

    def read_ahead(self, indices: Iterable[int]) -> Iterable[Sample] | None:
        """Read many samples faster than one at a time, given their order.

        Args:
            indices: The samples that are wanted. Draw them only as far ahead as you read.

        Returns:
            Those samples in that order, usually from a generator, which is closed if the pass
                stops early. The default is None, and then the source is indexed.
        """
        return None

    def portion_of(self, indices: range, share: Share) -> Indexed:
        """A run of samples that is cheap to pickle, for a worker of `write_samples(executor=)`.

        Args:
            indices: The samples that the worker will write.
            share: Given a `Topology`, it returns a function that opens it on the worker. The
                topology then travels once, through the store's folder.

        Returns:
            A dataset of just those samples. The default holds this whole source.
        """
        return Subset(self, indices)

    def for_storing(self) -> "SampleSource":
        """What `write_samples` reads in place of this.

        Returns:
            The same samples, without work that a store would undo, such as converting them to
                DGL's graphs. The default is this source.
        """
        return self


def next_samples(ahead: Iterator[Sample], count: int) -> Iterator[Sample]:
    """Exactly `count` of what `read_ahead` gives."""
    for _ in range(count):
        try:
            yield next(ahead)
        except StopIteration:
            raise SampleError("read_ahead gave fewer samples than it was asked for") from None
