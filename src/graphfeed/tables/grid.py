"""The cells of a wide text table, converted a block at a time and not a column at a time.

A block of such a table has few rows, so a call for each column would cost more than its cells do.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed.tables.parsed import Numbers
from graphfeed.tables.precision import EXACT_IN_FLOAT32

#: The number of columns from which it pays.
WIDE = 32
_LF, _MINUS, _PLUS, _ZERO, _DOT, _COMMA_BYTE = b"\n-+0.,"
#: What a cell is. A `_SURE` decimal mark cannot be one that groups thousands.
_EMPTY, _NA, _WHOLE, _POINT, _COMMA, _SURE, _REAL, _OTHER = (1 << bit for bit in range(8))
_TRUTHS = ["", "True", "true", "TRUE", "False", "false", "FALSE"]


@kernel
def _split(text: Array, separator: int, quote: int, width: int, data: Array, ends: Array) -> bool:
    """`text` is tidy, and has a line end for each row. False if a row has another width."""
    i = o = 0
    for row in range(len(ends) // width):
        for column in range(width):
            if text[i] == quote:
                i += 1
                while text[i] != quote or text[i + 1] == quote:
                    i += text[i] == quote
                    data[o] = text[i]
                    i, o = i + 1, o + 1
                i += 1
            while text[i] != separator and text[i] != _LF:
                data[o] = text[i]
                i, o = i + 1, o + 1
            if (text[i] == _LF) != (column == width - 1):
                return False
            ends[row * width + column], i = o, i + 1
    return True


@kernel
def _survey(offsets: Array, data: Array, kinds: Array, wholes: Array) -> None:
    """Each cell's kind, and the value of those that are whole. `data` has a byte to spare."""
    for cell in range(len(kinds)):
        start, end = np.int64(offsets[cell]), np.int64(offsets[cell + 1])
        i = first = start + (start < end and data[start] == _MINUS)
        value = np.int64(0)
        while i < end and 0 <= np.int64(data[i]) - _ZERO <= 9:
            value, i = value * 10 + np.int64(data[i]) - _ZERO, i + 1
        digits, kind = i - first, _WHOLE if value or first == start else _REAL
        if i < end and (data[i] == _DOT or data[i] == _COMMA_BYTE):
            kind, mark, i = _POINT if data[i] == _DOT else _COMMA, i, i + 1
            while i < end and 0 <= np.int64(data[i]) - _ZERO <= 9:
                i += 1
            kind |= _SURE if i - mark != 4 or digits > 3 or value == 0 else 0
        if i + 1 < end and data[i] | 32 == ord("e"):
            i += 1 + (data[i + 1] == _MINUS or data[i + 1] == _PLUS)
            power = i
            while i < min(end, power + 2) and 0 <= np.int64(data[i]) - _ZERO <= 9:
                i += 1
            kind = (kind & ~_WHOLE) | (_REAL if i > power else _OTHER)
        if i < end or not 0 < digits <= 18 or (digits > 1 and data[first] == _ZERO):
            word = np.int64(0)
            for at in range(start, min(end, start + 4)):
                word = word << 8 | np.int64(data[at])
            nan, missing = word | 0x202020 == 0x6E616E, word in (0x4E41, 0x5C4E)  # nan; NA and \N
            kind = _EMPTY if start == end else _REAL if nan else _NA if missing else _OTHER
            value = np.int64(0)
        kinds[cell], wholes[cell] = kind, value if first == start else -value


class Grid:
    def __init__(self, text: Array, rows: int, width: int, separator: str, quote: str) -> None:
        self._shape, self._separator = (rows, width), separator
        self._data = np.empty(len(text), np.uint8)
        self._offsets = np.zeros(rows * width + 1, np.int32)
        text = text.view()
        text.flags.writeable = False  # so that one compiled kernel serves
        marks = ord(separator), ord(quote) if quote else -1
        if not _split(text, *marks, width, self._data, self._offsets[1:]):
            raise pa.ArrowInvalid("the rows differ in width")

    def _cells(self, valid: Array | None = None) -> pa.Array:
        bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
        buffers = map(pa.py_buffer, (self._offsets, self._data))
        return pa.StringArray.from_buffers(len(self._offsets) - 1, *buffers, bits)

    def _texts(self, columns: Sequence[int]) -> pa.Array:
        """One column after another."""
        rows, width = self._shape
        places = np.array(columns, np.int64)[:, None] + width * np.arange(rows)
        return self._cells().take(places.reshape(-1))

    def texts(self, columns: Sequence[int]) -> list[pa.Array]:
        cells, rows = self._texts(columns), self._shape[0]
        return [cells.slice(rows * at, rows) for at in range(len(columns))]

    def numbers(
        self, columns: Sequence[int], decimal: str | None, narrow: bool
    ) -> dict[int, Numbers]:
        """Those of the `columns` that plainly hold numbers or truth values."""
        kinds, wholes = np.empty(self._shape, np.uint8), np.empty(self._shape, np.int64)
        _survey(self._offsets, self._data, kinds.reshape(-1), wholes.reshape(-1))
        seen, wanted = np.bitwise_or.reduce(kinds), np.isin(np.arange(self._shape[1]), columns)
        gaps, sure = kinds & (_EMPTY | _NA) != 0, (seen & _SURE != 0) | (decimal is not None)
        marks = seen & (_POINT | _COMMA | _OTHER)
        points = wanted & (marks == _POINT) & (decimal != ",") & (sure | (self._separator != ";"))
        commas = wanted & (marks == _COMMA) & (decimal != ".") & sure
        found = self._truths(np.flatnonzero(wanted & (seen & (_WHOLE | _NA | _SURE) == 0)).tolist())
        groups = [("", wanted & (seen & (255 - _EMPTY - _NA) == _WHOLE), wholes)]
        if (points | commas).any():
            floats = self._floats((points | commas) & ~gaps, bool(commas.any()))
            # Whether large ones may be rounded is known only from the whole column.
            small = narrow & ~(np.abs(floats) > EXACT_IN_FLOAT32).any(axis=0)
            for mark, mask in ((".", points), (",", commas)):
                groups.append((mark, mask & ~small, floats))
                if (mask & small).any():
                    groups.append(
                        (mark, mask & small, np.where(small, floats, 0).astype(np.float32))
                    )
        gapped = (seen & (_EMPTY | _NA) != 0).tolist()
        for form, mask, values in groups:
            for at, column in zip(np.flatnonzero(mask).tolist(), values.T[mask], strict=True):
                found[at] = Numbers(column, gaps[:, at] if gapped[at] else None, form)
        return found

    def _floats(self, valid: Array, commas: bool) -> Array:
        """0 for the cells that are not `valid`."""
        cells = self._cells(valid)
        cells = pc.replace_substring(cells, ",", ".") if commas else cells
        return np.asarray(cells.cast(pa.float64()).fill_null(0)).reshape(self._shape)

    def _truths(self, columns: list[int]) -> dict[int, Numbers]:
        cells, rows = self._texts(columns), self._shape[0]
        codes = np.asarray(pc.index_in(cells, value_set=pa.array(_TRUTHS)).fill_null(-1)).reshape(
            -1, rows
        )
        values, gaps, fit = (codes > 0) & (codes < 4), codes == 0, (codes >= 0).all(axis=1)
        forms = np.where(gaps.all(axis=1), "blank", "truth").tolist()
        return {
            columns[at]: Numbers(values[at], gaps[at], forms[at], cells.slice(rows * at, rows))
            for at in np.flatnonzero(fit).tolist()
        }
