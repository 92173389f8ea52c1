"""One record to one sample. Nothing in a record is trusted, even once its checksum has matched."""

import collections
import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeVar, cast

import torch

from graphfeed._util.aliases import Array, Sample
from graphfeed.graph.block import Block
from graphfeed.graph.frames import Frame
from graphfeed.graph.graph import Graph
from graphfeed.graph.marks import LazyFeature
from graphfeed.graph.names import EdgeType, Part, check_etype
from graphfeed.graph.structure import Structure, end_counts
from graphfeed.io.malformed import MISSHAPEN, MalformedError, bounded, expect
from graphfeed.store import bit_writer, limits
from graphfeed.store.arrays import StoredEdges, read_arrays
from graphfeed.store.codings import Payload

_T = TypeVar("_T")


def decode_sample(record: Array) -> Sample:
    """The sample in `record`, with our own graphs. Raises `MalformedError`."""
    most = min(limits.HEADER_BYTES, len(record) - 4 - bit_writer.SLACK)
    size = bounded(int.from_bytes(record[:4].tobytes(), "little"), 0, most, "the header's size")
    try:
        table, tree = json.loads(record[4 : 4 + size].tobytes())
        return _Builder(read_arrays(table, Payload(record[4 + size :]))).build(tree, 0)
    except MISSHAPEN as error:
        raise MalformedError(f"its header is malformed ({error!r:.200})") from error


@lru_cache(maxsize=256)
def _named_tuple(name: str, fields: tuple[str, ...]) -> type:
    """The user's own class is not stored. This one has its fields, and crosses processes."""

    def reduce(self: tuple[object, ...]) -> object:
        return _make_named, (name, fields, tuple(self))

    base = collections.namedtuple(name, fields, rename=True)  # type: ignore[misc]
    return type(name, (base,), {"__slots__": (), "__reduce__": reduce})


def _make_named(name: str, fields: tuple[str, ...], items: Iterable[Sample]) -> Sample:
    return _named_tuple(name, fields)(*items)


class _Builder:
    def __init__(self, arrays: list[torch.Tensor | StoredEdges]) -> None:
        self._arrays = arrays

    def build(self, tree: Any, depth: int) -> Sample:
        if tree is None or type(tree) in (bool, int, str):
            return tree
        bounded(depth, 0, limits.NESTING, "the depth of nesting")

        def inner(item: object) -> Sample:
            return self.build(item, depth + 1)

        match tree:
            case ["tensor", number]:
                return self._array(number, torch.Tensor)
            case ["ndarray", number]:
                return self._array(number, torch.Tensor).numpy()
            case ["scalar", number]:
                return self._array(number, torch.Tensor).numpy()[()]
            case ["bytes", number]:
                return self._array(number, torch.Tensor).numpy().tobytes()
            case ["float", text]:
                return float.fromhex(text)
            case ["list", items]:
                return [inner(item) for item in items]
            case ["tuple", items]:
                return tuple(inner(item) for item in items)
            case ["named", name, fields, items]:
                return _make_named(name, tuple(fields), map(inner, items))
            case ["dict", items]:
                return {inner(key): inner(item) for key, item in items}
            case ["mark", name, ids]:
                return LazyFeature(inner(name), inner(ids))
            case ["graph" | "block" as tag, parts, attrs]:
                graph = self._graph(Block if tag == "block" else Graph, parts, inner)
                graph.attrs = inner(attrs)
                expect(type(graph.attrs) is dict, "a graph's attributes are not a dict")
                return graph
        raise MalformedError(f"there is no kind of value like {tree!r:.60}")

    def _array(self, number: object, kind: type[_T]) -> _T:
        array = self._arrays[bounded(number, 0, len(self._arrays) - 1, "an array's number")]
        expect(isinstance(array, kind), "an array is of the wrong kind")
        return cast(_T, array)

    def _graph(
        self, kind: type[Structure], parts: Any, inner: Callable[[object], Sample]
    ) -> Structure:
        graph = kind.unchecked({}, {})
        names: list[Part] = [*dict.fromkeys(kind.ends), "edge"]
        for part, entries in zip(names, parts, strict=True):
            frames = graph.frames[part] = {}
            for type_, size, columns, counts in entries:
                if part == "edge":
                    type_ = check_etype(tuple(type_))
                    rows = self._edges(graph, type_, self._array(size, StoredEdges))
                else:
                    expect(type(type_) is str, "a node type is not a string")
                    rows = bounded(size, 0, limits.NODES, "a node count")
                expect(type_ not in frames, "a type occurs twice")
                frame = frames[type_] = Frame(rows)
                for name, column in columns.items():
                    expect(column[0] in ("tensor", "mark"), "a column is not a tensor")
                    frame[name] = inner(column)
                if counts is not None:
                    graph.batch_counts.setdefault(part, {})[type_] = inner(counts)
        if graph.batch_counts:
            _check_batch(graph)
        return graph

    def _edges(self, graph: Structure, etype: EdgeType, stored: StoredEdges) -> int:
        expect(stored.counts == end_counts(graph, etype), "node counts disagree")
        graph.adjacency[etype] = stored.edges
        return stored.edges.index.shape[1]


def _check_batch(graph: Structure) -> None:
    shapes = set()
    for part, frames in graph.frames.items():
        for type_, frame in frames.items():
            counts = graph.batch_counts.setdefault(part, {})[type_]
            expect(counts.dtype in (torch.int32, torch.int64), "per-graph counts are not integers")
            listed = counts.tolist()
            expect(min(listed) >= 0 and sum(listed) == frame.rows, "per-graph counts are wrong")
            shapes.add(counts.shape)
    expect(len(shapes) == 1, "per-graph counts are of different numbers of graphs")
