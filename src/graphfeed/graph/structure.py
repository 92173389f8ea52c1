"""What graphs and blocks have in common: typed edges, and frames of data."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

import torch

from graphfeed._util.aliases import Device
from graphfeed.graph.edges import EdgeLists, Edges, stack_edges
from graphfeed.graph.frames import Column, ColumnMap, Frame, FramesByType, TypedColumns, TypeView
from graphfeed.graph.names import AnyType, EdgeType, Part, TypeIndex, resolve_type

Frames = dict[Part, FramesByType]
_Self = TypeVar("_Self", bound="Structure")


def map_tensors(value: Any, function: Callable[[torch.Tensor], object]) -> Any:
    """`value` with `function` applied to it, or to the tensors in its plain dicts and lists."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if type(value) is dict:
        return {key: map_tensors(item, function) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_tensors(item, function) for item in value)
    return value


class Structure:
    __slots__ = (
        "__dict__",
        "__weakref__",
        "_attrs",
        "_index",
        "adjacency",
        "batch_counts",
        "digest",
        "frames",
    )

    is_block: bool
    #: The parts that hold the sources and the destinations of edges.
    ends: tuple[Part, Part]

    adjacency: dict[EdgeType, Edges]
    frames: Frames
    #: Per-graph counts by part and type; empty unless this is a batch of graphs.
    batch_counts: dict[Part, dict[Any, torch.Tensor]]
    #: References into the above, kept by batching for its own use. A copy starts without one.
    digest: tuple[Any, ...] | None
    #: The edge types. It is made when one is first asked for by a short name.
    _index: TypeIndex[EdgeType]

    @property
    def attrs(self) -> dict[str, Column]:
        """What is neither node nor edge data, such as a sampler's counts."""
        return self._attrs

    @attrs.setter
    def attrs(self, attrs: dict[str, Column]) -> None:
        self._attrs, self.digest = attrs, None

    def _build(self, lists: EdgeLists, counts: dict[Part, dict[Any, int]]) -> None:
        self.adjacency, self.attrs, self.batch_counts = stack_edges(lists), {}, {}
        counts["edge"] = {etype: len(src) for etype, (src, _) in lists.items()}
        self.frames = {p: {t: Frame(n) for t, n in rows.items()} for p, rows in counts.items()}

    def _one_type(self, name: AnyType) -> tuple[dict[EdgeType, Edges], Frames]:
        """The pieces of the graph of one edge type."""
        etype = self.to_canonical_etype(name)
        frames: Frames = {}
        for part, ntype in zip(self.ends, etype[::2], strict=True):
            frames.setdefault(part, {})[ntype] = self.frames[part][ntype]
        frames["edge"] = {etype: self.frames["edge"][etype]}
        return {etype: self.adjacency[etype]}, frames

    @classmethod
    def unchecked(cls: type[_Self], adjacency: dict[EdgeType, Edges], frames: Frames) -> _Self:
        """Assemble one from pieces that are known to be consistent."""
        graph = cls.__new__(cls)
        graph.adjacency, graph.frames, graph.attrs, graph.batch_counts = adjacency, frames, {}, {}
        return graph

    def __getstate__(self) -> dict[str, object]:
        own = ("adjacency", "frames", "attrs", "batch_counts")
        return {**vars(self), **{name: getattr(self, name) for name in own}}

    def __setstate__(self, state: dict[str, object]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def __copy__(self: _Self) -> _Self:
        """A copy that shares the tensors, but has its own set of columns."""
        graph = type(self).__new__(type(self))
        graph.__setstate__(self.__getstate__())
        graph.attrs = dict(self.attrs)
        graph.frames = {
            part: {type_: Frame(f.rows, dict(f.columns)) for type_, f in frames.items()}
            for part, frames in self.frames.items()
        }
        return graph

    def apply(self: _Self, function: Callable[[torch.Tensor], torch.Tensor]) -> _Self:
        """A copy in which every tensor, the structure's too, is replaced by `function(tensor)`."""
        convert = partial(map_tensors, function=function)
        graph = self.__copy__()
        graph.adjacency = {t: Edges(*map(convert, edges)) for t, edges in self.adjacency.items()}
        graph.attrs, graph.batch_counts = convert(self.attrs), convert(self.batch_counts)
        for frames in graph.frames.values():
            for frame in frames.values():
                frame.columns = convert(frame.columns)
        return graph

    def to(self: _Self, device: Device, non_blocking: bool = False) -> _Self:
        """A copy with all its tensors on `device`."""
        return self.apply(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def to_dgl(self) -> Any:
        """The same graph as a `DGLGraph`, sharing its memory."""
        # By name, since adapters are built on this class.
        return import_module("graphfeed.interop.registry").adapter_named("dgl").from_native(self)

    @property
    def device(self) -> torch.device:
        """Where its edges are."""
        return next((e.index.device for e in self.adjacency.values()), torch.device("cpu"))

    @property
    def idtype(self) -> torch.dtype:
        """The integer type of its edges' ends."""
        return next((e.index.dtype for e in self.adjacency.values()), torch.int64)

    @property
    def ntypes(self) -> list[str]:
        """The node types."""
        return list(dict.fromkeys(ntype for part in self.ends for ntype in self.frames[part]))

    @property
    def etypes(self) -> list[str]:
        """The relation of each edge type."""
        return [etype[1] for etype in self.adjacency]

    @property
    def canonical_etypes(self) -> list[EdgeType]:
        """The edge types, each as `(source, relation, destination)`."""
        return list(self.adjacency)

    def to_canonical_etype(self, etype: AnyType | None) -> EdgeType:
        """The edge type that a relation or a pair of ends names. None means the only one."""
        if etype is None or etype in self.adjacency:
            return resolve_type(etype, self.adjacency, "edge")
        if not hasattr(self, "_index"):
            self._index = TypeIndex(self.adjacency)
        return resolve_type(etype, self._index, "edge")

    def _resolve(self, part: Part, type_: AnyType | None) -> AnyType:
        if part == "edge":
            return self.to_canonical_etype(type_)
        found: str = resolve_type(type_, self.frames[part], "node")
        return found

    @property
    def edata(self) -> ColumnMap:
        """The edges' columns by name. With several types, each is a dict by type."""
        return self._data("edge")

    @property
    def edges(self) -> TypeView:
        """`edges()` or `edges(etype=t)` gives `(src, dst)`; `edges[t].data` gives the columns."""
        return TypeView(
            self.frames["edge"], self.to_canonical_etype, lambda t: self.adjacency[t].index.unbind()
        )

    @property
    def edge_index(self) -> Any:
        """The 2 x E tensor that PyG's layers take; a dict by edge type if there are several."""
        indices = self.edge_index_dict
        return next(iter(indices.values())) if len(indices) == 1 else indices

    @property
    def edge_index_dict(self) -> dict[EdgeType, torch.Tensor]:
        """The 2 x E tensor of each edge type."""
        return {etype: edges.index for etype, edges in self.adjacency.items()}

    def num_edges(self, etype: AnyType | None = None) -> int:
        """The number of edges of one type, or with None of all."""
        return self._count("edge", etype)

    def csc(self, etype: AnyType | None = None) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """`(indptr, indices, edge_positions)`: each destination's sources, and their edges."""
        found = self.to_canonical_etype(etype)
        return self.adjacency[found].csc(end_counts(self, found)[1])

    def _data(self, part: Part) -> ColumnMap:
        frames = self.frames[part]
        if len(frames) == 1:
            return next(iter(frames.values()))
        return TypedColumns(frames, "edge" if part == "edge" else "node")

    def _nodes(self, part: Part) -> TypeView:
        frames = self.frames[part]
        return TypeView(
            frames,
            partial(self._resolve, part),
            lambda ntype: torch.arange(frames[ntype].rows, dtype=self.idtype, device=self.device),
        )

    def _count(self, part: Part, type_: AnyType | None) -> int:
        frames = self.frames[part]
        if type_ is None:
            return sum(frame.rows for frame in frames.values())
        return frames[self._resolve(part, type_)].rows

    def __repr__(self) -> str:
        fields = []
        for part, frames in self.frames.items():
            counts = {type_: frame.rows for type_, frame in frames.items()}
            name = f"num_{part}s" if part in ("node", "edge") else f"num_{part}_nodes"
            fields.append(f"{name}={counts if len(counts) > 1 else sum(counts.values())}")
        for part in self.frames:
            if names := list(self._data(part)):
                fields.append(f"{part[0] if part in ('node', 'edge') else part}data={names}")
        if self.attrs:
            fields.append(f"attrs={list(self.attrs)}")
        return f"{type(self).__name__}({', '.join(fields)})"


def end_counts(graph: Structure, etype: EdgeType) -> tuple[int, int]:
    """How many nodes the edges of this type can start from, and how many they can end at."""
    src, dst = graph.ends
    return graph.frames[src][etype[0]].rows, graph.frames[dst][etype[2]].rows
