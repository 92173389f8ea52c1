"""Which graph something was made from. Propagated features and samples both record it, so that
features never show a sample the edges that it was drawn without.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from graphfeed._util.aliases import Fields

KEY = "graphfeed_exposures"
_QUOTED = re.compile(r"""(['"])(?:\\.|(?!\1).)*\1""")
_BUILTIN = re.compile(r"(Neighbor|Labor|Hop|ShaDowKHop|Link|ClusterGCN|SAINT)Sampler\(")


class Lineage(NamedTuple):
    fingerprint: str
    #: How many it has. Samples record it only for a subset, since it tells only between relatives.
    edges: int = -1
    #: The fingerprints of the topologies of which it is an `edge_subset`, at any remove.
    parents: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, fields: Fields) -> "Lineage":
        parents = tuple(map(str, fields["parents"]))
        return cls(str(fields["fingerprint"]), int(fields["edges"]), parents)

    def to_json(self) -> Fields:
        return {"fingerprint": self.fingerprint, "edges": self.edges, "parents": [*self.parents]}

    def within(self, other: "Lineage") -> bool | None:
        """Whether `other` has all of this graph's edges, or None if that cannot be told."""
        if other.fingerprint in (self.fingerprint, *self.parents):
            return True
        if self.fingerprint in other.parents:
            return self.edges == other.edges
        related = not set(self.parents).isdisjoint(other.parents)
        return False if related and self.edges > other.edges else None


class Exposure(NamedTuple):
    """How some samples are drawn. A part that is not known is None."""

    graph: Lineage | None = None
    #: The sampler's keyword that keeps edges from them, such as "time"; or "" if it has none.
    hides: str | None = None


UNTOLD = Exposure()


def hidden_by(sampler: str) -> str | None:
    """`Exposure.hides`, from a sampler's `repr`, which is all that a store may know of it."""
    if found := re.search(r"\b(time|exclude)=[^,=]*''", _QUOTED.sub("''", sampler)):
        return found[1]
    # A fan-out of 0 may be there to hold out an edge type.
    return "" if _BUILTIN.match(sampler) and not re.search(r": 0[,}]", sampler) else None


def exposures_in(origin: Fields) -> list[Exposure]:
    """Those that a source's metadata record, or else what their `sampling` tells."""
    if KEY in origin:
        return [Exposure(graph and Lineage.from_json(graph), hides) for graph, hides in origin[KEY]]
    sampling = origin.get("sampling")
    if isinstance(sampling, dict) and {"graph_hash", "sampler"} <= sampling.keys():
        return [Exposure(Lineage(sampling["graph_hash"]), hidden_by(str(sampling["sampler"])))]
    return [UNTOLD]


def to_json(exposures: Iterable[Exposure]) -> list[list[object]]:
    return [[graph and graph.to_json(), hides] for graph, hides in exposures]
