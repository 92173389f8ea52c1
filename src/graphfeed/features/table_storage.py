"""Features from tables. These have no rows to pick, so they are read whole when opened."""

import itertools
import re
from collections.abc import Mapping, Sequence, Set
from functools import partial

import numpy as np
import pyarrow as pa
import torch

from graphfeed._util.aliases import DType
from graphfeed._util.arguments import name_list
from graphfeed.errors import FeatureError
from graphfeed.features.keyed import KeyedStorage
from graphfeed.features.memory import ArrayStorage
from graphfeed.features.storage import LocalStorage, checked_fill
from graphfeed.io.input_file import InputFile
from graphfeed.tables.arrow_files import check_columns, pandas_index, read_batches, read_schema
from graphfeed.tables.cells import Matrix, NumberColumn, is_list, plain, plain_type
from graphfeed.tables.id_column import as_texts
from graphfeed.tables.id_join import IdIndex, first_repeat
from graphfeed.tables.lookalikes import warn_of_lookalikes
from graphfeed.tables.partitions import partition_values
from graphfeed.tables.reporting import first_few, note, warn

_LIKE_IDS = re.compile(
    r"(?i:(.*[_ .-])?([neu]?ids?|idx|index)|(node|edge|vertex|user|item)(id)?|key)|.*[a-z]I[Dd]"
)


def open_table(
    files: list[InputFile],
    shown: str,
    dtype: DType | None,
    verify: bool,
    columns: str | Sequence[str] | None = None,
    id_column: str | None = None,
    ids: object = None,
    fill: float | None = None,
) -> LocalStorage:
    if ids is not None and id_column is None:
        raise TypeError("ids= needs id_column=, the column in which to look them up")
    schema = read_schema(files[0])
    names = _feature_names(schema, shown, columns, id_column)
    parsers = [NumberColumn(name, schema.field(name).type, files[0].path) for name in names]
    element = np.result_type(*(parser.dtype for parser in parsers))
    fill = None if fill is None else checked_fill(fill, element)
    matrix, others = Matrix(parsers, element, fill), list[str]()
    keys = _read_into(matrix, files, id_column, verify, others)
    if columns is None:
        _report_left_out(files[0], schema, others, shown)
    rows = matrix.finish()
    if rows.ndim == 1 and not isinstance(columns, str | None):
        rows = rows.reshape(-1, 1)
    if id_column is None:
        _warn_of_other_order(files[0], schema, names, shown)
        return ArrayStorage(rows, dtype)
    what = f"the column {id_column!r} of {shown!r}"
    _check_distinct(keys, what)
    if ids is None:
        advice = "pass ids=, each node's original id in order"
        if not pa.types.is_integer(keys.type):
            raise FeatureError(f"{what} holds {keys.type}; {advice}")
        if (numbers := keys.to_numpy().astype(np.int64)).min(initial=0) < 0:
            raise FeatureError(f"{what} has the id {keys[int((numbers < 0).argmax())]}; {advice}")
        return KeyedStorage(rows, dtype, numbers, None, fill, shown)
    _check_distinct(originals := _originals(ids), "ids=")
    misfit = f"ids= holds {originals.type}, which does not fit the {keys.type} in {what}"
    mixed = pa.types.is_integer(keys.type) != pa.types.is_integer(originals.type)
    # An id map holds numbers that are too large for int64 as the texts that spell them.
    if mixed and len(keys) and not (isinstance(ids, IdIndex) and ids.huge):
        raise FeatureError(misfit)
    try:
        numbers = IdIndex(originals).find(keys)
    except pa.ArrowException:
        raise FeatureError(misfit) from None
    if {keys.type, originals.type} <= {pa.string(), pa.large_string()} and (numbers < 0).any():
        unknown = keys.filter(numbers < 0).chunks
        warn_of_lookalikes(
            pa.chunked_array(map(as_texts, [originals, *unknown])), f"in ids= and {what}, the ids"
        )
    if len(numbers) and numbers.max() < 0:
        raise FeatureError(f"no id in {what}, such as {keys[0].as_py()!r}, is in ids=")
    return KeyedStorage(rows, dtype, numbers, originals, fill, shown)


def _report_left_out(file: InputFile, schema: pa.Schema, later: list[str], shown: str) -> None:
    """The features are the columns of the first `file`. Only `later` parts have the others."""
    if left := [name for name in partition_values(file) if name not in schema.names]:
        note(f"{shown!r}: the partition column {first_few(left)} is left out")
    if later:
        warn(
            f"{shown!r} has {first_few(dict.fromkeys(later))}, which the first part lacks and "
            "which is left out. Name the features with columns=."
        )


def _warn_of_other_order(file: InputFile, schema: pa.Schema, used: list[str], shown: str) -> None:
    names = [name for name in schema.names if _LIKE_IDS.fullmatch(name) and name not in used]
    names += pandas_index(schema)[0]
    for batch in itertools.islice(read_batches(file, names[:1], False), bool(names)):
        if batch[names[0]].to_pylist() != list(range(len(batch[names[0]]))):
            warn(
                f"{shown!r} is joined by row order, though its {names[0]!r} does not count up from "
                "0. If that holds the rows' ids, pass it as id_column=."
            )


def _feature_names(schema: pa.Schema, shown: str, given: object, key: str | None) -> list[str]:
    stored_index, ranged = pandas_index(schema)
    names = [name for name in schema.names if name != key and name not in stored_index]
    if key is None and given is None:
        # Row order is a poor guess where the table seems to say which row is whose.
        clues = stored_index + [n for n in names if _LIKE_IDS.fullmatch(n)]
        if ranged and (ranged[1].start, ranged[1].step) != (0, 1):
            clues.append(ranged[0])
        if clues:
            raise FeatureError(
                f"{shown!r} seems to have ids in {clues[0]!r}. Pass id_column={clues[0]!r} to join "
                "by them, or name the features with columns= to join by row order."
            )
    if given is not None:
        names = list(name_list(given, "columns"))
    elif len(names) > 1 and any(is_list(plain_type(schema.field(name).type)) for name in names):
        raise FeatureError(f"{shown!r} has {first_few(names)}; pick the features with columns=")
    if not names:
        raise FeatureError(f"{shown!r} needs a feature column, but has {first_few(schema.names)}")
    check_columns(schema, names, shown)
    return names


def _read_into(
    matrix: Matrix, files: list[InputFile], key: str | None, verify: bool, others: list[str]
) -> pa.Array:
    """Add the rows in the files' order, and return their ids, which are in the column `key`."""
    features = [column.name for column in matrix.columns]
    names, keys, types = list(dict.fromkeys([*features, key or features[0]])), [], None
    for file in files:
        for batch in read_batches(file, names, verify, others):
            batch = {name: plain(cells) for name, cells in batch.items()}
            types = types or {name: cells.type for name, cells in batch.items()}
            batch = {name: _as_type(batch[name], types[name], name, file) for name in names}
            if key and batch[key].null_count:
                raise FeatureError(f"a row of {file.path!r} has a null as its {key!r}")
            keys += [batch[key]] if key else []
            error = partial(_row_error, file.path, keys[-1] if key else matrix.count)
            matrix.add([batch[name] for name in features], error)
    return pa.chunked_array(keys or [pa.array([], pa.int64())])


def _row_error(path: str, ids: pa.Array | int, row: int, problem: str) -> FeatureError:
    """`ids` are those of a batch, or without any, the number of its first row."""
    id_ = ids + row if isinstance(ids, int) else ids[row].as_py()
    return FeatureError(f"id {id_!r} in {path!r} {problem}")


def _as_type(cells: pa.Array, kind: pa.DataType, name: str, file: InputFile) -> pa.Array:
    """Writers infer types part by part, so a part of nulls alone has none of its own."""
    if cells.type == kind or pa.types.is_null(cells.type):
        return cells if cells.type == kind else pa.nulls(len(cells), kind)
    if str(cells.type).replace("large_", "") == str(kind).replace("large_", ""):
        return cells.cast(kind)
    raise FeatureError(
        f"the column {name!r} is {cells.type} in {file.path!r}, but {kind} in an earlier part"
    )


def _originals(ids: object) -> pa.Array:
    if isinstance(ids, IdIndex):
        return ids.to_arrow()
    if isinstance(ids, Mapping) and sorted(ids.values()) == list(range(len(ids))):
        ids = sorted(ids, key=ids.__getitem__)
    elif isinstance(ids, Mapping | Set | str):
        raise TypeError("ids= lists the original ids in order, or maps them to 0, 1, 2 and so on")
    ids = ids.numpy(force=True) if isinstance(ids, torch.Tensor) else ids
    try:
        array = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(ids)
    except (OverflowError, TypeError, pa.ArrowException) as error:
        raise FeatureError(f"ids= must list each node's original id, in order: {error}") from None
    array = plain(array)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _check_distinct(ids: pa.Array, what: str) -> None:
    if repeat := first_repeat(ids):
        raise FeatureError(f"{what} has the id {ids[repeat[0]].as_py()!r} more than once")
