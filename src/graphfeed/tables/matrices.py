"""Columns of a table, as one feature."""

from collections.abc import Mapping

import numpy as np

from graphfeed.errors import DatasetError
from graphfeed.tables.precision import warn_if_rounded
from graphfeed.tables.rows import Rows, side_by_side


def as_matrix(columns: Mapping[str, Rows], path: str, from_text: bool, advice: str = "") -> Rows:
    """Numbers `from_text` become float32, unless that would spoil some. Others keep their type."""
    for name, rows in columns.items():
        if rows.classes is not None:
            raise DatasetError(
                f"the column {name!r} of {path!r} holds texts, which cannot stand in a matrix."
                + advice
            )
    dtype = np.float32 if from_text else np.result_type(*{rows.dtype for rows in columns.values()})
    matrix = side_by_side(list(columns.values()), dtype)
    for name, rows in columns.items():
        if matrix.dtype == np.float64 and rows.dtype.kind in "iu":
            why = "beside the others. Import it as a feature of its own, with columns=."
            warn_if_rounded(rows.whole(), f"the column {name!r} of {path!r}", why)
    return matrix
