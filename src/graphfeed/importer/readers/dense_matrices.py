"""Adjacency matrices with every cell written out, which could pass for edge lists."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.importer.readers.edge_file import EdgeFile, Side, listed
from graphfeed.tables.headings import find_ends
from graphfeed.tables.id_column import ids_from
from graphfeed.tables.places import Places
from graphfeed.tables.reading import Columns, TableFile
from graphfeed.tables.reporting import note, warn
from graphfeed.tables.table import Table

_SMALLEST, _SAMPLE = 3, 1000
_ABOVE = 32  # lines of titles and headers


def is_adjacency(matrix: Array) -> bool:
    """Whether no list of edges is likely to look like this square of numbers."""
    size = len(matrix)
    if matrix.shape != (size, size) or size < _SMALLEST or matrix.dtype.kind not in "biuf":
        return False
    if ((matrix == 0) | (matrix == 1)).all():
        return True
    if all((np.floor(ends) < ends).any() for ends in (matrix[:, :2], matrix[:2])):  # not ids
        return True
    hollow, symmetric = not matrix.diagonal().any(), np.array_equal(matrix, matrix.T)
    signs = hollow + symmetric + (2 * np.count_nonzero(matrix) <= matrix.size)
    return bool(signs >= 2 or (size > _SMALLEST and (hollow or symmetric)))


def dense_edges(source: TableFile, matrix: Array, labels: list[Array] | None = None) -> EdgeFile:
    """An edge for each cell that is not 0. `labels` are the ids of the rows and of the columns."""
    ends: list[Array] = list(np.nonzero(matrix))
    weights = matrix[ends[0], ends[1]]
    sides: list[Side] = [range(count) for count in matrix.shape]
    if labels:
        ends = [own[end] for own, end in zip(labels, ends, strict=True)]
        places = Places.counted(len(matrix), source.file.path, "row")
        sides = [ids_from(pa.array(own), places, source.options.text_ids) for own in labels]
    return EdgeFile(
        listed(source, ["src", "dst", "weight"], [*ends, weights]), (sides[0], sides[1])
    )


def matrix_in_text(source: TableFile, table: Table, start: str) -> EdgeFile | None:
    """None unless the `table`, whose text begins with `start`, is an adjacency matrix."""
    if table.width < _SMALLEST or find_ends(table.headings) is not None:
        return None
    marks = tuple(source.options.comment_marks)
    lines = [line for line in start.splitlines() if line.strip() and not line.startswith(marks)]
    if len(lines) > table.width + _ABOVE or not (columns := _few_rows(table)):
        return None
    headings, labels = table.headings, None
    top = headings or [column[0].as_py() for column in columns]
    body = columns if headings else [column[1:] for column in columns]
    left = body[0].to_pylist()
    corner = not re.fullmatch(r"[-+.,\de]+", top[0])
    if corner and sorted(top[1:]) == sorted(left) == sorted(set(left)):
        matrix, labels = _numbers(body[1:]), [np.array(left), np.array(top[1:])]
        return None if matrix is None else dense_edges(source, matrix, labels)
    if (matrix := _numbers(columns)) is None:
        return None
    if headings:
        labels = [np.array(headings)] * 2
    elif len(matrix) > table.width and np.array_equal(matrix[0], np.arange(table.width)):
        matrix = matrix[1:]  # pandas' names for the columns
    if not is_adjacency(matrix) or (headings and matrix.diagonal().any()):
        return None
    note(
        f"{table.path!r} is read as an adjacency matrix. If each row is an edge, pass src='col1' "
        "and dst='col2'."
    )
    return dense_edges(source, matrix, labels)


def warn_if_like_matrix(read: Columns) -> None:
    """For a table that was read as a list, although its rows and columns may be two kinds."""
    first = np.arange(min(len(read.ids[0]), _SAMPLE))
    if len(first) < _SMALLEST or not read.values or not all(ids.numeric for ids in read.ids):
        return
    ends = np.array([ids.values[first] for ids in read.ids])
    if ends.max() > 1 and 2 * np.count_nonzero(ends) > ends.size:
        return
    plain = [r.take(first) for r in read.values.values() if r.classes is None and len(r.shape) == 1]
    cells = np.array([*ends, *plain])
    empty = len(plain) > 1 and not ends.any(0).all() and 2 * np.count_nonzero(cells) <= cells.size
    if plain and (empty or np.isin(cells, (0, 1)).all()):
        warn(
            f"{read.table.path!r} looks like an adjacency matrix, but each row is read as an "
            "edge. Save a matrix with scipy.sparse.save_npz; for a list, pass src= and dst=."
        )


def _few_rows(table: Table) -> list[pa.Array]:
    """Its columns, or none unless it has about as many rows."""
    pieces, count = [], 0
    for batch in table.batches(list(range(table.width))):
        if (count := count + batch.rows) > table.width + 1:
            return []
        pieces.append(list(batch.cells()))
    columns = zip(*pieces, strict=True)
    return [pa.chunked_array(each) for each in columns] if count >= table.width - 1 else []


def _numbers(columns: list[pa.Array]) -> Array | None:
    """An empty cell is 0, as spreadsheets have it."""
    cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
    cells = pc.replace_substring(pc.if_else(pc.equal(cells, ""), "0", cells), ",", ".")
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        try:
            cells[:1000].cast(kind)  # a cast that fails is slow, so a few go first
            return np.asarray(cells.cast(kind)).reshape(len(columns), -1).T
        except pa.ArrowInvalid:
            continue
    return None
