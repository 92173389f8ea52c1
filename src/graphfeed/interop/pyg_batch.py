"""PyG's `Batch`, with the slices and shifts by which it can be taken apart again."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Batch
from torch_geometric.data.storage import BaseStorage

from graphfeed._util.aliases import Array, Fields
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import NID, AnyType, Part
from graphfeed.graph.structure import Structure
from graphfeed.interop.pyg_stores import store_at, typed_stores

#: A private attribute of a batch: its `follow_batch`, for the features that are joined later.
FOLLOWED = "_graphfeed_followed"
_COUNTED_BY = {"node": ("n_id",), "edge": ("edge_index", "e_id", "src")}


def starts_of(sizes: Array | list[int]) -> torch.Tensor:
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


def list_all_types(batch: Batch) -> None:
    """`to_data_list` needs an entry even for a type that has nothing but a count."""
    for store in batch.stores:
        _slices_and_shifts(batch, store)


def add_column(batch: Batch, store: BaseStorage, kind: str, name: str) -> None:
    """Let a new node or edge attribute be taken apart with the rest."""
    if hasattr(batch, "_slice_dict"):
        slices, shifts = _slices_and_shifts(batch, store)
        starts = store.get("ptr") if kind == "node" else None
        if starts is None:
            starts = next((slices[key] for key in _COUNTED_BY[kind] if key in slices), None)
        if starts is not None and int(starts[-1]) == len(store[name]):
            slices[name], shifts[name] = starts, torch.zeros(len(starts) - 1, dtype=torch.int64)
            if name in vars(store_at(batch, None)).get(FOLLOWED, ()):
                store[f"{name}_batch"] = torch.repeat_interleave(starts.diff())
                store[f"{name}_ptr"] = starts


def counts(batch: Batch, graph: Structure) -> dict[Part, dict[AnyType, torch.Tensor]]:
    """The per-graph counts of `batch`, of which `graph` is our copy. Empty if it does not tell."""
    stores, frames = typed_stores(batch)[0], graph.frames["node"]
    if not frames or not all("ptr" in stores.get(ntype, ()) for ntype in frames):
        return {}
    nodes: dict[AnyType, torch.Tensor] = {ntype: stores[ntype].ptr.diff() for ntype in frames}
    if any(int(nodes[ntype].sum()) != frame.rows for ntype, frame in frames.items()):
        return {}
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
            store = store_at(batch, type_)
            slices, shifts = _slices_and_shifts(batch, store)
            if part == "node":
                store.batch = torch.from_numpy(np.repeat(np.arange(size), nodes[type_]))
                store.ptr, store._num_nodes = starts_of(nodes[type_]), nodes[type_]
            else:
                slices["edge_index"] = starts_of(graph.batch_counts[part][type_].tolist())
                ends = [starts_of(nodes[ntype])[:-1] for ntype in type_[::2]]
                shifts["edge_index"] = torch.stack(ends, dim=1).unsqueeze(-1)
            for name, value in frame.columns.items():
                if not is_mark(value):
                    add_column(batch, store, part, f"{part[0]}_id" if name == NID else name)
    for name, value in graph.attrs.items():
        if isinstance(value, torch.Tensor) and value.shape[:1] == (size,):
            batch._slice_dict[name] = torch.arange(size + 1)
            batch._inc_dict[name] = torch.zeros(size, dtype=torch.int64)
        elif isinstance(value, list) and len(value) == size:
            batch._slice_dict[name], batch._inc_dict[name] = torch.arange(size + 1), None


def slices_to_keep(batch: Batch, stored: Collection[tuple[Any, str]], counted: bool) -> Fields:
    """What `restore` could not work out for the attributes `stored`, or nothing if it can.

    Each is a store's key and a name. Unless the batch is `counted`, `restore` is not called at all.
    """
    size, slices = getattr(batch, "_num_graphs", None), {}
    for key, name in stored if hasattr(batch, "_slice_dict") else ():
        both = [batch._slice_dict, batch._inc_dict]
        starts, shifts = ((each if key is None else each.get(key, {})).get(name) for each in both)
        one_each = isinstance(starts, torch.Tensor) and starts.tolist() == list(range(len(starts)))
        value = store_at(batch, key)[name]
        usual = one_each and len(value) == size and (shifts is None or not shifts.any())
        if starts is not None and not (usual and counted and key is None):
            slices[key, name] = starts, shifts
    if counted:
        return {"size": size, "slices": slices, "nodes": {}} if slices else {}
    nodes = {s._key: s._num_nodes for s in batch.stores if "_num_nodes" in vars(s)}
    return {"size": size, "slices": slices, "nodes": nodes}


def restore_slices(batch: Batch, kept: Fields) -> None:
    if type(kept["size"]) is not int:  # it was never from a list, or has been batched again
        return
    if not hasattr(batch, "_slice_dict"):
        batch._num_graphs, batch._slice_dict, batch._inc_dict = kept["size"], {}, {}
    list_all_types(batch)
    for (key, name), pair in kept["slices"].items():
        slices, shifts = _slices_and_shifts(batch, store_at(batch, key))
        slices[name], shifts[name] = pair
    for key, nodes in kept["nodes"].items():
        store_at(batch, key)._num_nodes = nodes
