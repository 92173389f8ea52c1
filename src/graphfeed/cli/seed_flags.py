"""From the flags of `graphfeed sample` to its seeds."""

import contextlib
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

import graphfeed as gf
from graphfeed._util.aliases import Ids
from graphfeed._util.messages import listing
from graphfeed.cli.common_flags import parse_storage
from graphfeed.cli.terminal import type_name
from graphfeed.dataset.timed_seeds import edge_seeds, held_out_seeds, node_seeds
from graphfeed.graph.names import AnyType
from graphfeed.importer.databases.source_table import SourceTable
from graphfeed.importer.file_roles import labelled, one_of_types
from graphfeed.importer.seed_files import LABELS, read_seeds
from graphfeed.importer.training_tables import open_table, table_seeds
from graphfeed.sampling.time_cuts import Cut, as_cut, in_seconds
from graphfeed.sampling.times import is_dated
from graphfeed.tables.headings import spelled_as
from graphfeed.tables.reporting import first_few, note
from graphfeed.topology.topology import TIME

#: The values of a command's parameters by name, as typer gives them.
Flags = Mapping[str, Any]
#: Numbers by type, or pairs.
_Chosen = Mapping[AnyType, Ids] | gf.Seeds
_OF_A_TABLE = ("id_column", "time_column", "label_column", "classes", "date_order")


def settle_time(data: gf.Dataset, flags: Flags) -> Flags:
    """A database has one set of times, so there --time and --time-column each imply the other."""
    for name in _OF_A_TABLE:
        if flags[name] is not None and flags["seeds"] is None:
            raise ValueError(f"--{name.replace('_', '-')} has no effect without --seeds")
    time, column = flags["time"], flags["time_column"]
    if TIME not in data.topology.ndata or not (time or column):
        return {}
    if time and time.lower() != TIME:
        if column or flags["seeds"] is None:
            raise ValueError(f"a database's times are called {TIME!r}, so pass --time {TIME}")
        column = time
    return {"time": TIME, "time_column": column}


def graph_and_seeds(
    kind: str, data: gf.Dataset, flags: Flags
) -> tuple[gf.Topology, gf.Seeds | Ids]:
    graph, spanned = data.topology, (flags["since"], flags["before"]) != (None, None)
    ways = sum(flags[name] is not None for name in ("split", "seeds", "seed_type"))
    if ways > 1 and flags["split"] is not None:
        raise ValueError("--split goes with neither --seeds nor --type")
    if spanned and not flags["time"]:
        raise ValueError("--since and --before need --time")
    if flags["over"] is not None:
        _split(data, flags["over"], ("edge",), "--over")
        graph = data.topology_of(flags["over"])
    if kind == "cluster":
        if ways:
            raise ValueError("--sampler cluster takes all the parts, and no other seeds")
        return graph, np.arange(flags["parts"])
    seeds = _timed(data, kind.startswith("link"), flags, spanned)
    for name, part in (("since", 1), ("before", 0)):
        if flags[name] is not None:
            seeds = seeds.split(_cut(data, seeds, flags, name))[part]
    return graph, seeds


def _timed(data: gf.Dataset, links: bool, flags: Flags, spanned: bool) -> gf.Seeds:
    time = flags["time"]
    if isinstance(seeds := _seeds(data, links, flags), gf.Seeds):
        if time and seeds.time is None:
            raise ValueError(
                f"--time needs seeds with times: a --split of the edges, all of them, or --seeds "
                f"with a column {time!r} or with --time-column"
            )
        return seeds
    if not links:
        return node_seeds(data, seeds, time)
    if flags["over"] is not None:
        return held_out_seeds(data, seeds, time)
    if flags["split"] is not None and not time:
        note("neighbours come from the edges of every split; --over NAME keeps to one")
    if spanned or time in data.topology.ndata:
        return edge_seeds(data, seeds, time)
    return gf.Seeds(edges=seeds)


def _cut(data: gf.Dataset, seeds: gf.Seeds, flags: Flags, name: str) -> Cut:
    """A dataset holds its dates as seconds, and so do the seeds that took them from it."""
    times = next(iter(seeds.time.values())) if isinstance(seeds.time, Mapping) else seeds.time
    dates = np.asarray(times).dtype.kind == "M"
    dated = is_dated(data.topology, spelled_as(flags["time"], data.edata) or flags["time"])
    cut = as_cut(flags[name], dates or dated, f"--{name}")
    return in_seconds(cut) if dated and not dates else cut


def _split(data: gf.Dataset, name: str, kinds: tuple[str, ...], flag: str) -> _Chosen:
    if (kind := data.split_kind(name)) not in kinds:
        how = ". Import with --split edges:NAME=80%, or --split-column" * (kinds[0] == "edge")
        raise ValueError(f"{flag} needs a split of {kinds[0]}s, but {name!r} is of {kind}s{how}")
    if isinstance(members := data.splits[name], gf.Seeds | dict):
        return members
    return {data.splits.entries(name)[0]["type"]: members}


def _seeds(data: gf.Dataset, links: bool, flags: Flags) -> _Chosen:
    if flags["split"] is not None:
        return _split(data, flags["split"], ("edge", "pair") if links else ("node",), "--split")
    graph, noun = data.topology, "edge" if links else "node"
    own = {t: each.num_ids for t, each in graph.relations.items() if t not in graph.added_reverses}
    counts = dict[AnyType, int]((own if links else graph.counts).items())
    if flags["seeds"] is not None:
        seeds = _file_seeds(data, counts, noun, flags)
        if flags["time"] and seeds.time is None and not links:
            nodes = np.asarray(seeds.nodes)
            nodes = np.flatnonzero(nodes) if nodes.dtype == np.bool_ else nodes
            timed = node_seeds(data, {seeds.type or "": nodes}, flags["time"])
            return dataclasses.replace(timed, label=seeds.label)
        return seeds
    if flags["seed_type"] is None and len(counts) > 1:
        names = listing(map(type_name, counts))
        raise ValueError(f"choose the seeds with --split, --seeds or --type (one of {names})")
    if flags["seed_type"] is None and data.splits:
        note(f"every {noun} is a seed; --split NAME takes one of {listing(data.splits)}")
    type_ = one_of_types(flags["seed_type"], counts, noun, "the seeds")
    everyone = np.arange(counts[type_])
    return {type_: np.delete(everyone, data._gone(type_)) if isinstance(type_, str) else everyone}


def _file_seeds(data: gf.Dataset, types: Collection[AnyType], noun: str, flags: Flags) -> gf.Seeds:
    """A training table has named columns. Any other file may be a list, a mask or an edge list."""
    ((given, url),) = labelled(flags["seeds"])
    if given is not None and flags["seed_type"] is not None:
        raise ValueError("give the seeds' type once: in --type, or in --seeds as TYPE=FILE")
    given = given or flags["seed_type"]
    remote, table = parse_storage(flags["storage_options"]), None
    if any(flags[name] is not None for name in _OF_A_TABLE):
        table = open_table(url, {"date_order": flags["date_order"]}, remote)
    elif "tables" in data._fields["made"]:
        with contextlib.suppress(gf.DatasetError):  # it has no header
            table = open_table(url, {}, remote)
        table = table if table and len(table.columns) > 1 else None
    type_ = None
    if given is not None or table is None or len(types) == 1:
        type_ = one_of_types(given, types, noun, "--seeds, as TYPE=FILE")
    if table is not None:
        return _table_seeds(data, table, type_, noun, flags)
    assert type_ is not None
    members, times, labels = read_seeds(data, url, type_, flags["time"], remote)
    if noun == "edge":
        return gf.Seeds(pairs=members, type=type_, time=times, label=labels)
    return gf.Seeds(nodes=members, type=type_, time=times, label=labels)


def _table_seeds(
    data: gf.Dataset, table: SourceTable, type_: AnyType | None, noun: str, flags: Flags
) -> gf.Seeds:
    def names(flag: str) -> str | list[str] | None:
        text: str | None = flags[flag]
        return text.split(",") if text and "," in text and text not in table.columns else text

    time = flags["time_column"] or spelled_as(flags["time"], table.columns)
    usual = (spelled_as(name, table.columns) for name in LABELS)
    label = names("label_column") or next(filter(None, usual), None)
    classes = flags["classes"] and flags["classes"].split(",")
    seeds = table_seeds(data, table, type_, names("id_column"), time, label, classes)
    if (seeds.nodes is None) != (noun == "edge"):
        raise ValueError(
            f"this sampler's seeds are {noun}s. Give their type, as --seeds TYPE=FILE."
        )
    if label is None and len(table.columns) > 1 + (noun == "edge") + (time is not None):
        note(f"the seeds get no labels; --label-column names one of {first_few(table.columns)}")
    return seeds
