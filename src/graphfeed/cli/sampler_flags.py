"""From the flags of `graphfeed sample` to a sampler and its seeds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import graphfeed as gf
from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.cli.common_flags import type_name
from graphfeed.dataset.dataset import Dataset
from graphfeed.importer.file_roles import labelled, one_of_types
from graphfeed.importer.seed_files import read_seeds
from graphfeed.tables.reporting import note

_SHADOW = {"fanouts", "replace", "weights"}
_LAYERS = _SHADOW | {"time", "strategy", "disjoint"}
_LINKS = {"negatives", "corrupt", "exclude"}
_FLAGS = {
    "neighbor": _LAYERS,
    "hop": _LAYERS,
    "shadow": _SHADOW,
    "link": _LAYERS | _LINKS,
    "link-hop": _LAYERS | _LINKS | {"layout"},
    "link-shadow": _SHADOW | _LINKS,
    "saint": {"walk_length"},
    "cluster": {"parts"},
}


def make_sampler(kind: str, data: Dataset, flags: Mapping[str, Any]) -> Any:
    given = {
        name: flags[name]
        for name in sorted(set[str]().union(*_FLAGS.values()))
        if flags[name] is not None and flags[name] is not False
    }
    if unused := [name for name in given if name not in _FLAGS[kind]]:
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
    layers: Any = {"hop": gf.HopSampler, "shadow": gf.ShaDowKHopSampler}
    sampler = layers.get(kind.removeprefix("link-"), gf.NeighborSampler)(
        fanouts, **{name: value for name, value in given.items() if name in _LAYERS}
    )
    if not kind.startswith("link"):
        return sampler
    style = {name: given[name] for name in given.keys() & {"corrupt", "layout"}}
    count, exclude = given.get("negatives", 1), given.get("exclude", "reverse")
    negatives = gf.Negatives(count, **style) if count or style else 0
    return gf.LinkSampler(sampler, negatives, None if exclude == "none" else exclude)


def graph_and_seeds(
    kind: str, data: Dataset, flags: Mapping[str, Any], storage_options: Any
) -> tuple[gf.Topology, Any]:
    graph, links = data.topology, kind.startswith("link")
    sources = [name for name in ("split", "seeds", "seed_type") if flags[name] is not None]
    if len(sources) > 1:
        raise ValueError("give only one of --split, --seeds and --type")
    if flags["over"] is not None:
        graph = graph.edge_subset(_split(data, flags["over"], ("edge",), "--over"))
    if kind == "cluster":
        if sources:
            raise ValueError("--sampler cluster takes all the parts, and no other seeds")
        return graph, np.arange(flags["parts"])
    seeds = _seeds(data, links, flags, storage_options)
    if isinstance(seeds, gf.Seeds):
        if flags["time"]:
            raise ValueError(
                "--time needs seeds that are edges, with times: a --split of them, or all"
            )
        return graph, seeds
    if not links:
        return graph, gf.Seeds(
            nodes=seeds, time=flags["time"] and _times(data, seeds, flags["time"])
        )
    if flags["over"] is None:
        if flags["split"] is not None and not flags["time"]:
            note("neighbours come from the edges of every split; --over NAME keeps to one")
        return graph, gf.Seeds(edges=seeds)
    return graph, _as_pairs(data, seeds, flags["time"])


def _split(data: Dataset, name: str, kinds: tuple[str, ...], flag: str) -> Any:
    """Ids by type, or pairs."""
    if (kind := data.split_kind(name)) not in kinds:
        how = ". Import with --split edges:NAME=80%, or --split-column" * (kinds[0] == "edge")
        raise ValueError(f"{flag} needs a split of {kinds[0]}s, but {name!r} is of {kind}s{how}")
    members = data.splits[name]
    if isinstance(members, gf.Seeds | dict):
        return members
    return {data.splits.entries(name)[0]["type"]: members}


def _seeds(data: Dataset, links: bool, flags: Mapping[str, Any], storage_options: Any) -> Any:
    if flags["split"] is not None:
        return _split(data, flags["split"], ("edge", "pair") if links else ("node",), "--split")
    graph, noun = data.topology, "edge" if links else "node"
    own = [etype for etype in graph.relations if etype not in graph.added_reverses]
    types: list[Any] = own if links else graph.ntypes
    if flags["seeds"] is not None:
        ((label, url),) = labelled(flags["seeds"])
        type_ = one_of_types(label, types, noun, "--seeds, as TYPE=FILE")
        found = {type_: read_seeds(data, url, type_, storage_options)}
        return gf.Seeds(pairs=found) if links else found
    if flags["seed_type"] is None and len(types) > 1:
        names = listing(map(type_name, types))
        raise ValueError(f"choose the seeds with --split, --seeds or --type (one of {names})")
    if flags["seed_type"] is None and data.splits:
        note(f"every {noun} is a seed; --split NAME takes one of {listing(data.splits)}")
    type_ = one_of_types(flags["seed_type"], types, noun, "the seeds")
    return {type_: np.arange(graph.relations[type_].num_ids if links else graph.counts[type_])}


def _rows(storages: Any, ids: Mapping[Any, Any]) -> dict[Any, Array]:
    return {
        type_: (storages[type_] if isinstance(storages, dict) else storages).fetch(each).numpy()
        for type_, each in ids.items()
    }


def _times(data: Dataset, nodes: Mapping[str, Any], name: str) -> dict[Any, Array]:
    known = [entry["type"] for entry in data.ndata.entries(name)] if name in data.ndata else []
    if not nodes.keys() <= set(known):
        raise ValueError(f"--time needs the seeds' own times, in a node column {name!r}")
    return _rows(data.ndata[name], nodes)


def _as_pairs(data: Dataset, edges: Mapping[Any, Any], time: str | None) -> gf.Seeds:
    """Edges that are held out of the graph are known only by their ends."""
    pairs = {
        etype: tuple(end[ids] for end in data.topology.edges(etype)) for etype, ids in edges.items()
    }
    return gf.Seeds(pairs=pairs, ids=edges, time=time and _rows(data.edata[time], edges))
