"""Texts and times that come as one array, and not as the cells of a table."""

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array
from graphfeed.tables.parsed import Numbers
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.rows import Rows, as_classes, held
from graphfeed.tables.seconds import in_arrow_units, typed_seconds
from graphfeed.tables.spelling import Texts
from graphfeed.tables.text_sets import places_among, unique
from graphfeed.tables.value_column import ValueColumn


def rows_of_texts(texts: pa.ChunkedArray, name: str, places: Places, options: Options) -> Rows:
    """Dates if all are, and else classes, in which each text counts as it is."""
    if name not in options.text_columns and (
        dates := Texts(texts, name, places).dates(options.date_order)
    ):
        return _filled(dates, name, places, options)
    classes = unique(texts).sort()
    numbers = places_among(texts, classes)
    return held(numbers.astype(np.int64), classes.to_pylist())


def rows_of_array(array: Array, name: str, path: str, options: Options) -> Rows:
    """For NumPy's texts, datetime64 and timedelta64."""
    places = Places.counted(array.size, path, "item")
    if array.dtype.kind in "US":
        array = np.char.decode(array, errors="replace") if array.dtype.kind == "S" else array
        if array.ndim != 1:
            return as_classes(array)
        texts = pa.array(array.astype(array.dtype.newbyteorder("="), copy=False))
        return rows_of_texts(
            texts if isinstance(texts, pa.ChunkedArray) else pa.chunked_array([texts]),
            name,
            places,
            options,
        )
    times = in_arrow_units(array.astype(array.dtype.newbyteorder("="), copy=False)).reshape(-1)
    form = "date" if array.dtype.kind == "M" else ""
    seconds = Numbers(np.asarray(typed_seconds(pa.array(times))), np.isnat(times), form)
    rows = _filled(seconds, name, places, options)
    return rows._replace(shape=array.shape, take=rows.whole().reshape(array.shape).__getitem__)


def _filled(numbers: Numbers, name: str, places: Places, options: Options) -> Rows:
    column = ValueColumn(name, places, options, narrow=False, text=False)
    column.add(numbers)
    return column.finish()
