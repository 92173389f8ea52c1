"""An array of a saved topology, whose parts are checked when they are first used."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import IO, NamedTuple, TypeVar

import numpy as np
import xxhash

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed.errors import CorruptStoreError
from graphfeed.features.memory import mapping_of
from graphfeed.io.mapped_file import MappedFile
from graphfeed.topology.digests import PART_BYTES, name_of

_Column = TypeVar("_Column")
#: Given consecutive elements, and whether they start and end the array: what is wrong, if anything.
Rule = Callable[[Array, bool, bool], str | None]


class Origin(NamedTuple):
    name: str
    folder: str
    #: Opens the mapped file anew, for reads of one's own. It gives None if that cannot be done.
    reopen: Callable[[], IO[bytes] | None] | None = None


class StoredArray:
    """Without `sums`, its bytes are known to be right. Threads may check a part twice, in vain."""

    def __init__(self, unchecked: Array, origin: Origin, sums: Array | None) -> None:
        self.unchecked, self.origin, self._sums = unchecked, origin, sums
        self.rule: Rule | None = None
        count = -(-unchecked.nbytes // PART_BYTES)
        #: By part: whether it matches its checksum, and whether it obeys the rule too.
        self._matched, self._checked = np.full(count, sums is None), np.zeros(count, np.bool_)
        self.is_checked = False

    def follow(self, rule: Rule) -> None:
        """Indices must obey `rule`. Without checksums by part, that is checked at once."""
        self.rule = rule
        if self._sums is None:
            self.whole()

    def whole(self) -> Array:
        if not self.is_checked:
            self._check(np.flatnonzero(~self._checked).tolist())
        return self.unchecked

    def check_runs(self, firsts: Array, counts: Array) -> None:
        """Check the parts that hold these runs of elements, which lie within the array."""
        if not self.is_checked:
            wanted = np.zeros(len(self._checked), np.bool_)
            _mark_runs(firsts, counts, self.unchecked.itemsize, PART_BYTES, wanted)
            if len(parts := np.flatnonzero(wanted & ~self._checked)):
                self._check(parts.tolist())

    def verify(self) -> None:
        """Check every part, and the hash of the whole, on which the fingerprint rests."""
        data = self.whole().view(np.uint8)
        if self._sums is not None and name_of(data) != self.origin.name:
            raise self.damage("it does not match its checksum")

    def match(self, part: int, data: Array) -> None:
        """Raise unless `data` are the bytes of this part."""
        if self._sums is not None and not self._matched[part]:
            if xxhash.xxh3_64_intdigest(data.data) != int(self._sums[part]):
                raise self.damage(f"its part {part:,} does not match its checksum")
            self._matched[part] = True

    def obey(self, values: Array, starts: bool = False, ends: bool = False) -> None:
        if self.rule and len(values) and (problem := self.rule(values, starts, ends)):
            raise self.damage(problem)

    def damage(self, reason: str) -> CorruptStoreError:
        name, folder, _ = self.origin
        return CorruptStoreError(f"{name} in {folder!r} cannot be used: {reason}")

    def _check(self, parts: Iterable[int]) -> None:
        values, size = self.unchecked, self.unchecked.itemsize
        if isinstance(mapped := mapping_of(values), MappedFile):
            mapped.check_length()
        for part in parts:
            start, end = part * PART_BYTES, (part + 1) * PART_BYTES
            self.match(part, values.view(np.uint8)[start:end])
            # With the element that follows, so that a rule about neighbours holds across parts.
            low, high = start // size, end // size + 1
            try:
                self.obey(values[low:high], low == 0, high >= len(values))
            except CorruptStoreError:
                if end < values.nbytes:  # that element may be the damaged one
                    self.match(part + 1, values.view(np.uint8)[end : end + PART_BYTES])
                raise
            self._checked[part] = True
        self.is_checked = bool(self._checked.all())


class StoredColumns(Mapping[str, _Column]):
    """Each is checked whole when it is asked for. Their names are known without that."""

    def __init__(self, columns: dict[str, Callable[[], _Column]], arrays: list[StoredArray]):
        self._columns, self.arrays = columns, arrays

    def __getitem__(self, name: str) -> _Column:
        return self._columns[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __or__(self, other: Mapping[str, _Column]) -> dict[str, _Column]:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, _Column]) -> dict[str, _Column]:
        return {**other, **self}

    def copy(self) -> dict[str, _Column]:
        return dict(self)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)


def checked_columns(arrays: dict[str, StoredArray]) -> StoredColumns[Array]:
    return StoredColumns({name: each.whole for name, each in arrays.items()}, [*arrays.values()])


def checked_by_type(arrays: dict[str, dict[str, StoredArray]]) -> StoredColumns[dict[str, Array]]:
    """Users hand these on, so each is a plain dict by type."""
    columns = {name: checked_columns(by_type) for name, by_type in arrays.items()}
    every = [array for each in columns.values() for array in each.arrays]
    return StoredColumns({name: partial(dict, each) for name, each in columns.items()}, every)


@kernel
def _mark_runs(firsts: Array, counts: Array, size: int, part_bytes: int, wanted: Array) -> None:
    for i in range(len(firsts)):
        if counts[i] > 0:
            start, end = firsts[i] * size, (firsts[i] + counts[i]) * size
            for part in range(start // part_bytes, (end - 1) // part_bytes + 1):
                wanted[part] = True
