"""Splits: shares, lists of ids, masks, and columns that name each row's split."""

import os
import re

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.graph.names import AnyType, match_type
from graphfeed.importer.file_roles import named, one_of_types
from graphfeed.importer.inputs import Column, Inputs, Part, Split, shown
from graphfeed.importer.masks import by_column
from graphfeed.importer.readers.split_files import mask_in, read_members
from graphfeed.tables.headings import position
from graphfeed.tables.id_column import OriginalIds, ids_from
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Columns

_MOST_SPLITS = 100
_SHARE = re.compile(r"\d+\.?\d*%|0?\.\d+")


def _given_members(given: object, path: str, options: Options) -> OriginalIds | Array:
    """Original ids or a mask, from a list, a set or an array."""
    array = np.asarray(given := sorted(given) if isinstance(given, set) else given)
    if array.dtype.kind == "f" and isinstance(given, list):  # NumPy rounds large whole numbers
        array = np.array(given, object)
    if (mask := mask_in(array)) is not None:
        return mask
    if array.ndim != 1:
        raise DatasetError(f"{path!r} has shape {array.shape}, but must be ids, a mask or a share")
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
            id_names = inputs.id_names(type_) if isinstance(type_, str) else []
            path, members = shown(value), read_members(inputs, value, name, id_names)
        else:
            members = _given_members(value, path, inputs.options)
        if isinstance(members, np.ndarray) and members.ndim == 2:
            several = by_column(name, _upright(inputs, part, type_, members, path))
            inputs.splits += [Split(own, part, type_, mask, path) for own, mask in several.items()]
        else:
            inputs.splits.append(Split(name, part, type_, members, path))


def _upright(inputs: Inputs, part: Part, type_: AnyType, masks: Array, path: str) -> Array:
    """Several masks as columns. Unless a feature tells, there are more members than masks."""
    if masks.shape[0] == masks.shape[1] > 1:
        raise DatasetError(
            f"{path!r} has shape {masks.shape}, so its masks could be rows or columns. Give "
            "each one as a split of its own."
        )
    counts = {c.rows.shape[0] for key, c in inputs.columns.items() if key[:2] == (part, type_)}
    count = max(counts & set(masks.shape) or masks.shape)
    return masks if len(masks) == count else masks.T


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
