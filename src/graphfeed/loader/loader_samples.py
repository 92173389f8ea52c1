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
    #: The random streams of an epoch that decide its order, and what its batches draw.
    _order_stream: int = order.SHUFFLE
    _batch_stream: tuple[int, ...] = ()

    def __init__(
        self,
        options: Options,
        seed: int,
        draw: Callable[[Array, int], Sample],
        described: Callable[[], Fields] | None = None,
        thread_safe: bool = False,
    ) -> None:
        if not options.map_style:
            raise TypeError("samples needs a dataset with __getitem__ and __len__")
        self._options = copy.copy(options)
        self._options.seed, self._options.use_ddp, self._options.reseeded = seed, False, False
        self._draw, self._described = draw, described
        self._users_order = options.sampler is not None or options.batch_sampler is not None
        self._orders: dict[int, list[Array]] = {}
        self._latest: tuple[int, Array] | None = None
        self._lock = ForkSafeLock()
        self.thread_safe = thread_safe

    @property
    def identity(self) -> str | None:  # type: ignore[override]
        known = self._described is not None and not self._users_order
        return identify(self.metadata()) if known else None

    def metadata(self) -> Fields:
        if self._described is None:
            return {}
        described = self._described()
        return described | {"sampling": described["sampling"] | self._batching()}

    def _batching(self) -> Fields:
        names = ("batch_size", "shuffle", "drop_last", "seed")
        return {name: getattr(self._options, name) for name in names}

    def _users_batches(self, epoch: int) -> list[Array]:
        """A user's sampler may never give this order again, so it is kept."""
        with self._lock():
            if epoch not in self._orders:
                order.announce_epoch(self._options, epoch)
                self._orders[epoch] = list(map(np.array, order.index_batches(self._options, epoch)))
            return self._orders[epoch]

    def _indices(self, epoch: int, index: int) -> Array:
        if self._users_order:
            return self._users_batches(epoch)[index]
        size = self._options.batch_size or 1
        with self._lock():
            if self._latest is None or self._latest[0] != epoch:
                self._latest = epoch, order.own_order(self._options, epoch, 0, self._order_stream)
            return self._latest[1][index * size : (index + 1) * size].copy()

    def _length(self, epoch: int) -> int:
        if self._users_order:
            return len(self._users_batches(epoch))
        return order.num_steps(self._options, epoch)

    def _sample(self, epoch: int, index: int) -> Sample:
        key = derive(self._options.seed, epoch, *self._batch_stream, index)
        return self._draw(self._indices(epoch, index), key)
