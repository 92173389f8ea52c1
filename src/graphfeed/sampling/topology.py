"""The whole graph, in the form that samplers read."""

from typing import Any, NamedTuple

import numpy as np
import torch

from graphfeed.core.edges import edge_lists, node_counts
from graphfeed.core.errors import GraphError
from graphfeed.core.ids import Array
from graphfeed.core.names import AnyType, EdgeType, resolve_type
from graphfeed.sampling import kernels


class Csc(NamedTuple):
    """The edges of one type by destination: `indices` are their sources, `eids` their ids."""

    indptr: Array
    indices: Array
    eids: Array


class Topology:
    """A graph to sample from: structure only, with 32-bit indices where they fit.

    graph = gf.Topology.from_edges(src, dst, num_nodes=n)
    graph = gf.Topology.from_edges({("user", "likes", "post"): (users, posts)})
    """

    def __init__(self, relations: dict[EdgeType, Csc], counts: dict[str, int]) -> None:
        self.relations = relations
        self.counts = counts

    @classmethod
    def from_edges(cls, src: Any, dst: Any = None, num_nodes: Any = None) -> "Topology":
        """From two arrays of ids, or from a dict of such pairs by edge type.

        An edge's id is its position in the input. `num_nodes` is a count, or a dict of them by
        type; it defaults to the largest id plus one.
        """
        if isinstance(src, dict) and dst is not None:
            if num_nodes is not None:
                raise GraphError("a dict of edges takes the place of both src and dst")
            dst, num_nodes = None, dst
        lists = edge_lists(src if dst is None else (src, dst))
        counts = node_counts(num_nodes, lists, (0, 1), "num_nodes")
        relations = {}
        for etype, (sources, destinations) in lists.items():
            edge_type = _index_type(len(sources))
            indptr = np.zeros(counts[etype[2]] + 2, edge_type)
            indices = np.empty(len(sources), _index_type(counts[etype[0]]))
            eids = np.empty(len(sources), edge_type)
            kernels.sort_by_destination(sources, destinations, indptr, indices, eids)
            relations[etype] = Csc(indptr[:-1], indices, eids)
        return cls(relations, counts)

    @property
    def ntypes(self) -> list[str]:
        return list(self.counts)

    @property
    def canonical_etypes(self) -> list[EdgeType]:
        return list(self.relations)

    def num_nodes(self, ntype: str | None = None) -> int:
        if ntype is None:
            return sum(self.counts.values())
        return self.counts[resolve_type(ntype, self.counts, "node")]

    def num_edges(self, etype: AnyType | None = None) -> int:
        if etype is None:
            return sum(len(csc.indices) for csc in self.relations.values())
        return len(self._relation(etype).indices)

    def in_degrees(self, etype: AnyType | None = None) -> torch.Tensor:
        return torch.from_numpy(np.diff(self._relation(etype).indptr).astype(np.int64))

    def edges(self, etype: AnyType | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """`(src, dst)` in the order of the edge ids."""
        indptr, indices, eids = self._relation(etype)
        src, dst = np.empty(len(eids), np.int64), np.empty(len(eids), np.int64)
        src[eids] = indices
        dst[eids] = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
        return torch.from_numpy(src), torch.from_numpy(dst)

    def metadata(self) -> tuple[list[str], list[EdgeType]]:
        """The node types and the edge types, as PyG's `to_hetero` takes them."""
        return self.ntypes, self.canonical_etypes

    def _relation(self, etype: AnyType | None) -> Csc:
        return self.relations[resolve_type(etype, self.relations, "edge")]

    def __repr__(self) -> str:
        return f"Topology(num_nodes={self.num_nodes():,}, num_edges={self.num_edges():,})"


def _index_type(largest: int) -> np.dtype[Any]:
    return np.dtype(np.int32 if largest < 1 << 31 else np.int64)
