"""Data frames and Arrow tables in memory."""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import pyarrow as pa

from graphfeed.importer.databases.source_table import BATCH_ROWS, StreamedTable
from graphfeed.interop.registry import bases_of


def frame_table(name: str, frame: Any) -> StreamedTable:
    """From pandas, or from anything that Arrow takes for a table."""
    if ("pandas", "DataFrame") in bases_of(type(frame)):
        # A named index comes first, as it does in pandas' files.
        index = [level for level in frame.index.names if level not in (None, *frame.columns)]
        headings = [*map(str, index), *map(str, frame.columns)]
        columns = [*map(frame.index.get_level_values, index), *(c for _, c in frame.items())]
    elif hasattr(frame, "__arrow_c_stream__") or isinstance(frame, dict):
        table = pa.table(frame)
        headings, columns = table.column_names, table.columns
    else:
        raise TypeError(
            f"the table {name!r} must be a path, a data frame or an Arrow table, but is a "
            f"{type(frame).__name__}"
        )

    def read(wanted: list[int]) -> Iterator[list[pa.Array]]:
        chosen = pa.table([arrow_cells(columns[at]) for at in wanted], list(map(str, wanted)))
        return (batch.columns for batch in chosen.to_batches(BATCH_ROWS) if len(batch))

    return StreamedTable(name, headings, read)


def arrow_cells(values: Any) -> pa.Array:
    """Values of mixed types become texts, as they would in a CSV file."""
    if isinstance(values, pa.ChunkedArray):
        return values
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError):
        cells = pa.array(values, from_pandas=True)
        # Arrow would drop the hours of a moment among days, and count periods from 1970.
        days = pa.types.is_date(cells.type) and any(isinstance(v, datetime) for v in values)
        if not days and getattr(cells.type, "extension_name", "") != "pandas.period":
            return cells
    missing = values.isna() if hasattr(values, "isna") else [v is None for v in values]
    texts = [None if gone else str(value) for value, gone in zip(values, missing, strict=True)]
    return pa.array(texts, pa.large_string())
