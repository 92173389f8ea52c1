"""A dataset of seeds, of which any list makes a batch, as PyG's and DGL's loaders have."""

from collections.abc import Callable, Iterable

import numpy as np

from graphfeed._util.aliases import Array, Fields, Sample
from graphfeed.samples.source import SampleSource


class Step(list[int]):
    """The positions of one batch's seeds, and the key that decides what is drawn around them."""

    def __init__(self, positions: Iterable[int], key: int) -> None:
        super().__init__(positions)
        self.key = key


class SeedBatches(SampleSource):
    """Its items are the seeds' positions. `draw(positions, key)` takes the place of collation.

    `describe` gives what a loader's state must agree with. Both must be picklable.
    """

    num_epochs = None
    _draws_samples = True

    def __init__(
        self,
        count: int,
        draw: Callable[[Array, int], Sample],
        describe: Callable[[], Fields],
        thread_safe: bool = True,
    ) -> None:
        self._count, self._draw, self._describe = count, draw, describe
        self.thread_safe = thread_safe

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> int:
        return range(self._count)[index]

    def metadata(self) -> Fields:
        return self._describe()

    def take(self, step: Step) -> Sample:
        positions = np.array(step)
        if positions.size and positions.dtype.kind not in "iu":
            raise TypeError(f"a batch is a list of positions among the seeds, not of {step[0]!r}")
        positions = positions.astype(np.int64)
        if (outside := (positions < -self._count) | (positions >= self._count)).any():
            raise IndexError(f"there is no seed {positions[outside][0]:,} among {self._count:,}")
        return self._draw(positions % max(1, self._count), step.key)
