"""What DGL's negative samplers draw, from a batch's key."""

import numpy as np

from graphfeed._runtime.random import derive, integers
from graphfeed._util.aliases import Array
from graphfeed.graph.names import EdgeType
from graphfeed.topology.queries import NONE
from graphfeed.topology.topology import Topology

_ROUNDS = 4  # like DGL, it gives fewer pairs if the graph has hardly any to give


def absent_pairs(
    graph: Topology, etype: EdgeType, count: int, loops: bool, replace: bool, key: int
) -> tuple[Array, Array]:
    """Up to `count` uniform pairs that are not edges, for `GlobalUniform`."""
    relation, width = graph.relations[etype], graph.counts[etype[2]]
    height, found = graph.counts[etype[0]], NONE
    for turn in range(_ROUNDS):
        if len(found) >= count:
            break
        tries = (count - len(found) + 16) << turn
        src = integers(tries, height, derive(key, turn, 0))
        dst = integers(tries, width, derive(key, turn, 1))
        entries = graph._finder(etype).find(dst, src)
        owners = np.searchsorted(relation.indptr, entries.astype(relation.indptr.dtype), "right")
        pairs = src * width + dst
        good = ~np.isin(pairs, relation.sources[entries].astype(np.int64) * width + owners - 1)
        if not loops and etype[0] == etype[2]:
            good &= src != dst
        found = np.append(found, pairs[good])
        if not replace:
            found = found[np.sort(np.unique(found, return_index=True)[1])]
    return found[:count] // width, found[:count] % width
