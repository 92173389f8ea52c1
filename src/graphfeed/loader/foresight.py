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
from graphfeed.loader.resident import Residents
from graphfeed.planning.planned_feature import Feature
from graphfeed.samples.any_dataset import length_of
from graphfeed.samples.shuffled_negatives import epochs_of_ids

SURVEYED = 1024  # batches, where they are only a sample of those to come
PROBED = 8


#: The ids that one batch asks of each feature that it uses.
Asked = dict[Attachment, Array]


def _asked(
    samples: Samples, attachments: Attachments, first: int = 0
) -> Generator[Asked, None, None]:
    with closing(samples):
        for number, (sample, _) in enumerate(samples, first):
            asked: dict[Attachment, list[Array]] = {}
            for request in Join(sample, number, attachments, False).requests:
                asked.setdefault(request.attachment, []).append(request.ids.ravel())
            yield {item: np.concatenate(ids) for item, ids in asked.items()}


def _of_host(
    asked: Asked, features: dict[Attachment, Feature], residents: Residents
) -> dict[Feature, Array]:
    none = np.empty(0, np.int64)
    return {f: residents.missing(item, asked.get(item, none)) for item, f in features.items()}


def accesses(
    samples: Samples,
    attachments: Attachments,
    features: dict[Attachment, Feature],
    residents: Residents,
    first: int,
) -> Generator[dict[Feature, Array], None, None]:
    with closing(_asked(samples, attachments, first)) as batches:
        for asked in batches:
            yield _of_host(asked, features, residents)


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
        #: The rows that stay on the device, which `survey` and `probe` leave out.
        self.residents = Residents()
        self._options = whole = copy.copy(options)
        whole.num_workers, whole.use_ddp = 0, False
        own_order = options.sampler is not None or options.batch_sampler is not None
        regrouped = options.collates and (own_order or options.shuffle or options.split().world > 1)
        epochs = epochs_of_ids(options.dataset)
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

    def surveyed_ids(self) -> Iterator[tuple[int, Asked]]:
        for epoch in self._epochs:
            yield from self._ids(epoch, SURVEYED)

    def probed_ids(self) -> Iterator[tuple[int, Asked]]:
        return self._ids(self._epoch + (not self.complete), PROBED)

    def survey(self) -> Iterator[dict[Feature, Array]]:
        return itertools.starmap(self._rows, self.surveyed_ids())

    def probe(self) -> Iterator[dict[Feature, Array]]:
        return itertools.starmap(self._rows, self.probed_ids())

    def _picks(self, epoch: int, most: int) -> range:
        count = order.num_steps(self._options, epoch)
        return range(0, count, 1 if self.complete and most == SURVEYED else -(-count // most) or 1)

    def _ids(self, epoch: int, most: int) -> Iterator[tuple[int, Asked]]:
        options = self._options
        if options.map_style:
            numbers = self._picks(epoch, most)
            items = itertools.islice(order.index_batches(options, epoch), 0, None, numbers.step)
            samples = Reader(options).batches(epoch, items)
        else:
            numbers, samples = range(most), open_samples(options, None, epoch, 0)
        with closing(_asked(samples, self._attachments)) as batches:
            yield from zip(numbers, batches, strict=False)

    def _rows(self, number: int, asked: Asked) -> dict[Feature, Array]:
        batch = _of_host(asked, self._features, self.residents)
        for attachment, feature in self._features.items():
            with naming(attachment, batch[feature], number):
                batch[feature] = feature.rows_of(batch[feature])
        return batch
