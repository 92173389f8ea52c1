"""Our graphs as PyG's. One that came from PyG gets back the form that it had there."""

import json
from collections.abc import Mapping
from typing import Any

from torch_geometric.data import Batch, Data, HeteroData, TemporalData
from torch_geometric.data.storage import BaseStorage

from graphfeed._util.messages import listing
from graphfeed.errors import GraphfeedError, SampleError
from graphfeed.graph.marks import PlacedMark, is_mark
from graphfeed.graph.names import ETYPE, NID, NTYPE, PYG_BATCHING, PYG_FORM, PYG_SLICES, is_etype
from graphfeed.graph.structure import Structure
from graphfeed.interop import pyg_batch, pyg_matrix
from graphfeed.interop.adapter import NO_PYG_BLOCKS
from graphfeed.interop.pyg_stores import PygGraph, note_level, store_at
from graphfeed.interop.pyg_subclass import STAND_INS
from graphfeed.interop.pyg_to_native import ORIGINAL_EDGES
from graphfeed.io.malformed import MISSHAPEN

ID_NAMES = {"node": "n_id", "edge": "e_id"}


def convert(graph: Structure) -> PygGraph:
    if graph.is_block:
        raise SampleError(NO_PYG_BLOCKS)
    try:
        return _convert(graph)
    except MISSHAPEN as error:
        recorded = [name for name in (PYG_FORM, PYG_SLICES) if name in graph.attrs]
        if isinstance(error, GraphfeedError) or not recorded:
            raise
        raise SampleError(f"the graph does not fit its attrs {listing(recorded)}") from error


def _convert(graph: Structure) -> PygGraph:
    attrs = dict(graph.attrs)
    text, slices = attrs.pop(PYG_FORM, None), attrs.pop(PYG_SLICES, None)
    form = json.loads(text) if isinstance(text, str) else {}  # batching our graphs makes a list
    typed = graph.ntypes != [NTYPE] or any(etype != ETYPE for etype in graph.adjacency)
    kind = HeteroData if typed else TemporalData if form.get("events") else Data
    kind = STAND_INS[kind] if PYG_BATCHING in attrs else kind
    data = Batch(_base_cls=kind) if graph.batch_counts or slices else kind()
    for part, frames in graph.frames.items():
        for type_, frame in frames.items():
            store = store_at(data, type_)
            if part == "edge":
                store["edge_index"] = graph.adjacency[type_].index
            elif typed or frame.rows or graph.adjacency or not attrs:  # or it never had a count
                store["num_nodes"] = frame.rows
            for name, value in frame.columns.items():
                if is_mark(value):
                    any_type = getattr(value, "any_type", False)
                    value = PlacedMark(value.name, value.id_, part, any_type)
                name = ID_NAMES[part] if name == NID else name
                _set_once(store, name, value)
                if name != ID_NAMES[part]:
                    note_level(data, store, name, part)
    if form.get("events"):
        _make_events(store_at(data, None))
    for name, value in attrs.items():
        for key, item in value.items() if typed and _is_by_type(value, graph) else [(None, value)]:
            _set_once(store_at(data, key), name, item)
    for recipe in form.get("matrices", ()):
        _make_matrix(data, *recipe)
    if graph.batch_counts:
        pyg_batch.restore(data, graph)
    if slices:
        pyg_batch.restore_slices(data, slices)
    return data


def _make_events(store: BaseStorage) -> None:
    index = store.pop("edge_index")
    store["src"], store["dst"] = store["n_id"][index].to(index.dtype) if "n_id" in store else index
    del store["num_nodes"]


def _make_matrix(
    data: PygGraph, key: Any, name: str, layout: str, shape: list[int], column: str | None
) -> None:
    """`column` names its values among the edges' columns. It is None if these are not its edges."""
    store = store_at(data, key)
    parts = store[name] if column is None else (store.pop("edge_index"), store.pop(column, None))
    store[name] = pyg_matrix.build(name, layout, shape, *parts)


def _is_by_type(value: object, graph: Structure) -> bool:
    keys = value.keys() if isinstance(value, Mapping) else ()
    return bool(keys) and all(key in graph.frames["node"] or is_etype(key) for key in keys)


def _set_once(store: BaseStorage, name: str, value: object) -> None:
    if name in store:
        raise SampleError(
            f"a PyG Data has one attribute of each name, but the graph has two named {name!r}"
        )
    (vars(store) if name == ORIGINAL_EDGES else store)[name] = value
