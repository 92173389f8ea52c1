"""JSON that gives each node a list of feature ids, a vector, or one value."""

import itertools
import json
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from graphfeed.errors import DatasetError
from graphfeed.importer.inputs import Column
from graphfeed.io.input_file import InputFile
from graphfeed.tables import decoding
from graphfeed.tables.id_column import ids_from
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import excerpt, note
from graphfeed.tables.rows import Rows, as_classes, held, sparse

WIDEST = 1 << 20


class _Object(list[tuple[str, object]]):
    """As its pairs, since a dict would hide a key that comes twice."""


def is_json(file: InputFile, options: Options) -> bool:
    with closing(decoding.pieces(file, options.encoding)) as pieces:
        return next(pieces)[0].lstrip()[:1] in (b"{", b"[")


def read_json(file: InputFile, options: Options) -> Column:
    data, path = decoding.whole_text(file, options.encoding), file.path
    decoding.check_text(data, 1, path, options.encoding)
    try:
        document = json.loads(data, object_pairs_hook=_Object)
    except (RecursionError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise DatasetError(f"{path!r}{line}: this is not JSON ({error})") from None
    places, ids = Places.counted(len(document), path, "entry"), None
    if isinstance(document, _Object):
        keys = pa.array([key.strip() for key, _ in document], pa.string())
        ids, document = ids_from(keys, places, options.text_ids), [value for _, value in document]
    return Column(_rows(document, places, options), path, options, ids)


def _rows(values: list[Any], places: Places, options: Options) -> Rows:
    if not values:
        raise places.error(0, "there is none")
    lists = type(values[0]) is list
    kinds = (str,) if type(values[0]) is str else (int, float, bool)
    for row, value in enumerate(values):
        items = value if type(value) is list else [value]
        if (type(value) is list) != lists or not all(type(item) in kinds for item in items):
            needed = "each node needs a list of numbers, or each one number, or each one text"
            raise places.error(row, f"{excerpt(value)} does not fit: {needed}")
    flat = np.array(list(itertools.chain.from_iterable(values)) if lists else values)
    if flat.dtype == object:
        raise DatasetError(f"{places.name(0)} or a later one has a number of more than 64 bits")
    if not lists:
        return as_classes(flat) if flat.dtype.kind == "U" else held(flat)
    lengths = np.array(list(map(len, values)))
    even, meaning = (lengths == lengths[0]).all(), options.json_lists
    if meaning is None:
        whole = flat.dtype.kind == "i" or not len(flat) or (not even and (flat % 1 == 0).all())
        meaning = "ids" if whole else "values"
        alike = meaning == "ids" and even and lengths[0] > 1
        if alike and (flat.max() <= 1 or any(len(set(each)) < len(each) for each in values)):
            raise DatasetError(
                f"{places.name(0)} and the others could be lists of feature ids or vectors. Pass "
                "json_lists='ids' or json_lists='values'."
            )
        if alike:
            note(f"{places.name(0)} and the others are taken for feature ids; see json_lists=")
    if meaning == "values":
        if not even:
            row = int((lengths != lengths[0]).argmax())
            raise places.error(row, f"it has {lengths[row]:,} values, but the first {lengths[0]:,}")
        return held(flat.astype(np.float32).reshape(len(values), lengths[0]))
    starts = np.concatenate([[0], np.cumsum(lengths)])
    if (bad := (flat < 0) | (flat >= WIDEST) | (flat != np.floor(flat))).any():
        row = int(np.searchsorted(starts, bad.argmax(), "right")) - 1
        rule = f"those are whole numbers from 0 to {WIDEST - 1:,}"
        raise places.error(row, f"{flat[bad][0]} is no feature id; {rule}")
    return sparse(starts, flat.astype(np.int64), None, int(flat.max(initial=-1)) + 1)
