"""Chooses the rows that stay on the device: those that the batches use most."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from graphfeed._runtime.progress_bar import progress_bar
from graphfeed._util.aliases import Array
from graphfeed.errors import PlanError
from graphfeed.graph.ids import first_outside
from graphfeed.loader.attachments import Attachment
from graphfeed.loader.device import HOST, home_of
from graphfeed.loader.fetch import naming
from graphfeed.loader.foresight import Asked, Foresight
from graphfeed.loader.resident import Resident, Residents, table_of, width_of
from graphfeed.planning.row_cache import RowCache
from graphfeed.planning.survey import Usage, share_memory

#: The indices that cross in a row's place can take this many bytes, so no narrower row is kept.
INDEX_BYTES = 8
_LEAST_MERGE = 1 << 20


class Share(NamedTuple):
    rows: int
    hit_rate: float


class _Counter:
    """Counts the uses of a table's ids. Those of a keyed table may lie too far apart for an array
    with a place for each, so they are listed in `ids`, and `usage` goes by places in that list.
    """

    def __init__(self, attachment: Attachment) -> None:
        self.attachment, self.storage = attachment, attachment.storage.undecoded()
        none = np.empty(0, np.int64)
        self.ids = None if self.storage.rows_of(none) is none else none
        self.usage = Usage(self.storage.shape[0] if self.ids is None else 0)
        self._waiting: list[Array] = []
        self._merged = 0

    def add(self, ids: Array) -> None:
        rows = self.storage.shape[0] if self.ids is None else None
        if first_outside(ids, rows) is not None or self.storage.rows_of(ids) is None:
            raise self.storage.out_of_range(ids)
        if self.ids is None:
            self.usage.add(ids)
            return
        self._waiting.append(distinct := np.unique(ids))
        self.usage.uses += len(distinct)
        if self.usage.uses - self._merged > max(_LEAST_MERGE, len(self.ids)):
            self.merge()

    def merge(self) -> None:
        if self.ids is not None:
            known = len(self.ids)
            self.ids, places = np.unique(np.hstack([self.ids, *self._waiting]), return_inverse=True)
            counts = np.bincount(places[known:], minlength=len(self.ids)).astype(np.uint32)
            counts[places[:known]] += self.usage.counts
            self.usage.counts, self._waiting, self._merged = counts, [], self.usage.uses

    def most_used(self, size: int) -> Array:
        rows = RowCache(self.usage.counts, self.usage.histogram, size, 0).rows().astype(np.int64)
        return rows if self.ids is None else self.ids[rows]


def may_stay(attachment: Attachment) -> bool:
    """Whether copies of its rows may be served. A server's or a user's own could change unseen."""
    storage = attachment.storage.undecoded()
    copyable = storage.in_memory or storage.scannable()
    return copyable and home_of(storage) == HOST and all(storage.shape)


def choose(
    batches: Foresight, memory: int, progress: bool | None
) -> tuple[Residents, dict[Attachment, Share]]:
    """What stays in `memory`, still unloaded, and the share of each feature that might have."""
    tables: dict[Attachment, Hashable | None] = {}
    counters: dict[Hashable, _Counter] = {}

    def by_table(asked: Asked) -> Iterator[tuple[Hashable, Attachment, Array]]:
        for attachment, ids in asked.items():
            if attachment not in tables:
                tables[attachment] = table_of(attachment) if may_stay(attachment) else None
            if (table := tables[attachment]) is not None:
                yield table, attachment, ids

    number = None
    with progress_bar("Reading ids for the device", batches.surveyed, progress) as advance:
        for number, asked in batches.surveyed_ids():
            for table, attachment, ids in by_table(asked):
                if table not in counters:
                    counters[table] = _Counter(attachment)
                with naming(attachment, ids, number):
                    counters[table].add(ids)
            advance(1)
    if number is None:
        raise PlanError("there is nothing to plan for: the loader has no batches")

    wide = {table: c for table, c in counters.items() if width_of(c.storage) > INDEX_BYTES}
    for counter in wide.values():
        counter.merge()
    usages, widths = [c.usage for c in wide.values()], [width_of(c.storage) for c in wide.values()]
    sizes = share_memory(usages, widths, memory, batches.complete)
    residents, tallies = Residents(), {}
    for (table, counter), size in zip(wide.items(), sizes, strict=True):
        if size:
            residents[table] = Resident(counter.attachment, counter.most_used(size))
            # The survey's own batches would flatter the choice, unless they are all there will be.
            known = counter.usage.hits(size), counter.usage.uses
            tallies[table] = np.array(known if batches.complete else (0, 0))
    for _, asked in () if batches.complete else batches.probed_ids():
        for table, _, ids in by_table(asked):
            if table in residents:
                used = np.unique(ids)
                tallies[table] += len(used) - len(residents[table].look_up(used).missing), len(used)
    shares = {
        table: Share(len(residents[table].ids), int(hits) / max(1, int(uses)))
        for table, (hits, uses) in tallies.items()
    }
    return residents, {a: shares.get(t, Share(0, 0.0)) for a, t in tables.items() if t is not None}
