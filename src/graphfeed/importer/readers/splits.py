"""Splits: lists of ids, masks, and columns that name each row's split."""

from typing import Any

import numpy as np
import pyarrow as pa

from graphfeed.errors import DatasetError
from graphfeed.importer.inputs import Part, Split
from graphfeed.tables.array_layouts import kind_of
from graphfeed.tables.headings import find_id, position, required
from graphfeed.tables.id_column import IdColumn, Ids, matches
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Columns, File, Picks, read_columns
from graphfeed.tables.reporting import first_few, note
from graphfeed.tables.table import Table
from graphfeed.tables.typed_table import load_arrays

_MOST_SPLITS, _FEW_IDS = 100, 20


def _pick(table: Table, names: list[str], options: Options) -> Picks:
    if table.width == 1 or (table.width == 2 and table.headings[:1] == [""]):
        return Picks([table.width - 1], [])
    if options.id_column:
        return Picks([required(names, options.id_column, table.path)], [])
    if (at := find_id(names)) is None:
        raise DatasetError(
            f"a split lists one id a row, but {table.path!r} has the columns "
            f"{first_few(names)}. Name the ids with id_column=."
        )
    return Picks([at], [])


def read_members(files: list[File], progress: bool | None) -> Any:
    """Original ids, or a mask."""
    if len(files) == 1 and kind_of(files[0].source, raw=False) == ".npy":
        array = load_arrays(files[0].source)[""]
        if array.dtype == np.bool_ and array.ndim == 1:
            return np.array(array)
    read = read_columns(files, "list", _pick, progress)
    (ids,) = read.ids
    if not isinstance(ids.values, np.ndarray):
        truth = matches(ids.values, "(?i)^(true|false)$").all()
        return matches(ids.values, "(?i)^true$") if truth else ids
    unsure = read.table.separator and not read.table.headings and files[0].options.header is None
    if unsure and len(ids) > _FEW_IDS and ids.item(0) == 0:
        gaps = np.diff(ids.values)
        if gaps.min() < 0 or gaps[0] > 2 * gaps[1:].max():
            note(f"{ids.places.name(0)}: if this 0 is pandas' column name, pass header=True")
    return ids


def given_members(given: Any, shown: str, options: Options) -> Any:
    """The same from a list or an array."""
    array = np.asarray(given)
    if array.dtype.kind == "f" and isinstance(given, list):  # NumPy rounds large whole numbers
        array = np.array(given, object)
    if array.ndim != 1:
        raise DatasetError(f"{shown!r} has shape {array.shape}, but must be ids, a mask or a share")
    if array.dtype == np.bool_:
        return array
    column = IdColumn(Places.counted(len(array), shown, "item"), options.text_ids)
    column.add(column.prepare(pa.array(array.astype(str) if array.dtype == object else array)))
    return column.finish()


def splits_from_column(read: Columns, name: str | None, part: Part, type_: Any) -> list[Split]:
    """It takes the column out of the features. A row with an empty cell is in no split."""
    if name is None or (at := position(list(read.values), name)) is None:
        return []
    rows = read.values.pop(list(read.values)[at])
    names = [each.lower() for each in rows.classes or ()]
    if len(set(names)) > _MOST_SPLITS:
        raise DatasetError(
            f"the column {name!r} of {read.table.path!r} has {len(names):,} different values, "
            f"but there may be at most {_MOST_SPLITS} splits"
        )
    numbers, splits = rows.take(np.arange(rows.shape[0])), []
    for split in sorted(set(names)):
        members: Any = np.isin(numbers, [i for i, each in enumerate(names) if each == split])
        if part == "node":
            values, places, huge = read.ids[0]
            mask = members if isinstance(values, np.ndarray) else pa.array(members)
            members = Ids(values[mask] if mask is members else values.filter(mask), places, huge)
        splits.append(Split(split, part, type_, members, read.table.path))
    return splits
