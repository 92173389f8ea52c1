"""Exclusion as DGL does it: after the draw, so that a node may keep fewer than its fan-out."""

from typing import Any

import numpy as np

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed.graph.names import EdgeType
from graphfeed.sampling.expansion import Expansion, Roots, Rules
from graphfeed.topology.queries import Drawn
from graphfeed.topology.topology import Topology

_FILTER = 1 << 16


class ThinnedExpansion(Expansion):
    """It drops the `excluded` edge ids from each draw, before their sources become nodes."""

    def __init__(
        self, graph: Topology, rules: Rules, roots: Roots, excluded: dict[EdgeType, Array]
    ) -> None:
        super().__init__(graph, rules, roots, {})
        self._unwanted = {}
        for etype, ids in excluded.items():
            suspects = np.zeros(_FILTER, np.bool_)
            suspects[ids & (_FILTER - 1)] = True
            self._unwanted[etype] = np.sort(ids).astype(np.int64), suspects

    def induce(self) -> dict[EdgeType, Drawn]:
        return {etype: self._thin(etype, drawn) for etype, drawn in super().induce().items()}

    def _draw(self, etype: EdgeType, *arguments: Any, **named: Any) -> Drawn:
        return self._thin(etype, super()._draw(etype, *arguments, **named))

    def _thin(self, etype: EdgeType, drawn: Drawn) -> Drawn:
        if etype not in self._unwanted:
            return drawn
        count = _drop(*self._unwanted[etype], *drawn)
        return Drawn(drawn.pairs[:, :count], drawn.offsets, drawn.ids[:count])


@kernel
def _drop(unwanted: Array, suspects: Array, pairs: Array, offsets: Array, ids: Array) -> int:
    """Move the edges that stay to the front, and count them."""
    count = start = 0
    for node in range(1, len(offsets)):
        for at in range(start, offsets[node]):
            edge = ids[at]
            if suspects[edge & (_FILTER - 1)]:
                place = np.searchsorted(unwanted, edge)
                if place < len(unwanted) and unwanted[place] == edge:
                    continue
            pairs[0, count], pairs[1, count], ids[count] = pairs[0, at], pairs[1, at], edge
            count += 1
        start, offsets[node] = offsets[node], count
    return count
