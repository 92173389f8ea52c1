"""The edges of one type, and the checks that users' edge lists pass on the way in."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import torch

from graphfeed._runtime.kernel import kernel
from graphfeed._runtime.pool import empty_tensor
from graphfeed._util.aliases import Array, Ids
from graphfeed._util.arguments import whole_number
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError
from graphfeed.graph.ids import as_id_vector, check_range
from graphfeed.graph.names import ETYPE, NTYPE, ByType, EdgeType, check_etype, of_type

#: Edges as users give them: `(sources, destinations)`, or an array of shape `(2, E)`.
EdgeList: TypeAlias = Sequence[Ids] | Array | torch.Tensor
EdgeLists = dict[EdgeType, tuple[Array, Array]]


class Edges(NamedTuple):
    index: torch.Tensor  # type: ignore[assignment]  # 2 x E: sources, then destinations
    #: Where each destination's edges start. Present only if known and the edges are in that order.
    indptr: torch.Tensor | None = None

    def csc(self, num_dst: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        src, dst = self.index
        if self.indptr is not None:
            return self.indptr, src, _positions(src)
        indptr = src.new_zeros(num_dst + 1)
        indptr[1:] = torch.bincount(dst, minlength=num_dst).cumsum(0)
        order = torch.argsort(dst, stable=True)
        return indptr, src[order], order.to(src.dtype)


@kernel
def _count_up(out: Array) -> None:
    for i in range(len(out)):
        out[i] = i


def _positions(like: torch.Tensor) -> torch.Tensor:
    if not like.is_cpu:
        return torch.arange(len(like), dtype=like.dtype, device=like.device)
    positions = empty_tensor(like.shape, like.dtype)
    _count_up(positions.numpy())
    return positions


def checked_ends(ends: EdgeList, what: str, error: type[Exception], n: str) -> tuple[Array, Array]:
    """`(src, dst)` or a 2 x E array, as two equally long vectors. Messages call the length `n`."""
    if not hasattr(ends, "__len__") or len(ends) != 2:
        raise error(f"{what} must be (sources, destinations) or an array of shape (2, {n})")
    src = as_id_vector(ends[0], f"the sources of {what}")
    dst = as_id_vector(ends[1], f"the destinations of {what}")
    if len(src) != len(dst):
        raise error(f"{what} have {len(src):,} sources but {len(dst):,} destinations")
    return src, dst


def edge_lists(edges: ByType[EdgeList]) -> EdgeLists:
    """`(src, dst)`, a 2 x E array, or a dict of either by edge type, as arrays by edge type."""
    lists = {}
    for key, ends in edges.items() if isinstance(edges, Mapping) else [(ETYPE, edges)]:
        etype = check_etype(key)
        lists[etype] = checked_ends(ends, f"the edges{of_type(etype)}", GraphError, "E")
    return lists


def node_counts(
    given: object, lists: EdgeLists, ends: tuple[int, ...], name: str
) -> dict[str, int]:
    """Node counts by type, checked against `ends` (0: sources, 1: destinations) of the edges.

    `given` is a count, a dict of counts by type, or None for the largest id plus one.
    """
    uses = [
        (etype[2 * end], pair[end], etype, end) for etype, pair in lists.items() for end in ends
    ]
    counts = dict.fromkeys((use[0] for use in uses), 0)
    if given is None:
        for ntype, ids, _, _ in uses:
            counts[ntype] = max(counts[ntype], int(ids.max(initial=-1)) + 1)
    elif isinstance(given, Mapping):
        if missing := [ntype for ntype in counts if ntype not in given]:
            raise GraphError(f"{name} has no count for the node type {listing(missing)}")
        if not all(isinstance(ntype, str) for ntype in given):
            raise GraphError(f"node types are strings, but {name} has {listing(given)}")
        counts = {ntype: whole_number(count, name) for ntype, count in given.items()}
    elif len(counts) > 1:
        raise GraphError(f"{name} must be a dict by type, since the graph has {listing(counts)}")
    else:
        counts = {next(iter(counts), NTYPE): whole_number(given, name)}
    for ntype, ids, etype, end in uses:
        what = f"the {('sources', 'destinations')[end]} of the edges{of_type(etype)}"
        check_range(ids, counts[ntype], what)
    return counts


def stack_edges(lists: EdgeLists) -> dict[EdgeType, Edges]:
    """One index per type. A graph has one id type: int32 if all its edges came that way."""
    narrow = all(ids.dtype == np.int32 for pair in lists.values() for ids in pair)
    return {
        etype: Edges(torch.from_numpy(np.array(pair, np.int32 if narrow else np.int64)))
        for etype, pair in lists.items()
    }
