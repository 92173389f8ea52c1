"""DGL's `NeighborSampler`, `LaborSampler` and `ShaDowKHopSampler`, on our kernels."""

from collections.abc import Mapping
from typing import Any

import dgl
import numpy as np
import torch
from dgl import dataloading

from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Array, Sample
from graphfeed._util.arguments import one_of
from graphfeed._util.messages import listing
from graphfeed.dgl.indices import TypedIds, checked_ids
from graphfeed.dgl.labor_draws import LaborExpansion
from graphfeed.dgl.moulds import Mould
from graphfeed.dgl.thinning import ThinnedExpansion
from graphfeed.dgl.topologies import WEIGHTS, directed, topology_of, weighted_topology_of
from graphfeed.errors import GraphError
from graphfeed.graph.ids import as_ids
from graphfeed.graph.names import NID, EdgeType, resolve_type
from graphfeed.sampling.expansion import Expansion, Roots, Rules
from graphfeed.topology.queries import NONE, Drawn, checked_fanout

_STOCK = (
    dataloading.NeighborSampler,
    dataloading.MultiLayerFullNeighborSampler,
    dataloading.ShaDowKHopSampler,
)


def is_unchanged(value: object, *kinds: type) -> bool:
    """Whether it is exactly one of `kinds`, with none of its methods replaced."""
    return type(value) in kinds and not any(hasattr(type(value), name) for name in vars(value))


def is_stock_for_nodes(sampler: Any) -> bool:
    if is_unchanged(sampler, dataloading.LaborSampler):
        batch_dependency = int(sampler.cnt[1])
        stock = sampler.prob is None and not sampler.importance_sampling and batch_dependency == 1
    else:
        stock = is_unchanged(sampler, *_STOCK) and isinstance(sampler.prob, str | None)
    return stock and len(sampler.fanouts) > 0


def check_by_type(types: list[str], sampler: Any, *options: str) -> None:
    for option in options if len(types) > 1 else ():
        if (names := getattr(sampler, option, None)) and not isinstance(names, Mapping):
            raise TypeError(
                f"{option} is {names!r}, but must be a dict of names by type, since the graph has "
                f"{listing(types)}"
            )


class StockNodes:
    """`sampler` as it is now. Its graphs inherit the columns of `parent`, and marks if `marked`."""

    def __init__(
        self, graph: dgl.DGLGraph, parent: dgl.DGLGraph, sampler: Any, marked: bool
    ) -> None:
        self._graph, self._blocks = parent, type(sampler) is not dataloading.ShaDowKHopSampler
        direction = sampler.edge_dir if self._blocks else "in"
        one_of(direction, "edge_dir", ("in", "out"))
        self._outward = outward = direction == "out"
        self._topology = (
            topology_of(graph, outward)
            if sampler.prob is None
            else weighted_topology_of(graph, outward, sampler.prob)
        )
        weights = WEIGHTS if self._topology._edata_names else None
        labor = type(sampler) is dataloading.LaborSampler
        self._expansion = LaborExpansion if labor else ThinnedExpansion
        self._one_key = labor and bool(sampler.layer_dependency)
        self._rules = Rules(replace=not labor and bool(sampler.replace), weights=weights)
        self._layers = [self._by_etype(fanout) for fanout in reversed(sampler.fanouts)]
        #: Whether anything is left to chance.
        self.draws = any(count > 0 for layer in self._layers for count in layer.values())
        count = len(self._layers) if self._blocks else 1
        self._moulds = [Mould(parent, self._blocks, outward) for _ in range(count)]
        blanks = [mould.blank for mould in reversed(self._moulds)]
        check_by_type(graph.ntypes, sampler, "prefetch_node_feats", "prefetch_labels")
        check_by_type(graph.etypes, sampler, "prefetch_edge_feats")
        if marked and self._blocks:
            sampler.assign_lazy_features((None, None, blanks))
        elif marked:
            dataloading.set_node_lazy_features(blanks[0], sampler.prefetch_node_feats)
            dataloading.set_edge_lazy_features(blanks[0], sampler.prefetch_edge_feats)

    def _by_etype(self, fanout: Any) -> dict[EdgeType, int]:
        etypes = self._graph.canonical_etypes
        given = fanout if isinstance(fanout, Mapping) else dict.fromkeys(etypes, fanout)
        counts = {self._graph.to_canonical_etype(name): n for name, n in given.items()}
        if missing := [etype for etype in etypes if etype not in counts]:
            raise GraphError(f"the fan-outs leave out {listing(missing)}; give 0 to sample none")
        return {directed(t, self._outward): checked_fanout(int(counts[t])) for t in etypes}

    def __call__(self, seeds: TypedIds, key: int) -> Sample:
        counts, roots = self._topology.counts, {}
        for name, ids in seeds.items() if isinstance(seeds, Mapping) else [(None, seeds)]:
            ntype = resolve_type(name, counts, "node")
            roots[ntype] = checked_ids(ids, counts[ntype], "nodes", ntype)
        inputs, graphs = self.around(roots, None, key)
        return inputs, seeds, graphs

    def around(
        self, roots: dict[str, Array], exclude: TypedIds, key: int
    ) -> tuple[TypedIds, Sample]:
        """The input nodes, and the blocks or the subgraph, without the edge ids in `exclude`."""
        start = self._topology, self._rules, Roots(roots, {}, {})
        expansion = self._expansion(*start, self._excluded(exclude))
        if self._blocks:
            graphs, nodes = [], self._nodes(expansion)
            for depth, mould in enumerate(self._moulds):
                drawn = expansion.grow(
                    self._layers[depth], derive(key, 0 if self._one_key else depth)
                )
                outputs, nodes = nodes, self._nodes(expansion)
                graphs.append(_graph(mould, nodes + outputs, drawn))
            sample = graphs[::-1]
        else:
            for depth, fanouts in enumerate(self._layers):
                expansion.grow(fanouts, derive(key, depth))
            nodes = self._nodes(expansion)
            sample = _graph(self._moulds[0], nodes, expansion.induce())
        by_type = dict(sorted(zip(self._graph.ntypes, nodes, strict=True)))
        return by_type if len(nodes) > 1 else nodes[0], sample

    def _nodes(self, expansion: Expansion) -> list[torch.Tensor]:
        frames, idtype = expansion.frames(), self._moulds[0].idtype
        return [frames[ntype].columns[NID].to(idtype) for ntype in self._graph.ntypes]

    def _excluded(self, exclude: TypedIds) -> dict[EdgeType, Array]:
        excluded: dict[EdgeType, Array] = {}
        for name, ids in exclude.items() if isinstance(exclude, Mapping) else [(None, exclude)]:
            if ids is not None:
                etype = directed(self._graph.to_canonical_etype(name), self._outward)
                ids = as_ids(ids, "the edges to exclude").reshape(-1)
                excluded[etype] = np.append(excluded.get(etype, NONE), ids)
        return excluded


def _graph(mould: Mould, nodes: list[torch.Tensor], drawn: dict[EdgeType, Drawn]) -> dgl.DGLGraph:
    each = [drawn[etype] for etype in mould.blank.canonical_etypes]
    return mould.make(nodes, [d[:2] for d in each], [mould.tensor(d.ids) for d in each])
