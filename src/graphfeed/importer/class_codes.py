"""Giving classes the numbers that they had in an earlier import."""

from itertools import islice
from typing import cast

import numpy as np

from graphfeed._util.aliases import Array, Fields
from graphfeed.errors import DatasetError
from graphfeed.graph.names import of_type
from graphfeed.importer.earlier_import import Earlier
from graphfeed.importer.inputs import Key
from graphfeed.tables.reporting import excerpt, note
from graphfeed.tables.rows import NO_CLASS, Rows, held, holding


def recode(earlier: Earlier, columns: dict[Key, Rows]) -> None:
    """Replace the `columns` that held classes, and report those that held numbers and now do not.

    Their rows must all be today's, since the zeros of a node that has gone would count as values.
    """
    for key in [key for key in columns if key in earlier.features]:
        rows, entry = columns[key], earlier.features[key]
        what = f"the {key[0]} feature {key[2]!r}{of_type(key[1] or None)}"
        if entry["classes"]:
            old = earlier.data._classes(entry)
            if rows.classes is None and not _is_blank(rows.whole()):
                if not old:  # it had no value, so it had no kind
                    continue
                raise DatasetError(
                    f"{what} holds classes in {earlier.name}, such as {excerpt(old[0])}, but now "
                    "only numbers. Name its column in text_columns=, or give it another name."
                )
            columns[key] = _extended(old, _no_classes(rows) if rows.classes is None else rows)
        elif rows.classes is not None and _had_values(earlier, entry):
            words = (each for each in rows.classes if any(map(str.isalpha, str(each))))
            such = "".join(f", such as {excerpt(word)}" for word in islice(words, 1))
            note(
                f"{what} holds numbers in {earlier.name}, but now classes{such}, so it no longer "
                "fits a model that was trained on those numbers"
            )


def _is_blank(values: Array) -> bool:
    return not values.size or (values.dtype.kind == "f" and bool(np.isnan(values).all()))


def _had_values(earlier: Earlier, entry: Fields) -> bool:
    rows = np.arange(entry["shape"][0])
    if entry["part"] == "node":
        rows = np.delete(rows, earlier.gone(entry["type"]))
    if "float" not in entry["dtype"]:
        return bool(len(rows))
    return not earlier.data._storage(entry).fetch(rows).isnan().all()


def _no_classes(rows: Rows) -> Rows:
    return held(np.full(rows.shape, NO_CLASS, np.int64), [])


def _extended(old: list[str | int], rows: Rows) -> Rows:
    """A number is the same class as the text that spells it."""
    today = rows.classes or []
    if len({isinstance(each[0], str) for each in (old, today) if each}) > 1:
        old, today = list(map(str, old)), list(map(str, today))
    codes = {name: code for code, name in enumerate(dict.fromkeys([*old, *today]))}
    dtype = holding(rows.dtype, len(codes) - 1)
    numbers = np.array([*(codes[name] for name in today), NO_CLASS], dtype)
    classes = cast(list[str], list(codes))
    return rows._replace(dtype=dtype, take=lambda ids: numbers[rows.take(ids)], classes=classes)
