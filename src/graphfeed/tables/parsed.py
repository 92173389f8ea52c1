"""Cells that have been read as numbers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array


class Numbers(NamedTuple):
    """Some rows of one column."""

    #: With anything where they are `missing`.
    values: Array
    missing: Array | None = None
    #: The decimal mark of their texts, "date", "truth", "blank" if all are missing, or else "".
    form: str = ""
    #: How truth values were spelled, should the column turn out to hold classes.
    texts: pa.Array | None = None

    @property
    def gaps(self) -> Array:
        return np.zeros(len(self.values), np.bool_) if self.missing is None else self.missing
