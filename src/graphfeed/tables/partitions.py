"""Columns that stand in the names of folders, as in `year=2020/part-0.parquet`."""

import posixpath
import urllib.parse
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from graphfeed.io.input_file import InputFile
from graphfeed.tables.table import Batch, Table

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_values(file: InputFile) -> dict[str, str | None]:
    """By column, from the folders between the one that the user named and the file."""
    pairs = (folder.partition("=") for folder in posixpath.dirname(file.name).split("/"))
    return {
        urllib.parse.unquote(key): None if value == _NULL else urllib.parse.unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


class Partition(Table):
    """A table with further columns after its own, each of one value."""

    def __init__(self, table: Table, values: dict[str, str | None]) -> None:
        headings = [*table.headings, *values] if table.headings else []
        super().__init__(table.path, headings, table.width + len(values))
        self.noun, self.separator, self.overruled = table.noun, table.separator, table.overruled
        self._table, self._values, self.tail = table, list(values.values()), table.tail

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        own = [column for column in columns if self._value_at(column) is None]
        inner = [at if at < self.width else at - len(self._values) for at in own]
        for batch in self._table.batches(inner or [0]):
            yield Batch(batch.rows, batch.breaks, partial(self._cells, batch, columns), batch.size)
        self.doubt = self._table.doubt

    def _value_at(self, column: int) -> int | None:
        return column - self._table.width if self._table.width <= column < self.width else None

    def _cells(self, batch: Batch, columns: list[int]) -> Iterator[pa.Array]:
        own = iter(batch.cells())
        for at in map(self._value_at, columns):
            if at is None:
                yield next(own)
            else:
                yield pa.repeat(pa.scalar(self._values[at], pa.string()), batch.rows)
