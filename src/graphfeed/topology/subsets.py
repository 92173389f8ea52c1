"""Keeping only some edges, and noticing when the reverses of the others stay."""

from collections.abc import Mapping

from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing, warn_caller
from graphfeed.graph.names import EdgeType, of_type
from graphfeed.topology.relation import Relation
from graphfeed.topology.symmetry import NEARLY_ALL, Ends, mirrors, occur, some_of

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
    own = [etype for etype in whole if etype not in added_reverses]
    turned, opposite = {t[::-2] for t in masks}, {t[::-2] for t in own}
    asked = [t for t in own if t[::2] in turned or (t in masks and t[::2] in opposite)]
    pairs = mirrors({etype: _listed(whole[etype]) for etype in asked})
    named = {frozenset(pair): pair for pair in [*pairs.items(), *named_reverses]}
    for one, other in named.values():
        if (one in masks) != (other in masks):
            warn_caller(
                f"the subset names only one of {listing((one, other))}, so the other keeps the "
                "reverses of the edges that are left out. Name both."
            )
    for one, other in pairs.items():
        if one in masks and other in masks and _parts_links(whole, kept, masks, one, other):
            warn_caller(
                f"the edges{of_type(one)} run both ways, but the subset leaves some out and keeps "
                "their reverses. If they are test edges, that leaks held-out links: split the "
                "links, and keep both directions of each together."
            )
            break
    return kept


def _listed(relation: Relation, chosen: Array | None = None) -> Ends:
    """The edges that the user gave, or those of them whose ids are `chosen`."""
    src, dst = relation.sources, relation.destinations()
    if chosen is None and not relation.mirrored:
        return src, dst
    wanted = relation.signed_ids >= 0
    wanted &= True if chosen is None else relation.by_entry(chosen)
    return src[wanted], dst[wanted]


def _parts_links(
    whole: _Relations,
    kept: _Relations,
    masks: dict[EdgeType, Array],
    one: EdgeType,
    other: EdgeType,
) -> bool:
    dropped, own = some_of(one, _listed(whole[one], ~masks[one])), _listed(kept[one])
    reverses = own if one == other else _listed(kept[other])
    parted = occur(dropped[::-1], reverses) & ~occur(dropped, own)
    # Keeping just one direction of every link holds nothing out.
    halved = parted.all() and not occur(some_of(one, own)[::-1], reverses).any()
    return bool(parted.sum() > (1 - NEARLY_ALL) * len(parted) and not halved)
