"""From a database's tables to the contents of a dataset."""

from collections.abc import Collection, Mapping

import numpy as np

from graphfeed._util.aliases import Array, Fields
from graphfeed._util.dtypes import index_type
from graphfeed.errors import DatasetError
from graphfeed.graph.edges import EdgeLists
from graphfeed.importer.assembly import Contents
from graphfeed.importer.databases import kept_numbers, row_times, schema
from graphfeed.importer.databases.row_ids import IdColumns, Nodes
from graphfeed.importer.databases.schema import Tables
from graphfeed.importer.databases.source_table import Link, SourceTable
from graphfeed.importer.databases.table_values import read_values
from graphfeed.importer.earlier_import import Earlier
from graphfeed.importer.imported_topology import linked_topology
from graphfeed.importer.inputs import Key
from graphfeed.tables.reporting import first_few, note
from graphfeed.tables.rows import Rows, rearranged

#: Columns, each with its table's name.
Named = Collection[tuple[str, str]]


class Database:
    """Its keys and links are settled when it is made. With `guess`, that includes other links."""

    def __init__(self, tables: Tables, guess: bool, progress: bool | None) -> None:
        self._tables, self._progress = tables, progress
        ids = {name: IdColumns(table, progress) for name, table in tables.items()}
        for name, table in tables.items():
            linking = [column for link in table.links if link.target for column in link.columns]
            ids[name].read([*(table.key or table.columns[:1]), *linking])
            if table.key is None:
                _guess_key(ids[name])
        #: By a table's name and its link's: for each row, the target's row or -1.
        self._followed: dict[tuple[str, str], Array] = {}
        for name, table in tables.items():
            found = [*table.links, *(schema.guessed_links(table, tables) if guess else ())]
            found = [link for link in found if link.target]
            ids[name].read([column for link in found for column in link.columns])
            found.sort(key=lambda link: [table.columns.index(each) for each in link.columns])
            table.links = [link for link in found if self._follow(link, ids[name], ids)]
        if guess and len(tables) > 1 and not self._followed:
            note("no column is taken for a link, so there are no edges. Name them with links=.")
        self._nodes = {name: each.nodes() for name, each in ids.items()}

    def _follow(self, link: Link, own: IdColumns, ids: Mapping[str, IdColumns]) -> bool:
        """False for a guess that is withdrawn: two tables may well each have a `name`."""
        name = own.table.name
        try:
            self._followed[name, link.name] = own.follow(link, ids[link.target])
        except DatasetError as error:
            owned = schema.is_named_as_key(self._tables[link.target], link.name)
            if not link.guessed or owned or schema.is_like_an_id(link.name):
                raise
            note(f"{link.name!r} is not taken for a link: {str(error).partition(' If this')[0]}")
            return False
        if link.guessed:
            note(f"the table {name!r}: {link.name!r} is taken for a link to {link.target!r}")
        return True

    def contents(
        self, times: Mapping[str, str | None], dropped: Named, texts: Named, earlier: Earlier | None
    ) -> tuple[Contents, list[Fields]]:
        """And the schema, as a dataset records it. The columns `texts` hold classes."""
        tables, nodes = self._tables, self._nodes
        paths = row_times.time_paths(tables, times)
        needed = {(path.table, path.column) for path in paths.values()}
        classes = {*texts, *(kept_numbers.earlier_classes(earlier) if earlier else ())}
        values = {n: self._values(table, needed, dropped, classes) for n, table in tables.items()}
        for name in sorted(tables.keys() - paths.keys() - set(times)):
            row_times.note_unused_dates(tables[name], values[name])
        own, dated = {}, {}
        for name, path in paths.items():
            column = values[path.table][path.column]
            found = row_times.row_times(tables[name], path, tables, column, self._followed)
            own[name], dated[name] = found, column.dated
        own = row_times.in_one_unit(own, dated)
        row_times.note_early_rows(tables, paths, own, self._followed)
        read = kept_numbers.TableRows(tables, self._followed, paths, own, values)
        gone = kept_numbers.keep_numbers(earlier, read, nodes) if earlier else {}
        own.update({name: _by_node(each, nodes[name]) for name, each in own.items()})
        columns: dict[Key, Rows] = {
            ("node", name, column): _arranged(rows, nodes[name], (name, column) in needed)
            for name in tables
            for column, rows in values[name].items()
            if (name, column) not in dropped and column not in _ids_of(tables[name])
        }
        maps = {name: each.ids for name, each in nodes.items()}
        kept_numbers.stamp_keyless(tables, maps, edges := self._edges(), own)
        topology = linked_topology(edges, maps, own, any(dated.values()), self._progress)
        described = [
            {
                "name": name,
                "key": table.key,
                "links": [[link.name, link.target] for link in table.links],
                "time": str(paths[name]) if name in paths else None,
            }
            for name, table in tables.items()
        ]
        retired = earlier.retired(maps, columns) if earlier else []
        return Contents(topology, maps, columns, [], None, gone, retired), described

    def _values(
        self, table: SourceTable, times: Named, dropped: Named, texts: Named
    ) -> dict[str, Rows]:
        needed, left, classes = (
            {column for name, column in each if name == table.name}
            for each in (times, dropped, texts)
        )
        left |= _ids_of(table)
        names = [column for column in table.columns if column in needed or column not in left]
        values = read_values(table, names, needed, classes - needed, self._progress)
        plain = [name for name, rows in values.items() if rows.classes is None]
        if doubtful := list(filter(schema.is_like_an_id, plain)):
            note(
                f"the table {table.name!r}: {first_few(doubtful)} may hold ids, but is read as "
                "numbers. For a link, pass links=; for classes, text_columns=."
            )
        return values

    def _edges(self) -> EdgeLists:
        """In the order of their sources' numbers. It uses up the links' rows."""
        edges: EdgeLists = {}
        for name, table in self._tables.items():
            for link in table.links:
                targets = self._nodes[link.target].of_rows(self._followed.pop((name, link.name)))
                if (rows := self._nodes[name].rows) is not None:
                    targets = np.append(targets, targets.dtype.type(-1))[rows]
                sources = np.arange(len(targets), dtype=index_type(len(targets)))
                linked = targets >= 0
                ends = (sources, targets) if linked.all() else (sources[linked], targets[linked])
                edges[name, link.name, link.target] = ends
        return edges


def _guess_key(ids: IdColumns) -> None:
    """A unique column that is named as the table's key, or else the first, if that is unique."""
    table, first = ids.table, ids.table.columns[0]
    named = [each for each in table.columns if schema.is_named_as_key(table, each)]
    for column in [*named, first] if first != table.time else named:
        try:
            ids.index((column,))
        except DatasetError:
            if named[:1] == [first] == [column]:
                raise
        else:
            table.key = (column,)
            note(f"the table {table.name!r}: {column!r} is taken for its key")
            return
    table.key = ()
    note(f"the table {table.name!r} is numbered by row, since {first!r} is no key")


def _ids_of(table: SourceTable) -> set[str]:
    return {*(table.key or ()), *(column for link in table.links for column in link.columns)}


def _by_node(times: Array, nodes: Nodes) -> Array:
    """A node that has gone is later than every seed, so it is never drawn as a negative."""
    never = np.inf if times.dtype.kind == "f" else np.iinfo(np.int64).max
    return times if nodes.rows is None else np.append(times, never)[nodes.rows]


def _arranged(rows: Rows, nodes: Nodes, is_time: bool) -> Rows:
    if nodes.rows is not None:
        rows = rearranged(rows, len(nodes.rows), nodes.rows.__getitem__, 0)
    return rows._replace(role="time") if is_time else rows
