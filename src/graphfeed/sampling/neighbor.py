"""Layer-wise neighbour sampling into blocks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from graphfeed.core.arguments import whole_number
from graphfeed.core.block import Block
from graphfeed.core.edges import Edges
from graphfeed.core.errors import GraphError
from graphfeed.core.frames import Frame
from graphfeed.core.ids import Array
from graphfeed.core.names import EID, NID, EdgeType, listing, resolve_type
from graphfeed.core.pool import empty_array
from graphfeed.core.random import derive
from graphfeed.sampling import kernels
from graphfeed.sampling.seeds import SeedBatch
from graphfeed.sampling.topology import Csc, Topology

MOST_NEIGHBORS = (1 << 31) - 1


class NeighborSampler:
    """Draws each node's in-neighbours uniformly, layer by layer, as DGL's sampler does.

    `fanouts` has one entry per layer, and the last is the seeds'. An entry is a count, -1 for all
    neighbours, or a dict of those by edge type. A sample is `(input_nodes, output_nodes, blocks)`;
    the last block's `dstdata["input_id"]` gives each seed's position among the seeds.
    """

    gives_blocks = True

    def __init__(
        self, fanouts: Sequence[int | Mapping[Any, int]], *, replace: bool = False
    ) -> None:
        if isinstance(fanouts, int | str | Mapping) or not len(fanouts):
            raise ValueError(f"fanouts must be a list with one entry per layer, but is {fanouts!r}")
        self.fanouts = [
            {etype: _fanout(count) for etype, count in layer.items()}
            if isinstance(layer, Mapping)
            else _fanout(layer)
            for layer in fanouts
        ]
        self.replace = bool(replace)

    def __repr__(self) -> str:
        return f"NeighborSampler({self.fanouts}{', replace=True' * self.replace})"

    def check(self, graph: Topology) -> None:
        """Raise if this sampler cannot be used on `graph`."""
        for layer in self.fanouts:
            _by_etype(layer, graph)

    def sample(self, graph: Topology, seeds: SeedBatch, key: int) -> tuple[Any, Any, list[Block]]:
        none = np.empty(0, np.int64)
        nodes = {ntype: seeds.nodes.get(ntype, none) for ntype in graph.counts}
        blocks: list[Block] = []
        for depth, layer in enumerate(reversed(self.fanouts)):
            block, nodes = self._layer(graph, nodes, _by_etype(layer, graph), derive(key, depth))
            blocks.insert(0, block)
        for ntype, frame in blocks[-1].frames["dst"].items():
            frame.columns["input_id"] = torch.from_numpy(seeds.positions.get(ntype, none))
        inputs = {ntype: frame[NID] for ntype, frame in blocks[0].frames["src"].items()}
        outputs = {ntype: blocks[-1].frames["dst"][ntype][NID] for ntype in seeds.nodes}
        if len(graph.counts) == 1:
            return *inputs.values(), *outputs.values(), blocks  # type: ignore[return-value]
        return inputs, outputs, blocks

    def _layer(
        self, graph: Topology, dst: dict[str, Array], fanouts: dict[EdgeType, int], key: int
    ) -> tuple[Block, dict[str, Array]]:
        picked = {
            etype: _pick(csc, dst[etype[2]], fanouts[etype], self.replace, derive(key, number))
            for number, (etype, csc) in enumerate(graph.relations.items())
        }
        src = {
            ntype: _number(
                nodes, [p[0][0] for t, p in picked.items() if t[0] == ntype], graph.counts[ntype]
            )
            for ntype, nodes in dst.items()
        }
        adjacency = {
            etype: Edges(torch.from_numpy(index), torch.from_numpy(offsets))
            for etype, (index, offsets, _) in picked.items()
        }
        block = Block.unchecked(
            adjacency,
            {
                "src": {ntype: _frame(NID, ids) for ntype, ids in src.items()},
                "dst": {ntype: _frame(NID, ids) for ntype, ids in dst.items()},
                "edge": {etype: _frame(EID, eids) for etype, (_, _, eids) in picked.items()},
            },
        )
        return block, src


def _fanout(count: Any) -> int:
    count = whole_number(count, "a fan-out", -1)
    if count > MOST_NEIGHBORS:
        raise ValueError(f"a fan-out may be at most {MOST_NEIGHBORS:,}; -1 takes all neighbours")
    return int(count)


def _by_etype(layer: int | dict[Any, int], graph: Topology) -> dict[EdgeType, int]:
    if isinstance(layer, int):
        return dict.fromkeys(graph.relations, layer)
    fanouts = {resolve_type(name, graph.relations, "edge"): count for name, count in layer.items()}
    if missing := [etype for etype in graph.relations if etype not in fanouts]:
        raise GraphError(f"the fan-outs leave out {listing(missing)}; give 0 to sample none")
    return fanouts


def _frame(name: str, ids: Array) -> Frame:
    return Frame(len(ids), {name: torch.from_numpy(ids)})


def _pick(
    csc: Csc, nodes: Array, fanout: int, replace: bool, key: int
) -> tuple[Array, Array, Array]:
    """The edges drawn for `nodes`: their index (sources still global), offsets and ids."""
    replace = replace and fanout >= 0
    spans = empty_array((len(nodes), 2), np.int64)
    offsets = empty_array((len(nodes) + 1,), np.int64)
    kernels.count_picks(csc.indptr, nodes, fanout, replace, spans, offsets)
    count = int(offsets[-1])
    index, picks = empty_array((2, count), np.int64), empty_array((count,), np.int64)
    kernels.pick_uniform(spans, offsets, replace, np.uint64(key), picks, index[1])
    kernels.look_up(csc.indices, csc.eids, picks, index[0])
    return index, offsets, picks


def _number(known: Array, sources: list[Array], num_nodes: int) -> Array:
    """Make `sources` local, in place. Returns `known`, then the new nodes as they appear."""
    most = len(known) + min(num_nodes, sum(map(len, sources)))
    slots = 1 << (2 * most).bit_length()
    direct = num_nodes <= 4 * slots  # clearing an entry per node then costs less than hashing
    table = empty_array((num_nodes if direct else slots,), np.int32 if most < 1 << 31 else np.int64)
    table.fill(-1)
    nodes, count = empty_array((most,), np.int64), len(known)
    nodes[:count] = known
    kernels.index_nodes(table, direct, nodes, count)
    for ids in sources:
        count = kernels.relabel(table, direct, nodes, count, ids)
    return nodes[:count]
