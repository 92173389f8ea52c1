"""Plain versions of what the samplers do, and the statistics that compare them."""

import itertools
import math
from collections import Counter

import numpy as np
import torch
from support import COUNTS, NODES, random_edges, typed_edges

import graphfeed as gf

UNTYPED = ("_N", "_E", "_N")


def fits(counts, chances):
    """Pearson's test against `chances`, with its bound four standard deviations out."""
    total, freedom = sum(counts.values()), len(chances) - 1
    if not freedom:
        return set(counts) == set(chances)
    statistic = sum((counts[k] - total * p) ** 2 / (total * p) for k, p in chances.items())
    return set(counts) <= set(chances) and statistic <= freedom + 4 * math.sqrt(2 * freedom)


def is_uniform(counts, cells):
    return len(counts) == cells and fits(counts, dict.fromkeys(counts, 1 / cells))


def agree(first, second):
    """Pearson's test that two equally large sets of counts have one distribution.

    The bound is wider, since a peer's draws may depend on its threads as well as on its seed.
    """
    assert sum(first.values()) == sum(second.values())
    cells = set(first) | set(second)
    statistic = sum((first[k] - second[k]) ** 2 / (first[k] + second[k]) for k in cells)
    return statistic <= len(cells) - 1 + 6 * math.sqrt(2 * (len(cells) - 1))


def chances_of_draws(weights, count, replace):
    """The chance of each sorted outcome, when each draw is in proportion to what is left."""
    chances = Counter()
    for order in itertools.product([k for k, w in weights.items() if w], repeat=count):
        chance, left = 1.0, dict(weights)
        for edge in order:
            chance *= left[edge] / sum(left.values())
            left[edge] *= replace
        chances[tuple(sorted(order))] += chance
    return {outcome: chance for outcome, chance in chances.items() if chance}


class World:
    """A small graph as plain lists, with a time for each edge, and as a topology."""

    def __init__(self, typed):
        self.typed = typed
        self.edges = typed_edges() if typed else {UNTYPED: tuple(random_edges(edges=500))}
        self.counts = COUNTS if typed else {"_N": NODES}
        rng = np.random.default_rng(2)
        self.times = {t: rng.integers(40, size=len(src)) for t, (src, _) in self.edges.items()}
        self.graph = gf.Topology.from_edges(self.edges, self.counts, edata={"t": self.times})
        self.ntype, self.etype = ("post", ("user", "likes", "post")) if typed else ("_N", UNTYPED)
        self.triples = [
            (etype, number, (etype[0], u), (etype[2], v))
            for etype, (src, dst) in self.edges.items()
            for number, (u, v) in enumerate(zip(src.tolist(), dst.tolist(), strict=True))
        ]

    def hops(self, roots, count, allowed=lambda etype, number: True):
        """Breadth first: the nodes that each hop adds, and the edges that it follows."""
        nodes, edges, seen = [set(roots)], [], set(roots)
        for _ in range(count):
            hop = [e for e in self.triples if e[3] in nodes[-1] and allowed(*e[:2])]
            edges.append({e[:2] for e in hop})
            nodes.append({e[2] for e in hop} - seen)
            seen |= nodes[-1]
        return nodes, edges

    def among(self, nodes):
        return {e[:2] for e in self.triples if e[2] in nodes and e[3] in nodes}

    def edges_of(self, graph):
        """A sample's edges as (type, id), once each has been held against the edge lists."""
        found = []
        for etype, (src, dst) in self.edges.items():
            (u, v), ids = graph.edges(etype=etype), graph.edges[etype].data[gf.EID]
            ends = (graph.srcnodes, graph.dstnodes) if graph.is_block else (graph.nodes,) * 2
            assert torch.equal(ends[0][etype[0]].data[gf.NID][u], src[ids])
            assert torch.equal(ends[1][etype[2]].data[gf.NID][v], dst[ids])
            if isinstance(graph, gf.Graph | gf.Block):
                indptr = graph.csc(etype)[0]
                assert torch.equal(torch.repeat_interleave(indptr.diff()), v.sort().values)
                assert len(indptr) == len(ends[1][etype[2]].data[gf.NID]) + 1
            found += [(etype, number) for number in ids.tolist()]
        return found

    def nodes_of(self, graph):
        return [(t, n) for t in self.counts for n in graph.nodes[t].data[gf.NID].tolist()]

    def to_dgl(self, dgl):
        return dgl.heterograph(self.edges, self.counts)

    def to_pyg(self, pyg):
        data = pyg.data.HeteroData() if self.typed else pyg.data.Data()
        for ntype, count in self.counts.items():
            (data[ntype] if self.typed else data).num_nodes = count
        for etype, ends in self.edges.items():
            store = data[etype] if self.typed else data
            store.edge_index, store.t = torch.stack(ends), torch.from_numpy(self.times[etype])
        return data

    def own(self, value, type_):
        """The value for one type of what is a dict by type in a typed graph."""
        return value[type_] if self.typed else value
