"""A column of features."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.tables.cells import Matrix, NumberColumn, is_list, is_number, plain_type, type_text
from graphfeed.tables.id_column import as_texts, matches, whole_numbers
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.rows import Rows, held, holding
from graphfeed.tables.spelling import Texts
from graphfeed.tables.table import Table

_GROUPED = r"^-?[1-9]\d{0,2}\.\d{3}$"
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class ValueColumn:
    """With `narrow`, decimals in text are read as float32. With `text`, all values are classes."""

    def __init__(
        self, name: str, places: Places, options: Options, narrow: bool, text: bool
    ) -> None:
        self._name, self._places, self._options = name, places, options
        self._float, self._text, self._european = np.float32 if narrow else np.float64, text, False
        #: NumPy arrays, and Arrow arrays of what needs a closer look.
        self._chunks: list[pa.Array] = []
        self._lists: Matrix | None = None

    def prepare(self, cells: pa.Array, table: Table) -> Array | pa.Array:
        kind = plain_type(cells.type)
        if is_list(kind):
            return cells
        cells = cells.cast(kind)
        if pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
            raise DatasetError(
                f"the column {self._name!r} of {table.path!r} holds {type_text(kind)}, which "
                f"cannot be a feature. Pass drop_columns={self._name!r}."
            )
        if self._text:
            return as_texts(cells)
        if table.separator is not None:
            self._european |= table.separator == ";"
            numbers = self._plain_numbers(cells)
            return cells if numbers is None else numbers
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            cells = cells if pa.types.is_timestamp(kind) else cells.cast(pa.timestamp("ms"))
            ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
            return pc.divide(ticks, _PER_SECOND[cells.type.unit])
        if pa.types.is_decimal(kind):
            return cells.cast(pa.float64())
        return cells if is_number(kind) else as_texts(cells)

    def _plain_numbers(self, texts: pa.Array) -> Array | None:
        """The usual case, which is quick and keeps no text."""
        if (whole := whole_numbers(texts)) is not None:
            return whole
        data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
        if self._options.decimal == "," or not (data == ord(".")).any():
            return None
        if self._european and self._options.decimal is None and matches(texts, _GROUPED).any():
            return None
        try:
            texts[:16].cast(pa.float64())  # a cast that fails is slow, so a few go first
            return np.asarray(texts.cast(pa.float64())).astype(self._float)
        except pa.ArrowInvalid:
            return None

    def add(self, prepared: Array | pa.Array) -> None:
        if isinstance(prepared, np.ndarray) or not is_list(plain_type(prepared.type)):
            self._chunks.append(prepared)
            return
        first, fill = self._places.count - len(prepared), self._options.fill
        if self._lists is None:
            column = NumberColumn(self._name, prepared.type, self._places.path(first))
            self._lists = Matrix([column], holding(column.dtype, fill), fill)
        name = self._places.name
        self._lists.add([prepared], lambda row, fault: DatasetError(f"{name(first + row)} {fault}"))

    def finish(self) -> Rows:
        chunks, self._chunks = self._chunks, []
        if self._lists and chunks:
            raise DatasetError(f"the column {self._name!r} holds lists in only some of its files")
        if self._lists and self._lists.count and not self._lists.columns[0].known:
            raise self._places.error(0, f"the column {self._name!r} has only nulls")
        if self._lists:
            return held(self._lists.finish())
        if all(isinstance(chunk, np.ndarray) for chunk in chunks):
            return held(np.concatenate(chunks or [np.empty(0, self._float)]))
        chunks = [pa.array(c) if isinstance(c, np.ndarray) else c for c in chunks]
        if all(is_number(chunk.type) for chunk in chunks):
            values = np.concatenate([c.fill_null(pa.scalar(0).cast(c.type)) for c in chunks])
            return self._filled(values, np.concatenate([c.is_null() for c in chunks]))
        whole = pa.chunked_array(map(as_texts, chunks), pa.large_string())
        texts, numbers = Texts(whole, self._name, self._places), None
        if not self._text:
            # Texts that were read as numbers have lost their spelling, so they cannot be classes.
            pointed = any(pa.types.is_floating(chunk.type) for chunk in chunks)
            decimal = "." if pointed else self._options.decimal
            numbers = texts.numbers(decimal, self._european, pointed)
        if numbers is None:
            return texts.classes()
        return self._filled(numbers, texts.missing, self._float)

    def _filled(self, values: Array, missing: Array, floats: type | None = None) -> Rows:
        if (fill := self._options.fill) is None:
            advice = "Pass fill= with a number to put in its place, or nan."
            self._places.refuse(missing, f"the column {self._name!r} has no value. {advice}")
        elif missing.any():
            values = values.astype(holding(values.dtype, fill))
            values[missing] = fill
        return held(values.astype(floats) if floats and values.dtype.kind == "f" else values)
