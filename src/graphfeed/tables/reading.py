"""Tables of any format, in one file or many, read into ids and features."""

import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from graphfeed._runtime.parallel import on_threads, thread_count
from graphfeed._runtime.progress_bar import progress_bar
from graphfeed.errors import DatasetError
from graphfeed.io.input_file import InputFile
from graphfeed.tables.array_layouts import kind_of
from graphfeed.tables.headings import column_names, position
from graphfeed.tables.id_column import IdColumn, OriginalIds
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import first_few
from graphfeed.tables.rows import Rows
from graphfeed.tables.sniffing import Role
from graphfeed.tables.table import Batch, Table
from graphfeed.tables.text_table import open_text
from graphfeed.tables.typed_table import ArrowTable, open_arrays
from graphfeed.tables.value_column import ValueColumn

#: Which of a table's columns hold ids, and which hold features.
Picks = tuple[Sequence[int], Sequence[int]]
Pick = Callable[[Table, list[str], Options], Picks]
_Collector = IdColumn | ValueColumn


class TableFile(NamedTuple):
    file: InputFile
    options: Options
    #: Shared by an import's files: whether any of them has a column that an option names.
    named: dict[str, bool]
    #: Its table, if that is open already or was made from another format.
    table: Table | None = None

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
    kind = kind_of(file, raw=False)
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


def _collect(table: Table, into: Mapping[int, _Collector], places: Places) -> Iterator[int]:
    """Batches are prepared on any thread, and added in order. It yields each one's bytes."""

    def prepare(batch: Batch) -> tuple[Batch, list[object]]:
        pairs = zip(into.values(), batch.cells(), strict=True)
        return batch, [column.prepare(cells, table) for column, cells in pairs]

    threads = thread_count()
    for batch, prepared in on_threads(prepare, table.batches(list(into)), threads, threads + 1):
        places.add(batch.rows, table.path, table.noun, batch.breaks)
        for column, each in zip(into.values(), prepared, strict=True):
            column.add(each)
        yield batch.size


def read_columns(
    files: Sequence[TableFile], role: Role, pick: Pick, progress: bool | None, text: str = ""
) -> Columns:
    """The rows of all the `files`, one after another. The column named `text` holds classes."""
    places, ids, values, last = Places(), list[IdColumn](), dict[str, ValueColumn](), None
    label = f"Reading {posixpath.basename(files[0].file.path)!r}"
    doubts, size = [], sum(each.file.size for each in files)
    with progress_bar(label, size, progress, in_bytes=True) as advance:
        for each in files:
            options, named = each.options, each.named
            if (table := each.open(role)) is None:
                continue
            names = _names(table, options.names)
            at_ids, at_values = pick(table, names, options)
            by_name = role == "edges" and table.headings and options.src is None
            if last and by_name and set(last[1]) <= set(names):
                ends = [names.index(name) for name in last[1]]  # in whatever order it has them
                at_ids, at_values = ends, [at for at in (*at_ids, *at_values) if at not in ends]
            for name in (*options.drop_columns, *options.text_columns):
                named[name] = named.get(name) or position(names, name) is not None
            dropped = {position(names, name) for name in options.drop_columns}
            kept = {names[at]: at for at in at_values if at not in dropped}
            if last is None:
                ids = [IdColumn(places, options.text_ids) for _ in at_ids]
                classes = {position(names, name) for name in (*options.text_columns, text) if name}
                narrow = role in ("features", "dense") and len(kept) > 1
                for name, at in kept.items():
                    values[name] = ValueColumn(name, places, options, narrow, at in classes)
            elif (len(ids), values.keys()) != (len(at_ids), kept.keys()):
                raise DatasetError(
                    f"{table.path!r} has the columns {first_few(kept)} beside its ids, but "
                    f"{last[0].path!r} has {first_few(values)}"
                )
            into = dict(zip(at_ids, ids, strict=True)) | {at: values[n] for n, at in kept.items()}
            for done in _collect(table, into, places):
                advance(done)
            last = table, [names[at] for at in at_ids]
            if table.doubt and options.comments is None:
                doubts.append((table, list(at_ids).index(0) if 0 in at_ids else None))
    if last is None:
        raise DatasetError(f"{files[0].file.path!r} is empty")
    finished = [column.finish() for column in ids]
    for table, first in doubts:  # only among numeric ids is such a line surely no row
        if first is None or (len(finished[first]) and isinstance(finished[first].item(0), str)):
            raise DatasetError(
                f"{table.path!r}, line {table.doubt}: this could be a comment, or a row that "
                "starts with its mark. Pass comments='#%' to skip such lines, or comments='' "
                "to read them."
            )
    features = {name: column.finish() for name, column in values.items()}
    return Columns(finished, features, places, files[0].options, *last)
