"""Seeds, as users give them and as a batch takes them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError, IdError
from graphfeed.graph.ids import as_id_vector, as_ids
from graphfeed.graph.names import EdgeType, is_etype, of_type, resolve_type
from graphfeed.topology.checked_arrays import as_numbers, ids_below, ids_or_mask, one_each
from graphfeed.topology.relation import id_noun
from graphfeed.topology.topology import Topology

#: By type, arrays with a row per seed. Nodes have "id", and pairs "src" and "dst"; edges have all
#: three. "time", "label", "neg_src" and "neg_dst" are optional. A batch also has "position".
Columns = dict[Any, dict[str, Array]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Seeds:
    """What to sample around: `nodes` or `edges`, as ids or a mask, or `pairs`, as `(src, dst)`.

    `time` and `label` have a row per seed. `negatives` gives each edge or pair its own negatives:
    destinations of shape `(N,)` or `(N, k)`, or both ends, of shape `(2, N, k)`. `type` is the
    seeds' node or edge type; for several, make every argument a dict by type. `ids` are the edge
    ids of `pairs`, by which their features are joined; without, those are their positions.

        gf.Seeds(pairs=(users, posts), type="likes", time=liked_at)
    """

    nodes: Any = None
    edges: Any = None
    pairs: Any = None
    type: Any = None
    time: Any = None
    label: Any = None
    negatives: Any = None
    ids: Any = None

    def __post_init__(self) -> None:
        given = [each for each in (self.nodes, self.edges, self.pairs) if each is not None]
        if len(given) != 1:
            raise TypeError("Seeds takes exactly one of nodes=, edges= and pairs=")
        if self.nodes is not None and self.negatives is not None:
            raise TypeError("negatives go with edges= or pairs=, not with nodes=")
        if self.ids is not None and self.pairs is None:
            raise TypeError("ids= goes with pairs=")
        if isinstance(given[0], Mapping) and self.type is not None:
            raise TypeError("seeds that are a dict by type need no type=")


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
            batch[type_]["position"], first = positions, end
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


def _with_type(given: Any) -> Any:
    """PyG's way of giving a type, `(type, seeds)`, as a dict."""
    pair = isinstance(given, tuple) and len(given) == 2
    return (
        {given[0]: given[1]}
        if pair and (isinstance(given[0], str) or is_etype(given[0]))
        else given
    )


def node_seeds(graph: Topology, given: Any, time: str | None) -> SeedTable:
    seeds = given if isinstance(given, Seeds) else Seeds(nodes=_with_type(given))
    if seeds.nodes is None:
        raise TypeError("seeds that are edges or pairs need a LinkSampler around the sampler")

    def resolve(name: Any) -> Any:
        return resolve_type(name, graph.counts, "node")

    columns = {
        ntype: {"id": ids_or_mask(ids, graph.counts[ntype], f"the seeds{of_type(ntype)}", "nodes")}
        for ntype, ids in _by_type(seeds.nodes, seeds.type, resolve).items()
    }
    return _finish(graph, columns, seeds, resolve, time)


def link_seeds(graph: Topology, given: Any, time: str | None) -> SeedTable:
    seeds = given = _with_type(given)
    if not isinstance(given, Seeds):
        one: Any = next(iter(given.values()), ()) if isinstance(given, Mapping) else given
        nested = isinstance(one, list | tuple) and len(one) > 0 and np.ndim(one[0]) > 0
        paired = nested or getattr(one, "ndim", 1) > 1
        seeds = Seeds(pairs=given) if paired else Seeds(edges=given)
    if seeds.nodes is not None:
        raise TypeError("a LinkSampler's seeds are edges or pairs, not nodes")
    resolve, columns = graph.to_canonical_etype, {}
    if seeds.pairs is not None:
        for etype, pairs in _by_type(seeds.pairs, seeds.type, resolve).items():
            columns[etype] = _pairs(graph, etype, pairs)
        for etype, ids in _matching(seeds.ids, columns, "ids", resolve).items():
            what, count = f"the ids of the seed pairs{of_type(etype)}", count_of(columns[etype])
            columns[etype]["id"] = ids_below(as_id_vector(ids, what), (1 << 63) - 1, what)
            if len(columns[etype]["id"]) != count:
                raise IdError(f"{what} number {len(ids):,}, but there are {count:,} pairs")
    else:
        for etype, ids in _by_type(seeds.edges, seeds.type, resolve).items():
            columns[etype] = _edges(graph, etype, ids, time)
    for etype, negatives in _matching(seeds.negatives, columns, "negatives", resolve).items():
        columns[etype] |= _negatives(graph, etype, negatives, count_of(columns[etype]))
    return _finish(graph, columns, seeds, resolve, time)


def _by_type(given: Any, type_: Any, resolve: Callable[[Any], Any]) -> dict[Any, Any]:
    if not isinstance(given, Mapping):
        return {resolve(type_): given}
    found = {resolve(name): values for name, values in given.items()}
    if len(found) < len(given):
        raise GraphError(f"the seeds name a type twice, in {listing(given)}")
    return found


def _matching(given: Any, columns: Columns, name: str, resolve: Any) -> dict[Any, Any]:
    if given is None:
        return {}
    found = _by_type(given, next(iter(columns), None), resolve)
    if found.keys() != columns.keys():
        raise GraphError(f"{name} must be a dict with the seeds' types, {listing(columns)}")
    return found


def _finish(
    graph: Topology, columns: Columns, seeds: Seeds, resolve: Any, time: str | None
) -> SeedTable:
    if seeds.time is not None and not time:
        raise ValueError(
            "the seeds have times, but the sampler has no time=, so it would draw from their future"
        )
    for type_, given in _matching(seeds.time, columns, "time", resolve).items():
        what = f"the times of the seeds{of_type(type_)}"
        times = columns[type_]["time"] = one_each(given, count_of(columns[type_]), what).copy()
        if np.isnan(times).any():
            raise GraphError(f"{what} include NaN, at position {int(np.isnan(times).argmax()):,}")
    for each in columns.values() if time else ():
        if "time" not in each:
            raise ValueError("a sampler with time= needs a time for each seed: pass Seeds(time=)")
        own = each["time"].dtype
        for theirs in (r.edata[time].dtype for r in graph.relations.values() if time in r.edata):
            if (own.kind == "M") != (theirs.kind == "M"):
                raise GraphError(f"the seeds' times, of {own}, cannot be compared with {theirs}")
        each["time"] = each["time"].view(np.int64) if own.kind == "M" else each["time"]
    for type_, given in _matching(seeds.label, columns, "label", resolve).items():
        what, count = f"the labels of the seeds{of_type(type_)}", count_of(columns[type_])
        labels = columns[type_]["label"] = as_numbers(given, what).copy()
        if labels.shape[:1] != (count,) or labels.dtype.kind == "M":
            raise GraphError(
                f"{what} need {count:,} rows of numbers, not {labels.dtype}{labels.shape}"
            )
    return SeedTable(columns)


def _pairs(graph: Topology, etype: EdgeType, pairs: Any) -> dict[str, Array]:
    what = f"the seed pairs{of_type(etype)}"
    if not hasattr(pairs, "__len__") or len(pairs) != 2:
        raise IdError(f"{what} must be (sources, destinations) or an array of shape (2, N)")
    columns = {}
    for name, end, ntype in zip(("src", "dst"), pairs, etype[::2], strict=True):
        ends = f"the {'sources' if name == 'src' else 'destinations'} of {what}"
        columns[name] = ids_below(as_id_vector(end, ends), graph.counts[ntype], ends)
    if len(columns["src"]) != len(columns["dst"]):
        raise IdError(f"{what} have {len(pairs[0]):,} sources but {len(pairs[1]):,} destinations")
    return columns


def _edges(graph: Topology, etype: EdgeType, given: Any, time: str | None) -> dict[str, Array]:
    relation, what = graph.relations[etype], f"the seed edges{of_type(etype)}"
    ids = ids_or_mask(given, relation.num_ids, what, id_noun(relation))
    entries = relation.locate(ids)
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


def _negatives(graph: Topology, etype: EdgeType, given: Any, count: int) -> dict[str, Array]:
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
