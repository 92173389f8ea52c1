"""A node type's numeric features side by side, standardised without a look at the future."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from graphfeed._util.aliases import Array, Fields
from graphfeed._util.arguments import name_list
from graphfeed.dataset.dataset_manifest import DERIVED
from graphfeed.errors import DatasetError
from graphfeed.features.memory import ArrayStorage
from graphfeed.features.storage import RowStorage
from graphfeed.graph.names import of_type, resolve_type
from graphfeed.sampling.time_cuts import as_cut, earlier, in_seconds, warn_unless_seconds
from graphfeed.sampling.times import is_dated
from graphfeed.tables.headings import spelled_as
from graphfeed.tables.reporting import first_few, note, warn
from graphfeed.topology.topology import TIME, Topology

_PIECE_VALUES = 1 << 20
_MOST = float(np.finfo(np.float32).max)
_LIKE_LABELS = ("label", "labels", "y", "target")


class StackedStorage(ArrayStorage):
    def __init__(self, array: Array, columns: tuple[str, ...]) -> None:
        super().__init__(array)
        #: A name for each column. Those of a vector `emb` are `emb[0]`, `emb[1]` and so on.
        self.columns = columns


class NodeTable(NamedTuple):
    type: str
    size: int
    features: list[tuple[str, RowStorage]]
    times: Array | None
    #: The nodes that only an earlier import had.
    gone: Array


def chosen_features(manifest: Fields, columns: object) -> dict[str, list[Fields]]:
    """By node type, the manifest's entries that `columns` asks for."""
    known: dict[str, dict[str, Fields]] = {entry["type"]: {} for entry in manifest["ids"]}
    for entry in (entry for entry in manifest["features"] if entry["part"] == "node"):
        known[entry["type"]][entry["name"]] = entry
    if columns is None:
        return {ntype: _quantities(own) for ntype, own in known.items()}
    if isinstance(columns, Mapping):
        types = [resolve_type(spelled_as(t, known) or t, known, "node") for t in columns]
        return {
            ntype: _named(names, {ntype: known[ntype]})[ntype]
            for ntype, names in zip(types, columns.values(), strict=True)
        }
    return _named(columns, known)


def _no_quantity(entry: Fields) -> str | None:
    """What a feature holds instead."""
    if entry["classes"] or entry.get("role") == "text":
        return "classes"
    if entry.get("dated") or entry.get("role"):
        return "times"
    return "complex numbers" if "complex" in entry["dtype"] else None


def _quantities(entries: Mapping[str, Fields]) -> list[Fields]:
    found = [e for e in entries.values() if not _no_quantity(e) and not e.get(DERIVED)]
    for entry in (entry for entry in found if entry["name"].lower() in _LIKE_LABELS):
        note(
            f"the stacked features{of_type(entry['type'])} include {entry['name']!r}. If that is "
            "what you predict, name the others in columns=."
        )
    return found


def _named(names: object, known: Mapping[str, Mapping[str, Fields]]) -> dict[str, list[Fields]]:
    chosen: dict[str, list[Fields]] = {ntype: [] for ntype in known}
    qualified = {f"{t}.{name}": e for t, own in known.items() for name, e in own.items()}
    for name in name_list(names, "columns"):
        found = [own[key] for own in known.values() if (key := spelled_as(name, own))]
        if not found and (key := spelled_as(name, qualified)):
            found = [qualified[key]]
        if not found:
            whose = of_type(next(iter(known))) * (len(known) == 1)
            there = first_few({each: None for own in known.values() for each in own})
            raise DatasetError(f"the nodes{whose} have no feature {name!r}; they have {there}")
        if all(map(_no_quantity, found)):
            raise DatasetError(
                f"the feature {name!r}{of_type(found[0]['type'])} holds {_no_quantity(found[0])}, "
                "which are not stacked. Attach it by itself."
            )
        for entry in (entry for entry in found if not _no_quantity(entry)):
            chosen[entry["type"]].append(entry)
    return chosen


def cut_for(graph: Topology, standardize: bool, before: object) -> float | None:
    """`before`, in the unit of the nodes' times."""
    timed, dated = TIME in graph.ndata, is_dated(graph, TIME)
    if before is None:
        if standardize and timed:
            warn(
                "standardize=True without before= takes its statistics from every row, so early "
                "seeds see a trace of their future. Pass the end of the training data as before=."
            )
        return None
    cut = as_cut(before, dated, "before")
    if timed and not dated and isinstance(cut, np.datetime64):
        raise ValueError(f"the nodes' times are numbers, so before= cannot be the date {before!r}")
    if dated and not isinstance(cut, np.datetime64):
        warn_unless_seconds(cut, "before=")
    if standardize and not timed:
        note("the nodes have no times, so the statistics come from all of them, despite before=")
    return in_seconds(cut)


def stack_table(table: NodeTable, standardize: bool, before: float | None) -> StackedStorage:
    names = [
        name if len(storage.shape) == 1 else f"{name}[{at}]"
        for name, storage in table.features
        for at in range(_width(storage))
    ]
    counted = np.ones(table.size, np.bool_)
    if before is not None and table.times is not None:
        counted = earlier(table.times, before)
    counted[table.gone] = False
    rows, first, unknown = np.zeros((table.size, max(1, len(names))), np.float32), 0, []
    everyone, basis = np.arange(table.size), np.flatnonzero(counted)
    for _, storage in table.features:
        mean, spread = _statistics(storage, basis) if standardize else (np.zeros(1), np.ones(1))
        unknown += [names[first + at] for at in np.flatnonzero(np.isnan(mean))]
        for start, values in _pieces(storage, everyone):
            scaled = np.nan_to_num(((values - mean) / spread).clip(-_MOST, _MOST), copy=False)
            rows[start : start + len(values), first : first + _width(storage)] = scaled
        first += _width(storage)
    if unknown and table.size:
        when = " that is earlier than before=" * (before is not None and table.times is not None)
        note(
            f"no node{of_type(table.type)}{when} has a value in {first_few(unknown)}, so all get 0"
        )
    rows[table.gone] = 0
    stacked = StackedStorage(rows, tuple(names))
    stacked.propagated = tuple(dict.fromkeys(g for _, s in table.features for g in s.propagated))
    return stacked


def _width(storage: RowStorage) -> int:
    return math.prod(storage.shape[1:])


def _pieces(storage: RowStorage, ids: Array) -> Iterator[tuple[int, Array]]:
    """The rows as matrices of float64, each with its place in `ids`. What is not finite is NaN."""
    step = max(1, _PIECE_VALUES // max(1, _width(storage)))
    for start in range(0, len(ids), step):
        rows = storage.fetch(ids[start : start + step]).double().numpy()
        yield start, np.where(np.isinf(rows), np.nan, rows).reshape(len(rows), _width(storage))


def _statistics(storage: RowStorage, ids: Array) -> tuple[Array, Array]:
    """Each column's mean, or NaN if it has no value; and its deviation, or 1 if it is constant."""
    count, total, squares = np.zeros((3, _width(storage)))
    low, high = np.full((2, _width(storage)), np.nan)
    with np.errstate(invalid="ignore", over="ignore"):
        for _, values in _pieces(storage, ids):
            count += (~np.isnan(values)).sum(0)
            total += np.nansum(values, 0)
            low, high = np.fmin(low, np.fmin.reduce(values)), np.fmax(high, np.fmax.reduce(values))
        # Rounding could put a constant's mean beside it, and so give it a tiny deviation.
        mean = np.where(low == high, low, total / count)
        for _, values in _pieces(storage, ids):
            squares += np.nansum((values - mean) ** 2, 0)
        return mean, np.where(squares > 0, np.sqrt(squares / count), 1)
