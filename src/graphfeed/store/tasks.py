"""A shard's worth of work, and the receipt by which a job that restarts knows that it is done."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from graphfeed._util.aliases import Fields
from graphfeed.errors import StoreError
from graphfeed.io.document import Kind
from graphfeed.io.folder import Folder
from graphfeed.io.malformed import MalformedError
from graphfeed.samples.source import Indexed
from graphfeed.store.commit import JOB
from graphfeed.store.manifest import checked_shard
from graphfeed.store.shard import Shard, ShardWriter, read_index
from graphfeed.store.strip import Notes, Record, Recorder

_RECEIPT = Kind("graphfeed-receipt", 1, "job")


class Receipt(NamedTuple):
    shard: Shard
    notes: Notes


@dataclass
class Task:
    """It may run anywhere, and more than once: the same samples make the same file."""

    folder: Folder
    recorder: Recorder
    samples: Indexed
    #: The file in `JOB` for its receipt, or None if the job could not be recognised again.
    receipt_name: str | None
    #: The first sample's record, if the job has made it already.
    first: Record | None

    def record(self, index: int) -> Record:
        return self.first if self.first and not index else self.recorder(self.samples[index])

    def write(self, records: Iterable[Record]) -> Receipt:
        writer, notes = ShardWriter(self.folder), Notes()
        try:
            for record, more in records:
                writer.add(record)
                notes |= more
            shard = writer.finish()
        finally:
            writer.discard()
        if self.receipt_name:
            fields = {"shard": shard, "notes": [*notes[:2], *map(sorted, notes[2:])]}
            self.folder.write(f"{JOB}/{self.receipt_name}", _RECEIPT.seal(fields))
        return Receipt(shard, notes)


def earlier_receipt(folder: Folder, name: str) -> Receipt | None:
    """The receipt of this name, if both it and its shard are still there and sound."""

    def parse(fields: Fields) -> Receipt:
        has_blocks, has_batches, *names = fields["notes"]
        notes = Notes(has_blocks, has_batches, *map(frozenset, names))
        return Receipt(checked_shard(*fields["shard"]), notes)

    try:
        receipt = _RECEIPT.read(folder, f"{JOB}/{name}", parse)
        read_index(folder, receipt.shard)
    except (FileNotFoundError, MalformedError, StoreError):
        return None
    return receipt
