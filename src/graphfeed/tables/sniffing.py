"""From the first lines of a text table: its separator, its header, and where its rows start.

Whatever is not taken for a title, a comment or a header is a row, which must then fit. A title,
and a header that only its shape gave away, are reported.
"""

import contextlib
import csv
import re
from collections import Counter
from typing import Literal, NamedTuple

from graphfeed.errors import DatasetError
from graphfeed.tables.dates import is_date
from graphfeed.tables.headings import find_ends, find_id, is_like_id
from graphfeed.tables.read_options import COMMENT_MARKS, Options
from graphfeed.tables.reporting import excerpt, note
from graphfeed.tables.spelling import MISSING

#: In a "list", a header that passed for a row would be noticed later, so doubt is no error.
#: In a "dense" table, a row of empty fields is a row.
#: A database's "table" may have nulls, so its rows may stop short of the header.
Role = Literal["edges", "nodes", "features", "list", "dense", "table"]

LINES = 300
_TITLES = 30
_CANDIDATES = ("\t", ";", "|", "::", ",", " ")
_NUMBER = re.compile(r"[-+]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|inf|nan)", re.I)
_NO_SPACE_AFTER_MARK = re.compile(rf".[{COMMENT_MARKS}]*[^\s{COMMENT_MARKS}]")
_MANY = re.compile(r"(?i)feat|embed|emb$|vec|attr|values|(separated|list)|\.\.\.")
_SCORED_COLUMNS = 50
_WHOLE = re.compile(r"-?\d+")
_NUMBERS = re.compile(r"[-+.,\de]+(\s+[-+.,\de]+)+", re.I)


class Dialect(NamedTuple):
    separator: str
    #: Empty without a header.
    headings: list[str]
    width: int
    #: How many lines come before the rows.
    skip: int
    #: The line of a comment among those that could as well be a row, or 0.
    doubt: int
    #: How many of the `width` columns lie past the last heading, which stands for them too.
    tail: int = 0
    #: The options that took a row for a header or a title, or a header for a row.
    overruled: tuple[str, ...] = ()


class _Row(NamedTuple):
    first: int
    last: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def numbers(self) -> bool:
        return all(_is_number(cell) for cell in self.cells if cell)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _split(lines: list[str], separator: str, quote: str) -> list[_Row]:
    """The rows that are not blank."""
    if len(separator) > 1 or not separator.isascii():
        lines, separator = [line.replace(separator, "\x1f") for line in lines], "\x1f"
    elif separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=separator,
        skipinitialspace=True,
        quotechar=quote or '"',
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
    )
    rows, first = [], 1
    with contextlib.suppress(csv.Error):  # what it could read is evidence enough
        for cells in reader:
            rows.append(_Row(first, reader.line_num, [cell.strip() for cell in cells]))
            first = reader.line_num + 1
    return [row for row in rows if row.filled]


def _usual_width(rows: list[_Row]) -> int:
    """Of equally common ones, the last row's: what is odd tends to stand at the top."""
    return Counter(len(row.cells) for row in rows[::-1]).most_common(1)[0][0]


def _score(rows: list[_Row], separator: str, role: Role) -> float:
    """How even the rows are, plus how few cells seem to hold several fields."""
    if not (split := [row for row in rows if len(row.cells) > 1]):
        return 0
    width = _usual_width(split)
    even = [row for row in split if len(row.cells) == width]
    cells = [cell for row in even for cell in row.cells[:_SCORED_COLUMNS]]
    if role != "edges":  # a single column is as likely, and its texts may hold anything
        words = separator == " " and not any(map(_is_number, cells))
        if 2 * len(even) <= len(rows) or (words and (role == "list" or len(even) < len(rows))):
            return 0
    others = [each for each in _CANDIDATES[:-1] if each != separator]
    several = sum(
        (
            not _is_number(cell)
            and bool(_NUMBERS.fullmatch(cell) or any(each in cell for each in others))
        )
        or cell.endswith(",")
        for cell in cells
    )
    # Names that this separator divides outweigh the vectors in the cells below them.
    headed = separator != " " and len(even) == len(rows) > 1
    headed = headed and all(re.fullmatch(r"([^\W\d][\w .-]*)?", cell) for cell in even[0].cells)
    return len(even) / len(rows) + 1 - several / len(cells) + headed / 2


class _Sniffer:
    def __init__(self, rows: list[_Row], separator: str, role: Role, path: str) -> None:
        self.rows, self.separator, self.role, self.path = rows, separator, role, path
        self.width = _usual_width(rows)
        whole = [row.cells for row in rows if len(row.cells) == self.width]
        self.body = [list(filter(None, c)) for c in zip(*whole[len(whole) // 2 :], strict=True)]
        self.numeric = [
            i
            for i, cells in enumerate(self.body)
            if cells and sum(map(_is_number, cells)) >= 0.6 * len(cells)
        ]

    def is_named(self, cells: list[str]) -> bool:
        return (find_ends(cells) if self.role == "edges" else find_id(cells)) is not None

    def is_misfit(self, row: _Row) -> bool:
        return len(row.cells) != self.width or row.filled < min(2, self.width)

    def is_over_numbers(self, row: _Row) -> bool:
        """Whether it has only words where other rows have numbers."""
        cells = [row.cells[i] for i in self.numeric if i < len(row.cells) and row.cells[i]]
        return bool(cells) and not any(_is_number(c) or re.match(MISSING, c) for c in cells)

    def recurs(self, at: int) -> bool:
        ids = slice(2 if self.role == "edges" else 1)
        later = {cell for row in self.rows[at + 1 :] for cell in row.cells[ids]}
        return any(cell and cell in later for cell in self.rows[at].cells[ids])

    def titles(self) -> int:
        """How many rows stand above the header, or above the first row of data."""
        rows = self.rows[:_TITLES]
        named = next((at for at, row in enumerate(rows) if self.is_named(row.cells)), 0)
        gaps = [at for at in range(1, named + 1) if rows[at].first > rows[at - 1].last + 1]
        if named and all(
            not row.numbers
            and not self.recurs(at)
            and (
                self.is_misfit(row)
                or at < max(gaps, default=0)
                or self.is_over_numbers(row)
                or (0 in self.numeric and not _is_number(row.cells[0]))
            )
            for at, row in enumerate(rows[:named])
        ):
            return named
        at = 0
        while at + 1 < len(rows) and not self.is_named(rows[at].cells) and self.is_title(at):
            at += 1
        return at

    def is_title(self, at: int) -> bool:
        row, below = self.rows[at : at + 2]
        if _is_number(row.cells[0]) or self.recurs(at):
            return False
        if self.is_over_numbers(below):
            set_off = self.separator == " " or below.first > row.last + 1
            return self.is_misfit(row) or (set_off and self.is_over_numbers(row))
        prose = row.filled == 1 or self.separator == " "
        return self.is_misfit(row) and prose and 0 in self.numeric

    def is_keyed(self, below: list[_Row]) -> bool:
        """Whether a first row of 0 and 1 may be the id 0's, since no later row is."""
        firsts = [row.cells[0] for row in below]
        return self.role != "edges" and all(map(_WHOLE.fullmatch, firsts)) and "0" not in firsts

    @property
    def lacks_row_names(self) -> bool:
        """R writes row numbers, and a header that is one name short."""
        header, firsts = self.rows[0].cells, [row.cells[0] for row in self.rows[1:]]
        short = len(header) == self.width - 1 > 1 and self.separator in " \t"
        counts = len(firsts) > 1 and firsts == [str(n + 1) for n in range(len(firsts))]
        return short and counts and not any(map(_is_number, header))

    def tail(self, at: int) -> int:
        """How many further columns of numbers the last name in the header at `at` stands for."""
        names, below = self.rows[at].cells, self.rows[at + 1 :]
        last, width = len(names) - 1, _usual_width(below) if below else 0
        if width <= len(names) or not (many := _MANY.search(names[-1])):
            return 0
        cells = [cell for row in below for cell in row.cells[last:]]
        if not any(row.cells[-1] for row in below) or not all(map(_is_number, filter(None, cells))):
            return 0
        if not many[1]:
            # One more may come from a decimal comma, or from row names without a heading.
            if width == len(names) + 1 and not all(
                "." in row.cells[last] for row in below if row.cells[last:]
            ):
                return 0
            note(f"{self.path!r}: {names[-1]!r} is taken to name the last {width - last} columns")
        return width - len(names)

    def overruled(self, at: int, header: bool | None, skipped: list[_Row]) -> tuple[str, ...]:
        """`header` is the option, and `skipped` is what `skip_lines` passed over."""

        def is_data(row: _Row) -> bool:
            under = [row.cells[i] for i in self.numeric if row.cells[i:]]
            return not self.is_misfit(row) and bool(under) and all(map(_is_number, under))

        first = self.rows[at]
        lost = any(is_data(row) or self.is_named(row.cells) for row in skipped)
        if header:
            counting = first.cells == [str(i) for i in range(len(first.cells))]
            wrong = not counting and (is_data(first) or self.recurs(at))
        else:
            wrong = header is not None and self.is_named(first.cells)
        return ("header",) * wrong + ("skip_lines",) * lost

    def is_header(self, at: int) -> bool:
        row, below = self.rows[at], self.rows[at + 1 :]
        cells, counting = row.cells, [str(i) for i in range(len(row.cells))]
        if self.is_named(cells) or (len(cells) > 1 and cells == ["", *counting[:-1]]):
            return True
        if row.numbers:  # pandas numbers the columns of a frame that has no names
            unlike = any(not any(map(_WHOLE.fullmatch, column)) for column in self.body if column)
            return cells == counting and unlike and len(below) > 2 and not self.is_keyed(below)
        if self.recurs(at):
            return False
        if self.is_over_numbers(row) or any(map(is_like_id, cells[:2])):
            return True
        under = [cells[i] for i in self.numeric if i < len(cells) and cells[i]]
        if under and all(map(_is_number, under)):
            return False
        shapes = {
            _shape(other.cells[0]) for other in below if not re.match(MISSING, other.cells[0])
        }
        if not under and any(map(str.isdigit, cells[0])) and _shape(cells[0]) in shapes:
            return False
        if shapes and all("9" in shape for shape in shapes) and "9" not in _shape(cells[0]):
            note(f"{self.path!r}, line {row.first}: taken for a header; header=False reads it")
            return True
        if self.role == "list" or (self.role == "features" and self.width == 1):
            return False
        raise DatasetError(
            f"{self.path!r}, line {row.first}: {excerpt(self.separator.join(cells))} could be a "
            "header or a row. Pass header=True or header=False; for one file of several, use "
            "file_options=."
        )


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "9", cell)


def sniff(lines: list[str], role: Role, options: Options, path: str) -> Dialect | None:
    """None if the `lines`, which are the file's first, hold no row."""
    separator, skip = options.separator, options.skip_lines or 0
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[0] if lines else "", re.I):
        separator, skip = separator or declared[1], max(skip, 1)
    comments = {
        number: line.strip()
        for number, line in enumerate(lines, 1)
        if number > skip and line.lstrip().startswith(tuple(options.comment_marks))
    }
    skipped = lines[: options.skip_lines or 0]
    lines = ["" if n <= skip or n in comments else line for n, line in enumerate(lines, 1)]
    if role != "edges" and is_date(next(filter(None, map(str.strip, reversed(lines))), "")):
        separator = separator or "\t"  # one column, whose spaces and commas divide nothing
    candidates = [separator] if separator else _CANDIDATES
    splits = {each: _split(lines, each, options.quote) for each in candidates}
    separator = max(candidates, key=lambda each: _score(splits[each], each, role))
    if not (rows := splits[separator]):
        return None
    sniffer = _Sniffer(rows, separator, role, path)
    if options.header is not False and '"' in lines[rows[0].first - 1] and sniffer.lacks_row_names:
        rows[0].cells.insert(0, "")
    at = sniffer.titles() if options.skip_lines is None and options.header is not False else 0
    for row in rows[:at]:
        note(f"{path!r}, line {row.first}: skipped as a title")
    header = sniffer.is_header(at) if options.header is None else options.header
    headings = ["" if cell == "Unnamed: 0" else cell for cell in rows[at].cells] if header else []
    first = rows[at].first
    above = {n: text for n, text in comments.items() if n < first}
    cells = {n: _split([text[1:]], separator, options.quote) for n, text in above.items()}
    alike = [n for n, found in cells.items() if found and len(found[0].cells) == sniffer.width]
    if not header and options.header is None and alike and alike[-1] == max(above):
        named = cells[alike[-1]][0].cells
        headings = named if sniffer.is_named(named) else []
    close = [n for n in alike if _NO_SPACE_AFTER_MARK.match(above[n]) and not headings]
    tail = sniffer.tail(at) if header else 0
    width = len(headings) + tail or sniffer.width
    while width > 1 and not any(any(row.cells[width - 1 : width]) for row in rows[at:]):
        width -= 1  # a separator at the end of each line
    skip = rows[at].last if header else first - 1
    overruled = sniffer.overruled(at, options.header, _split(skipped, separator, options.quote))
    return Dialect(separator, headings[:width], width, skip, next(iter(close), 0), tail, overruled)
