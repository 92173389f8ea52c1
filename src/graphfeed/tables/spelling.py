"""What a column of texts holds: numbers, truth values, times, or the names of classes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.tables.id_column import matches
from graphfeed.tables.places import Places
from graphfeed.tables.reporting import excerpt
from graphfeed.tables.rows import NO_CLASS, Rows, held

MISSING = r"(?i)^(|na|n/a|#n/a|<na>|null|none|\\n|\?|-)$"
_TRUTH = "(?i)^(true|false)$"
_TIME = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?$"
_ZONE = r":\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)$"
#: Amounts, dates and the like, which nobody means as classes.
_LIKE_NUMBERS = (
    r"^[^\pL]*\pN[^\pL]*$|^[-+]?\d[\d.,]* \pL{1,4}$|^\d+[-/.]\d+[-/.]\d+[T ]\d+:"
    r"|(?i)^(\d+[ -])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL*[ -]\d"
)


def _number(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    digits = rf"(\d+|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)"
    return rf"(?i)^[-+]?(({digits}({point}\d*)?|{point}\d+)(e[-+]?\d+)?|inf|infinity|nan)$"


class Texts:
    """It judges each distinct text once."""

    def __init__(self, texts: pa.Array, name: str, places: Places) -> None:
        self._name, self._places = name, places
        texts = texts.fill_null("")
        self._distinct = pc.unique(texts)
        self._codes: Array = pc.index_in(texts, value_set=self._distinct).to_numpy()
        self._counts = np.bincount(self._codes, minlength=len(self._distinct))
        self._bare = pc.utf8_trim_whitespace(self._distinct)
        for odd, plain in (("\u2212", "-"), ("\u00a0", " "), ("\u202f", " "), (" UTC", "Z")):
            self._bare = pc.replace_substring(self._bare, odd, plain)
        self._missing = matches(self._bare, MISSING)

    @property
    def missing(self) -> Array:
        return self._missing[self._codes]

    def classes(self) -> Rows:
        """In sorted order. An empty cell is of no class."""
        names = pc.utf8_trim_whitespace(self._distinct)
        classes = pc.unique(names.filter(pc.not_equal(names, ""))).sort()
        numbers = pc.index_in(names, value_set=classes).fill_null(NO_CLASS).to_numpy()
        return held(numbers.astype(np.int64)[self._codes], classes.to_pylist())

    def numbers(self, decimal: str | None, european: bool, certain: bool) -> Array | None:
        """With anything where they are `missing`. None for classes, unless numbers are `certain`.

        In a `european` file, a point may as well group thousands.
        """
        if self._missing.all():
            return None
        if self._all(_TRUTH):
            return matches(self._bare, "(?i)^true$")[self._codes]
        if self._all(_TIME):
            return self._times()[self._codes]
        fits = {mark: matches(self._bare, _number(mark)) for mark in decimal or ".,"}
        marks = [mark for mark, fit in fits.items() if (fit | self._missing).all()]
        unclear = matches(self._bare, "[.,]" if european else ",")
        if len(marks) > 1 and unclear.any():
            advice = "Pass decimal=',' or decimal='.'"
            raise self._error(unclear, f"could hold a decimal mark or thousands. {advice}")
        if marks:
            return self._converted(marks[0])
        best = max(fits.values(), key=self._share)
        like = best | matches(self._bare, _LIKE_NUMBERS) | matches(self._bare, _TRUTH)
        if not certain and self._share(like) < 0.5:
            return None
        for pattern in (_TIME, _TRUTH):
            best = max(best, matches(self._bare, pattern), key=self._share)
        raise self._error(
            ~best & ~self._missing,
            "is neither a plain number nor a time like 2024-01-31 12:00. If the column holds "
            f"classes, pass text_columns={self._name!r}; to leave it out, drop_columns=.",
        )

    def _all(self, pattern: str) -> bool:
        return bool((matches(self._bare, pattern) | self._missing).all())

    def _share(self, mask: Array) -> float:
        return float(self._counts[mask & ~self._missing].sum() / self._counts[~self._missing].sum())

    def _converted(self, decimal: str) -> Array | None:
        plain = pc.if_else(self._missing, pa.scalar("0", self._bare.type), self._bare)
        groups = "," if decimal == "." else "."
        plain = pc.replace_substring_regex(plain, rf"^\+|[{groups}' ]", "")
        plain = pc.replace_substring(plain, ",", ".")
        whole = matches(plain, r"^-?\d+$").all()
        try:
            return np.asarray(plain.cast(pa.int64() if whole else pa.float64()))[self._codes]
        except pa.ArrowInvalid:  # past 64 bits they are names, which a float would round
            return None

    def _times(self) -> Array:
        """Seconds since 1970. A time without a zone counts as UTC."""
        seconds, zoned = np.zeros(len(self._bare)), matches(self._bare, _ZONE)
        for zone, mask in (("UTC", zoned), (None, ~zoned & ~self._missing)):
            texts = pc.replace_substring_regex(self._bare.filter(mask), r"(\.\d{6})\d+", r"\1")
            try:
                times = texts.cast(pa.timestamp("us", zone))
            except pa.ArrowInvalid as error:
                named = [f"'{text}'" in str(error) for text in self._bare.to_pylist()]
                raise self._error(np.array(named), "is not a time that exists") from None
            seconds[mask] = times.cast(pa.int64()).to_numpy() / 1e6
        return seconds

    def _error(self, mask: Array, problem: str) -> DatasetError:
        row = int(mask[self._codes].argmax())
        text = self._distinct[int(self._codes[row])].as_py()
        return self._places.error(row, f"{excerpt(text)} in the column {self._name!r} {problem}")
