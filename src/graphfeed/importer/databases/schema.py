"""Which columns are keys and links: as the user says, as the database declares, or by a guess."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from graphfeed.errors import DatasetError
from graphfeed.importer.databases.source_table import Columns, Link, SourceTable
from graphfeed.tables.headings import spelled_as
from graphfeed.tables.reporting import first_few, note

Tables = Mapping[str, SourceTable]
_LIKE_AN_ID = re.compile(r"(?is:(.*[\W_])?(id|key|uuid|guid)|._\w+key)|.*[a-z0-9](Id|ID|Key)")
_OWN_KEYS = ("id", "key", "uuid", "guid", "pk", "index")


def table_named(name: object, tables: Tables, argument: str) -> SourceTable:
    if (found := spelled_as(name, tables)) is None:
        raise DatasetError(
            f"{argument} names the table {name!r}, but there are {first_few(tables)}"
        )
    return tables[found]


def columns_named(table: SourceTable, given: object) -> Columns:
    """From a name, names joined by `+`, or a list of names."""
    if isinstance(given, str):
        whole = spelled_as(given, table.columns) is not None
        given = [given] if whole else given.split("+")
    if not isinstance(given, Sequence):
        raise TypeError(f"a column of {table.name!r} is given by its name, not as {given!r}")
    return tuple(map(table.column, given))


def qualified(text: object, tables: Tables, argument: str) -> tuple[SourceTable, Columns]:
    """From `table.column`. Either name may hold dots itself."""
    if not isinstance(text, str) or "." not in text:
        raise DatasetError(f"{argument} takes TABLE.COLUMN, but got {text!r}")
    cuts = [(text[: dot.start()], text[dot.end() :]) for dot in re.finditer(r"\.", text)]
    known = [(name, rest) for name, rest in cuts if spelled_as(name, tables) is not None]
    for name, rest in known:
        if spelled_as(rest, (table := table_named(name, tables, argument)).columns) is not None:
            return table, columns_named(table, rest)
    name, rest = (known or cuts)[-1]
    return (table := table_named(name, tables, argument)), columns_named(table, rest)


def settle_declared(tables: Tables) -> None:
    """Spell what the database declares as its tables do, and drop links that lead nowhere."""
    for table in tables.values():
        table.key = table.key and columns_named(table, table.key)
        links: dict[Columns, Link] = {}
        for link in table.links:
            columns, target = columns_named(table, link.columns), spelled_as(link.target, tables)
            if target is None:
                note(f"{table.name!r}: {link.name!r} links to {link.target!r}, which is no table")
            elif links.get(columns, link._replace(target=target)).target != target:
                note(
                    f"{table.name!r}: {link.name!r} links to two tables, and {target!r} is left out"
                )
            else:
                links[columns] = Link(columns, target, columns_named(tables[target], link.to))
        table.links = list(links.values())
    for table in tables.values():
        for number, link in enumerate(table.links):
            table.links[number] = link._replace(to=link.to or tables[link.target].key or ())


def apply_given(tables: Tables, keys: Mapping[str, object], links: Mapping[str, object]) -> None:
    """A link to None is kept with the target "", so that no guess takes its place."""
    given = {}
    for text, target in links.items():
        table, columns = qualified(text, tables, "links=")
        link = Link(columns, "")
        if target is not None and spelled_as(target, tables) is None and "." in str(target):
            theirs, to = qualified(target, tables, "links=")
            link = Link(columns, theirs.name, to)
        elif target is not None:
            link = Link(columns, table_named(target, tables, "links=").name)
        same = [each for each in table.links if each[:2] == link[:2] and not link.to]
        table.links = [each for each in table.links if each.columns != columns] + (same or [link])
    for name, key in keys.items():
        table = table_named(name, tables, "keys=")
        given[table.name] = () if key is None else columns_named(table, key)
    named = {link.target for table in tables.values() for link in table.links}
    for table in tables.values():
        # A key that is only several links says nothing that the edges do not, unless it is named.
        linking = {column for link in table.links if link.target for column in link.columns}
        unused = len(key := table.key or ()) > 1 and linking >= {*key} and table.name not in named
        table.key = given.get(table.name, () if unused else table.key)


def drop_links(tables: Tables, columns: Iterable[tuple[str, str]]) -> None:
    """Each of these columns, given with its table's name, is no link or part of one."""
    for name, column in columns:
        kept = [link for link in tables[name].links if column not in link.columns]
        tables[name].links = [*kept, Link((column,), "")]


def is_like_an_id(column: str) -> bool:
    return bool(_LIKE_AN_ID.fullmatch(column))


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _stems(table: str) -> set[str]:
    """Its name in the singular too, roughly."""
    name = _bare(table.rpartition(".")[2])
    return {name, name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name)}


def is_named_as_key(table: SourceTable, column: str) -> bool:
    """As `id` is in any table, and `driverId` in `drivers`."""
    names = {stem + suffix for stem in {"", *_stems(table.name)} for suffix in _OWN_KEYS}
    return _bare(column) in names


def guessed_links(table: SourceTable, tables: Tables) -> Iterator[Link]:
    """The columns that are named like another table's key, or like `user_id` for `users.id`."""
    taken = {column for link in table.links for column in link.columns}
    keyed = [(each, each.key[0]) for each in tables.values() if each.key and len(each.key) == 1]
    for column in table.columns:
        if column in taken or _bare(column) in _OWN_KEYS:
            continue
        found = [
            (each, key)
            for each, key in keyed
            if _bare(column) in {stem + _bare(key) for stem in {"", *_stems(each.name)}}
        ]
        owners = [each for each, _ in found if is_named_as_key(each, column)]
        owners = owners or [each for each, _ in found]
        if len(owners) > 1 and table not in owners:
            raise DatasetError(
                f"the column {column!r} of {table.name!r} could link to any of "
                f"{first_few([each.name for each in owners])}. Say which, or None, with links=."
            )
        if len(owners) == 1 and (owners[0] is not table or table.key != (column,)):
            yield Link((column,), owners[0].name, guessed=True)
