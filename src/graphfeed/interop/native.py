"""The adapter for our own graphs and blocks."""

import copy
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import torch

from graphfeed.core.names import NID
from graphfeed.core.structure import Structure
from graphfeed.interop.base import Adapter, Keep, Table, holds_pairs, id_column, keep_all, pair_ids
from graphfeed.interop.native_batch import batch_graphs


class _TypedPairs(Table):
    """The seed pairs of one edge type. Their data goes in `attrs`, as a dict by type."""

    __slots__ = ()

    def put(self, name: str, rows: torch.Tensor) -> None:
        others = self.columns.get(name)
        self.columns[name] = {**(others if isinstance(others, dict) else {}), self.type: rows}


class NativeAdapter(Adapter):
    format = "native"

    def is_block(self, graph: Structure) -> bool:
        return graph.is_block

    def copy(self, graph: Structure) -> Structure:
        return copy.copy(graph)

    def tables(self, graph: Structure) -> list[Table]:
        tables = []
        for part, frames in graph.frames.items():
            for type_, frame in frames.items():
                ids = id_column(frame.columns)
                if ids is None and part == "dst" and type_ in graph.frames["src"]:
                    sources = id_column(graph.frames["src"][type_].columns, NID)
                    ids = None if sources is None else sources[: frame.rows]
                tables.append(Table(part, type_, frame.rows, frame.columns, ids))
        return tables

    def attrs(self, graph: Structure) -> MutableMapping[str, Any]:
        return graph.attrs

    def seed_tables(self, graph: Structure, kind: str) -> list[Table] | None:
        if kind != "edge" or not holds_pairs(graph.attrs):
            return None
        ids = pair_ids(graph.attrs)
        if isinstance(ids, dict):
            return [_TypedPairs("edge", t, len(i), graph.attrs, i) for t, i in ids.items()]
        return [Table("edge", graph.to_canonical_etype(None), len(ids), graph.attrs, ids)]

    def to_native(self, graph: Structure, keep: Keep = keep_all) -> Structure:
        graph = copy.copy(graph)
        for table in self.tables(graph):
            for name in [name for name in table.columns if not keep(table, name)]:
                del table.columns[name]
        return graph

    def from_native(self, graph: Structure) -> Structure:
        return graph

    def batch(self, graphs: Sequence[Structure], collate: Callable[[list[Any]], Any]) -> Structure:
        return batch_graphs(graphs, collate)

    def move(self, graph: Structure, device: torch.device, move: Callable[[Any], Any]) -> Structure:
        return graph.apply(move)

    def record_stream(self, graph: Structure, stream: Any) -> None:
        graph.apply(lambda tensor: tensor.record_stream(stream) or tensor)  # type: ignore[func-returns-value]


ADAPTER = NativeAdapter()
