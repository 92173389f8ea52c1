"""Samplers that choose a set of nodes, and give every edge among them."""

from functools import cached_property

import numpy as np
import torch
import xxhash

from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Array
from graphfeed._util.arguments import whole_number
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import EdgeType
from graphfeed.sampling import flat
from graphfeed.sampling.builtin import BuiltinSampler, Fanouts, LayeredSampler
from graphfeed.sampling.exclusion import Targets
from graphfeed.sampling.expansion import Expansion, Roots, Rules, roots_of
from graphfeed.sampling.fields import Nodes, as_attrs, as_nodes, nodes_in, seed_attrs, seed_fields
from graphfeed.sampling.seed_table import Columns, SeedTable, node_seeds
from graphfeed.sampling.seeds import Seeds
from graphfeed.sampling.times import with_times
from graphfeed.topology.checked_arrays import ids_or_mask
from graphfeed.topology.queries import NONE, graph_of, induced, pick_entries
from graphfeed.topology.topology import Topology

LONGEST_WALK = 1 << 20
_PARTS = None  # where a batch of parts keeps its seeds, beside its node types


class ShaDowKHopSampler(LayeredSampler):
    """The subgraph on the nodes that a `NeighborSampler` of these arguments would reach.

    A sample is `(input_nodes, output_nodes, subgraph)`. The seeds are the subgraph's first nodes,
    and its `attrs` hold their `input_id` and their number, `batch_size`.

    Args:
        fanouts: As for `NeighborSampler`.
        replace: Whether an edge may be drawn more than once.
        weights: The name of one of the topology's edata. Edges are drawn in proportion to it.

    Example:
        ```python
        batches = gf.sample(graph, train_ids, gf.ShaDowKHopSampler([5, 5]), batch_size=64)
        input_nodes, output_nodes, subgraph = batches[0]
        ```
    """

    def __init__(
        self, fanouts: Fanouts, *, replace: bool = False, weights: str | None = None
    ) -> None:
        super().__init__(fanouts, Rules(replace, weights))

    def _draw_batch(self, graph: Topology, seeds: Columns, key: int) -> tuple[Nodes, Nodes, Graph]:
        subgraph = self.around(graph, roots_of(seeds), {}, key)
        subgraph.attrs = seed_attrs(seeds)
        outputs = {ntype: torch.from_numpy(columns["id"]) for ntype, columns in seeds.items()}
        return (nodes_in(graph, subgraph.frames["node"]), as_nodes(graph, outputs), subgraph)

    def around(
        self, graph: Topology, roots: Roots, targets: dict[EdgeType, list[Targets]], key: int
    ) -> Graph:
        expansion = Expansion(graph, self.rules, roots, targets)
        for depth, fanouts in enumerate(reversed(self.layers(graph))):
            expansion.grow(fanouts, derive(key, depth))
        return graph_of(expansion.frames(), expansion.induce())


class SAINTSampler(BuiltinSampler):
    """GraphSAINT's sampler: the subgraph on the nodes of a random walk from each seed.

    A step follows one of a node's outgoing edges, of any type; a walk ends early where there is
    none. The subgraph has each node once. Its `attrs` hold the seeds' `input_id`, and their rows in
    `seed_index`.

    Args:
        walk_length: The number of steps in each walk.

    Example:
        ```python
        subgraph = gf.sample(graph, train_ids, gf.SAINTSampler(4), batch_size=100)[0]
        ```
    """

    def __init__(self, walk_length: int) -> None:
        self.walk_length = whole_number(walk_length, "walk_length")
        if self.walk_length > LONGEST_WALK:
            raise ValueError(f"walk_length may be at most {LONGEST_WALK:,}")

    def __repr__(self) -> str:
        return f"SAINTSampler({self.walk_length})"

    def seed_table(self, graph: Topology, seeds: object) -> SeedTable:
        return with_times(graph, node_seeds(graph, seeds), None)

    def _draw_batch(self, graph: Topology, seeds: Columns, key: int) -> Graph:
        outgoing, first = flat.outgoing(graph), flat.first_nodes(graph)
        steps = [np.concatenate([first[ntype] + columns["id"] for ntype, columns in seeds.items()])]
        for step in range(self.walk_length):
            chosen, _ = pick_entries(outgoing, steps[-1], 1, True, derive(key, step))
            steps.append(outgoing.sources[chosen].astype(np.int64))
        visits = np.concatenate(steps)
        nodes = visits[np.sort(np.unique(visits, return_index=True)[1])]
        subgraph = induced(graph.relations, graph.counts, flat.by_type(graph, nodes), graph._finder)
        rows = {ntype: _rows(columns["id"]) for ntype, columns in seeds.items()}
        subgraph.attrs = as_attrs(seed_fields(seeds) | {"seed_index": rows})
        return subgraph


class ClusterGCNSampler(BuiltinSampler):
    """Splits the graph into `num_parts` with METIS.

    The seeds are part numbers, and a sample is the subgraph on the nodes of a batch of parts.

    Args:
        num_parts: The number of parts. METIS comes with the extra `graphfeed[cluster]`.

    Example:
        ```python
        batches = gf.sample(graph, range(100), gf.ClusterGCNSampler(100), batch_size=5)
        ```
    """

    def __init__(self, num_parts: int) -> None:
        self.num_parts = whole_number(num_parts, "num_parts", 1)

    def __repr__(self) -> str:
        return f"ClusterGCNSampler({self.num_parts})"

    def partition(self, graph: Topology) -> Nodes:
        """Each node's part: a tensor, or with several node types a dict of them."""
        parts = flat.partition(graph, self.num_parts)
        starts = flat.first_nodes(graph)
        each = {t: torch.tensor(parts[starts[t] :][:count]) for t, count in graph.counts.items()}
        return as_nodes(graph, each)

    def seed_table(self, graph: Topology, seeds: object) -> SeedTable:
        if isinstance(seeds, Seeds | dict):
            raise TypeError(
                "a ClusterGCNSampler's seeds are part numbers, such as range(num_parts)"
            )
        chosen = ids_or_mask(seeds, self.num_parts, "the seeds", "parts")
        return _Parts(graph, chosen, self.num_parts)

    def _batch_columns(self, graph: Topology, seeds: object) -> Columns:
        batch = super()._batch_columns(graph, seeds.nodes if isinstance(seeds, Seeds) else seeds)
        if isinstance(seeds, Seeds) and seeds.positions is not None:
            batch[_PARTS]["position"] = np.array(seeds.positions, np.int64)
        return batch

    def _draw_batch(self, graph: Topology, seeds: Columns, key: int) -> Graph:
        nodes = {ntype: seeds[ntype]["id"] for ntype in graph.counts}
        subgraph = induced(graph.relations, graph.counts, nodes, graph._finder)
        subgraph.attrs = {"input_id": torch.from_numpy(seeds[_PARTS]["position"])}
        return subgraph


class _Parts(SeedTable):
    """A batch takes its parts' nodes along, so that a worker needs no partition of its own."""

    def __init__(self, graph: Topology, chosen: Array, num_parts: int) -> None:
        super().__init__({_PARTS: {"id": chosen}})
        self._graph = graph
        parts = flat.partition(graph, num_parts)
        self._nodes, self._parts = graph.derived(
            ("by part", num_parts), lambda: (np.argsort(parts, kind="stable"), np.sort(parts))
        )

    def take(self, numbers: Array) -> Columns:
        batch = super().take(numbers)
        parts = np.unique(batch[_PARTS]["id"])
        runs = zip(*np.searchsorted(self._parts, [parts, parts + 1]), strict=True)
        nodes = np.concatenate([NONE, *(self._nodes[start:end] for start, end in runs)])
        return batch | {t: {"id": ids} for t, ids in flat.by_type(self._graph, nodes).items()}

    @cached_property
    def fingerprint(self) -> str:
        """It covers the partition, which may differ between builds of METIS."""
        arrays = (self.columns[_PARTS]["id"], self._nodes, self._parts)
        return xxhash.xxh3_64_hexdigest(b"".join(array.tobytes() for array in arrays))


def _rows(ids: Array) -> Array:
    """Each id's place among the distinct ones, in order of first appearance."""
    _, firsts, inverse = np.unique(ids, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]
