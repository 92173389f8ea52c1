"""Which type a training table is about, and which of its columns hold the ids."""

import dataclasses
from collections.abc import Sequence

import pyarrow as pa

from graphfeed._util.messages import listing
from graphfeed.dataset.dataset import Dataset
from graphfeed.errors import DatasetError
from graphfeed.graph.names import AnyType, EdgeType, match_type, of_type
from graphfeed.importer.databases.schema import columns_named, is_named_as_key
from graphfeed.importer.databases.source_table import Columns, SourceTable
from graphfeed.tables.headings import find_ends, find_id, spelled_as
from graphfeed.tables.id_column import as_texts
from graphfeed.tables.reporting import first_few


class SeedColumns:
    """The columns `taken` hold times or labels."""

    def __init__(self, data: Dataset, table: SourceTable, taken: Sequence[str]) -> None:
        self._data, self._graph, self._table = data, data.topology, table
        self._free = [name for name in table.columns if name not in taken]
        self._schema = {each["name"]: each for each in data._fields["made"].get("tables", ())}

    def find(self, given: object, id_column: object) -> tuple[AnyType, list[Columns]]:
        """The type, and the columns of its nodes' ids or of each end's."""
        if not isinstance(id_column, str | Sequence | None):
            raise TypeError(f"id_column takes the names of columns, but is {id_column!r}")
        parts = [id_column] if isinstance(id_column, str) else list(id_column or ())
        named = [columns_named(self._table, each) for each in parts]
        type_ = self._guessed_type(named) if given is None else self._type(given, len(named))
        if isinstance(type_, str):
            found = [sum(named, ()) or self._id_columns(type_, self._free)]
        else:
            found = named or self._ends(type_)
            if len(found) != 2:
                raise DatasetError(
                    f"seeds{of_type(type_)} are edges, so id_column= takes the sources' column and "
                    f"the destinations', but is {id_column!r}"
                )
        for ntype, columns in zip(node_types(type_), found, strict=True):
            if len(columns) != max(1, len(key := self._key(ntype))):
                has = f"the key {'+'.join(key)!r}" if key else "ids of one column"
                raise DatasetError(
                    f"the nodes{of_type(ntype)} have {has}, but id_column= gives {listing(columns)}"
                )
        return type_, found

    def _key(self, ntype: str) -> Columns:
        return tuple(self._schema.get(ntype, {}).get("key") or ())

    def _type(self, given: object, parts: int) -> AnyType:
        """A name that both a node type and a relation have goes by the number of columns."""
        given = tuple(given) if isinstance(given, list) else given
        ntype = spelled_as(given, self._graph.counts)
        if ntype is not None and (parts != 2 or len(self._key(ntype)) == 2):
            return ntype
        if (found := match_type(given, self._graph.relations) or ntype) is None:
            raise DatasetError(
                f"there is no type {given!r}; the nodes' are {listing(self._graph.counts)}, and "
                f"the edges' {listing(self._graph.relations)}"
            )
        return found

    def _guessed_type(self, named: list[Columns]) -> AnyType:
        graph, among = self._graph, [*sum(named, ())] or self._free
        found: list[AnyType] = [
            ntype
            for ntype in graph.counts
            if (len(graph.counts) == 1 or self._named_after(ntype, among))
            and len(sum(named, ())) in (0, max(1, len(self._key(ntype))))
        ]
        if not found and len(named) == 2:
            etypes = [etype for etype in graph.relations if etype not in graph.added_reverses]
            found = [
                etype
                for etype in etypes
                if len(etypes) == 1 or all(map(self._named_after, etype[::2], named))
            ]
        if len(found) != 1:
            types = found or (graph.relations if len(named) == 2 else graph.counts)
            raise DatasetError(f"say with type= what the seeds are: one of {listing(types)}")
        return found[0]

    def _named_after(self, ntype: str, among: Sequence[str]) -> list[Columns]:
        """As its key or a link to it is, or as `user_id`. A plain `id` could be anything's."""
        key = tuple(spelled_as(name, among) or "" for name in self._key(ntype))
        if len(key) > 1:
            return [key] * all(key)
        links = {n.casefold() for t in self._schema.values() for n, to in t["links"] if to == ntype}
        own, nameless = (dataclasses.replace(self._table, name=name) for name in (ntype, ""))
        for fits in (
            lambda name: name in key or is_named_as_key(own, name),
            lambda name: name.casefold() in links or name.casefold() == ntype.casefold(),
        ):
            if found := [n for n in among if fits(n) and not is_named_as_key(nameless, n)]:
                return [(name,) for name in found]
        return []

    def _id_columns(self, ntype: str, among: Sequence[str]) -> Columns:
        found = self._named_after(ntype, among)
        if not found and (at := find_id(among, self._key(ntype))) is not None:
            return (among[at],)
        if not found and len(among) == 1:
            if self._data.ids(ntype).find(as_texts(pa.array(among)))[0] >= 0:
                raise DatasetError(
                    f"the table {self._table.name!r} seems to have no header, since {among[0]!r} "
                    "is an id. If that is its column's name, pass it as id_column=."
                )
            return (among[0],)
        if len(found) != 1:
            raise DatasetError(
                f"say with id_column= which column of {self._table.name!r} holds the ids of the "
                f"nodes{of_type(ntype)}; it has {first_few(self._table.columns)}"
            )
        return found[0]

    def _ends(self, etype: EdgeType) -> list[Columns]:
        if ends := find_ends(self._free):
            return [(self._free[at],) for at in ends]
        found = [self._named_after(ntype, self._free) for ntype in etype[::2]]
        if list(map(len, found)) == [1, 1] and found[0] != found[1]:
            return [each[0] for each in found]
        raise DatasetError(
            f"say with id_column= which two columns of {self._table.name!r} hold the sources and "
            f"the destinations; it has {first_few(self._table.columns)}"
        )


def node_types(type_: AnyType) -> tuple[str, ...]:
    return (type_,) if isinstance(type_, str) else type_[::2]
