"""Numbering a table's rows by its key, and following links to other tables' rows."""

from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError
from graphfeed.importer.databases.key_cells import KeyCells, KeyCollector, joined
from graphfeed.importer.databases.source_table import Columns, Link, SourceTable
from graphfeed.tables.id_column import NULL, WHOLE, OriginalIds, matches, without_point
from graphfeed.tables.id_join import IdIndex, first_repeat
from graphfeed.tables.lookup import first_places
from graphfeed.tables.reporting import excerpt, note


class Nodes(NamedTuple):
    """A table's rows as nodes."""

    ids: IdMap
    #: Each node's row, or -1 for one that has gone. It is None if they are the same.
    rows: Array | None

    def of_rows(self, rows: Array) -> Array:
        """The nodes of some rows. A row of -1 gives -1."""
        if self.rows is None:
            return rows
        nodes = np.full(len(self.rows) + 1, -1, self.rows.dtype)
        nodes[self.rows] = np.arange(len(self.rows), dtype=nodes.dtype)
        nodes[-1] = -1
        return nodes[rows]


class IdColumns:
    """The columns of one table that hold ids. Each is read once."""

    def __init__(self, table: SourceTable, progress: bool | None) -> None:
        self.table, self._progress = table, progress
        self._cells: dict[str, KeyCells | None] = {}
        #: In a text file, a null may be a word, and a whole number may end in `.0`.
        self._spelled = table.parts[0].separator is not None
        self._indexes: dict[Columns, IdIndex] = {}

    def read(self, names: list[str]) -> None:
        new = [name for name in dict.fromkeys(names) if name not in self._cells]
        for name, each in self.table.read(new, lambda *_: KeyCollector(), self._progress).items():
            self._cells[name] = each.finish() if each.usable else None
        for part in self.table.parts if self.table.options.comments is None else ():
            first = self._cells.get(part.headings[0])
            if part.doubt and not (first and first.numeric):
                raise part.doubt_error()

    def cells(self, columns: Columns, like: list[KeyCells] | None = None) -> KeyCells:
        return joined(self.parts(columns, like))

    def parts(self, columns: Columns, like: list[KeyCells] | None = None) -> list[KeyCells]:
        """`like` is the key that they link to. Where that has texts, `1.0` is not `1`."""
        self.read(list(columns))
        for name in (name for name in columns if self._cells[name] is None):
            raise DatasetError(
                f"the column {name!r} of the table {self.table.name!r} cannot be a key or a link: "
                "ids are whole numbers or texts, and it holds fractions, lists or numbers that may "
                "have been rounded"
            )
        parts = [cast(KeyCells, self._cells[name]) for name in columns]
        numeric = [self._spelled and (like is None or like[at].numeric) for at in range(len(parts))]
        return [p.as_numbers() if each else p for p, each in zip(parts, numeric, strict=True)]

    def index(self, columns: Columns) -> IdIndex:
        """It finds the row of each value. A null or a repeat among them is an error."""
        if columns not in self._indexes:
            self._indexes[columns] = self._checked_index(columns)
        return self._indexes[columns]

    def _checked_index(self, columns: Columns) -> IdIndex:
        table, cells, name = self.table, self.cells(columns), "+".join(columns)
        values, rows = cells.values, None
        advice = ". If the table has no key, map it to None in keys=." * (
            table.key in (None, columns)
        )
        if cells.null.any() and (table.key is None or columns == table.key):
            raise table.error(int(cells.null.argmax()), f"the key {name!r} is null{advice}")
        if cells.null.any():  # a column that is only unique may have nulls, which nothing finds
            rows = np.flatnonzero(~cells.null)
            values = values[rows] if cells.numeric else values.take(rows)
        if cells.numeric and len(values) and (np.diff(values) == 1).all():
            values = range(int(values[0]), int(values[-1]) + 1)
        elif repeat := first_repeat(values):
            row, earlier = repeat if rows is None else rows[list(repeat)].tolist()
            raise table.error(
                row,
                f"the key {name!r} is {excerpt(cells.item(row))}, as in "
                f"{table.places.name(earlier).rpartition(', ')[2]}{advice}",
            )
        if not cells.numeric and (broken := matches(cells.values, r"[\r\n]")).any():
            raise table.error(int(broken.argmax()), f"the key {name!r} runs over several lines")
        return IdIndex(values) if rows is None else _SomeRows(values, rows)

    def nodes(self) -> Nodes:
        """In the order of the key, so that the order of the rows plays no part."""
        if not self.table.key:
            return Nodes(IdMap(range(self.table.places.count)), None)
        if isinstance(values := self.index(self.table.key).originals, range):
            return Nodes(IdMap(values), None)
        huge = not isinstance(values, np.ndarray) and bool(matches(values, WHOLE).all())
        ids = IdMap.of([OriginalIds(values, self.table.places, huge)])
        rows = first_places(ids.find(values), len(ids))
        return Nodes(IdMap(ids.originals, huge), rows)  # a new map, without the look-up table

    def follow(self, link: Link, target: "IdColumns") -> Array:
        """For each row, the target's row that it links to, or -1 for a null."""
        if not (to := link.to or target.table.key) or len(to) != len(link.columns):
            has = f"the key {'+'.join(to)!r}" if to else "no key"
            raise DatasetError(
                f"{link.name!r} of the table {self.table.name!r} links to {link.target!r}, which "
                f"has {has}. Name one that fits with keys=."
            )
        index, cells = target.index(to), self.cells(link.columns, target.parts(to))
        rows = np.require(index.find(cells.values), requirements="W")
        rows[cells.null] = -1
        if (
            len(lost := np.flatnonzero((rows < 0) & ~cells.null))
            and self._spelled
            and not cells.numeric
        ):
            texts = cells.values.take(lost)
            rows[lost], null = index.find(without_point(texts)), matches(texts, NULL)
            if null.any():
                word = texts[int(null.argmax())].as_py()
                note(f"{self.table.place(int(lost[null][0]))}: the link {word!r} is taken for null")
            lost = lost[(rows[lost] < 0) & ~null]
        if len(lost):
            others = f" So do {len(lost) - 1:,} more rows." * (len(lost) > 1)
            raise self.table.error(
                int(lost[0]),
                f"{link.name!r} links to {excerpt(cells.item(int(lost[0])))}, which no row of the "
                f"table {link.target!r} has.{others}"
                + " If this column is no link, map it to None in links=."
                * link.guessed,
            )
        return rows


class _SomeRows(IdIndex):
    def __init__(self, values: range | Array | pa.Array, rows: Array) -> None:
        super().__init__(values)
        self._rows = np.append(rows, -1)

    def find(self, ids: Array | pa.Array, spend: bool = False) -> Array:
        return np.asarray(self._rows[super().find(ids)])
