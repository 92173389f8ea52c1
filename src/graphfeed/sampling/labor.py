"""Neighbour sampling in which destinations share their sources (Balin and Çatalyürek, 2023)."""

from functools import partial

import numpy as np

from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Array
from graphfeed.graph.names import EdgeType
from graphfeed.sampling.builtin import Fanouts
from graphfeed.sampling.expansion import Expansion
from graphfeed.sampling.neighbor import NeighborSampler
from graphfeed.topology import shared_picks
from graphfeed.topology.relation import frozen
from graphfeed.topology.topology import Topology


class SharingExpansion(Expansion):
    """Each call of `grow` gives every node a number, which all edge types that start there see."""

    def _key_of(self, key: int, number: int, etype: EdgeType) -> int:
        return derive(key, list(self._graph.counts).index(etype[0]))

    def _entries(self, etype: EdgeType) -> Array:
        """Read-only, as a mapped file's are, so that each kernel is compiled once for both."""
        return frozen(self._around[etype].relation.unchecked.entries.view())


class _SmallestExpansion(SharingExpansion):
    _fused = _sweeps = False

    def _pick(
        self,
        etype: EdgeType,
        spans: Array,
        own: Array,
        barred: tuple[Array, Array],
        fanout: int,
        key: np.uint64,
        chosen: Array,
    ) -> None:
        entries, copies = self._entries(etype), self._copies(etype, spans)
        shared_picks.pick_smallest(entries, copies, spans, own, *barred, fanout, key, chosen)

    def _copies(self, etype: EdgeType, spans: Array) -> Array:
        """Until all of a saved relation is checked, only the nodes that are reached are counted.

        Their spans are whole runs, since finding excluded edges would have checked it all.
        """
        graph, entries, early = self._graph, self._entries(etype), ("copies so far", etype)
        if self._around[etype].relation.is_checked:
            graph._forget(early)
            return graph.derived(("copies", etype), partial(_copies, graph, etype, entries))
        sizes = len(entries), len(entries) // 2
        copies, counted = graph.derived(early, lambda: [np.zeros(n, np.uint8) for n in sizes])
        shared_picks.count_copies_in(spans, entries, graph.counts[etype[0]], copies, counted)
        return copies


def _copies(graph: Topology, etype: EdgeType, entries: Array) -> Array:
    """Which copy of its edge each entry is, or nothing if no edge is repeated."""
    copies, starts = np.zeros(len(entries), np.uint8), graph.relations[etype].starts
    repeats = shared_picks.count_copies(starts, entries, graph.counts[etype[0]], copies)
    return copies if repeats else copies[:0].copy()


class LaborSampler(NeighborSampler):
    """Gives `NeighborSampler`'s blocks with fewer input nodes, since destinations share sources.

    In each batch, every node gets one random number, and each destination takes the neighbours with
    the smallest. A node's own draw is thus uniform and without replacement, as `NeighborSampler`'s
    is, but two destinations tend to agree on the neighbours that they have in common.

    Args:
        fanouts: An entry for each layer, of which the last is the seeds'. An entry is a count, -1
            for all neighbours, or a dict of those by edge type.
        layer_dependency: Whether all layers use the same numbers, which saves the most nodes. With
            False, each layer has new ones, and its draws are independent of the other layers'.

    Example:
        ```python
        batches = gf.sample(graph, train_ids, gf.LaborSampler([10, 5]), batch_size=512)
        input_nodes, output_nodes, blocks = batches[0]
        ```
    """

    _expansion = _SmallestExpansion

    def __init__(self, fanouts: Fanouts, *, layer_dependency: bool = True) -> None:
        super().__init__(fanouts)
        self.layer_dependency = bool(layer_dependency)

    def __repr__(self) -> str:
        option = "" if self.layer_dependency else ", layer_dependency=False"
        return f"{type(self).__name__}({self.fanouts}{option})"

    def _key_at(self, key: int, depth: int) -> int:
        return derive(key, 0 if self.layer_dependency else depth)
