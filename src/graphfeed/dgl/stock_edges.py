"""DGL's `as_edge_prediction_sampler` over one of its stock samplers, on our kernels."""

import copy
from collections.abc import Mapping
from typing import Any

import dgl
from dgl import dataloading
from dgl.dataloading.negative_sampler import GlobalUniform, PerSourceUniform

from graphfeed._runtime.random import derive, integers
from graphfeed._util.aliases import Array, Sample
from graphfeed.dgl.indices import TypedIds, checked_ids
from graphfeed.dgl.moulds import Mould, bare
from graphfeed.dgl.negative_pairs import absent_pairs
from graphfeed.dgl.stock_nodes import StockNodes, check_by_type, is_stock_for_nodes, is_unchanged
from graphfeed.dgl.topologies import all_ends_of, topology_of
from graphfeed.errors import SampleError
from graphfeed.graph.names import EdgeType
from graphfeed.topology.local_numbers import Numbering
from graphfeed.topology.queries import NONE

_NEGATIVES, _NEIGHBORS = 0, 1  # the two streams that a batch draws from
_Pairs = dict[EdgeType, tuple[Array, Array]]


def is_stock_for_edges(sampler: Any) -> bool:
    stock = is_unchanged(sampler, dataloading.EdgePredictionSampler)
    return stock and is_stock_for_nodes(sampler.sampler)


def has_callbacks(sampler: Any) -> bool:
    """Whether the user's own code picks its negatives or its exclusions."""
    negatives = sampler.negative_sampler
    stock = negatives is None or is_unchanged(negatives, PerSourceUniform, GlobalUniform)
    return not stock or callable(sampler.exclude)


class StockEdges:
    """It takes the arguments of `StockNodes`."""

    def __init__(
        self, graph: dgl.DGLGraph, parent: dgl.DGLGraph, sampler: Any, marked: bool
    ) -> None:
        self._graph, self._sampler = graph, copy.copy(sampler)
        self._inner = StockNodes(graph, parent, sampler.sampler, marked)
        self._counts = {ntype: graph.num_nodes(ntype) for ntype in graph.ntypes}
        self._ends = all_ends_of(graph)
        negatives = sampler.negative_sampler
        self._per_source = is_unchanged(negatives, PerSourceUniform)
        self._whole = topology_of(graph) if is_unchanged(negatives, GlobalUniform) else None
        #: Whether DGL would draw from its own generator, rather than only from PyTorch's.
        self.draws = self._inner.draws or self._whole is not None or negatives is None
        self._positive, self._negative = Mould(parent, False), Mould(bare(graph), False)
        if marked:
            check_by_type(graph.etypes, sampler, "prefetch_labels")
            sampler.assign_lazy_features((None, self._positive.blank))

    def __call__(self, seeds: TypedIds, key: int) -> Sample:
        graph, sampler, tensor = self._graph, self._sampler, self._positive.tensor
        if isinstance(seeds, Mapping):
            seeds = {graph.to_canonical_etype(name): ids for name, ids in seeds.items()}
        given = seeds if isinstance(seeds, Mapping) else {graph.to_canonical_etype(None): seeds}
        edges, positive = dict.fromkeys(self._ends, NONE), {}
        for etype, ids in given.items():
            src, dst = self._ends[etype]
            edges[etype] = ids = checked_ids(ids, len(src), "edges", etype)
            positive[etype] = src[ids].astype("int64"), dst[ids].astype("int64")
        kinds = [positive]
        if sampler.negative_sampler is not None:
            kinds.append(self._negatives(seeds, positive, derive(key, _NEGATIVES)))
        roots = self._compact(kinds)
        nodes = [tensor(ids) for ids in roots.values()]
        rows = [[(pairs.get(t, (NONE, NONE)), None) for t in self._ends] for pairs in kinds]
        pair_graphs = [self._positive.make(nodes, rows[0], list(map(tensor, edges.values())))]
        pair_graphs += [self._negative.make(nodes, each, None) for each in rows[1:]]
        exclude = dataloading.find_exclude_eids(
            graph, seeds, sampler.exclude, sampler.reverse_eids, sampler.reverse_etypes
        )
        inputs, sample = self._inner.around(roots, exclude, derive(key, _NEIGHBORS))
        return inputs, *pair_graphs, sample

    def _compact(self, kinds: list[_Pairs]) -> dict[str, Array]:
        """Renumber the pairs' ends in place, in DGL's order of first appearance. Give the nodes."""
        ends: dict[str, list[Array]] = {ntype: [] for ntype in self._counts}
        for pairs in kinds:
            for etype in filter(pairs.__contains__, self._ends):
                ends[etype[0]].append(pairs[etype][0])
                ends[etype[2]].append(pairs[etype][1])
        numberings = {ntype: Numbering(count, NONE) for ntype, count in self._counts.items()}
        for ntype, numbering in numberings.items():
            numbering.add(ends[ntype])
        return {ntype: numbering.keys for ntype, numbering in numberings.items()}

    def _negatives(self, seeds: TypedIds, positive: _Pairs, key: int) -> _Pairs:
        sampler, negative = self._sampler.negative_sampler, {}
        if not self._per_source and self._whole is None:
            return self._checked(sampler(self._graph, seeds))
        for number, (etype, (src, _)) in enumerate(positive.items()):
            count, stream = len(src) * sampler.k, derive(key, number)
            if self._whole is None:
                dst = integers(count, max(1, self._counts[etype[2]]), stream)
                negative[etype] = src.repeat(sampler.k), dst
            else:
                rules = not sampler.exclude_self_loops, bool(sampler.replace)
                negative[etype] = absent_pairs(self._whole, etype, count, *rules, stream)
        return negative

    def _checked(self, given: Any) -> _Pairs:
        pairs = {}
        for name, (src, dst) in given.items() if isinstance(given, Mapping) else [(None, given)]:
            etype = self._graph.to_canonical_etype(name)
            if len(src) != len(dst):
                raise SampleError(
                    f"the negative sampler gave {len(src):,} sources but {len(dst):,} destinations"
                )
            pairs[etype] = (
                checked_ids(src, self._counts[etype[0]], "negative nodes", etype[0]),
                checked_ids(dst, self._counts[etype[2]], "negative nodes", etype[2]),
            )
        return pairs
