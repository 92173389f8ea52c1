"""PyG's `Batch`, with the slices and shifts by which it can be taken apart again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.storage import BaseStorage

from graphfeed._util.aliases import Array
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import NID, NTYPE, AnyType, Part
from graphfeed.graph.structure import Structure
from graphfeed.interop.merge import by_key, field_of, merge_edges, merge_marks


def collate(graphs: Sequence[Data]) -> Batch:
    """What `Batch.from_data_list` gives, but with each attribute's marks merged into one."""
    batch = _collate_plain(graphs)
    if batch is None:
        batch = Batch.from_data_list(list(graphs))
    for store in graphs[0].stores:
        merged = batch.stores[0] if store._key is None else batch[store._key]
        for name, value in store.items():
            if is_mark(value):  # it has become a list
                merged[name] = merge_marks(name, merged[name], stack=False)
    return batch


def _collate_plain(graphs: Sequence[Data]) -> Batch:
    """The common case, several times as fast: `Data` of tensors, of which only edges are shifted.

    Returns None for anything else.
    """
    if set(map(type, graphs)) != {Data}:
        return None
    fields = by_key(field_of(graphs, "_store._mapping"))
    if fields is None or not all(_is_plain(name, each[0]) for name, each in fields.items()):
        return None
    counted = next((name for name in fields if name in ("x", "n_id", "pos")), None)
    if "edge_index" not in fields or ("num_nodes" not in fields and counted is None):
        return None
    if not {"feat", "node_type", "tf"}.isdisjoint(fields):  # PyG might count nodes by these
        return None
    batch = Batch(_base_cls=Data)
    slices: dict[str, Any] = {}
    shifts: dict[str, Any] = {}
    store, zeros = batch._store, torch.zeros(len(graphs), dtype=torch.int64)
    sizes = {
        name: np.array([shape[name == "edge_index"] for shape in field_of(each, "shape")])
        for name, each in fields.items()
        if isinstance(each[0], torch.Tensor)
    }
    nodes = np.array(fields["num_nodes"]) if "num_nodes" in fields else sizes.get(counted or "")
    if nodes is None:
        return None
    for name, each in fields.items():
        if name == "num_nodes":
            store._num_nodes, store.num_nodes = each, sum(each)
        elif name == "edge_index":
            store[name] = merge_edges(each, nodes[None], sizes[name])
            slices[name], shifts[name] = _starts(sizes[name]), _starts(nodes)[:-1]
        elif name in sizes:
            store[name], slices[name], shifts[name] = torch.cat(each), _starts(sizes[name]), zeros
        else:
            store[name], slices[name], shifts[name] = each, torch.arange(len(each) + 1), None
    store.batch = torch.from_numpy(np.repeat(np.arange(len(nodes)), nodes))
    store.ptr = _starts(nodes)
    batch._num_graphs, batch._slice_dict, batch._inc_dict = len(graphs), slices, shifts
    return batch


def _is_plain(name: str, value: object) -> bool:
    if name == "num_nodes" or is_mark(value):
        return True
    special = "index" in name or "batch" in name or name in ("face", "ptr")
    if type(value) is not torch.Tensor or value.layout != torch.strided or value.is_nested:
        return False
    return value.is_cpu and value.ndim > 0 and (name == "edge_index" or not special)


def _starts(sizes: Array | list[int]) -> torch.Tensor:
    return torch.from_numpy(np.concatenate([[0], np.cumsum(sizes)]))


def own_slices(batch: Batch) -> None:
    """Stop a shallow copy from sharing these with its original."""
    for name in ("_slice_dict", "_inc_dict"):
        if shared := getattr(batch, name, None):
            setattr(batch, name, {k: dict(v) if type(v) is dict else v for k, v in shared.items()})


def _slices_and_shifts(batch: Batch, store: BaseStorage) -> tuple[Any, Any]:
    if store._key is None:
        return batch._slice_dict, batch._inc_dict
    return batch._slice_dict.setdefault(store._key, {}), batch._inc_dict.setdefault(store._key, {})


def add_column(batch: Batch, store: BaseStorage, kind: str, name: str) -> None:
    """Let a new node or edge attribute be taken apart with the rest."""
    if hasattr(batch, "_slice_dict"):
        slices, shifts = _slices_and_shifts(batch, store)
        starts = store.get("ptr") if kind == "node" else slices.get("edge_index")
        if starts is not None and int(starts[-1]) == len(store[name]):
            slices[name], shifts[name] = starts, torch.zeros(len(starts) - 1, dtype=torch.int64)


def counts(batch: Batch, graph: Structure) -> dict[Part, dict[AnyType, torch.Tensor]]:
    """The per-graph counts of `batch`, of which `graph` is our copy."""
    stores = batch.node_items() if isinstance(batch, HeteroData) else [(NTYPE, batch)]
    nodes = {ntype: store.ptr.diff() for ntype, store in stores}
    edges: dict[AnyType, torch.Tensor] = {}
    for etype, pair in graph.adjacency.items():
        ends = nodes[etype[0]].cumsum(0)
        owners = torch.bucketize(pair.index[0].contiguous(), ends, right=True)
        edges[etype] = torch.bincount(owners, minlength=len(ends))
    return {"node": nodes, "edge": edges}


def restore(batch: Batch, graph: Structure) -> None:
    """Fill in what `Batch.from_data_list` would have, from the counts of our `graph`."""
    nodes = {ntype: each.tolist() for ntype, each in graph.batch_counts["node"].items()}
    size = len(next(iter(nodes.values())))
    batch._num_graphs, batch._slice_dict, batch._inc_dict = size, {}, {}
    for part, frames in graph.frames.items():
        for type_, frame in frames.items():
            store = batch[type_] if isinstance(batch, HeteroData) else batch._store
            slices, shifts = _slices_and_shifts(batch, store)
            if part == "node":
                store.batch = torch.from_numpy(np.repeat(np.arange(size), nodes[type_]))
                store.ptr, store._num_nodes = _starts(nodes[type_]), nodes[type_]
            else:
                slices["edge_index"] = _starts(graph.batch_counts[part][type_].tolist())
                ends = [_starts(nodes[ntype])[:-1] for ntype in type_[::2]]
                shifts["edge_index"] = torch.stack(ends, dim=1).unsqueeze(-1)
            for name, value in frame.columns.items():
                if not is_mark(value):
                    add_column(batch, store, part, f"{part[0]}_id" if name == NID else name)
    for name, value in graph.attrs.items():
        if isinstance(value, torch.Tensor) and value.shape[:1] == (size,):
            batch._slice_dict[name] = torch.arange(size + 1)
            batch._inc_dict[name] = torch.zeros(size, dtype=torch.int64)
