"""How a batch crosses from a worker process.

PyTorch sends each tensor in shared memory of its own, which holds a file descriptor for as long as
the tensor lives. A parcel puts all of a batch's arrays in one segment, and the receiver copies them
out and lets it go. So a user may keep any number of batches, with any number of tensors each.
"""

import io
import pickle
from typing import Any, NamedTuple

import numpy as np
import torch

from graphfeed._runtime.pool import copy_array
from graphfeed._util.aliases import Array, Sample
from graphfeed._util.dtypes import DTYPE_NAMES, tensor_bytes

PIPED_BYTES = 1 << 15  # a smaller array is cheaper to send through the pipe


class Parcel(NamedTuple):
    pickled: bytes
    sizes: list[int]
    segment: torch.Tensor | None


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if type(value) is not torch.Tensor or not value.is_cpu or value.requires_grad:
            return NotImplemented
        if value.layout != torch.strided or value.is_nested or value.dtype not in DTYPE_NAMES:
            return NotImplemented
        return _tensor, (tensor_bytes(value), value.dtype, tuple(value.shape))


def _tensor(data: Array, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    if not len(data):
        return torch.empty(shape, dtype=dtype)
    return torch.from_numpy(data).view(dtype).view(shape)


def to_parcel(value: object) -> Parcel:
    large: list[memoryview] = []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if len(buffer.raw()) >= PIPED_BYTES:
            large.append(buffer.raw())
        return len(buffer.raw()) < PIPED_BYTES

    file = io.BytesIO()
    _Pickler(file, protocol=5, buffer_callback=in_band).dump(value)
    sizes, segment = [len(view) for view in large], None
    if large:
        shared = torch.UntypedStorage._new_shared(sum(sizes))  # type: ignore[no-untyped-call]
        segment = torch.empty(0, dtype=torch.uint8).set_(shared)
        np.concatenate([np.frombuffer(view, np.uint8) for view in large], out=segment.numpy())
    return Parcel(file.getvalue(), sizes, segment)


def from_parcel(parcel: Parcel) -> Sample:
    buffers = []
    if parcel.segment is not None:
        pieces = np.split(parcel.segment.numpy(), np.cumsum(parcel.sizes[:-1], dtype=np.int64))
        buffers = [copy_array(piece) for piece in pieces]
    return pickle.loads(parcel.pickled, buffers=buffers)
