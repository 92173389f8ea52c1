"""Reserved column names, and the names of node and edge types."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Literal, TypeAlias, TypeGuard, TypeVar, cast

from graphfeed._util.messages import listing
from graphfeed.errors import GraphError

NID = "_ID"
EID = "_ID"

EdgeType = tuple[str, str, str]
AnyType = str | EdgeType

_T = TypeVar("_T")
_Type = TypeVar("_Type", bound=AnyType)
#: One value, or with several node or edge types, a dict of them by type.
ByType: TypeAlias = _T | Mapping[str, _T] | Mapping[EdgeType, _T] | Mapping[AnyType, _T]

# The rows that a column describes. A graph has "node" and "edge"; a block, "src", "dst" and "edge".
Part = Literal["node", "src", "dst", "edge"]

# A homogeneous graph is a heterogeneous one with these two types. They are DGL's names.
NTYPE = "_N"
ETYPE: EdgeType = (NTYPE, "_E", NTYPE)

# In a sample's `attrs`: the edge types that `add_reverse` made, which read their forward types'
# features; and whether a pair graph's edge ids are only its pairs' positions among the seeds.
ADDED_REVERSES = "added_reverses"
BY_POSITION = "ids_are_positions"
# Also there, where a user's sampler added columns to the graph: their names. A store keeps those.
SAMPLER_COLUMNS = "sampler_columns"
# And where the graph was PyG's, what it takes to give that back: the form of its edges, what its
# class answered about batching, and the slices of a batch that counts alone cannot take apart.
PYG_FORM = "pyg_form"
PYG_BATCHING = "pyg_batching"
PYG_SLICES = "pyg_slices"

# What samplers add to a batch. No feature storage could give it back, so a store always keeps it.
SAMPLER_FIELDS = frozenset(
    {
        ADDED_REVERSES,
        NID,
        SAMPLER_COLUMNS,
        "_TYPE",
        "_orig_edge_index",
        "batch",
        "batch_size",
        "dst_neg_index",
        "dst_pos_index",
        "edge_label",
        "edge_label_id",
        "edge_label_index",
        "edge_label_time",
        "edge_norm",
        "edge_weights",
        "input_id",
        "node_norm",
        "num_sampled_edges",
        "num_sampled_nodes",
        "ptr",
        "root_n_id",
        "seed_index",
        "seed_label",
        "seed_time",
        "src_index",
    }
)


def of_type(type_: AnyType | None) -> str:
    """The words that name a type in a message, or nothing where the graph has no named types."""
    return "" if type_ in (None, NTYPE, ETYPE) else f" of type {type_!r}"


def is_etype(value: object) -> TypeGuard[EdgeType]:
    return isinstance(value, tuple) and len(value) == 3 and all(isinstance(s, str) for s in value)


def names_etype(value: object) -> bool:
    """Whether it is an edge type, or stands for one as its relation or its pair of ends."""
    parts = value if isinstance(value, tuple) and len(value) in (2, 3) else (value,)
    return all(isinstance(part, str) for part in parts)


def check_etype(value: object) -> EdgeType:
    if not is_etype(value):
        raise GraphError(
            f"an edge type is three strings, (source, relation, destination), but got {value!r}"
        )
    return (value[0], value[1], value[2])


class TypeIndex(Collection[_Type]):
    """Types among which many are to be looked up, which then takes no search."""

    def __init__(self, types: Iterable[_Type]) -> None:
        self._types = dict.fromkeys(types)

    def __contains__(self, name: object) -> bool:
        return name in self._types

    def __iter__(self) -> Iterator[_Type]:
        return iter(self._types)

    def __len__(self) -> int:
        return len(self._types)

    @cached_property
    def by_short_name(self) -> dict[object, list[_Type]]:
        found: dict[object, list[_Type]] = {}
        for each in self._types:
            for name in (each[1], each[::2]) if isinstance(each, tuple) else ():
                found.setdefault(name, []).append(each)
        return found


def match_type(name: object, types: Collection[_Type]) -> _Type | None:
    """The one of `types` that `name` means, or None.

    An edge type also goes by its relation or by `(source, destination)`, if no other does.
    """
    if name in types:
        return cast(_Type, name)
    if isinstance(types, TypeIndex):
        matches: list[_Type] = types.by_short_name.get(name, [])
    elif isinstance(name, tuple):
        matches = [each for each in types if isinstance(each, tuple) and each[::2] == name]
    else:
        matches = [each for each in types if isinstance(each, tuple) and each[1] == name]
    if len(matches) > 1:
        raise GraphError(
            f"the {'pair of ends' if isinstance(name, tuple) else 'relation'} {name!r} is "
            f"ambiguous: it could mean {listing(matches)}. "
            "Give the whole (source, relation, destination)."
        )
    return matches[0] if matches else None


def resolve_type(name: object, types: Collection[_Type], kind: str) -> _Type:
    """Like `match_type`, but the type must exist. None means the only type that there is."""
    if name is None:
        if len(types) != 1:
            raise GraphError(f"say which {kind} type is meant; the graph has {listing(types)}")
        return next(iter(types))
    found = match_type(name, types)
    if found is None:
        raise GraphError(f"there is no {kind} type {name!r}; the graph has {listing(types)}")
    return found
