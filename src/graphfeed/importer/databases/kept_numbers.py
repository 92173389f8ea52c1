"""Giving a database's rows the numbers that they had in an earlier import."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import xxhash

from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError
from graphfeed.features.storage import RowStorage
from graphfeed.graph import fingerprints
from graphfeed.graph.edges import EdgeLists
from graphfeed.importer.class_codes import recode
from graphfeed.importer.databases.row_ids import Nodes
from graphfeed.importer.databases.row_matching import Hashed, matched, row_hashes
from graphfeed.importer.databases.row_times import TimePath
from graphfeed.importer.databases.schema import Tables
from graphfeed.importer.earlier_import import Earlier, Extension, Gone, appended
from graphfeed.importer.inputs import Key
from graphfeed.tables.headings import spelled_as
from graphfeed.tables.reporting import note
from graphfeed.tables.rows import Rows
from graphfeed.topology.topology import TIME

_Columns = dict[str, Hashed]


def earlier_keys(earlier: Earlier, tables: Tables) -> dict[str, list[str] | None]:
    """For `keys=`. A first column may have become unique by chance."""
    known = {name: earlier.types.get(name, {}).get("table") for name in tables}
    return {
        name: table["key"] or None
        for name, table in known.items()
        if table and all(spelled_as(column, tables[name].columns) for column in table["key"])
    }


def earlier_classes(earlier: Earlier) -> set[tuple[str, str]]:
    """The columns to read as texts, since those that are left may all look like numbers."""
    features = earlier.features.items()
    return {
        (str(type_), name)
        for (part, type_, name), entry in features
        if part == "node" and entry["classes"]
    }


class TableRows(NamedTuple):
    """What has been read of a database. All is by a table's name, and in the order of its rows."""

    tables: Tables
    #: With a link's name: the target's row, or -1.
    followed: Mapping[tuple[str, str], Array]
    paths: Mapping[str, TimePath]
    times: Mapping[str, Array]
    values: Mapping[str, dict[str, Rows]]


def keep_numbers(earlier: Earlier, read: TableRows, nodes: dict[str, Nodes]) -> dict[str, Gone]:
    """It changes `nodes`, and the values that are classes."""
    earlier.check_types(read.tables)
    columns: dict[Key, Rows] = {
        ("node", name, column): rows
        for name, values in read.values.items()
        for column, rows in values.items()
    }
    recode(earlier, columns)
    for (_, table, column), rows in columns.items():
        read.values[str(table)][column] = rows
    gone, waiting = {}, [name for name in read.tables if name in earlier.types]
    while waiting:
        name = min(waiting, key=lambda each: _waits_for(read.tables, each, waiting))
        if read.tables[name].key:
            _check_key(earlier, read.tables, name)
            extension, order = earlier.extended(name, nodes[name].ids), nodes[name].rows
        else:
            extension, order = _Keyless(earlier, read, name).extended(nodes, waiting), None
        places = extension.places
        places = places if order is None else np.append(order, order.dtype.type(-1))[places]
        nodes[name], gone[name] = Nodes(extension.ids, places), extension.gone
        waiting.remove(name)
    return gone


def _waits_for(tables: Tables, name: str, waiting: list[str]) -> int:
    """Rows without a key are known by the numbers of their links' targets."""
    targets = {link.target for link in tables[name].links}
    return -1 if tables[name].key else len(targets.intersection(waiting) - {name})


def _check_key(earlier: Earlier, tables: Tables, name: str) -> None:
    """The ids of two different columns have nothing to do with each other."""
    if not (known := earlier.types[name]["table"]):
        return
    old, new = "+".join(known["key"]), "+".join(tables[name].key or ())
    if old.casefold() == new.casefold():
        return
    had = f"the table {name!r} has {f'the key {old!r}' if old else 'no key'} in {earlier.name}"
    if name in earlier_keys(earlier, tables):
        raise DatasetError(
            f"{had}, so numbered_like= cannot match its rows by {new!r}. Leave it out of keys=."
        )
    note(f"{had}, which is taken to have been renamed to {new!r}")


class _Keyless:
    def __init__(self, earlier: Earlier, read: TableRows, name: str) -> None:
        self._earlier, self._read, self._name = earlier, read, name
        self._entry = earlier.types[name]
        if not self._entry["table"]:
            raise DatasetError(
                f"the table {name!r} has no key, so numbered_like= cannot match its rows to the "
                f"ids of {earlier.name}. Name its key in keys=."
            )

    def extended(self, nodes: Mapping[str, Nodes], waiting: list[str]) -> Extension:
        """Its ids are today's positions, and `~number` for a node that has gone."""
        earlier, name, count = self._earlier, self._name, self._entry["count"]
        were, places = self._places(nodes, waiting)
        had, values = self._values()
        old, new = row_hashes(count, were, had), row_hashes(len(nodes[name].ids), places, values)
        gone, stored = earlier.gone(name), self._entry.get("row_hashes")
        old[:, gone] = earlier.data._array(stored) if stored else 0
        present = np.delete(np.arange(count), gone)
        if earlier.is_keyless(name):
            present = present[np.argsort(earlier.data._id_map(self._entry).decode(present))]
        found = matched(old, [present, gone], new, bool(places))
        extension = appended(IdMap(range(count + int((found < 0).sum()))), found, count)
        ids, gone = extension.places.astype(np.int64), extension.gone.numbers
        ids[gone] = ~gone
        extension = extension._replace(ids=IdMap(ids), gone=Gone(gone, old[:, gone]))
        earlier.stamp(name, extension, xxhash.xxh3_128_hexdigest(new[1, found < 0].tobytes()))
        return extension

    def _places(self, nodes: Mapping[str, Nodes], waiting: list[str]) -> tuple[_Columns, _Columns]:
        """The links and the time that both imports have: then, by node, and now, by row."""
        name, read, old, new = self._name, self._read, _Columns(), _Columns()
        if name not in self._earlier.current:
            return old, new
        graph = self._earlier.data.topology
        for link in read.tables[name].links:
            relation = graph.relations.get((name, link.name, link.target))
            if relation is not None and link.target not in waiting:
                targets = np.full(self._entry["count"], -1, index_type(graph.counts[link.target]))
                targets[relation.sources] = relation.destinations()
                today = nodes[link.target].of_rows(read.followed[name, link.name])
                old[link.name], new[link.name] = Hashed.of(targets), Hashed.of(today)
        # A time that is another row's adds nothing to the link, and may change with that row.
        path = read.paths.get(name)
        if path and not path.links and self._entry["table"]["time"] == path.column:
            old[""], new[""] = Hashed.of(graph.ndata[TIME][name]), Hashed.of(read.times[name])
        return old, new

    def _values(self) -> tuple[_Columns, _Columns]:
        """The same for the features."""
        old, new = _Columns(), _Columns()
        for column, rows in self._read.values[self._name].items():
            entry = self._earlier.features.get(("node", self._name, column), {})
            alike = bool(entry.get("classes")) == (rows.classes is not None)
            if "file" in entry and alike and tuple(entry["shape"][1:]) == rows.shape[1:]:
                old[column] = _stored(self._earlier.data._storage(entry))
                new[column] = Hashed(rows.shape, rows.take)
        return old, new


def _stored(storage: RowStorage) -> Hashed:
    return Hashed(tuple(storage.shape), lambda ids: storage.fetch(ids).numpy())


def stamp_keyless(
    tables: Tables, maps: Mapping[str, IdMap], edges: EdgeLists, times: Mapping[str, Array]
) -> None:
    """Fingerprint rows that have only their positions for ids, by their links and their time."""
    for name in (name for name in tables if not tables[name].key and not maps[name]._told):
        hasher = xxhash.xxh3_128(maps[name].fingerprint.encode())
        for link in tables[name].links:
            hasher.update(fingerprints.of_ids(maps[link.target]._numbering).encode())
            src, dst = edges[name, link.name, link.target]
            hasher.update(np.ascontiguousarray(dst, index_type(len(maps[link.target]))).data)
            hasher.update(src.data if len(src) < len(maps[name]) else b"")
        hasher.update(np.ascontiguousarray(times.get(name, ())).data)
        maps[name]._told = hasher.hexdigest()
