"""From a dataset to collated samples. It runs in worker processes if there are any."""

import copy
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

from graphfeed.loader.collate import collate
from graphfeed.loader.options import Options
from graphfeed.loader.ranks import chunks
from graphfeed.loader.stats import Cost
from graphfeed.samples.meter import METER
from graphfeed.samples.source import epoch_of, reading_ahead
from graphfeed.transforms import Transform


class Stopwatch:
    """Measures reading: the time until `stop`, less what a store spent on decoding."""

    def __init__(self) -> None:
        self._start = (time.perf_counter(), METER.decode_seconds, METER.read_bytes)

    def stop(self) -> Cost:
        start, decoded, read = self._start
        decoding = METER.decode_seconds - decoded
        return Cost(time.perf_counter() - start - decoding, METER.read_bytes - read, decoding)


def untransformed(dataset: Any) -> tuple[Any, list[Transform]]:
    """The iterable under a dataset's transforms, and those transforms, innermost first."""
    transforms: list[Transform] = []
    while isinstance(dataset, Transform) and type(dataset).__iter__ is Transform.__iter__:
        transforms.insert(0, dataset)
        dataset = dataset.dataset
    return dataset, transforms


class Reader:
    """Makes one batch from a list of indices or, for an iterable, of untransformed samples."""

    def __init__(self, options: Options) -> None:
        self.dataset = options.dataset
        self._map_style = options.map_style
        self._batching = (options.batch_size or 1, options.drop_last)
        self._collates = options.collates
        self._collate_fn = options.collate_fn
        self._dealt = not options.map_style and not options.splits_itself
        self._transforms = untransformed(options.dataset)[1] if self._dealt else []
        self._packed = options.packed
        self._view: tuple[int, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = {**vars(self), "_view": None}
        if self._dealt:  # the iterable stays in the main process, and may well be a generator
            state.update(dataset=None, _transforms=[copy.copy(each) for each in self._transforms])
            for transform in state["_transforms"]:
                transform.dataset = None
        return state

    def expect(self, epoch: int, indices: Iterable[Any], stack: ExitStack) -> bool:
        """Tell the dataset which samples are to come, and return whether it will read ahead."""
        if self._map_style and self._packed is None:
            view = epoch_of(self.dataset, epoch)
            ahead = reading_ahead(view, indices, stack)
            self._view = (epoch, view if ahead is None else ahead)
            return ahead is not None
        return False

    def batch(self, epoch: int, items: list[Any], watch: Stopwatch) -> tuple[Any, Cost]:
        if self._packed is not None:
            start = time.perf_counter()
            return self._packed.take(items), Cost(decode_seconds=time.perf_counter() - start)
        if self._map_style:
            view = self._view
            if view is None or view[0] != epoch:
                view = self._view = (epoch, epoch_of(self.dataset, epoch))
            if self._collates and getattr(type(view[1]), "__getitems__", None):
                items = view[1].__getitems__(items)
            else:
                items = [view[1][index] for index in items]
        for transform in self._transforms:
            items = [transform.apply(sample) for sample in items]
        return self._collate(items, watch.stop())

    def stream(self, epoch: int) -> Iterator[tuple[Any, Cost]]:
        """All the batches of a dataset that splits itself among workers."""
        watch = Stopwatch()
        for samples in chunks(epoch_of(self.dataset, epoch), *self._batching):
            yield self._collate(samples, watch.stop())
            watch = Stopwatch()

    def _collate(self, samples: list[Any], cost: Cost) -> tuple[Any, Cost]:
        start = time.perf_counter()
        if self._collates:
            batch = (self._collate_fn or collate)(samples)
        else:
            batch = self._collate_fn(samples[0]) if self._collate_fn else samples[0]
        cost.decode_seconds += time.perf_counter() - start
        return batch, cost
