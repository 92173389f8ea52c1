"""Tables of any format, in one file or many, read into ids and features."""

import posixpath
import re
from collections.abc import Callable, Collection, Mapping, Sequence, Sized
from typing import NamedTuple

from graphfeed._runtime.progress_bar import progress_bar
from graphfeed.errors import DatasetError
from graphfeed.io.file_series import lacking_parts
from graphfeed.io.input_file import InputFile
from graphfeed.tables.collecting import Collector, collect
from graphfeed.tables.common_options import CommonOptions
from graphfeed.tables.compression import content_kind
from graphfeed.tables.headings import column_names, find_id, position
from graphfeed.tables.id_column import IdColumn, OriginalIds
from graphfeed.tables.matrices import as_matrix
from graphfeed.tables.partitions import Partition, partition_values
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import excerpt, first_few, note, warn
from graphfeed.tables.rows import Rows
from graphfeed.tables.sniffing import Role
from graphfeed.tables.table import Table
from graphfeed.tables.text_table import open_text
from graphfeed.tables.typed_table import ArrowTable, open_arrays
from graphfeed.tables.value_column import ValueColumn

#: Which of a table's columns hold ids, and which hold features.
Picks = tuple[Sequence[int], Sequence[int]]
Pick = Callable[[Table, list[str], Options], Picks]


class TableFile(NamedTuple):
    file: InputFile
    options: Options
    #: Shared by an import's files: whether any of them has a column that an option names.
    named: dict[str, bool]
    #: Its table, if that is open already or was made from another format.
    table: Table | None = None
    #: Shared like `named`. `own` names the options that were given for this file alone.
    common: CommonOptions | None = None
    own: Collection[str] = ()

    def open(self, role: Role) -> Table | None:
        return self.table or _open(self.file, role, self.options)


class Columns(NamedTuple):
    ids: list[OriginalIds]
    values: dict[str, Rows]
    places: Places
    #: The first file's.
    options: Options
    #: The last file's, and what it calls its ids.
    table: Table
    id_names: list[str]

    @property
    def header_unsure(self) -> bool:
        """Whether a first row of 0, 1 and so on could be the names that pandas gives by default."""
        return (
            bool(self.table.separator) and not self.table.headings and self.options.header is None
        )


def _open(file: InputFile, role: Role, options: Options) -> Table | None:
    """None for an empty file."""
    kind = content_kind(file)
    if kind in ("Parquet", "Arrow"):
        return ArrowTable(file)
    if kind in (".npy", ".npz"):
        by_rows = None if options.src is None else options.src.startswith("row")
        return open_arrays(file, role == "edges", role == "edges" and by_rows)
    return open_text(file, role, options)


def _names(table: Table, given: Sequence[str]) -> list[str]:
    if given and len(given) != table.width:
        raise DatasetError(
            f"names= has {len(given)} names, but {table.path!r} has {table.width} columns"
        )
    names = column_names(given or table.headings or [""] * table.width)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DatasetError(f"{table.path!r} has two columns {twice!r}. Rename them with names=.")
    return names


def _with_partitions(
    table: Table, file: InputFile, role: Role, options: Options, first: bool
) -> tuple[Table, list[str], list[str]]:
    """The table with the columns that its folders name, all its columns' names, and theirs.

    Unasked, they would change the width of a matrix of features, or what a list of ids is.
    """
    names = _names(table, options.names)
    values = {k: v for k, v in partition_values(file).items() if position(names, k) is None}
    if role not in ("edges", "nodes"):
        asked = {name.lower() for name in (*options.columns, options.id_column or "")}
        left = [key for key in values if key.lower() not in asked and find_id([key]) is None]
        if left and first and not options.columns:
            note(f"{file.folder.name!r}: the partition column {first_few(left)} is left out")
        values = {key: value for key, value in values.items() if key not in left}
    added = column_names(list(values))
    return Partition(table, values) if values else table, names + added, added


def _note_index(table: Table) -> None:
    """For a first column that has no name and is not read. Row numbers are no loss."""
    if (label := next(filter(_is_label, table.sample(1)[0]), None)) is not None:
        note(
            f"{table.path!r}: its first column, with such values as {excerpt(str(label))}, has no "
            "name and is left out as an index. Name it to keep it."
        )


def _is_label(value: object) -> bool:
    return value is not None and not re.fullmatch(r"\d{0,9}", str(value))


def _check_marks(values: dict[str, list[ValueColumn]], path: str) -> None:
    by_mark = {columns[0].mark: name for name, columns in reversed(values.items())}
    if "," in by_mark and "." in by_mark:
        warn(
            f"the column {by_mark[',']!r} of {path!r} is read with decimal commas, although "
            f"{by_mark['.']!r} has decimal points. If its cells are lists, pass "
            f"text_columns={by_mark[',']!r}, or put them in brackets."
        )


def _widths(columns: Mapping[str, Sized]) -> dict[str, int]:
    return {name: len(each) for name, each in columns.items()}


def _finish(name: str, columns: list[ValueColumn], path: str, partition: bool) -> Rows:
    if len(columns) == 1:
        return columns[0].finish_as_partition() if partition else columns[0].finish()
    return as_matrix({f"{name}[{at}]": c.finish() for at, c in enumerate(columns)}, path, True)


def read_columns(
    files: Sequence[TableFile],
    role: Role,
    pick: Pick,
    progress: bool | None,
    text: str = "",
    feature: str = "",
) -> Columns:
    """The rows of all the `files`, one after another.

    The column named `text` holds classes. `feature` is the name that all the columns get together.
    """
    # A heading has several collectors if it stands for the `tail` of its table.
    places, ids, values, last = Places(), list[IdColumn](), dict[str, list[ValueColumn]](), None
    label = f"Reading {posixpath.basename(files[0].file.path)!r}"
    doubts, size, partitions = [], sum(each.file.size for each in files), list[str]()
    if role != "features" and (lack := lacking_parts([each.file for each in files])):
        warn(lack)
    with progress_bar(label, size, progress, in_bytes=True) as advance:
        for each in files:
            file, options, named, _, common, own = each
            if (stored := each.open(role)) is None:
                continue
            table, names, partitions = _with_partitions(stored, file, role, options, last is None)
            at_ids, at_values = pick(table, names, options)
            by_name = role == "edges" and table.headings and options.src is None
            if last and by_name and set(last[1]) <= set(names):
                ends = [names.index(name) for name in last[1]]  # in whatever order it has them
                at_ids, at_values = ends, [at for at in (*at_ids, *at_values) if at not in ends]
            for name in (*options.drop_columns, *options.text_columns):
                named[name] = named.get(name) or position(names, name) is not None
            dropped = {position(names, name) for name in options.drop_columns}
            kept = {names[at]: [at] for at in at_values if at not in dropped}
            if names[stored.width - 1] in kept:
                kept[names[stored.width - 1]] += range(table.width, table.width + table.tail)
            narrow = role in ("features", "dense") and sum(map(len, kept.values())) > 1
            if last is None:
                ids = [IdColumn(places, options.text_ids) for _ in at_ids]
                classes = {position(names, name) for name in (*options.text_columns, text) if name}
                for name, ats in kept.items():
                    rules = narrow or len(ats) > 1, ats[0] in classes, "" if narrow else feature
                    values[name] = [ValueColumn(name, places, options, *rules) for _ in ats]
                if common:
                    common.record(table, names, options, own)
                if (
                    table.headings[:1] == [""]
                    and 0 not in {*at_ids, *at_values, *dropped}
                    and not options.columns
                ):
                    _note_index(table)
            elif (len(ids), _widths(values)) != (len(at_ids), _widths(kept)):
                raise DatasetError(
                    f"{table.path!r} has the columns {first_few(kept)} beside its ids, but "
                    f"{last[0].path!r} has {first_few(values)}"
                )
            into: dict[int, Collector] = dict(zip(at_ids, ids, strict=True))
            for name, ats in kept.items():
                for at, column in zip(ats, values[name], strict=True):
                    column.start(table)
                    into[at] = column
            for done in collect(table, into, places, options.decimal, narrow):
                advance(done)
            last = table, [names[at] for at in at_ids]
            if table.doubt and options.comments is None:
                doubts.append((table, list(at_ids).index(0) if 0 in at_ids else None))
    if last is None:
        raise DatasetError(f"{files[0].file.path!r} is empty")
    finished = [column.finish() for column in ids]
    for table, first in doubts:  # only among numeric ids is such a line surely no row
        if first is None or (len(finished[first]) and isinstance(finished[first].item(0), str)):
            raise table.doubt_error()
    path = last[0].path
    features = {
        name: _finish(name, each, path, name in partitions) for name, each in values.items()
    }
    _check_marks({name: each for name, each in values.items() if name not in partitions}, path)
    return Columns(finished, features, places, files[0].options, *last)
