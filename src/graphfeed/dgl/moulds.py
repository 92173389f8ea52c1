"""Makes DGL's graphs from sampled arrays, without what its constructors work out each time."""

from collections.abc import Sequence
from typing import Any

import dgl
import numpy as np
import torch
from dgl import graph_index, heterograph_index
from dgl._api_internal import _List
from dgl._ffi.object_generic import convert_to_object
from dgl.frame import Column, Frame, Scheme
from dgl.heterograph import DGLBlock
from dgl.ndarray import from_dlpack
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from graphfeed._util.aliases import Array
from graphfeed.dgl.topologies import directed
from graphfeed.graph.names import NID
from graphfeed.interop.dgl import frame_like
from graphfeed.topology.queries import NONE

_FORMATS = convert_to_object(["coo", "csr", "csc"])
_from_coo = heterograph_index._CAPI_DGLHeteroCreateUnitGraphFromCOO
_from_csr = heterograph_index._CAPI_DGLHeteroCreateUnitGraphFromCSR

#: One edge type: sources and destinations, and where each destination's edges start, if in order.
Adjacency = tuple[Array | tuple[Array, Array], Array | None]


def bare(graph: dgl.DGLGraph) -> dgl.DGLGraph:
    """The same structure without columns."""
    return dgl.DGLGraph(graph._graph, graph.ntypes, graph.etypes)


class Mould:
    """The types of one kind of graph in a batch, and the columns that it inherits from `parent`.

    `blank` is such a graph without rows. Marks that are set on it go to every graph made.
    """

    def __init__(self, parent: dgl.DGLGraph, block: bool, outward: bool = False) -> None:
        ntypes, etypes = parent.ntypes, [directed(t, outward) for t in parent.canonical_etypes]
        self.idtype = parent.idtype
        self._scheme = Scheme((), self.idtype)
        self._node_parents = parent._node_frames * (1 + block)
        self._edge_parents = parent._edge_frames
        self._ends = [
            (ntypes.index(src), ntypes.index(dst) + block * len(ntypes)) for src, _, dst in etypes
        ]
        count = len(self._node_parents)
        self._meta = graph_index.from_coo(count, *map(list, zip(*self._ends, strict=True)), True)
        self._isolated = len({end for ends in self._ends for end in ends}) < count
        index = self._index([0] * count, [((NONE, NONE), None)] * len(etypes))
        kind, names = (DGLBlock, (ntypes, ntypes)) if block else (dgl.DGLGraph, ntypes)
        self.blank = kind(index, names, parent.etypes)

    def tensor(self, ids: Array) -> torch.Tensor:
        """In the graph's id type."""
        return torch.from_numpy(ids.astype(np.int32) if self.idtype is torch.int32 else ids)

    def make(
        self,
        nodes: Sequence[torch.Tensor],
        adjacency: Sequence[Adjacency],
        edges: Sequence[torch.Tensor] | None,
    ) -> dgl.DGLGraph:
        """From each type's ids, in DGL's order of types. Negative pairs have no `edges`."""
        blank = self.blank
        graph = object.__new__(type(blank))
        graph.__dict__.update(blank.__dict__)
        graph._graph = self._index([ids.shape[0] for ids in nodes], adjacency)
        graph._node_frames = list(map(self._frame, self._node_parents, blank._node_frames, nodes))
        if edges is None:
            graph._edge_frames = [Frame(None, len(pairs[0])) for pairs, _ in adjacency]
        else:
            frames = map(self._frame, self._edge_parents, blank._edge_frames, edges)
            graph._edge_frames = list(frames)
        return graph

    def _frame(self, parent: Frame, marks: Frame, ids: torch.Tensor) -> Frame:
        """Its rows of `parent` are gathered when they are first read, as in DGL."""
        columns = {name: column.subcolumn(ids) for name, column in parent._columns.items()}
        columns[NID] = Column(ids, self._scheme)
        return frame_like(parent, columns | marks._columns, ids.shape[0])

    def _array(self, ids: Array) -> Any:
        return from_dlpack(to_dlpack(self.tensor(ids)))

    def _index(self, counts: list[int], adjacency: Sequence[Adjacency]) -> Any:
        relations, array = [], self._array
        for (src, dst), (pairs, offsets) in zip(self._ends, adjacency, strict=True):
            sizes, sources = (1 + (src != dst), counts[src], counts[dst]), pairs[0]
            if offsets is None or not len(sources):
                made = _from_coo(*sizes, array(sources), array(pairs[1]), _FORMATS, False, False)
            else:
                # DGL lets the edges' positions be left out, but then fails in some backward passes.
                parts = array(offsets), array(sources), array(np.arange(len(sources)))
                made = _from_csr(*sizes, *parts, _FORMATS, True)
            relations.append(made)
        given = dgl.utils.toindex(counts, "int64") if self._isolated else None
        return heterograph_index.create_heterograph_from_relations(
            self._meta, _List(*relations), given
        )
