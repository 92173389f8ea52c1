"""PyG's neighbour sampling on graphfeed's kernels."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch_geometric.sampler import BaseSampler, NumNeighbors
from torch_geometric.sampler.base import SubgraphType

from graphfeed._util.aliases import Array
from graphfeed._util.arguments import one_of
from graphfeed.graph.names import ETYPE, NID, NTYPE
from graphfeed.pyg.sampler_output import Output, to_pyg
from graphfeed.pyg.seed_inputs import NodeInputs, PairInputs, fresh_key
from graphfeed.pyg.whole_graph import TIME, WEIGHT, Source, read_graph
from graphfeed.sampling.expansion import Roots
from graphfeed.sampling.hops import HopSampler


class KernelSampler(BaseSampler):  # type: ignore[misc]
    """A loader's `node_sampler` or `link_sampler`, which another loader may be given."""

    def __init__(
        self,
        data: Source,
        num_neighbors: Any,
        replace: bool,
        subgraph_type: Any,
        disjoint: bool,
        temporal_strategy: str,
        time_attr: str | None,
        weight_attr: str | None,
        directed: bool,
    ) -> None:
        if not directed:
            warnings.warn(
                "directed=False is deprecated: pass subgraph_type='induced'", stacklevel=3
            )
        one_of(temporal_strategy, "temporal_strategy", ("uniform", "last"))
        self.subgraph_type = SubgraphType(subgraph_type if directed else "induced")
        self.replace, self.temporal_strategy = replace, temporal_strategy
        self.is_temporal = time_attr is not None
        self.disjoint = bool(disjoint) or self.is_temporal
        self.graph = read_graph(data, time_attr, weight_attr)
        named = ((time_attr, self.graph.times), (weight_attr, self.graph.weights))
        #: Those of the two attributes that describe the edges of an untyped graph.
        self.edge_attrs = [name for name, column in named if ETYPE in column]
        self.num_neighbors = num_neighbors

    @property
    def num_neighbors(self) -> Any:
        return self._num_neighbors

    @num_neighbors.setter
    def num_neighbors(self, given: Any) -> None:
        # A new object, since PyG's keeps its first answer whatever graph it is then asked about.
        if isinstance(given, NumNeighbors):
            given = NumNeighbors(given.values, given.default)
        else:
            given = NumNeighbors(dict(given) if isinstance(given, Mapping) else list(given))
        topology, times, weights, _ = self.graph
        by_type = given.get_values(topology.canonical_etypes)
        hops = [
            {etype: max(-1, int(counts[hop])) for etype, counts in by_type.items()}
            for hop in range(given.num_hops)
        ]
        # Without a choice to make, options that would clash can all be honoured.
        chooses = any(count > 0 for hop in hops for count in hop.values())
        untimed = [t for t in topology.relations if t not in times and t[0] not in times]
        self.hops = HopSampler(
            hops or [dict.fromkeys(by_type, 0)],
            replace=self.replace and chooses,
            weights=WEIGHT if weights and chooses else None,
            time=TIME if times else None,
            strategy=self.temporal_strategy if times else "uniform",
            disjoint=self.disjoint,
            untimed=untimed if times else (),
            inclusive=bool(times),
            subgraph=self.subgraph_type.value,
        )
        self._num_neighbors, self._depth = given, len(hops)

    def sample_from_nodes(self, index: Any, **kwargs: Any) -> Any:
        return self._sample_all(NodeInputs(index, self.graph, self.hops))

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> Any:
        return self._sample_all(PairInputs(index, self.graph, self.hops, neg_sampling))

    def _sample_all(self, inputs: NodeInputs | PairInputs) -> Any:
        return to_pyg(self.draw(inputs, np.arange(len(inputs)), fresh_key()))

    def draw(self, inputs: NodeInputs | PairInputs, positions: Array, key: int) -> Output:
        roots, metadata = inputs.take(positions, key)
        return self._around(roots, key, metadata)

    def _around(self, roots: Roots, key: int, metadata: object) -> Output:
        sample = self.hops.around(self.graph.topology, roots, {}, key)
        nodes, edges = sample.frames["node"], sample.frames["edge"]
        node = {ntype: frame.columns[NID] for ntype, frame in nodes.items()}
        index = {etype: each.index for etype, each in sample.adjacency.items()}
        batch = {t: frame.columns["batch"] for t, frame in nodes.items()} if self.disjoint else {}
        if self.graph.dtype == torch.int32:
            node, batch = ({t: ids.int() for t, ids in each.items()} for each in (node, batch))
            index = {etype: each.int() for etype, each in index.items()}
        by_hop: list[Any] = [{}, {}]
        if self.subgraph_type is SubgraphType.directional:
            by_hop = [sample.attrs["num_sampled_nodes"], sample.attrs["num_sampled_edges"]]
            if NTYPE in node:
                by_hop = [dict.fromkeys(node, by_hop[0]), dict.fromkeys(index, by_hop[1])]
            if not self._depth:  # the one hop that drew nothing stands for none
                by_hop = [{t: counts[:-1] for t, counts in each.items()} for each in by_hop]
        edge = {etype: frame.columns.get(NID) for etype, frame in edges.items()}
        if self.subgraph_type is SubgraphType.bidirectional and NTYPE not in node:
            edge |= {etype: None for etype in edge if etype[0] == etype[2]}  # PyG gives them none
        return Output(node, index, edge, batch, by_hop[0], by_hop[1], {}, metadata)
