"""CSV, TSV and the like."""

import itertools
import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyarrow import csv

from graphfeed.errors import DatasetError
from graphfeed.io.input_file import InputFile
from graphfeed.tables import decoding, tidy
from graphfeed.tables.grid import WIDE, Grid
from graphfeed.tables.id_column import ADJACENCY
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import excerpt, note
from graphfeed.tables.sniffing import LINES, Dialect, Role, sniff
from graphfeed.tables.table import Batch, Table

_STAND_IN = "\x1f"  # for a separator of several bytes
_MOST_COUNTS = 3  # a line of sizes gives those of rows, columns and entries
#: Fewer than `LINES` are evidence enough if they hold this many cells.
_CELLS, _FEWEST_LINES = 40_000, 12
_LINE = re.compile(rb"([^\r\n]*)(\r\n?|\n)")
_FAILED_CELL = re.compile(rb"(?m)^#(N/A|[A-Z/0]{3,5}[!?])")
_LITERALS = re.compile(r"[\[({].*[,:].*[\])}],?|\S+ \S+ \{'.*\}")


class TextTable(Table):
    """In the `role` "dense", a row of empty fields is a row, since a program wrote it."""

    noun, sample_rows = "line", 10_000

    def __init__(self, file: InputFile, dialect: Dialect, options: Options, role: Role) -> None:
        super().__init__(file.path, dialect.headings, dialect.width - dialect.tail)
        self.tail, self.overruled, self._role = dialect.tail, dialect.overruled, role
        self._file, self._dialect, self._options = file, dialect, options
        self.separator, self.doubt, self._told_of_short = dialect.separator, dialect.doubt, False
        # Between spaces a missing field could be any, and a row of one is rather a stray line.
        pads = role == "table" and self.separator != " "
        self._leeway = role == "dense", min(2, dialect.width) if pads else dialect.width
        self._byte = self.separator if len(self.separator.encode()) == 1 else _STAND_IN
        self._rules = self._byte, options.quote, options.comment_marks, dialect.width

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        options, line, rest = self._options, 1, b""
        for data, size in decoding.blocks(self._file, options.encoding):
            data = rest + data
            decoding.check_text(data, line, self.path, options.encoding)
            if self._byte != self.separator:
                data = data.replace(self._dialect.separator.encode(), _STAND_IN.encode())
            ends = decoding.LINE_END.finditer(data)
            if skipped := list(itertools.islice(ends, max(0, self._dialect.skip + 1 - line))):
                data, line = data[skipped[-1].end() :], line + len(skipped)
            if not data:
                continue
            first, rules = line, (data, *self._rules)
            done = tidy.as_it_is(*rules, line) or tidy.tidy(*rules, *self._leeway, line)
            rest, line, self.doubt = data[done.used :], done.line, self.doubt or done.doubt
            if done.doubt and options.comments is None and (cell := _FAILED_CELL.search(data)):
                at = first + len(decoding.LINE_END.findall(data, 0, cell.start()))
                raise DatasetError(
                    f"{self.path!r}, line {at}: {cell[0].decode()!r} is a spreadsheet's error. "
                    "Mend the row, or pass comments='#' to skip it."
                )
            if done.short and not self._told_of_short:
                self._told_of_short = True
                note(
                    f"{self.path!r}, line {done.short}: this row has fewer fields than the header. "
                    "In such rows, the last columns are taken for null."
                )
            if done.rows:
                cells = partial(self._cells, data, first, done, columns)
                grid = (
                    partial(self._grid, data, first, done) if self._dialect.width >= WIDE else None
                )
                yield Batch(done.rows, done.breaks, cells, size, grid)
            if done.status != tidy.OPEN_QUOTE or len(rest) > decoding.ROW_BYTES:
                self._check(done, rest)
        if rest:
            self._check(done, rest)

    def _cells(self, data: bytes, line: int, done: tidy.Tidied, at: list[int]) -> list[pa.Array]:
        """The columns `at`. `done` is what became of the `data`, which starts at `line`."""
        if self._dialect.width >= WIDE:
            return self._grid(data, line, done).texts(at)
        names, size = [str(column) for column in range(self._dialect.width)], len(done.text) + 1
        try:
            table = csv.read_csv(
                pa.BufferReader(pa.py_buffer(done.text)),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=size),
                csv.ParseOptions(
                    delimiter=self._byte,
                    quote_char=self._options.quote or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[names[column] for column in at],
                ),
            )
            if len(table) != done.rows:
                raise pa.ArrowInvalid(f"{done.rows} were expected, and {len(table)} found")
        except pa.ArrowInvalid as error:
            raise self._unsplit(data, line, error) from None
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _grid(self, data: bytes, line: int, done: tidy.Tidied) -> Grid:
        try:
            return Grid(done.text, done.rows, self._dialect.width, self._byte, self._options.quote)
        except pa.ArrowInvalid as error:
            raise self._unsplit(data, line, error) from None

    def _unsplit(self, data: bytes, line: int, error: Exception) -> DatasetError:
        again = tidy.tidy(data, *self._rules, *self._leeway, line)  # it knows the line
        self._check(again, data[again.used :])
        return DatasetError(f"{self.path!r} cannot be split into rows: {str(error)!r}")

    def _check(self, done: tidy.Tidied, rest: bytes) -> None:
        if done.status == tidy.DONE:
            return
        text = decoding.LINE_END.split(rest[:400], 1)[0].decode(errors="replace")
        text = text.replace(self._byte, self._dialect.separator)
        if done.status == tidy.WRONG_WIDTH:
            width = self._dialect.width
            model = "the header has" if self.headings and not self.tail else "the other rows have"
            fields = "1 field" if done.fields == 1 else f"{done.fields} fields"
            problem = f"has {fields}, but {model} {width}."
            if self._role == "edges" and (not self.headings or width == 2 < done.fields):
                problem += f" {ADJACENCY}"
            if done.line == self._dialect.skip + 1 and not self.headings:
                if done.fields <= _MOST_COUNTS or self._role != "edges":
                    problem += f" If it is no data, such as counts, pass skip_lines={done.line}."
            elif done.fields > width:
                problem += f" Quote fields that hold {self.separator!r}, or pass separator=."
        else:
            fault = "that never closes" if done.status == tidy.OPEN_QUOTE else "with text after it"
            problem = f"has a quote {fault}. If quotes are plain text here, pass quote=''."
        raise DatasetError(f"{self.path!r}, line {done.line}: {excerpt(text)} {problem}")


def _first_lines(file: InputFile, options: Options) -> list[str]:
    """Enough to hold `LINES` that are neither skipped, blank nor comments."""
    lines, count, cells, marks = list[str](), 0, 0, tuple(options.comment_marks)
    for data, _ in decoding.blocks(file, options.encoding):
        decoding.check_text(data, len(lines) + 1, file.path, options.encoding)
        for found in _LINE.finditer(data):
            lines.append(text := found[1].decode())
            skipped = len(lines) <= (options.skip_lines or 0)
            if not skipped and not f"{text.strip()}#".startswith(marks):
                count, cells = count + 1, cells + max(map(text.count, ",;|\t "))
            if count >= LINES or (count >= _FEWEST_LINES and cells > _CELLS):
                return lines
    return lines


def open_text(file: InputFile, role: Role, options: Options) -> TextTable | None:
    """None for a file with neither rows nor a header."""
    lines = _first_lines(file, options)
    if role == "dense" and lines:
        return TextTable(file, Dialect(",", [], lines[0].count(",") + 1, 0, 0), options, role)
    if lines and options.separator is None and _LITERALS.fullmatch(lines[0].strip()):
        raise DatasetError(
            f"{file.path!r}, line 1: {excerpt(lines[0])} is Python or JSON, and no table. Save "
            "plain columns, as with networkx's data=['weight']; or if it is one, pass separator=."
        )
    dialect = sniff(lines, role, options, file.path)
    listed = role == "edges" and re.search(r"\.adj(list)?(\.\w+)?$", file.path)
    if (
        listed
        and dialect
        and dialect.width > 2
        and not (dialect.headings or options.src or options.names)
    ):
        raise DatasetError(
            f"{file.path!r} has {dialect.width} fields in a row. {ADJACENCY} If each row is an "
            "edge, pass src='col1' and dst='col2'."
        )
    return dialect and TextTable(file, dialect, options, role)
