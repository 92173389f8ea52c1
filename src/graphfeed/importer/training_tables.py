"""`Dataset.seeds`: a table of original ids, with their times and labels."""

import datetime
import os
from collections.abc import Mapping, Sequence

import numpy as np

from graphfeed._util.aliases import Array, StorageOptions
from graphfeed._util.arguments import name_list
from graphfeed.dataset.dataset import Dataset
from graphfeed.graph.names import AnyType, of_type
from graphfeed.importer.databases.database_sources import open_tables
from graphfeed.importer.databases.importing_tables import _READING
from graphfeed.importer.databases.key_cells import without_point
from graphfeed.importer.databases.row_ids import IdColumns
from graphfeed.importer.databases.row_times import TimePath, row_times
from graphfeed.importer.databases.source_table import Columns, SourceTable
from graphfeed.importer.databases.table_values import read_values
from graphfeed.importer.inputs import Inputs, shown
from graphfeed.importer.seed_columns import SeedColumns, node_types
from graphfeed.importer.seed_labels import Classes, read_labels
from graphfeed.sampling.seeds import Seeds
from graphfeed.sampling.time_cuts import dates_of, warn_unless_seconds
from graphfeed.sampling.times import is_dated
from graphfeed.tables.dates import is_date
from graphfeed.tables.precision import is_named_as_time
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import excerpt, first_few, note, warn
from graphfeed.topology.topology import TIME


def open_table(
    given: object, options: Mapping[str, object], remote: StorageOptions | None
) -> SourceTable:
    if unknown := sorted(options.keys() - _READING):
        raise TypeError(f"seeds has no option {first_few(unknown)}")
    name = shown(given) if isinstance(given, str | os.PathLike) else "seeds"
    inputs = Inputs(Options().updated(options), remote)
    with open_tables({name: given}, inputs, lambda _: True) as [table]:
        return table


def table_seeds(
    data: Dataset,
    table: SourceTable,
    type_: AnyType | None,
    id_column: object,
    time: str | None,
    label: str | Sequence[str] | None,
    classes: Classes | None,
) -> Seeds:
    if not isinstance(time, str | None):
        raise TypeError(f"time takes the name of a column, but is a {type(time).__name__}")
    time = None if time is None else table.column(time)
    names = [table.column(name) for name in name_list(label, "label")]
    if classes is not None and not names:
        raise ValueError("classes= has no effect without label=")
    taken = [*filter(None, [time]), *names]
    type_, columns = SeedColumns(data, table, taken).find(type_, id_column)
    ids, ntypes = IdColumns(table, False), node_types(type_)
    ids.read([*sum(columns, ())])
    ends = [_numbers(data, ids, *each) for each in zip(ntypes, columns, strict=True)]
    if time is None:
        _report_times(data, table, {*taken, *sum(columns, ())})
    times = (
        None if time is None else _times(data, table, time, list(zip(ntypes, ends, strict=True)))
    )
    read = [read_labels(data, table, type_, name, classes) for name in names]
    labels = None if not read else read[0] if isinstance(label, str) else np.column_stack(read)
    if isinstance(type_, str):
        return Seeds(nodes=ends[0], type=type_, time=times, label=labels)
    return Seeds(pairs=np.array(ends), type=type_, time=times, label=labels)


def _numbers(data: Dataset, ids: IdColumns, ntype: str, columns: Columns) -> Array:
    index, cells, name = data.ids(ntype), ids.cells(columns), "+".join(columns)
    cells = cells.as_numbers() if index.numeric else cells
    if cells.null.any():
        raise ids.table.error(int(cells.null.argmax()), f"the id {name!r} is null")
    numbers = index.find(cells.values).astype(np.int64)
    if len(lost := np.flatnonzero(numbers < 0)) and not cells.numeric:
        numbers[lost] = index.find(without_point(cells.values.take(lost)))
    for bad, has in ((numbers < 0, "has"), (np.isin(numbers, data._gone(ntype)), "has any longer")):
        if len(rows := np.flatnonzero(bad)):
            raise ids.table.error(
                int(rows[0]),
                f"{name!r} is {excerpt(cells.item(int(rows[0])))}, an id that no node"
                f"{of_type(ntype)} {has}{_others(rows)}",
            )
    return numbers


def _others(rows: Array) -> str:
    return f". It is the first of {len(rows):,} such rows." * (len(rows) > 1)


def _times(data: Dataset, table: SourceTable, name: str, ends: list[tuple[str, Array]]) -> Array:
    column = read_values(table, [name], {name}, set(), False)[name]
    times = row_times(table, TimePath((), table.name, name), {}, column, {}).astype(column.cast)
    own, dated = data.topology.ndata.get(TIME, {}), is_dated(data.topology, TIME)
    if own and column.dated and not dated:
        raise table.error(0, f"the time {name!r} is a date, but the dataset's times are numbers")
    if dated and not column.dated and len(times):
        row = int(np.abs(times).argmax())
        warn_unless_seconds(times[row].item(), f"{table.place(row)}: the time {name!r}")
    for ntype, nodes in (each for each in ends if each[0] in own):
        if len(rows := np.flatnonzero(own[ntype][nodes] > times)):
            warn(
                f"{table.place(int(rows[0]))}: the time {name!r} is earlier than that of its "
                f"own node{of_type(ntype)}, whose features are thus from its future{_others(rows)}"
            )
    return dates_of(times) if column.dated or (dated and not len(times)) else times


def _report_times(data: Dataset, table: SourceTable, used: set[str]) -> None:
    """For seeds without times. Which date is when the prediction is made cannot be guessed."""
    first = table.parts[0]
    found = [
        name
        for name, cells in zip(first.headings, first.sample(), strict=False)
        if name and name not in used and (is_named_as_time(name) or _has_dates(cells))
    ]
    graph = data.topology
    edata = (is_dated(graph, name) or is_named_as_time(name) for name in graph._edata_names)
    if found:
        (warn if TIME in graph.ndata or any(edata) else note)(
            f"the table {table.name!r} seems to have times in {first_few(found)}, but the seeds "
            "get none, so their samples may show the future. Name the column with time=."
        )


def _has_dates(cells: list[object]) -> bool:
    return any(
        isinstance(c, datetime.date) or (isinstance(c, str) and is_date(c)) for c in cells[:20]
    )
