"""From the flags of `graphfeed sample` to a sampler and its seeds."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

import graphfeed as gf
from graphfeed._util.aliases import Ids
from graphfeed._util.messages import listing
from graphfeed.cli.common_flags import parse_storage
from graphfeed.cli.terminal import type_name
from graphfeed.dataset.timed_seeds import held_out_seeds, node_seeds
from graphfeed.graph.names import AnyType
from graphfeed.importer.file_roles import labelled, one_of_types
from graphfeed.importer.seed_files import read_seeds
from graphfeed.sampling.builtin import LayeredSampler
from graphfeed.tables.reporting import note

#: The values of a command's parameters by name, as typer gives them.
_Flags = Mapping[str, Any]
#: Numbers by type, or pairs.
_Chosen = Mapping[AnyType, Ids] | gf.Seeds

_SHADOW = {"fanouts", "replace", "weights"}
_LAYERS = _SHADOW | {"time", "strategy", "disjoint", "untimed"}
_LINKS = {"negatives", "corrupt", "exclude"}
_TAKES = {
    "neighbor": _LAYERS,
    "hop": _LAYERS,
    "labor": {"fanouts"},
    "shadow": _SHADOW,
    "link": _LAYERS | _LINKS,
    "link-hop": _LAYERS | _LINKS | {"layout"},
    "link-labor": {"fanouts"} | _LINKS,
    "link-shadow": _SHADOW | _LINKS,
    "saint": {"walk_length"},
    "cluster": {"parts"},
}


def make_sampler(kind: str, data: gf.Dataset, flags: _Flags) -> gf.Sampler:
    names = sorted(set[str]().union(*_TAKES.values()))
    given = {n: flags[n] for n in names if flags[n] is not None and flags[n] is not False}
    if unused := [name for name in given if name not in _TAKES[kind]]:
        raise ValueError(f"--{unused[0].replace('_', '-')} has no effect on --sampler {kind}")
    if kind == "saint":
        return gf.SAINTSampler(given.get("walk_length", 2))
    if kind == "cluster":
        if "parts" not in given:
            raise ValueError("--sampler cluster needs --parts")
        return gf.ClusterGCNSampler(given["parts"])
    try:
        fanouts = [int(each) for each in given.pop("fanouts", "10,10").split(",")]
    except ValueError:
        raise ValueError("--fanouts takes whole numbers between commas, as in 10,10") from None
    for name in given.keys() & {"weights", "time"}:
        given[name] = data.edata.entries(given[name])[0]["name"]
    if "untimed" in given:
        types = data.topology.relations
        given["untimed"] = [
            one_of_types(t, types, "edge", "--untimed") for t in given["untimed"].split(",")
        ]
    classes: dict[str, type] = {
        "hop": gf.HopSampler,
        "labor": gf.LaborSampler,
        "shadow": gf.ShaDowKHopSampler,
    }
    layers = classes.get(kind.removeprefix("link-"), gf.NeighborSampler)
    sampler: LayeredSampler = layers(
        fanouts, **{name: given[name] for name in given.keys() & _LAYERS}
    )
    if not kind.startswith("link"):
        return sampler
    style = {name: given[name] for name in given.keys() & {"corrupt", "layout"}}
    count, exclude = given.get("negatives", 1), given.get("exclude", "reverse")
    negatives = gf.Negatives(count, **style) if count or style else 0
    return gf.LinkSampler(sampler, negatives, None if exclude == "none" else exclude)


def graph_and_seeds(
    kind: str, data: gf.Dataset, flags: _Flags
) -> tuple[gf.Topology, gf.Seeds | Ids]:
    graph, links, time = data.topology, kind.startswith("link"), flags["time"]
    ways = sum(flags[name] is not None for name in ("split", "seeds", "seed_type"))
    if ways > 1:
        raise ValueError("give only one of --split, --seeds and --type")
    if flags["over"] is not None:
        _split(data, flags["over"], ("edge",), "--over")
        graph = data.topology_of(flags["over"])
    if kind == "cluster":
        if ways:
            raise ValueError("--sampler cluster takes all the parts, and no other seeds")
        return graph, np.arange(flags["parts"])
    if isinstance(seeds := _seeds(data, links, flags), gf.Seeds):
        if time and seeds.time is None:
            raise ValueError(
                f"--time needs seeds with times: a --split of the edges, all of them, or --seeds "
                f"with a column {time!r}"
            )
        return graph, seeds
    if not links:
        return graph, node_seeds(data, seeds, time)
    if flags["over"] is not None:
        return graph, held_out_seeds(data, seeds, time)
    if flags["split"] is not None and not time:
        note("neighbours come from the edges of every split; --over NAME keeps to one")
    return graph, gf.Seeds(edges=seeds)


def _split(data: gf.Dataset, name: str, kinds: tuple[str, ...], flag: str) -> _Chosen:
    if (kind := data.split_kind(name)) not in kinds:
        how = ". Import with --split edges:NAME=80%, or --split-column" * (kinds[0] == "edge")
        raise ValueError(f"{flag} needs a split of {kinds[0]}s, but {name!r} is of {kind}s{how}")
    if isinstance(members := data.splits[name], gf.Seeds | dict):
        return members
    return {data.splits.entries(name)[0]["type"]: members}


def _seeds(data: gf.Dataset, links: bool, flags: _Flags) -> _Chosen:
    if flags["split"] is not None:
        return _split(data, flags["split"], ("edge", "pair") if links else ("node",), "--split")
    graph, noun = data.topology, "edge" if links else "node"
    own = {t: each.num_ids for t, each in graph.relations.items() if t not in graph.added_reverses}
    counts = dict[AnyType, int]((own if links else graph.counts).items())
    if flags["seeds"] is not None:
        ((label, url),) = labelled(flags["seeds"])
        type_ = one_of_types(label, counts, noun, "--seeds, as TYPE=FILE")
        time, remote = flags["time"], parse_storage(flags["storage_options"])
        members, times, labels = read_seeds(data, url, type_, time, remote)
        if links:
            return gf.Seeds(pairs=members, type=type_, time=times, label=labels)
        if time and times is None:
            members = np.flatnonzero(members) if members.dtype == np.bool_ else members
            return dataclasses.replace(node_seeds(data, {type_: members}, time), label=labels)
        return gf.Seeds(nodes=members, type=type_, time=times, label=labels)
    if flags["seed_type"] is None and len(counts) > 1:
        names = listing(map(type_name, counts))
        raise ValueError(f"choose the seeds with --split, --seeds or --type (one of {names})")
    if flags["seed_type"] is None and data.splits:
        note(f"every {noun} is a seed; --split NAME takes one of {listing(data.splits)}")
    type_ = one_of_types(flags["seed_type"], counts, noun, "the seeds")
    return {type_: np.arange(counts[type_])}
