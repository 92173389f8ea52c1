"""A storage over a local `.npy` or raw array, mapped into memory."""

import math
import mmap
import os
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch

from graphfeed.core.arguments import whole_number
from graphfeed.core.dtypes import torch_dtype
from graphfeed.core.errors import FeatureError
from graphfeed.core.ids import Array
from graphfeed.features.memory import ArrayStorage

_NPY_MAGIC = b"\x93NUMPY"
_OTHER_FORMATS = {b"PK\x03\x04": "a zip archive (.npz or .pt)", b"PAR1": "a Parquet file"}


class _Layout(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: Any
    column_major: bool = False

    @property
    def end(self) -> int:
        return int(self.offset + math.prod(self.shape) * self.dtype.itemsize)


class FileStorage(ArrayStorage):
    """What the file is, `.npy` or raw, is told by its first bytes and never by its name."""

    def __init__(
        self, path: str, dtype: Any = None, source_dtype: Any = None, shape: Any = None
    ) -> None:
        self.path = path
        self._arguments = (path, dtype, source_dtype, shape)
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            start = file.read(len(_NPY_MAGIC))
            if start == _NPY_MAGIC:
                layout = _npy_layout(file, path, source_dtype, shape)
            else:
                layout = _raw_layout(path, size, start, source_dtype, shape)
            if size < layout.end:
                raise FeatureError(
                    f"{path!r} is truncated: an array of shape {layout.shape} needs "
                    f"{layout.end:,} bytes, but the file has {size:,}"
                )
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else None
        self._end = layout.end
        order: Any = "F" if layout.column_major else "C"
        array: Array = np.ndarray(
            layout.shape, layout.dtype, self._map or b"", layout.offset, order=order
        )
        super().__init__(array, dtype)
        if source_dtype is not None and start != _NPY_MAGIC:
            # NumPy has no bfloat16, so such a file is mapped as integers of the same size.
            self.source_dtype = torch_dtype(source_dtype) or self.source_dtype
            self.dtype = self.source_dtype if dtype is None else self.dtype

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        # Reading a mapped page that is no longer in the file would kill the process.
        if self._map is not None and self._map.size() < self._end:
            raise FeatureError(f"{self.path!r} has been cut short since it was opened")
        return super().gather(ids, out)

    def __reduce__(self) -> Any:
        return type(self), self._arguments

    def __repr__(self) -> str:
        return f"FileStorage({self.path!r}, shape={self.shape}, dtype={self.dtype})"


def _npy_layout(file: BinaryIO, path: str, source_dtype: Any, shape: Any) -> _Layout:
    file.seek(0)
    try:
        first = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        found, column_major, dtype = read(file)
    except Exception as error:  # NumPy's parser lets several kinds through
        raise FeatureError(f"{path!r} has a damaged .npy header: {error}") from None
    if torch_dtype(dtype) is None:
        raise FeatureError(f"{path!r} holds {dtype}, but features must be numbers or booleans")
    if not found or min(found) < 0:
        raise FeatureError(f"{path!r} has shape {found}, but features need one row per id")
    same_dtype = source_dtype is None or torch_dtype(source_dtype) == torch_dtype(dtype)
    if not same_dtype or (shape is not None and _shape(shape, found[0]) != found):
        raise FeatureError(
            f"{path!r} is a .npy file of {dtype} with shape {found}, which contradicts "
            f"source_dtype={source_dtype!r}, shape={shape!r}. Leave those two out."
        )
    return _Layout(file.tell(), found, dtype, column_major)


def _raw_layout(path: str, size: int, start: bytes, source_dtype: Any, shape: Any) -> _Layout:
    if container := _OTHER_FORMATS.get(start[:4]):
        raise FeatureError(f"{path!r} is {container}. Load the array from it and attach that.")
    if source_dtype is None or shape is None:
        raise FeatureError(
            f"{path!r} has no .npy header. If it is a raw array, give source_dtype= and shape=."
        )
    element = torch_dtype(source_dtype)
    if element is None:
        raise FeatureError(f"source_dtype={source_dtype!r} is not a type that PyTorch has")
    try:
        dtype = np.dtype(source_dtype)
    except TypeError:
        dtype = np.dtype(f"V{element.itemsize}")
    if dtype.kind == "V":
        dtype = np.dtype("c16" if element.itemsize == 16 else f"i{element.itemsize}")
    row_bytes = math.prod(_shape(shape, 0)[1:]) * dtype.itemsize
    layout = _Layout(0, _shape(shape, size // max(1, row_bytes)), dtype)
    if layout.end != size:
        raise FeatureError(
            f"{path!r} has {size:,} bytes, but a raw array of {element} with shape "
            f"{layout.shape} has {layout.end:,}"
        )
    return layout


def _shape(given: Any, rows: int) -> tuple[int, ...]:
    """A shape as the user gave it, with `rows` for a first size of -1."""
    sizes = list(given) if hasattr(given, "__iter__") else [given]
    if not sizes:
        raise FeatureError("shape needs at least one size, the number of rows")
    return tuple(
        rows if axis == 0 and size == -1 else whole_number(size, "each size in shape")
        for axis, size in enumerate(sizes)
    )
