"""The edges that a link batch must not sample, because they are what it has to predict."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError
from graphfeed.graph.names import AnyType, EdgeType
from graphfeed.topology.hubs import EdgeFinder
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


def find_excluded(finder: Callable[[bool], EdgeFinder], targets: list[Targets]) -> Excluded:
    """`finder` gives the relation's finder by source or, for True, by id."""
    found, touched = [], np.zeros(_FILTER, np.bool_)
    for dst, others, by_id in targets:
        found.append(finder(by_id).find(dst, others))
        touched[dst & (_FILTER - 1)] = True
    entries = np.sort(np.concatenate(found))
    return Excluded(entries[np.diff(entries, prepend=-1) > 0], touched)


def by_ids(relation: Relation, dst: Array, ids: Array) -> Targets:
    """With any added reverse that has the same id and destination, as that of a loop has."""
    if relation.mirrored:
        dst, ids = np.tile(dst, 2), np.append(ids, ~ids)
    return Targets(dst, ids, True)


def reverse_types(
    graph: Topology, etype: EdgeType, pairs: Mapping[EdgeType, list[EdgeType]]
) -> list[EdgeType]:
    """The types that hold the reverses of `etype`'s edges. It never guesses among several."""
    found = list(pairs.get(etype, ()))
    if graph.relations[etype].mirrored:
        found.append(etype)
    opposite = [] if found else [t for t in graph.relations if t[::-2] == etype[::2]]
    if opposite not in ([], [etype]):
        raise GraphError(
            f"exclude='reverse' needs to know which type reverses {etype!r}: it could be "
            f"{listing(opposite)}. Pass reverse_etypes={{type: its reverse}}, or exclude='self' "
            "if it has none."
        )
    return list(dict.fromkeys(found or opposite))


def reverse_pairs(
    graph: Topology, given: Mapping[AnyType, AnyType]
) -> dict[EdgeType, list[EdgeType]]:
    """The reverses of each type that has them by its name, or by the user's word."""
    reverses: dict[EdgeType, list[EdgeType]] = {}
    named = [tuple(map(graph.to_canonical_etype, pair)) for pair in given.items()]
    for one, other in [*named, *graph.named_reverses()]:
        if one[::2] != other[::-2]:
            raise GraphError(
                f"reverse_etypes pairs {one!r} with {other!r}, whose ends do not match"
            )
        reverses.setdefault(one, []).append(other)
        reverses.setdefault(other, []).append(one)
    return reverses
