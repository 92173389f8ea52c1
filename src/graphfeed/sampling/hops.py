"""Hop-wise neighbour sampling into one graph, as in PyG."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from graphfeed._runtime.pool import empty_ids
from graphfeed._runtime.random import derive
from graphfeed._util.arguments import one_of
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import AnyType, ByType, EdgeType
from graphfeed.sampling import bidirectional
from graphfeed.sampling.builtin import Fanouts, LayeredSampler, Types, type_list
from graphfeed.sampling.exclusion import Targets
from graphfeed.sampling.expansion import Expansion, Roots, Rules, roots_of
from graphfeed.sampling.fields import as_attr, seed_attrs
from graphfeed.sampling.seed_table import Columns
from graphfeed.topology.queries import Drawn, graph_of
from graphfeed.topology.topology import Topology

_Type = TypeVar("_Type", bound=AnyType)


class HopSampler(LayeredSampler):
    """Draws in-neighbours once for each node, when it is first reached, as PyG's loaders do.

    A sample is one graph whose nodes and edges are in hop order, the seeds first. Its `attrs`, or
    with `format="pyg"` its attributes, are `num_sampled_nodes` and `num_sampled_edges` (lists, by
    hop), `batch_size` (the number of seeds) and `input_id` (their positions among all the seeds).

    Args:
        num_neighbors: An entry for each hop, of which the first is the seeds'. An entry is a count,
            -1 for all neighbours, or a dict of those by edge type. A dict of lists will do too.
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
        subgraph: "directional" has the edges that were drawn. "bidirectional" adds their reverses
            and merges repeats, and "induced" has every edge among the nodes that were reached.
            Those two are not in hop order, and have no counts by hop.

    Example:
        ```python
        batches = gf.sample(graph, train_ids, gf.HopSampler([10, 5]), batch_size=512)
        seeds = batches[0].ndata[gf.NID][:512]
        ```
    """

    _fanouts_name = "num_neighbors"

    def __init__(
        self,
        num_neighbors: Fanouts | ByType[Sequence[int]],
        *,
        replace: bool = False,
        weights: str | None = None,
        time: str | None = None,
        strategy: str = "uniform",
        disjoint: bool = False,
        untimed: Types = (),
        inclusive: bool = False,
        subgraph: str = "directional",
    ) -> None:
        one_of(subgraph, "subgraph", ("directional", "bidirectional", "induced"))
        if subgraph == "induced" and (time or disjoint):
            raise ValueError(
                "subgraph='induced' merges the seeds' trees: it takes no time or disjoint"
            )
        if isinstance(num_neighbors, Mapping):
            try:
                hops = list(zip(*num_neighbors.values(), strict=True))
            except (TypeError, ValueError):
                raise ValueError("num_neighbors needs an equally long list for each type") from None
            num_neighbors = [dict(zip(num_neighbors, hop, strict=True)) for hop in hops]
        super().__init__(
            num_neighbors,
            Rules(
                replace, weights, time, strategy, disjoint, type_list(untimed), inclusive, subgraph
            ),
        )

    def check(self, graph: Topology) -> None:
        super().check(graph)
        if self.rules.subgraph == "bidirectional":
            bidirectional.check(graph)

    def _draw_batch(self, graph: Topology, seeds: Columns, key: int) -> Graph:
        sample = self.around(graph, roots_of(seeds), {}, key)
        sample.attrs.update(seed_attrs(seeds))
        return sample

    def around(
        self, graph: Topology, roots: Roots, targets: dict[EdgeType, list[Targets]], key: int
    ) -> Graph:
        expansion = Expansion(graph, self.rules, roots, targets)
        drawn: dict[EdgeType, Drawn] = {}
        totals, sizes = [expansion.counts()], []
        for depth, fanouts in enumerate(self.layers(graph)):
            drawn = expansion.grow(fanouts, derive(key, depth), drawn)
            totals.append(expansion.counts())
            sizes.append({etype: len(each.ids) for etype, each in drawn.items()})
        if self.rules.subgraph == "induced":
            return graph_of(expansion.frames(), expansion.induce())
        if self.rules.subgraph == "bidirectional":
            return bidirectional.graph_from(graph, expansion.frames(), drawn)
        drawn = {etype: _padded(each, totals[-1][etype[2]]) for etype, each in drawn.items()}
        sample = graph_of(expansion.frames(), drawn)
        nodes, edges = _by_hop(totals), _by_hop(sizes)
        sample.attrs = {"num_sampled_nodes": as_attr(nodes), "num_sampled_edges": as_attr(edges)}
        return sample


def _by_hop(totals: list[dict[_Type, int]]) -> dict[_Type, list[int]]:
    steps = list(zip([dict.fromkeys(totals[0], 0), *totals], totals, strict=False))
    return {type_: [now[type_] - last[type_] for last, now in steps] for type_ in totals[0]}


def _padded(drawn: Drawn, num_dst: int) -> Drawn:
    """The last hop's nodes are destinations too, though of no edge."""
    if len(drawn.offsets) > num_dst:
        return drawn
    offsets = empty_ids(num_dst + 1)
    offsets[: len(drawn.offsets)], offsets[len(drawn.offsets) :] = drawn.offsets, len(drawn.ids)
    return drawn._replace(offsets=offsets)
