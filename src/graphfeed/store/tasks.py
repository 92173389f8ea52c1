"""A shard's worth of work, and the receipt by which a job that restarts knows that it is done."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from graphfeed.errors import StoreError
from graphfeed.io.document import Kind
from graphfeed.io.folder import Folder
from graphfeed.io.malformed import MalformedError
from graphfeed.samples.source import each_sample
from graphfeed.store.commit import JOB
from graphfeed.store.manifest import checked_shard
from graphfeed.store.shard import Shard, ShardWriter, read_index
from graphfeed.store.strip import Notes, Recorder

_RECEIPT = Kind("graphfeed-receipt", 1, "job")


class Receipt(NamedTuple):
    shard: Shard
    notes: Notes


class Task:
    """It may run anywhere, and more than once: the same samples make the same file."""

    def __init__(
        self, folder: Folder, recorder: Recorder, samples: Any, receipt_name: str | None
    ) -> None:
        self.folder = folder
        self.recorder = recorder
        self.samples = samples
        #: The file in `JOB` for its receipt, or None if the job could not be recognised again.
        self.receipt_name = receipt_name

    def run(self) -> Receipt:
        return self.write(self.recorder(sample) for sample in each_sample(self.samples))

    def write(self, records: Iterable[tuple[bytes, Notes]]) -> Receipt:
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

    def parse(fields: dict[str, Any]) -> Receipt:
        has_blocks, has_batches, *names = fields["notes"]
        notes = Notes(has_blocks, has_batches, *map(frozenset, names))
        return Receipt(checked_shard(*fields["shard"]), notes)

    try:
        receipt = _RECEIPT.read(folder, f"{JOB}/{name}", parse)
        read_index(folder, receipt.shard)
    except (FileNotFoundError, MalformedError, StoreError):
        return None
    return receipt
