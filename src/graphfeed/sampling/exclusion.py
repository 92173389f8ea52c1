"""The edges that a link batch must not sample, because they are what it has to predict."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError
from graphfeed.graph.names import AnyType, EdgeType
from graphfeed.topology.relation import Relation
from graphfeed.topology.topology import Topology

_FILTER = 1 << 16


class Targets(NamedTuple):
    """Edges of one type, by their destinations and either their ids or their sources."""

    dst: Array
    others: Array
    by_id: bool


class Excluded(NamedTuple):
    #: Sorted positions among the relation's entries.
    entries: Array
    #: A filter of their destinations, for `picks.set_aside`.
    touched: Array


def find_excluded(relation: Relation, targets: list[Targets]) -> Excluded:
    found, touched = [], np.zeros(_FILTER, np.bool_)
    for dst, others, by_id in targets:
        order = np.lexsort((others, dst))
        column = relation.signed_ids if by_id else relation.sources
        found.append(np.array(_find(relation.starts, column, dst[order], others[order]), np.int64))
        touched[dst & (_FILTER - 1)] = True
    return Excluded(np.unique(np.concatenate(found)), touched)


@kernel
def _find(starts: Array, column: Array, dst: Array, wanted: Array) -> list[int]:
    """One pass over each destination's edges. Its `wanted` values are one sorted run."""
    found = []
    maybe = np.zeros(4096, np.bool_)
    low = 0
    while low < len(dst):
        high = low
        while high < len(dst) and dst[high] == dst[low]:
            maybe[wanted[high] & 4095] = True
            high += 1
        for at in range(starts[dst[low]], starts[dst[low] + 1]):
            value = column[np.uint64(at)]
            if maybe[np.uint64(value & 4095)]:
                left, right = low, high - 1
                while left < right:
                    middle = (left + right) >> 1
                    left, right = (middle + 1, right) if wanted[middle] < value else (left, middle)
                if wanted[left] == value:
                    found.append(at)
        for i in range(low, high):
            maybe[wanted[i] & 4095] = False
        low = high
    return found


def reverse_types(
    graph: Topology, etype: EdgeType, given: Mapping[AnyType, AnyType]
) -> list[EdgeType]:
    """The types that hold the reverses of `etype`'s edges. It never guesses among several."""
    pairs = [tuple(map(graph.to_canonical_etype, pair)) for pair in given.items()]
    pairs += graph.named_reverses()
    for one, other in pairs:
        if (one[0], one[2]) != (other[2], other[0]):
            raise GraphError(
                f"reverse_etypes pairs {one!r} with {other!r}, whose ends do not match"
            )
    opposite = [t for t in graph.relations if (t[2], t[0]) == (etype[0], etype[2])]
    found = [t for t in opposite if (t, etype) in pairs or (etype, t) in pairs]
    if graph.relations[etype].mirrored or opposite == [etype]:
        found.append(etype)
    if opposite and not found:
        raise GraphError(
            f"exclude='reverse' needs to know which type reverses {etype!r}: it could be "
            f"{listing(opposite)}. Pass reverse_etypes={{type: its reverse}}, or exclude='self' "
            "if it has none."
        )
    return list(dict.fromkeys(found))
