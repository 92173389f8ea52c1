"""`loader.samples`: a loader's batches as a lazy dataset with endless epochs."""

import copy
from collections.abc import Callable

import numpy as np

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Array, Fields, Sample
from graphfeed.loader import order
from graphfeed.loader.options import Options
from graphfeed.samples.epochs import EpochSource
from graphfeed.samples.identity import identify


class LoaderSamples(EpochSource):
    """It has the batches of all ranks. `draw` makes one from its indices and a key.

    `described` says what is drawn, if that depends on nothing else.
    """

    num_epochs = None
    holds_batches = True

    def __init__(
        self,
        options: Options,
        seed: int,
        draw: Callable[[Array, int], Sample],
        described: Callable[[], Fields] | None,
    ) -> None:
        if not options.map_style:
            raise TypeError("samples needs a dataset with __getitem__ and __len__")
        self._options = copy.copy(options)
        self._options.seed, self._options.use_ddp, self._options.reseeded = seed, False, False
        self._draw, self._described = draw, described
        self._users_order = options.sampler is not None or options.batch_sampler is not None
        self._orders: dict[int, list[Array]] = {}
        self._lock = ForkSafeLock()
        self.thread_safe = described is not None

    @property
    def identity(self) -> str | None:  # type: ignore[override]
        known = self._described is not None and not self._users_order
        return identify(self.metadata()) if known else None

    def metadata(self) -> Fields:
        if self._described is None:
            return {}
        described, options = self._described(), self._options
        names = ("batch_size", "shuffle", "drop_last", "seed")
        sampling = described["sampling"] | {name: getattr(options, name) for name in names}
        return described | {"sampling": sampling}

    def _order(self, epoch: int) -> list[Array]:
        with self._lock():
            if epoch not in self._orders:
                if self._users_order:  # it may never give this order again, so it is kept
                    order.announce_epoch(self._options, epoch)
                else:
                    self._orders.clear()
                self._orders[epoch] = list(map(np.array, order.index_batches(self._options, epoch)))
            return self._orders[epoch]

    def _length(self, epoch: int) -> int:
        if self._users_order:
            return len(self._order(epoch))
        return order.num_steps(self._options, epoch)

    def _sample(self, epoch: int, index: int) -> Sample:
        return self._draw(self._order(epoch)[index], derive(self._options.seed, epoch, index))
