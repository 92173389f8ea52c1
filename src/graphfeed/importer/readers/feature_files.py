"""Feature files: arrays, tables and JSON."""

import re
import zipfile
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError, FeatureError
from graphfeed.features.opening import as_storage, open_features
from graphfeed.importer.inputs import Column, Files
from graphfeed.importer.readers.json_features import is_json, read_json
from graphfeed.importer.readers.node_tables import beside, id_position
from graphfeed.io.input_file import InputFile
from graphfeed.io.urls import Url
from graphfeed.tables.array_layouts import kind_of
from graphfeed.tables.headings import find_ends, is_like_id, required
from graphfeed.tables.id_column import Ids, as_texts
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Columns, File, Picks, read_columns
from graphfeed.tables.reporting import note
from graphfeed.tables.rows import Rows, as_classes, held, side_by_side, sparse
from graphfeed.tables.table import Table
from graphfeed.tables.typed_table import load_arrays, sparse_entries

_EXACT_IN_FLOAT32 = 1 << 24
_FEW_ROWS = 10  # in fewer, decimals may well be whole and distinct by chance


def read_feature(url: Url, name: str, owners: list[str] | tuple[Ids, Ids], finder: Files) -> Column:
    """`owners` is what a column of the nodes' ids may be called, or the ends of the edges."""
    files = finder.find(url)
    source, options, _ = files[0]
    kind = kind_of(source, raw=False)
    if kind in (".npy", ".npz", "safetensors"):
        return Column(_array(url, source, name, options, finder), source.path, options)
    if kind == "raw" and len(files) == 1 and is_json(source, options):
        return read_json(source, options)
    read = _table(files, owners if isinstance(owners, list) else None, finder.progress)
    if len(read.ids) == 1:
        return Column(_matrix(read), source.path, options, read.ids[0])
    finder.check_order(files)
    for own, end in zip(read.ids, owners, strict=False):
        if isinstance(end, Ids) and len(own) == len(end):
            differs = np.asarray(pc.not_equal(as_texts(own.values), as_texts(end.values)))
            if differs.any():
                row = int(differs.argmax())
                raise own.places.error(row, f"this is not the edge in {end.places.name(row)}")
    rows, table = _matrix(read), read.table
    unsure = rows.shape[0] and table.separator and not table.headings and options.header is None
    first = rows.take(np.zeros(1, np.int64)).reshape(-1).tolist() if unsure else []
    return Column(
        rows, source.path, options, counts_up=bool(first) and first == [*range(len(first))]
    )


def from_storage(features: Any) -> Rows:
    storage = as_storage(features)

    def take(ids: Array) -> Array:
        rows = storage.fetch(torch.from_numpy(ids), "cpu")
        in_numpy = rows.dtype != torch.bfloat16 and "float8" not in str(rows.dtype)
        found: Array = (rows if in_numpy else rows.float()).numpy()
        return found

    return Rows(tuple(storage.shape), take(np.empty(0, np.int64)).dtype, take)


def _array(url: Url, source: InputFile, name: str, options: Options, finder: Files) -> Rows:
    keys = []
    if source.head.startswith(b"PK"):
        with source.open(False) as file:
            keys = zipfile.ZipFile(file).namelist() if zipfile.is_zipfile(file) else []
        if {"format.npy", "data.npy", "shape.npy"} <= set(keys):
            return _sparse_matrix(load_arrays(source), source.path)
    elif source.head.startswith(b"\x93NUMPY") and b"U" in source.head[21:23]:
        return as_classes(load_arrays(source)[""])
    named = options.columns[0] if options.columns and (keys or source.head[8:9] == b"{") else None
    key = name if f"{name}.npy" in keys else named
    try:
        return from_storage(open_features(url, key=key, storage_options=finder.storage_options))
    except FeatureError as error:
        raise DatasetError(re.sub("^key=|key=$", "columns=", str(error))) from None


def _sparse_matrix(arrays: dict[str, Array], path: str) -> Rows:
    rows, columns, values = sparse_entries(arrays, path)
    (count, width), order = arrays["shape"].tolist(), np.lexsort((columns, rows))
    rows, columns, values = rows[order], columns[order], values[order]
    if ((np.diff(rows) == 0) & (np.diff(columns) == 0)).any():
        raise DatasetError(f"{path!r} has two values for one cell. Save it after sum_duplicates().")
    return sparse(np.searchsorted(rows, np.arange(count + 1)), columns, values, width)


def _table(files: list[File], id_names: list[str] | None, progress: bool | None) -> Columns:
    def pick(table: Table, names: list[str], options: Options) -> Picks:
        at, chosen = None, [required(names, name, table.path) for name in options.columns]
        if id_names is None and (ends := find_ends(names)):
            return Picks(ends, chosen or [each for each in beside(table, None) if each not in ends])
        if id_names is not None and options.id_column != "" and table.width > 1:
            at = id_position(table, names, options, id_names)
            if at is None and 0 not in chosen and _starts_with_ids(table):
                at = 0
                note(f"{table.path!r}: joined by its first column; id_column='' joins by order")
        return Picks([] if at is None else [at], chosen or beside(table, at))

    return read_columns(files, "features", pick, progress)


def _starts_with_ids(table: Table) -> bool:
    if table.headings and (not table.headings[0] or is_like_id(table.headings[0])):
        return True
    first = table.sample()[0]
    if not all(isinstance(value, int | str) for value in first) or len(set(first)) < len(first):
        return False
    numbers = [_number(str(value)) for value in first]
    if all(number is None for number in numbers):
        return True
    if not all(number is None or number.is_integer() for number in numbers):
        return False
    if len(first) < _FEW_ROWS and any("." in str(value) for value in first):
        return False
    if table.headings:
        raise DatasetError(
            f"the column {table.headings[0]!r} of {table.path!r} could hold ids or a feature. "
            f"Pass id_column={table.headings[0]!r}, or id_column='' to join by order."
        )
    return True


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def _matrix(read: Columns) -> Rows:
    columns, path = list(read.values.values()), read.table.path
    if not columns:
        raise DatasetError(f"{path!r} has no column of features")
    if len(columns) == 1:
        return columns[0]
    for name, rows in read.values.items():
        if rows.classes is not None:
            raise DatasetError(
                f"the column {name!r} of {path!r} holds texts, which cannot stand in a matrix. "
                "Choose the features with columns=, or the ids with id_column=."
            )
    dtype = np.result_type(*(rows.dtype for rows in columns))
    if read.table.separator is not None:
        wholes = [rows.take(np.arange(rows.shape[0])) for rows in columns if rows.dtype.kind == "i"]
        exact = all(np.abs(each).max(initial=0) <= _EXACT_IN_FLOAT32 for each in wholes)
        dtype = np.dtype(np.float32) if exact else dtype
    return side_by_side(columns, dtype)


def squeezed(array: Array) -> Rows:
    return held(array[:, 0] if array.shape[1:] == (1,) else array)
