"""From a dataset to collated samples. It runs in worker processes if there are any."""

import copy
import itertools
import time
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from typing import Any, cast

from graphfeed._runtime.parallel import map_lasting
from graphfeed._util.aliases import Sample
from graphfeed.loader.collate import collate
from graphfeed.loader.options import Options
from graphfeed.loader.order import DrawnAhead
from graphfeed.loader.ranks import chunks
from graphfeed.loader.seed_batches import SeedBatches, Step
from graphfeed.loader.stats import Cost
from graphfeed.samples.any_dataset import epoch_of, indexed_epoch, is_thread_safe, read_ahead
from graphfeed.samples.meter import METER
from graphfeed.samples.provenance import layers_of
from graphfeed.samples.source import AnyDataset, Indexed, SampleSource, next_samples
from graphfeed.samples.transform import Transform

Samples = Generator[tuple[Sample, Cost], None, None]


class Stopwatch:
    """Measures reading: the time until `stop`, less what a store spent on decoding."""

    def __init__(self) -> None:
        self._start = (time.perf_counter(), METER.decode_seconds, METER.read_bytes)

    def stop(self) -> Cost:
        start, decoded, read = self._start
        decoding = METER.decode_seconds - decoded
        return Cost(time.perf_counter() - start - decoding, METER.read_bytes - read, decoding)


def untransformed(dataset: AnyDataset) -> tuple[AnyDataset, list[Transform]]:
    """The iterable under a dataset's transforms, and those transforms, innermost first."""
    transforms: list[Transform] = []
    while isinstance(dataset, Transform) and type(dataset).__iter__ is Transform.__iter__:
        transforms.insert(0, dataset)
        dataset = dataset.dataset
    return dataset, transforms


def is_drawn_on_threads(dataset: AnyDataset) -> bool:
    """Whether its samples are still to be drawn, which takes long enough to gain from all cores."""
    sources = (layer for layer in layers_of(dataset) if isinstance(layer, SampleSource))
    return is_thread_safe(dataset) and any(source._draws_samples for source in sources)


class Reader:
    """Makes one batch from a list of indices or, for an iterable, of untransformed samples."""

    def __init__(self, options: Options) -> None:
        self.dataset = options.dataset
        self.map_style = options.map_style
        self._batching = (options.batch_size or 1, options.drop_last)
        self._collates = options.collates
        self._collate_fn = options.collator
        self._dealt = not options.map_style and not options.splits_itself
        self._transforms = untransformed(options.dataset)[1] if self._dealt else []
        self._precollated = options.packed
        self._reads_only = self._collate_fn is None and options.packed is None
        self._view: tuple[int, Indexed] | None = None
        self._ahead: Iterator[Sample] | None = None

    def __getstate__(self) -> dict[str, object]:
        state: dict[str, Any] = {**vars(self), "_view": None}
        if self._dealt:  # the iterable stays in the main process, and may well be a generator
            state.update(dataset=None, _transforms=[copy.copy(each) for each in self._transforms])
            for transform in state["_transforms"]:
                transform.dataset = None
        return state

    def batches(self, epoch: int, order: Iterable[list[Sample]]) -> Samples:
        """A whole pass. A dataset that reads ahead is told which samples are to come."""
        ahead = None
        if self.map_style and is_drawn_on_threads(self._epoch(epoch)) and self._reads_only:
            drawn = DrawnAhead(order)
            yield from drawn.in_turn(map_lasting(partial(self._timed, epoch), drawn))
            return
        if self.map_style and self._precollated is None:
            now, later = itertools.tee(drawn := DrawnAhead(order))
            ahead = read_ahead(self._epoch(epoch), itertools.chain.from_iterable(later))
            order, self._ahead = drawn.in_turn(now), None if ahead is None else iter(ahead)
            del later  # or, if nothing reads ahead, it would keep every index
        try:
            watch = Stopwatch()
            for items in order:
                yield self.batch(epoch, items, watch)
                watch = Stopwatch()
        finally:
            if isinstance(ahead, Generator):
                ahead.close()

    def _timed(self, epoch: int, items: list[Sample]) -> tuple[Sample, Cost]:
        return self.batch(epoch, items, Stopwatch())

    def batch(self, epoch: int, items: list[Sample], watch: Stopwatch) -> tuple[Sample, Cost]:
        if self._precollated is not None:
            start = time.perf_counter()
            return self._precollated.take(items), Cost(decode_seconds=time.perf_counter() - start)
        if isinstance(self.dataset, SeedBatches):
            return self.dataset.take(cast(Step, items)), watch.stop()
        if self._ahead is not None:
            items = list(next_samples(self._ahead, len(items)))
        elif self.map_style:
            view = self._epoch(epoch)
            many = self._collates and getattr(type(view), "__getitems__", None)
            items = many(view, items) if many else [view[index] for index in items]
        for transform in self._transforms:
            items = [transform.apply(sample) for sample in items]
        cost, start = watch.stop(), time.perf_counter()
        if self._collates:
            batch = (self._collate_fn or collate)(items)
        else:
            batch = self._collate_fn(items[0]) if self._collate_fn else items[0]
        cost.decode_seconds += time.perf_counter() - start
        return batch, cost

    def stream(self, epoch: int) -> Samples:
        """All the batches of a dataset that splits itself among workers."""
        samples = cast(Iterable[Sample], epoch_of(self.dataset, epoch))
        yield from self.batches(epoch, chunks(samples, *self._batching))

    def _epoch(self, epoch: int) -> Indexed:
        if self._view is None or self._view[0] != epoch:
            self._view = (epoch, indexed_epoch(self.dataset, epoch))
        return self._view[1]
