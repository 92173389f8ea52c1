"""A sample's edges together with their reverses, each pair of nodes once."""

import numpy as np
import torch

from graphfeed._runtime.kernel import kernel
from graphfeed._runtime.pool import empty_ids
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
        elif other in merged and etype[1] == f"rev_{other[1]}":  # PyG sorts all the others
            pairs, ids = empty_ids(*merged[other][0].shape), merged[other][1]
            pairs[:] = merged[other][0][::-1]
        else:
            pairs, offsets, ids = _merge(own, drawn[other], *(nodes[t].rows for t in etype[::2]))
            merged[etype], indptr = (pairs, ids), torch.from_numpy(offsets)
        added = other is not None and (
            graph.added_reverses.get(etype) == other or graph.added_reverses.get(other) == etype
        )
        sample.adjacency[etype] = Edges(torch.from_numpy(pairs), indptr)
        columns = {EID: ids} if added or other in (None, etype) else {}
        sample.frames["edge"][etype] = frame_of(columns, len(ids))
    return sample


def _merge(own: Drawn, other: Drawn, num_src: int, num_dst: int) -> Drawn:
    most = len(own.ids) + len(other.ids)
    scratch, ids = empty_ids(2 * most + num_src + 2), empty_ids(most)
    offsets, flat = empty_ids(num_dst + 2), empty_ids(2 * most)
    count = _sort_both(own.pairs, own.ids, other.pairs, other.ids, scratch, offsets, flat, ids)
    return Drawn(flat[: 2 * count].reshape(2, count), offsets[:-1], ids[:count])


@kernel
def _sort_both(
    own: Array,
    own_ids: Array,
    other: Array,
    other_ids: Array,
    scratch: Array,
    offsets: Array,
    flat: Array,
    ids: Array,
) -> int:
    """Counting sorts by source and then by destination. Of repeats, one that was drawn so stays.

    `flat` gets the sources and then the destinations of as many edges as it returns.
    """
    most = len(ids)
    middle, starts = scratch[: 2 * most].reshape(most, 2), scratch[2 * most :]
    starts[:], offsets[:] = 0, 0
    for pairs, side in ((own, 0), (other, 1)):
        for i in range(pairs.shape[1]):
            starts[np.uint64(pairs[side, i] + 2)] += 1
            offsets[np.uint64(pairs[1 - side, i] + 2)] += 1
    for counts in (starts, offsets):
        for node in range(2, len(counts)):
            counts[node] += counts[node - 1]
    for pairs, edges, side in ((own, own_ids, 0), (other, other_ids, 1)):
        for i in range(len(edges)):
            cursor = np.uint64(pairs[side, i] + 1)
            at = np.uint64(starts[cursor])
            middle[at, 0], middle[at, 1] = pairs[1 - side, i], edges[i]
            starts[cursor] += 1
    for node in range(len(starts) - 2):
        for i in range(starts[node], starts[node + 1]):
            cursor = np.uint64(middle[i, 0] + 1)
            at = np.uint64(offsets[cursor])
            flat[at], ids[at] = node, middle[i, 1]
            offsets[cursor] += 1
    count = first = 0
    for node in range(len(offsets) - 2):
        end, last = offsets[node + 1], -1
        for i in range(first, end):
            src = flat[i]
            flat[count], ids[count], scratch[count] = src, ids[i], node
            count, last = count + (src != last), src
        offsets[node + 1], first = count, end
    for i in range(count):
        flat[count + i] = scratch[i]
    return count
