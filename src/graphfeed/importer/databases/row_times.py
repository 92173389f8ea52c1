"""The time of each row: one of its own columns, or a column of a row that it links to."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.importer.databases.schema import Tables, table_named
from graphfeed.importer.databases.source_table import Link, SourceTable
from graphfeed.tables.headings import spelled_as
from graphfeed.tables.reporting import excerpt, first_few, note, warn
from graphfeed.tables.rows import Rows


class TimePath(NamedTuple):
    links: tuple[Link, ...]
    #: The table that they lead to, and its column.
    table: str
    column: str

    def __str__(self) -> str:
        return ".".join([*(link.name for link in self.links), self.column])


def time_paths(tables: Tables, given: Mapping[str, str | None]) -> dict[str, TimePath]:
    """For each table that has a time. It warns of one that lacks a time and needs it."""
    told = {table_named(name, tables, "times=").name: text for name, text in given.items()}
    texts = {name: told.get(name, table.time) for name, table in tables.items()}
    paths = {name: _path(tables[name], text, tables) for name, text in texts.items() if text}
    for name in sorted(tables.keys() - paths.keys() - told.keys()):
        if timed := [link for link in tables[name].links if link.target in paths]:
            borrowed = " or ".join(repr(f"{link.name}.{paths[link.target]}") for link in timed)
            borrowed += ", whichever comes later" * (len(timed) > 1)
            warn(
                f"the table {name!r} has no time, but links to {timed[0].target!r}, which has."
                " Every "
                f""
                f"seed would see all its rows, even those from the future. In times=, give it a "
                f"column, or {borrowed}, or None if its rows are known from the start."
            )
    return paths


def _path(table: SourceTable, text: str, tables: Tables) -> TimePath:
    if not isinstance(text, str):
        raise TypeError(f"times= takes a column's name for {table.name!r}, but got {text!r}")
    if spelled_as(text, table.columns) is None:
        for link in table.links:
            head, rest = text[: len(link.name) + 1], text[len(link.name) + 1 :]
            if head.casefold() == f"{link.name}.".casefold():
                onward = _path(tables[link.target], rest, tables)
                return onward._replace(links=(link, *onward.links))
        if "." in text:
            links = first_few([link.name for link in table.links])
            raise DatasetError(
                f"the time {text!r} of the table {table.name!r} is no column, and starts with none "
                f"of its links, which are {links}"
            )
    return TimePath((), table.name, table.column(text))


def row_times(
    table: SourceTable,
    path: TimePath,
    tables: Tables,
    column: Rows,
    followed: Mapping[tuple[str, str], Array],
) -> Array:
    """`column` is the path's last. `followed` has the row that each link leads to, by its name."""
    rows, holder = None, table
    for link in path.links:
        onward = followed[holder.name, link.name]
        rows, holder = onward if rows is None else onward[rows], tables[link.target]
        if (rows < 0).any():
            problem = f"the link {link.name!r} is null, so there is no time {str(path)!r}"
            raise table.error(int(rows.argmin()), problem)
    if column.classes is not None or len(column.shape) > 1:
        first = 0 if column.classes is None else int(np.argmax(column.whole() >= 0))
        held = excerpt(column.classes[column.whole()[first]]) if column.classes else "a list"
        raise holder.error(first, f"the time {path.column!r} is {held}, and no date or number")
    times = column.whole() if rows is None else column.take(rows)
    if not (known := np.isfinite(times)).all():
        row = int(known.argmin()) if rows is None else int(rows[known.argmin()])
        value = "null" if np.isnan(times[known.argmin()]) else "infinite"
        raise holder.error(row, f"the time {path.column!r} is {value}")
    return times


def in_one_unit(times: Mapping[str, Array], dated: Mapping[str, bool]) -> dict[str, Array]:
    """All as float64, or all as int64."""
    kinds = {dated[name]: name for name, each in times.items() if len(each)}
    if len(kinds) > 1:
        raise DatasetError(
            f"the times of the table {kinds[True]!r} are dates, but those of {kinds[False]!r} are "
            "numbers, so they cannot be compared. Give all tables dates, or all numbers."
        )
    whole = all(each.dtype.kind in "iu" for each in times.values() if len(each))
    return {
        n: each.astype(np.int64 if whole else np.float64, copy=False) for n, each in times.items()
    }


def note_early_rows(
    tables: Tables,
    paths: Mapping[str, TimePath],
    times: Mapping[str, Array],
    followed: Mapping[tuple[str, str], Array],
) -> None:
    """A time that is borrowed through one link is too early if another leads to a later row."""
    for name, path in ((name, path) for name, path in paths.items() if path.links):
        for link in (link for link in tables[name].links if len(times.get(link.target, ()))):
            rows = followed[name, link.name]
            if (early := (rows >= 0) & (times[link.target][rows] > times[name])).any():
                note(
                    f"{tables[name].place(int(early.argmax()))}: its time {str(path)!r} is earlier "
                    f"than that of the row that {link.name!r} links to, as in {early.sum():,} "
                    "rows. If they came to be only then, seeds see them too early."
                )


def note_unused_dates(table: SourceTable, values: Mapping[str, Rows]) -> None:
    """For a table without a time."""
    if dates := [name for name, rows in values.items() if rows.dated]:
        note(
            f"the table {table.name!r} has dates in {first_few(dates)}, but no time, so every seed "
            "sees all its rows. If they are events, name a column in times=."
        )
