"""Features from tables. These have no rows to pick, so they are read whole when opened."""

import itertools
import math
import re
import warnings
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed._util.arguments import name_list
from graphfeed.errors import FeatureError, GraphfeedWarning
from graphfeed.features.keyed import KeyedStorage
from graphfeed.features.memory import ArrayStorage
from graphfeed.features.storage import LocalStorage, checked_fill
from graphfeed.io.input_file import InputFile
from graphfeed.io.spool import Spool
from graphfeed.tables.arrow_files import pandas_index, read_batches, read_schema
from graphfeed.tables.cells import Column, is_list, plain_type
from graphfeed.tables.reporting import first_few

_LIKE_IDS = re.compile(
    r"(?i:(.*[_ .-])?([neu]?ids?|idx|index)|(node|edge|vertex|user|item)(id)?|key)|.*[a-z]I[Dd]"
)


def open_table(
    sources: list[InputFile],
    shown: str,
    dtype: Any,
    verify: bool,
    columns: Any = None,
    id_column: str | None = None,
    ids: Any = None,
    fill: Any = None,
) -> LocalStorage:
    if ids is not None and id_column is None:
        raise TypeError("ids= needs id_column=, the column in which to look them up")
    schema = read_schema(sources[0])
    names = _feature_names(schema, shown, columns, id_column)
    parsers = [Column(schema.field(name), sources[0].path) for name in names]
    element = np.result_type(*(parser.dtype for parser in parsers))
    if fill is not None:
        fill = checked_fill(fill, element)
    _learn_shapes(sources, parsers, verify)
    rows, keys = _read_rows(sources, parsers, element, id_column, fill, verify)
    listed = columns is not None and not isinstance(columns, str)
    if len(parsers) == 1 and (parsers[0].row_shape or not listed):
        rows = rows.reshape(len(rows), *parsers[0].row_shape)
    if id_column is None:
        _warn_of_other_order(sources[0], schema, names, shown)
        return ArrayStorage(rows, dtype)
    _check_unique(keys, f"the column {id_column!r} of {shown!r}")
    if ids is None:
        return KeyedStorage(rows, dtype, _as_numbers(keys, id_column, shown), None, fill, shown)
    originals = _arrow(ids)
    _check_unique(originals, "ids=")
    try:
        numbers = pc.index_in(
            keys,
            value_set=originals.cast(keys.type) if _both_integers(keys, originals) else originals,
        )
    except pa.ArrowException:
        numbers = None
    if numbers is None or (
        len(keys) and pa.types.is_integer(keys.type) != pa.types.is_integer(originals.type)
    ):
        raise FeatureError(
            f"ids= holds {originals.type}, which does not fit the {keys.type} in the column "
            f"{id_column!r} of {shown!r}"
        )
    if len(numbers) and numbers.null_count == len(numbers):
        raise FeatureError(
            f"no id in the column {id_column!r} of {shown!r}, such as {keys[0].as_py()!r}, "
            "is in ids="
        )
    return KeyedStorage(rows, dtype, numbers.fill_null(-1).to_numpy(), originals, fill, shown)


def _warn_of_other_order(source: InputFile, schema: Any, features: list[str], shown: str) -> None:
    names = [name for name in schema.names if _LIKE_IDS.fullmatch(name) and name not in features]
    names += pandas_index(schema)[0]
    for batch in itertools.islice(read_batches(source, names[:1], False), bool(names)):
        if batch[names[0]].to_pylist() != list(range(len(batch[names[0]]))):
            warnings.warn(
                f"{shown!r} is joined by row order, though its {names[0]!r} does not count up from "
                "0. If that holds the rows' ids, pass it as id_column=.",
                GraphfeedWarning,
                stacklevel=5,
            )


def _both_integers(first: Any, second: Any) -> bool:
    return bool(pa.types.is_integer(first.type) and pa.types.is_integer(second.type))


def _feature_names(schema: Any, shown: str, columns: Any, id_column: str | None) -> list[str]:
    stored_index, ranged = pandas_index(schema)
    names = [name for name in schema.names if name != id_column and name not in stored_index]
    if id_column is None and columns is None:
        # Row order is a poor guess where the table seems to say which row is whose.
        clues = stored_index + [n for n in names if _LIKE_IDS.fullmatch(n)]
        if ranged and (ranged["start"], ranged["step"]) != (0, 1):
            clues.append(ranged["name"])
        if clues:
            raise FeatureError(
                f"{shown!r} seems to have ids in {clues[0]!r}. Pass id_column={clues[0]!r} to join "
                "by them, or name the features with columns= to join by row order."
            )
    if columns is not None:
        names = list(name_list(columns, "columns"))
    elif len(names) > 1 and any(is_list(plain_type(schema.field(name).type)) for name in names):
        raise FeatureError(f"{shown!r} has {first_few(names)}; pick the features with columns=")
    missing = [name for name in names if schema.names.count(name) != 1]
    if missing or not names:
        wanted = f"one column {missing[0]!r}" if missing else "a column of features"
        raise FeatureError(f"{shown!r} needs {wanted}, but has {first_few(schema.names)}")
    return names


def _learn_shapes(sources: list[InputFile], parsers: list[Column], verify: bool) -> None:
    unknown = [parser for parser in parsers if not parser.known]
    for source in sources if unknown else ():
        for batch in read_batches(source, list({p.name: 0 for p in unknown}), verify):
            for parser in unknown:
                parser.learn(batch[parser.name])
            if all(parser.known for parser in unknown):
                return


def _read_rows(
    sources: list[InputFile],
    parsers: list[Column],
    element: np.dtype[Any],
    id_column: str | None,
    fill: Any,
    verify: bool,
) -> tuple[Array, Any]:
    """The rows in the files' order, and their ids."""
    names = list(
        dict.fromkeys([parser.name for parser in parsers] + [id_column or parsers[0].name])
    )
    spool, keys, count, types = Spool(), [], 0, None
    for source in sources:
        for batch in read_batches(source, names, verify):
            types = types or {name: cells.type for name, cells in batch.items()}
            batch = {name: _as_type(batch[name], types[name], name, source) for name in names}
            own = batch[id_column] if id_column else None
            if own is not None:
                if own.null_count:
                    raise FeatureError(f"a row of {source.path!r} has a null as its {id_column!r}")
                keys.append(own.cast(plain_type(own.type)))

            def name_of(
                row: int, own: Any = own, first: int = count, path: str = source.path
            ) -> str:
                return f"id {first + row if own is None else own[row].as_py()!r} in {path!r}"

            pieces = [parser.rows(batch[parser.name], element, fill, name_of) for parser in parsers]
            spool.add(np.concatenate(pieces, axis=1).tobytes())
            count += len(pieces[0])
    width = sum(math.prod(parser.row_shape) for parser in parsers)
    ids = pa.chunked_array(keys or [pa.array([], pa.int64())])
    return spool.finish().view(element).reshape(count, width), ids


def _as_type(cells: Any, kind: Any, name: str, source: InputFile) -> Any:
    """Writers infer types part by part, so a part of nulls alone has none of its own."""
    if cells.type == kind or pa.types.is_null(cells.type):
        return cells if cells.type == kind else pa.nulls(len(cells), kind)
    raise FeatureError(
        f"the column {name!r} is {cells.type} in {source.path!r}, but {kind} in an earlier part"
    )


def _arrow(ids: Any) -> Any:
    if hasattr(ids, "fingerprint"):  # a dataset's id map
        return ids.to_arrow()
    if isinstance(ids, Mapping) and sorted(ids.values()) == list(range(len(ids))):
        ids = sorted(ids, key=ids.__getitem__)
    elif isinstance(ids, Mapping | Set | str):
        raise TypeError("ids= lists the original ids in order, or maps them to 0, 1, 2 and so on")
    if not isinstance(ids, pa.Array | pa.ChunkedArray):
        try:
            ids = pa.array(ids.numpy(force=True) if hasattr(ids, "is_cpu") else ids)
        except (OverflowError, TypeError, pa.ArrowException) as error:
            raise FeatureError(
                f"ids= must list each node's original id, in order: {error}"
            ) from None
    ids = ids.cast(plain_type(ids.type))
    return ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids


def _check_unique(keys: Any, what: str) -> None:
    if pc.count_distinct(keys, mode="all").as_py() < len(keys):
        counts = pc.value_counts(keys)
        twice = counts.filter(pc.greater(counts.field("counts"), 1))[0]["values"].as_py()
        raise FeatureError(f"{what} has the id {twice!r} more than once")


def _as_numbers(keys: Any, id_column: str, shown: str) -> Array:
    what = f"the column {id_column!r} of {shown!r}"
    if not pa.types.is_integer(keys.type):
        raise FeatureError(f"{what} holds {keys.type}; pass ids=, each node's original id in order")
    numbers: Array = keys.to_numpy()
    if len(bad := numbers[numbers.astype(np.int64) < 0]):
        raise FeatureError(
            f"{what} has the id {bad[0]}; pass ids=, each node's original id in order"
        )
    return numbers.astype(np.int64)
