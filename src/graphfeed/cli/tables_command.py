"""`graphfeed import-tables`."""

import os
from typing import Annotated, Any

import typer

import graphfeed as gf
from graphfeed.cli.common_flags import (
    AsJson,
    Comments,
    DateOrder,
    Decimal,
    Encoding,
    Header,
    NumberedLike,
    Overwrite,
    Quote,
    Separator,
    SkipLines,
    StorageJson,
    Texts,
    parse_storage,
    text,
)
from graphfeed.cli.info import show_dataset


def import_tables(
    tables: Annotated[
        list[str],
        typer.Argument(
            metavar="DATABASE...",
            help="A folder of tables, a SQLite or DuckDB file or a RelBench folder; or each table "
            "as NAME=FILE.",
        ),
    ],
    out: Annotated[str, text("The dataset's folder, local or remote.", "DIR")],
    key: Annotated[Texts, text("A table's key; nothing after = for none.", "TABLE=COLUMN")] = None,
    link: Annotated[
        Texts, text("A foreign key; nothing after = for none.", "TABLE.COLUMN=TABLE")
    ] = None,
    time: Annotated[
        Texts, text("When rows became known; nothing after = for always.", "TABLE=[LINK.]COLUMN")
    ] = None,
    numbered_like: NumberedLike = None,
    overwrite: Overwrite = False,
    drop_tables: Annotated[Texts, text("Leave it out.", "TABLE")] = None,
    drop_columns: Annotated[Texts, text("It is no feature.", "[TABLE.]COLUMN")] = None,
    text_columns: Annotated[Texts, text("Read it as classes.", "[TABLE.]COLUMN")] = None,
    separator: Separator = None,
    header: Header = None,
    skip_lines: SkipLines = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    comments: Comments = None,
    quote: Quote = None,
    storage_options: StorageJson = None,
    as_json: AsJson = False,
) -> None:
    """Turn a relational database into a dataset, and print the schema that was made.

    Keys and links are those that the database declares, or else are guessed from the columns'
    names. The options from --key to --text-columns may be repeated.

    \b
    Example:
      graphfeed import-tables shop.sqlite --time orders=placed --time items=order_id.placed \\
          --out data
    """
    options: dict[str, Any] = dict(locals())
    for name in ("tables", "out", "storage_options", "as_json"):
        del options[name]
    for name in ("key", "link", "time"):
        options[f"{name}s"] = _by_name(options.pop(name) or [], f"--{name}") or None
    whole = len(tables) == 1 and ("=" not in tables[0] or os.path.exists(tables[0]))
    source = tables[0] if whole else _by_name(tables, "each of several tables")
    remote = parse_storage(storage_options)
    show_dataset(gf.import_tables(source, out, storage_options=remote, **options), as_json)


def _by_name(given: list[str], what: str) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for each in given:
        name, sign, value = each.partition("=")
        if not sign or not name:
            raise ValueError(f"{what} takes NAME=VALUE, but got {each!r}")
        if found.setdefault(name, value or None) != (value or None):
            raise ValueError(f"{what} gives {name!r} twice")
    return found
