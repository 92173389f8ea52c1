"""Text as people write it, to text that pyarrow's CSV reader takes.

That reader knows no comments, runs of spaces, or padding around fields, and cannot say on which
line a row stood. One pass over the bytes sees to all four.
"""

from typing import NamedTuple

import numpy as np

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array

DONE, OPEN_QUOTE, AFTER_QUOTE, WRONG_WIDTH = range(4)
_LF, _CR, _SPACE = 10, 13, 32
_BLANK, _ENDS, _MARK = 1, 2, 4


class Tidied(NamedTuple):
    text: Array
    rows: int
    #: As `Places.add` takes them.
    breaks: Array
    #: Why it stopped, the bytes before the row at which it did, and that row's line and fields.
    status: int
    used: int
    line: int
    fields: int
    #: The line of the first comment that could as well be a row, or 0.
    doubt: int
    #: The line of the first row that got empty fields at its end, or 0.
    short: int = 0


@kernel
def _tidy(
    data: Array,
    kinds: Array,
    separator: int,
    quote: int,
    width: int,
    keep_empty: bool,
    least: int,
    line: int,
    out: Array,
    breaks: Array,
) -> tuple[int, int, int, int, int, int, int, int, int]:
    """`data` ends with a line end, which stops every loop but the one inside quotes."""
    spaced, size = separator == _SPACE, len(data)
    i = o = rows = count = doubt = short = 0
    expected = -1
    while i < size:
        start, row_start, row_end, first, fields, filled = i, o, o, line, 0, 0
        while kinds[data[i]] & _BLANK:
            i += 1
        comment = kinds[data[i]] & _MARK != 0
        after = i
        while kinds[data[after]] & _MARK:
            after += 1
        close = comment and not kinds[data[after]]
        while True:
            if data[i] == quote and not comment:
                field, closed = o, False
                while not closed or data[i] == quote:
                    if i + 1 == size:
                        return row_start, rows, count, OPEN_QUOTE, start, first, 0, doubt, short
                    closed = data[i] == quote and o > field and not closed
                    line += data[i] == _LF or (data[i] == _CR and data[i + 1] != _LF)
                    out[o] = data[i]
                    i, o = i + 1, o + 1
                empty, end = o - field == 2, i
                while kinds[data[i]] & _BLANK:
                    i += 1
                if not kinds[data[i]] & _ENDS and not (spaced and i > end):
                    return row_start, rows, count, AFTER_QUOTE, start, first, 0, doubt, short
            else:
                field = o
                while not kinds[data[i]] & _ENDS:
                    out[o] = data[i]
                    i, o = i + 1, o + 1
                while o > field and kinds[out[o - 1]] & _BLANK:
                    o -= 1
                empty = o == field
                while kinds[data[i]] & _BLANK:
                    i += 1
            fields += 1
            if not empty:
                filled = fields
            if fields == width:
                row_end = o
            if data[i] == _LF or data[i] == _CR:
                break
            out[o] = separator
            i, o = i + (not spaced), o + 1
            while kinds[data[i]] & _BLANK:
                i += 1
        i += 2 if data[i] == _CR and i + 1 < size and data[i + 1] == _LF else 1
        line += 1
        if comment or not (filled or keep_empty):
            if close and fields == width and not doubt:
                doubt = first
            o = row_start
        elif fields < least or filled > width:
            return row_start, rows, count, WRONG_WIDTH, start, first, fields, doubt, short
        else:
            if fields < width:
                out[o : o + width - fields] = separator
                row_end, short = o + width - fields, short or first
            if first != expected:
                breaks[count, 0], breaks[count, 1] = rows, first
                count += 1
            out[row_end] = _LF
            o, rows, expected = row_end + 1, rows + 1, first + 1
    return o, rows, count, DONE, size, line, 0, doubt, short


def as_it_is(
    data: bytes, separator: str, quote: str, marks: str, width: int, line: int
) -> Tidied | None:
    """If there is plainly nothing to tidy. Rows may still differ in width, as pyarrow will find."""
    if any(ord(each) in data for each in f"\r \t{quote}{marks}" if each != separator):
        return None
    text = np.frombuffer(data, np.uint8)
    ends = text == _LF
    rows = int(np.count_nonzero(ends))
    ends |= text == ord(separator)
    if np.count_nonzero(ends) != rows * width or ends[0] or (ends[1:] & ends[:-1]).any():
        return None
    return Tidied(text, rows, np.array([[0, line]]), DONE, len(data), line + rows, 0, 0)


def tidy(
    data: bytes,
    separator: str,
    quote: str,
    marks: str,
    width: int,
    keep_empty: bool,
    least: int,
    line: int,
) -> Tidied:
    """Rows of `width` fields, from whole lines of which the first has the number `line`.

    A space as the separator stands for any run of spaces and tabs. Empty fields past the last are
    dropped, and so are rows of nothing else, unless `keep_empty`. A row that has fewer fields, but
    at `least` so many, gets empty ones at its end.
    """
    if not data.endswith((b"\n", b"\r")):
        raise ValueError("the text does not end with a whole line")
    kinds = np.zeros(256, np.uint8)
    kinds[list(marks.encode())] = _MARK
    kinds[list(b" \t")] = _BLANK | _ENDS if separator == " " else _BLANK
    kinds[[_LF, _CR] + [ord(separator)] * (separator != " ")] = _ENDS
    padding = (width - least) * (data.count(b"\n") + data.count(b"\r")) if least < width else 0
    out, breaks = (
        np.empty(len(data) + padding, np.uint8),
        np.empty((len(data) // 2 + 1, 2), np.int64),
    )
    rules = (kinds, ord(separator), ord(quote) if quote else -1, width, keep_empty, least)
    size, rows, count, *rest = _tidy(np.frombuffer(data, np.uint8), *rules, line, out, breaks)
    return Tidied(out[:size], rows, breaks[:count].copy(), *rest)
