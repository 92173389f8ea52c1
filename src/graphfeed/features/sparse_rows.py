"""A storage over a sparse matrix, of which only the rows that are fetched become dense."""

import math
from typing import Any

import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import tensor_bytes, torch_dtype
from graphfeed.errors import FeatureError
from graphfeed.features.memory import LEARNABLE
from graphfeed.features.storage import LocalStorage
from graphfeed.graph.ids import first_outside
from graphfeed.interop.registry import bases_of

#: Where each row's entries start, each entry's place in its row, and the entries' values.
_Rows = tuple[Array, Array, torch.Tensor]


def is_sparse(value: object) -> bool:
    """Whether it is a sparse tensor of PyTorch's or `torch_sparse`'s, or a matrix of SciPy's."""
    if isinstance(value, torch.Tensor):
        return str(value.layout).startswith("torch.sparse")
    known = {("scipy", "spmatrix"), ("scipy", "sparray"), ("torch_sparse", "SparseTensor")}
    return not known.isdisjoint(bases_of(type(value)))


class SparseStorage(LocalStorage):
    """A CSR matrix in main memory is read where it is. Any other is converted to that once."""

    def __init__(self, matrix: Any) -> None:
        if hasattr(matrix, "to_torch_sparse_coo_tensor"):
            matrix = matrix.to_torch_sparse_coo_tensor()
        split = _of_torch if isinstance(matrix, torch.Tensor) else _of_scipy
        self._starts, self._places, values = split(matrix)
        super().__init__(values.dtype, None)
        self.shape = tuple(map(int, matrix.shape))
        # As bytes, since neither library can index every type. A value may itself be a vector.
        width = math.prod(values.shape[1:]) * values.itemsize
        self._values = tensor_bytes(values).reshape(len(values), width)

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        if first_outside(ids, len(self)) is not None:
            return False
        if out.numel():
            starts = self._starts[ids]
            counts = self._starts[ids + 1] - starts
            owners = np.repeat(np.arange(len(ids)), counts)
            entries = np.arange(len(owners)) + (starts - (counts.cumsum() - counts))[owners]
            rows = tensor_bytes(out).reshape(len(ids), -1, self._values.shape[1])
            rows.fill(0)
            rows[owners, self._places[entries]] = self._values[entries]
        return True


def _of_torch(tensor: torch.Tensor) -> _Rows:
    if tensor.requires_grad:
        raise FeatureError(LEARNABLE)
    tensor = tensor.cpu()
    if tensor.layout == torch.sparse_csr and tensor.crow_indices().ndim == 1:
        return tensor.crow_indices().numpy(), tensor.col_indices().numpy(), tensor.values()
    tensor = tensor.to_sparse().coalesce()
    if not tensor.sparse_dim():
        raise FeatureError("features need one row per id, but the tensor has no sparse dimension")
    rows, *others = tensor.indices().numpy()
    places = np.zeros_like(rows)
    for size, positions in zip(tensor.shape[1:], others, strict=False):
        places = places * size + positions
    return np.searchsorted(rows, np.arange(tensor.shape[0] + 1)), places, tensor.values()


def _of_scipy(matrix: Any) -> _Rows:
    if torch_dtype(matrix.dtype) is None:
        raise FeatureError(f"features must be numbers or booleans, not of dtype {matrix.dtype}")
    rows = (matrix if matrix.ndim == 2 else matrix.tocoo().reshape(matrix.shape[0], -1)).tocsr()
    if not rows.has_canonical_format:  # entries in one place add up
        rows = rows.copy()
        rows.sum_duplicates()
    return rows.indptr, rows.indices, torch.from_numpy(np.require(rows.data, requirements="W"))
