"""The hashes of a saved array: one of the whole, which names its file, and one of each part."""

import numpy as np
import xxhash

from graphfeed._util.aliases import Array

PART_BYTES = 1 << 20
SUM_TYPE = np.dtype("<u8")
#: An array in the layout: its file, its length, and the type of each field.
Entry = list[str | int]


def name_of(data: Array | bytes) -> str:
    return f"{xxhash.xxh3_128_hexdigest(data if isinstance(data, bytes) else data.data)}.array"


def entry_of(name: str, length: int, dtype: np.dtype) -> Entry:
    fields = [dtype[field] for field in dtype.names or ()] or [dtype]
    return [name, length, *(each.name for each in fields)]


class Digest:
    """It takes an array's bytes in order, in pieces of any size."""

    def __init__(self) -> None:
        self.size = 0
        self.whole, self._part = xxhash.xxh3_128(), xxhash.xxh3_64()
        self._sums: list[int] = []

    def update(self, piece: Array) -> memoryview:
        """Take the next elements, or bytes. Returns their bytes, to be written."""
        data = rest = np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data
        while len(rest):
            room = PART_BYTES - self.size % PART_BYTES
            head, rest = rest[:room], rest[room:]
            self.whole.update(head)
            self._part.update(head)
            self.size += len(head)
            if len(head) == room:
                self._sums.append(self._part.intdigest())
                self._part.reset()
        return data

    @property
    def name(self) -> str:
        return f"{self.whole.hexdigest()}.array"

    def entry(self, dtype: np.dtype) -> Entry:
        return entry_of(self.name, self.size // dtype.itemsize, dtype)

    def sums(self) -> bytes:
        """The file of its parts' checksums. An array of one part needs none, and gets no bytes."""
        sums = self._sums + [self._part.intdigest()] * bool(self.size % PART_BYTES)
        return np.array(sums if len(sums) > 1 else [], SUM_TYPE).tobytes()
