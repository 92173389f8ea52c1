"""Splitting an epoch among the ranks of a distributed job."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import torch.distributed as dist

from graphfeed._util.aliases import Array

_T = TypeVar("_T")

TAILS = ("pad", "drop", "exact")


def rank_and_world() -> tuple[int, int]:
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:  # launched, but not yet connected
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1


class Split(NamedTuple):
    """This rank's share: every `world`-th item. `tail` settles a last round that is not full.

    "pad" fills it with items from the epoch's start, "drop" leaves it out, and "exact" gives it to
    only some ranks.
    """

    rank: int = 0
    world: int = 1
    tail: str = "exact"

    def count(self, items: int) -> int:
        rounds, rest = divmod(items, self.world)
        return rounds + (rest > {"pad": 0, "drop": self.world, "exact": self.rank}[self.tail])

    def positions(self, items: int, start: int) -> Array:
        """This rank's places in an epoch of `items`, of which the first `start` are done."""
        rounds = np.arange(self.count(max(0, items - start)), dtype=np.int64)
        return (start + self.rank + rounds * self.world) % max(1, items)

    def deal(self, items: Iterable[_T], start: int) -> Iterator[_T]:
        """The same share of a stream whose length is not known."""
        stream = iter(items)
        first = list(itertools.islice(stream, self.world - 1 if self.tail == "pad" else 0))
        rest = itertools.islice(itertools.chain(first, stream), start, None)
        for round_ in chunks(rest, self.world, self.tail == "drop"):
            if self.rank < len(round_):
                yield round_[self.rank]
            elif self.tail == "pad":
                yield first[(self.rank - len(round_)) % len(first)]


def chunks(items: Iterable[_T], size: int, drop_last: bool) -> Iterator[list[_T]]:
    stream = iter(items)
    while chunk := list(itertools.islice(stream, size)):
        if len(chunk) == size or not drop_last:
            yield chunk
