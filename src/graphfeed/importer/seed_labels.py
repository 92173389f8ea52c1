"""The labels of a training table, as numbers that mean the same in every table."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.dataset.dataset import Dataset
from graphfeed.errors import DatasetError
from graphfeed.graph.names import AnyType
from graphfeed.importer.databases.source_table import SourceTable
from graphfeed.tables.places import Places
from graphfeed.tables.reporting import excerpt, first_few
from graphfeed.tables.rows import NO_CLASS, Rows
from graphfeed.tables.value_column import ValueColumn

Classes = Sequence[str | int]


def read_labels(
    data: Dataset, table: SourceTable, type_: AnyType, name: str, classes: Classes | None
) -> Array:
    """As int64 or float64."""
    known = _dataset_classes(data, type_, name) if classes is None else _checked(classes)
    options = dataclasses.replace(table.options, fill=math.nan)

    def make(name: str, places: Places) -> ValueColumn:
        return ValueColumn(name, places, options, narrow=False, text=known is not None)

    try:
        rows = table.read([name], make, False)[name].finish()
    except DatasetError as error:
        problem, advised, _ = str(error).partition(". If the column holds classes")
        advice = ". If the labels are classes, list them in classes=." * bool(advised)
        raise DatasetError(problem + advice) from None
    if rows.dated:
        raise table.error(0, f"the label {name!r} is a date. Is that the column for time=?")
    values = rows.whole()
    null = np.isnan(values) if rows.classes is None else values == NO_CLASS
    if null.any():
        raise table.error(int(np.nonzero(null)[0][0]), f"the label {name!r} is null")
    if rows.classes is not None:
        return _class_numbers(table, name, rows, known)
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)


def _checked(classes: Classes) -> Classes:
    if isinstance(classes, str | set | frozenset) or len(set(map(str, classes))) < len(classes):
        raise ValueError(f"classes must be a list of distinct classes, but is {classes!r}")
    return classes


def _dataset_classes(data: Dataset, type_: AnyType, name: str) -> Classes | None:
    """Those of the seeds' own type, or else of the only type that has classes of that name."""
    entries = data.classes.entries(name) if name in data.classes else []
    entries = [entry for entry in entries if entry["type"] == type_] or entries
    own = data.ndata.entries(name) if name in data.ndata else []
    is_number = any(entry["type"] == type_ and not entry["classes"] for entry in own)
    return data._classes(entries[0]) if len(entries) == 1 and not is_number else None


def _class_numbers(table: SourceTable, name: str, rows: Rows, known: Classes | None) -> Array:
    texts, values = [str(each) for each in rows.classes or ()], rows.whole()
    if known is None and {text.lower() for text in texts} <= {"yes", "no"}:
        return np.array([text.lower() == "yes" for text in texts], np.int64).take(values)
    if known is None:
        raise table.error(
            0,
            f"the label {name!r} is the text {excerpt(texts[values[0]])}. So that every table "
            "numbers its classes alike, list them all in classes=. "
            f"Here are {first_few(texts)}.",
        )
    numbers = {str(each): number for number, each in enumerate(known)}
    labels = np.array([numbers.get(text, NO_CLASS) for text in texts], np.int64).take(values)
    if (labels == NO_CLASS).any():
        text = excerpt(texts[values[row := int(labels.argmin())]])
        raise table.error(
            row,
            f"the label {name!r} is {text}, which is none of its classes, {first_few(numbers)}. "
            "List them all in classes=.",
        )
    return labels
