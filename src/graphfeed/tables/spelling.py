"""What a column of texts holds: numbers, truth values, times, vectors, or the names of classes."""

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.tables.dates import as_dates, like_dates
from graphfeed.tables.id_column import matches
from graphfeed.tables.lookalikes import warn_of_lookalikes
from graphfeed.tables.parsed import Numbers
from graphfeed.tables.places import Places
from graphfeed.tables.reporting import excerpt, note
from graphfeed.tables.rows import NO_CLASS, Rows, held
from graphfeed.tables.seconds import NO_DAY, as_durations
from graphfeed.tables.text_pieces import to_texts
from graphfeed.tables.text_sets import encoded
from graphfeed.tables.vectors import BRACKETED, as_lists

MISSING = r"(?i)^(|na|n/a|#n/a|<na>|nat|null|none|\\n|\?|-)$"
#: Only programs write these, and only for a null.
_NO_CLASS = ("", "\\N", "<NA>", "#N/A")
#: Each may be a null or a class. It is a class without doubt if the others pass its test.
_LIKE_NULL: dict[str, Callable[[str], bool]] = {
    "NA": lambda name: name.isupper() and len(name) <= 5,
    "None": str.istitle,
} | dict.fromkeys(("NULL", "null", "N/A", "nan", "NaN"), lambda name: False)
#: Among dates, pandas and MySQL write these for a null.
_NO_DATE = r"(?i)^(nan|0000-00-00( 00:00:00)?)$"
_TRUTH = "(?i)^(true|false)$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )"
#: Amounts, dates and the like, which nobody means as classes.
_LIKE_NUMBERS = (
    r"^[^\pL]*\pN[^\pL]*$|^[-+]?\d[\d.,]* \pL{1,4}$|^\d+[-/.]\d+[-/.]\d+[T ]\d+:"
    rf"|{BRACKETED}[-+\d\s.,e]*[\])}}][^\pL]*$|(?i)^{_WEEKDAY}?(\d+[ -])?{_MONTH}\pL*[ -]\d"
)
#: A text that is none of the things that this file reads.
_WORD = re.compile(r"(?i)(?!(true|false|inf|infinity|nan)$)[a-z][\w-]*$(?<![-\d]\d\d)|[a-z]+\d+$|$")
_FEW = 100


def _number(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    digits = rf"(\d+|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)"
    return rf"(?i)^[-+]?(({digits}({point}\d*)?|{point}\d+)(e[-+]?\d+)?|inf|infinity|nan)$"


class Texts:
    """It judges each distinct text once."""

    def __init__(self, texts: pa.ChunkedArray, name: str, places: Places) -> None:
        self._name, self._places = name, places
        if texts.null_count:
            texts = to_texts(lambda some: some.fill_null(""), texts)
        self._distinct, self._codes = encoded(texts)
        self._names = pc.utf8_trim_whitespace(self._distinct)

    @cached_property
    def _bare(self) -> pa.Array:
        bare = self._names
        for odd, plain in (("\u2212", "-"), ("\u00a0", " "), ("\u202f", " "), (" UTC", "Z")):
            bare = pc.replace_substring(bare, odd, plain)
        return bare

    @cached_property
    def _missing(self) -> Array:
        return matches(self._bare, MISSING)

    def classes(self) -> Rows:
        """In sorted order. An empty cell is of no class, and neither is a database's null."""
        names = [
            name for name in pc.unique(self._names).sort().to_pylist() if name not in _NO_CLASS
        ]
        classes = pa.array(names, self._names.type)
        for word in sorted(_LIKE_NULL.keys() & names):
            if not all(map(_LIKE_NULL[word], names)):
                mask = np.asarray(pc.equal(self._names, word))
                note(self._about(mask, "is taken for a class; a missing one is an empty cell"))
        if not all(map(str.isascii, names)):
            warn_of_lookalikes(classes, f"in the column {self._name!r}, the classes")
        numbers = pc.index_in(self._names, value_set=classes).fill_null(NO_CLASS).to_numpy()
        return held(numbers.astype(np.int64)[self._codes], names)

    def values(
        self, decimal: str | None, date_order: str | None, european: bool, certain: bool
    ) -> Numbers | pa.Array | None:
        """Numbers, or lists of them. None for classes, unless numbers are `certain`.

        In a `european` file, a point may as well group thousands.
        """
        few = len(self._names) <= _FEW and not certain
        if (few and all(map(_WORD.match, self._names.to_pylist()))) or self._missing.all():
            return None
        if self._all(_TRUTH):
            return self._spread(matches(self._bare, "(?i)^true$"), "truth")
        if dates := self.dates(date_order):
            return dates
        fits = {mark: matches(self._bare, _number(mark)) for mark in decimal or ".,"}
        marks = [mark for mark, fit in fits.items() if (fit | self._missing).all()]
        unclear = matches(self._bare, "[.,]" if european else ",")
        if len(marks) > 1 and unclear.any():
            advice = "Pass decimal=',' or decimal='.'"
            raise self._error(unclear, f"could hold a decimal mark or thousands. {advice}")
        if marks:
            return self._converted(marks[0])
        present, at = self._bare.filter(~self._missing), np.cumsum(~self._missing) - 1
        if (seconds := as_durations(present)) is not None:
            if not matches(present, "day").any():
                note(self._about(~self._missing, NO_DAY))
            return self._spread(seconds[at], "")
        best = max(fits.values(), key=self._share)
        # Where most cells are single numbers, the others are slips and not vectors.
        if self._share(best) < 0.5 and (lists := as_lists(present)) is not None:
            return lists.take(pa.array(at[self._codes], mask=self._missing[self._codes]))
        like = best | matches(self._bare, _LIKE_NUMBERS) | matches(self._bare, _TRUTH)
        if not certain and self._share(like) < 0.5:
            return None
        lists = matches(self._bare, BRACKETED) & ~matches(self._bare, r"\.\.\.")
        best = max(best, like_dates(self._bare), matches(self._bare, _TRUTH), key=self._share)
        if (cut := ~lists & matches(self._bare, BRACKETED)).any():
            raise self._error(cut, "is a vector that was cut short with '...' when it was saved")
        raise self._error(
            ~best & ~self._missing,
            "is neither a plain number nor a time like 2024-01-31 12:00. If the column holds "
            f"classes, pass text_columns={self._name!r}; to leave it out, drop_columns=.",
        )

    def dates(self, order: str | None) -> Numbers | None:
        """None unless all that are not missing are dates."""
        present = ~self._missing & ~matches(self._bare, _NO_DATE)

        def about(mask: Array, problem: str) -> str:
            marked = np.zeros_like(present)
            marked[present] = mask
            return self._about(marked, problem)

        found = as_dates(self._bare.filter(present), order, about) if present.any() else None
        if found is None:
            return None
        return Numbers(found[np.cumsum(present) - 1][self._codes], ~present[self._codes], "date")

    def _spread(self, values: Array, form: str) -> Numbers:
        return Numbers(values[self._codes], self._missing[self._codes], form)

    def _all(self, pattern: str) -> bool:
        return bool((matches(self._bare, pattern) | self._missing).all())

    def _share(self, mask: Array) -> float:
        return float(
            (mask & ~self._missing)[self._codes].sum() / (~self._missing)[self._codes].sum()
        )

    def _converted(self, decimal: str) -> Numbers | None:
        plain = pc.if_else(self._missing, pa.scalar("0", self._bare.type), self._bare)
        groups = "," if decimal == "." else "."
        plain = pc.replace_substring_regex(plain, rf"^\+|[{groups}' ]", "")
        plain = pc.replace_substring(plain, ",", ".")
        whole, marked = matches(plain, r"^-?\d+$").all(), matches(plain, r"\.").any()
        try:
            values = np.asarray(plain.cast(pa.int64() if whole else pa.float64()))
        except pa.ArrowInvalid:  # past 64 bits they are names, which a float would round
            return None
        return self._spread(values, decimal if marked else "")

    def _about(self, mask: Array, problem: str) -> str:
        row = int(mask[self._codes].argmax())
        text = excerpt(self._distinct[int(self._codes[row])].as_py())
        return f"{self._places.name(row)}: {text} in the column {self._name!r} {problem}"

    def _error(self, mask: Array, problem: str) -> DatasetError:
        return DatasetError(self._about(mask, problem))
