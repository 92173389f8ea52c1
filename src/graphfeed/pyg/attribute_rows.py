"""How the rows of each kind of attribute are taken from it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from graphfeed._runtime.pool import SMALLEST
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import torch_dtype
from graphfeed.features.memory import ArrayStorage, TensorStorage

#: From int64 ids to the rows.
Take = Callable[[Array], Any]
_IN_NUMPY = (torch.float16, torch.float32, torch.float64, torch.int32, torch.int64, torch.bool)


def taker(value: Any, dim: int) -> Take:
    """`dim` is the dimension that has an entry for each node or edge."""
    if isinstance(value, list | tuple):
        return partial(_items, value)
    if isinstance(value, np.ndarray):
        if dim % value.ndim == 0 and torch_dtype(value.dtype) is not None:
            return ArrayStorage(value).fetch
        return partial(_of_array, value, dim)
    if not isinstance(value, torch.Tensor):
        return partial(_of_frame, value)
    plain = type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided
    plain = plain and value.is_cpu and not value.requires_grad and not value.is_quantized
    if plain and dim % value.ndim == 0:
        storage = TensorStorage(value)
        simple = value.is_contiguous() and value.dtype in _IN_NUMPY
        return partial(_of_table, storage, SMALLEST // max(1, storage.row_bytes) * simple)
    if value.layout in (torch.sparse_csr, torch.sparse_csc):
        return partial(_of_compressed, value.to_sparse(layout=torch.sparse_coo), value.layout, dim)
    return partial(_of_tensor, value, dim)


def _of_table(storage: TensorStorage, few: int, ids: Array) -> torch.Tensor:
    """A batch may have dozens of small attributes, and the gather costs more to call than those."""
    if len(ids) < few:
        return torch.from_numpy(storage.tensor.numpy().take(ids, 0))
    return storage.fetch(ids)


def _items(values: Any, ids: Array) -> list[object]:
    return [values[at] for at in ids.tolist()]


def _of_array(values: Array, dim: int, ids: Array) -> object:
    rows = np.take(values, ids, dim)
    return rows if torch_dtype(rows.dtype) is None else torch.from_numpy(rows)


def _of_frame(frame: Any, ids: Array) -> object:
    return frame[torch.from_numpy(ids).to(frame.device)]


def _of_tensor(values: torch.Tensor, dim: int, ids: Array) -> torch.Tensor:
    return values.index_select(dim, torch.from_numpy(ids).to(values.device))


def _of_compressed(values: torch.Tensor, layout: torch.layout, dim: int, ids: Array) -> object:
    return _of_tensor(values, dim, ids).to_sparse(layout=layout)
