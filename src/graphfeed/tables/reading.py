"""Tables of any format, in one file or many, read into ids and features."""

import posixpath
from collections.abc import Callable, Sequence
from typing import NamedTuple

from graphfeed._runtime.progress_bar import progress_bar
from graphfeed.errors import DatasetError
from graphfeed.io.input_file import InputFile
from graphfeed.tables.array_layouts import kind_of
from graphfeed.tables.headings import column_names, position
from graphfeed.tables.id_column import IdColumn, Ids
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import first_few
from graphfeed.tables.rows import Rows
from graphfeed.tables.sniffing import Role
from graphfeed.tables.table import Collector, Table
from graphfeed.tables.text_table import open_text
from graphfeed.tables.typed_table import ArrowTable, open_arrays
from graphfeed.tables.value_column import ValueColumn


class File(NamedTuple):
    source: InputFile
    options: Options
    #: Shared by an import's files: whether any of them has a column that an option names.
    named: dict[str, bool]


class Picks(NamedTuple):
    """Which of a table's columns hold ids, and which features."""

    ids: Sequence[int]
    values: Sequence[int]


class Columns(NamedTuple):
    ids: list[Ids]
    values: dict[str, Rows]
    places: Places
    #: The last file's, and what it calls its ids.
    table: Table
    id_names: list[str]


def open_table(file: File, role: Role) -> Table | None:
    """None for an empty file."""
    source, options, _ = file
    kind = kind_of(source, raw=False)
    if kind in ("Parquet", "Arrow"):
        return ArrowTable(source)
    if kind in (".npy", ".npz"):
        by_rows = None if options.src is None else options.src.startswith("row")
        return open_arrays(source, role == "edges", role == "edges" and by_rows)
    return open_text(source, role, options)


def names_of(table: Table, given: Sequence[str] = ()) -> list[str]:
    if given and len(given) != table.width:
        raise DatasetError(
            f"names= has {len(given)} names, but {table.path!r} has {table.width} columns"
        )
    names = column_names(given or table.headings or [""] * table.width)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DatasetError(f"{table.path!r} has two columns {twice!r}. Rename them with names=.")
    return names


def read_columns(
    files: Sequence[File],
    role: Role,
    pick: Callable[[Table, list[str], Options], Picks],
    progress: bool | None,
    texts: Sequence[str] = (),
) -> Columns:
    """The rows of all the `files`, one after another. The columns named in `texts` are classes."""
    places, ids, values, found = Places(), list[IdColumn](), dict[str, ValueColumn](), None
    label = f"Reading {posixpath.basename(files[0].source.path)!r}"
    doubts, size = [], sum(file.source.size for file in files)
    with progress_bar(label, size, progress, in_bytes=True) as advance:
        for file in files:
            if (table := open_table(file, role)) is None:
                continue
            options, names = file.options, names_of(table, file.options.names)
            picks = pick(table, names, options)
            by_name = role == "edges" and table.headings and options.src is None
            if found and by_name and set(found[1]) <= set(names):
                ends = [names.index(name) for name in found[1]]  # in whatever order it has them
                picks = Picks(ends, [at for at in (*picks.ids, *picks.values) if at not in ends])
            for name in (*options.drop_columns, *options.text_columns):
                file.named[name] = file.named.get(name) or position(names, name) is not None
            dropped = {position(names, name) for name in options.drop_columns}
            kept = {names[at]: at for at in picks.values if at not in dropped}
            if found is None:
                ids = [IdColumn(places, options.text_ids) for _ in picks.ids]
                classes = {position(names, name) for name in (*options.text_columns, *texts)}
                for name, at in kept.items():
                    narrow = role in ("features", "dense") and len(kept) > 1
                    values[name] = ValueColumn(name, places, options, narrow, at in classes)
            elif (len(ids), values.keys()) != (len(picks.ids), kept.keys()):
                raise DatasetError(
                    f"{table.path!r} has the columns {first_few(kept)} beside its ids, but "
                    f"{found[0].path!r} has {first_few(values)}"
                )
            collectors: dict[int, Collector] = dict(zip(picks.ids, ids, strict=True))
            collectors |= {at: values[name] for name, at in kept.items()}
            table.read(collectors, places, advance)
            found = table, [names[at] for at in picks.ids]
            if table.doubt and options.comments is None:
                doubts.append((table, list(picks.ids).index(0) if 0 in picks.ids else None))
    if found is None:
        raise DatasetError(f"{files[0].source.path!r} is empty")
    finished = [column.finish() for column in ids]
    for table, first in doubts:  # only among numeric ids is such a line surely no row
        if first is None or (len(finished[first]) and isinstance(finished[first].item(0), str)):
            raise DatasetError(
                f"{table.path!r}, line {table.doubt}: this could be a comment, or a row that "
                "starts with its mark. Pass comments='#%' to skip such lines, or comments='' "
                "to read them."
            )
    return Columns(finished, {name: each.finish() for name, each in values.items()}, places, *found)
