"""A column of features."""

import contextlib
import dataclasses
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed.errors import DatasetError
from graphfeed.io.memory_budget import kept
from graphfeed.tables.cells import Matrix, NumberColumn, is_list, is_number, plain, type_text
from graphfeed.tables.filling import fill_for
from graphfeed.tables.id_column import as_texts, matches, whole_numbers
from graphfeed.tables.parsed import Numbers
from graphfeed.tables.places import Places
from graphfeed.tables.precision import (
    EXACT_IN_FLOAT32,
    EXACT_IN_FLOAT64,
    is_named_as_time,
    largest,
    narrowed_floats,
    warn_if_rounded,
)
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import note
from graphfeed.tables.rows import Rows, held, holding
from graphfeed.tables.seconds import NO_DAY, has_unit, is_dated, typed_seconds
from graphfeed.tables.spelling import Texts
from graphfeed.tables.table import Table

_GROUPED = r"^-?[1-9]\d{0,2}\.\d{3}$"
_BYTES = ("binary", "large_binary", "fixed_size_binary", "month_day_nano_interval")


class ValueColumn:
    """With `narrow`, decimals in text are read as float32. With `text`, all values are classes.

    `feature` is its name in the dataset, if that is another.
    """

    def __init__(
        self,
        name: str,
        places: Places,
        options: Options,
        narrow: bool,
        text: bool,
        feature: str = "",
    ) -> None:
        self._name, self._places, self._options, self.text = name, places, options, text
        self._narrow, self._european, self._from_text = narrow, False, False
        self._clock = self._decimal = False
        self._time_name = next(filter(is_named_as_time, filter(None, (name, feature))), "")
        #: Numbers, and Arrow arrays of what needs a closer look.
        self._chunks: list[Numbers | pa.Array] = []
        self._lists: Matrix | None = None
        #: The decimal mark of its texts, if they have one. It is known once all is read.
        self.mark = ""

    @property
    def holds_lists(self) -> bool:
        return self._lists is not None

    def start(self, table: Table) -> None:
        """Before the batches of each file."""
        self._european |= table.separator == ";"
        self._from_text |= table.separator is not None

    def prepare(self, cells: pa.Array, table: Table | None) -> Numbers | pa.Array:
        if table and table.separator is not None and not self.text:
            numbers = self._plain_numbers(cells)
            return cells if numbers is None else numbers
        if is_number(cells.type) and not self.text:
            return _numbers(cells)
        stored, cells = cells, plain(cells)
        if is_list(kind := cells.type):
            return stored
        if pa.types.is_nested(kind) or str(kind).partition("[")[0] in _BYTES:
            raise DatasetError(
                f"the column {self._name!r} of {table and table.path!r} holds {type_text(kind)}, "
                f"which cannot be a feature. Pass drop_columns={self._name!r}."
            )
        if self.text:
            return as_texts(cells)
        if pa.types.is_null(kind):
            return _numbers(cells.cast(pa.bool_()))._replace(form="blank", texts=cells)
        if has_unit(kind):
            self._clock |= pa.types.is_time(kind)
            return _numbers(typed_seconds(cells))._replace(form="date" if is_dated(kind) else "")
        if pa.types.is_decimal(kind):
            self._decimal = True
            return _decimals(cells)
        return _numbers(cells) if is_number(kind) else as_texts(cells)

    def _plain_numbers(self, texts: pa.Array) -> Numbers | None:
        """The usual case, which is quick and keeps no text."""
        if len(texts) and (texts[0].as_py() or "")[:1] not in "+-.0123456789nNiI":
            return None
        if (whole := whole_numbers(texts)) is not None:
            return Numbers(whole)
        if self._options.decimal == "," or texts.null_count or not _has_point(texts):
            return None
        if self._european and self._options.decimal is None and matches(texts, _GROUPED).any():
            return None
        try:
            texts[:16].cast(pa.float64())  # a cast that fails is slow, so a few go first
            values = np.asarray(texts.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None
        # Whether large ones may be rounded is known only from the whole column.
        small = self._narrow and largest(values) <= EXACT_IN_FLOAT32
        return Numbers(values.astype(np.float32) if small else values, form=".")

    def add(self, prepared: Numbers | pa.Array) -> None:
        if isinstance(prepared, Numbers):
            missing = None if prepared.missing is None else kept(prepared.missing)
            self._chunks.append(prepared._replace(values=kept(prepared.values), missing=missing))
        elif prepared.type in (pa.string(), pa.large_string()):
            self._chunks.append(kept(as_texts(prepared)))
        else:
            self._add_lists(prepared, self._places.count - len(prepared))

    def _add_lists(self, lists: pa.Array, first: int, advice: str = "") -> None:
        fill, name = self._options.fill, self._places.name
        if self._lists is None:
            column = NumberColumn(self._name, lists.type, self._places.path(first))
            self._lists = Matrix([column], holding(column.dtype, fill), fill)

        def error(row: int, fault: str) -> DatasetError:
            return DatasetError(f"{name(first + row)} {fault}{advice * ('null' not in fault)}")

        self._lists.add([lists], error)

    def finish(self) -> Rows:
        chunks, self._chunks = self._chunks, []
        if self._lists and chunks:
            raise DatasetError(f"the column {self._name!r} holds lists in only some of its files")
        if self._lists and self._lists.count and not self._lists.columns[0].known:
            raise self._places.error(0, f"the column {self._name!r} has only nulls")
        if self._lists:
            return held(self._lists.finish())
        if not chunks:
            return held(np.empty(0, np.float32 if self._narrow else np.float64))
        forms = {c.form if isinstance(c, Numbers) else "text" for c in chunks} - {"blank"}
        if "date" in forms and len(forms) > 1:
            raise DatasetError(
                f"the column {self._name!r} has a type for dates in only some of its files, the "
                f"first of which is {self._places.path(0)!r}. Give it one type in all."
            )
        if "text" in forms or not (len(forms) == 1 or forms in ({"", "."}, {"", ","})):
            return self._from_texts(chunks, forms)
        if self._clock:
            note(f"the column {self._name!r} of {self._places.path(0)!r} {NO_DAY}")
        missing = None
        if any(chunk.missing is not None for chunk in chunks):
            missing = np.concatenate([chunk.gaps for chunk in chunks])
        values = np.concatenate([chunk.values for chunk in chunks])
        if self._decimal and largest(values) <= EXACT_IN_FLOAT64:
            values = values.astype(np.float64)
        return self._filled(Numbers(values, missing, max(forms)))

    def finish_as_partition(self) -> Rows:
        """A folder's name is never a reason to stop: what is no number or date is a class."""
        chunks, options = list(self._chunks), self._options
        if options.fill is None:
            self._options = dataclasses.replace(options, fill=math.nan)
        with contextlib.suppress(DatasetError):
            return self.finish()
        self._chunks, self._lists, self.text = chunks, None, True
        return self._from_texts(chunks, set())

    def _from_texts(self, chunks: list[Numbers | pa.Array], forms: set[str]) -> Rows:
        whole = pa.chunked_array(map(_spelled, chunks), pa.large_string())
        texts = Texts(whole, self._name, self._places)
        # Texts that were read as decimals have lost their spelling, so they cannot be classes.
        certain = any(isinstance(c, Numbers) and c.values.dtype.kind == "f" for c in chunks)
        decimal = ("," if "," in forms else ".") if certain else self._options.decimal
        order = self._options.date_order
        found = None if self.text else texts.values(decimal, order, self._european, certain)
        if found is None:
            return texts.classes()
        if isinstance(found, Numbers):
            self._from_text = True
            return self._filled(found)
        advice = f". To read each list as a class, pass text_columns={self._name!r}."
        self._add_lists(found, 0, advice)
        assert self._lists is not None
        return held(narrowed_floats(self._lists.finish(), self._name))

    def _filled(self, numbers: Numbers) -> Rows:
        values, missing, dated = numbers.values, numbers.missing, numbers.form == "date"
        self.mark, filled = numbers.form if numbers.form in (".", ",") else "", False
        if missing is not None and missing.any():
            gap, row = f"the column {self._name!r} has no value", int(missing.argmax())
            if (fill := self._options.fill) is None:
                with_ = (
                    "nan" if dated or self._time_name else "a number to put in its place, or nan"
                )
                raise self._places.error(row, f"{gap}. Pass fill= with {with_}.")
            gap = f"{self._places.name(row)}: {gap}"
            fill = fill_for(fill, dated, self._time_name, gap)
            filled = not math.isnan(fill)
            if (dtype := holding(values.dtype, fill)).kind == "f":
                warn_if_rounded(values, f"the column {self._name!r}", "to hold the fill")
            values = values.astype(dtype)
            values[missing] = fill
        if self._narrow and self._from_text and not dated:
            values = narrowed_floats(values, self._name)
        return held(values)._replace(dated=dated, time_name=self._time_name, filled=filled)


def _has_point(texts: pa.Array) -> bool:
    offsets = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset :]
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
    return bool((data[offsets[0] : offsets[len(texts)]] == ord(".")).any())


def _numbers(cells: pa.Array) -> Numbers:
    if not cells.null_count:
        return Numbers(cells.to_numpy(zero_copy_only=False))
    values = cells.fill_null(pa.scalar(0).cast(cells.type))
    return Numbers(np.asarray(values), np.asarray(cells.is_null()))


def _decimals(cells: pa.Array) -> Numbers:
    """Whole ones that may have more digits than float64 holds are kept as int64."""
    if cells.type.scale == 0 and cells.type.precision > 15:
        with contextlib.suppress(pa.ArrowInvalid):
            return _numbers(cells.cast(pa.int64()))
    return _numbers(cells.cast(pa.float64()))


def _spelled(chunk: Numbers | pa.Array) -> pa.Array:
    if not isinstance(chunk, Numbers):
        return as_texts(chunk)
    if chunk.texts is not None:
        return kept(as_texts(chunk.texts))
    texts = as_texts(pa.array(chunk.values, mask=chunk.gaps))
    return kept(pc.replace_substring(texts, ".", ",") if chunk.form == "," else texts)
