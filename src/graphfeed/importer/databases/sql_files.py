"""SQLite and DuckDB files, opened read-only. A name reaches SQL only as a quoted identifier."""

import contextlib
import itertools
import re
import sqlite3
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from graphfeed._util.extras import import_extra
from graphfeed.errors import DatasetError
from graphfeed.importer.databases.data_frames import arrow_cells
from graphfeed.importer.databases.source_table import BATCH_ROWS, Link, SourceTable, StreamedTable
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import first_few, note

_SQLITE_TEXT = re.compile("char|clob|text", re.I)
_SQLITE_DECIMALS = re.compile("real|floa|doub|dec|numeric", re.I)


def _quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


@contextlib.contextmanager
def _reading(path: str, error: type[Exception]) -> Iterator[None]:
    try:
        yield
    except error as found:
        raise DatasetError(f"the database {path!r} cannot be read: {str(found)!r}") from None


def _note_left_out(path: str, views: Sequence[str]) -> None:
    if views:
        note(f"{path!r}: views and virtual tables are left out, namely {first_few(views)}")


@contextlib.contextmanager
def sqlite_tables(path: str, options: Options) -> Iterator[list[SourceTable]]:
    with (
        _reading(path, sqlite3.Error),
        contextlib.closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)) as db,
    ):
        db.execute("BEGIN")  # all reads then see one state, whatever others write meanwhile
        listed = "SELECT name, type, rootpage FROM sqlite_master WHERE type IN ('table', 'view')"
        found = [row for row in db.execute(listed) if not row[0].startswith("sqlite_")]
        # A virtual table has no pages, and keeps its data in tables that are named after it.
        virtual = tuple(f"{name}_" for name, kind, page in found if kind == "table" and not page)
        inner = re.compile(r".*_(data|idx|content|docsize|config|seg\w+|stat|node|parent|rowid)")
        names = [
            n for n, _, page in found if page and not (n.startswith(virtual) and inner.match(n))
        ]
        _note_left_out(path, [name for name, _, page in found if not page])
        yield [_sqlite_table(db, name, options) for name in names]


def _sqlite_table(db: sqlite3.Connection, name: str, options: Options) -> SourceTable:
    columns = db.execute("SELECT name, type, pk FROM pragma_table_xinfo(?)", [name]).fetchall()
    key = tuple(column for column, _, place in sorted(columns, key=lambda c: c[2]) if place)
    # Columns are read in several passes, and an index that covers some would give them in its own
    # order. Only a table WITHOUT ROWID is itself an index, and there NOT INDEXED has no effect.
    by_key = db.execute("SELECT * FROM pragma_index_info(?)", [name]).fetchall()
    in_order = f"ORDER BY {', '.join(map(_quoted, key))}" if by_key else "NOT INDEXED"

    def read(wanted: list[int]) -> Iterator[list[pa.Array]]:
        chosen = ", ".join(_quoted(columns[at][0]) for at in wanted)
        cursor = db.execute(f"SELECT {chosen} FROM {_quoted(name)} {in_order}")
        while rows := cursor.fetchmany(BATCH_ROWS):
            cells = zip(*rows, strict=True)
            yield [_typed(each, columns[at][1]) for at, each in zip(wanted, cells, strict=True)]

    listed = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
    links = []
    for _, group in itertools.groupby(db.execute(listed, [name]), lambda row: row[0]):
        _, targets, own, theirs = zip(*group, strict=True)
        links.append(Link(own, targets[0], theirs if all(theirs) else ()))
    table = StreamedTable(name, [column for column, _, _ in columns], read)
    return SourceTable(name, [table], options, key or None, links)


def _typed(values: Sequence[object], declared: str) -> pa.Array:
    """SQLite keeps any value in any column, and a whole decimal as an integer."""
    cells = arrow_cells(values)
    if pa.types.is_null(cells.type) and _SQLITE_TEXT.search(declared):
        return cells.cast(pa.string())
    if pa.types.is_integer(cells.type) and _SQLITE_DECIMALS.search(declared):
        with contextlib.suppress(pa.ArrowInvalid):  # it would round large ones
            return cells.cast(pa.float64())
    return cells


@contextlib.contextmanager
def duckdb_tables(path: str, options: Options) -> Iterator[list[SourceTable]]:
    duckdb = import_extra("duckdb", "graphfeed[duckdb]", "a DuckDB file")
    with _reading(path, duckdb.Error), duckdb.connect() as db:
        db.execute("SET autoinstall_known_extensions = false")
        # Attached to a database in memory, it may be open elsewhere in this process too.
        db.execute("ATTACH '" + path.replace("'", "''") + "' AS source (READ_ONLY)")
        db.execute("SET enable_external_access = false")

        def listed(columns: str, catalog: str) -> list[Any]:
            query = f"SELECT schema_name, {columns} FROM {catalog}() WHERE database_name = 'source'"
            return list(db.execute(query).fetchall())

        tables = {}
        for schema, name in listed("table_name", "duckdb_tables"):
            source = _quoted("source", schema, name)
            headings = db.sql(f"SELECT * FROM {source} LIMIT 0").columns
            read = partial(_duckdb_cells, db, source, headings)
            table = StreamedTable(_in_schema(schema, name), headings, read)
            tables[schema, name] = SourceTable(table.path, [table], options)
        _note_left_out(path, [_in_schema(*view) for view in listed("view_name", "duckdb_views")])
        columns = "table_name, constraint_type, constraint_column_names, referenced_table"
        constraints = listed(f"{columns}, referenced_column_names", "duckdb_constraints")
        for schema, name, kind, own, target, theirs in constraints:
            if kind == "PRIMARY KEY":
                tables[schema, name].key = tuple(own)
            elif kind == "FOREIGN KEY":
                link = Link(tuple(own), _in_schema(schema, target), tuple(theirs))
                tables[schema, name].links.append(link)
        yield list(tables.values())


def _in_schema(schema: str, name: str) -> str:
    return name if schema == "main" else f"{schema}.{name}"


def _duckdb_cells(
    db: Any, source: str, headings: list[str], wanted: list[int]
) -> Iterator[list[pa.Array]]:
    rows = db.sql(f"SELECT {', '.join(_quoted(headings[at]) for at in wanted)} FROM {source}")
    with pa.RecordBatchReader.from_stream(rows) as reader:
        yield from (batch.columns for batch in reader)
