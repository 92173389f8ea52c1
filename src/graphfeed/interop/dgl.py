"""The adapter for `DGLGraph`, blocks included.

It works on DGL's frames and graph index directly. The public constructors scan and copy every
array, and the public accessors read inherited columns, which are exactly what we must not touch.
The tests run it against DGL 1.1 and 2.3.
"""

import copy
import warnings
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import dgl
import numpy as np
import torch
from dgl import graph_index, heterograph_index
from dgl._api_internal import _List
from dgl.frame import Column
from dgl.frame import Frame as DglFrame
from dgl.heterograph import DGLBlock

from graphfeed._util.aliases import Ids
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError, GraphfeedWarning
from graphfeed.graph.block import Block
from graphfeed.graph.edges import Edges
from graphfeed.graph.frames import Column as AnyColumn
from graphfeed.graph.frames import ColumnMap, Frame
from graphfeed.graph.graph import Graph
from graphfeed.graph.marks import PlacedMark, is_mark
from graphfeed.graph.names import NID, AnyType, EdgeType, Part
from graphfeed.graph.structure import Frames, Structure, end_counts
from graphfeed.interop.adapter import Adapter, Collate, Keep, Move, Table, keep_all
from graphfeed.interop.merge import columns_by_name, field_of, merge_column, other_types

#: For each type, how many rows each graph of a batch has.
_Counts = Iterable[tuple[AnyType, torch.Tensor]]
_ALL_FORMATS = ["coo", "csr", "csc"]
_COPIED = "_graphfeed_copied"
_COUNTS_ARE_INT64 = dgl.__version__.startswith(("0.", "1."))  # later, they have the graph's id type


class DglMark(dgl.LazyFeature):  # type: ignore[misc]
    """A `PlacedMark` for DGL's frames, which reject a mark of any other class."""

    __slots__ = ("any_type",)

    def __init__(self, name: str | None, id_: Ids | int | None, any_type: bool) -> None:
        super().__init__(name, id_)
        self.any_type = any_type


class _DglTable(Table):
    __slots__ = ()

    def put_mark(self, name: str, any_type: bool) -> None:
        self.columns[name] = DglMark(name, None, any_type)

    def put(self, name: str, rows: torch.Tensor) -> None:
        self.columns[name] = Column(rows)


class DglAdapter(Adapter):
    format = "dgl"

    def copy(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        duplicate = copy.copy(graph)
        duplicate._node_frames = list(map(_cloned, graph._node_frames))
        duplicate._edge_frames = list(map(_cloned, graph._edge_frames))
        if "attrs" in vars(graph):
            duplicate.attrs = copy.copy(graph.attrs)
        return duplicate

    def attrs(self, graph: dgl.DGLGraph) -> ColumnMap:
        attrs = vars(graph).get("attrs")
        return attrs if isinstance(attrs, dict) else {}

    def set_attr(self, graph: dgl.DGLGraph, name: str, value: object) -> None:
        graph.attrs = {**self.attrs(graph), name: value}

    def tables(self, graph: dgl.DGLGraph) -> list[Table]:
        homes: list[tuple[Part, Any, Any]]
        nodes = graph._node_frames
        if graph.is_block:
            homes = [("src", ntype, nodes[i]) for ntype, i in graph._srctypes_invmap.items()]
            homes += [("dst", ntype, nodes[i]) for ntype, i in graph._dsttypes_invmap.items()]
        else:
            homes = [("node", *pair) for pair in zip(graph.ntypes, nodes, strict=True)]
        edges = zip(graph.canonical_etypes, graph._edge_frames, strict=True)
        homes += [("edge", *pair) for pair in edges]
        tables: list[Table] = []
        for part, type_, frame in homes:
            column = frame._columns.get(NID)
            ids = column.data if isinstance(column, Column) else None
            tables.append(_DglTable(part, type_, frame.num_rows, frame._columns, ids))
        return tables

    def to_native(self, graph: dgl.DGLGraph, keep: Keep = keep_all) -> Structure:
        kind = Block if graph.is_block else Graph
        frames: Frames = {part: {} for part in kind.ends}
        frames["edge"] = {}
        for table in self.tables(graph):
            columns = {n: _native(table, c) for n, c in table.columns.items() if keep(table, n)}
            frames[table.part][table.type] = Frame(table.rows, columns)
        adjacency = {
            etype: Edges(torch.stack(graph.edges(etype=etype))) for etype in graph.canonical_etypes
        }
        native = kind.unchecked(adjacency, frames)
        if graph.is_block and graph.idtype == torch.int32:
            _check_sources(native)
        native.attrs = dict(self.attrs(graph))
        # Asking an unbatched graph for its counts fills them in too, so one count says nothing.
        if not graph.is_block and graph._batch_num_nodes is not None and graph.batch_size != 1:
            native.batch_counts = {
                "node": {ntype: graph.batch_num_nodes(ntype) for ntype in frames["node"]},
                "edge": {etype: graph.batch_num_edges(etype) for etype in frames["edge"]},
            }
        return native

    def from_native(self, graph: Structure) -> dgl.DGLGraph:
        if not graph.adjacency:  # DGL has no graph without an edge type
            ntype = graph.ntypes[0]
            none = (ntype, "_E", ntype)
            graph = copy.copy(graph)
            graph.adjacency = {none: Edges(torch.empty((2, 0), dtype=torch.int64))}
            graph.frames["edge"] = {none: Frame(0)}
        # DGL numbers types in sorted order, and a block's destination types after its sources.
        nodes = tuple((p, t) for p in dict.fromkeys(graph.ends) for t in sorted(graph.frames[p]))
        etypes = tuple(sorted(graph.adjacency))
        node_frames = [graph.frames[part][ntype] for part, ntype in nodes]
        index = heterograph_index.create_heterograph_from_relations(
            _metagraph(nodes, etypes, graph.ends),
            [_relation(graph, etype) for etype in etypes],
            dgl.utils.toindex([frame.rows for frame in node_frames], "int64"),
        )
        names = [sorted(graph.frames[part]) for part in graph.ends]
        result = (DGLBlock if graph.is_block else dgl.DGLGraph)(
            index,
            tuple(names) if graph.is_block else names[0],
            [etype[1] for etype in etypes],
            [_frame(frame) for frame in node_frames],
            [_frame(graph.frames["edge"][etype]) for etype in etypes],
        )
        if counts := graph.batch_counts:
            _set_counts(result, counts["node"].items(), counts["edge"].items())
        if graph.attrs:
            result.attrs = dict(graph.attrs)
        return result

    def batch(self, graphs: Sequence[dgl.DGLGraph], collate: Collate) -> dgl.DGLGraph:
        first = graphs[0]
        types = (first._ntypes, first._canonical_etypes)
        for name, own in zip(("_ntypes", "_canonical_etypes"), types, strict=True):
            if field_of(graphs, name).count(own) != len(graphs):
                raise other_types(graphs)
        # The union checks that the graphs agree in id type and device.
        indices = _List(*field_of(graphs, "_graph"))  # or DGL converts them one by one, in Python
        index = heterograph_index.disjoint_union(first._graph.metagraph, indices)
        nodes = list(map(_merge, zip(*field_of(graphs, "_node_frames"), strict=True)))
        edges = list(map(_merge, zip(*field_of(graphs, "_edge_frames"), strict=True)))
        batch = dgl.DGLGraph(
            index, first._ntypes, first._etypes, [f for f, _ in nodes], [f for f, _ in edges]
        )
        if any(field_of(graphs, "_batch_num_nodes")) and any(g.batch_size != 1 for g in graphs):
            node_counts = [torch.cat([g.batch_num_nodes(t) for g in graphs]) for t in types[0]]
            edge_counts = [torch.cat([g.batch_num_edges(t) for g in graphs]) for t in types[1]]
        else:
            node_counts = [torch.from_numpy(np.array(rows)) for _, rows in nodes]
            edge_counts = [torch.from_numpy(np.array(rows)) for _, rows in edges]
        _set_counts(
            batch, zip(types[0], node_counts, strict=True), zip(types[1], edge_counts, strict=True)
        )
        if self.attrs(first):
            batch.attrs = collate([self.attrs(graph) for graph in graphs])
        elif names := {name for g in graphs if "attrs" in g.__dict__ for name in self.attrs(g)}:
            warnings.warn(
                f"only some of the graphs in a batch have the attrs {listing(sorted(names))}, so "
                "those are left out. Give them to every graph, or name them in exclude_keys=.",
                GraphfeedWarning,
                stacklevel=1,
            )
        return batch

    def move(self, graph: dgl.DGLGraph, device: torch.device, move: Move) -> dgl.DGLGraph:
        for frame in (*graph._node_frames, *graph._edge_frames):
            for column in frame._columns.values():
                # An inherited column stays lazy, as in DGL's loader. From a worker, it has no rows.
                if column.index is None and column.storage is not None:
                    column.data = move(column.data)
        if attrs := self.attrs(graph):
            graph.attrs = move(attrs)
        moved = graph.to(device)
        if moved is not graph:
            setattr(moved._graph, _COPIED, True)
        return moved

    def record_stream(self, graph: dgl.DGLGraph, stream: torch.Stream) -> object:
        # DGL can record only through its tensor adapter, and only arrays that start an allocation.
        # Those of a graph that was made on the GPU may be views.
        index = graph._graph
        if graph.device.type == "cuda" and self.follows_streams() and _COPIED in vars(index):
            index.record_stream(stream)
            return None
        return index

    def follows_streams(self) -> bool:
        """DGL's adapter loads only beside the releases of PyTorch that it was built for."""
        return bool(dgl._ffi.base.is_tensor_adaptor_enabled())


def frame_like(parent: DglFrame, columns: dict[str, Any], rows: int) -> DglFrame:
    """A frame of just these columns. DGL's constructor would clone and measure each."""
    frame = DglFrame(None, rows)
    frame._columns, frame._initializers = columns, parent._initializers
    frame._default_initializer = parent._default_initializer
    return frame


def _cloned(frame: DglFrame) -> DglFrame:
    columns = {n: c.clone() if isinstance(c, Column) else c for n, c in frame._columns.items()}
    return frame_like(frame, columns, frame._num_rows)


def _check_sources(block: Structure) -> None:
    for etype, edges in block.adjacency.items():
        if bool((edges.index[0] >= end_counts(block, etype)[0]).any()):
            raise GraphError(
                "a block has edges from nodes that it does not have. DGL's NeighborSampler makes "
                "such blocks from int32 graphs; pass it fused=False, or sample graph.long()."
            )


def _set_counts(graph: dgl.DGLGraph, nodes: _Counts, edges: _Counts) -> None:
    device, dtype = graph.device, torch.int64 if _COUNTS_ARE_INT64 else graph.idtype
    graph._batch_num_nodes = {type_: counts.to(device, dtype) for type_, counts in nodes}
    graph._batch_num_edges = {type_: counts.to(device, dtype) for type_, counts in edges}


def _merge(frames: Sequence[DglFrame]) -> tuple[DglFrame, list[int]]:
    rows = field_of(frames, "_num_rows")
    columns = columns_by_name(field_of(frames, "_columns"), rows)
    merged = {name: merge_column(name, field_of(each, "data")) for name, each in columns.items()}
    return _frame(Frame(sum(rows), merged)), rows


def _native(table: Table, column: Column) -> AnyColumn:
    if is_mark(column):
        return PlacedMark(column.name, column.id_, table.kind, getattr(column, "any_type", False))
    return column.clone().data  # reading a lazy column changes it, so read a copy


def _frame(frame: Frame) -> DglFrame:
    columns = {
        name: DglMark(v.name, v.id_, getattr(v, "any_type", False)) if is_mark(v) else v
        for name, v in frame.columns.items()
    }
    return DglFrame(columns, frame.rows)


@lru_cache(maxsize=256)
def _metagraph(
    nodes: tuple[tuple[Part, str], ...], etypes: tuple[EdgeType, ...], ends: tuple[Part, Part]
) -> graph_index.GraphIndex:
    numbers = {node: number for number, node in enumerate(nodes)}
    src = [numbers[ends[0], etype[0]] for etype in etypes]
    dst = [numbers[ends[1], etype[2]] for etype in etypes]
    return graph_index.from_coo(len(nodes), src, dst, True)


def _relation(graph: Structure, etype: EdgeType) -> heterograph_index.HeteroGraphIndex:
    """One edge type. Message passing wants CSC, so edges already in that order are given as it."""
    edges = graph.adjacency[etype]
    src, dst = edges.index.unbind()
    sizes = (2 if graph.is_block or etype[0] != etype[2] else 1, *end_counts(graph, etype))
    if edges.indptr is None or not len(src):
        return heterograph_index.create_unitgraph_from_coo(*sizes, src, dst, _ALL_FORMATS)
    # DGL lets the edge positions be left out, but then fails in some backward passes.
    return heterograph_index.create_unitgraph_from_csr(
        *sizes, *edges.csc(sizes[2]), _ALL_FORMATS, transpose=True
    )


ADAPTER = DglAdapter()
