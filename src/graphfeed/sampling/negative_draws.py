"""Drawing negatives by weight, among candidates, as of a time, and apart from true edges."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphfeed._runtime.random import derive, integers
from graphfeed._util.aliases import Array
from graphfeed.errors import GraphError, SampleError
from graphfeed.graph.names import EdgeType, of_type, resolve_type
from graphfeed.sampling.expansion import Rules
from graphfeed.sampling.negatives import Negatives
from graphfeed.sampling.neighborhoods import HEAVIEST, cutoffs
from graphfeed.sampling.seed_table import Columns, count_of
from graphfeed.topology.checked_arrays import ids_or_mask, one_each
from graphfeed.topology.topology import Topology

_TRIES, _GRID = 2000, 1 << 53


class _Pool(NamedTuple):
    """The nodes that may be drawn, oldest first, with the running sum of their weights."""

    nodes: Array
    sums: Array | None
    times: Array | None

    def sizes(self, times: Array | None) -> Array | int:
        """How many of them exist by each time."""
        if self.times is None or times is None:
            return len(self.nodes)
        return np.searchsorted(self.times, cutoffs(times, self.times.dtype, True), "right")

    def draw(self, count: int, times: Array | None, key: int) -> Array:
        sizes, fractions = self.sizes(times), integers(count, _GRID, key) / _GRID
        if self.sums is None:
            return self.nodes[(fractions * sizes).astype(np.int64)]
        picks = np.searchsorted(self.sums, fractions * self.sums[sizes - 1], "right")
        return np.asarray(self.nodes[np.minimum(picks, sizes - 1)])


class NegativeDraws:
    def __init__(self, graph: Topology, negatives: Negatives, rules: Rules) -> None:
        self._graph, self._negatives, self._rules = graph, negatives, rules
        self._ends = {"neg_dst": 2} | ({"neg_src": 0} if negatives.corrupt == "both" else {})

    def check(self, seeds: Columns) -> None:
        for etype, columns in seeds.items() if self._negatives.k else ():
            for end in () if "neg_dst" in columns or not count_of(columns) else self._ends.values():
                pool = self._pool(etype[end], etype)
                if pool is not None and not np.all(pool.sizes(columns.get("time"))):
                    when = " exists by the time of the earliest seed, and" * (
                        pool.times is not None
                    )
                    raise GraphError(f"no node{of_type(etype[end])}{when} may be a negative")

    def draw(self, etype: EdgeType, columns: dict[str, Array], key: int) -> dict[str, Array]:
        """Columns with a row for each positive."""
        k, counts = self._negatives.k, self._graph.counts
        drawn = self._negatives.draw(count_of(columns), counts[etype[0]], counts[etype[2]], key)
        pools = {name: self._pool(etype[end], etype) for name, end in self._ends.items() if k}
        rejects = self._negatives.true_edges == "reject"
        if not k or not (rejects or any(pools.values())):
            return drawn
        flat = {name: values.reshape(-1) for name, values in drawn.items()}
        left = np.arange(count_of(columns) * k)
        for attempt in range(_TRIES):
            own = {name: values[left // k] for name, values in columns.items()}
            for number, (name, pool) in enumerate(pools.items()):
                stream = derive(key, number, attempt)
                if pool is None:
                    flat[name][left] = integers(len(left), counts[etype[self._ends[name]]], stream)
                else:
                    flat[name][left] = pool.draw(len(left), own.get("time"), stream)
            src = flat["neg_src"][left] if "neg_src" in flat else own["src"]
            if not rejects or not len(
                left := left[self._true(etype, src, flat["neg_dst"][left], own)]
            ):
                return drawn
        raise SampleError(
            f"node {columns['src'][left[0] // k]:,}{of_type(etype[0])} has edges to nearly all the "
            f"nodes that may be its negatives: {_TRIES:,} draws found no other. Pass "
            "true_edges='allow', or leave its edges out of the seeds."
        )

    def _true(self, etype: EdgeType, src: Array, dst: Array, seeds: dict[str, Array]) -> Array:
        """An edge from the future must not count, or the negatives would tell of it."""
        graph, time = self._graph, self._rules.time
        relation = graph._with_edata(etype, [] if time in graph.ndata else [time])
        entries = graph._finder(etype).find(dst, src)
        owners = np.searchsorted(relation.indptr, entries, "right") - 1
        found = owners * graph.counts[etype[0]] + relation.sources[entries]
        asked = dst * graph.counts[etype[0]] + src
        true = np.isin(asked, found)
        if time in relation.edata and true.any():
            times = _numbers(relation.edata[time][entries])
            order = np.lexsort((times, found))
            first = times[order][np.searchsorted(found[order], asked[true])]
            bounds = cutoffs(seeds["time"][true], times.dtype, self._rules.inclusive)
            true[true] = first <= bounds if self._rules.inclusive else first < bounds
        return np.asarray(true | (src == seeds["src"]) & (dst == seeds["dst"]))

    def _pool(self, ntype: str, etype: EdgeType) -> _Pool | None:
        """None where any node of the type is as likely as another."""
        key = "negatives", self._negatives, self._rules.time, ntype, ntype == etype[2]
        return self._graph.derived(key, lambda: self._make_pool(ntype, etype))

    def _make_pool(self, ntype: str, etype: EdgeType) -> _Pool | None:
        graph, count = self._graph, self._graph.counts[ntype]

        def own(given: object) -> object:
            if isinstance(given, Mapping):
                return {resolve_type(t, graph.counts, "node"): v for t, v in given.items()}.get(
                    ntype
                )
            return given if isinstance(given, str) or ntype == etype[2] else None

        among, weights = own(self._negatives.among), own(self._negatives.weights)
        if isinstance(weights, str):
            if weights not in graph.ndata:
                raise GraphError(
                    f"the negatives' weights={weights!r} is not among the topology's ndata"
                )
            weights = graph.ndata[weights].get(ntype)
        times = graph.ndata.get(self._rules.time or "", {}).get(ntype)
        if among is None and weights is None and times is None:
            return None
        nodes, whose = np.arange(count), f"of the negatives{of_type(ntype)}"
        if among is not None:
            nodes = np.unique(ids_or_mask(among, count, f"the candidates {whose}", "nodes"))
        if times is not None:
            nodes = nodes[np.argsort(times[nodes], kind="stable")]
        sums = None
        if weights is not None:
            values = one_each(weights, count, f"the weights {whose}").astype(np.float64)
            if not ((values >= 0) & (values <= HEAVIEST)).all():
                raise GraphError(f"the weights {whose} must be from 0 to {HEAVIEST}")
            nodes = nodes[values[nodes] > 0]
            sums = np.cumsum(values[nodes])
        return _Pool(nodes, sums, None if times is None else _numbers(times[nodes]))


def _numbers(times: Array) -> Array:
    return times.view(np.int64) if times.dtype.kind == "M" else times
