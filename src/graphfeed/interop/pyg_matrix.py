"""The sparse matrices that PyG takes in place of `edge_index`: PyTorch's, and `torch_sparse`'s.

Edges are numbered in the order in which the matrix stores its entries. `ToSparseTensor` sorts the
other edge attributes into that order.
"""

from typing import Any, TypeAlias

import torch
from torch_geometric import typing as pyg_typing

from graphfeed.errors import SampleError

Matrix: TypeAlias = Any
#: `adj` has a row for each source, and `adj_t` for each destination.
NAMES = ("adj_t", "adj")
_LAYOUTS = {torch.sparse_coo: "coo", torch.sparse_csr: "csr", torch.sparse_csc: "csc"}


def layout_of(value: object) -> str | None:
    """The name of a matrix's layout, or None if `value` is no sparse matrix."""
    if isinstance(value, torch.Tensor):
        return _LAYOUTS.get(value.layout)
    return "torch_sparse" if isinstance(value, pyg_typing.SparseTensor) else None


def count(matrix: Matrix) -> int:
    return int(matrix._nnz() if isinstance(matrix, torch.Tensor) else matrix.nnz())


def dense_parts(tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The dense tensors that hold a tensor's contents. A sparse one's values come last."""
    match layout_of(tensor):
        case "coo":
            return tensor._indices(), tensor._values()
        case "csr":
            return tensor.crow_indices(), tensor.col_indices(), tensor.values()
        case "csc":
            return tensor.ccol_indices(), tensor.row_indices(), tensor.values()
    return (tensor,)


def values_of(matrix: Matrix) -> torch.Tensor | None:
    return dense_parts(matrix)[-1] if isinstance(matrix, torch.Tensor) else matrix.storage.value()


def edge_index(name: str, matrix: Matrix) -> torch.Tensor:
    layout = layout_of(matrix)
    if layout == "torch_sparse":
        rows, columns, _ = matrix.coo()
    elif matrix.sparse_dim() != 2 or matrix.ndim - matrix.dense_dim() != 2:
        raise SampleError(f"{name} must be one matrix, but has shape {tuple(matrix.shape)}")
    elif layout == "coo":
        rows, columns = matrix._indices()
    else:
        starts, minor, _ = dense_parts(matrix)
        major = torch.repeat_interleave(starts.diff())
        rows, columns = (major, minor) if layout == "csr" else (minor, major)
    return torch.stack([columns, rows] if name == "adj_t" else [rows, columns]).long()


def build(
    name: str, layout: str, shape: list[int], index: torch.Tensor, values: torch.Tensor | None
) -> Matrix:
    """The reverse of `edge_index` and `values_of`. Without `torch_sparse`, its kind becomes CSR."""
    rows, columns = (index.flip(0) if name == "adj_t" else index).long()
    major, minor = (columns, rows) if layout == "csc" else (rows, columns)
    # PyTorch would read outside the arrays of a matrix that breaks these rules.
    inside = all(((i >= 0) & (i < n)).all() for i, n in zip((rows, columns), shape, strict=True))
    in_order = layout == "coo" or bool((major.diff() >= 0).all())
    if not inside or not in_order or (values is not None and len(values) != len(rows)):
        raise SampleError(f"the graph's edges no longer fit the {name} that they came from")
    if layout == "torch_sparse" and pyg_typing.WITH_TORCH_SPARSE:
        return pyg_typing.SparseTensor(
            row=rows, col=columns, value=values, sparse_sizes=tuple(shape), is_sorted=True
        )
    values = torch.ones(len(rows), device=rows.device) if values is None else values
    size = (*shape, *values.shape[1:])
    if layout == "coo":
        coalesced = bool(((rows * shape[1] + columns).diff() > 0).all())
        entries = torch.stack([rows, columns])
        return torch.sparse_coo_tensor(
            entries, values, size, check_invariants=False, is_coalesced=coalesced
        )
    lines = torch.arange(shape[layout == "csc"] + 1, device=rows.device)
    make = torch.sparse_csc_tensor if layout == "csc" else torch.sparse_csr_tensor
    return make(torch.searchsorted(major, lines), minor, values, size, check_invariants=False)
