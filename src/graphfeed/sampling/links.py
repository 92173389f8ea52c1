"""Sampling around edges and pairs of nodes, for link prediction and edge classification."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Array, Sample
from graphfeed._util.arguments import one_of
from graphfeed.graph.edges import Edges
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import BY_POSITION, EID, NID, AnyType, EdgeType
from graphfeed.sampling.builtin import BuiltinSampler, LayeredSampler
from graphfeed.sampling.exclusion import Targets, by_ids, reverse_pairs, reverse_types
from graphfeed.sampling.expansion import Roots
from graphfeed.sampling.fields import OF_LINKS, ByField, as_attrs, nodes_in, seed_fields
from graphfeed.sampling.hops import HopSampler
from graphfeed.sampling.negative_draws import NegativeDraws
from graphfeed.sampling.negatives import Negatives
from graphfeed.sampling.seed_table import Columns, SeedTable, count_of, link_seeds
from graphfeed.sampling.times import with_times
from graphfeed.topology.queries import NONE, frame_of
from graphfeed.topology.topology import Topology

_NEGATIVES, _NEIGHBORS = 0, 1  # the two streams that a batch draws from
_ENDS = {"src": 0, "neg_src": 0, "dst": 2, "neg_dst": 2}  # each column's place in an edge type


class LinkSampler(BuiltinSampler):
    """Runs `sampler` from both ends of each seed edge or pair, and of its negatives.

    Over a `NeighborSampler`, a sample is `(input_nodes, pair_graph, [neg_pair_graph,] blocks)`, and
    the nodes of both pair graphs are the last block's destinations. Over a `HopSampler`, it is one
    graph with the fields of PyG's `LinkNeighborLoader`.

    Args:
        sampler: A `NeighborSampler`, a `LaborSampler`, a `HopSampler` or a `ShaDowKHopSampler`.
        negatives: How many to draw for each seed, or a `Negatives`. Those given in `Seeds` take
            their place.
        exclude: With "self", no layer holds the batch's seed edges. With "reverse", it does not
            hold their reverses either.
        reverse_etypes: Which edge type reverses which, where the topology does not show it.

    Example:
        ```python
        sampler = gf.LinkSampler(gf.NeighborSampler([10, 10]), negatives=5, exclude="reverse")
        links = gf.sample(graph, gf.Seeds(edges=range(1000)), sampler, batch_size=100)
        input_nodes, pair_graph, negative_graph, blocks = links[0]
        ```
    """

    def __init__(
        self,
        sampler: LayeredSampler,
        negatives: int | Negatives = 0,
        exclude: str | None = None,
        reverse_etypes: Mapping[Any, AnyType] | None = None,
    ) -> None:
        if not isinstance(sampler, LayeredSampler):
            raise TypeError(
                "LinkSampler needs graphfeed's NeighborSampler, LaborSampler, HopSampler or "
                f"ShaDowKHopSampler, but got {type(sampler).__qualname__} from "
                f"{type(sampler).__module__}"
            )
        one_of(exclude, "exclude", (None, "self", "reverse"))
        if reverse_etypes and exclude != "reverse":
            raise ValueError("reverse_etypes has no effect without exclude='reverse'")
        if exclude == "self" and sampler.rules.subgraph == "bidirectional":
            raise ValueError(
                "a bidirectional subgraph would make each seed edge again from its reverse. "
                "Pass exclude='reverse'."
            )
        self.sampler = sampler
        self.negatives = negatives if isinstance(negatives, Negatives) else Negatives(negatives)
        self.exclude = exclude
        self.reverse_etypes = dict(reverse_etypes or {})
        self.gives_blocks = sampler.gives_blocks

    def __repr__(self) -> str:
        reverses = f", reverse_etypes={self.reverse_etypes}" if self.reverse_etypes else ""
        return f"LinkSampler({self.sampler}, {self.negatives}, exclude={self.exclude!r}{reverses})"

    @property
    def _triplets(self) -> bool:
        return self.negatives.layout == "triplet" and isinstance(self.sampler, HopSampler)

    def seed_table(self, graph: Topology, seeds: object) -> SeedTable:
        self.sampler.check(graph)
        time = self.sampler.rules.time
        table = with_times(graph, link_seeds(graph, seeds, time), time)
        self._targets(graph, table.take(NONE))
        self._negatives(graph).check(table.columns)
        for columns in table.columns.values() if self._triplets else ():
            if len(table.columns) > 1 or "neg_src" in columns:
                raise ValueError(
                    "triplets need seeds of one type, whose negatives are destinations"
                )
            if not self.negatives.k and "neg_dst" not in columns:
                raise ValueError("triplets need negatives, drawn or given")
        return table

    def _draw_batch(self, graph: Topology, seeds: Columns, key: int) -> Sample:
        seeds = {etype: dict(columns) for etype, columns in seeds.items()}
        for number, (etype, columns) in enumerate(seeds.items()):
            if "neg_dst" not in columns:
                stream = derive(key, _NEGATIVES, number)
                columns |= self._negatives(graph).draw(etype, columns, stream)
        roots, local = _roots(seeds, self.sampler.disjoint)
        targets = self._targets(graph, seeds)
        sample = self.sampler.around(graph, roots, targets, derive(key, _NEIGHBORS))
        if isinstance(self.sampler, HopSampler) and isinstance(sample, Graph):
            sample.attrs |= as_attrs((_triplet if self._triplets else _binary)(seeds, local))
            return sample
        inputs = sample.frames["node"] if isinstance(sample, Graph) else sample[0].frames["src"]
        return nodes_in(graph, inputs), *_pair_graphs(graph, seeds, roots, local), sample

    def _negatives(self, graph: Topology) -> NegativeDraws:
        return NegativeDraws(graph, self.negatives, self.sampler.rules)

    def _targets(self, graph: Topology, seeds: Columns) -> dict[EdgeType, list[Targets]]:
        targets: dict[EdgeType, list[Targets]] = {}
        pairs = reverse_pairs(graph, self.reverse_etypes) if self.exclude == "reverse" else {}
        for etype, columns in seeds.items() if self.exclude else ():
            # Reverses are found by their ends, since their ids may be in any order.
            own = Targets(columns["dst"], columns["src"], False)
            if self.exclude == "self" and "id" in columns:
                own = by_ids(graph.relations[etype], columns["dst"], columns["id"])
            targets.setdefault(etype, []).append(own)
            if self.exclude == "reverse":
                turned = Targets(columns["src"], columns["dst"], False)
                for other in reverse_types(graph, etype, pairs):
                    targets.setdefault(other, []).append(turned)
        return targets


def _roots(seeds: Columns, disjoint: bool) -> tuple[Roots, Columns]:
    """The nodes to start from, and each end's number among them, in the shape of its column."""
    pieces: dict[str, list[tuple[EdgeType, str, Array, Array]]] = {}
    first = 0
    for etype, columns in seeds.items():
        for name in (name for name in _ENDS if name in columns):
            width = columns[name].shape[1] if columns[name].ndim == 2 else 1
            rows = np.repeat(np.arange(count_of(columns)), width)
            pieces.setdefault(etype[_ENDS[name]], []).append((etype, name, rows, first + rows))
        first += count_of(columns)
    roots, local = Roots({}, {}, {}), {etype: dict[str, Array]() for etype in seeds}
    for ntype, each in pieces.items():
        nodes = np.concatenate([seeds[etype][name].reshape(-1) for etype, name, _, _ in each])
        if disjoint:
            roots.nodes[ntype], numbers = nodes, np.arange(len(nodes))
            roots.groups[ntype] = np.concatenate([groups for *_, groups in each])
            if times := [seeds[t]["time"][rows] for t, _, rows, _ in each if "time" in seeds[t]]:
                roots.times[ntype] = np.concatenate(times)
        else:
            roots.nodes[ntype], numbers = np.unique(nodes, return_inverse=True)
        for etype, name, rows, _ in each:
            local[etype][name] = numbers[: len(rows)].reshape(seeds[etype][name].shape)
            numbers = numbers[len(rows) :]
    return roots, local


def _negative_pairs(local: dict[str, Array]) -> Array:
    """2 x (N * k): the first positive's negatives, then the second's, and so on."""
    dst = local["neg_dst"]
    src = local["neg_src"] if "neg_src" in local else np.repeat(local["src"], dst.shape[1])
    return np.stack([src.reshape(-1), dst.reshape(-1)])


def _pair_graphs(graph: Topology, seeds: Columns, roots: Roots, local: Columns) -> list[Graph]:
    def assemble(pairs: dict[EdgeType, tuple[Array, dict[str, Array]]]) -> Graph:
        _, some = next(iter(pairs.values()))
        none = np.empty((2, 0), np.int64), {name: values[:0] for name, values in some.items()}
        nodes = {t: frame_of({NID: roots.nodes.get(t, NONE)}) for t in graph.counts}
        whole = Graph.unchecked({}, {"node": nodes, "edge": {}})
        for etype in graph.relations:
            index, columns = pairs.get(etype, none)
            whole.adjacency[etype] = Edges(torch.from_numpy(index))
            whole.frames["edge"][etype] = frame_of(columns, index.shape[1])
        return whole

    positive, negative = {}, {}
    for etype, columns in seeds.items():
        fields = {EID: columns.get("id", columns["position"]), "input_id": columns["position"]}
        names = {"label": "edge_label", "time": "edge_label_time"}
        fields |= {field: columns[name] for name, field in names.items() if name in columns}
        positive[etype] = np.stack([local[etype]["src"], local[etype]["dst"]]), fields
        if "neg_dst" in columns:
            k = columns["neg_dst"].shape[1]
            times = {"edge_label_time": columns["time"].repeat(k)} if "time" in columns else {}
            negative[etype] = _negative_pairs(local[etype]), times
    graphs = [assemble(pairs) for pairs in (positive, negative) if pairs]
    if not all("id" in columns for columns in seeds.values()):
        graphs[0].attrs[BY_POSITION] = True
    return graphs


def _binary(seeds: Columns, local: Columns) -> ByField:
    fields = seed_fields(seeds, OF_LINKS)
    for etype, columns in seeds.items():
        index, k = np.stack([local[etype]["src"], local[etype]["dst"]]), 0
        if "neg_dst" in columns:
            index = np.hstack([index, _negative_pairs(local[etype])])
            k = columns["neg_dst"].shape[1]
            labels = columns.get("label", np.ones(count_of(columns), np.float32))
            zeros = np.zeros((len(labels) * k, *labels.shape[1:]), labels.dtype)
            fields.setdefault("edge_label", {})[etype] = np.concatenate([labels, zeros])
        fields.setdefault("edge_label_index", {})[etype] = index
        if "time" in columns:
            times = np.concatenate([columns["time"], columns["time"].repeat(k)])
            fields.setdefault("edge_label_time", {})[etype] = times
    return fields


def _triplet(seeds: Columns, local: Columns) -> ByField:
    [(etype, columns)], ends = seeds.items(), next(iter(local.values()))
    negatives = ends["neg_dst"]
    fields = seed_fields(seeds, OF_LINKS) | {
        "src_index": {etype[0]: ends["src"]},
        "dst_pos_index": {etype[2]: ends["dst"]},
        "dst_neg_index": {etype[2]: negatives[:, 0] if negatives.shape[1] == 1 else negatives},
    }
    if "time" in columns:
        fields["seed_time"] = dict.fromkeys(etype[::2], columns["time"])
    return fields
