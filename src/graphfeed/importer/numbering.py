"""Giving the nodes of one type their numbers, and putting rows in that order."""

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError
from graphfeed.graph.names import AnyType, of_type
from graphfeed.importer.inputs import Column, Inputs, Part, check_count
from graphfeed.tables.filling import with_gaps
from graphfeed.tables.id_column import OriginalIds
from graphfeed.tables.id_join import numbers_in, place_rows
from graphfeed.tables.reporting import excerpt, note, warn
from graphfeed.tables.rows import Rows, held


class Numbering:
    """Of edges or graphs, which count from 0 in the order in which they were given."""

    def __init__(self, part: Part, type_: AnyType, ids: IdMap) -> None:
        self.map, self.noun = ids, f"{part}{of_type(type_ or None)}"

    def numbers(self, ids: OriginalIds) -> Array:
        return numbers_in(self.map, ids, self.noun)

    def arranged(self, column: Column) -> Rows:
        """A column's rows, in the order of the numbers."""
        return self._by_position(column, len(self.map))

    def _by_position(self, column: Column, count: int) -> Rows:
        if column.ids is not None or column.rows.shape[0] != count:
            raise DatasetError(
                f"{column.path!r} has {column.rows.shape[0]:,} rows, which go by position and not "
                f"by id, but needs one for each {self.noun}: {count:,}"
            )
        return column.rows


class NodeNumbering(Numbering):
    """A type has a node for every id that an edge or a table mentions."""

    def __init__(self, inputs: Inputs, ntype: str) -> None:
        self._table: OriginalIds | None
        self._table, fills = inputs.tables.get(ntype, (None, False))
        own = [each for key, each in inputs.columns.items() if key[:2] == ("node", ntype)]
        self._ends = [
            ids
            for etype, ends in inputs.edges.items()
            for end, ids in zip(etype[::2], ends, strict=True)
            if end == ntype and len(ids)
        ]
        keyed = dict.fromkeys([self._table, *(column.ids for column in own)])
        self._mentions = self._ends + [ids for ids in keyed if ids is not None]
        self._places: dict[OriginalIds, Array] = {}
        #: The node table's ids, if arrays follow its rows.
        self._order: OriginalIds | None = None
        self._fixed = ntype in inputs.ranges
        known = IdMap(inputs.ranges[ntype]) if self._fixed else IdMap.of(self._mentions)
        super().__init__("node", ntype, known)
        if ntype in inputs.declared and not self._fixed:
            given = [(c.path, c.rows.shape[0]) for c in own if c.options.fill is None]
            if self._table is not None and len(self._table) and not fills:
                given.append((self._table.places.path(0), len(self._table)))
            self._add_declared(inputs.declared[ntype], given)
        arrays = [column for column in own if column.ids is None] + [
            Column(held(split.members), split.path, inputs.options)
            for split in inputs.splits
            if (split.part, split.type) == ("node", ntype) and isinstance(split.members, np.ndarray)
        ]
        if arrays and not self._fixed:
            told = {array.options.row_order: array for array in arrays if array.options.row_order}
            if len(told) > 1:
                raise DatasetError("the arrays of one node type must all have the same row_order=")
            self._fit([*told.values(), *arrays][0])
        if self._table is not None:
            self._rows_of(self._table, fills)

    def _add_declared(self, declared: list[OriginalIds], rows: list[tuple[str, int]]) -> None:
        """Nodes that only a matrix's size tells of, unless another file has too few `rows`."""
        whole = IdMap.of(self._mentions + declared)
        short = [path for path, count in rows if count < len(whole)]
        if not short:
            self.map = whole
        elif len(whole) > len(self.map):
            warn(
                f"{declared[0].places.path(0)!r} counts {len(whole) - len(self.map):,} nodes "
                f"without edges, which are left out, since {short[0]!r} has too few rows for them"
            )

    def spent(self, ids: OriginalIds) -> Array:
        """The numbers of an edge list's end, in the memory of its ids, which are then gone."""
        return self.numbers(ids) if self._fixed else self.map.find(ids.values, spend=True)

    def arranged(self, column: Column) -> Rows:
        rows, ids, fill = column.rows, column.ids, column.options.fill
        if ids is None:
            if (ids := self._order) is None:
                return super().arranged(column)
            self._by_position(column, len(ids))
        places = self._rows_of(ids, fill is not None)
        fill = None if len(ids) == len(places) else fill
        return with_gaps(rows, places, fill, column.path)

    def _rows_of(self, ids: OriginalIds, fills: bool) -> Array:
        """Each node's row in a table. It is -1 for a node without one, if the table `fills`."""
        if ids not in self._places:
            self._places[ids] = place_rows(self.map, ids, self.noun)
        if len(places := self._places[ids]) == len(ids):
            return places
        path, ends = repr(ids.places.path(0)) if len(ids) else "an empty table", self._ends
        if ends and len(ids) and not any((places[self.numbers(e)] >= 0).any() for e in ends):
            raise DatasetError(
                f"no id in {path}, such as {excerpt(ids.item(0))}, is among the edges', such as "
                f"{excerpt(ends[0].item(0))}. Name its ids with id_column=, or '' if it has none."
            )
        if not fills:
            advice = (
                f" has no row in {path}. If that is joined by the right id_column=, pass fill= "
                "with a number for such nodes' values."
            )
            for other in self._mentions:
                other.refuse(places[self.numbers(other)] < 0, "the id", advice)
            raise DatasetError(f"the id {self.map.decode(int(places.argmin()))!r}{advice}")
        return places

    def _fit(self, array: Column) -> None:
        """Work out whose rows those of an array are."""
        count, order, known = array.rows.shape[0], array.options.row_order, self.map.originals
        indexable = self.map.numeric and (not len(known) or (known[0] >= 0 and known[-1] < count))
        from_one = isinstance(known, range) and known == range(1, count + 1)
        if order is None and self._table is not None and len(self._table) == count:
            order = "table"
            if (indexable or from_one) and (np.diff(self.numbers(self._table)) < 0).any():
                raise DatasetError(
                    f"the rows of {array.path!r} could be in the order of the ids, or in that of "
                    "the node table. Pass row_order='sorted' or row_order='table'."
                )
        order = order or ("id" if indexable else "sorted" if from_one else None)
        if order == "table" and self._table is not None:
            self._order = self._table
        elif order == "table":
            raise DatasetError(f"row_order='table' needs nodes=, for the rows of {array.path!r}")
        elif order == "id" and indexable:
            check_count(range(count), array.path)
            _check_added(array, known)
            self.map = IdMap(range(count))
        elif order != "sorted":
            first, last = (excerpt(self.map.decode(at)) for at in (0, len(known) - 1))
            advice = ", or pass row_order='sorted'" * (count == len(known))
            raise DatasetError(
                f"{array.path!r} has {count:,} rows and no ids, but there are {len(known):,} "
                f"nodes, with ids from {first} to {last}. List its rows' ids with nodes={advice}."
            )


def _check_added(array: Column, known: range | Array) -> None:
    """Rows for ids that nothing else mentions may be nodes without edges, or a shift."""
    count = array.rows.shape[0]
    if array.counts_up and len(known) and known[-1] < count - 1:
        raise DatasetError(
            f"{array.path!r} has more rows than the ids need, and its first could be pandas' "
            "column numbers. Pass header=True or header=False; for one file, use file_options=."
        )
    if len(known) < count and array.options.row_order is None:
        doubt = ". If ids count from 1, list them with nodes=" * bool(len(known) and known[0])
        note(
            f"{array.path!r}: row i goes to the id i, counted from 0; {count - len(known):,} of "
            f"those are in no edge{doubt}"
        )
