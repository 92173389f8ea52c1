"""Giving the nodes of one type their numbers, and putting rows in that order."""

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError
from graphfeed.graph.names import of_type
from graphfeed.importer.inputs import Column, Inputs
from graphfeed.tables.id_column import Ids
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import excerpt, note
from graphfeed.tables.rows import Rows, held, rearranged


def numbers_in(known: IdMap, ids: Ids, noun: str = "node") -> Array:
    numbers = known.find(ids.values)
    if numbers.min(initial=0) < 0:
        row = int(numbers.argmin())
        raise ids.places.error(row, f"no {noun} has the id {excerpt(ids.item(row))}")
    return numbers


def _check_added(array: Column, known: range | Array) -> None:
    """Rows for ids that nothing else mentions may be nodes without edges, or a shift."""
    count, told = array.rows.shape[0], array.options.row_order is not None
    if array.counts_up and len(known) and known[-1] < count - 1:
        raise DatasetError(
            f"{array.path!r} has more rows than the ids need, and its first could be pandas' "
            "column numbers. Pass header=True or header=False; for one file, use file_options=."
        )
    if len(known) < count and not told:
        doubt = ". If ids count from 1, list them with nodes=" * bool(len(known) and known[0])
        note(
            f"{array.path!r}: row i goes to the id i, counted from 0; {count - len(known):,} of "
            f"those are in no edge{doubt}"
        )


class Nodes:
    """A type has a node for every id that an edge or a table mentions."""

    def __init__(self, inputs: Inputs, ntype: str) -> None:
        self._noun, self._table = f"node{of_type(ntype)}", inputs.tables.get(ntype)
        own = [each for key, each in inputs.columns.items() if key[:2] == ("node", ntype)]
        self._mentions = [
            ids
            for etype, ends in inputs.edges.items()
            for end, ids in zip(etype[::2], ends, strict=True)
            if end == ntype
        ]
        keyed = [self._table and self._table.ids, *(column.ids for column in own)]
        self._ends = list(self._mentions)
        self._mentions += {id(ids): ids for ids in keyed if ids is not None}.values()
        self._places: dict[int, Array] = {}
        #: The node table's ids, if arrays follow its rows.
        self._order: Ids | None = None
        self._given = ntype in inputs.ranges
        if self._given:
            self.map = IdMap(inputs.ranges[ntype])
        else:
            self.map = IdMap.of(self._mentions)
            arrays = [column for column in own if column.ids is None] + [
                Column(held(split.members), split.path, inputs.options)
                for split in inputs.splits
                if (split.part, split.type, type(split.members)) == ("node", ntype, np.ndarray)
            ]
            told = {array.options.row_order: array for array in arrays if array.options.row_order}
            if len(told) > 1:
                raise DatasetError("the arrays of one node type must all have the same row_order=")
            if arrays:
                self._fit([*told.values(), *arrays][0])
        if self._table:
            self._rows_of(self._table.ids, self._table.fills)

    @classmethod
    def counted(cls, count: int, noun: str) -> "Nodes":
        """For other things that are numbered from 0."""
        things = cls(Inputs(ranges={"": range(count)}), "")
        things._noun = noun
        return things

    def mask(self, rows: Array, path: str) -> Array:
        """From one whose rows are in the order of the arrays'."""
        column = Column(held(rows), path, Options(fill=0))
        return self.arranged(column).take(np.arange(len(self.map)))

    def numbers(self, ids: Ids) -> Array:
        return numbers_in(self.map, ids, self._noun)

    def spent(self, ids: Ids) -> Array:
        """The same for an edge list's end, in the memory of its ids, which are then gone."""
        return self.numbers(ids) if self._given else self.map.find(ids.values, spend=True)

    def distinct(self, ids: Ids, advice: str = "") -> tuple[Array, Array]:
        """Their numbers, and each node's place among them or -1."""
        numbers, rows = self.numbers(ids), np.arange(len(ids), dtype=index_type(len(ids)))
        places = np.full(len(self.map), -1, rows.dtype)
        places[numbers[::-1]] = rows[::-1]
        if (again := places[numbers] != rows).any():
            row = int(again.argmax())
            first = ids.places.name(int(places[numbers[row]]))
            raise ids.places.error(
                row, f"the id {excerpt(ids.item(row))} is also in {first}{advice}"
            )
        return numbers, places

    def arranged(self, column: Column) -> Rows:
        rows, ids, fill = column.rows, column.ids, column.options.fill
        if ids is None:
            expected = len(self.map) if self._order is None else len(self._order)
            if rows.shape[0] != expected:
                raise DatasetError(
                    f"{column.path!r} has {rows.shape[0]:,} rows, and no ids, but needs one for "
                    f"each {self._noun}: {expected:,}"
                )
            if (ids := self._order) is None:
                return rows
        places = self._rows_of(ids, fill is not None)
        fill = None if len(ids) == len(places) else fill
        return rearranged(rows, len(places), lambda at: places[at].astype(np.int64), fill)

    def _rows_of(self, ids: Ids, fills: bool) -> Array:
        if id(ids) not in self._places:
            self._places[id(ids)] = self.distinct(ids)[1]
        places = self._places[id(ids)]
        if len(ids) == len(places):
            return places
        path = ids.places.name(0).rpartition(", ")[0] if len(ids) else "an empty table"
        ends = [end for end in self._ends if len(end)]
        if ends and len(ids) and not any((places[self.numbers(e)] >= 0).any() for e in ends):
            raise DatasetError(
                f"no id in {path}, such as {excerpt(ids.item(0))}, is among the edges', such as "
                f"{excerpt(ends[0].item(0))}. Name its ids with id_column=, or '' if it has none."
            )
        if not fills:
            advice = (
                f"has no row in {path}. If that is joined by the right id_column=, pass fill= "
                "with a number for such nodes' values."
            )
            for other in self._mentions:
                if (lacking := places[self.numbers(other)] < 0).any():
                    row = int(lacking.argmax())
                    raise other.places.error(row, f"the id {excerpt(other.item(row))} {advice}")
            raise DatasetError(f"the id {self.map.decode(int(places.argmin()))!r} {advice}")
        return places

    def _fit(self, array: Column) -> None:
        """Work out whose rows those of an array are."""
        count, order, known = array.rows.shape[0], array.options.row_order, self.map.originals
        indexable = self.map.numeric and (not len(known) or (known[0] >= 0 and known[-1] < count))
        from_one = isinstance(known, range) and known == range(1, count + 1)
        if order is None and self._table and len(self._table.ids) == count:
            order, numbers = "table", self.numbers(self._table.ids)
            if (indexable or from_one) and (np.diff(numbers) < 0).any():
                raise DatasetError(
                    f"the rows of {array.path!r} could be in the order of the ids, or in that of "
                    "the node table. Pass row_order='sorted' or row_order='table'."
                )
        order = order or ("id" if indexable else "sorted" if from_one else None)
        if order == "table" and self._table:
            self._order = self._table.ids
        elif order == "table":
            raise DatasetError(f"row_order='table' needs nodes=, for the rows of {array.path!r}")
        elif order == "id" and indexable:
            _check_added(array, known)
            self.map = IdMap(range(count))
        elif order != "sorted":
            ends = (
                f"from {excerpt(self.map.decode(0))} to {excerpt(self.map.decode(len(known) - 1))}"
            )
            advice = "List its rows' ids with nodes="
            if count == len(known):
                advice += ", or pass row_order='sorted'"
            raise DatasetError(
                f"{array.path!r} has {count:,} rows and no ids, but there are {len(known):,} "
                f"nodes, with ids {ends}. {advice}."
            )
