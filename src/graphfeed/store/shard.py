"""Shards: records end to end, then their index. A shard is named by the hash of its index."""

import re
from typing import NamedTuple

import numpy as np
import xxhash

from graphfeed._util.aliases import Array
from graphfeed.io.artifact import STORE
from graphfeed.io.folder import Folder
from graphfeed.io.malformed import bounded, expect
from graphfeed.store import limits

SHARDS = "shards"
SHARD_NAME = re.compile(STORE.places[SHARDS])
MAGIC = b"GFSHARD1"
_ENTRY_BYTES = 16


class Shard(NamedTuple):
    name: str
    samples: int
    size: int

    @property
    def path(self) -> str:
        return f"{SHARDS}/{self.name}"

    @property
    def index_start(self) -> int:
        return self.size - len(MAGIC) - _ENTRY_BYTES * self.samples


class ShardWriter:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._draft = folder.draft()
        self._entries: list[tuple[int, int]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, record: bytes) -> None:
        self._draft.write(record)
        self._entries.append((self._draft.file.tell(), xxhash.xxh3_64_intdigest(record)))

    def finish(self) -> Shard:
        index = np.array(self._entries, "<u8").tobytes() + MAGIC
        self._draft.write(index)
        shard = Shard(_name(index), len(self), self._draft.file.tell())
        self._folder.publish(self._draft, shard.path)
        self.close()
        return shard

    def close(self) -> None:
        """Give up the shard, unless it is finished."""
        self._draft.close()


def _name(index: bytes) -> str:
    return f"{xxhash.xxh3_128_hexdigest(index)}.shard"


def read_index(folder: Folder, shard: Shard) -> Array:
    """Each record's end and checksum, one row per sample."""
    # One byte more shows a file that has grown, without a request for its size.
    data = folder.read(shard.path, shard.index_start, shard.size + 1).tobytes()
    if len(data) != shard.size - shard.index_start:
        size = folder.size(shard.path)
        expect(size == shard.size, f"it has {size:,} bytes, but was written with {shard.size:,}")
    expect(_name(data) == shard.name, "its index does not match its checksum")
    expect(len(data) == shard.size - shard.index_start and data.endswith(MAGIC), "it has no index")
    return np.frombuffer(data, "<u8", 2 * shard.samples).reshape(-1, 2)


def read_record(folder: Folder, shard: Shard, index: Array, position: int) -> Array:
    start = int(index[position - 1, 0]) if position else 0
    end = bounded(int(index[position, 0]), 0, shard.index_start, "the end of the sample")
    bounded(end - start, 1, limits.RECORD_BYTES, "the size of the sample")
    record = folder.read(shard.path, start, end)
    expect(len(record) == end - start, "the sample is cut short")
    checksum = xxhash.xxh3_64_intdigest(record.data)
    expect(checksum == int(index[position, 1]), "the sample does not match its checksum")
    return record
