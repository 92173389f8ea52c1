"""From PyG's seed nodes or seed pairs to a batch's roots, and to its fields about the seeds."""

import math
from typing import Any

import numpy as np
import torch

from graphfeed._runtime.random import derive, integers
from graphfeed._util.aliases import Array
from graphfeed.graph.names import ETYPE, NTYPE, of_type
from graphfeed.pyg.whole_graph import WholeGraph
from graphfeed.sampling.expansion import Roots
from graphfeed.sampling.hops import HopSampler
from graphfeed.sampling.seeds import Seeds
from graphfeed.topology.checked_arrays import one_each

_NEGATIVES = -1  # a stream apart from the hops', which are numbered from 0
_REDRAWS = 5
_FINE = 1 << 53


def fresh_key() -> int:
    return int(torch.randint(_FINE, (), device="cpu"))


def _checked(graph: WholeGraph, hops: HopSampler, ntype: str, ids: Any, time: Any) -> Any:
    """The columns "id" and, in temporal sampling, "time"."""
    seeds = Seeds(nodes=ids, type=ntype, time=time)
    return hops.seed_table(graph.topology, seeds).columns[ntype]


def _rows(values: torch.Tensor | None, index: torch.Tensor) -> torch.Tensor | None:
    return None if values is None else values.index_select(0, index)


class NodeInputs:
    def __init__(self, given: Any, graph: WholeGraph, hops: HopSampler) -> None:
        self._given, self._type = given, given.input_type or NTYPE
        self._columns = _checked(graph, hops, self._type, given.node, given.time)

    def __len__(self) -> int:
        return len(self._columns["id"])

    def take(self, positions: Array, key: int) -> tuple[Roots, tuple[object, ...]]:
        given, ntype, index = self._given, self._type, torch.from_numpy(positions)
        times = {ntype: self._columns["time"][positions]} if "time" in self._columns else {}
        nodes, trees = self._columns["id"][positions], np.arange(len(positions))
        input_id = index if given.input_id is None else _rows(given.input_id, index)
        return Roots({ntype: nodes}, {ntype: trees}, times), (input_id, _rows(given.time, index))


class _Candidates:
    """The nodes from which one end of the negative pairs is drawn."""

    def __init__(self, graph: WholeGraph, ntype: str, weights: Any, name: str) -> None:
        self._count = count = graph.topology.counts[ntype]
        self._sums = self._times = None
        if weights is not None:
            values = one_each(weights, count, f"neg_sampling's {name}").astype(np.float64)
            if not (values >= 0).all() or not 0 < values.sum() < math.inf:
                raise ValueError(f"neg_sampling's {name} must be finite, at least 0, and not all 0")
            self._sums = np.cumsum(values)
            self._sums /= self._sums[-1]
        if ntype in graph.times:
            self._times = one_each(graph.times[ntype], count, f"the times{of_type(ntype)}")

    def draw(self, count: int, until: Array | None, key: int) -> Array:
        """As in PyG, a node from the future is drawn again a few times, and then is the oldest."""
        drawn = self._any(count, key)
        if self._times is None or until is None:
            return drawn
        late = np.flatnonzero(self._times[drawn] > until)
        for attempt in range(_REDRAWS):
            if not len(late):
                break
            drawn[late] = self._any(len(late), derive(key, attempt))
            late = late[self._times[drawn[late]] >= until[late]]
        if len(late):
            drawn[late] = self._times.argmin()
        return drawn

    def _any(self, count: int, key: int) -> Array:
        if self._sums is None:
            return integers(count, self._count, key)
        return np.searchsorted(self._sums, integers(count, _FINE, key) / _FINE, "right")


class PairInputs:
    def __init__(self, given: Any, graph: WholeGraph, hops: HopSampler, negatives: Any) -> None:
        self._given, self._disjoint = given, hops.disjoint
        self._types = src, dst = (given.input_type or ETYPE)[::2]
        if graph.times and given.time is None:
            raise ValueError("the sampler is temporal, so the seed pairs need edge_label_time")
        sources = _checked(graph, hops, src, given.row, given.time)
        self._ends = sources["id"], _checked(graph, hops, dst, given.col, given.time)["id"]
        self._times = sources.get("time")
        if given.label is not None and len(given.label) != len(self):
            raise ValueError(f"edge_label has {len(given.label):,} rows for {len(self):,} pairs")
        self._amount = 0 if negatives is None else negatives.amount
        self._triplets = negatives is not None and negatives.is_triplet()
        self._candidates = {
            end: _Candidates(graph, self._types[end], getattr(negatives, name), name)
            for end, name in enumerate(("src_weight", "dst_weight"))
            if negatives is not None and (end or not self._triplets)
        }

    def __len__(self) -> int:
        return len(self._ends[0])

    def take(self, positions: Array, key: int) -> tuple[Roots, tuple[object, ...]]:
        given, index, count = self._given, torch.from_numpy(positions), len(positions)
        extra = math.ceil(count * self._amount)
        # For each pair, negative ones included, the position of the seed whose time it has.
        owners = positions[np.arange(count + extra) % max(1, count)]
        times = None if self._times is None else self._times[owners]
        ends = [ids[positions] for ids in self._ends]
        for end, candidates in self._candidates.items():
            until = None if times is None else times[count:]
            drawn = candidates.draw(extra, until, derive(key, _NEGATIVES, end))
            ends[end] = np.concatenate([ends[end], drawn])
        roots, (src, dst) = self._roots(ends, times, max(1, count))
        input_id = index if given.input_id is None else _rows(given.input_id, index)
        if self._triplets:
            shape = (self._amount, count) if self._disjoint else (count, self._amount)
            others = dst[count:].reshape(shape)  # a tree keeps to the seed whose time it has
            others = np.ascontiguousarray(others.T) if self._disjoint else others
            places = src, dst[:count], others[:, 0] if self._amount == 1 else others
            return roots, (input_id, *map(torch.from_numpy, places), _rows(given.time, index))
        label = _rows(given.label, index)
        if self._amount:
            label = torch.ones(count, device="cpu") if label is None else label
            label = torch.cat([label, label.new_zeros(extra, *label.shape[1:])])
        pairs = torch.from_numpy(np.stack([src, dst]))
        return roots, (input_id, pairs, label, _rows(given.time, torch.from_numpy(owners)))

    def _roots(self, ends: list[Array], times: Array | None, count: int) -> tuple[Roots, Any]:
        """Also each end's places among the roots of its type."""
        roots, first = Roots({}, {}, {}), 0
        places: list[Array] = []
        for ntype in dict.fromkeys(self._types):
            own = [ids for ids, each in zip(ends, self._types, strict=True) if each == ntype]
            nodes = np.concatenate(own)
            if self._disjoint:
                at = np.arange(len(nodes))
                roots.groups[ntype], first = (first + at) % count, first + len(nodes)
            else:
                nodes, at = np.unique(nodes, return_inverse=True)
            roots.nodes[ntype] = nodes
            if times is not None:
                roots.times[ntype] = np.concatenate([times[: len(ids)] for ids in own])
            places += [at] if len(own) == 1 else [at[: len(own[0])], at[len(own[0]) :]]
        return roots, places
