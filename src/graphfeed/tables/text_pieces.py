"""Arrow's functions on long columns, a piece at a time, since its memory cannot lie in a file."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array
from graphfeed.io.memory_budget import kept

ROWS = 1 << 17


def pieces(column: Array | pa.Array) -> Iterator[pa.Array]:
    """None is empty, or has more than `ROWS`."""
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        for start in range(0, len(chunk), ROWS):
            yield chunk[start : start + ROWS]


def to_numbers(function: Callable[[pa.Array], pa.Array], column: pa.Array, dtype: type) -> Array:
    """`function` gives a number or a truth value for each cell, and no null."""
    out: Array = np.empty(len(column), dtype)
    start = 0
    for piece in pieces(column):
        out[start : start + len(piece)] = np.asarray(function(piece))
        start += len(piece)
    return out


def to_texts(function: Callable[..., pa.Array], *columns: Array | pa.Array) -> pa.ChunkedArray:
    """`function` gets the same rows of each column, and gives large strings."""
    chunks: list[pa.Array] = []
    for start in range(0, len(columns[0]), ROWS):
        made = kept(function(*(column[start : start + ROWS] for column in columns)))
        chunks += made.chunks if isinstance(made, pa.ChunkedArray) else [made]
    return pa.chunked_array(chunks, pa.large_string())
