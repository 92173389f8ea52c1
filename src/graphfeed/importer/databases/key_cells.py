"""The cells of keys and links, which are whole numbers or texts, and may be null."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.importer.databases.typed_cells import as_in_text
from graphfeed.io.memory_budget import kept
from graphfeed.tables.cells import plain
from graphfeed.tables.id_column import (
    NULL,
    WHOLE,
    as_texts,
    matches,
    narrowed,
    parsed,
    whole_numbers,
    without_point,
)
from graphfeed.tables.table import Table
from graphfeed.tables.text_pieces import to_texts

_NEARLY_WHOLE = r"^-?[0-9]+(\.0*)?$"
_ALWAYS_NULL = ["", "\\N"]
#: Between the parts of a composite key's ids. In a part, it gets a backslash before it.
JOINT = "|"


class KeyCells(NamedTuple):
    #: NumPy integers, or Arrow texts. A null is some value of that type.
    values: pa.Array
    null: Array

    @property
    def numeric(self) -> bool:
        return isinstance(self.values, np.ndarray)

    def item(self, row: int) -> int | str:
        return int(self.values[row]) if self.numeric else str(self.values[row].as_py())

    def as_numbers(self) -> "KeyCells":
        """As whole numbers if all spell one or a null, and otherwise as they are."""
        if self.numeric:
            return self
        null = self.null | matches(self.values, NULL)
        if not (null | matches(self.values, _NEARLY_WHOLE)).all():
            return self
        zero = pa.scalar("0", pa.large_string())
        texts = to_texts(
            lambda *some: pc.if_else(some[0], zero, some[1]), null, without_point(self.values)
        )
        with contextlib.suppress(pa.ArrowInvalid):  # they may be too large
            if matches(texts, WHOLE).all() and not (null & ~self.null).all():
                return KeyCells(narrowed(parsed(texts, np.int64)), null)
        return self


def joined(columns: Sequence[KeyCells]) -> KeyCells:
    """One id for several columns. As in SQL, it is null if any part is."""
    if len(columns) == 1:
        return columns[0]
    texts = to_texts(_join, *(each.values for each in columns))
    return KeyCells(texts, np.any([each.null for each in columns], axis=0))


def _join(*parts: Array | pa.Array) -> pa.Array:
    escaped = [
        pc.replace_substring_regex(as_texts(each), rf"[\\{JOINT}]", r"\\\0") for each in parts
    ]
    return pc.binary_join_element_wise(*escaped, pa.scalar(JOINT, pa.large_string()))


class KeyCollector:
    """`usable` turns false if the column holds what no id is, such as fractions or lists."""

    def __init__(self) -> None:
        self._chunks: list[KeyCells] = []
        self.usable = True

    def start(self, table: Table) -> None:
        pass

    def prepare(self, cells: pa.Array, table: Table | None) -> KeyCells:
        cells = plain(as_in_text(cells))
        null = np.asarray(cells.is_null(nan_is_null=True))
        if pa.types.is_nested(cells.type):
            self.usable = False
            return KeyCells(np.zeros(len(null), np.int32), null)
        if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
            cells = self._whole(pc.if_else(null, None, cells))
        if pa.types.is_integer(cells.type) and cells.type != pa.uint64():
            return KeyCells(
                narrowed((cells.fill_null(0) if null.any() else cells).to_numpy()), null
            )
        texts = _spelled(cells)
        null = null | np.asarray(pc.is_in(texts, pa.array(_ALWAYS_NULL)))
        texts = pc.if_else(null, "0", texts) if null.any() else texts
        numbers = whole_numbers(texts)
        return KeyCells(as_texts(texts) if numbers is None else narrowed(numbers), null)

    def _whole(self, cells: pa.Array) -> pa.Array:
        """A float that is too large may have been rounded into another row's id."""
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return cells.cast(pa.int64()).cast(cells.type).cast(pa.int64())
        self.usable = pa.types.is_decimal(cells.type) and not cells.type.scale and self.usable
        return cells

    def add(self, prepared: KeyCells) -> None:
        self._chunks.append(KeyCells(*map(kept, prepared)))

    def finish(self) -> KeyCells:
        chunks, self._chunks = (
            [KeyCells(np.empty(0, np.int32), np.empty(0, bool)), *self._chunks],
            [],
        )
        null = np.concatenate([chunk.null for chunk in chunks])
        if all(chunk.numeric for chunk in chunks):
            return KeyCells(np.concatenate([chunk.values for chunk in chunks]), null)
        texts = [kept(as_texts(each.values)) if each.numeric else each.values for each in chunks]
        return KeyCells(pa.chunked_array(texts), null)


def _spelled(cells: pa.Array) -> pa.Array:
    """Dates and bytes as a text file would have them."""
    if "binary" in str(cells.type):
        return pa.array([each and each.hex() for each in cells.to_pylist()], pa.string())
    texts = cells.cast(pa.string())
    if pa.types.is_timestamp(cells.type):
        return pc.replace_substring_regex(texts, r"( 00:00:00)?(\.0+)?$", "")
    return texts
