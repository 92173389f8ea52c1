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
        keys, chosen = self._keys(etype)[order], np.full(len(order), _UNDECIDED)
        for name, taken in self._links_by_split(etype).items():
            chosen[np.isin(keys, taken)] = names.index(name) if name in names else _ELSEWHERE
        if lost := np.count_nonzero(chosen == _ELSEWHERE):
            note(
                f"{lost:,} edges{of_type(etype)} are left out of {listing(names)}, since an edge "
                "between the same nodes is too"
            )
        free = chosen == _UNDECIDED
        cuts = np.round(ends * np.count_nonzero(free))
        chosen[free] = np.searchsorted(cuts, _places(keys[free], order[free]))
        drawn = [np.sort(order[chosen == number]) for number in range(len(names))]
        # What the shares leave over goes by "", so that its reverses stay out too.
        self._splits[etype] |= dict(zip(names, drawn, strict=True)) | {
            "": order[chosen == len(names)]
        }
        return drawn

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


def _places(keys: Array, ids: Array) -> Array:
    """With the links lined up as their lowest `ids` are, the middle of each edge's link."""
    if len(_distinct(keys)) == len(keys):
        return np.arange(len(keys)) + 0.5
    order = np.argsort(keys)
    starts = np.flatnonzero(np.append(True, np.diff(keys[order]) != 0))
    sizes, ranked = np.diff(starts, append=len(keys)), ids[order]
    leaders = order[ranked == np.minimum.reduceat(ranked, starts).repeat(sizes)]
    line, places = np.zeros(len(keys), np.int64), np.empty(len(keys))
    line[leaders] = sizes
    places[order] = (np.cumsum(line)[leaders] - sizes / 2).repeat(sizes)
    return places
