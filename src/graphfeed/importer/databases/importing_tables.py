"""`import_tables`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from graphfeed._util.aliases import StorageOptions
from graphfeed._util.arguments import name_list
from graphfeed.dataset.dataset import Dataset
from graphfeed.errors import DatasetError
from graphfeed.importer import dataset_writer
from graphfeed.importer.databases import kept_numbers, schema
from graphfeed.importer.databases.database_graph import Database
from graphfeed.importer.databases.database_sources import open_tables
from graphfeed.importer.disk_room import bounded
from graphfeed.importer.earlier_import import Earlier
from graphfeed.importer.inputs import Inputs, shown
from graphfeed.io.artifact import DATASET, check_folder
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url
from graphfeed.tables.headings import spelled_as
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import first_few

_Path = TypeVar("_Path", bound=Url)
_READING = {"separator", "header", "skip_lines", "encoding", "decimal", "date_order", "comments"}
_READING |= {"quote"}


def import_tables(
    tables: object,
    out: Url,
    *,
    keys: Mapping[str, str | Sequence[str] | None] | None = None,
    links: Mapping[str, str | None] | None = None,
    times: Mapping[str, str | None] | None = None,
    numbered_like: Dataset | Url | None = None,
    memory: int | str | None = None,
    overwrite: bool = False,
    drop_tables: str | Iterable[str] = (),
    drop_columns: str | Iterable[str] = (),
    text_columns: str | Iterable[str] = (),
    file_options: Mapping[_Path, Mapping[str, object]] | None = None,
    progress: bool | None = None,
    storage_options: StorageOptions | None = None,
    **options: object,
) -> Dataset:
    """Turn a relational database into a dataset: a node for each row, and an edge for each link.

    A table is a node type, and its other columns are features. A link gives the edge type
    `(table, column, target)` and its reverse, `(target, "rev_" + column, table)`. Keys and links
    are those that the database declares. Failing that, a key is a first column that is unique, and
    a link is a column that is named like another table's key. Every guess is logged.

    Args:
        tables: A folder of CSV, Parquet or Arrow tables; a RelBench folder; a SQLite or DuckDB
            file, which is only read; or a dict of paths, data frames or Arrow tables by name.
        out: The dataset's folder, local or remote.
        keys: By table, its key's column, a list of columns, or None to number it by row.
        links: By `"table.column"`, the table that it links to, or None if it is no link. These are
            added to those that are declared or guessed, except that an empty dict means no links.
            Join a composite link's columns with `+`. A target `"table.column"` names a unique
            column that is not the key.
        times: By table, the column that says when each row became known; or `"link.column"` for
            the time of the row that it links to; or None if its rows are known from the start.
            Samplers take them as `time="time"`.
        numbered_like: An earlier dataset or its folder, which may be `out`. Its rows and classes
            keep their numbers, and new ones come after them. A row that has gone stays a node, with
            no edges and zero features. Its tables' keys are the default for `keys`.
        memory: The most memory to take, in bytes or as in `"4GB"`. What does not fit goes to
            scratch files beside `out`, and the dataset is the same. The default is four fifths of
            what the machine or the container has available.
        overwrite: Whether to replace a dataset that is already at `out`.
        drop_tables: Tables to leave out.
        drop_columns: Columns that are to be neither features nor links, as `"table.column"`,
            or by their name alone for every table.
        text_columns: Columns that hold classes although they look like numbers, named likewise.
        file_options: Options for single files, by path. They take the place of the common ones.
        progress: Whether to show progress bars. By default, a terminal or a notebook gets them.
        storage_options: Arguments for the client of a remote file system.
        **options: How to read text: `separator`, `header`, `skip_lines`, `encoding`, `decimal`,
            `date_order`, `comments` and `quote`, as for `import_dataset`.

    Returns:
        The dataset, opened. Its `metadata()["tables"]` is the schema that was made. After a
            failure, `out` is as it was.

    Raises:
        DatasetError: A key is null or repeated, a link leads to no row, or a time is null. The
            message gives the table, the row and the value.
        StoreExistsError: `out` holds a store, or holds a dataset and `overwrite` is false.

    Example:
        ```python
        import pyarrow as pa

        users = pa.table({"id": ["ann", "bob"], "age": [54, 27]})
        orders = pa.table({"id": [1, 2], "user_id": ["bob", "bob"], "day": [3, 9]})
        tables = {"users": users, "orders": orders}
        data = gf.import_tables(tables, "shop", times={"orders": "day"})
        assert data.topology.in_degrees("user_id").tolist() == [0, 2]
        ```
    """
    for name, given in (("keys", keys), ("links", links), ("times", times)):
        if not isinstance(given, Mapping | None):
            raise TypeError(f"{name} must be a dict, but is a {type(given).__name__}")
    by_file = {shown(url): own for url, own in (file_options or {}).items()}
    if unknown := sorted(set(options).union(*by_file.values()) - _READING):
        raise TypeError(f"import_tables has no option {first_few(unknown)}")
    folder = open_folder(out, storage_options)
    inputs = Inputs(Options().updated(options), storage_options, progress, by_file)
    check_folder(folder, DATASET, overwrite)
    earlier = Earlier.of(numbered_like, storage_options)
    unwanted = dict.fromkeys(name_list(drop_tables, "drop_tables"), False)

    def wanted(name: str) -> bool:
        if (found := spelled_as(name, unwanted)) is not None:
            unwanted[found] = True
        return found is None

    with (
        bounded(memory, folder),
        open_tables(tables, inputs, wanted) as opened,
    ):
        inputs.check_options_were_used()
        for name in (name for name, found in unwanted.items() if not found):
            raise DatasetError(f"drop_tables= names {name!r}, which is none of the tables")
        if not (known := {each.name: each for each in sorted(opened, key=lambda t: t.name)}):
            raise DatasetError("there is no table to import")
        declared, none = any(each.links for each in opened), links is not None and not links
        for each in opened if none else ():
            each.links = []
        schema.settle_declared(known)
        used = kept_numbers.earlier_keys(earlier, known) if earlier else {}
        schema.apply_given(known, {**used, **(keys or {})}, links or {})
        dropped = _columns(drop_columns, known, "drop_columns=")
        texts = _columns(text_columns, known, "text_columns=")
        schema.drop_links(known, dropped)
        for name, time in (times or {}).items():
            table = schema.table_named(name, known, "times=")
            table.time = spelled_as(time, table.columns)
        database = Database(known, not declared and not none, progress)
        contents, described = database.contents(times or {}, dropped, texts, earlier)
        made = {"undirected": True, "self_loops": False, "tables": described}
        dataset_writer.write(folder, contents, made, overwrite, progress)
    return Dataset(out, storage_options)


def _columns(given: object, tables: schema.Tables, argument: str) -> set[tuple[str, str]]:
    found = set()
    for text in name_list(given, argument):
        own = {(name, spelled_as(text, table.columns) or "") for name, table in tables.items()}
        if not (own := {pair for pair in own if pair[1]}):
            if "." not in text:
                raise DatasetError(f"{argument} names {text!r}, but no table has such a column")
            table, columns = schema.qualified(text, tables, argument)
            own = {(table.name, column) for column in columns}
        found |= own
    return found
