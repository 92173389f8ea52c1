"""Feature files: arrays, tables and JSON."""

import zipfile
from typing import Any

import numpy as np
import torch

from graphfeed.core.errors import DatasetError, FeatureError
from graphfeed.core.ids import Array, first_outside
from graphfeed.datasets.inputs import Column, Files
from graphfeed.datasets.options import Options, note
from graphfeed.datasets.rows import Rows, as_classes, held, side_by_side, sparse
from graphfeed.datasets.sources.json_features import is_json, read_json
from graphfeed.datasets.sources.nodes import beside, id_position
from graphfeed.datasets.tables.base import Table
from graphfeed.datasets.tables.headings import is_like_id, required
from graphfeed.datasets.tables.reading import Columns, File, Picks, read_columns
from graphfeed.datasets.tables.typed import load_arrays
from graphfeed.features.layouts import kind_of
from graphfeed.features.open import as_storage, open_features
from graphfeed.io.source import Source
from graphfeed.io.urls import Url

_EXACT_IN_FLOAT32 = 1 << 24


def read_feature(url: Url, name: str, id_names: list[str] | None, finder: Files) -> Column:
    """`id_names` are what a column of ids may be called. None means that rows have no ids."""
    files = finder.find(url)
    source, options = files[0]
    kind = kind_of(source, raw=False)
    if kind in (".npy", ".npz", "safetensors"):
        return Column(_array(url, source, name, options, finder), source.path, options)
    if kind == "raw" and len(files) == 1 and is_json(source, options):
        return read_json(source, options)
    read = _table(files, id_names, finder.progress)
    if not read.ids:
        finder.check_order(files)
    return Column(_matrix(read), source.path, options, *read.ids)


def from_storage(features: Any) -> Rows:
    storage = as_storage(features)

    def take(ids: Array) -> Array:
        rows = storage.fetch(torch.from_numpy(ids), "cpu")
        in_numpy = rows.dtype != torch.bfloat16 and "float8" not in str(rows.dtype)
        found: Array = (rows if in_numpy else rows.float()).numpy()
        return found

    return Rows(tuple(storage.shape), take(np.empty(0, np.int64)).dtype, take)


def _array(url: Url, source: Source, name: str, options: Options, finder: Files) -> Rows:
    keys = []
    if source.head.startswith(b"PK"):
        with source.open(False) as file:
            keys = zipfile.ZipFile(file).namelist() if zipfile.is_zipfile(file) else []
        if {"format.npy", "indptr.npy", "shape.npy"} <= set(keys):
            return _sparse_matrix(load_arrays(source), source.path)
    elif source.head.startswith(b"\x93NUMPY") and b"U" in source.head[21:23]:
        return as_classes(load_arrays(source)[""])
    named = options.columns[0] if options.columns and (keys or source.head[8:9] == b"{") else None
    key = name if f"{name}.npy" in keys else named
    try:
        return from_storage(open_features(url, key=key, storage_options=finder.storage_options))
    except FeatureError as error:
        raise DatasetError(str(error).replace("key=", "--columns")) from None


def _sparse_matrix(arrays: dict[str, Array], path: str) -> Rows:
    """As SciPy saves one."""
    try:
        starts, places, values = (arrays[key] for key in ("indptr", "indices", "data"))
        (rows, width), by_rows = (
            arrays["shape"].tolist(),
            arrays["format"].item() in ("csr", b"csr"),
        )
        spans = (len(starts), starts[0], starts[-1]) == (rows + 1, 0, len(places))
        ordered = (np.diff(starts) >= 0).all() and first_outside(places, width) is None
        cells = np.repeat(np.arange(rows), np.diff(starts)) * width + places if by_rows else places
        sound = by_rows and spans and ordered and len(np.unique(cells)) == len(values) == len(cells)
    except (IndexError, KeyError, ValueError):
        sound = False
    if not sound:
        raise DatasetError(
            f"{path!r} is a sparse matrix, but not a sound one in CSR form. Save its tocsr(), "
            "after sum_duplicates()."
        )
    return sparse(starts.astype(np.int64), places, values, width)


def _table(files: list[File], id_names: list[str] | None, progress: bool | None) -> Columns:
    def pick(table: Table, names: list[str], options: Options) -> Picks:
        at = None
        if id_names is not None and options.id_column != "" and table.width > 1:
            at = id_position(table, names, options, id_names)
            if at is None and _starts_with_ids(table):
                at = 0
                note(f"{table.path!r}: joined by its first column; --id-column '' joins by order")
        chosen = [required(names, name, table.path) for name in options.columns]
        return Picks([] if at is None else [at], chosen or beside(table, at))

    return read_columns(files, "features", pick, progress)


def _starts_with_ids(table: Table) -> bool:
    if table.headings and (not table.headings[0] or is_like_id(table.headings[0])):
        return True
    first = table.sample()[0]
    if not all(isinstance(value, int | str) for value in first) or len(set(first)) < len(first):
        return False
    return not any(_is_fraction(str(value)) for value in first)


def _is_fraction(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return not text.lstrip("-").isdigit()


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
                "Choose the features with --columns, or the ids with --id-column."
            )
    dtype = np.result_type(*(rows.dtype for rows in columns))
    if read.table.separator is not None:
        wholes = [rows.take(np.arange(rows.shape[0])) for rows in columns if rows.dtype.kind == "i"]
        exact = all(np.abs(each).max(initial=0) <= _EXACT_IN_FLOAT32 for each in wholes)
        dtype = np.dtype(np.float32) if exact else dtype
    return side_by_side(columns, dtype)


def squeezed(array: Array) -> Rows:
    return held(array[:, 0] if array.shape[1:] == (1,) else array)
