"""The ids that a loader's batches will ask for, read without disturbing the loader."""

import copy
import itertools
import math
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import PlanError
from graphfeed.loader import order
from graphfeed.loader.attachments import Attachment, Attachments
from graphfeed.loader.batch_reader import Reader, Samples, untransformed
from graphfeed.loader.fetch import naming
from graphfeed.loader.join import Join
from graphfeed.loader.options import Options
from graphfeed.loader.pass_samples import open_samples
from graphfeed.planning.planned_feature import Feature
from graphfeed.samples.any_dataset import has_epochs, length_of

SURVEYED = 1024  # batches, where they are only a sample of those to come
PROBED = 8


def accesses(
    samples: Samples, attachments: Attachments, features: dict[Attachment, Feature], first: int = 0
) -> Generator[dict[Feature, Array], None, None]:
    with closing(samples):
        for number, (sample, _) in enumerate(samples, first):
            asked = {item: [np.empty(0, np.int64)] for item in features}
            for request in Join(sample, number, attachments, False).requests:
                if request.attachment in features:
                    asked[request.attachment].append(request.ids.ravel())
            yield {features[item]: np.concatenate(ids) for item, ids in asked.items()}


class Foresight:
    """A plan's `Batches`. It never draws from the user's sampler, whose order would change."""

    steps: int | None = None
    surveyed: int | None = None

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
                batches = length_of(options.batch_sampler) or len(options.dataset)
                whole.batch_size = max(1, math.ceil(len(options.dataset) / max(1, batches)))
            whole.sampler, whole.batch_sampler, whole.shuffle = None, None, not self.complete
        if self.complete:
            whole.shuffle = False
        self._epochs = range(epochs or 0) if self.complete else range(epoch, epoch + 1)
        with suppress(TypeError):  # a dataset need not have a length
            self.steps = order.num_steps(options, epoch)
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
            samples = Reader(options).batches(epoch, items)
        else:
            numbers, samples = range(most), open_samples(options, None, epoch, 0)
        with closing(accesses(samples, self._attachments, self._features)) as batches:
            for number, batch in zip(numbers, batches, strict=False):
                for attachment, feature in self._features.items():
                    with naming(attachment, batch[feature], number):
                        batch[feature] = feature.rows_of(batch[feature])
                yield batch
