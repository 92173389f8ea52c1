"""From a table's batches into the collectors of its columns."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import pyarrow as pa

from graphfeed._runtime.parallel import on_threads, thread_count
from graphfeed.tables.places import Places
from graphfeed.tables.table import Batch, Table
from graphfeed.tables.value_column import ValueColumn


class Collector(Protocol):
    """It gathers one column's cells."""

    def start(self, table: Table) -> None:
        """Before the batches of each file."""

    def prepare(self, cells: pa.Array, table: Table) -> Any:
        """On any thread, in any order."""

    def add(self, prepared: Any) -> None: ...


def collect(
    table: Table, into: Mapping[int, Collector], places: Places, decimal: str | None, narrow: bool
) -> Iterator[int]:
    """Batches are prepared on any thread, and added in order. It yields each one's bytes."""
    numeric = [at for at, each in into.items() if isinstance(each, ValueColumn) and not each.text]

    def prepare(batch: Batch) -> tuple[Batch, list[Any]]:
        if batch.grid is None:
            pairs = zip(into.values(), batch.cells(), strict=True)
            return batch, [column.prepare(cells, table) for column, cells in pairs]
        grid = batch.grid()
        ready: dict[int, Any] = grid.numbers(numeric, decimal, narrow)
        rest = [at for at in into if at not in ready]
        for at, cells in zip(rest, grid.texts(rest), strict=True):
            ready[at] = into[at].prepare(cells, table)
        return batch, [ready[at] for at in into]

    threads = thread_count()
    for batch, prepared in on_threads(prepare, table.batches(list(into)), threads, threads + 1):
        places.add(batch.rows, table.path, table.noun, batch.breaks)
        for column, each in zip(into.values(), prepared, strict=True):
            column.add(each)
        yield batch.size
