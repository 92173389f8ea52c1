"""Splits of edges, in which all the edges of one link stay together.

A link is a pair of nodes. Its edges are those between them in either direction, in one relation or
in two that reverse each other. If one of them is held out, any other in training gives it away.
"""

from collections.abc import Mapping

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.graph.edges import EdgeLists
from graphfeed.graph.names import EdgeType, of_type
from graphfeed.tables.reporting import note, warn
from graphfeed.topology.symmetry import mirrors

#: The splits of one relation by name, each with its edges' ids.
Members = dict[str, Array]
_UNDECIDED, _ELSEWHERE = -1, -2
_FILTER = 1_000_003


class Links:
    """`splits` has every relation that is split, with those of its splits that the user chose."""

    def __init__(
        self, edges: EdgeLists, counts: Mapping[str, int], splits: dict[EdgeType, Members]
    ) -> None:
        self._edges, self._counts, self._splits = edges, counts, splits
        opposite = {etype[::-2] for etype in splits}
        asked = [etype for etype in splits if etype[::2] in opposite]
        self._reverse: dict[EdgeType, EdgeType] = {}
        for one, other in mirrors({etype: edges[etype] for etype in asked}).items():
            if one not in self._reverse and other not in self._reverse:
                self._reverse |= {one: other, other: one}
        for a, name, b in splits:
            if (other := (b, f"rev_{name}", a)) in splits:
                self._reverse |= {(a, name, b): other, other: (a, name, b)}

    def check(self, undirected: bool) -> None:
        """Warn of chosen splits that part a link, where the graph says that links run both ways."""
        for etype in self._splits:
            both_ways = etype in self._reverse or (undirected and etype[0] == etype[2])
            if not both_ways or etype != self._family(etype)[0]:
                continue
            tasks: dict[str, dict[str, Array]] = {}
            for name, keys in self._links_by_split(etype).items():
                tasks.setdefault(name.rpartition("/")[0], {})[name] = _distinct(keys)
            for own in tasks.values():
                links = np.sort(np.concatenate(list(own.values())))
                if parted := len(_distinct(links[1:][links[1:] == links[:-1]])):
                    warn(
                        f"{parted:,} links{of_type(etype)} have edges in more than one of the "
                        f"splits {listing(own)}, so held-out links leak into training. Put an edge "
                        "and its reverse in the same split."
                    )

    def draw(self, etype: EdgeType, names: list[str], ends: Array, order: Array) -> list[Array]:
        """Cut the edges, which come in random `order`, at the shares `ends`.

        A link goes where its edge with the lowest id falls, unless it is in a split already.
        """
        keys = self._keys(etype)
        chosen = np.full(len(keys), _UNDECIDED, np.min_scalar_type(-len(names) - 2))
        if taken := self._links_by_split(etype):
            for name, links in taken.items():
                chosen[np.isin(keys, links)] = names.index(name) if name in names else _ELSEWHERE
            if lost := np.count_nonzero(chosen[order] == _ELSEWHERE):
                note(
                    f"{lost:,} edges{of_type(etype)} are left out of {listing(names)}, since an "
                    "edge between the same nodes is too"
                )
            chosen[np.setdiff1d(np.arange(len(keys)), order, assume_unique=True)] = _ELSEWHERE
            order = order[chosen[order] == _UNDECIDED]
        repeats, leaders = _repeats(keys)
        sizes = np.ones(len(keys), np.int32)
        sizes[repeats] = 0
        np.add.at(sizes, leaders, 1)
        sizes = sizes[order]
        cuts = np.searchsorted(
            2 * np.cumsum(sizes) - sizes, 2 * np.round(ends * len(order)), "right"
        )
        for number, ids in enumerate(np.split(order, cuts)):
            chosen[ids] = number
        free = ~np.isin(keys[repeats], np.concatenate([keys[:0], *taken.values()]))
        chosen[repeats[free]] = chosen[leaders[free]]
        # What the shares leave over goes by "", so that its reverses stay out too.
        drawn = {name: np.flatnonzero(chosen == n) for n, name in enumerate([*names, ""])}
        self._splits[etype] |= drawn
        return [drawn[name] for name in names]

    def _family(self, etype: EdgeType) -> list[EdgeType]:
        return sorted({etype, self._reverse.get(etype, etype)})

    def _links_by_split(self, etype: EdgeType) -> dict[str, Array]:
        found: dict[str, list[Array]] = {}
        for each in filter(self._splits.get, self._family(etype)):
            keys = self._keys(each)
            for name, members in self._splits[each].items():
                found.setdefault(name, []).append(keys[members])
        return {name: np.concatenate(pieces) for name, pieces in found.items()}

    def _keys(self, etype: EdgeType) -> Array:
        """A number for each edge's link. Past 2**32 nodes, two links may rarely share one."""
        (src, dst), first = self._edges[etype], self._family(etype)[0]
        if etype[0] == etype[2]:
            src, dst = np.minimum(src, dst), np.maximum(src, dst)
        elif etype != first:
            src, dst = dst, src
        return np.asarray(src.astype(np.int64) * self._counts[first[2]] + dst)


def _distinct(keys: Array) -> Array:
    keys = np.sort(keys)
    return np.append(keys[:1], keys[1:][keys[1:] != keys[:-1]])


def _repeats(keys: Array) -> tuple[Array, Array]:
    """The edges that share their link with another, and the lowest id in each one's link."""
    ordered = np.sort(keys)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    maybe = np.zeros(_FILTER, np.bool_)
    maybe[shared % _FILTER] = True
    ids = np.flatnonzero(maybe[keys % _FILTER])  # with some that are alone, which does no harm
    _, firsts, links = np.unique(keys[ids], return_index=True, return_inverse=True)
    return ids, ids[firsts[links]]
