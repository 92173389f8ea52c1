"""Edges drawn from a topology's relations, and the graphs that are made of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from graphfeed._runtime.pool import copy_array
from graphfeed._util.aliases import Array
from graphfeed._util.arguments import whole_number
from graphfeed._util.capacity import refuse_beyond_memory
from graphfeed.errors import SampleError
from graphfeed.graph.edges import Edges
from graphfeed.graph.frames import Frame
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import EID, NID, EdgeType
from graphfeed.topology import picks
from graphfeed.topology.hubs import LONGEST_PASS, EdgeFinder
from graphfeed.topology.local_numbers import Numbering
from graphfeed.topology.relation import Relation, unsigned

MOST_NEIGHBORS = (1 << 31) - 1
NONE: Array = np.empty(0, np.int64)
_MANY_EDGES = 1 << 24
_PASSED_IN_A_SEARCH = 64  # edges, in the time that it takes to look for one at a hub


class Drawn(NamedTuple):
    """Edges of one type, by destination, in local numbers."""

    pairs: Array
    offsets: Array
    ids: Array


def checked_fanout(count: object) -> int:
    fanout = whole_number(count, "a fan-out", -1)
    if fanout > MOST_NEIGHBORS:
        raise ValueError(f"a fan-out may be at most {MOST_NEIGHBORS:,}; -1 takes all neighbours")
    return fanout


def check_room(edges: int, fanout: int) -> None:
    if edges > _MANY_EDGES:
        what = f"{edges:,} edges, at a fan-out of {fanout:,},"
        refuse_beyond_memory(24 * edges, what, SampleError)


def pick_entries(
    relation: Relation, nodes: Array, fanout: int = -1, replace: bool = False, key: int = 0
) -> tuple[Array, Array]:
    """In-edges of checked `nodes`, drawn uniformly: their entries, and where each node's start."""
    spans, offsets = np.empty((len(nodes), 2), np.int64), np.empty(len(nodes) + 1, np.int64)
    replace = replace and fanout >= 0
    relation.check_nodes(nodes)
    picks.find_spans(relation.unchecked.starts, nodes, spans)
    relation.check_spans(spans)
    picks.count_picks(spans, fanout, replace, offsets)
    check_room(int(offsets[-1]), fanout)
    entries = np.empty(offsets[-1], np.int64)
    picks.pick_uniform(spans, offsets, replace, np.uint64(key), entries)
    return entries, offsets


def one_hop(
    relation: Relation, nodes: Array, fanout: int = -1, replace: bool = False, key: int = 0
) -> tuple[Array, Array, Array]:
    ids, offsets = pick_entries(relation, nodes, fanout, replace, key)
    src, picked = np.empty_like(ids), relation.unchecked
    picks.look_up(picked.sources, picked.signed_ids, ids, src)
    return src, np.repeat(nodes, np.diff(offsets)), ids


def edges_among(
    relation: Relation, finder: EdgeFinder, src: Numbering, dst: Array, excluded: Array = NONE
) -> Drawn:
    """Every edge from the numbered nodes to `dst`, except the entries `excluded`."""
    most = _PASSED_IN_A_SEARCH * len(src.keys) + 8 * LONGEST_PASS
    found = src.edges_into(relation, dst, most)
    if finder.largest_degree > most:
        keys, numbers = np.unique(src.keys, return_index=True)
        pieces = [found]
        for at in np.flatnonzero(relation.indptr[dst + 1] - relation.indptr[dst] > most):
            entries = np.sort(finder.find(np.full(len(keys), dst[at]), keys))
            sources = numbers[np.searchsorted(keys, relation.sources[entries])]
            pieces.append(np.stack([sources, np.full(len(entries), at), entries]))
        found = np.hstack(pieces)
        found = found[:, np.argsort(found[1], kind="stable")]
    if len(excluded):
        found = found[:, ~np.isin(found[2], excluded)]
    offsets = np.searchsorted(found[1], np.arange(len(dst) + 1))
    ids = unsigned(relation.signed_ids[found[2]]).astype(np.int64)
    return Drawn(copy_array(found[:2]), offsets, ids)


def induced(
    relations: dict[EdgeType, Relation],
    counts: dict[str, int],
    nodes: dict[str, Array],
    finder: Callable[[EdgeType], EdgeFinder],
) -> Graph:
    """The subgraph on `nodes`, which are checked and distinct."""
    numbered = {t: Numbering(count, nodes.get(t, NONE).copy()) for t, count in counts.items()}
    drawn = {
        t: edges_among(r, finder(t), numbered[t[0]], numbered[t[2]].keys)
        for t, r in relations.items()
    }
    return graph_of({t: frame_of({NID: each.keys}) for t, each in numbered.items()}, drawn)


def frame_of(columns: dict[str, Array], rows: int | None = None) -> Frame:
    tensors = {name: torch.from_numpy(values) for name, values in columns.items()}
    return Frame(len(columns[NID]) if rows is None else rows, {**tensors})


def edge_parts(drawn: dict[EdgeType, Drawn]) -> tuple[dict[EdgeType, Edges], dict[EdgeType, Frame]]:
    adjacency = {t: Edges(*map(torch.from_numpy, each[:2])) for t, each in drawn.items()}
    return adjacency, {etype: frame_of({EID: each.ids}) for etype, each in drawn.items()}


def graph_of(nodes: dict[str, Frame], drawn: dict[EdgeType, Drawn]) -> Graph:
    adjacency, edges = edge_parts(drawn)
    return Graph.unchecked(adjacency, {"node": nodes, "edge": edges})
