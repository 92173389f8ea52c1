"""The topology of what PyG's loaders take as `data`, with its times and weights."""

import copy
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData, remote_backend_utils
from torch_geometric.data.storage import BaseStorage
from torch_geometric.sampler.base import DataType

from graphfeed._util.aliases import Array
from graphfeed.graph.names import ETYPE, NTYPE, AnyType, EdgeType
from graphfeed.interop import pyg_matrix
from graphfeed.interop.pyg_stores import plain, typed_stores
from graphfeed.topology.checked_arrays import as_numbers
from graphfeed.topology.topology import Topology

#: A `Data`, a `HeteroData`, or a `(FeatureStore, GraphStore)`.
Source: TypeAlias = Any
#: A column by the types that have it, which are all of nodes or all of edges.
Column = dict[AnyType, Any]
TIME, WEIGHT = "time", "weight"
_NEXT_TO_NOTHING = 1e-30


class WholeGraph(NamedTuple):
    topology: Topology
    times: Column
    weights: Column
    #: That of the edges' indices, which a batch's have too.
    dtype: torch.dtype


def is_remote(data: Source) -> bool:
    """It raises PyG's own error for what is no graph."""
    return DataType.from_data(data) is DataType.remote


def is_typed(data: Source) -> bool:
    if is_remote(data):
        return any(each.edge_type is not None for each in data[1].get_all_edge_attrs())
    return isinstance(data, HeteroData)


def matrices_of(store: BaseStorage) -> list[str]:
    return [name for name in pyg_matrix.NAMES if pyg_matrix.layout_of(store.get(name))]


def edges_of(store: BaseStorage) -> torch.Tensor:
    """As in PyG, a matrix counts before an `edge_index` beside it."""
    for name in matrices_of(store):
        return pyg_matrix.edge_index(name, store[name])
    index: torch.Tensor = store.get("edge_index", torch.empty(2, 0, dtype=torch.int64))
    if pyg_matrix.layout_of(index):
        raise ValueError(
            "edge_index is a sparse matrix, which does not say which way the edges run. Name it "
            "adj if its rows are the sources, or adj_t if they are the destinations."
        )
    return plain(index)


def read_graph(data: Source, time_attr: str | None, weight_attr: str | None) -> WholeGraph:
    edges, known = _stored_structure(data) if is_remote(data) else _structure(data)
    counts = {ntype: int(count or 0) for ntype, count in known.items()}
    for etype, ends in edges.items():
        for ntype, ids in zip(etype[::2], ends, strict=True):
            if known.get(ntype) is None:
                counts[ntype] = max(counts.get(ntype, 0), int(ids.max()) + 1 if len(ids) else 0)
    times, weights = _column(data, time_attr, TIME), _column(data, weight_attr, WEIGHT)
    weights = {type_: _above_zero(values) for type_, values in weights.items()}
    named = {name: each for name, each in ((TIME, times), (WEIGHT, weights)) if each}
    of_nodes = {name: each for name, each in named.items() if isinstance(next(iter(each)), str)}
    of_edges = {name: each for name, each in named.items() if name not in of_nodes}
    lists = {etype: (src.cpu(), dst.cpu()) for etype, (src, dst) in edges.items()}
    topology = Topology.from_edges(lists, num_nodes=counts, edata=of_edges, ndata=of_nodes)
    narrow = {src.dtype for src, _ in lists.values()} == {torch.int32}
    return WholeGraph(topology, times, weights, torch.int32 if narrow else torch.int64)


def _above_zero(weights: Any) -> Array:
    """PyG takes an edge of weight 0 once a node has no other left, and our samplers never do."""
    values = as_numbers(weights, "the weights")
    if values.all():
        return values
    least = float(values[values > 0].min(initial=1))
    return np.where(values == 0, least * _NEXT_TO_NOTHING, values.astype(np.float64))


def _structure(data: Source) -> tuple[dict[EdgeType, Any], dict[str, int | None]]:
    nodes, edges = typed_stores(data)
    counts = {ntype: store.num_nodes for ntype, store in nodes.items()}
    if isinstance(data, Data):
        counts[NTYPE] = data.num_nodes  # a subclass may count for itself
    return {etype: edges_of(store) for etype, store in edges.items()}, counts


def _stored_structure(data: Source) -> tuple[dict[EdgeType, Any], dict[str, int | None]]:
    features, graph = data
    src, dst, _ = graph.coo()
    sizes = {each.edge_type: each.size for each in graph.get_all_edge_attrs() if each.size}
    if not is_typed(data):
        return {ETYPE: (src, dst)}, {NTYPE: max(sizes[None]) if sizes else None}
    counts = {t: n for etype, size in sizes.items() for t, n in zip(etype[::2], size, strict=True)}
    for attr in features.get_all_tensor_attrs():
        if isinstance(attr.group_name, str) and attr.group_name not in counts:
            counts[attr.group_name] = remote_backend_utils.num_nodes(*data, attr.group_name)
    return {etype: (src[etype], dst[etype]) for etype in src}, counts


def _column(data: Source, name: str | None, meaning: str) -> Column:
    if name is None:
        return {}
    found: Column = {}
    if is_remote(data):
        for attr in map(copy.copy, data[0].get_all_tensor_attrs()):
            if attr.attr_name == name:
                attr.index = None
                untyped = NTYPE if name == TIME else ETYPE  # PyG goes by the name
                found[attr.group_name if is_typed(data) else untyped] = data[0].get_tensor(attr)
    elif isinstance(data, HeteroData):
        found = {
            t: store[name] for t, store in data.node_items() + data.edge_items() if name in store
        }
    elif name in data:
        of_nodes = data.is_node_attr(name)
        if meaning == WEIGHT and len(data[name]) == data.num_edges:  # also if the counts tie
            of_nodes = False
        if of_nodes or meaning == WEIGHT or data.is_edge_attr(name):
            found[NTYPE if of_nodes else ETYPE] = data[name]
    if not found:
        raise ValueError(f"{meaning}_attr={name!r} is an attribute of neither nodes nor edges")
    if len({isinstance(type_, str) for type_ in found}) > 1:
        raise ValueError(f"{meaning}_attr={name!r} is an attribute of both nodes and edges")
    return found
