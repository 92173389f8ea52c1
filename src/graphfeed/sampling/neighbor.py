"""Layer-wise neighbour sampling into blocks, as in DGL."""

import torch

from graphfeed._runtime.random import derive
from graphfeed.graph.block import Block
from graphfeed.graph.frames import Frame
from graphfeed.graph.names import NID, EdgeType
from graphfeed.sampling.builtin import Fanouts, LayeredSampler, Types, type_list
from graphfeed.sampling.exclusion import Targets
from graphfeed.sampling.expansion import Expansion, Roots, Rules, roots_of
from graphfeed.sampling.fields import Nodes, as_nodes, nodes_in, seed_fields
from graphfeed.sampling.seed_table import Columns
from graphfeed.topology.queries import edge_parts
from graphfeed.topology.topology import Topology


class NeighborSampler(LayeredSampler):
    """Draws in-neighbours for every node so far, layer by layer, as DGL's sampler does.

    A sample is `(input_nodes, output_nodes, blocks)`. The last block's `dstdata["input_id"]` gives
    each seed's position among the seeds.

    Args:
        fanouts: An entry for each layer, of which the last is the seeds'. An entry is a count, -1
            for all neighbours, or a dict of those by edge type.
        replace: Whether an edge may be drawn more than once.
        weights: The name of one of the topology's edata or ndata. Neighbours are drawn in
            proportion to it.
        time: The name of one of the topology's edata or ndata. Only edges or nodes that are
            strictly earlier than the seed are drawn, and the sample is `disjoint`.
        strategy: "uniform", or with `time`, "last" for the latest edges.
        disjoint: Whether each seed has a tree of its own, which the nodes' `"batch"` column names.
        untimed: With `time`, a list of the types that are meant to have no times. Any other type
            without them gives a warning, since every seed sees all of it.
        inclusive: With `time`, whether to draw what is at the seed's own time too.

    Example:
        ```python
        batches = gf.sample(graph, train_ids, gf.NeighborSampler([10, 5]), batch_size=512)
        input_nodes, output_nodes, blocks = batches[0]
        ```
    """

    gives_blocks = True
    _expansion = Expansion

    def __init__(
        self,
        fanouts: Fanouts,
        *,
        replace: bool = False,
        weights: str | None = None,
        time: str | None = None,
        strategy: str = "uniform",
        disjoint: bool = False,
        untimed: Types = (),
        inclusive: bool = False,
    ) -> None:
        super().__init__(
            fanouts,
            Rules(replace, weights, time, strategy, disjoint, type_list(untimed), inclusive),
        )

    def _draw_batch(
        self, graph: Topology, seeds: Columns, key: int
    ) -> tuple[Nodes, Nodes, list[Block]]:
        blocks = self.around(graph, roots_of(seeds), {}, key)
        last = blocks[-1].frames["dst"]
        for field, by_type in seed_fields(seeds).items():
            none = next(iter(by_type.values()))[:0]
            for ntype, frame in last.items():
                frame.columns[field] = torch.from_numpy(by_type.get(ntype, none))
        outputs = {ntype: last[ntype][NID] for ntype in seeds}
        return nodes_in(graph, blocks[0].frames["src"]), as_nodes(graph, outputs), blocks

    def around(
        self, graph: Topology, roots: Roots, targets: dict[EdgeType, list[Targets]], key: int
    ) -> list[Block]:
        expansion = self._expansion(graph, self.rules, roots, targets)
        blocks: list[Block] = []
        src = expansion.frames()
        for depth, fanouts in enumerate(reversed(self.layers(graph))):
            dst = {ntype: Frame(frame.rows, dict(frame.columns)) for ntype, frame in src.items()}
            adjacency, edges = edge_parts(expansion.grow(fanouts, self._key_at(key, depth)))
            src = expansion.frames()
            blocks.insert(0, Block.unchecked(adjacency, {"src": src, "dst": dst, "edge": edges}))
        return blocks

    def _key_at(self, key: int, depth: int) -> int:
        return derive(key, depth)
