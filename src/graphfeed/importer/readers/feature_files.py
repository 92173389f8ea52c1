"""Feature files: arrays, tables and JSON."""

import os
import re
from functools import partial

import numpy as np
import pyarrow.compute as pc
import torch

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError, FeatureError
from graphfeed.features.opening import as_storage, open_features
from graphfeed.features.storage import Backend
from graphfeed.graph.names import AnyType
from graphfeed.importer.file_roles import named, one_of_types
from graphfeed.importer.inputs import Column, Inputs
from graphfeed.importer.readers.json_features import is_json, read_json
from graphfeed.importer.readers.matrix_market import is_matrix_market, market_rows
from graphfeed.importer.readers.node_tables import beside, id_position
from graphfeed.importer.readers.sparse_matrices import load_sparse, sparse_rows
from graphfeed.io.file_series import check_complete, check_series, lacking_parts
from graphfeed.io.mapped_file import MappedFile
from graphfeed.io.memory_budget import streamed
from graphfeed.io.urls import Url
from graphfeed.tables.array_layouts import array_names, is_sparse
from graphfeed.tables.compression import content_kind
from graphfeed.tables.headings import find_ends, is_like_id, required
from graphfeed.tables.id_column import as_texts
from graphfeed.tables.matrices import as_matrix
from graphfeed.tables.precision import is_named_as_time
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Columns, Picks, TableFile, read_columns
from graphfeed.tables.reporting import first_few, note, warn
from graphfeed.tables.rows import Rows
from graphfeed.tables.table import Table
from graphfeed.tables.text_pieces import ROWS
from graphfeed.tables.typed_table import load_arrays, stored_kind
from graphfeed.tables.whole_columns import rows_of_array

_FEW_ROWS = 10  # in fewer, decimals may well be whole and distinct by chance


#: By path: the arrays of a file of several, and whether each has been taken.
_Taken = dict[str, dict[str, bool]]


def read_features(inputs: Inputs, of_nodes: object, of_edges: object) -> None:
    taken: _Taken = {}
    for label, name, value in named(of_nodes, "features="):
        ntype = one_of_types(label, inputs.ntypes, "node", f"the feature {name!r}")
        inputs.add(("node", ntype, name), _named(_feature(inputs, name, value, ntype, taken), name))
    for label, name, value in named(of_edges, "edge_features="):
        etype = one_of_types(label, inputs.edges, "edge", f"the feature {name!r}")
        inputs.add(("edge", etype, name), _named(_feature(inputs, name, value, etype, taken), name))
    for path, arrays in taken.items():
        if left := [name for name, used in arrays.items() if not used]:
            note(f"{path!r} also holds {first_few(left)}, which no feature is taken from")


def _named(column: Column, name: str) -> Column:
    if column.rows.time_name or not is_named_as_time(name):
        return column
    return column._replace(rows=column.rows._replace(time_name=name))


def _feature(inputs: Inputs, name: str, given: object, type_: AnyType, taken: _Taken) -> Column:
    if not isinstance(given, str | os.PathLike):
        path, options = f"the array {name}", inputs.options
        if isinstance(given, np.ndarray) and given.dtype.kind in "mM":
            return Column(rows_of_array(given, name, path, options), path, options)
        return Column(from_storage(given), path, options)
    files = inputs.find(given)
    file, options = files[0][:2]
    kind = content_kind(file)
    if kind in (".npy", ".npz", "safetensors"):
        return Column(_array(given, files, name, inputs, taken), file.path, options)
    if is_matrix_market(inputs.start_of(files[0])) and options.skip_lines is None:
        if len(files) > 1:
            raise DatasetError(
                f"{file.path!r} is a whole matrix, and cannot be one of several parts"
            )
        return Column(market_rows(files[0]), file.path, options)
    if kind == "raw" and len(files) == 1 and is_json(file, options):
        return read_json(file, options, name)
    pick = partial(_pick_by_id, inputs.id_names(type_)) if isinstance(type_, str) else _pick_ends
    read = read_columns(files, "features", pick, inputs.progress, feature=name)
    if lack := lacking_parts([each.file for each in files]) if len(read.ids) == 1 else None:
        warn(lack)
    if len(read.ids) == 1:
        return Column(_matrix(read), file.path, options, read.ids[0])
    check_series([each.file for each in files], "Give them a column of ids.")
    ends = () if isinstance(type_, str) else inputs.edges[type_]
    for own, end in zip(read.ids, ends, strict=False):
        for at in range(0, len(own), ROWS) if len(own) == len(end) else ():
            differs = pc.not_equal(*(as_texts(ids.values[at : at + ROWS]) for ids in (own, end)))
            if (row := at + pc.index(differs, True).as_py()) >= at:
                raise own.places.error(row, f"this is not the edge in {end.places.name(row)}")
    rows = _matrix(read)
    unsure = rows.shape[0] and read.header_unsure
    first = rows.take(np.zeros(1, np.int64)).reshape(-1).tolist() if unsure else []
    counts_up = bool(first) and first == [*range(len(first))]
    return Column(rows, file.path, options, counts_up=counts_up)


def from_storage(features: object) -> Rows:
    storage = as_storage(features)
    for each in storage.maps() if isinstance(storage, Backend) else ():
        streamed(each if isinstance(each, MappedFile) else None)  # a user's may hold changes

    def take(ids: Array) -> Array:
        rows = storage.fetch(torch.from_numpy(ids), "cpu")
        in_numpy = rows.dtype != torch.bfloat16 and "float8" not in str(rows.dtype)
        return np.asarray((rows if in_numpy else rows.float()).numpy())

    dtype = take(np.empty(0, np.int64)).dtype
    seen = storage.propagated if isinstance(storage, Backend) else ()
    return Rows(tuple(storage.shape), dtype, take, propagated=seen)


def _array(url: Url, files: list[TableFile], name: str, inputs: Inputs, taken: _Taken) -> Rows:
    file, options = files[0][:2]
    if is_sparse(keys := array_names(file)):
        if len(files) > 1:
            raise DatasetError(
                f"{file.path!r} is one of several sparse matrices. Stack them first."
            )
        return sparse_rows(load_sparse(file), file.path)
    chosen = options.columns[0] if options.columns and keys else None
    by_name = name in keys and (chosen is None or file.head.startswith(b"PK"))
    key = name if by_name else chosen
    if len(keys) > 1 and key in keys and list(options.columns) != [key]:
        taken.setdefault(file.path, dict.fromkeys(keys, False))
    if key is not None and file.path in taken:
        taken[file.path][key] = True
    member = key or (keys[0] if len(keys) == 1 else "")
    if stored_kind(file, member) in ("U", "S", "m", "M"):
        check_series(parts := [each.file for each in files], "Name one file, or a pattern with *.")
        arrays = [load_arrays(part).get(member, np.empty(())) for part in parts]
        if len({(a.dtype.kind, a.ndim, a.shape[1:]) for a in arrays}) > 1 or not arrays[0].ndim:
            raise DatasetError(f"{file.path!r} and any other parts must hold rows of one kind")
        check_complete(parts, list(map(len, arrays)))
        return rows_of_array(np.concatenate(arrays), name, file.path, options)
    try:
        return from_storage(open_features(url, key=key, storage_options=inputs.storage_options))
    except FeatureError as error:  # an import calls that argument otherwise
        raise DatasetError(re.sub("^key=|key=$", "columns=", str(error))) from None


def _pick_ends(table: Table, names: list[str], options: Options) -> Picks:
    """A table of edge features may repeat the edges, which are then checked."""
    chosen = [required(names, name, table.path) for name in options.columns]
    ends = find_ends(names) or ()
    return ends, chosen or [at for at in beside(table, None) if at not in ends]


def _pick_by_id(id_names: list[str], table: Table, names: list[str], options: Options) -> Picks:
    at, chosen = None, [required(names, name, table.path) for name in options.columns]
    if options.id_column != "" and table.width > 1:
        at = id_position(table, names, options, id_names)
        if at is None and 0 not in chosen and _starts_with_ids(table):
            at = 0
            note(f"{table.path!r}: joined by its first column; id_column='' joins by order")
    return [] if at is None else [at], chosen or beside(table, at)


def _starts_with_ids(table: Table) -> bool:
    if table.headings and (not table.headings[0] or is_like_id(table.headings[0])):
        return True
    first = table.sample(1)[0]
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
    advice = " Choose the features with columns=, or the ids with id_column=."
    return as_matrix(read.values, path, read.table.separator is not None, advice)
