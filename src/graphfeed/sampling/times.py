"""Whether the seeds' times and the edges' can be compared at all."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing, warn_caller
from graphfeed.errors import GraphError
from graphfeed.graph.names import AnyType, EdgeType, of_type
from graphfeed.sampling.seed_table import SeedTable
from graphfeed.topology.topology import DATED, FILLED, UNTIMED, Topology

#: A gap of this factor between two sets of times means two units: 20240131 is 84 times less than
#: that day's seconds since 1970. Small numbers are steps, between which any gap may be meant.
_APART, _LEAST_CLOCK = 50, 1e5
#: Within one column, both sides of a gap must be such large numbers as clocks give.
_LEAST_EPOCH = 1e8
_SAMPLED = 1 << 14
#: What people write for "always" and "never": 0, 1e9, 999999, 2**31 - 1 and so on.
_MARKS = np.array([[2.0**n, 10.0 ** min(n, 22)] for n in range(65)]).reshape(-1, 1) - [0, 1]
_BEYOND_CLOCKS = 1e20


class _Scale(NamedTuple):
    whose: str
    #: A sample of the times' absolute values, ascending.
    sizes: Array
    #: Whether the unit is known.
    dated: bool

    @classmethod
    def of(cls, whose: str, times: Array, dated: bool) -> "_Scale":
        dated |= times.dtype.kind == "M"
        times = times.view(np.int64) if times.dtype.kind == "M" else times
        ends = [times.min(), times.max()] if len(times) else []
        sizes = np.unique(
            np.abs(np.append(times[:: len(times) // _SAMPLED + 1], ends).astype(float))
        )
        return cls(whose, sizes[(sizes < _BEYOND_CLOCKS) & ~np.isin(sizes, _MARKS)], dated)


def is_dated(graph: Topology, time: str) -> bool:
    """Whether an import made the ndata or edata `time` from dates, and so counts in seconds."""
    return any(trait[1:] == (time, DATED) for trait in graph._extras.traits)


def with_times(graph: Topology, table: SeedTable, time: str | None) -> SeedTable:
    """Check the seeds' times against the edata `time`, and put dates in the edges' unit."""
    if not time:
        if any("time" in each for each in table.columns.values()):
            raise ValueError(
                "the seeds have times, but the sampler has no time=, so it would draw from their "
                "future"
            )
        return table
    for type_, each in table.columns.items():
        if "time" not in each and type_ in graph.ndata.get(time, ()):
            each["time"] = graph.ndata[time][type_][each["id"]]
    if not all("time" in each for each in table.columns.values()):
        raise ValueError("a sampler with time= needs a time for each seed: pass Seeds(time=)")
    kinds, scales = graph.derived(("times", time), lambda: _edge_times(graph, time))
    scales = list(scales)
    for etype, *_ in sorted(each for each in graph._extras.traits if each[1:] == (time, FILLED)):
        warn_caller(
            f"some edges{of_type(etype)} had no {time!r} and got the import's fill, which is now "
            "taken for their time, so seeds may see them too early. Import without those edges."
        )
    for type_, each in table.columns.items():
        times, dates = each["time"], each["time"].dtype.kind == "M"
        for theirs in kinds.keys() - ({"dates", "seconds"} if dates else {"numbers", "seconds"}):
            raise GraphError(
                f"the seeds' times, of {times.dtype}, cannot be compared with {kinds[theirs]}. "
                "Give both as dates, or both as numbers in one unit."
            )
        if dates:
            each["time"] = _seconds(times) if "seconds" in kinds else times.view(np.int64)
        scales.append(_Scale.of(f"the seeds{of_type(type_)}", each["time"], dates))
    if problem := _two_units([scale for scale in scales if len(scale.sizes)]):
        known = " The edges' count seconds since 1970; give the seeds' as dates."
        warn_caller(
            f"the times {time!r} seem to be in different units, so samples may show the future or "
            f"nothing: {problem}.{known * (kinds.keys() == {'seconds'})}"
        )
    return table


def warn_of_untimed(
    graph: Topology, time: str, untimed: Iterable[AnyType], drawn: Iterable[EdgeType]
) -> None:
    """Name the `drawn` types that `time` cannot bound, unless they or their reverses are meant."""
    lacking: list[AnyType]
    if time in graph.ndata:
        meant = {t if t in graph.counts else graph.to_canonical_etype(t) for t in untimed}
        meant |= {t for t, *trait in graph._extras.traits if trait == [time, UNTIMED]}
        reached = (t[0] for t in drawn if t not in meant and graph.relations[t].num_edges)
        known = {*meant, *graph.ndata[time]}
        part, lacking = "nodes", [t for t in dict.fromkeys(reached) if t not in known]
    else:
        meant = set(map(graph.to_canonical_etype, untimed))
        meant |= {t for pair in graph.named_reverses() if meant.intersection(pair) for t in pair}
        relations = {t: graph._with_edata(t, [time]) for t in drawn if t not in meant}
        part = "edges"
        lacking = [t for t, each in relations.items() if each.num_edges and not each.edata]
    if lacking:
        warn_caller(
            f"the {part} of type {listing(lacking)} have no {time!r}, so every seed sees all of "
            "them, even those from its future. Give them times or, if that is meant, list them "
            "in untimed=."
        )


def _edge_times(graph: Topology, time: str) -> tuple[dict[str, np.dtype], list[_Scale]]:
    kinds, scales = {}, []
    for ntype, own in graph.ndata.get(time, {}).items():
        dated = (ntype, time, DATED) in graph._extras.traits
        kinds["seconds" if dated else "dates" if own.dtype.kind == "M" else "numbers"] = own.dtype
        scales.append(_Scale.of(f"the nodes{of_type(ntype)}", own, dated))
    for etype in () if scales else graph.relations.keys() - graph.added_reverses.keys():
        if (times := graph._with_edata(etype, [time]).edata.get(time)) is not None:
            dated = (etype, time, DATED) in graph._extras.traits
            kinds["seconds" if dated else "dates" if times.dtype.kind == "M" else "numbers"] = (
                times.dtype
            )
            scales.append(_Scale.of(f"the edges{of_type(etype)}", times, dated))
    return kinds, sorted(scales, key=lambda scale: scale.whose)


def _seconds(dates: Array) -> Array:
    """The least that an import could have made of each, so that no edge precedes its own date."""
    nanoseconds = dates.view(np.int64)
    return np.asarray(np.minimum(nanoseconds // 1000 / 1e6, nanoseconds / 1e9))


def _two_units(scales: list[_Scale]) -> str | None:
    for whose, sizes, dated in scales:
        gaps = np.flatnonzero((sizes[1:] > _APART * sizes[:-1]) & (sizes[:-1] > _LEAST_EPOCH))
        if len(gaps) and not dated:
            return f"{whose} have times near both {sizes[gaps[0]]:.0e} and {sizes[gaps[0] + 1]:.0e}"
    for dated in (True, False):  # at least one of the two must be of unknown unit
        lows = [scale for scale in scales if scale.dated == dated]
        highs = [s for s in scales if s.sizes[-1] > _LEAST_CLOCK and not (dated and s.dated)]
        if lows and highs:
            low = min(lows, key=lambda scale: scale.sizes[-1])
            high = max(highs, key=lambda scale: scale.sizes[0])
            if high.sizes[0] > _APART * low.sizes[-1]:
                return (
                    f"those of {low.whose} end near {low.sizes[-1]:.0e}, but those of "
                    f"{high.whose} start near {high.sizes[0]:.0e}"
                )
    return None
