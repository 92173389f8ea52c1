"""One table of a user's database, and what the database declares about it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from graphfeed._runtime.progress_bar import progress_bar
from graphfeed.errors import DatasetError
from graphfeed.tables.collecting import Collector, collect
from graphfeed.tables.headings import spelled_as
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import first_few
from graphfeed.tables.table import Batch, Table

_Collector = TypeVar("_Collector", bound=Collector)
#: The columns that together identify a row. Most keys have one.
Columns = tuple[str, ...]
BATCH_ROWS = 1 << 16


class Link(NamedTuple):
    columns: Columns
    target: str
    #: The target's columns that it names, if they are not the key.
    to: Columns = ()
    guessed: bool = False

    @property
    def name(self) -> str:
        return "+".join(self.columns)


class StreamedTable(Table):
    """`read(columns)` gives their cells, some rows at a time."""

    def __init__(
        self, name: str, headings: list[str], read: Callable[[list[int]], Iterable[list[pa.Array]]]
    ) -> None:
        super().__init__(name, headings, len(headings))
        self._read = read

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        first = 1
        for cells in self._read(columns):
            yield Batch(len(cells[0]), np.array([[0, first]]), partial(list, cells), 0)
            first += len(cells[0])


@dataclass(eq=False)
class SourceTable:
    name: str
    #: Its files in order, or the one table that stands for it.
    parts: Sequence[Table]
    options: Options
    #: None where the source says nothing, and () for no key.
    key: Columns | None = None
    links: list[Link] = field(default_factory=list)
    time: str | None = None

    def __post_init__(self) -> None:
        #: A column without a name is a data frame's row numbers.
        self.columns = [name for name in self.parts[0].headings if name]
        self.places = Places()
        if not self.columns:
            raise DatasetError(f"the table {self.name!r} has no named column")
        for name in (name for name in self.columns if self.columns.count(name) > 1):
            raise DatasetError(f"the table {self.name!r} has two columns {name!r}")
        for part in self.parts[1:]:
            if sorted(filter(None, part.headings)) != sorted(self.columns):
                raise DatasetError(
                    f"{part.path!r} has the columns {first_few(part.headings)}, but "
                    f"{self.parts[0].path!r} has {first_few(self.columns)}"
                )

    def column(self, name: str) -> str:
        """Its own spelling of a name."""
        if (found := spelled_as(name, self.columns)) is None:
            known = first_few(self.columns)
            raise DatasetError(f"the table {self.name!r} has no column {name!r}; it has {known}")
        return found

    def read(
        self,
        names: Iterable[str],
        make: Callable[[str, Places], _Collector],
        progress: bool | None,
    ) -> dict[str, _Collector]:
        """One pass over some columns. It also sets `places`, which counts the rows."""
        places, before = Places(), self.places.count
        collectors = {name: make(name, places) for name in names}
        if not collectors:
            return collectors
        with progress_bar(f"Reading {self.name!r}", before or None, progress) as advance:
            for part in self.parts:
                self._read_part(part, collectors, places, advance)
        if before and places.count != before:
            raise DatasetError(f"the table {self.name!r} changed while it was read")
        self.places = places
        return collectors

    def _read_part(
        self,
        part: Table,
        collectors: Mapping[str, Collector],
        places: Places,
        advance: Callable[[int], None],
    ) -> None:
        into = {part.headings.index(name): each for name, each in collectors.items()}
        for collector in into.values():
            collector.start(part)
        done = places.count
        for _ in collect(part, into, places, self.options.decimal, False):
            advance(places.count - done)
            done = places.count

    def place(self, row: int) -> str:
        if self.places.path(row) == self.name:
            return f"the table {self.places.name(row)}"
        return f"the table {self.name!r} in {self.places.name(row)}"

    def error(self, row: int, problem: str) -> DatasetError:
        return DatasetError(f"{self.place(row)}: {problem}")
