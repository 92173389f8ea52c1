"""Parquet, Arrow and NumPy files as tables."""

import contextlib
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.io.input_file import InputFile
from graphfeed.io.memory_budget import streamed
from graphfeed.tables.arrow_files import NAMELESS_INDEX, pandas_index, read_batches, read_schema
from graphfeed.tables.seconds import in_arrow_units
from graphfeed.tables.table import Batch, Table

_BATCH_ROWS = 1 << 18
_HEADER_START = 64


class ArrowTable(Table):
    def __init__(self, file: InputFile) -> None:
        schema = read_schema(file)
        stored, ranged = pandas_index(schema)
        if ranged and (ranged[0], ranged[1].start, ranged[1].step) != (NAMELESS_INDEX, 0, 1):
            stored = [ranged[0]]
        # An index comes first, as it does when pandas writes text.
        self._names = stored + [name for name in schema.names if name not in stored]
        headings = ["" if n in (NAMELESS_INDEX, "Unnamed: 0") else str(n) for n in self._names]
        super().__init__(file.path, headings, len(headings))
        self._file = file

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        names, first, size = [self._names[column] for column in columns], 1, self._file.size
        for batch in read_batches(self._file, names, False):
            cells = [batch[name] for name in names]
            share = min(size, sum(each.get_total_buffer_size() for each in cells))
            for at in range(0, len(cells[0]) or 1, _BATCH_ROWS):
                some = [each[at : at + _BATCH_ROWS] for each in cells]
                yield Batch(len(some[0]), np.array([[0, first + at]]), some.copy, share * (not at))
            first, size = first + len(cells[0]), size - share


class ArrayTable(Table):
    def __init__(self, path: str, headings: list[str], columns: list[Array]) -> None:
        super().__init__(path, headings, len(columns))
        self._columns = columns

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        for start in range(0, len(self._columns[0]), _BATCH_ROWS):
            some = [self._columns[column][start : start + _BATCH_ROWS] for column in columns]
            size = sum(each.nbytes for each in some)
            yield Batch(len(some[0]), np.array([[0, start + 1]]), partial(map, _arrow, some), size)

    def sample(self, most: int | None = None) -> list[list[object]]:
        return [column[: self.sample_rows].tolist() for column in self._columns[:most]]


def _arrow(column: Array) -> pa.Array:
    column = column.astype(column.dtype.newbyteorder("="), copy=False)
    if column.dtype.kind in "mM":
        column = in_arrow_units(column)
    if column.ndim == 1:
        return pa.array(column.astype(str) if column.dtype.kind == "S" else column)
    return pa.FixedSizeListArray.from_arrays(_arrow(column.reshape(-1)), column[0].size)


def load_arrays(file: InputFile) -> dict[str, Array]:
    """Those of a .npz by key, or a .npy's under the empty one. Pickles are never loaded."""
    try:
        with file.open(False) as stream:
            if not file.head.startswith(b"PK"):
                array = np.load(stream) if file.remote else np.load(file.path, "r")
                streamed(array.base if isinstance(array, np.memmap) else None)  # type: ignore[arg-type]
                return {"": array}
            with np.load(stream) as archive:
                arrays = dict(archive)
    except (EOFError, MemoryError, ValueError, zipfile.BadZipFile) as error:
        raise DatasetError(f"{file.path!r} cannot be read as NumPy arrays: {error}") from None
    if not arrays or not all(isinstance(each, np.ndarray) for each in arrays.values()):
        raise DatasetError(
            f"{file.path!r} is a zip archive, but not of NumPy arrays. Extract it; or if it is a "
            "spreadsheet or a PyTorch file, save it as CSV or .npy."
        )
    return arrays


def stored_kind(file: InputFile, key: str) -> str:
    """NumPy's letter for the type of a .npy file, or of the array `key` in a .npz, or else ""."""
    header = file.head[:_HEADER_START]
    if header.startswith(b"PK"):
        with (
            contextlib.suppress(KeyError, zipfile.BadZipFile, zlib.error),
            file.open(False) as stream,
        ):
            member = zipfile.ZipFile(stream).open(f"{key}.npy")  # noqa: SIM115
            header = member.read(_HEADER_START)
    found = re.match(rb"(?s)\x93NUMPY.{4,6}\{'descr': '[<>|=](\w)", header)
    return found[1].decode() if found else ""


def open_arrays(file: InputFile, edges: bool, by_rows: bool | None) -> ArrayTable:
    """`by_rows` says that each row of a matrix is one end of all the edges, as in PyG."""
    arrays, path = load_arrays(file), file.path
    shapes = [each.shape for each in arrays.values()]
    if len(arrays) > 1:
        if len({shape[:1] for shape in shapes}) > 1 or () in shapes:
            raise DatasetError(f"{path!r} is no table: its arrays have the shapes {shapes}")
        return ArrayTable(path, list(arrays), list(arrays.values()))
    (array,), (shape,) = arrays.values(), shapes
    if array.dtype.names and array.ndim == 1:
        return ArrayTable(path, list(array.dtype.names), [array[n] for n in array.dtype.names])
    if array.ndim not in (1, 2):
        raise DatasetError(f"{path!r} has shape {shape}, but a table has one or two dimensions")
    if edges and array.ndim == 2 and by_rows is None:
        by_rows = shape[0] == 2
        if shape == (2, 2) or (2 not in shape and shape[0] <= shape[1]):
            raise DatasetError(
                f"{path!r} has shape {shape}, so its edges could be rows or columns. Pass "
                "src='col1' and dst='col2' if each row is an edge, or else src='row1' and "
                "dst='row2'."
            )
    if by_rows and array.ndim == 2:
        return ArrayTable(path, [f"row{n + 1}" for n in range(len(array))], list(array))
    return ArrayTable(path, [], [array] if array.ndim == 1 else list(array.T))
