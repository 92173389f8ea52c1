"""Stored link batches whose negatives are dealt out anew in each epoch."""

import copy
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Fields, Sample
from graphfeed._util.arguments import whole_number
from graphfeed._util.messages import warn_caller
from graphfeed.samples import any_dataset, marking_transforms
from graphfeed.samples.epochs import Epoch, EpochSource
from graphfeed.samples.identity import identify
from graphfeed.samples.link_layouts import Dealer
from graphfeed.samples.provenance import exposures_of, layers_of, metadata_of
from graphfeed.samples.source import Indexed, SampleSource, Share
from graphfeed.samples.transform import Transform

_STREAM = 4  # apart from those of `gf.sample` and the loader, which may have the same seed
_REJECTS = "true_edges='reject'"  # as in a sampler's `repr`, which is all that a store knows of it


class ShuffleNegatives(EpochSource):
    """Deals each link batch's negatives out anew in each epoch, among positives of the same type.

    Replaying a store shows each positive the same negatives again and again, which costs recall.
    With this, one stored epoch gives endless different ones. Only the negatives' destinations move,
    each with the neighbours that were sampled for it. Batch `i` of epoch `e` depends only on
    `seed`, `e` and `i`.

    In a batch with times, a destination's tree never goes to a positive that is earlier than the
    tree. No move makes a pair that is one of the batch's positives, but it may make another true
    edge, so samples that were drawn with `true_edges="reject"` give a warning.

    Args:
        dataset: A `SampleStore`, or another map-style dataset, of link batches with negatives. They
            may have pair graphs, or PyG's binary or triplet fields, in any format.
        seed: Decides every deal.

    Raises:
        SampleError: On reading a sample that has no negatives, or that cannot be dealt safely.

    Example:
        ```python
        sampler = gf.LinkSampler(gf.NeighborSampler([10]), negatives=2, exclude="self")
        gf.write_samples("links", gf.sample(graph, range(1000), sampler, batch_size=250))
        loader = gf.GraphDataLoader(gf.transforms.ShuffleNegatives(gf.SampleStore("links")))
        ```
    """

    num_epochs = None

    def __init__(self, dataset: Indexed, seed: int = 0) -> None:
        any_dataset.check_dataset(dataset, "ShuffleNegatives")
        if not any_dataset.is_map_style(dataset):
            raise TypeError(
                "ShuffleNegatives needs a dataset with __getitem__ and __len__, but a "
                f"{type(dataset).__name__} can only be iterated. Store it with write_samples first."
            )
        self.dataset, self.seed = dataset, whole_number(seed, "seed", None)
        self.holds_batches = any_dataset.holds_batches(dataset)
        self.thread_safe = any_dataset.is_thread_safe(dataset)
        self._timed = {exposure.hides for exposure in exposures_of(dataset)} == {"time"}
        self._latest: tuple[int, Indexed] | None = None
        if any_dataset.hides_epochs(dataset):
            warn_caller(any_dataset.HIDDEN_EPOCHS)
        described = (metadata_of(layer).get("sampling") for layer in layers_of(dataset))
        if any(
            _REJECTS in str(each.get("sampler")) for each in described if isinstance(each, dict)
        ):
            warn_caller(
                f"these negatives were drawn with {_REJECTS}, but ShuffleNegatives does not have "
                "the graph, so a pair that it deals may be a true edge. It avoids only the batch's "
                "own positives. If no negative may be an edge, store more epochs instead."
            )

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_latest": None}

    @property
    def identity(self) -> str | None:  # type: ignore[override]
        inner = any_dataset.identity_of(self.dataset)
        return inner and identify(inner, type(self), Dealer, self.seed)

    def metadata(self) -> Fields:
        """Those of `dataset`, with the seed as `shuffle_negatives`."""
        return metadata_of(self.dataset) | {"shuffle_negatives": self.seed}

    def _stored(self, epoch: int) -> Indexed:
        """The latest is kept, since a user's source may do much work to give an epoch."""
        if (latest := self._latest) is None or latest[0] != epoch:
            latest = self._latest = epoch, any_dataset.indexed_epoch(self.dataset, epoch)
        return latest[1]

    def _dealing(self, epoch: int) -> Callable[[int, Sample], Sample]:
        return partial(_dealt, derive(self.seed, epoch, _STREAM), self._timed)

    def _length(self, epoch: int) -> int:
        return len(self._stored(epoch))

    def _sample(self, epoch: int, index: int) -> Sample:
        return self._dealing(epoch)(index, self._stored(epoch)[index])

    def read_ahead(self, indices: Iterable[int], epoch: int = 0) -> Iterable[Sample] | None:
        now, later = itertools.tee(map(Epoch(self, epoch).position, indices))
        ahead = any_dataset.read_ahead(self._stored(epoch), later)
        return None if ahead is None else _each_dealt(self._dealing(epoch), now, ahead)

    def portion_of(self, indices: range, share: Share, epoch: int = 0) -> Indexed:
        stored = any_dataset.portion_of(self._stored(epoch), indices, share)
        return _DealtPortion(self._dealing(epoch), indices, stored)

    def for_storing(self) -> "ShuffleNegatives":
        storable = copy.copy(self)
        if isinstance(self.dataset, SampleSource):
            storable.dataset = self.dataset.for_storing()
        return storable

    def __repr__(self) -> str:
        return f"ShuffleNegatives({self.dataset!r:.200}, seed={self.seed})"


def _dealt(key: int, timed: bool, index: int, sample: Sample) -> Sample:
    return Dealer(derive(key, index), timed).dealt(sample)


def _each_dealt(
    dealing: Callable[[int, Sample], Sample], indices: Iterator[int], samples: Iterable[Sample]
) -> Iterator[Sample]:
    try:
        yield from (dealing(index, sample) for sample, index in zip(samples, indices, strict=False))
    finally:
        if isinstance(samples, Generator):
            samples.close()


@dataclass
class _DealtPortion:
    dealing: Callable[[int, Sample], Sample]
    indices: range
    stored: Indexed

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Sample:
        return self.dealing(self.indices[index], self.stored[index])


def epochs_of_ids(dataset: object) -> int | None:
    """After how many epochs its samples ask for the same rows again, or None if they never do.

    Dealing changes no node and no edge id. But a user's transform of the dealt pairs might.
    """
    if type(dataset) is ShuffleNegatives or (
        isinstance(dataset, Transform) and type(dataset).__module__ == marking_transforms.__name__
    ):
        return epochs_of_ids(dataset.dataset)
    return dataset.num_epochs if any_dataset.has_epochs(dataset) else 1
