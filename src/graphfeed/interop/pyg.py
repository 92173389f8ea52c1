"""The adapter for PyG's `Data`, `HeteroData` and `TemporalData`, and batches of them."""

import copy
from collections.abc import Sequence

import torch
from torch_geometric.data import Batch, HeteroData
from torch_geometric.data.storage import BaseStorage

from graphfeed._util.messages import warn_caller
from graphfeed.errors import GraphError
from graphfeed.graph.frames import Column, ColumnMap
from graphfeed.graph.marks import LazyFeature
from graphfeed.graph.names import ETYPE, NTYPE, AnyType
from graphfeed.graph.structure import Structure
from graphfeed.interop import (
    adapter,
    pyg_batch,
    pyg_collate,
    pyg_from_native,
    pyg_matrix,
    pyg_stores,
    pyg_to_native,
)
from graphfeed.interop.adapter import Adapter, Collate, Keep, Move, Table, holds_pairs, keep_all
from graphfeed.interop.pyg_stores import PygGraph, typed_stores

# The private attributes of a store that are PyG's bookkeeping or ours, or that a conversion takes.
_NOT_THE_USERS = frozenset(
    {"_mapping", "_parent", "_key", "_cached_attr", "_edge_attrs", "_tensor_attr_cls"}
    | {"_edge_attr_cls", "_num_nodes", "_num_graphs", "_slice_dict", "_inc_dict"}
    | {pyg_stores.LEVELS, pyg_batch.FOLLOWED, pyg_to_native.ORIGINAL_EDGES}
)
#: The names that PyG gives to nodes' attributes.
_NODE_NAMES = ("x", "y", "pos", "time", "batch", "n_id")


class _PygTable(Table):
    """A `Data` has one store for nodes and edges alike, so its tables sort out their marks."""

    __slots__ = ()
    ID_HOMES = pyg_from_native.ID_NAMES
    columns: BaseStorage

    def marks(self) -> list[tuple[str, LazyFeature]]:
        marks = super().marks()
        if marks and self.type in (NTYPE, ETYPE) and self.columns._key is None:
            return [(name, m) for name, m in marks if getattr(m, "kind", None) == self.kind]
        return marks

    def put(self, name: str, rows: torch.Tensor) -> None:
        super().put(name, rows)
        data = self.columns._parent()
        pyg_stores.note_level(data, self.columns, name, self.kind)
        if isinstance(data, Batch):
            pyg_batch.add_column(data, self.columns, self.kind, name)

    def put_mark(self, name: str, any_type: bool) -> None:
        if getattr(self.columns.get(name), "kind", self.kind) != self.kind:
            raise GraphError(
                f"{name!r} cannot be both a node and an edge feature of a PyG Data, "
                "which has one attribute of each name"
            )
        super().put_mark(name, any_type)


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
        store: ColumnMap = pyg_stores.store_at(graph, None)
        return store

    def field(self, graph: PygGraph, name: str) -> dict[AnyType | None, Column]:
        return {store._key: store[name] for store in graph.stores if name in store._mapping}

    def set_field(self, graph: PygGraph, name: str, type_: AnyType | None, value: Column) -> None:
        pyg_stores.store_at(graph, type_)[name] = value

    def is_sampled(self, graph: PygGraph) -> bool:
        return any(not adapter.HOP_FIELDS.isdisjoint(store.keys()) for store in graph.stores)

    def tables(self, graph: PygGraph) -> list[Table]:
        nodes, edges = typed_stores(graph)
        tables: list[Table] = []
        for ntype, store in nodes.items():
            rows = pyg_stores.count_nodes(graph, store)
            tables.append(_PygTable("node", ntype, rows or 0, store, pyg_stores.node_ids(store)))
        for etype, store in edges.items():
            if (rows := pyg_stores.count_edges(graph, store)) is not None:
                ids = None if "e_sub_batch" in store else adapter.id_column(store, "e_id")
                tables.append(_PygTable("edge", etype, rows, store, ids))
        return tables

    def edge_data(self, graph: PygGraph, name: str) -> dict[AnyType, Column]:
        found, of_nodes = {}, False
        tables = self.tables(graph)
        for table in tables:
            store: BaseStorage = table.columns
            if name in store:
                sharing = tables if store._key is None else [table]
                rows: dict[str, int] = {each.part: each.rows for each in sharing}
                if pyg_stores.level_of(graph, store, name, rows) == "node":
                    of_nodes = True
                elif table.part == "edge":
                    found[table.type] = store[name]
            elif table.part == "edge" and (matrix := pyg_stores.matrix_name(store)):
                values = pyg_matrix.values_of(store[matrix])
                if name == pyg_to_native.weights_name(store, matrix) and values is not None:
                    found[table.type] = values
        if of_nodes and not found:
            tied = (
                len(tables) == 2
                and not isinstance(graph, HeteroData)
                and len({t.rows for t in tables}) == 1
            )
            advice = tied * (
                " With as many edges as nodes, PyG goes by the name: if it describes the edges, "
                f"call it {'edge_' + name!r}."
            )
            if not tied or name in _NODE_NAMES or "node" in name:
                raise GraphError(
                    f"{name!r} is an attribute of the nodes, and cannot be read by edge id.{advice}"
                )
            warn_caller(
                f"PyG takes {name!r} for the nodes', but edata= gives it to the edges.{advice}"
            )
            return {table.type: graph[name] for table in tables if table.part == "edge"}
        return found

    def extras(self, graph: PygGraph) -> set[str]:
        return {name for store in graph.stores for name in vars(store)} - _NOT_THE_USERS

    def seed_tables(self, graph: PygGraph, kind: str) -> list[Table] | None:
        if kind == "edge":
            return [
                _PygTable("edge", etype, len(store.input_id), store, adapter.pair_ids(store))
                for etype, store in typed_stores(graph)[1].items()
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
        return pyg_to_native.convert(graph, self.tables(graph), keep)

    def from_native(self, graph: Structure) -> PygGraph:
        return pyg_from_native.convert(graph)

    def batch(self, graphs: Sequence[PygGraph], collate: Collate) -> PygGraph:
        return pyg_collate.collate(graphs)

    def batch_by_keys(
        self,
        graphs: Sequence[PygGraph],
        collate: Collate,
        follow: Sequence[str],
        exclude: Sequence[str],
    ) -> PygGraph:
        return pyg_collate.collate(graphs, follow, exclude)

    def move(self, graph: PygGraph, device: torch.device, move: Move) -> PygGraph:
        for store in graph.stores:
            for name, value in list(store.items()):
                store[name] = move(value)
        return graph


def _seed_count(store: BaseStorage) -> int | None:
    if "batch_size" in store:
        return int(store["batch_size"])
    hops = store.get("num_sampled_nodes")
    return int(hops[0]) if hops is not None and len(hops) else None


ADAPTER = PygAdapter()
