"""The adapter for our own graphs and blocks."""

import copy

import torch

from graphfeed.graph.frames import ColumnMap
from graphfeed.graph.structure import Structure
from graphfeed.interop.adapter import Adapter, Keep, Move, Table, id_column, keep_all
from graphfeed.interop.native_batch import batch_graphs


class NativeAdapter(Adapter):
    format = "native"
    batch = staticmethod(batch_graphs)

    def copy(self, graph: Structure) -> Structure:
        return copy.copy(graph)

    def tables(self, graph: Structure) -> list[Table]:
        tables = []
        for part, frames in graph.frames.items():
            for type_, frame in frames.items():
                ids = id_column(frame.columns)
                if ids is None and part == "dst" and type_ in graph.frames["src"]:
                    sources = id_column(graph.frames["src"][type_].columns)
                    ids = None if sources is None else sources[: frame.rows]
                tables.append(Table(part, type_, frame.rows, frame.columns, ids))
        return tables

    def attrs(self, graph: Structure) -> ColumnMap:
        return graph.attrs

    def to_native(self, graph: Structure, keep: Keep = keep_all) -> Structure:
        graph = copy.copy(graph)
        for table in self.tables(graph):
            for name in [name for name in table.columns if not keep(table, name)]:
                del table.columns[name]
        return graph

    def from_native(self, graph: Structure) -> Structure:
        return graph

    def move(self, graph: Structure, device: torch.device, move: Move) -> Structure:
        attrs, graph.attrs = graph.attrs, {}
        graph = graph.apply(move)
        graph.attrs = move(attrs)
        return graph


ADAPTER = NativeAdapter()
