"""Sample sources that are indexed by epoch and position, and the view of one epoch."""

import operator
from collections.abc import Iterable

from graphfeed._util.aliases import Fields, Sample
from graphfeed._util.arguments import whole_number
from graphfeed.samples.source import Indexed, SampleSource, Share


class EpochSource(SampleSource):
    """Indexed directly, it is epoch 0. Its capabilities take the epoch as a last argument."""

    def _length(self, epoch: int) -> int:
        raise NotImplementedError

    def _sample(self, epoch: int, index: int) -> Sample:
        raise NotImplementedError

    def read_ahead(self, indices: Iterable[int], epoch: int = 0) -> Iterable[Sample] | None:
        return None

    def portion_of(self, indices: range, share: Share, epoch: int = 0) -> Indexed:
        return SampleSource.portion_of(Epoch(self, epoch), indices, share)

    def epoch(self, epoch: int) -> "Epoch":
        """The samples of one epoch.

        Args:
            epoch: Its number, from 0.

        Returns:
            A sample source that gives those samples in every pass.
        """
        return Epoch(self, whole_number(epoch, "epoch"))

    def __len__(self) -> int:
        return self._length(0)

    def __getitem__(self, index: int) -> Sample:
        return Epoch(self, 0)[index]


class Epoch(SampleSource):
    def __init__(self, source: EpochSource, number: int) -> None:
        self.source = source
        self.number = number
        self.holds_batches = source.holds_batches

    @property
    def thread_safe(self) -> bool:  # type: ignore[override]
        return self.source.thread_safe

    @property
    def identity(self) -> str | None:  # type: ignore[override]
        whole = self.source.identity
        return whole and f"epoch {self.number} of {whole}"

    def metadata(self) -> Fields:
        return {}

    def read_ahead(self, indices: Iterable[int]) -> Iterable[Sample] | None:
        return self.source.read_ahead(indices, self.number)

    def portion_of(self, indices: range, share: Share) -> Indexed:
        return self.source.portion_of(indices, share, self.number)

    def __len__(self) -> int:
        return self.source._length(self.number)

    def __getitem__(self, index: int) -> Sample:
        return self.source._sample(self.number, self.position(index))

    def position(self, index: int) -> int:
        position, length = operator.index(index), len(self)
        if not -length <= position < length:
            raise IndexError(f"there is no sample {position:,}: the epoch has {length:,}")
        return position % length

    def __repr__(self) -> str:
        return f"{self.source!r}.epoch({self.number})"
