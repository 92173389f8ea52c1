"""A relation arranged for drawing by weight or by time."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError
from graphfeed.graph.names import EdgeType, of_type
from graphfeed.topology import picks
from graphfeed.topology.hubs import EdgeFinder, Hubs
from graphfeed.topology.node_ranges import RANGE, EdgeColumn, joined, node_ranges
from graphfeed.topology.relation import Relation, unsigned
from graphfeed.topology.topology import Topology

HEAVIEST = 1e200  # so that no sum of weights overflows
# A tree draws other edges for the same key than running sums do, so this is released behaviour.
_LARGEST_WITHOUT_TREE = 10_000


class Weights(NamedTuple):
    """As `picks.pick_weighted` takes them. None is 0."""

    values: Array
    #: Running sums of `values`, starting again at each node.
    sums: Array
    hub_firsts: Array
    hub_offsets: Array
    trees: Array

    @classmethod
    def of(cls, relation: Relation, name: str) -> "Weights":
        values, sums = _widened(relation, name, True), EdgeColumn(relation, np.float64)
        for each in node_ranges(relation):
            own = each.edata[name].astype(np.float64)
            _add_up(each.starts, own)
            sums.add(own)
        hubs = Hubs.of(relation, _LARGEST_WITHOUT_TREE)
        if len(trees := np.empty(hubs.offsets[-1] // picks.EDGES_PER_SUM)):
            picks.grow_trees(values, *hubs, trees)
        return cls(values, sums.finish(), *hubs, trees)


class Neighborhoods(NamedTuple):
    """With `times`, each node's edges are oldest first."""

    relation: Relation
    times: Array | None
    weights: Weights | None
    #: Gives the finder of these entries by source or, for True, by id.
    finder: Callable[[bool], EdgeFinder]
    #: Views of `relation.unchecked`, made once: its starts, and its sources with their signed ids.
    starts: Array
    columns: tuple[Array, Array]


def cutoffs(times: Array, dtype: np.dtype, inclusive: bool = False) -> Array:
    """Seeds' times for edges' times of `dtype`, such that `edge < seed` keeps its meaning.

    With `inclusive`, it is `edge <= seed` that does.
    """
    if inclusive and times.dtype.kind == "f" != dtype.kind:
        times = np.floor(times)
    elif (
        not inclusive
        and times.dtype.kind == "f"
        and (dtype.kind != "f" or times.itemsize < dtype.itemsize)
    ):
        # It may have been rounded up, so take the earliest time that would round to it.
        below = np.nextafter(times, -np.inf, dtype=times.dtype).astype(np.float64)
        times = below if times.itemsize == 8 else (below + times) / 2
    if dtype.kind == "f":
        # Rounded as the edges' times were, or an edge could seem earlier than itself.
        with np.errstate(over="ignore"):
            return times.astype(dtype).astype(np.float64)
    if times.dtype.kind == "f":
        times = np.clip(np.ceil(times.astype(np.float64)), -(2.0**63), 2.0**63 - 1024)
    return times.astype(np.int64)


def neighborhoods(
    graph: Topology, weights: str | None, time: str | None
) -> dict[EdgeType, Neighborhoods]:
    """An edge type without the named edata is drawn from uniformly, or at any time."""

    def make() -> dict[EdgeType, Neighborhoods]:
        names = graph._edata_names
        for argument, name in (("weights", weights), ("time", time)):
            if name in names and name in graph.ndata:
                raise GraphError(
                    f"{argument}={name!r} is among both the topology's ndata and its edata. "
                    "Give it to the nodes or to the edges."
                )
            if name is not None and name not in names and name not in graph.ndata:
                raise GraphError(
                    f"{argument}={name!r} is not among the topology's edata, which are "
                    f"{listing(names)}. Pass it as edata= or ndata= when you build the topology. "
                    "In a dataset, it must be an edge feature of one number, and not of classes."
                )
        relations = {etype: graph._with_edata(etype, (weights, time)) for etype in graph.relations}
        for ntype, times in graph.ndata.get(time or "", {}).items():
            if (unknown := np.isnan(times)).any():
                node = f"node {int(unknown.argmax())}{of_type(ntype)}"
                raise GraphError(f"{node} has nan as its {time!r}, but a time must be a number")
        for pair in () if time in graph.ndata else graph.named_reverses():
            if len({time in relations[etype].edata for etype in pair}) > 1:
                raise GraphError(
                    f"only one of {listing(pair)} has the edata {time!r}, so the other would show "
                    "the future. Give it to both."
                )
        return {t: _arrange(t, each, weights, time) for t, each in relations.items()}

    return graph.derived(("neighborhoods", weights, time), make)


def _arrange(
    etype: EdgeType, relation: Relation, weight: str | None, time: str | None
) -> Neighborhoods:
    """Edges are copied only if some must move or go."""
    ranges = node_ranges(relation) if relation.edata else ()
    if False in [_is_ready(etype, each, weight, time) for each in ranges]:
        relation = joined(relation, (_ready(each, weight, time) for each in node_ranges(relation)))
    weighed = Weights.of(relation, weight) if weight in relation.edata else None
    times = None
    if time in relation.edata:
        times = _widened(relation, time, relation.edata[time].dtype.kind == "f")
    finder, raw = cache(partial(EdgeFinder, relation)), relation.unchecked
    columns = raw.sources, raw.signed_ids
    return Neighborhoods(relation, times, weighed, finder, raw.starts, columns)


def _is_ready(etype: EdgeType, relation: Relation, weight: str | None, time: str | None) -> bool:
    """Whether each node's edges are oldest first, and can all be drawn. Bad values are refused."""

    def refuse(name: str, good: Array, rule: str) -> None:
        if not good.all():
            at = int(good.argmin())
            raise GraphError(
                f"edge {int(unsigned(relation.signed_ids[at]))}{of_type(etype)} has "
                f"{relation.edata[name][at]} as its {name!r}, but {rule}"
            )

    ready = True
    if time in relation.edata:
        refuse(time, ~np.isnan(relation.edata[time]), "a time must be a number")
        ready = _is_ascending(relation.indptr, relation.edata[time])
    if weight in relation.edata:
        given = relation.edata[weight]
        refuse(weight, np.full(len(given), given.dtype.kind != "M"), "dates are no weights")
        weights = given.astype(np.float64)
        refuse(weight, (weights >= 0) & (weights <= HEAVIEST), f"weights are from 0 to {HEAVIEST}")
        ready = ready and bool(weights.all())
    return ready


def _ready(relation: Relation, weight: str | None, time: str | None) -> Relation:
    if time in relation.edata:
        order = np.lexsort((relation.edata[time], relation.destinations()))
        edata = {name: values[order] for name, values in relation.edata.items()}
        relation = relation._replace(entries=relation.entries[order], edata=edata)
    return relation.select(relation.edata[weight] > 0) if weight in relation.edata else relation


def _widened(relation: Relation, name: str, decimals: bool) -> Array:
    """An edge column as the kernels take it: read-only, and of float64 or int64."""
    given, dtype = relation.edata[name], np.float64 if decimals else np.int64
    given = given.view(np.int64 if given.dtype.kind == "M" else given.dtype)
    if given.dtype == dtype:
        given.flags.writeable = False
        return given
    column = EdgeColumn(relation, dtype)
    for start in range(0, len(given), RANGE):
        column.add(given[start : start + RANGE])
    return column.finish()


def _is_ascending(indptr: Array, times: Array) -> bool:
    """Whether time goes back only where one node's edges end and another's start."""
    falls = np.zeros(len(times) + 1, np.bool_)
    np.less(times[1:], times[:-1], out=falls[1:-1])
    falls[indptr] = False
    return not falls.any()


@kernel
def _add_up(starts: Array, weights: Array) -> None:
    """Into running sums, in place."""
    for node in range(len(starts) - 1):
        total = 0.0
        for at in range(starts[node], starts[node + 1]):
            total += weights[at]
            weights[at] = total
