"""Splits: lists of ids, masks, and columns that name each row's split."""

import os
import re

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.graph.names import AnyType, match_type
from graphfeed.importer.file_roles import named, one_of_types
from graphfeed.importer.inputs import Column, Inputs, Part, Split, shown
from graphfeed.io.urls import Url
from graphfeed.tables.array_layouts import kind_of
from graphfeed.tables.headings import find_id, position, required
from graphfeed.tables.id_column import OriginalIds, ids_from, matches
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Columns, Picks, read_columns
from graphfeed.tables.reporting import first_few, note
from graphfeed.tables.table import Table
from graphfeed.tables.typed_table import load_arrays

_MOST_SPLITS, _FEW_IDS = 100, 20
_SHARE = re.compile(r"\d+\.?\d*%|0?\.\d+")


def _pick(table: Table, names: list[str], options: Options) -> Picks:
    if table.width == 1 or (table.width == 2 and table.headings[:1] == [""]):
        return [table.width - 1], []
    if options.id_column:
        return [required(names, options.id_column, table.path)], []
    if (at := find_id(names)) is None:
        raise DatasetError(
            f"a split lists one id a row, but {table.path!r} has the columns "
            f"{first_few(names)}. Name the ids with id_column=."
        )
    return [at], []


def read_members(inputs: Inputs, url: Url) -> OriginalIds | Array:
    """Original ids, or a mask."""
    files = inputs.find(url)
    if len(files) == 1 and kind_of(files[0].file, raw=False) == ".npy":
        array = load_arrays(files[0].file)[""]
        if array.dtype == np.bool_ and array.ndim == 1:
            return np.array(array)
    read = read_columns(files, "list", _pick, inputs.progress)
    (ids,) = read.ids
    if not ids.numeric:
        truth = matches(ids.values, "(?i)^(true|false)$").all()
        return matches(ids.values, "(?i)^true$") if truth else ids
    if read.header_unsure and len(ids) > _FEW_IDS and ids.item(0) == 0:
        gaps = np.diff(ids.values)
        if gaps.min() < 0 or gaps[0] > 2 * gaps[1:].max():
            note(f"{ids.places.name(0)}: if this 0 is pandas' column name, pass header=True")
    return ids


def _given_members(given: object, path: str, options: Options) -> OriginalIds | Array:
    """The same from a list, a set or an array."""
    array = np.asarray(given := sorted(given) if isinstance(given, set) else given)
    if array.dtype.kind == "f" and isinstance(given, list):  # NumPy rounds large whole numbers
        array = np.array(given, object)
    if array.ndim != 1:
        raise DatasetError(f"{path!r} has shape {array.shape}, but must be ids, a mask or a share")
    if array.dtype == np.bool_:
        return array
    cells = pa.array(array.astype(str) if array.dtype == object else array)
    return ids_from(cells, Places.counted(len(array), path, "item"), options.text_ids)


def _owner(inputs: Inputs, label: AnyType | None, what: str) -> tuple[Part, AnyType]:
    """The part and the type that a split with this label divides."""
    other = label is not None and label not in inputs.ntypes
    if other and (label == "edges" or ":" in (label or "") or match_type(label, inputs.edges)):
        label = None if label == "edges" and len(inputs.edges) == 1 else label
        return "edge", one_of_types(label, inputs.edges, "edge", what)
    if inputs.graph_sizes is not None:
        return "graph", ""
    return "node", one_of_types(label, inputs.ntypes, "node", what)


def read_splits(inputs: Inputs, given: object) -> None:
    for label, name, value in named(given, "splits="):
        (part, type_), path = _owner(inputs, label, f"the split {name!r}"), f"the split {name}"
        if isinstance(value, str) and _SHARE.fullmatch(value) and not os.path.exists(value):
            value = float(value[:-1]) / 100 if value.endswith("%") else float(value)
        if isinstance(value, float):
            if not 0 < value <= 1:
                raise DatasetError(f"the split {name!r} cannot be {value:.0%} of the {part}s")
            members: OriginalIds | Array | float = value
        elif isinstance(value, str | os.PathLike):
            path, members = shown(value), read_members(inputs, value)
        else:
            members = _given_members(value, path, inputs.options)
        inputs.splits.append(Split(name, part, type_, members, path))


def add_columns(inputs: Inputs, read: Columns, part: Part, type_: AnyType, by: str | None) -> None:
    """Add a table's columns as features, except the one, `by`, that names each row's split.

    A row with an empty cell there is in no split.
    """
    path, ids = read.table.path, read.ids[0] if part == "node" else None
    if by is not None and (at := position(list(read.values), by)) is not None:
        rows = read.values.pop(list(read.values)[at])
        names, numbers = [str(each).lower() for each in rows.classes or ()], rows.whole()
        if len(set(names)) > _MOST_SPLITS:
            raise DatasetError(
                f"the column {by!r} of {path!r} has {len(names):,} different values, but there "
                f"may be at most {_MOST_SPLITS} splits"
            )
        for name in sorted(set(names)):
            mask = np.isin(numbers, [i for i, each in enumerate(names) if each == name])
            members = mask if ids is None else ids.only(mask)
            inputs.splits.append(Split(name, part, type_, members, path))
    for name, rows in read.values.items():
        inputs.add((part, type_, name), Column(rows, path, read.options, ids))
