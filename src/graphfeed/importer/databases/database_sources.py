"""From whatever a user calls a database to its tables."""

import contextlib
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping

from graphfeed.errors import DatasetError
from graphfeed.importer.databases.data_frames import frame_table
from graphfeed.importer.databases.source_table import Link, SourceTable
from graphfeed.importer.databases.sql_files import duckdb_tables, sqlite_tables
from graphfeed.importer.inputs import Inputs, shown
from graphfeed.importer.readers.yaml_file import read_yaml
from graphfeed.io.artifact import DATASET, STORE
from graphfeed.io.file_series import find_files, lacking_parts
from graphfeed.io.malformed import MISSHAPEN
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import local_path
from graphfeed.tables.partitions import Partition, partition_values
from graphfeed.tables.reading import TableFile
from graphfeed.tables.reporting import first_few, note
from graphfeed.tables.table import Table

_Wanted = Callable[[str], bool]
_RELBENCH = "manifest.yaml"
_TABLE_FILE = re.compile(
    r"(?is)(?!(?:readme|licen[cs]e)\.txt$)(.+?)(\.(snappy|zstd|gzip))?"
    r"\.(csv|tsv|tab|psv|txt|dat|parquet|parq|pq|arrow|feather|ipc)(\.(gz|bz2|xz|zst|zip))?"
)


@contextlib.contextmanager
def open_tables(given: object, inputs: Inputs, wanted: _Wanted) -> Iterator[list[SourceTable]]:
    """Those that are `wanted` by name. They can be read until the context ends."""
    if isinstance(given, Mapping):
        yield [_given_table(name, each, inputs) for name, each in given.items() if wanted(name)]
        return
    if not isinstance(given, str | os.PathLike):
        raise TypeError(
            "tables must be a folder, a SQLite or DuckDB file, or a dict of tables by name, but is "
            f"a {type(given).__name__}"
        )
    try:
        is_folder = open_folder(given, inputs.storage_options).stat("") is None
    except FileNotFoundError:
        raise FileNotFoundError(f"there is no folder or database {shown(given)!r}") from None
    if is_folder:
        yield _folder_tables(local_path(given) or os.fspath(given), inputs, wanted)
        return
    [file] = find_files(given, inputs.storage_options)
    is_sqlite = file.head.startswith(b"SQLite format 3\0")
    if not is_sqlite and file.head[8:12] != b"DUCK":
        raise DatasetError(
            f"{file.path!r} is neither a SQLite nor a DuckDB file. For files of tables, name their "
            "folder."
        )
    if file.remote:
        raise DatasetError(f"{file.path!r} is a database, which must be copied to this machine")
    with (sqlite_tables if is_sqlite else duckdb_tables)(file.path, inputs.options) as tables:
        yield [table for table in tables if wanted(table.name)]


def _given_table(name: object, given: object, inputs: Inputs) -> SourceTable:
    if not isinstance(name, str) or not name:
        raise TypeError(f"a table's name must be a string that is not empty, but is {name!r}")
    if not isinstance(given, str | os.PathLike):
        return SourceTable(name, [frame_table(name, given)], inputs.options)
    files = inputs.find(given)
    if lack := lacking_parts([each.file for each in files]):
        raise DatasetError(lack)
    if not (parts := list(filter(None, map(_opened, files)))):
        raise DatasetError(f"the table {name!r} in {shown(given)!r} has not even a header")
    return SourceTable(name, parts, files[0].options)


def _opened(found: TableFile) -> Table | None:
    """A table needs names for its columns, so a text's first row is taken for them."""
    told = found.options.header is not None
    options = found.options if told else found.options.updated({"header": True})
    if (table := found._replace(options=options).open("table")) is None:
        return None
    if not table.headings or ("header" in table.overruled and not told):
        raise DatasetError(
            f"{table.path!r} seems to have no header, but a table's columns need names. If its "
            "first row holds them, pass header=True."
        )
    added = {k: v for k, v in partition_values(found.file).items() if k not in table.headings}
    return Partition(table, added) if added else table


def _folder_tables(url: str, inputs: Inputs, wanted: _Wanted) -> list[SourceTable]:
    folder = open_folder(url, inputs.storage_options)
    if _RELBENCH in (entries := folder.entries("")):
        return [table for table in _relbench_tables(url, inputs) if wanted(table.name)]
    if DATASET.manifest in entries:
        raise DatasetError(f"{folder.name!r} is a dataset already")
    names, others = dict[str, str](), []
    for entry in sorted(name for name in entries if not name.startswith((".", "_SUCCESS"))):
        found, inside = _TABLE_FILE.fullmatch(entry), entries[entry] is None
        held = folder.entries(entry) if inside else {}
        if not (found or held) or not held.keys().isdisjoint([DATASET.manifest, STORE.manifest]):
            others.append(entry)
        elif (earlier := names.setdefault(found[1] if found else entry, entry)) != entry:
            raise DatasetError(
                f"{earlier!r} and {entry!r} in {folder.name!r} would be the same table. Remove "
                "one, or name each table's file."
            )
    if others:
        note(f"{folder.name!r}: these are not taken for tables: {first_few(others)}")
    kept = {name: entry for name, entry in names.items() if wanted(name)}
    return [_given_table(name, posixpath.join(url, entry), inputs) for name, entry in kept.items()]


def _relbench_tables(url: str, inputs: Inputs) -> list[SourceTable]:
    [file] = find_files(posixpath.join(url, _RELBENCH), inputs.storage_options)
    manifest, tables = read_yaml(file, "")[0], []
    try:
        described = [
            (name, own.get("pkey"), own.get("time_col"), dict(own.get("fkeys") or {}))
            for name, given in manifest["tables"].items()
            for own in [given or {}]
        ]
    except MISSHAPEN:
        raise DatasetError(f"{file.path!r} does not list tables as RelBench's does") from None
    for name, key, time, links in described:
        if not isinstance(name, str) or re.search(r"[/\\*]", name):
            raise DatasetError(f"{file.path!r} has the table {name!r}, which is no name for a file")
        table = _given_table(name, posixpath.join(url, "db", f"{name}.parquet"), inputs)
        table.key, table.time = () if key is None else (key,), time
        table.links = [Link((column,), target) for column, target in links.items()]
        tables.append(table)
    return tables
