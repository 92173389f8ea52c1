"""A column of features."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError, FeatureError
from graphfeed.io.spool import Spool
from graphfeed.tables import cells as arrow_cells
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
        self._chunks: list[Any] = []
        self._lists: _Lists | None = None

    def prepare(self, cells: Any, table: Table) -> Any:
        kind = arrow_cells.plain_type(cells.type)
        if arrow_cells.is_list(kind):
            return cells
        cells = cells.cast(kind)
        if pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
            raise DatasetError(
                f"the column {self._name!r} of {table.path!r} holds {kind}, which cannot be a "
                f"feature. Pass drop_columns={self._name!r}."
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
        return cells if _is_number(kind) else as_texts(cells)

    def _plain_numbers(self, texts: Any) -> Array | None:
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
            numbers: Array = texts.cast(pa.float64()).to_numpy().astype(self._float)
        except pa.ArrowInvalid:
            return None
        return numbers

    def add(self, prepared: Any) -> None:
        if not isinstance(prepared, np.ndarray) and arrow_cells.is_list(
            arrow_cells.plain_type(prepared.type)
        ):
            self._lists = self._lists or _Lists(self._name, prepared.type, self._places)
            self._lists.add(prepared, self._options.fill)
        else:
            self._chunks.append(prepared)

    def finish(self) -> Rows:
        chunks, self._chunks = self._chunks, []
        if self._lists and not chunks:
            return self._lists.finish()
        if self._lists:
            raise DatasetError(f"the column {self._name!r} holds lists in only some of its files")
        plain = [isinstance(chunk, np.ndarray) for chunk in chunks]
        if all(plain):
            return held(np.concatenate(chunks or [np.empty(0, self._float)]))
        chunks = [pa.array(c) if isinstance(c, np.ndarray) else c for c in chunks]
        if all(_is_number(chunk.type) for chunk in chunks):
            zeros = [pa.scalar(0).cast(chunk.type) for chunk in chunks]
            pairs = zip(chunks, zeros, strict=True)
            values = np.concatenate([np.asarray(chunk.fill_null(zero)) for chunk, zero in pairs])
            return self._filled(values, np.concatenate([np.asarray(c.is_null()) for c in chunks]))
        whole = pa.chunked_array(map(as_texts, chunks), pa.large_string())
        texts, numbers = Texts(whole, self._name, self._places), None
        if not self._text:
            # Texts that were read as numbers have lost their spelling, so they cannot be classes.
            pointed = any(pa.types.is_floating(chunk.type) for chunk in chunks)
            numbers = texts.numbers(
                "." if pointed else self._options.decimal, self._european, pointed
            )
        if numbers is None:
            return texts.classes()
        return self._filled(numbers, texts.missing, self._float)

    def _filled(self, values: Array, missing: Array, floats: Any = None) -> Rows:
        if missing.any():
            if (fill := self._options.fill) is None:
                raise self._places.error(
                    int(missing.argmax()),
                    f"the column {self._name!r} has no value. Pass fill= with a number to put in "
                    "its place, or nan.",
                )
            values = values.astype(holding(values.dtype, fill))
            values[missing] = fill
        return held(values.astype(floats) if floats and values.dtype.kind == "f" else values)


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())


class _Lists:
    """Vectors, which may be far larger than memory."""

    def __init__(self, name: str, kind: Any, places: Places) -> None:
        self._parser = arrow_cells.Column(pa.field(name, kind), places.name(places.count - 1))
        self._places, self._spool, self._count = places, Spool(), 0
        self._waiting: list[Any] = []

    def add(self, cells: Any, fill: Any) -> None:
        self._parser.learn(cells)
        self._waiting.append(cells)
        self._dtype = self._parser.dtype if fill is None else holding(self._parser.dtype, fill)
        while self._waiting and self._parser.known:
            try:
                rows = self._parser.rows(self._waiting.pop(0), self._dtype, fill, self._name_of)
            except FeatureError as error:
                raise DatasetError(str(error)) from None
            self._spool.add(rows.tobytes())
            self._count += len(rows)

    def _name_of(self, row: int) -> str:
        return self._places.name(self._count + row)

    def finish(self) -> Rows:
        if any(map(len, self._waiting)):
            raise self._places.error(0, f"the column {self._parser.name!r} has only nulls")
        rows = self._spool.finish().view(self._dtype)
        return held(rows.reshape(self._count, *self._parser.row_shape))
