"""The loader's arguments that decide what is read and in what order, checked once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch.utils.data import IterableDataset

from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Sample
from graphfeed._util.arguments import one_of, whole_number
from graphfeed.loader.collate import collate
from graphfeed.loader.precollated import Precollated
from graphfeed.loader.ranks import TAILS, Split, rank_and_world
from graphfeed.samples.any_dataset import check_dataset, holds_batches, is_map_style
from graphfeed.samples.transform import Transform


class _Default:
    def __repr__(self) -> str:
        return "<1, or None over ready-made batches>"


DEFAULT: Any = _Default()


@dataclass
class Options:
    dataset: Any
    batch_size: Any
    shuffle: bool
    sampler: Any
    batch_sampler: Any
    drop_last: bool
    collate_fn: Callable[[Sample], Sample] | None
    use_ddp: bool
    ddp_tail: str
    shard: bool | None
    num_workers: int
    pack: bool
    follow_batch: tuple[str, ...] = ()
    exclude_keys: tuple[str, ...] = ()
    seed: int = 0
    #: For `SeedBatches`, it decides what is drawn around the seeds.
    draw_seed: int = 0
    #: Whether each pass gets a `seed` of its own, so that the epoch's number must not count.
    reseeded: bool = False
    packed: Precollated | None = None

    def __post_init__(self) -> None:
        check_dataset(self.dataset, "GraphDataLoader")
        one_of(self.ddp_tail, "ddp_tail", TAILS)
        one_of(self.shard, "shard", (None, True, False))
        whole_number(self.num_workers, "num_workers")
        if self.collate_fn is not None and not callable(self.collate_fn):
            raise TypeError(
                f"collate_fn must be a function, but is {self.collate_fn!r}. "
                "Pass batch_size by keyword."
            )
        if self.batch_sampler is not None:
            if self.batch_size not in (DEFAULT, 1) or self.drop_last:
                raise ValueError("batch_sampler makes the batches: leave out batch_size, drop_last")
            self.batch_size = None
        elif self.batch_size is DEFAULT:
            self.batch_size = None if holds_batches(self.dataset) else 1
        elif self.batch_size is not None:
            self.batch_size = whole_number(self.batch_size, "batch_size", 1)
        if self.drop_last and self.batch_size is None:
            raise ValueError("drop_last needs a batch_size: without one, no batch is incomplete")
        self._check_order()
        for name in ("follow_batch", "exclude_keys"):
            if getattr(self, name) and (self.collate_fn is not None or not self.collates):
                raise ValueError(
                    f"{name} is for the loader's own collation: it needs a batch_size and no "
                    "collate_fn. A collate_fn can pass it to gf.collate."
                )
        if self.pack:
            if not self.map_style or getattr(self.dataset, "num_epochs", 1) != 1:
                raise ValueError("pack needs a map-style dataset that is the same in every epoch")
            if self.collate_fn is not None or not self.collates:
                raise ValueError("pack replaces collation: it needs a batch_size and no collate_fn")
            self.packed = Precollated(self.dataset, self.collator)

    def _check_order(self) -> None:
        orders = [name for name in ("sampler", "batch_sampler") if getattr(self, name) is not None]
        if orders and self.use_ddp and self.shard is not False:
            raise ValueError(
                f"use_ddp splits the dataset among ranks, and so cannot follow a {orders[0]}. "
                "If that already gives each rank its own share, pass shard=False."
            )
        orders += ["shuffle"] * bool(self.shuffle)
        if len(orders) > 1:
            raise ValueError(f"{orders[0]} and {orders[1]} both set the order; give only one")
        if orders and not self.map_style:
            raise ValueError(
                f"{orders[0]} needs a dataset with __getitem__ and __len__; "
                "an iterable sets its own order"
            )

    @property
    def map_style(self) -> bool:
        return is_map_style(self.dataset)

    @property
    def collator(self) -> Callable[[Sample], Sample] | None:
        """What stands in for a plain `collate`, if anything does."""
        if self.follow_batch or self.exclude_keys:
            return partial(collate, follow_batch=self.follow_batch, exclude_keys=self.exclude_keys)
        return self.collate_fn

    @property
    def collates(self) -> bool:
        return self.batch_size is not None or self.batch_sampler is not None

    @property
    def splits_itself(self) -> bool:
        """Whether each worker iterates over the dataset, which then gives it its own share."""
        if self.map_style or not self.num_workers:
            return False
        if self.shard is not None:
            return not self.shard
        inner = self.dataset
        while isinstance(inner, Transform):
            inner = inner.dataset
        return isinstance(inner, IterableDataset)

    def key(self, epoch: int, *stream: int) -> int:
        return derive(self.seed, 0 if self.reseeded else epoch, *stream)

    def split(self) -> Split:
        if not self.use_ddp or self.shard is False:
            return Split()
        # Whoever drops a last batch does not want repeated samples in its place.
        drops = self.drop_last and self.ddp_tail == "pad" and self.map_style
        return Split(*rank_and_world(), "drop" if drops else self.ddp_tail)
