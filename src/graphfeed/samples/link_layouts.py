"""Finding the negatives in each layout of link batch, and giving them other destinations."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Array, Sample
from graphfeed._util.messages import listing
from graphfeed.errors import SampleError
from graphfeed.graph.edges import Edges
from graphfeed.graph.frames import Column
from graphfeed.graph.ids import check_range
from graphfeed.graph.names import NID, AnyType, of_type
from graphfeed.graph.structure import Structure
from graphfeed.interop.adapter import Adapter, AnyGraph, Table
from graphfeed.interop.registry import adapter_of
from graphfeed.interop.roles import Role, map_roles
from graphfeed.interop.walk import describe, map_leaves
from graphfeed.samples.dealing import Pairs, deal

_TIME = "edge_label_time"
#: The columns of negative pairs that stay true when a pair gets another destination.
_LASTING = frozenset({_TIME, "edge_label"})
#: The node tables of a graph by type. None stands for the only type.
_Nodes = dict[AnyType | None, Table]


class _Links(NamedTuple):
    """The pairs of one type, as 2 x N arrays of the sample's own node numbers."""

    ends: tuple[AnyType | None, AnyType | None]
    positives: Array
    negatives: Array
    #: Those of the positives, and those of the negatives.
    times: tuple[Column, Column]


class Dealer:
    """Deals one sample. `timed` says that it is known to have been drawn by time."""

    def __init__(self, key: int, timed: bool) -> None:
        self._keys = (derive(key, number) for number in itertools.count())
        self._timed = timed

    def dealt(self, sample: Sample) -> Sample:
        graphs: list[tuple[Adapter, AnyGraph, Role]] = []

        def note(leaf: Sample, role: Role, key: object) -> Sample:
            if (adapter := adapter_of(leaf)) and not adapter.is_block(leaf):
                graphs.append((adapter, leaf, role))
            return leaf

        map_roles(sample, note)
        positive = [(adapter, graph) for adapter, graph, role in graphs if role is Role.PAIRS]
        negative = [(adapter, graph) for adapter, graph, role in graphs if role is Role.NONE]
        if len(positive) == len(negative) == 1:
            new = {id(negative[0][1]): self._pair_graph(*positive[0], *negative[0])}
        else:
            made = ((graph, self._fields(adapter, graph)) for adapter, graph, _ in graphs)
            new = {id(graph): each for graph, each in made if each is not None}
        if not new:
            raise SampleError(
                "ShuffleNegatives needs link batches with negatives: a pair graph and one negative "
                "pair graph beside the blocks, or a graph with dst_neg_index, or with more pairs "
                f"in edge_label_index than seeds in input_id. It got {describe(sample)} without "
                "them. Have the sampler draw the negatives, as LinkSampler(..., negatives=1) does."
            )
        return map_leaves(sample, lambda leaf: new.get(id(leaf), leaf))

    def _pair_graph(
        self, theirs: Adapter, pairs: AnyGraph, own: Adapter, graph: AnyGraph
    ) -> Sample:
        positive = theirs.to_native(pairs, lambda table, name: name in (NID, _TIME))
        negative = own.to_native(graph)
        nodes = _nodes_of(theirs, pairs)
        _check_pair_graphs(positive, negative)
        negative.adjacency = dict(negative.adjacency)
        for etype in sorted(negative.adjacency):
            if (index := negative.adjacency[etype].index).shape[1]:
                frames = positive.frames["edge"][etype], negative.frames["edge"][etype]
                times = frames[0].columns.get(_TIME), frames[1].columns.get(_TIME)
                arrays = _array(positive.adjacency[etype].index), _array(index)
                ends = self._destinations(_Links(etype[::2], *arrays, times), nodes)
                negative.adjacency[etype] = Edges(_like(np.stack([arrays[1][0], ends]), index))
        dealt = own.from_native(negative)
        for name in own.extras(graph) & vars(graph).keys():
            setattr(dealt, name, getattr(graph, name))
        return dealt

    def _fields(self, adapter: Adapter, graph: AnyGraph) -> AnyGraph | None:
        """A copy of a graph with PyG's fields for links, or None if it has no negatives."""
        changes = [*self._triplets(adapter, graph)] or [*self._binary(adapter, graph)]
        if not changes:
            return None
        graph = adapter.copy(graph)
        for name, type_, value in changes:
            adapter.set_field(graph, name, type_, value)
        return graph

    def _triplets(
        self, adapter: Adapter, graph: AnyGraph
    ) -> Iterator[tuple[str, AnyType | None, torch.Tensor]]:
        if not (negatives := adapter.field(graph, "dst_neg_index")):
            return
        sources, targets = adapter.field(graph, "src_index"), adapter.field(graph, "dst_pos_index")
        if len(sources) != 1 or len(negatives) != 1 or targets.keys() != negatives.keys():
            raise SampleError(
                "triplets need src_index for one node type, and dst_pos_index and dst_neg_index "
                "for one"
            )
        [(src_type, src)], [(dst_type, stored)] = sources.items(), negatives.items()
        src, dst, others = map(_array, (src, targets[dst_type], stored))
        if src.ndim != 1 or dst.shape != src.shape or others.shape[:1] != src.shape:
            raise SampleError(
                "src_index, dst_pos_index and dst_neg_index need a row for each positive, but have "
                f"the shapes {src.shape}, {dst.shape} and {others.shape}"
            )
        k, times = others.size // max(1, len(src)), adapter.field(graph, "seed_time")
        time = times.get(dst_type, times.get(src_type))
        seeded = adapter.field(graph, "input_id").keys()
        self._timed |= bool(times or seeded & adapter.field(graph, _TIME).keys())
        links = _Links(
            (src_type, dst_type),
            np.stack([src, dst]),
            np.stack([src.repeat(k), others.reshape(-1)]),
            (time, None if time is None else _array(time).repeat(k)),
        )
        ends = self._destinations(links, _nodes_of(adapter, graph))
        yield "dst_neg_index", dst_type, _like(ends.reshape(others.shape), stored)

    def _binary(
        self, adapter: Adapter, graph: AnyGraph
    ) -> Iterator[tuple[str, AnyType | None, torch.Tensor]]:
        if not (indices := adapter.field(graph, "edge_label_index")):
            return
        seeds, labels, times = (adapter.field(graph, n) for n in ("input_id", "edge_label", _TIME))
        nodes = _nodes_of(adapter, graph)
        self._timed |= bool(adapter.field(graph, "seed_time"))
        # An edge type that has no seeds may have the whole graph's edge_label_index.
        for etype in sorted(indices.keys() & seeds.keys(), key=str):
            index, count = _array(indices[etype]).copy(), len(seeds[etype])
            if index.ndim != 2 or len(index) != 2:
                raise SampleError(f"edge_label_index{of_type(etype)} has the shape {index.shape}")
            if index.shape[1] <= count:
                continue
            if etype not in labels or _array(labels[etype])[count:].any():
                raise SampleError(
                    f"the negatives{of_type(etype)} cannot be told from the positives: after the "
                    f"{count:,} seeds of input_id, every pair needs an edge_label of 0"
                )
            time = times.get(etype)
            links = _Links(
                (etype[0], etype[2]) if etype else (None, None),
                index[:, :count],
                index[:, count:],
                (None, None) if time is None else (time[:count], time[count:]),
            )
            index[1, count:] = self._destinations(links, nodes)
            yield "edge_label_index", etype, _like(index, indices[etype])

    def _destinations(self, links: _Links, nodes: _Nodes) -> Array:
        timed = self._timed or any(times is not None for times in links.times)
        kinds = zip(("positive", "negative"), links[1:3], links.times, strict=True)
        positives, negatives = (
            Pairs(
                _ids(nodes, links.ends[0], index[0], f"the sources of the {kind} pairs"),
                _ids(nodes, links.ends[1], index[1], f"the destinations of the {kind} pairs"),
                _times(times, index.shape[1], kind) if timed else None,
            )
            for kind, index, times in kinds
        )
        return np.asarray(links.negatives[1][deal(positives, negatives, next(self._keys))])


def _array(values: Column) -> Array:
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)


def _like(values: Array, stored: Column) -> Column:
    if not isinstance(stored, torch.Tensor):
        return values
    return torch.from_numpy(values).to(stored.device, stored.dtype)


def _nodes_of(adapter: Adapter, graph: AnyGraph) -> _Nodes:
    nodes: _Nodes = {table.type: table for table in adapter.tables(graph) if table.part == "node"}
    return nodes | {None: next(iter(nodes.values()))} if len(nodes) == 1 else nodes


def _ids(nodes: _Nodes, ntype: AnyType | None, numbers: Array, what: str) -> Array:
    """In a disjoint sample a node has several numbers, so only its id tells that two are one."""
    if ntype not in nodes:
        raise SampleError(f"{what} must be of one of the node types {listing(filter(None, nodes))}")
    if numbers.dtype.kind not in "iu":
        raise SampleError(f"{what} must be whole numbers, but are {numbers.dtype}")
    table = nodes[ntype]
    check_range(numbers, table.rows, what + of_type(ntype))
    return numbers if table.ids is None else _array(table.ids)[numbers]


def _times(given: Column, count: int, kind: str) -> Array:
    times = None if given is None else _array(given)
    if times is None or times.shape != (count,) or np.isnan(times).any():
        raise SampleError(
            f"the batch was sampled by time, but lacks a time for each of its {count:,} {kind} "
            f"pairs, in {_TIME} or, for triplets, in seed_time. Without those, ShuffleNegatives "
            "could give a positive a tree from its future."
        )
    return times


def _check_pair_graphs(positive: Structure, negative: Structure) -> None:
    for etype, frame in negative.frames["edge"].items():
        if not frame.rows:
            continue
        if etype not in positive.adjacency:
            raise SampleError(f"there are negative pairs{of_type(etype)}, but no such positives")
        if stale := sorted(frame.columns.keys() - _LASTING):
            raise SampleError(
                f"the negative pairs{of_type(etype)} have the columns {listing(stale)}, which "
                "would not describe the pairs that are dealt. Add them after ShuffleNegatives."
            )
        for ntype in etype[::2]:
            ours, theirs = (each.frames["node"][ntype] for each in (negative, positive))
            ids = [_array(each[NID]) for each in (ours, theirs) if NID in each]
            if ours.rows != theirs.rows or (len(ids) == 2 and not np.array_equal(ids[0], ids[1])):
                raise SampleError(
                    f"the two pair graphs must have the same nodes{of_type(ntype)}, in one order"
                )
