"""LABOR as DGL draws it: a node gets its fan-out on average, and repeated edges go together."""

import numpy as np

from graphfeed._runtime.pool import empty_ids
from graphfeed._util.aliases import Array
from graphfeed.dgl.thinning import ThinnedExpansion
from graphfeed.graph.names import EdgeType
from graphfeed.sampling.labor import SharingExpansion
from graphfeed.topology import picks, shared_picks
from graphfeed.topology.queries import Drawn


class _BelowExpansion(SharingExpansion):
    """It is for blocks of merged trees, so there are no `trees` and no edges `before`."""

    def _draw(
        self, etype: EdgeType, before: Drawn, nodes: Array, trees: Array, fanout: int, key: int
    ) -> Drawn:
        if fanout <= 0:
            return super()._draw(etype, before, nodes, trees, fanout, key)
        around = self._around[etype]
        spans, offsets = empty_ids(len(nodes), 2), empty_ids(len(nodes) + 1)
        around.relation.check_nodes(nodes)
        picks.find_spans(around.starts, nodes, spans)
        around.relation.check_spans(spans)
        chosen = shared_picks.pick_below(
            self._entries(etype), spans, fanout, np.uint64(key), offsets
        )
        drawn = Drawn(empty_ids(2, len(chosen)), offsets, empty_ids(len(chosen)))
        drawn.ids[:] = chosen
        earlier = before.pairs, before.offsets, before.ids
        picks.append_picks(*around.columns, trees, self._graph.counts[etype[0]], earlier, *drawn)
        return drawn


class LaborExpansion(ThinnedExpansion, _BelowExpansion):
    """The excluded edges are dropped after the draw, and so count in a node's degree."""
