"""Storages over tensors and arrays. Neither is copied, so later changes to it are seen."""

import contextlib
import mmap
import os
from collections.abc import Sequence

import numpy as np
import torch

from graphfeed._util.aliases import Array, Device, DType, Ids
from graphfeed._util.dtypes import tensor_bytes, torch_dtype
from graphfeed.errors import FeatureError
from graphfeed.features.gather import gather_rows
from graphfeed.features.storage import SCAN_BYTES, Extent, LocalStorage
from graphfeed.graph.ids import as_ids, first_outside
from graphfeed.io.direct import DirectFile
from graphfeed.io.input_file import stamp_of
from graphfeed.io.spool import SpoolMap

LEARNABLE = (
    "features that require gradients cannot be attached: rows are read ahead of use, so they would "
    "be stale and get no gradient. Call embedding(ids) in the model, or attach tensor.detach()."
)


def _rows_are_dense(shape: Sequence[int], strides: Sequence[int], unit: int) -> bool:
    """Whether each row is one run of memory. Rows may lie any distance apart."""
    for size, stride in zip(shape[:0:-1], strides[:0:-1], strict=True):
        if size != 1 and stride != unit:
            return False
        unit *= size
    return True


class ArrayStorage(LocalStorage):
    """A NumPy array, memory-mapped or not, in any order and of either endianness."""

    def __init__(self, array: Array, dtype: DType | None = None) -> None:
        if isinstance(array, np.ma.MaskedArray):
            raise FeatureError("a masked array cannot be attached; choose a value with filled()")
        stored_dtype = torch_dtype(array.dtype)
        if stored_dtype is None:
            raise FeatureError(f"features must be numbers or booleans, not of dtype {array.dtype}")
        if array.ndim == 0:
            raise FeatureError("features need one row per id, but the array has no dimensions")
        super().__init__(stored_dtype, dtype)
        self.array = np.asarray(array).view()  # our own header: its shape cannot change under us
        self.shape = array.shape

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        array = self.array
        if array.dtype.isnative and _rows_are_dense(array.shape, array.strides, array.itemsize):
            table, stride = array.ctypes.data, array.strides[0]
            return gather_rows(table, len(array), stride, self.row_bytes, ids, out.data_ptr())
        if first_outside(ids, len(array)) is not None:
            return False
        rows = tensor_bytes(out).view(array.dtype.newbyteorder("=")).reshape(out.shape)
        step = max(1, SCAN_BYTES // max(1, self.row_bytes))
        for start in range(0, len(ids), step):
            rows[start : start + step] = array[ids[start : start + step]]
        return True

    def lend(self) -> contextlib.AbstractContextManager[Array | None]:
        array = self.array
        plain = array.flags.c_contiguous and array.dtype.isnative
        return contextlib.nullcontext(array if plain and self.dtype == self.stored_dtype else None)

    def maps(self) -> list[mmap.mmap]:
        return [] if (mapping := mapping_of(self.array)) is None else [mapping]

    def scannable(self) -> bool:
        return bool(self.extents() or mapped_path(self.array))

    def extents(self) -> list[Extent]:
        if not isinstance(mapping := mapping_of(self.array), SpoolMap):
            return []
        file = DirectFile(open(os.dup(mapping.file.fileno()), "rb", buffering=0))  # noqa: SIM115
        return [Extent(file, 0, len(self), "the temporary copy of a table")]

    def current_version(self, ask_servers: bool) -> str | None:
        return (path := mapped_path(self.array)) and f"{path} {stamp_of(path)}"


class TensorStorage(LocalStorage):
    """A dense tensor on any device."""

    def __init__(self, tensor: torch.Tensor, dtype: DType | None = None) -> None:
        if tensor.requires_grad:
            raise FeatureError(LEARNABLE)
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
            raise FeatureError("only a plain tensor, dense or sparse, can be attached")
        if tensor.ndim == 0:
            raise FeatureError("features need one row per id, but the tensor has no dimensions")
        super().__init__(tensor.dtype, dtype)
        self.tensor = tensor.detach()  # our own header: its shape cannot change under us
        self.shape = tuple(tensor.shape)

    def fetch(
        self, indices: Ids, device: Device = "cpu", pin_memory: bool = False, **kwargs: object
    ) -> torch.Tensor:
        if self.tensor.is_cpu:
            return super().fetch(indices, device, pin_memory)
        # On a device, a bad index would poison the whole context, so it is caught out here.
        ids = as_ids(indices, "indices")
        if first_outside(ids, len(self)) is not None:
            raise self.out_of_range(ids)
        rows = self.tensor.index_select(0, torch.tensor(ids.reshape(-1)).to(self.tensor.device))
        return rows.view((*ids.shape, *self.shape[1:])).to(device, self.dtype)

    def lend(self) -> contextlib.AbstractContextManager[Array | None]:
        tensor = self.tensor
        plain = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.is_contiguous()
        wanted = plain and self.dtype == tensor.dtype in (torch.float32, torch.float64)
        return contextlib.nullcontext(tensor.numpy(force=True) if wanted else None)

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        tensor = self.tensor
        plain = type(tensor) is torch.Tensor and not tensor.is_conj() and not tensor.is_neg()
        if plain and _rows_are_dense(tensor.shape, tensor.stride(), 1):
            table, stride = tensor.data_ptr(), tensor.stride(0) * tensor.itemsize
            return gather_rows(table, len(tensor), stride, self.row_bytes, ids, out.data_ptr())
        if first_outside(ids, len(tensor)) is not None:
            return False
        out.copy_(tensor[torch.tensor(ids)])
        return True


def mapping_of(array: object) -> mmap.mmap | None:
    """The mapped file that an array lies in, if any."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.obj if isinstance(array, memoryview) else array.base
    return array if isinstance(array, mmap.mmap) else None


def mapped_path(array: object) -> str | None:
    """The file of a user's read-only map. Writes through any other could not be noticed."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.mode == "r" and array.filename:
            return os.fspath(array.filename) if os.path.exists(array.filename) else None
        array = array.base
    return None
