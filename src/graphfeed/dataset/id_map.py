"""Between users' ids and node numbers."""

import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed.errors import IdError
from graphfeed.graph.ids import as_ids, check_range
from graphfeed.tables import lookup
from graphfeed.tables.id_column import Ids, as_texts

_CHUNK = 1 << 20


class IdMap:
    """The nodes of one type, numbered from 0 in the order of their original ids.

    numbers = dataset.ids().encode(["ann", "bob"])
    assert dataset.ids().decode(numbers).tolist() == ["ann", "bob"]
    """

    def __init__(self, originals: Any, huge: bool = False) -> None:
        """`originals` are sorted: a range, int64, or Arrow texts, which if `huge` spell numbers."""
        if isinstance(originals, np.ndarray) and (
            not len(originals) or int(originals[-1]) - int(originals[0]) + 1 == len(originals)
        ):
            first = int(originals[0]) if len(originals) else 0
            originals = range(first, first + len(originals))
        self.originals, self.huge = originals, huge

    @classmethod
    def of(cls, columns: Sequence[Ids]) -> "IdMap":
        """Of every id in the `columns`."""
        columns = [column for column in columns if len(column)]
        numbers = [column.values for column in columns if isinstance(column.values, np.ndarray)]
        if len(numbers) == len(columns):
            return cls(lookup.distinct(numbers))
        pieces = [as_texts(lookup.distinct(numbers))]
        texts = [column for column in columns if not isinstance(column.values, np.ndarray)]
        pieces += [pc.unique(column.values) for column in texts]
        distinct = pc.unique(pa.chunked_array(pieces))
        if all(column.huge for column in texts):
            return cls(pa.array(sorted(distinct.to_pylist(), key=int), distinct.type), huge=True)
        return cls(distinct.sort())

    def encode(self, ids: Any) -> Any:
        """The node number of an original id, or an int64 array of them for many."""
        if isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = ids.to_pylist()
        elif hasattr(ids, "is_cpu"):
            ids = ids.numpy(force=True)
        # NumPy would turn a list of large numbers into floats.
        given = np.asarray(ids) if hasattr(ids, "dtype") else np.array(ids, object)
        flat = given.reshape(-1)
        if given.dtype.kind != "i":
            flat = pa.array([_spelled(each) for each in flat.tolist()], pa.large_string())
        numbers = self.find(flat).astype(np.int64)
        if (numbers < 0).any():
            unknown = given.reshape(-1)[numbers.argmin() :][:1].tolist()[0]
            raise IdError(f"no node has the id {unknown!r:.100}")
        return numbers.reshape(given.shape) if given.ndim else int(numbers[0])

    def decode(self, numbers: Any) -> Any:
        """The original id of a node, or an array of them: int64, or Python's texts or integers."""
        given = as_ids(numbers, "node numbers").astype(np.int64)
        check_range(given, len(self), "the node numbers")
        flat = given.reshape(-1)
        if isinstance(self.originals, range):
            ids = flat + self.originals.start
        elif isinstance(self.originals, np.ndarray):
            ids = self.originals[flat]
        else:
            texts = self.originals.take(flat).to_pylist()
            ids = np.array(list(map(int, texts)) if self.huge else texts, object)
        return ids.reshape(given.shape) if given.ndim else ids.tolist()[0]

    def find(self, ids: Any, spend: bool = False) -> Array:
        """Each id's number, or -1. `ids` are a vector of NumPy integers or Arrow texts.

        With `spend`, they are all known, and may be overwritten.
        """
        if not self.numeric:
            return self._hashed(as_texts(ids), self.originals)
        if not isinstance(ids, np.ndarray):
            return self._hashed(ids, as_texts(self.to_arrow()))
        kind = index_type(len(self))
        numbers = ids if spend and ids.itemsize >= kind.itemsize else np.empty(len(ids), kind)
        self._lookup.places(ids, numbers)
        return numbers

    @cached_property
    def _lookup(self) -> lookup.Lookup:
        return lookup.Lookup(self.originals)

    @staticmethod
    def _hashed(ids: Any, known: Any) -> Array:
        found = pc.index_in(ids.cast(known.type), value_set=known).fill_null(-1)
        return np.asarray(found, np.int32)

    @property
    def numeric(self) -> bool:
        """Whether every id fits int64."""
        return isinstance(self.originals, range | np.ndarray)

    def to_arrow(self) -> Any:
        """All the original ids, in the nodes' order."""
        if isinstance(self.originals, range):
            return pa.array(np.arange(len(self)) + self.originals.start)
        return pa.array(self.originals) if self.numeric else self.originals

    @cached_property
    def fingerprint(self) -> str:
        """It is the same for two maps only if they give each id the same number."""
        hasher = xxhash.xxh3_128(str(len(self)).encode())
        if isinstance(self.originals, range):
            hasher.update(f"from {self.originals.start}".encode())
        elif self.numeric:
            hasher.update(self.originals.astype("<i8").data)
        else:
            for at in range(0, len(self), _CHUNK):  # no id holds a line end
                texts = self.originals[at : at + _CHUNK].to_pylist()
                hasher.update("\n".join(["", *texts]).encode())
        return hasher.hexdigest()

    def __len__(self) -> int:
        return len(self.originals)

    def __repr__(self) -> str:
        ends = f", {self.decode(0)!r} to {self.decode(len(self) - 1)!r}" if len(self) else ""
        return f"IdMap({len(self):,} ids{ends})"


def _spelled(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise IdError(f"ids are whole numbers or texts, but got {value!r:.100}")
    return str(operator.index(value))
