"""A table's other columns as features, the same whatever form the database has."""

import dataclasses
import math
from typing import Any

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError, FeatureError
from graphfeed.importer.databases.source_table import SourceTable
from graphfeed.importer.databases.typed_cells import as_in_text
from graphfeed.tables.cells import plain, plain_type
from graphfeed.tables.id_column import matches
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import note
from graphfeed.tables.rows import Rows, held
from graphfeed.tables.table import Table
from graphfeed.tables.text_sets import unique
from graphfeed.tables.value_column import ValueColumn

#: A column with more different texts than this, and than half its rows, is prose or names.
MOST_CLASSES = 100_000
_WORDS = r"\pL\pL"
_WHOLE_TYPES = (np.int8, np.int16, np.int32)


class _Column(ValueColumn):
    """It keeps its first error, so that one column does not stop the others."""

    def __init__(self, name: str, places: Places, options: Options, text: bool) -> None:
        super().__init__(name, places, dataclasses.replace(options, fill=math.nan), False, text)
        self.error: Exception | None = None
        #: Whether the source gives it a type for texts. Only that tells, if it has no value.
        self.typed_as_text = False

    def prepare(self, cells: pa.Array, table: Table | None) -> Any:
        cells = as_in_text(cells)
        kind = plain_type(cells.type)
        self.typed_as_text |= "string" in str(kind) and bool(table and table.separator is None)
        if pa.types.is_timestamp(kind) and kind.unit == "ns":  # texts are read to the microsecond
            cells = plain(cells).cast(pa.timestamp("us", kind.tz), safe=False)
        try:
            return super().prepare(cells, table)
        except (DatasetError, pa.ArrowException) as error:
            return error

    def add(self, prepared: Any) -> None:
        self.error = self.error or (prepared if isinstance(prepared, Exception) else None)
        try:
            if self.error is None:
                super().add(prepared)
        except (DatasetError, FeatureError) as error:
            self.error = error

    def is_prose(self) -> bool:
        texts = [chunk for chunk in self._chunks if isinstance(chunk, pa.Array)]
        if sum(map(len, texts)) <= MOST_CLASSES or len(texts) < len(self._chunks):
            return False
        some = pa.chunked_array(texts[:: max(1, len(texts) // 16)], texts[0].type)
        distinct = unique(some)
        if 2 * len(distinct) <= len(some) or not matches(distinct[:1000], _WORDS).mean() > 0.5:
            return False
        return len(unique(pa.chunked_array(texts, texts[0].type))) > MOST_CLASSES


def read_values(
    table: SourceTable, names: list[str], needed: set[str], texts: set[str], progress: bool | None
) -> dict[str, Rows]:
    """In the table's own order. A column that is unusable is left out, unless it is `needed`.

    `texts` hold classes. So does a column that mixes numbers and words, which is read again.
    """

    def make(name: str, places: Places) -> _Column:
        return _Column(name, places, table.options, name in texts)

    found, mixed = {}, []
    for name, column in table.read(names, make, progress).items():
        if column.error is None and name not in needed | texts and column.is_prose():
            column.error = DatasetError("most rows have a text of their own")
        try:
            if column.error is None:
                found[name] = _uniform(column.finish(), column.typed_as_text)
        except (DatasetError, FeatureError) as error:
            column.error = error
            mixed += [name] * (name not in texts and not column.holds_lists)
        if name in found and column.typed_as_text and _holds_quantities(found[name]):
            note(
                f"the column {name!r} of the table {table.name!r} has a type for texts, but is "
                "read as numbers. If it holds codes, name it in text_columns=."
            )
        if column.error is not None:
            why = str(column.error).partition(". Pass drop_columns=")[0].partition(". If the")[0]
            if name in needed:
                raise DatasetError(f"the times of the table {table.name!r}: {why}")
            fate = "is read as classes" if name in mixed else "is left out"
            note(f"the column {name!r} of the table {table.name!r} {fate}: {why}")
    pa.default_memory_pool().release_unused()  # it held every cell that was read
    found |= read_values(table, mixed, set(), set(mixed), progress) if mixed else {}
    return {name: found[name] for name in names if name in found}


def _holds_quantities(rows: Rows) -> bool:
    return rows.classes is None and not rows.dated and not rows.role and bool(rows.shape[0])


def _uniform(rows: Rows, typed_as_text: bool) -> Rows:
    """Numbers are fetched as int64 or float64, and stored in the least type that is exact."""
    if rows.classes == []:
        role = "text" if typed_as_text and rows.shape[0] else ""
        rows = held(np.full(rows.shape, np.nan))._replace(role=role)
    if len(rows.shape) > 1 or rows.dtype == np.uint64:
        return rows
    stored = _least(rows.whole())
    cast = "float64" if stored.dtype.kind == "f" else "int64"
    return rows._replace(dtype=stored.dtype, take=stored.__getitem__, cast=cast)


def _least(values: Array) -> Array:
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            few, short = values[:1000], values[:1000].astype(np.float32)
            if not np.array_equal(few, short, equal_nan=True):
                return values
            short = values.astype(np.float32, copy=False)
        return short if np.array_equal(values, short, equal_nan=True) else values
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    fitting = (
        each for each in _WHOLE_TYPES if np.iinfo(each).min <= low <= high <= np.iinfo(each).max
    )
    return values.astype(next(fitting, np.int64), copy=False)
