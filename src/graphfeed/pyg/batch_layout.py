"""What goes where in a batch. It is worked out once for a pass, so a batch only copies rows."""

import copy
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.storage import BaseStorage

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._util.aliases import Array
from graphfeed.graph.names import ETYPE, NTYPE, AnyType, EdgeType
from graphfeed.interop import pyg_matrix
from graphfeed.interop.pyg_stores import PygGraph, store_at, typed_stores
from graphfeed.interop.pyg_to_native import ORIGINAL_EDGES
from graphfeed.pyg.attribute_rows import Take, taker
from graphfeed.pyg.sampler_output import Output
from graphfeed.pyg.whole_graph import Source, is_remote, is_typed, matrices_of

_IDS = ("n_id", "e_id")
_NO_IDS, _NO_EDGES = torch.empty(0, dtype=torch.int64), torch.empty(2, 0, dtype=torch.int64)


class SeedField(NamedTuple):
    """An attribute that has this item of the sampler's metadata. With None it is left out."""

    type: AnyType
    name: str
    item: int | None


class _Matrix(NamedTuple):
    name: str
    layout: str
    values: Take | None
    device: torch.device


class _Part(NamedTuple):
    """The nodes or the edges of one type."""

    type: Any
    columns: dict[str, Take]
    #: For nodes, whether the batch states their number. For edges, where their `edge_index` goes.
    counted: bool = False
    device: torch.device | None = None
    matrices: Sequence[_Matrix] = ()


class BatchLayout:
    """`left_out` has the (type, name) of attributes that the loader joins from elsewhere.

    With `bare`, batches have no features, and of the graph's own values only the simplest.
    """

    def __init__(
        self,
        data: PygGraph,
        fields: Sequence[SeedField],
        left_out: Collection[tuple[AnyType, str]] = (),
        bare: bool = False,
    ) -> None:
        self._fields, self._typed = fields, isinstance(data, HeteroData)
        nodes, edges = typed_stores(data)
        self._nodes, self._edges = [], []
        for ntype, store in nodes.items():
            columns = _columns(data, store, store.is_node_attr, bare)
            self._nodes.append(_Part(ntype, columns, bare or "num_nodes" in store))
        for etype, store in edges.items():
            columns = _columns(data, store, store.is_edge_attr, bare)
            device = store["edge_index"].device if "edge_index" in store else None
            matrices = [_matrix(name, store[name]) for name in matrices_of(store)]
            self._edges.append(_Part(etype, columns, False, device, matrices))
        self._template = _bare_copy(data) if bare else copy.copy(data)
        for part in (*self._nodes, *self._edges):
            for name in [name for name in part.columns if (part.type, name) in left_out]:
                del part.columns[name], store_at(self._template, part.type)[name]
        for field in fields:
            store_at(self._template, field.type)

    def batch(self, out: Output) -> PygGraph:
        batch = copy.copy(self._template)
        # A new store has cached nothing of its attributes, so its dict can be written directly.
        nodes, edges = typed_stores(batch)
        for part in self._nodes:
            _fill_nodes(nodes[part.type]._mapping, part, out)
        for part in self._edges:
            _fill_edges(edges[part.type]._mapping, part, out)
        for etype, index in out.original.items():
            setattr(edges[etype], ORIGINAL_EDGES, index)
        if not self._typed:  # here, PyG also drops the graph's own attributes of these names
            for name in ("batch", "num_sampled_nodes", "num_sampled_edges"):
                if not getattr(out, name):
                    nodes[NTYPE]._mapping.pop(name, None)
        for type_, name, item in self._fields:
            fields = (nodes[type_] if isinstance(type_, str) else edges[type_])._mapping
            if item is None or (value := out.metadata[item]) is None:
                fields.pop(name, None)
            else:
                fields[name] = len(value) if name == "batch_size" else value
        return batch


class StoreLayout(BatchLayout):
    """For a `(FeatureStore, GraphStore)`. A batch makes one call to the first, and takes turns."""

    def __init__(
        self,
        data: Source,
        kind: type | None,
        fields: Sequence[SeedField],
        left_out: Collection[tuple[AnyType, str]],
        bare: bool,
        of_edges: Collection[str | None],
        lock: ForkSafeLock,
    ) -> None:
        self._features, typed, self._lock = data[0], is_typed(data), lock
        empty = (kind or (HeteroData if typed else Data))()
        self._wanted = []
        for attr in self._features.get_all_tensor_attrs():
            type_ = attr.group_name if typed else ETYPE if attr.attr_name in of_edges else NTYPE
            if isinstance(type_, str):
                store_at(empty, type_)["num_nodes"] = 0
            if (isinstance(type_, str) or not typed) and (type_, attr.attr_name) not in left_out:
                self._wanted += [] if bare else [(type_, attr)]
        for attr in data[1].get_all_edge_attrs():
            store_at(empty, attr.edge_type)["edge_index"] = _NO_EDGES
            for ntype in attr.edge_type[::2] if typed else ():
                store_at(empty, ntype)
        super().__init__(empty, fields, bare=bare)

    def batch(self, out: Output) -> PygGraph:
        batch, asked = super().batch(out), []
        for type_, attr in self._wanted:
            ids = out.node.get(type_) if isinstance(type_, str) else out.edge.get(type_)
            if ids is not None:
                asked.append((type_, copy.copy(attr)))
                asked[-1][1].index = ids
        with self._lock():
            found = self._features.multi_get_tensor([attr for _, attr in asked]) if asked else ()
        for (type_, attr), rows in zip(asked, found, strict=True):
            store_at(batch, type_)[attr.attr_name] = rows
        return batch


def learnable(data: Source) -> list[str]:
    """The names of the attributes that need gradients."""
    items = () if is_remote(data) else (item for store in data.stores for item in store.items())
    return [name for name, value in items if torch.is_tensor(value) and value.requires_grad]


def _columns(data: PygGraph, store: BaseStorage, belongs: Any, bare: bool) -> dict[str, Take]:
    names = [name for name in store if name not in ("num_nodes", "edge_index", *matrices_of(store))]
    return {
        name: taker(store[name], data.__cat_dim__(name, store[name], store))
        for name in names
        if (not bare or name in _IDS) and belongs(name)
    }


def _matrix(name: str, matrix: pyg_matrix.Matrix) -> _Matrix:
    values = pyg_matrix.values_of(matrix)
    device = matrix.device if torch.is_tensor(matrix) else matrix.device()
    layout = str(pyg_matrix.layout_of(matrix))
    return _Matrix(name, layout, None if values is None else taker(values, 0), device)


def _bare_copy(data: PygGraph) -> PygGraph:
    bare = HeteroData() if isinstance(data, HeteroData) else Data()
    for store in data.stores:
        own = store_at(bare, store._key)
        for name, value in store.items():
            if isinstance(value, int | float | str) or (torch.is_tensor(value) and not value.ndim):
                own[name] = value
    return bare


def _as_array(ids: torch.Tensor) -> Array:
    return ids.numpy(force=not ids.is_cpu).astype(np.int64, copy=False)


def _fill_nodes(fields: dict[str, Any], part: _Part, out: Output) -> None:
    ntype = part.type
    fields["n_id"] = node = out.node.get(ntype, _NO_IDS)  # unless the graph has its own
    ids = _as_array(node)
    for name, take in part.columns.items():
        fields[name] = take(ids)
    if part.counted:
        fields["num_nodes"] = len(ids)
    if ntype in out.batch:
        fields["batch"] = out.batch[ntype]
    if ntype in out.num_sampled_nodes:
        fields["num_sampled_nodes"] = out.num_sampled_nodes[ntype]


def _fill_edges(fields: dict[str, Any], part: _Part, out: Output) -> None:
    etype = part.type
    index, edge = out.edge_index.get(etype, _NO_EDGES), out.edge.get(etype, _NO_IDS)
    if part.matrices:
        index, edge = _fill_matrices(fields, part, out, index, edge)
    if part.device is not None:
        fields["edge_index"] = index if part.device.type == "cpu" else index.to(part.device)
    if edge is None:
        for name in part.columns:
            fields.pop(name, None)
    else:
        fields["e_id"] = edge
        if part.columns:
            ids = _as_array(edge)
            for name, take in part.columns.items():
                fields[name] = take(ids)
    if etype in out.num_sampled_edges:
        fields["num_sampled_edges"] = out.num_sampled_edges[etype]


def _fill_matrices(
    fields: dict[str, Any], part: _Part, out: Output, index: torch.Tensor, edge: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Returns the edges in the order of the first matrix, so that their attributes line up."""
    etype: EdgeType = part.type
    sizes = [len(out.node.get(ntype, _NO_IDS)) for ntype in etype[::2]]
    if len(part.matrices) > 1:
        raise ValueError("the graph has both adj and adj_t, which number the edges apart; keep one")
    name, layout, take, device = part.matrices[0]
    major = int((name == "adj_t") != (layout == "csc"))
    ends = _as_array(index)
    order = torch.from_numpy(np.argsort(ends[major] * sizes[1 - major] + ends[1 - major]))
    index, edge = index[:, order], None if edge is None else edge[order]
    values = None if take is None or edge is None else take(_as_array(edge))
    shape = sizes[::-1] if name == "adj_t" else sizes
    fields[name] = pyg_matrix.build(name, layout, shape, index.to(device), values)
    return index, edge
