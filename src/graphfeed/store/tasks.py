"""A job cut into a task for each shard, and the receipts by which it goes on after a restart."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice, tee
from typing import NamedTuple, cast

from graphfeed import __version__
from graphfeed._runtime.pausing import swept
from graphfeed._runtime.progress_bar import Advance
from graphfeed._util.aliases import Fields
from graphfeed.errors import StoreError
from graphfeed.io.artifact import JOB
from graphfeed.io.document import Kind
from graphfeed.io.folder import Folder
from graphfeed.io.malformed import MalformedError
from graphfeed.samples.any_dataset import identity_of, indexed_epoch, portion_of, subset
from graphfeed.samples.identity import identify
from graphfeed.samples.source import AnyDataset, Indexed, Share
from graphfeed.store.manifest import checked_shard
from graphfeed.store.shard import Shard, ShardWriter, read_index
from graphfeed.store.strip import Notes, Record, Recorder
from graphfeed.store.writer import samples_that_fit

_RECEIPT = Kind("graphfeed-receipt", 1, "job")
#: A shard's place in the store: its epoch, and the index of its first sample.
Place = tuple[int, int]
Records = Generator[Record, None, None]


class Receipt(NamedTuple):
    place: Place
    shard: Shard
    notes: Notes


def records_of(calls: Iterable[Callable[[], Record]], memory: int | None) -> Records:
    """One after another or, with `memory`, in sweeps."""
    if memory is None:
        return (call() for call in calls)
    return swept(calls, memory, lambda record: len(record[0]))


@dataclass
class Task:
    """It may run anywhere, and more than once: the same samples make the same file."""

    folder: Folder
    recorder: Recorder
    place: Place
    samples: Indexed
    #: The file in `JOB` for its receipt, or None if the job could not be recognised again.
    receipt_name: str | None
    #: The first sample's record, if the job has made it already.
    first: Record | None
    #: With this, its samples are drawn in sweeps.
    memory: int | None = None

    def record(self, index: int) -> Record:
        return self.first if self.first and not index else self.recorder(self.samples[index])

    def calls(self) -> Iterator[Callable[[], Record]]:
        return (partial(self.record, index) for index in range(len(self.samples)))

    def write(self, records: Iterator[Record], advance: Advance) -> Receipt:
        """Make the shard, of as many of the next `records` as it has samples."""
        notes = Notes()
        with closing(ShardWriter(self.folder)) as writer:
            for record, more in islice(records, len(self.samples)):
                writer.add(record)
                notes |= more
                advance(1)
            shard = writer.finish()
        if self.receipt_name:
            fields = {"shard": shard, "notes": [*notes[:2], *map(sorted, notes[2:])]}
            self.folder.write(f"{JOB}/{self.receipt_name}", _RECEIPT.seal(fields))
        return Receipt(self.place, shard, notes)


@dataclass
class Job:
    """A map-style dataset as one task per shard, cut where `SampleWriter` would cut it."""

    folder: Folder
    recorder: Recorder
    samples: AnyDataset
    epochs: int
    samples_per_shard: int | None
    #: Whether the samples must be read one after another, on one thread.
    in_turn: bool
    #: What sweeps may hold, if the samples are drawn in sweeps, and whether that is done here.
    memory: int | None = None
    is_local: bool = True

    def __post_init__(self) -> None:
        #: The receipts that `tasks` has found from an earlier run.
        self.done: list[Receipt] = []
        self._views = [indexed_epoch(self.samples, epoch) for epoch in range(self.epochs)]
        self._earlier = self.folder.sizes(JOB)
        self._first: Record | None = None
        #: All the records, if a sweep for the first has had to start on them.
        self._begun: Records | None = None
        identity, view = identity_of(self.samples), next(filter(len, self._views), ())
        before = identity_of(view) if self.in_turn else None
        self.size = self.samples_per_shard or self._probe(view)
        job = __version__, type(self.samples).__qualname__, identity, *self.recorder, self.size
        self._key = identity and identify(job)
        if self.in_turn and not any(name.startswith(f"{self._key}-") for name in self._earlier):
            # If reading a sample changes it, as with a counter, skipping some would alter the rest.
            self._probe(view)
            self._key = self._key if identity_of(view) == before else None

    def _probe(self, view: Indexed) -> int:
        """Make the first record, and return how many like it go in a shard."""
        if self._first is None and len(view):
            # A sweep for one sample takes as long as one for many, so all go along if all are due.
            along = self.memory is not None and self.is_local and not self._earlier
            places = [(view, range(1))]
            places = [(each, range(len(each))) for each in self._views] if along else places
            calls = (partial(self._record, each, i) for each, indices in places for i in indices)
            self._first = next(records := records_of(calls, self.memory))
            self._begun = records if along else None
        return samples_that_fit(self._first[0]) if self._first else 1

    def _record(self, view: Indexed, index: int) -> Record:
        return self.recorder(view[index])

    def sweep(self, advance: Advance) -> list[Receipt]:
        """Do the tasks here. One sweep serves many, so the shards' size does not matter to it."""
        tasks, first = self.tasks(True, advance), []
        if (records := self._begun) and self._first:
            first = [self._first]
        else:
            tasks, to_sample = tee(tasks)
            records = records_of((call for each in to_sample for call in each.calls()), self.memory)
        with closing(records):
            in_order = chain(first, records)
            return [task.write(in_order, advance) for task in tasks]

    def tasks(self, here: bool, advance: Advance) -> Iterator[Task]:
        """Those that remain to be done. `here` says that they will stay in this process."""
        folder = self.folder
        share = cast(Share, cache(lambda it: (lambda: it) if here else it.share_through(folder)))
        # A portion is a copy, and would not share a transform's state with the next.
        cut = subset if self.in_turn else partial(portion_of, share=share)
        first = self._first if here else None
        for epoch, view in enumerate(self._views):
            for start in range(0, len(view), self.size):
                place, indices = (epoch, start), range(start, min(start + self.size, len(view)))
                name = self._key and f"{self._key}-{epoch}-{start}.json"
                receipt = name and name in self._earlier and _receipt(folder, name, place)
                if receipt and receipt.shard.samples == len(indices):
                    self.done.append(receipt)
                    advance(len(indices))
                else:
                    samples = cut(view, indices)
                    yield Task(folder, self.recorder, place, samples, name, first, self.memory)
                first = None

    def files(self) -> list[str]:
        """Its receipts, and the shards that they name."""
        names = [n for n in self.folder.sizes(JOB) if self._key and n.startswith(f"{self._key}-")]
        receipts = filter(None, (_receipt(self.folder, name, (0, 0)) for name in names))
        return [f"{JOB}/{name}" for name in names] + [each.shard.path for each in receipts]


def _receipt(folder: Folder, name: str, place: Place) -> Receipt | None:
    """The receipt of this name, if both it and its shard are still there and sound."""

    def parse(fields: Fields) -> Receipt:
        has_blocks, has_batches, *names = fields["notes"]
        notes = Notes(has_blocks, has_batches, *map(frozenset, names))
        return Receipt(place, checked_shard(*fields["shard"]), notes)

    try:
        receipt = _RECEIPT.read(folder, f"{JOB}/{name}", parse)
        read_index(folder, receipt.shard)
    except (FileNotFoundError, MalformedError, StoreError):
        return None
    return receipt
