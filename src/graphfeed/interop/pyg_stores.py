"""What a store of PyG's holds: how many nodes and edges, and which attributes describe which."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData, TemporalData
from torch_geometric.data.storage import BaseStorage
from torch_geometric.typing import TensorFrame

from graphfeed.graph.names import ETYPE, NTYPE, EdgeType
from graphfeed.interop import pyg_matrix
from graphfeed.interop.adapter import id_column

PygGraph: TypeAlias = Data | HeteroData | TemporalData
#: A private attribute of a store: the levels that we know, where PyG would guess otherwise.
LEVELS = "_graphfeed_levels"


def typed_stores(data: PygGraph) -> tuple[dict[str, BaseStorage], dict[EdgeType, BaseStorage]]:
    if isinstance(data, HeteroData):
        return dict(data.node_items()), dict(data.edge_items())
    return {NTYPE: data._store}, {ETYPE: data._store}


def store_at(data: PygGraph, key: Any) -> BaseStorage:
    """The store with this `_key`, made if need be. Indexing would search all the types."""
    if not isinstance(data, HeteroData):
        return data._store
    if key is None:
        return data._global_store
    return data.get_node_store(key) if isinstance(key, str) else data.get_edge_store(*key)


def plain(index: Any) -> torch.Tensor:
    """An `edge_index` as an ordinary tensor. PyG's `EdgeIndex` is only a wrapper around one."""
    tensor: torch.Tensor = index.as_tensor() if hasattr(index, "as_tensor") else index
    return tensor.as_subclass(torch.Tensor)


def matrix_name(store: BaseStorage) -> str | None:
    """The sparse matrix that holds the store's edges, if it has no `edge_index`."""
    names = () if "edge_index" in store else pyg_matrix.NAMES
    return next((name for name in names if pyg_matrix.layout_of(store.get(name))), None)


def node_ids(store: BaseStorage) -> Any:
    """Its `n_id`, unless that lists the nodes of subgraphs, as after PyG's `RootedSubgraph`."""
    return None if "n_sub_batch" in store else id_column(store, "n_id")


def count_nodes(data: PygGraph, store: BaseStorage) -> int | None:
    """None where nothing tells, as in a pair of graphs with `x_s` and `x_t`."""
    count = store.get("num_nodes")
    if count is None and (ids := node_ids(store)) is not None:
        count = len(ids)
    elif isinstance(data, TemporalData):
        count = data.num_nodes if len(store.get("src", ())) else count
    elif store._key is None and type(data).num_nodes is not Data.num_nodes:
        count = data.num_nodes
    elif count is None and (store.can_infer_num_nodes or "feat" in store or "tf" in store):
        count = store.num_nodes
    return None if count is None else int(count)


def count_edges(data: PygGraph, store: BaseStorage) -> int | None:
    if "edge_index" in store:
        return int(store["edge_index"].shape[-1])
    if isinstance(data, TemporalData):
        return len(store.get("src", ()))
    if name := matrix_name(store):
        return pyg_matrix.count(store[name])
    return None if (ids := id_column(store, "e_id")) is None else len(ids)


def level_of(data: PygGraph, store: BaseStorage, name: str, rows: Mapping[str, int]) -> str | None:
    """Whether an attribute has a row for each "node", for each "edge", or for neither.

    `rows` has the store's counts under those words. This is PyG's rule: the length decides, and
    with as many edges as nodes, the name.
    """
    value = store[name]
    if isinstance(value, torch.Tensor | np.ndarray):
        if not value.ndim or data.__cat_dim__(name, value, store) not in (0, -value.ndim):
            return None
        length = value.shape[0]
    elif isinstance(value, list | tuple | TensorFrame):
        length = len(value)
    else:
        return None
    levels = [level for level, count in rows.items() if count == length]
    if len(levels) < 2:
        return next(iter(levels), None)
    known: dict[str, str] = vars(store).get(LEVELS, {})
    return known.get(name) or _level_by_name(data, name)


def _level_by_name(data: PygGraph, name: str) -> str:
    return "edge" if "edge" in name or name == "e_id" or isinstance(data, TemporalData) else "node"


def note_level(data: PygGraph, store: BaseStorage, name: str, level: str) -> None:
    """Remember what a column describes, in case the graph has as many edges as nodes."""
    if store._key is None:
        known = vars(store).get(LEVELS, {})
        if level != (known.get(name) or _level_by_name(data, name)):
            vars(store)[LEVELS] = {**known, name: level}  # copies of the store share the old one


def nested(name: str, value: object, path: str = "") -> Iterator[tuple[str, str, Any]]:
    """The pieces that PyG batches one by one: each one's path, the name that it goes by, and it."""
    path = path or name
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from nested(str(key), item, f"{path}[{key!r}]")
    elif isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
        for position, item in enumerate(value):
            yield from nested(name, item, f"{path}[{position}]")
    else:
        yield path, name, value
