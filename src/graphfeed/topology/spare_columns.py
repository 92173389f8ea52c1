"""Edge columns that a topology can draw by, although it does not hold them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from graphfeed._util.aliases import Array
from graphfeed.graph.names import EdgeType


class SpareColumn(NamedTuple):
    #: It changes whenever the values do.
    version: str
    #: Gives a number for each edge id. It can be pickled.
    read: Callable[[], Array]


#: By name, and then by edge type.
SpareColumns = Mapping[str, Mapping[EdgeType, SpareColumn]]


def versions(spare: SpareColumns) -> list[tuple[str, EdgeType, str]]:
    return [
        (name, t, each.version) for name, by_type in spare.items() for t, each in by_type.items()
    ]
