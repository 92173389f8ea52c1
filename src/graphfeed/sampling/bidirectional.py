"""A sample's edges together with their reverses, each pair of nodes once."""

import numpy as np
import torch

from graphfeed._runtime.kernel import kernel
from graphfeed._runtime.pool import empty_array
from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing, warn_caller
from graphfeed.graph.edges import Edges
from graphfeed.graph.frames import Frame
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import EID, EdgeType
from graphfeed.topology.queries import Drawn, frame_of
from graphfeed.topology.topology import Topology


def _reverses(graph: Topology) -> dict[EdgeType, EdgeType]:
    """By its name, or else the type itself, or else the only one that runs the other way."""

    def find() -> dict[EdgeType, EdgeType]:
        found = {a: b for pair in graph.named_reverses() for a, b in (pair, pair[::-1])}
        by_ends: dict[tuple[str, ...], list[EdgeType]] = {}
        for etype in graph.relations:
            by_ends.setdefault(etype[::2], []).append(etype)
        for etype in graph.relations:
            others = [etype] if etype[0] == etype[2] else by_ends.get(etype[::-2], [])
            if len(others) == 1:
                found.setdefault(etype, others[0])
        return found

    return graph.derived("reverse types", find)


def check(graph: Topology) -> None:
    if alone := [etype for etype in graph.relations if etype not in _reverses(graph)]:
        warn_caller(
            f"no one type reverses {listing(alone)}, so a bidirectional subgraph has those edges "
            "in one direction only. Build the topology with add_reverse=True."
        )


def graph_from(graph: Topology, nodes: dict[str, Frame], drawn: dict[EdgeType, Drawn]) -> Graph:
    """Edges have ids only where a reverse has the same: within a type, or after `add_reverse`."""
    reverses, sample = _reverses(graph), Graph.unchecked({}, {"node": nodes, "edge": {}})
    merged: dict[EdgeType, tuple[Array, Array]] = {}
    for etype, own in drawn.items():
        other, indptr = reverses.get(etype), None
        if other is None:
            pairs, ids = own.pairs, own.ids
        elif other in merged and reverses.get(other) == etype:
            pairs, ids = empty_array(merged[other][0].shape, np.int64), merged[other][1]
            pairs[:] = merged[other][0][::-1]
        else:
            pairs, offsets, ids = _merge(own, drawn[other], nodes[etype[2]].rows)
            merged[etype], indptr = (pairs, ids), torch.from_numpy(offsets)
        added = other is not None and (
            graph.added_reverses.get(etype) == other or graph.added_reverses.get(other) == etype
        )
        sample.adjacency[etype] = Edges(torch.from_numpy(pairs), indptr)
        columns = {EID: ids} if added or other in (None, etype) else {}
        sample.frames["edge"][etype] = frame_of(columns, len(ids))
    return sample


def _merge(own: Drawn, other: Drawn, num_dst: int) -> Drawn:
    most = len(own.ids) + len(other.ids)
    offsets, edges = empty_array((num_dst + 2,), np.int64), empty_array((2, most), np.int64)
    count = _sort_both(own.pairs, own.ids, other.pairs, other.ids, offsets, edges[0], edges[1])
    pairs = empty_array((2, count), np.int64)
    _spell_out(offsets[:-1], edges[0], pairs)
    return Drawn(pairs, offsets[:-1], edges[1, :count])


@kernel
def _sort_both(
    own: Array,
    own_ids: Array,
    other: Array,
    other_ids: Array,
    offsets: Array,
    src: Array,
    ids: Array,
) -> int:
    """By destination and then source, without repeats. Of those, one that was drawn so stays."""
    offsets[:] = 0
    for node in own[1]:
        offsets[node + 2] += 1
    for node in other[0]:
        offsets[node + 2] += 1
    for node in range(2, len(offsets)):
        offsets[node] += offsets[node - 1]
    for i in range(len(own_ids)):
        at = offsets[own[1, i] + 1]
        src[at], ids[at], offsets[own[1, i] + 1] = own[0, i], own_ids[i], at + 1
    for i in range(len(other_ids)):
        at = offsets[other[0, i] + 1]
        src[at], ids[at], offsets[other[0, i] + 1] = other[1, i], other_ids[i], at + 1
    count = first = 0
    for node in range(len(offsets) - 2):
        end = offsets[node + 1]
        _sort_run(src, ids, first, end)
        for at in range(first, end):
            if at == first or src[at] != src[count - 1]:
                src[count], ids[count], count = src[at], ids[at], count + 1
        offsets[node + 1], first = count, end
    return count


@kernel
def _sort_run(src: Array, ids: Array, first: int, end: int) -> None:
    """Stably. New nodes are numbered as they are drawn, so a run is often nearly in order."""
    moves = 0
    for at in range(first + 1, end):
        node, edge, to = src[at], ids[at], at
        while to > first and src[to - 1] > node:
            src[to], ids[to], to = src[to - 1], ids[to - 1], to - 1
        src[to], ids[to], moves = node, edge, moves + at - to
        if moves > 64 + 16 * (end - first):
            order = np.argsort(src[first:end], kind="mergesort")
            src[first:end], ids[first:end] = src[first:end][order], ids[first:end][order]
            return


@kernel
def _spell_out(offsets: Array, src: Array, pairs: Array) -> None:
    for node in range(len(offsets) - 1):
        for at in range(offsets[node], offsets[node + 1]):
            pairs[0, at], pairs[1, at] = src[at], node
