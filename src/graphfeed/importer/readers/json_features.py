"""JSON that gives each node a list of feature ids, a vector, or one value."""

import reprlib
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.importer.inputs import Column
from graphfeed.importer.readers.json_entries import json_entries
from graphfeed.io.input_file import InputFile
from graphfeed.io.memory_budget import kept
from graphfeed.tables import decoding
from graphfeed.tables.growing import Growing
from graphfeed.tables.id_column import IdColumn
from graphfeed.tables.places import Places
from graphfeed.tables.precision import EXACT_IN_FLOAT32, largest, needs_float64
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import excerpt, note
from graphfeed.tables.rows import Rows, held, sparse
from graphfeed.tables.whole_columns import rows_of_texts

WIDEST = 1 << 20
#: How many values are held as Python's objects, which take several times their text's size.
_AT_ONCE = 1 << 16
_NUMBERS = {int, float, bool}


def is_json(file: InputFile, options: Options) -> bool:
    with closing(decoding.pieces(file, options.encoding)) as pieces:
        return next(pieces)[0].lstrip()[:1] in (b"{", b"[")


def read_json(file: InputFile, options: Options, name: str) -> Column:
    entries = _Entries(file.path, options)
    for key, value in json_entries(file, options.encoding):
        entries.add(key, value)
    entries.flush()
    if not entries.places.count:
        raise DatasetError(f"{file.path!r}, entry 1: there is none")
    ids = entries.ids.finish()
    return Column(entries.rows(name), file.path, options, ids if len(ids) else None)


class _Entries:
    def __init__(self, path: str, options: Options) -> None:
        self._path, self._options, self.places = path, options, Places()
        self.ids = IdColumn(self.places, options.text_ids)
        self._keys, self._items, self._sizes = list[str](), list[Any](), list[int]()
        self._texts, self._lengths = list[pa.Array](), Growing(np.int32)
        self._flat = Growing(np.bool_)
        self._first: type | None = None
        #: What all the lists' items are, and whether a list has one twice.
        self._integers, self._whole, self._repeats = True, True, False

    def add(self, key: str | None, value: Any) -> None:
        self._first = self._first or type(value)
        items = value if type(value) is list else [value]
        kinds = set(map(type, items))
        fits = kinds == {str} if self._first is str else kinds <= _NUMBERS
        if not fits or (type(value) is list) != (self._first is list):
            shown = reprlib.repr(value)  # it stops at a depth
            needed = "each node needs a list of numbers, or each one number, or each one text"
            raise self._error(len(self._sizes), f"{excerpt(shown)} does not fit: {needed}")
        if not self._repeats and float not in kinds:
            self._repeats = len(set(items)) < len(items)
        if key is not None:
            self._keys.append(key.strip())
        self._items += items
        self._sizes.append(len(items))
        if len(self._items) + len(self._sizes) >= _AT_ONCE:
            self.flush()

    def _error(self, row: int, problem: str) -> DatasetError:
        """`row` counts from the last flush."""
        return DatasetError(f"{self._path!r}, entry {self.places.count + row + 1}: {problem}")

    def flush(self) -> None:
        if not self._sizes:
            return
        try:
            keys = pa.array(self._keys, pa.string())
            texts = pa.array(self._items, pa.large_string()) if self._first is str else None
        except UnicodeEncodeError:
            raise self._error(0, "this or a later one has half of a surrogate pair") from None
        if texts is not None:
            self._texts.append(kept(texts))
        elif self._items:
            self._flat.add(self._numbers())
        self._lengths.add(np.array(self._sizes, np.int32))
        self.places.add(
            len(self._sizes), self._path, "entry", np.array([[0, self.places.count + 1]])
        )
        if self._keys:
            self.ids.add(self.ids.prepare(keys))
        self._keys, self._items, self._sizes = [], [], []

    def _numbers(self) -> Array:
        """Those of lists in as few bytes as hold them."""
        flat = np.array(self._items)
        if flat.dtype == object:
            raise self._error(0, "this or a later one has a number of more than 64 bits")
        if self._first is not list:
            return flat
        self._integers &= flat.dtype.kind == "i"
        self._whole &= flat.dtype.kind != "f" or bool((flat == np.floor(flat)).all())
        if (most := largest(flat)) > EXACT_IN_FLOAT32:
            return flat
        return flat.astype(
            np.min_scalar_type(-int(most) - 1) if flat.dtype.kind == "i" else np.float32
        )

    def rows(self, name: str) -> Rows:
        if self._first is str:
            return rows_of_texts(pa.chunked_array(self._texts), name, self.places, self._options)
        flat = self._flat.finish()
        if self._first is not list:
            return held(flat)
        lengths = self._lengths.finish()
        if self._meaning(flat, lengths) == "ids":
            return self._multi_hot(flat, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))
        if (uneven := lengths != lengths[0]).any():
            problem = f"it has {lengths[uneven][0]:,} values, but the first {lengths[0]:,}"
            self.places.refuse(uneven, problem)
        matrix = flat.reshape(len(lengths), lengths[0])
        large = matrix.dtype.kind == "i" and largest(matrix) > EXACT_IN_FLOAT32
        if needs_float64(matrix.astype(np.float64) if large else matrix, name):
            return held(matrix)
        return Rows(
            matrix.shape, np.dtype(np.float32), lambda at: np.asarray(matrix[at], np.float32)
        )

    def _meaning(self, flat: Array, lengths: Array) -> str:
        if self._options.json_lists:
            return self._options.json_lists
        even, first = (lengths == lengths[0]).all(), self.places.name(0)
        if not (self._integers or (self._whole and not even)):
            return "values"
        if even and lengths[0] > 1:
            if flat.max() <= 1 or self._repeats:
                raise DatasetError(
                    f"{first} and the others could be lists of feature ids or vectors. Pass "
                    "json_lists='ids' or json_lists='values'."
                )
            note(f"{first} and the others are taken for feature ids; see json_lists=")
        return "ids"

    def _multi_hot(self, flat: Array, starts: Array) -> Rows:
        least, most = flat.min(initial=0).item(), flat.max(initial=0).item()
        if least < 0 or most >= WIDEST or not self._whole:
            bad = (flat < 0) | (flat.astype(np.float64) >= WIDEST) | (flat != np.floor(flat))
            row = int(np.searchsorted(starts, bad.argmax(), "right")) - 1
            rule = f"those are whole numbers from 0 to {WIDEST - 1:,}"
            raise self.places.error(row, f"{flat[bad.argmax()]} is no feature id; {rule}")
        places = flat if flat.dtype.kind == "i" else flat.astype(np.int32)
        return sparse(starts, places, None, int(most) + 1 if len(flat) else 0)
