"""The ids that a loader's batches will ask for, read without disturbing the loader."""

import copy
import itertools
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import PlanError
from graphfeed.loader import order
from graphfeed.loader.attachments import Attachment, Attachments
from graphfeed.loader.batch_reader import Reader, untransformed
from graphfeed.loader.fetch import naming
from graphfeed.loader.join import Join
from graphfeed.loader.options import Options
from graphfeed.loader.pass_samples import open_samples, read_here
from graphfeed.loader.prefetch import Samples
from graphfeed.planning.planned_feature import Feature
from graphfeed.samples.any_dataset import has_epochs

SURVEYED = 1024  # batches, where they are only a sample of those to come
PROBED = 8


def accesses(
    samples: Samples, attachments: Attachments, features: dict[Attachment, Feature], first: int = 0
) -> Generator[dict[Feature, Array], None, None]:
    with closing(samples):
        for number, (sample, _) in enumerate(samples, first):
            asked: dict[Feature, list[Array]] = {}
            for request in Join(sample, number, attachments, False).requests:
                if request.attachment in features:
                    asked.setdefault(features[request.attachment], []).append(request.ids.ravel())
            yield {feature: np.concatenate(ids) for feature, ids in asked.items()}


class Foresight:
    """A plan's `Batches`. It never draws from the user's sampler, whose order would change."""

    def __init__(
        self,
        options: Options,
        attachments: Attachments,
        features: dict[Attachment, Feature],
        epoch: int,
    ) -> None:
        if isinstance(untransformed(options.dataset)[0], Iterator):
            raise PlanError("plan() reads the dataset ahead, but an iterator can be read only once")
        self._attachments, self._features, self._epoch = attachments, features, epoch
        self._options = whole = copy.copy(options)
        whole.num_workers, whole.use_ddp = 0, False
        own_order = options.sampler is not None or options.batch_sampler is not None
        regrouped = options.collates and (own_order or options.shuffle or options.split().world > 1)
        epochs = options.dataset.num_epochs if has_epochs(options.dataset) else 1
        self.foreseeable = options.map_style
        self.complete = options.map_style and epochs is not None and not regrouped
        if own_order:
            if options.batch_sampler is not None:
                batches = _length(options.batch_sampler) or len(options.dataset)
                whole.batch_size = max(1, math.ceil(len(options.dataset) / max(1, batches)))
            whole.sampler, whole.batch_sampler, whole.shuffle = None, None, not self.complete
        if self.complete:
            whole.shuffle = False
        self._epochs = range(epochs) if self.complete else range(epoch, epoch + 1)
        try:
            self.steps: int | None = order.num_steps(options, epoch)
        except TypeError:
            self.steps = None
        self.surveyed = None
        if options.map_style:
            self.surveyed = sum(len(self._picks(each, SURVEYED)) for each in self._epochs)

    def survey(self) -> Iterator[dict[Feature, Array]]:
        for epoch in self._epochs:
            yield from self._rows(epoch, SURVEYED)

    def probe(self) -> Iterator[dict[Feature, Array]]:
        return self._rows(self._epoch + (not self.complete), PROBED)

    def _picks(self, epoch: int, most: int) -> range:
        count = order.num_steps(self._options, epoch)
        return range(0, count, 1 if self.complete and most == SURVEYED else -(-count // most) or 1)

    def _rows(self, epoch: int, most: int) -> Iterator[dict[Feature, Array]]:
        options = self._options
        if options.map_style:
            numbers = self._picks(epoch, most)
            items = itertools.islice(order.index_batches(options, epoch), 0, None, numbers.step)
            samples = read_here(Reader(options), epoch, items)
        else:
            numbers, samples = range(most), open_samples(options, None, epoch, 0)
        with closing(accesses(samples, self._attachments, self._features)) as batches:
            for number, batch in zip(numbers, batches, strict=False):
                yield {
                    feature: _checked(attachment, feature, batch[feature], number)
                    for attachment, feature in self._features.items()
                    if feature in batch
                }


def _checked(attachment: Attachment, feature: Feature, ids: Array, number: int) -> Array:
    with naming(attachment, ids, feature.storage.shape[0], number):
        return feature.rows_of(ids)


def _length(sized: Any) -> int | None:
    return len(sized) if hasattr(sized, "__len__") else None
