"""The element types that can be stored and gathered, by name."""

from typing import cast

import numpy as np
import torch

from graphfeed._util.aliases import Array

_NAMES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 "
    "complex64 complex128 float8_e4m3fn float8_e5m2"
)
DTYPES: dict[str, torch.dtype] = {name: getattr(torch, name) for name in _NAMES.split()}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


NARROW_LIMIT = 1 << 31


def index_type(largest: int) -> np.dtype[np.signedinteger]:
    return np.dtype(np.int32 if largest < NARROW_LIMIT else np.int64)


def torch_dtype(dtype: object) -> torch.dtype | None:
    """PyTorch's dtype for one of PyTorch's, one of NumPy's or a name; None if there is none."""
    if isinstance(dtype, torch.dtype):
        return dtype
    if isinstance(dtype, str) and dtype in DTYPES:
        return DTYPES[dtype]
    try:
        return DTYPES.get(np.dtype(cast(str, dtype)).name)
    except TypeError:
        return None


def tensor_bytes(tensor: torch.Tensor) -> Array:
    """The elements of a dense tensor in row-major order, as bytes; a view where possible."""
    if not tensor.numel():
        return np.empty(0, np.uint8)
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous().view(-1)
    # A tensor of one element counts as contiguous whatever its stride, but `view` wants 1.
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy()
