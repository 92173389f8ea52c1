"""Telling whether some edges are the reverses of others, in one pass and with no sort."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed.graph.names import EdgeType
from graphfeed.topology.relation import Relation


class Directions(NamedTuple):
    """Sums of hashes, which are equal for the same edges in any order, and otherwise hardly."""

    forward: int
    #: The same, with every edge turned round.
    backward: int

    @classmethod
    def of_list(cls, etype: EdgeType, src: Array, dst: Array) -> "Directions":
        """A loop has no direction, and is left out."""
        return cls(*_of_list(src, dst, etype[0] == etype[2]))

    @classmethod
    def of_relation(cls, etype: EdgeType, relation: Relation) -> "Directions":
        """Those that `add_reverse` added to their own type are left out too."""
        arrays = relation.starts, relation.sources, relation.signed_ids
        return cls(*_of_relation(*arrays, etype[0] == etype[2]))


def mirrors(directions: Mapping[EdgeType, Directions]) -> Iterator[tuple[EdgeType, EdgeType]]:
    """Each type with one that has just the reverses of its edges. That is itself, if it can be."""
    known = {(t[0], t[2], each.forward): t for t, each in directions.items() if each.forward}
    for etype, (forward, backward) in directions.items():
        if (other := known.get((etype[2], etype[0], backward))) is not None:
            yield etype, etype if etype[0] == etype[2] and forward == backward else other


@kernel
def _hash(src: int, dst: int) -> np.uint64:
    bits = (np.uint64(src + 1) * np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(dst)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@kernel
def _of_list(src: Array, dst: Array, one_type: bool) -> tuple[int, int]:
    forward = backward = np.uint64(0)
    for i in range(len(src)):
        counts = np.uint64(not one_type or src[i] != dst[i])
        forward += _hash(src[i], dst[i]) * counts
        backward += _hash(dst[i], src[i]) * counts
    return forward, backward  # type: ignore[return-value]


@kernel
def _of_relation(starts: Array, src: Array, signed_ids: Array, one_type: bool) -> tuple[int, int]:
    forward = backward = np.uint64(0)
    for node in range(len(starts) - 1):
        for at in range(starts[node], starts[node + 1]):
            counts = np.uint64(signed_ids[at] >= 0 and (not one_type or src[at] != node))
            forward += _hash(src[at], node) * counts
            backward += _hash(node, src[at]) * counts
    return forward, backward  # type: ignore[return-value]
