"""Several of PyG's graphs into a `Batch`."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from graphfeed.errors import GraphfeedWarning, SampleError
from graphfeed.graph.marks import is_mark
from graphfeed.interop.merge import by_key, field_of, merge_edges, merge_marks
from graphfeed.interop.pyg_batch import FOLLOWED, list_all_types, starts_of
from graphfeed.interop.pyg_stores import PygGraph, store_at
from graphfeed.interop.pyg_uneven import evened


def collate(
    graphs: Sequence[PygGraph], follow: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Batch:
    """What `Batch.from_data_list` gives, but with each attribute's marks merged into one."""
    if "batch_size" in store_at(graphs[0], None) and "batch_size" not in exclude:
        warnings.warn(
            "the graphs have a batch_size, as minibatches do, but once they are collated, "
            "batch.batch_size is the number of graphs. Pass batch_size=None to the loader, or read "
            "batch['batch_size'].",
            GraphfeedWarning,
            stacklevel=1,
        )
    try:
        batch = None if follow or exclude else _collate_plain(graphs)
        if batch is None:
            graphs = evened(graphs, exclude)
            batch = Batch.from_data_list(list(graphs), follow, exclude)
            list_all_types(batch)
    except RuntimeError as error:
        if name := _ragged(graphs, exclude):
            raise SampleError(
                f"the graphs' attributes {name!r} cannot be batched: {error} "
                f"Leave them out with exclude_keys=[{name!r}]."
            ) from None
        raise
    for store, merged in zip(graphs[0].stores, batch.stores, strict=True):
        for name, value in store.items():
            if is_mark(value) and name not in exclude:  # it has become a list
                merged[name] = merge_marks(name, merged[name], stack=False)
                if name in follow:  # those vectors counted marks; the join counts the rows
                    del merged[f"{name}_batch"], merged[f"{name}_ptr"]
    if follow:
        setattr(batch, FOLLOWED, tuple(follow))
    return batch


def _ragged(graphs: Sequence[PygGraph], exclude: Sequence[str]) -> str | None:
    """An attribute whose shapes differ in more than the dimension along which it is joined."""
    shapes: dict[tuple[object, str], list[int]] = {}
    for graph, store in ((each, store) for each in graphs for store in each.stores):
        for name, value in store.items():
            if type(value) is torch.Tensor and value.layout == torch.strided:
                shape, dim = list(value.shape), graph.__cat_dim__(name, value, store)
                if shape and dim is not None:
                    del shape[dim]
                if name not in exclude and shapes.setdefault((store._key, name), shape) != shape:
                    return str(name)
    return None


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
            slices[name], shifts[name] = starts_of(sizes[name]), starts_of(nodes)[:-1]
        elif name in sizes:
            store[name], slices[name], shifts[name] = torch.cat(each), starts_of(sizes[name]), zeros
        else:
            store[name], slices[name], shifts[name] = each, torch.arange(len(each) + 1), None
    store.batch = torch.from_numpy(np.repeat(np.arange(len(nodes)), nodes))
    store.ptr = starts_of(nodes)
    batch._num_graphs, batch._slice_dict, batch._inc_dict = len(graphs), slices, shifts
    return batch


def _is_plain(name: str, value: object) -> bool:
    if name == "num_nodes" or is_mark(value):
        return True
    special = "index" in name or "batch" in name or name in ("face", "ptr")
    if type(value) is not torch.Tensor or value.layout != torch.strided or value.is_nested:
        return False
    return value.is_cpu and value.ndim > 0 and (name == "edge_index" or not special)
