"""The adapter for PyG's `Data` and `HeteroData`, and batches of either.

PyG keeps ids in `n_id` and `e_id`, and a sampler's other fields beside the features. In our graphs
those fields are `attrs`; where PyG has one per type, the attribute is a dict by type.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import torch
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.storage import BaseStorage

from graphfeed.errors import GraphError, SampleError
from graphfeed.graph.edges import Edges, edge_lists, node_counts
from graphfeed.graph.frames import ColumnMap, Frame
from graphfeed.graph.graph import Graph
from graphfeed.graph.marks import LazyFeature, PlacedMark, is_mark
from graphfeed.graph.names import ETYPE, NID, NTYPE, SAMPLER_FIELDS, EdgeType, is_etype, of_type
from graphfeed.graph.structure import Frames, Structure, map_tensors
from graphfeed.interop import adapter, pyg_batch
from graphfeed.interop.adapter import Adapter, Collate, Keep, Move, Table, holds_pairs, keep_all

PygGraph: TypeAlias = Data | HeteroData
_ID_NAMES = {"node": "n_id", "edge": "e_id"}
_STRUCTURE = ("edge_index", "num_nodes", "n_id", "e_id")


class _PygTable(Table):
    """A `Data` has one store for nodes and edges alike, so its tables sort out their marks."""

    __slots__ = ()
    ID_HOMES = _ID_NAMES
    columns: BaseStorage

    def marks(self) -> list[tuple[str, LazyFeature]]:
        marks = super().marks()
        if marks and self.type in (NTYPE, ETYPE) and self.columns._key is None:
            return [(name, m) for name, m in marks if getattr(m, "kind", None) == self.kind]
        return marks

    def put(self, name: str, rows: torch.Tensor) -> None:
        super().put(name, rows)
        if isinstance(batch := self.columns._parent(), Batch):
            pyg_batch.add_column(batch, self.columns, self.kind, name)

    def put_mark(self, name: str, any_type: bool) -> None:
        if getattr(self.columns.get(name), "kind", self.kind) != self.kind:
            raise GraphError(
                f"{name!r} cannot be both a node and an edge feature of a PyG Data, "
                "which has one attribute of each name"
            )
        super().put_mark(name, any_type)


def _stores(data: PygGraph) -> tuple[dict[str, BaseStorage], dict[EdgeType, BaseStorage]]:
    if isinstance(data, HeteroData):
        return dict(data.node_items()), dict(data.edge_items())
    return {NTYPE: data._store}, {ETYPE: data._store}


class PygAdapter(Adapter):
    format = "pyg"

    def is_block(self, graph: PygGraph) -> bool:
        return False

    def copy(self, graph: PygGraph) -> PygGraph:
        duplicate = copy.copy(graph)
        if isinstance(graph, Batch):
            pyg_batch.own_slices(duplicate)
        return duplicate

    def attrs(self, graph: PygGraph) -> ColumnMap:
        store: ColumnMap = graph.stores[0]
        return store

    def is_sampled(self, graph: PygGraph) -> bool:
        return any(not adapter.HOP_FIELDS.isdisjoint(store.keys()) for store in graph.stores)

    def tables(self, graph: PygGraph) -> list[Table]:
        nodes, edges = _stores(graph)
        tables: list[Table] = []
        for ntype, store in nodes.items():
            ids = adapter.id_column(store, "n_id")
            rows = store.num_nodes if ids is None or "num_nodes" in store else len(ids)
            tables.append(_PygTable("node", ntype, int(rows or 0), store, ids))
        for etype, store in edges.items():
            ids = adapter.id_column(store, "e_id")
            if "edge_index" in store:
                tables.append(_PygTable("edge", etype, store.edge_index.shape[-1], store, ids))
            elif ids is not None:
                tables.append(_PygTable("edge", etype, len(ids), store, ids))
        return tables

    def seed_tables(self, graph: PygGraph, kind: str) -> list[Table] | None:
        if kind == "edge":
            return [
                _PygTable("edge", etype, len(store.input_id), store, adapter.pair_ids(store))
                for etype, store in _stores(graph)[1].items()
                if holds_pairs(store) or ("input_id" in store and isinstance(graph, HeteroData))
            ]
        tables = [table for table in self.tables(graph) if table.part == "node"]
        counts = [_seed_count(table.columns) for table in tables]
        if all(count is None for count in counts):
            return None
        for table, count in zip(tables, counts, strict=True):
            table.rows = count or 0
            table.ids = None if table.ids is None else table.ids[: table.rows]
        return tables

    def to_native(self, graph: PygGraph, keep: Keep = keep_all) -> Structure:
        tables = self.tables(graph)
        frames: Frames = {"node": {}, "edge": {}}
        for table in tables:
            frame = frames[table.part][table.type] = Frame(table.rows)
            if table.ids is not None and keep(table, NID):
                frame[NID] = table.ids
        native = Graph.unchecked(_adjacency(graph, frames), frames)
        for store in graph.stores:
            own = [table for table in tables if table.columns is store]
            for name, value in store.items():
                if name in _STRUCTURE or (name in ("batch", "ptr") and isinstance(graph, Batch)):
                    continue
                owner = _owner(own, store, name, value)
                if owner is not None and not keep(owner, name):
                    continue
                if owner is not None and _is_column(value, owner):
                    frames[owner.part][owner.type].columns[name] = value
                elif store._key is None:
                    native.attrs[name] = value
                else:
                    native.attrs.setdefault(name, {})[store._key] = value
        if isinstance(graph, Batch):
            native.batch_counts = pyg_batch.counts(graph, native)
        return native

    def from_native(self, graph: Structure) -> PygGraph:
        if graph.is_block:
            raise SampleError(adapter.NO_PYG_BLOCKS)
        typed = graph.ntypes != [NTYPE] or any(etype != ETYPE for etype in graph.adjacency)
        kind = HeteroData if typed else Data
        data = Batch(_base_cls=kind) if graph.batch_counts else kind()
        for part, frames in graph.frames.items():
            for type_, frame in frames.items():
                store = data[type_] if typed else data._store
                if part == "node":
                    store.num_nodes = frame.rows
                else:
                    store.edge_index = graph.adjacency[type_].index
                for name, value in frame.columns.items():
                    if is_mark(value):
                        any_type = getattr(value, "any_type", False)
                        value = PlacedMark(value.name, value.id_, part, any_type)
                    _set_once(store, _ID_NAMES[part] if name == NID else name, value)
        for name, value in graph.attrs.items():
            if typed and _is_by_type(value, graph):
                for type_, item in value.items():
                    _set_once(data[type_], name, item)
            else:
                _set_once(data.stores[0], name, value)
        if graph.batch_counts:
            pyg_batch.restore(data, graph)
        return data

    def batch(self, graphs: Sequence[PygGraph], collate: Collate) -> PygGraph:
        return pyg_batch.collate(graphs)

    def move(self, graph: PygGraph, device: torch.device, move: Move) -> PygGraph:
        for store in graph.stores:
            for name, value in list(store.items()):
                # A sparse matrix or a TensorFrame is no tensor, but moves like one.
                movable = not isinstance(value, torch.Tensor) and hasattr(value, "to")
                store[name] = value.to(device) if movable else map_tensors(value, move)
        return graph

    def record_stream(self, graph: PygGraph, stream: torch.Stream) -> None:
        for store in graph.stores:
            map_tensors(list(store.values()), lambda tensor: tensor.record_stream(stream))


def _seed_count(store: BaseStorage) -> int | None:
    if "batch_size" in store:
        return int(store["batch_size"])
    hops = store.get("num_sampled_nodes")
    return int(hops[0]) if hops is not None and len(hops) else None


def _adjacency(data: PygGraph, frames: Frames) -> dict[EdgeType, Edges]:
    adjacency = {}
    for etype, store in _stores(data)[1].items():
        if "adj_t" in store or "adj" in store:
            raise SampleError(
                f"the edges{of_type(etype)} are a sparse matrix; graphfeed needs an edge_index"
            )
        if "edge_index" in store:
            adjacency[etype] = Edges(store.edge_index.as_subclass(torch.Tensor))
        elif etype in frames["edge"]:
            raise SampleError(f"the edges{of_type(etype)} have an e_id but no edge_index")
    counts = {ntype: frame.rows for ntype, frame in frames["node"].items()}
    lists = edge_lists({etype: edges.index for etype, edges in adjacency.items()})
    node_counts(counts, lists, (0, 1), "the graph")  # PyG itself never checks its indices
    return adjacency


def _owner(tables: list[Table], store: BaseStorage, name: str, value: object) -> Table | None:
    """The table whose rows the attribute describes, or None for one of the whole graph."""
    for table in tables:
        if is_mark(value):
            mine = any(name == marked for marked, _ in table.marks())
        elif name == "y" and _labels_the_graph(store, value):
            mine = False
        elif name in SAMPLER_FIELDS:
            mine = name == "batch" and table.part == "node"
        else:
            mine = store.is_node_attr(name) if table.part == "node" else store.is_edge_attr(name)
        if mine:
            return table
    return None


def _labels_the_graph(store: BaseStorage, y: object) -> bool:
    """PyG goes by shape alone, so it takes the label of a graph of one node for that node's."""
    whole = store._key is None and adapter.HOP_FIELDS.isdisjoint(store.keys())
    return whole and getattr(y, "shape", ())[:1] == (1,)


def _is_column(value: object, table: Table) -> bool:
    return is_mark(value) or (isinstance(value, torch.Tensor) and value.shape[:1] == (table.rows,))


def _is_by_type(value: object, graph: Structure) -> bool:
    keys = value.keys() if isinstance(value, Mapping) else ()
    return bool(keys) and all(key in graph.frames["node"] or is_etype(key) for key in keys)


def _set_once(store: BaseStorage, name: str, value: object) -> None:
    if name in store:
        raise SampleError(
            f"a PyG Data has one attribute of each name, but the graph has two named {name!r}"
        )
    store[name] = value


ADAPTER = PygAdapter()
