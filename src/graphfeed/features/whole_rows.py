"""Any features, read from start to end as a matrix of floats."""

import contextlib
import math
from collections.abc import Iterator
from typing import cast

import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed.errors import FeatureError
from graphfeed.features.foreign import ForeignStorage
from graphfeed.features.opening import as_storage
from graphfeed.features.storage import Backend
from graphfeed.io.mapped_file import release_pages


def detached(features: object) -> object:
    """Rows that are read at once may be a trained embedding's, unlike those that are attached."""
    return features.detach() if isinstance(features, torch.Tensor) else features


class WholeRows:
    """`count` is the number of rows, for a storage that does not tell. `what` is for messages.

    Attributes:
        dtype: float32, or float64 for features that float32 would round.
        row: The shape of a row, whose `width` elements are the matrix's columns.
    """

    def __init__(self, features: object, what: str, count: int | None = None) -> None:
        self.storage: Backend = ForeignStorage(as_storage(detached(features)), what)
        told = self.storage.num_rows()
        if (rows := count if told is None else told) is None:
            raise FeatureError(f"the storage of {what} needs a shape, to tell how many rows it has")
        self.rows, self.what = rows, what
        first = self._read(0, min(1, rows))
        if first.is_complex():
            raise FeatureError(f"{what} must be real numbers, but are of {first.dtype}")
        self.element, self.row = first.dtype, tuple(first.shape[1:])
        self.width = math.prod(self.row)
        wide = first.itemsize > (4 if first.is_floating_point() else 2)
        self.dtype = np.dtype(np.float64 if wide else np.float32)

    @contextlib.contextmanager
    def lend(self, dtype: np.dtype) -> Iterator[Array | None]:
        """The whole matrix, if it lies in memory or in a mapped file as `dtype`."""
        with self.storage.lend() as array:
            usable = array is not None and array.dtype == dtype and array.flags.aligned
            yield _frozen(array.reshape(self.rows, self.width)) if usable else None  # type: ignore[union-attr]

    def read(self, start: int, stop: int) -> Array:
        """Rows as `dtype`, dense and read-only."""
        rows = self._read(start, stop)
        if (rows.dtype, rows.shape[1:]) != (self.element, self.row):
            raise FeatureError(
                f"the storage of {self.what} gave rows of {self.element} and shape {self.row}, "
                f"and then of {rows.dtype} and {tuple(rows.shape[1:])}"
            )
        wanted = torch.float64 if self.dtype == np.float64 else torch.float32
        return _frozen(rows.to("cpu", wanted).contiguous().view(len(rows), self.width).numpy())

    def read_into(self, start: int, out: Array) -> None:
        with self.lend(out.dtype) as matrix:
            stop = start + len(out)
            out[:] = self.read(start, stop) if matrix is None else matrix[start:stop]

    def unmap(self) -> None:
        for each in self.storage.maps():
            if memoryview(each).readonly:
                release_pages(each)

    def _read(self, start: int, stop: int) -> torch.Tensor:
        if self.storage.plannable and stop > start:
            return cast(torch.Tensor, self.storage.read_range(start, stop))
        return cast(torch.Tensor, self.storage.fetch(np.arange(start, stop), torch.device("cpu")))


def _frozen(array: Array) -> Array:
    """As a mapped file is, so that a kernel is compiled once for both."""
    view = array.view()
    view.flags.writeable = False
    return view
