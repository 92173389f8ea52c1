"""Keeping only some edges, and noticing when the reverses of the others stay."""

from collections.abc import Mapping

from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing, warn_caller
from graphfeed.graph.names import EdgeType, of_type
from graphfeed.topology.relation import Relation
from graphfeed.topology.symmetry import Directions, mirrors

_Relations = Mapping[EdgeType, Relation]


def subset(
    whole: _Relations,
    masks: dict[EdgeType, Array],
    added_reverses: Mapping[EdgeType, EdgeType],
    named_reverses: list[tuple[EdgeType, EdgeType]],
) -> dict[EdgeType, Relation]:
    """`masks` go by edge id. A type without one stays whole, or follows its added reverse."""
    for pair in added_reverses.items():
        for one, other in (pair, pair[::-1]):
            if other in masks:
                masks.setdefault(one, masks[other])
    kept = {
        etype: relation.select(relation.by_entry(masks[etype])) if etype in masks else relation
        for etype, relation in whole.items()
    }
    turned = {(etype[2], etype[0]) for etype in masks}
    own = [t for t in whole if t not in added_reverses]
    opposite = {(t[2], t[0]) for t in own}
    asked = [t for t in own if t[::2] in turned or (t in masks and t[::2] in opposite)]
    pairs = list(mirrors({etype: Directions.of_relation(etype, whole[etype]) for etype in asked}))
    for one, other in {frozenset(pair): pair for pair in [*pairs, *named_reverses]}.values():
        if (one in masks) != (other in masks):
            warn_caller(
                f"the subset names only one of {listing((one, other))}, so the other keeps the "
                "reverses of the edges that are left out. Name both."
            )
        elif one in masks and (one, other) in pairs and not _mirrored(kept, one, other):
            warn_caller(
                f"every edge{of_type(one)} has its reverse, but the subset keeps some edges and "
                "leaves out their reverses, which leaks held-out links. Split the links, and keep "
                "both directions of each together."
            )
    return kept


def _mirrored(kept: _Relations, one: EdgeType, other: EdgeType) -> bool:
    directions = {etype: Directions.of_relation(etype, kept[etype]) for etype in {one, other}}
    return directions[one].backward == directions[other].forward
