"""Edge lists from sparse adjacency matrices, whose rows are sources."""

from collections.abc import Mapping
from typing import Any

import torch

from graphfeed.errors import GraphError
from graphfeed.features.sparse_rows import is_sparse
from graphfeed.graph.edges import EdgeList
from graphfeed.graph.names import ETYPE, EdgeType, check_etype, of_type


def without_matrices(edges: Any, num_nodes: object) -> tuple[Any, object]:
    """The edges as lists, and the node counts, which the matrices give unless the user did."""
    given = edges if isinstance(edges, Mapping) else {ETYPE: edges}
    if not any(map(is_sparse, given.values())):
        return edges, num_nodes
    lists: dict[EdgeType, EdgeList] = {}
    counts: dict[str, int] = {}
    for name, each in given.items():
        lists[etype := check_etype(name)] = each
        if not is_sparse(each):
            continue
        if hasattr(each, "to_torch_sparse_coo_tensor"):
            each = each.to_torch_sparse_coo_tensor()
        what = f"the matrix{of_type(etype)} has shape {tuple(each.shape)}"
        if len(each.shape) != 2:
            raise GraphError(f"{what}, but needs a row and a column for each node")
        for ntype, count in zip(etype[::2], map(int, each.shape), strict=True):
            if counts.setdefault(ntype, count) != count:
                raise GraphError(
                    f"{what}, which gives both {counts[ntype]:,} and {count:,} nodes"
                    f"{of_type(ntype)}. If its rows and columns are two kinds of nodes, pass "
                    "{(source type, relation, destination type): matrix}."
                )
        lists[etype] = _entries(each)
    if num_nodes is None and (others := {t for e in lists for t in e[::2]} - counts.keys()):
        raise GraphError(f"no matrix counts the nodes{of_type(min(others))}. Pass num_nodes=.")
    return lists, counts if num_nodes is None else num_nodes


def _entries(matrix: Any) -> EdgeList:
    """In the order in which the matrix stores them, which is that of its values."""
    if not isinstance(matrix, torch.Tensor):
        entries = matrix.tocoo()
        return entries.row, entries.col
    if matrix.layout == torch.sparse_csc:
        return _entries(matrix.t())[::-1]
    rows, columns = matrix.to_sparse(layout=torch.sparse_coo)._indices()
    return rows, columns
