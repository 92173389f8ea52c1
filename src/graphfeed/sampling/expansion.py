"""One sample as it grows outward from its roots."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from graphfeed._runtime.pausing import Paused, running_call
from graphfeed._runtime.pool import empty_ids
from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Array
from graphfeed.graph.frames import Frame
from graphfeed.graph.names import NID, AnyType, EdgeType
from graphfeed.sampling.exclusion import Targets, find_excluded
from graphfeed.sampling.neighborhoods import Neighborhoods, cutoffs, neighborhoods
from graphfeed.sampling.seed_table import Columns
from graphfeed.topology import picks
from graphfeed.topology.local_numbers import Numbering
from graphfeed.topology.queries import NONE, Drawn, check_room, edges_among, frame_of
from graphfeed.topology.relation import frozen
from graphfeed.topology.stored_relation import StoredRelation
from graphfeed.topology.sweeps import fetch
from graphfeed.topology.topology import Topology

_NO_SKIPS: Array = np.empty((0, 2), np.int64)
_NO_TIMES: Array = np.frombuffer(b"", np.int64)  # read-only, as real times are


class Rules(NamedTuple):
    replace: bool = False
    weights: str | None = None
    time: str | None = None
    strategy: str = "uniform"
    disjoint: bool = False
    untimed: tuple[AnyType, ...] = ()
    inclusive: bool = False
    subgraph: str = "directional"


class Roots(NamedTuple):
    """Where a sample starts, by node type. The last two matter only if it is disjoint."""

    nodes: dict[str, Array]
    #: What the `batch` vector says of each root's tree.
    groups: dict[str, Array]
    times: dict[str, Array]


def roots_of(seeds: Columns) -> Roots:
    roots, first = Roots({}, {}, {}), 0
    for ntype, columns in seeds.items():
        roots.nodes[ntype] = columns["id"]
        roots.groups[ntype] = first + np.arange(len(columns["id"]))
        first += len(columns["id"])
        if "time" in columns:
            roots.times[ntype] = columns["time"]
    return roots


_NOTHING = Drawn(np.empty((2, 0), np.int64), np.zeros(1, np.int64), NONE)


class Expansion:
    """In a disjoint sample, a node's key is `tree * num_nodes + node`. Otherwise it is the node."""

    #: Whether a plain draw may skip `_pick`, for one kernel that does all the steps.
    _fused = True
    #: Whether `_pick` reads no entries, so that a sweep can bring just the chosen ones.
    _sweeps = True

    def __init__(
        self, graph: Topology, rules: Rules, roots: Roots, targets: dict[EdgeType, list[Targets]]
    ) -> None:
        self._graph, self._rules, self._targets = graph, rules, targets
        self._around = neighborhoods(graph, rules.weights, rules.time)
        self._excluded = {t: find_excluded(self._around[t].finder, targets[t]) for t in targets}
        self._numberings = {}
        self._cutoffs: dict[np.dtype, Array] = {}
        keys, trees = dict(roots.nodes), 1
        if rules.disjoint:
            self._groups = np.concatenate([NONE, *roots.groups.values()])
            self._times = [roots.times[ntype] for ntype in roots.nodes if rules.time]
            trees = 0
            for ntype, nodes in roots.nodes.items():
                keys[ntype] = (trees + np.arange(len(nodes))) * graph.counts[ntype] + nodes
                trees += len(nodes)
            if trees * max(graph.counts.values()) >= 1 << 63:
                raise ValueError(f"{trees:,} disjoint trees are too many for a graph of this size")
        for ntype, count in graph.counts.items():
            self._numberings[ntype] = Numbering(count * trees, keys.get(ntype, NONE).copy())

    def counts(self) -> dict[str, int]:
        return {ntype: len(numbering.keys) for ntype, numbering in self._numberings.items()}

    def frames(self) -> dict[str, Frame]:
        """The nodes so far, with their ids and, in a disjoint sample, their `batch` vector."""
        frames = {}
        for ntype in self._numberings:
            nodes, trees = self._nodes(ntype)
            groups = {"batch": self._groups[trees]} if self._rules.disjoint else {}
            frames[ntype] = frame_of({NID: nodes, **groups})
        return frames

    def _nodes(self, ntype: str, start: int = 0) -> tuple[Array, Array]:
        """Those from the number `start` on and, in a disjoint sample, their trees."""
        keys = self._numberings[ntype].keys[start:]
        if not self._rules.disjoint or not len(keys):
            return keys, NONE
        both = empty_ids(2, len(keys))
        picks.split_keys(keys, self._graph.counts[ntype], both)
        return both[0], both[1]

    def grow(
        self, fanouts: dict[EdgeType, int], key: int, earlier: dict[EdgeType, Drawn] | None = None
    ) -> dict[EdgeType, Drawn]:
        """Draw in-edges for every node, and number their sources.

        Given the `earlier` result, it extends that, for the nodes that are new since.
        """
        before = earlier or dict.fromkeys(self._around, _NOTHING)
        drawn, frontier = {}, dict[str, tuple[Array, Array]]()
        for number, etype in enumerate(self._around):
            if (ntype := etype[2]) not in frontier:
                frontier[ntype] = self._nodes(ntype, len(before[etype].offsets) - 1)
            if len(frontier[ntype][0]):
                rules = fanouts[etype], self._key_of(key, number, etype)
                with suppress(Paused):  # the other types may ask too, for the same sweep
                    drawn[etype] = self._draw(etype, before[etype], *frontier[ntype], *rules)
            else:
                drawn[etype] = earlier[etype] if earlier else Drawn(*map(np.copy, _NOTHING))
        if len(drawn) < len(self._around):
            raise Paused
        sources: dict[str, list[Array]] = {}
        for etype, each in drawn.items():
            if len(each.ids) > (room := len(before[etype].ids)):
                sources.setdefault(etype[0], []).append(each.pairs[0, room:])
        for ntype, groups in sources.items():
            self._numberings[ntype].add(groups)
        return drawn

    def _key_of(self, key: int, number: int, etype: EdgeType) -> int:
        """The key of one edge type's draw, which is the `number`th of a layer."""
        return derive(key, number)

    def induce(self) -> dict[EdgeType, Drawn]:
        """Every edge among the nodes so far, whatever its weight."""
        drawn = {}
        for etype, relation in self._graph.relations.items():
            targets, finder = self._targets.get(etype), partial(self._graph._finder, etype)
            excluded = find_excluded(finder, targets).entries if targets else NONE
            numbering, nodes = self._numberings[etype[0]], self._nodes(etype[2])[0]
            drawn[etype] = edges_among(relation, finder(), numbering, nodes, excluded)
        return drawn

    def _draw(
        self, etype: EdgeType, before: Drawn, nodes: Array, trees: Array, fanout: int, key: int
    ) -> Drawn:
        """The earlier edges are far fewer than the new, so it is they that are copied."""
        around, rules, excluded = self._around[etype], self._rules, self._excluded.get(etype)
        replace, room = rules.replace and fanout >= 0, len(before.ids)
        spans, offsets = empty_ids(len(nodes), 2), empty_ids(len(before.offsets) + len(nodes))
        own = offsets[len(before.offsets) - 1 :]
        bounds = *self._bounds(around), trees, rules.inclusive
        relation = around.relation
        swept = relation if isinstance(relation, StoredRelation) and self._may_pause() else None
        if swept:
            ends = frozen(fetch(swept.stored_indptr, nodes, 2).reshape(-1))
            picks.plan_picks(ends, np.arange(0, len(ends), 2), *bounds, fanout, replace, spans, own)
        else:
            relation.check_nodes(nodes)
            picks.plan_picks(around.starts, nodes, *bounds, fanout, replace, spans, own)
            relation.check_spans(spans)
        entries, skips = NONE, _NO_SKIPS
        if excluded is not None:
            entries, skips = excluded.entries, empty_ids(len(nodes), 2)
            picks.set_aside(entries, nodes, excluded.touched, spans, skips)
            picks.count_picks(spans, fanout, replace, own)
        check_room(count := int(own[-1]), fanout)
        drawn = Drawn(empty_ids(2, room + count), offsets, empty_ids(room + count))
        earlier = before.pairs, before.offsets, before.ids
        sources, signed = around.columns
        rest = trees, self._graph.counts[etype[0]], earlier, *drawn
        if self._fused and excluded is None and around.weights is None and not swept:
            last = self._takes_last(around)
            picks.pick_and_append(spans, last, replace, np.uint64(key), sources, signed, *rest)
            return drawn
        chosen = drawn.ids[room:]
        self._pick(etype, spans, own, (entries, skips), fanout, np.uint64(key), chosen)
        if swept:
            found = frozen(fetch(swept.stored_entries, chosen))
            sources, signed, chosen[:] = found["src"], found["id"], np.arange(count)
        picks.append_picks(sources, signed, *rest)
        return drawn

    def _may_pause(self) -> bool:
        return self._sweeps and running_call() is not None

    def _pick(
        self,
        etype: EdgeType,
        spans: Array,
        own: Array,
        barred: tuple[Array, Array],
        fanout: int,
        key: np.uint64,
        chosen: Array,
    ) -> None:
        """Fill `chosen` with entries. `barred` has the excluded ones, and each node's share."""
        around, replace = self._around[etype], self._rules.replace and fanout >= 0
        if around.weights is not None:
            picks.pick_weighted(spans, own, *around.weights, *barred, replace, key, chosen)
        elif self._takes_last(around):
            picks.pick_last(spans, own, chosen)
        else:
            picks.pick_uniform(spans, own, replace, key, chosen)
        if etype in self._excluded:
            picks.step_over(*barred, own, chosen)

    def _takes_last(self, around: Neighborhoods) -> bool:
        return self._rules.strategy == "last" and around.times is not None

    def _bounds(self, around: Neighborhoods) -> tuple[Array, Array]:
        """The edges' times and each tree's, if they have any."""
        if not (time := self._rules.time) or around.times is None:
            return _NO_TIMES, NONE
        if (dtype := around.relation.edata[time].dtype) not in self._cutoffs:
            bounds = [cutoffs(each, dtype, self._rules.inclusive) for each in self._times]
            self._cutoffs[dtype] = np.concatenate(bounds)
        return around.times, self._cutoffs[dtype]
