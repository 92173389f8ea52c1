"""SciPy's sparse matrices, as edges and as features. Here each is in COO form."""

import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.importer.inputs import check_count
from graphfeed.importer.readers.edge_file import EdgeFile, listed
from graphfeed.io.input_file import InputFile
from graphfeed.tables.reading import TableFile
from graphfeed.tables.rows import Rows, sparse

CSR_PARTS = ("data", "indices", "indptr", "shape")
_UNSOUND = (ArithmeticError, EOFError, LookupError, NotImplementedError, TypeError, ValueError)


def load_sparse(file: InputFile) -> Any:
    """What `scipy.sparse.save_npz` wrote."""
    from scipy.sparse import load_npz

    try:
        with file.open(False) as stream:
            return _checked(load_npz(stream))
    except (*_UNSOUND, AttributeError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise _unsound(file.path, error) from None


def from_parts(parts: Mapping[str, Array], path: str) -> Any:
    from scipy.sparse import csr_matrix

    try:
        data, indices, indptr, shape = (parts[name] for name in CSR_PARTS)
        return _checked(csr_matrix((data, indices, indptr), tuple(shape.tolist())))
    except _UNSOUND as error:
        shape = parts["shape"].tolist()
        raise _unsound(path, f"{error}, for the shape {shape!r:.60}") from None


def _checked(matrix: Any) -> Any:
    """SciPy's conversions trust the indices."""
    if len(matrix.shape) != 2:
        raise ValueError(f"it has shape {matrix.shape}")
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():
            raise ValueError("indptr must not decrease")
    return matrix.tocoo()


def _unsound(path: str, error: object) -> DatasetError:
    return DatasetError(f"{path!r} holds no sound sparse matrix: {str(error)!r}")


def sparse_edges(source: TableFile, matrix: Any) -> EdgeFile:
    table = listed(source, ["src", "dst", "weight"], [matrix.row, matrix.col, matrix.data])
    return EdgeFile(table, (range(matrix.shape[0]), range(matrix.shape[1])))


def sparse_rows(matrix: Any, path: str) -> Rows:
    (count, width), order = matrix.shape, np.lexsort((matrix.col, matrix.row))
    check_count(range(count), path)
    rows, columns, values = matrix.row[order], matrix.col[order], matrix.data[order]
    if ((np.diff(rows) == 0) & (np.diff(columns) == 0)).any():
        raise DatasetError(f"{path!r} has two values for one cell. Save it after sum_duplicates().")
    return sparse(np.searchsorted(rows, np.arange(count + 1)), columns, values, width)
