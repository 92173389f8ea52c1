"""Seeds as checked columns, from which each batch takes its rows."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xxhash

from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError, IdError
from graphfeed.graph.edges import checked_ends
from graphfeed.graph.ids import as_id_vector, as_ids
from graphfeed.graph.names import AnyType, EdgeType, names_etype, of_type, resolve_type
from graphfeed.sampling.seeds import Seeds
from graphfeed.topology.checked_arrays import as_numbers, ids_below, ids_or_mask, one_each
from graphfeed.topology.relation import id_noun
from graphfeed.topology.topology import Topology

#: By type, arrays with a row per seed. Nodes have "id", and pairs "src" and "dst"; edges have all
#: three. "time", "label", "neg_src" and "neg_dst" are optional. A batch also has "position".
Columns = dict[Any, dict[str, Array]]
_Type = TypeVar("_Type", bound=AnyType)
_Resolve = Callable[[AnyType | None], _Type]


class SeedTable:
    """All the seeds, numbered type after type. They are copies, so they cannot change later."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return sum(map(count_of, self.columns.values()))

    def take(self, numbers: Array) -> Columns:
        batch, first = {}, 0
        for type_, columns in self.columns.items():
            end = first + count_of(columns)
            positions = numbers[(numbers >= first) & (numbers < end)] - first
            batch[type_] = {name: values[positions] for name, values in columns.items()}
            batch[type_].setdefault("position", positions)
            first = end
        return batch

    @cached_property
    def fingerprint(self) -> str:
        digest = xxhash.xxh3_64()
        for type_, columns in self.columns.items():
            for name, values in columns.items():
                digest.update(ascii((type_, name, values.dtype.name, values.shape)).encode())
                digest.update(values.tobytes())
        return digest.hexdigest()


def count_of(columns: dict[str, Array]) -> int:
    return len(next(iter(columns.values())))


def as_seeds(given: object, links: bool) -> Seeds:
    """Anything but a `Seeds` is nodes or, with `links`, edges or pairs."""
    if isinstance(given, Seeds):
        return given
    values: Any = given
    type_ = None
    head = given[0] if isinstance(given, tuple) and len(given) == 2 else None
    if names_etype(head):
        type_, values = values  # PyG's way of giving a type
    if not links:
        return Seeds(nodes=values, type=type_)
    one: Any = next(iter(values.values()), ()) if isinstance(values, Mapping) else values
    nested = isinstance(one, list | tuple) and len(one) > 0 and np.ndim(one[0]) > 0
    paired = nested or getattr(one, "ndim", 1) > 1
    return Seeds(pairs=values, type=type_) if paired else Seeds(edges=values, type=type_)


def node_seeds(graph: Topology, given: object) -> SeedTable:
    seeds = as_seeds(given, links=False)
    if seeds.nodes is None:
        raise TypeError("seeds that are edges or pairs need a LinkSampler around the sampler")
    resolve = partial(resolve_type, types=graph.counts, kind="node")
    columns = {
        ntype: {"id": ids_or_mask(ids, graph.counts[ntype], f"the seeds{of_type(ntype)}", "nodes")}
        for ntype, ids in _by_type(seeds.nodes, seeds.type, resolve).items()
    }
    return _finish(columns, seeds, resolve)


def link_seeds(graph: Topology, given: object, time: str | None) -> SeedTable:
    """Edges without times of their own take them from the edata `time`."""
    seeds = as_seeds(given, links=True)
    if seeds.nodes is not None:
        raise TypeError("a LinkSampler's seeds are edges or pairs, not nodes")
    resolve = graph.to_canonical_etype
    columns: Columns = {}
    for etype, pairs in _by_type(seeds.pairs, seeds.type, resolve).items():
        columns[etype] = _pairs(graph, etype, pairs)
    for etype, ids in _matching(seeds.ids, columns, "ids", resolve).items():
        what = f"the ids of the seed pairs{of_type(etype)}"
        columns[etype]["id"] = _one_id_each(ids, columns[etype], what)
    for etype, ids in _by_type(seeds.edges, seeds.type, resolve).items():
        columns[etype] = _edges(graph, etype, ids, time, columns.get(etype))
    for etype, negatives in _matching(seeds.negatives, columns, "negatives", resolve).items():
        columns[etype] |= _negatives(graph, etype, negatives, count_of(columns[etype]))
    return _finish(columns, seeds, resolve)


class Form(NamedTuple):
    """How the user gave the seeds, so that their own sampler gets each batch in the same way."""

    field: str
    by_type: bool
    type: AnyType | None

    @classmethod
    def of(cls, seeds: Seeds) -> "Form":
        field = next(f for f in ("nodes", "edges", "pairs") if getattr(seeds, f) is not None)
        return cls(field, isinstance(getattr(seeds, field), Mapping), seeds.type)

    def seeds(self, batch: Columns) -> Seeds:
        fields: dict[str, Any] = {}
        names = {"position": "positions", "time": "time", "label": "label", "neg_dst": "negatives"}
        names["id"] = "ids" if self.field == "pairs" else self.field
        for type_, columns in batch.items():
            own: dict[str, object] = {names[k]: v for k, v in columns.items() if k in names}
            if "src" in columns:
                own["pairs"] = columns["src"], columns["dst"]
            if "neg_src" in columns:
                own["negatives"] = np.stack([columns["neg_src"], columns["neg_dst"]])
            for name, value in own.items():
                fields[name] = {**fields.get(name, {}), type_: value} if self.by_type else value
        return Seeds(type=self.type, **fields)


def _by_type(given: object, type_: AnyType | None, resolve: _Resolve[_Type]) -> dict[_Type, object]:
    if not isinstance(given, Mapping):
        return {} if given is None else {resolve(type_): given}
    found = {resolve(name): values for name, values in given.items()}
    if len(found) < len(given):
        raise GraphError(f"the seeds name a type twice, in {listing(given)}")
    return found


def _matching(
    given: object, columns: Columns, name: str, resolve: _Resolve[_Type]
) -> dict[_Type, object]:
    if given is None:
        return {}
    found = _by_type(given, next(iter(columns), None), resolve)
    if found.keys() != columns.keys():
        raise GraphError(f"{name} must be a dict with the seeds' types, {listing(columns)}")
    return found


def _one_id_each(given: object, columns: dict[str, Array], what: str) -> Array:
    ids, count = ids_below(as_id_vector(given, what), (1 << 63) - 1, what), count_of(columns)
    if len(ids) != count:
        raise IdError(f"{what} number {len(ids):,}, but there are {count:,} seeds")
    return ids


def _finish(columns: Columns, seeds: Seeds, resolve: _Resolve[_Type]) -> SeedTable:
    for type_, given in _matching(seeds.time, columns, "time", resolve).items():
        what = f"the times of the seeds{of_type(type_)}"
        times = columns[type_]["time"] = one_each(given, count_of(columns[type_]), what).copy()
        if np.isnan(times).any():
            raise GraphError(f"{what} include NaN, at position {int(np.isnan(times).argmax()):,}")
    for type_, given in _matching(seeds.label, columns, "label", resolve).items():
        what, count = f"the labels of the seeds{of_type(type_)}", count_of(columns[type_])
        labels = columns[type_]["label"] = as_numbers(given, what).copy()
        if labels.shape[:1] != (count,) or labels.dtype.kind == "M":
            raise GraphError(
                f"{what} need {count:,} rows of numbers, not {labels.dtype}{labels.shape}"
            )
    for type_, given in _matching(seeds.positions, columns, "positions", resolve).items():
        what = f"the positions of the seeds{of_type(type_)}"
        columns[type_]["position"] = _one_id_each(given, columns[type_], what)
    return SeedTable(columns)


def _pairs(graph: Topology, etype: EdgeType, pairs: Any) -> dict[str, Array]:
    what = f"the seed pairs{of_type(etype)}"
    src, dst = checked_ends(pairs, what, IdError, "N")
    return {
        "src": ids_below(src, graph.counts[etype[0]], f"the sources of {what}"),
        "dst": ids_below(dst, graph.counts[etype[2]], f"the destinations of {what}"),
    }


def _edges(
    graph: Topology, etype: EdgeType, given: object, time: str | None, ends: dict[str, Array] | None
) -> dict[str, Array]:
    """A batch's edges come with their `ends`, which spare a search through all the edges."""
    own = [] if time in graph.ndata else [time]  # the time of its source is not when it happened
    relation, what = graph._with_edata(etype, own), f"the seed edges{of_type(etype)}"
    ids = ids_or_mask(given, relation.num_ids, what, id_noun(relation))
    if ends and len(ids) != count_of(ends):
        raise IdError(f"{what} number {len(ids):,}, but there are {count_of(ends):,} pairs")
    among = graph._finder(etype, True).find(ends["dst"], ids) if ends else None
    entries = relation.locate(ids, among)
    if ends and ((entries < 0).any() or not np.array_equal(relation.sources[entries], ends["src"])):
        raise IdError(f"{what} do not have the ends that pairs= gives. Pass only one of the two.")
    if (entries < 0).any():
        raise IdError(
            f"{what} include {int(ids[entries.argmin()]):,}, which edge_subset left out of this "
            "topology. Give held-out edges as Seeds(pairs=(src, dst), ids=their ids)."
        )
    columns = {
        "id": ids,
        "src": relation.sources[entries].astype(np.int64),
        "dst": np.searchsorted(relation.indptr, entries, "right") - 1,
    }
    if time in relation.edata:
        columns["time"] = relation.edata[time][entries]
    return columns


def _negatives(graph: Topology, etype: EdgeType, given: object, count: int) -> dict[str, Array]:
    what = f"the negatives of the seeds{of_type(etype)}"
    ids = as_ids(given, what)
    ends = {"neg_dst": ids[:, None] if ids.ndim == 1 else ids}
    if ids.ndim == 3 and len(ids) == 2:
        ends = {"neg_src": ids[0], "neg_dst": ids[1]}
    shape = ends["neg_dst"].shape
    if len(shape) != 2 or shape[0] != count or not shape[1]:
        raise IdError(
            f"{what} have shape {ids.shape}, but {count:,} seeds need ({count},), ({count}, k) "
            f"or (2, {count}, k)"
        )
    counts = {"neg_src": graph.counts[etype[0]], "neg_dst": graph.counts[etype[2]]}
    return {name: ids_below(each, counts[name], what) for name, each in ends.items()}
