"""The samples of one pass, for this rank, from wherever the pass starts."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import cast

from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Sample
from graphfeed.loader import order
from graphfeed.loader.batch_reader import Reader, Samples, untransformed
from graphfeed.loader.options import Options
from graphfeed.loader.ranks import chunks, rank_and_world
from graphfeed.loader.workers import Workers
from graphfeed.samples.any_dataset import epoch_of

_WORKER_SEEDS = 3


def open_samples(
    options: Options,
    workers: Workers | None,
    epoch: int,
    start: int,
    items: Iterator[list[Sample]] | None = None,
) -> Samples:
    """`items` are each batch's indices, if the caller has drawn the order already."""
    key = options.key(epoch, _WORKER_SEEDS, rank_and_world()[0])
    if workers is not None and options.splits_itself:
        return _dealt(options, workers.run(epoch, key, None), start)
    if options.map_style:
        items = items or order.index_batches(options, epoch, start)
    else:
        items = options.split().deal(_raw_batches(options, epoch), start)
    if workers is None:
        return Reader(options).batches(epoch, items)
    positions = itertools.count(start, order.stride(options))
    tasks = ((epoch, derive(key, at), each) for at, each in zip(positions, items, strict=False))
    return workers.run(epoch, key, tasks)


def _raw_batches(options: Options, epoch: int) -> Iterator[list[Sample]]:
    """An iterable's samples before any transform, which only their own rank need apply."""
    samples, _ = untransformed(epoch_of(options.dataset, epoch))
    yield from chunks(cast(Iterable[Sample], samples), options.batch_size or 1, options.drop_last)


def _dealt(options: Options, batches: Samples, start: int) -> Samples:
    with closing(batches):
        yield from options.split().deal(batches, start)
