"""Graphs that differ in their types or attributes.

PyG batches by the first graph. It drops what that one lacks, and where another lacks a type, it
gives that type's rows to the wrong graphs.
"""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch_geometric.data import HeteroData
from torch_geometric.data.storage import BaseStorage

from graphfeed.errors import GraphfeedWarning, SampleError
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import of_type
from graphfeed.interop import pyg_stores
from graphfeed.interop.merge import by_key, field_of
from graphfeed.interop.pyg_stores import PygGraph, nested, store_at

_Pairs = list[tuple[PygGraph, BaseStorage]]


def evened(graphs: Sequence[PygGraph], exclude: Sequence[str]) -> Sequence[PygGraph]:
    """The graphs, each with what it lacks only for want of rows. Other gaps are reported."""
    first = [item for store in graphs[0].stores for item in store.items()]
    deep = any(path != name for name, value in first for path, _, _ in nested(name, value))
    if not deep and _alike(graphs):
        return graphs
    keys = [{s._key: _paths(s, deep, exclude) for s in g.stores} for g in graphs]
    if keys.count(keys[0]) == len(keys):
        return graphs
    graphs = [copy.copy(graph) for graph in graphs]
    for key in dict.fromkeys(key for each in keys for key in each):
        pairs = [(graph, store_at(graph, key)) for graph in graphs]
        _fill(pairs, key)
        _report([_paths(store, deep, exclude) for _, store in pairs], key)
    return graphs


def _alike(graphs: Sequence[PygGraph]) -> bool:
    """A quick test for the usual case: one class, with the same types and the same keys."""
    if len(set(map(type, graphs))) > 1:
        return False
    typed = isinstance(graphs[0], HeteroData)
    groups = [field_of(graphs, "_global_store" if typed else "_store")]
    for name in ("_node_store_dict", "_edge_store_dict") if typed else ():
        if (by_type := by_key(field_of(graphs, name))) is None:
            return False
        groups += by_type.values()
    return all(by_key(field_of(stores, "_mapping")) is not None for stores in groups)


def _paths(store: BaseStorage, deep: bool, exclude: Sequence[str]) -> set[str]:
    names = set(store).difference(exclude)
    return {path for name in names for path, _, _ in nested(name, store[name])} if deep else names


def _fill(pairs: _Pairs, key: Any) -> None:
    if key is None and isinstance(pairs[0][0], HeteroData):
        return
    count = pyg_stores.count_nodes if isinstance(key, str) else pyg_stores.count_edges
    rows = [count(graph, store) if len(store) else 0 for graph, store in pairs]
    names = dict.fromkeys(name for _, store in pairs for name in store)
    if "num_nodes" in names or (isinstance(key, str) and 0 in rows):
        for graph, store in pairs:
            store.num_nodes = pyg_stores.count_nodes(graph, store) if len(store) else 0
    for name in names:
        # In a `Data`, only the name can tell that an attribute which is absent is the edges'.
        if key is not None or "edge" in name or name == "e_id":
            given = [(g, s, n) for (g, s), n in zip(pairs, rows, strict=True) if name in s]
            blanks = [_without_rows(*each, name) for each in given]
            for (_, store), own in zip(pairs, rows, strict=True):
                if own == 0 and name not in store and all(each is not None for each in blanks):
                    store[name] = blanks[0]


def _without_rows(graph: PygGraph, store: BaseStorage, rows: int | None, name: str) -> object:
    """What a graph with no rows would hold under `name`, or None if it is not a column."""
    value = store[name]
    if is_mark(value):
        return value if value.id_ is None else None
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or not value.ndim:
        return None
    dim = graph.__cat_dim__(name, value, store)
    return value.narrow(dim, 0, 0) if dim is not None and value.shape[dim] == rows else None


def _report(paths: list[set[str]], key: Any) -> None:
    for path in sorted(set.union(*paths) - set.intersection(*paths)):
        having, name = sum(path in each for each in paths), path.partition("[")[0]
        fate = "cannot be batched" if path in paths[0] else "is left out"
        message = (
            f"only {having} of the {len(paths)} graphs in a batch have the attribute "
            f"{path!r}{of_type(key)}, so it {fate}. "
            f"Give it to every graph, or pass exclude_keys=[{name!r}]."
        )
        if path in paths[0]:
            raise SampleError(message)
        warnings.warn(message, GraphfeedWarning, stacklevel=1)
