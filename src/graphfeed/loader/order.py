"""The order of an epoch: a pure function of the seed, the epoch and the rank."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from graphfeed._runtime.random import derive, permutation
from graphfeed._util.aliases import Array
from graphfeed._util.arguments import whole_number
from graphfeed.loader.options import Options
from graphfeed.loader.progress import Progress
from graphfeed.loader.ranks import chunks, rank_and_world
from graphfeed.loader.seed_batches import SeedBatches, Step
from graphfeed.samples.any_dataset import epoch_of, indexed_epoch, length_of

_T = TypeVar("_T")
_Result = TypeVar("_Result")

SHUFFLE = 2  # apart from the streams of `gf.sample`, which may have been given the same seed
_RUN = 1 << 16


def own_order(options: Options, epoch: int, start: int = 0, stream: int = SHUFFLE) -> Array:
    """As `indices`, for a loader that is given no sampler."""
    length = len(indexed_epoch(options.dataset, epoch))
    mine = options.split().positions(length, start)
    return permutation(length, options.key(epoch, stream))[mine] if options.shuffle else mine


def indices(options: Options, epoch: int, start: int = 0) -> Iterable[int]:
    """This rank's indices into a map-style dataset, once `start` of all ranks' are consumed."""
    if options.sampler is not None:
        return itertools.islice(options.sampler, start, None)
    mine = own_order(options, epoch, start)
    runs = (mine[at : at + _RUN].tolist() for at in range(0, len(mine), _RUN))
    return itertools.chain.from_iterable(runs)


def index_batches(options: Options, epoch: int, start: int = 0) -> Iterator[list[int]]:
    batches: Iterator[list[int]]
    if options.batch_sampler is not None:
        batches = map(list, itertools.islice(options.batch_sampler, start, None))
    else:
        batches = chunks(indices(options, epoch, start), options.batch_size or 1, options.drop_last)
    if not isinstance(options.dataset, SeedBatches):
        return batches
    key, places = (
        derive(options.draw_seed, rank_and_world()[0]),
        itertools.count(start, stride(options)),
    )
    return (Step(each, derive(key, at)) for each, at in zip(batches, places, strict=False))


def stride(options: Options) -> int:
    """How far one step moves the position: in samples, or for an iterable, in batches."""
    return options.split().world * ((options.batch_size or 1) if options.map_style else 1)


def num_steps(options: Options, epoch: int, start: int = 0) -> int:
    """The batches that this rank gets. Raises TypeError where that cannot be known."""
    if options.batch_sampler is not None:
        return max(0, _length(options.batch_sampler) - start)
    items = epoch_of(options.dataset, epoch) if options.sampler is None else options.sampler
    length = _length(items)
    size = options.batch_size or 1

    def batches(samples: int) -> int:
        return samples // size if options.drop_last else -(-samples // size)

    if options.map_style:
        return batches(options.split().count(max(0, length - start)))
    return options.split().count(max(0, batches(length) - start))


def _length(items: object) -> int:
    """Callers of `len`, such as `list` and Lightning, take only a TypeError to mean "unknown"."""
    if (length := length_of(items)) is None:
        raise TypeError(f"the loader has no length, since its {type(items).__name__} has none")
    return length


def announce_epoch(options: Options, epoch: int) -> None:
    """Tell the user's own sampler, such as a `DistributedSampler`, that the epoch has changed."""
    inner = getattr(options.batch_sampler, "sampler", None)
    for sampler in (options.sampler, options.batch_sampler, inner):
        if sampler is not None and hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)


class DrawnAhead(Generic[_T]):
    """An order that is drawn well ahead of its use, so an error in it is kept until its turn."""

    def __init__(self, items: Iterable[_T] = ()) -> None:
        self.items = items
        self.error: Exception | None = None

    def __iter__(self) -> Iterator[_T]:
        try:
            yield from self.items
        except Exception as error:
            self.error = error

    def in_turn(self, results: Iterable[_Result]) -> Iterator[_Result]:
        """What was made of the items, and then the error that ended them, if one did."""
        yield from results
        if self.error is not None:
            raise self.error


class EpochSampler:
    """`loader.sampler`: the current epoch's indices. Trainers call its `set_epoch`."""

    def __init__(self, options: Options, progress: Progress) -> None:
        self._options = options
        self._progress = progress

    def set_epoch(self, epoch: int) -> None:
        self._progress.set_epoch(whole_number(epoch, "epoch"))

    def __iter__(self) -> Iterator[int]:
        self._need_indices()
        return iter(indices(self._options, self._progress.epoch))

    def __len__(self) -> int:
        self._need_indices()
        options = self._options
        if options.sampler is not None:
            return _length(options.sampler)
        return options.split().count(len(indexed_epoch(options.dataset, self._progress.epoch)))

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or self._options.sampler is None:
            raise AttributeError(f"the loader's sampler has no attribute {name!r}")
        return getattr(self._options.sampler, name)

    def _need_indices(self) -> None:
        if not self._options.map_style:
            raise TypeError("an iterable dataset has no indices")
