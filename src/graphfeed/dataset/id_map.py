"""Between users' ids and node numbers."""

import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import xxhash

from graphfeed._util.aliases import Array, Ids
from graphfeed.errors import IdError
from graphfeed.graph.ids import as_ids, check_range
from graphfeed.tables.id_column import OriginalIds, as_texts
from graphfeed.tables.id_join import IdIndex
from graphfeed.tables.lookalikes import warn_of_lookalikes
from graphfeed.tables.lookup import distinct
from graphfeed.tables.reporting import excerpt

_CHUNK = 1 << 20


class IdMap(IdIndex):
    r"""The nodes of one type, numbered from 0 in the order of their original ids.

    `Dataset.ids` gives it. Its length is the number of nodes, and `open_features` takes it as
    `ids`, to join a table to the dataset's nodes. After an import with `numbered_like=`, the
    earlier dataset's nodes come first, including those that have gone.

    Args:
        originals: The original ids, distinct and in the order of their numbers: a range, an int64
            array, or an Arrow array of texts.
        huge: Whether those texts spell whole numbers, some of which are too large for int64.

    Example:
        ```python
        from pathlib import Path

        Path("edges.csv").write_text("src,dst\ncy,ann\nann,bob\n")
        ids = gf.import_dataset("edges.csv", "data").ids()
        assert ids.encode(["cy", "ann"]).tolist() == [2, 0]
        assert ids.decode(1) == "bob"
        ```
    """

    #: An import sets it where the ids alone do not tell which node is which.
    _told = ""

    def __init__(self, originals: range | Array | pa.Array, huge: bool = False) -> None:
        if isinstance(originals, np.ndarray):
            first, last = map(int, originals[[0, -1]]) if len(originals) else (0, -1)
            if last - first + 1 == len(originals) and _ascends(originals):
                originals = range(first, last + 1)
        super().__init__(originals, huge)

    @classmethod
    def of(cls, columns: Sequence[OriginalIds]) -> "IdMap":
        """The map of every id in some columns that the importer has read."""
        numbers = distinct([column.values for column in columns if column.numeric and len(column)])
        if not (texts := [column for column in columns if not column.numeric and len(column)]):
            return cls(numbers)
        pieces = [as_texts(numbers), *(pc.unique(column.values) for column in texts)]
        ids = pc.unique(pa.chunked_array(pieces))
        if all(column.huge for column in texts):
            return cls(pa.array(sorted(ids.to_pylist(), key=int), ids.type), huge=True)
        warn_of_lookalikes(ids, "the ids")
        return cls(ids.sort())

    def encode(self, ids: object) -> Any:
        """Turn original ids into node numbers.

        Args:
            ids: A whole number or a text; or a list, an array or a tensor of them.

        Returns:
            An `int` for one id, and for several an int64 array of the same shape.

        Raises:
            IdError: No node has one of the ids.
        """
        if isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = ids.to_pylist()
        elif isinstance(ids, torch.Tensor):
            ids = ids.numpy(force=True)
        # NumPy would turn a list of large numbers into floats.
        given = np.asarray(ids) if hasattr(ids, "dtype") else np.array(ids, object)
        flat = given.reshape(-1)
        if given.dtype.kind != "i":
            flat = pa.array([_spelled(each) for each in flat.tolist()], pa.large_string())
        numbers = self.find(flat).astype(np.int64)
        if (numbers < 0).any():
            unknown = given.reshape(-1)[numbers.argmin() :][:1].tolist()[0]
            raise IdError(f"no node has the id {excerpt(unknown)}")
        return numbers.reshape(given.shape) if given.ndim else int(numbers[0])

    def decode(self, numbers: Ids | int) -> Any:
        """Turn node numbers into original ids.

        Args:
            numbers: A node's number; or a list, an array or a tensor of them.

        Returns:
            An `int` or a `str` for one number, and for several an array of the same shape. That
                is of int64 if every id fits, and otherwise holds Python's texts or integers.

        Raises:
            IdError: A number is negative, or there are not that many nodes.
        """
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

    @cached_property
    def fingerprint(self) -> str:
        """A hash, which is the same for two maps only if they give each id the same number."""
        hasher = xxhash.xxh3_128(str(len(self)).encode())
        if isinstance(self.originals, range):
            hasher.update(f"from {self.originals.start}".encode())
        elif isinstance(self.originals, np.ndarray):
            hasher.update(self.originals.astype("<i8").data)
        else:
            for at in range(0, len(self), _CHUNK):  # no id holds a line end
                texts = self.originals[at : at + _CHUNK].to_pylist()
                hasher.update("\n".join(["", *texts]).encode())
        return hasher.hexdigest()

    @property
    def _numbering(self) -> str:
        """What features that are joined through it carry: see `graph.fingerprints`."""
        return self._told or self.fingerprint

    def _is_sorted(self) -> bool:
        ids = self.originals
        if self.numeric:
            return isinstance(ids, range) or _ascends(ids)
        if self.huge:
            return _ascends(self.decode(np.arange(len(self))))
        return len(ids) < 2 or bool(pc.all(pc.less(ids[:-1], ids[1:])).as_py())

    def __len__(self) -> int:
        return len(self.originals)

    def __repr__(self) -> str:
        ends = f", {self.decode(0)!r} to {self.decode(len(self) - 1)!r}" if len(self) else ""
        return f"IdMap({len(self):,} ids{ends})"


def _ascends(ids: Array) -> bool:
    return bool((ids[:-1] < ids[1:]).all())


def _spelled(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise IdError(f"ids are whole numbers or texts, but got {excerpt(value)}")
    return str(operator.index(value))
