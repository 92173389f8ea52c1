"""The adapter for our own graphs and blocks."""

import copy
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import numpy as np
import torch

from graphfeed.core.edges import Edges
from graphfeed.core.errors import SampleError
from graphfeed.core.frames import Frame
from graphfeed.core.graph import Graph
from graphfeed.core.ids import Array
from graphfeed.core.names import NID, Part
from graphfeed.core.structure import Frames, Structure
from graphfeed.interop.base import Adapter, Keep, Table, holds_pairs, id_column, keep_all
from graphfeed.interop.merge import OTHER_TYPES, merge_columns


class _TypedPairs(Table):
    """The seed pairs of one edge type. Their data goes in `attrs`, as a dict by type."""

    __slots__ = ()

    def put(self, name: str, rows: torch.Tensor) -> None:
        others = self.columns.get(name)
        self.columns[name] = {**(others if isinstance(others, dict) else {}), self.type: rows}


class NativeAdapter(Adapter):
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
        ids = graph.attrs["input_id"]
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
        first = graphs[0]
        frames: Frames = {}
        counts: dict[Part, dict[Any, Array]] = {}
        for part, types in first.frames.items():
            by_type = [graph.frames[part] for graph in graphs]
            if any(each.keys() != types.keys() for each in by_type):
                raise SampleError(OTHER_TYPES)
            frames[part], counts[part] = {}, {}
            for type_ in types:
                rows = [each[type_].rows for each in by_type]
                columns = merge_columns([each[type_].columns for each in by_type], rows)
                frames[part][type_], counts[part][type_] = Frame(sum(rows), columns), np.array(rows)
        adjacency = {}
        for etype in first.adjacency:
            index = torch.cat([graph.adjacency[etype].index for graph in graphs], dim=1)
            ends = np.stack([counts["node"][etype[0]], counts["node"][etype[2]]])
            if int(ends.sum(1).max()) > torch.iinfo(index.dtype).max:
                raise SampleError(f"the batch has too many nodes for ids of {index.dtype}")
            shifts = np.repeat(ends.cumsum(1) - ends, counts["edge"][etype], axis=1)
            adjacency[etype] = Edges(index.add_(torch.from_numpy(shifts).to(index)))
        batch = Graph.unchecked(adjacency, frames)
        nested = any(graph.batch_counts for graph in graphs)
        batch.batch_counts = {
            part: {
                type_: torch.cat([_counts_of(graph, part, type_) for graph in graphs])
                if nested
                else torch.from_numpy(rows).to(first.device)
                for type_, rows in by_type.items()
            }
            for part, by_type in counts.items()
        }
        if any(graph.attrs for graph in graphs):
            batch.attrs = collate([graph.attrs for graph in graphs])
        return batch

    def move(self, graph: Structure, device: torch.device, move: Callable[[Any], Any]) -> Structure:
        return graph.apply(move)

    def record_stream(self, graph: Structure, stream: Any) -> None:
        graph.apply(lambda tensor: tensor.record_stream(stream) or tensor)  # type: ignore[func-returns-value]


def _counts_of(graph: Any, part: Part, type_: Any) -> Any:
    return graph.batch_num_nodes(type_) if part == "node" else graph.batch_num_edges(type_)


ADAPTER = NativeAdapter()
