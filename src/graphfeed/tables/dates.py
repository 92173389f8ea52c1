"""Dates as people write them, to seconds since 1970 in UTC.

Each is spelled again in ISO 8601, which Arrow's cast parses strictly. Its `strptime` would take
30 February for a day in March, and knows one spelling at a time.
"""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.tables.id_column import matches
from graphfeed.tables.reporting import note

#: Words about the first of the texts that a mask marks, with its place and column before them.
About = Callable[[Array, str], str]

_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4 if number == 9 else 3, None)
}
_MONTH = "|".join(_MONTH_OF)
#: Hours ahead of UTC. Such names as CST, IST and BST each stand for several zones.
_ZONES = {"": 0, "z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2}
_ZONES |= {"eet": 2, "eest": 3, "msk": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11}
_ZONES |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?$"
_ISO_ZONE = r":\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)$"
#: These bring rarer spellings to the form of `_DATE`.
_REWRITES = (
    (r"\s+", " "),
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"(\d)(st|nd|rd|th)( of)?\b", r"\1"),
    (r"^([a-z]+ \d+) (\d+:.*) (\d{4})$", r"\1 \3 \2"),
    (r"^(\d{4})(\d\d)(\d\d)[t ](\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"^(\d{4})[年년] ?(\d+)[月월] ?(\d+)[日일]", r"\1-\2-\3"),
    (r"^(\d\d?)([a-z]{3})(\d\d)", r"\1 \2 \3"),
    (r"(:.*[-+]\d\d:?\d\d) ?(\[.*\]|\(.*\)|[a-z]+)$", r"\1"),
    (r" (\d\d?) ?([ap]\.?m)", r" \1:00\2"),
)
_DATE = (
    rf"^(?P<a>\d{{4}}|\d\d?|{_MONTH})(?P<mark>[-/ ]|\. ?)(?P<b>\d\d?|{_MONTH})(?:[-/ ]|[.,] ?)"
    r"(?P<c>\d{4}|\d\d?)\.?(?:(?:[t:_]|,? (?:at |- )?)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)? ?(?:(?P<half>[ap])\.?m\.?)?)?"
    r" ?(?P<zone>[a-z]{0,4})(?:(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?$"
)
_MAY_BE_DATE = re.compile(
    rf"(?i)\d[-/.年년] ?\d+[-/.月월] ?\d|\d{{8}}[t ]\d|({_MONTH})[-/., ]*\d", re.ASCII
)
_LAST_YEAR, _LAST_LIKELY_YEAR = 68, 35  # of two digits, in this century. The first is POSIX's rule


def as_dates(texts: pa.Array, order: str | None, about: About) -> Array | None:
    """None unless all are dates. One that is doubtful or impossible is an error."""
    if not _MAY_BE_DATE.search(texts[0].as_py()):
        return None
    if matches(texts, _ISO).all():
        return _from_iso(texts, about)
    fields = _Fields(texts)
    if not fields.are_dates(order).all():
        return None
    year, month, day = fields.days(order, about)
    hour, half = fields.number("hour"), fields.has("half")
    _refuse(half & (hour > 12), "is not a time that exists", about)
    hour = np.where(half, hour % 12 + 12 * fields.equals("half", "p"), hour)
    pieces = []
    for values, width, mark in (
        *((year, 4, "-"), (month, 2, "-"), (day, 2, " "), (hour, 2, ":")),
        *((fields.number("minute"), 2, ":"), (fields.number("second"), 2, ".")),
    ):
        pieces += [pc.utf8_lpad(pa.array(values).cast(pa.string()), width, "0"), mark]
    iso = pc.binary_join_element_wise(*pieces, fields.text("part"), "0", "")
    return _from_iso(iso, about, fields.offsets(about))


def is_date(text: str) -> bool:
    likely = len(text) < 100 and "\t" not in text and _MAY_BE_DATE.search(text)
    return bool(likely and like_dates(pa.array([text]))[0])


def like_dates(texts: pa.Array) -> Array:
    """Which of the texts have the form of a date."""
    return _Fields(texts).are_dates(None)


def _refuse(bad: Array, problem: str, about: About) -> None:
    if bad.any():
        raise DatasetError(about(bad, problem))


def _from_iso(texts: pa.Array, about: About, offsets: Array | int = 0) -> Array:
    """A time without a zone counts as UTC."""
    ticks, zoned = np.zeros(len(texts), np.int64), matches(texts, _ISO_ZONE)
    texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")
    for zone, mask in (("UTC", zoned), (None, ~zoned)):
        try:
            ticks[mask] = texts.filter(mask).cast(pa.timestamp("us", zone)).cast(pa.int64())
        except pa.ArrowInvalid as error:
            named = np.array([f"'{text}'" in str(error) for text in texts.to_pylist()])
            raise DatasetError(about(named, "is not a time that exists")) from None
    return (ticks - offsets * 10**6) / 1e6


class _Fields:
    """The groups of `_DATE`. The date's three parts are `a`, `b` and `c`, in the written order."""

    def __init__(self, texts: pa.Array) -> None:
        texts = pc.utf8_lower(texts)
        for pattern, replacement in _REWRITES:
            if matches(texts, pattern).any():  # a search is far quicker than a replacement
                texts = pc.replace_substring_regex(texts, pattern, replacement)
        self._groups = pc.extract_regex(texts, _DATE)
        self._sizes = [np.asarray(pc.binary_length(self.text(name))) for name in "abc"]
        self._words = [np.asarray(pc.ascii_is_alpha(self.text(name))) for name in "ab"]
        self._worded = self._words[0] | self._words[1]

    def text(self, name: str) -> pa.Array:
        return pc.struct_field(self._groups, name).fill_null("").cast(pa.string())

    def has(self, name: str) -> Array:
        return ~self.equals(name, "")

    def equals(self, name: str, text: str) -> Array:
        return np.asarray(pc.equal(self.text(name), text))

    def number(self, name: str) -> Array:
        """0 where the group is absent."""
        coded = self.text(name).dictionary_encode()
        numbers = [_MONTH_OF.get(text) or int(text or 0) for text in coded.dictionary.to_pylist()]
        return np.array(numbers, np.int64).take(np.asarray(coded.indices))

    def are_dates(self, order: str | None) -> Array:
        """`1 2 30` is rather a vector, `1.2.30` a version, and `1-2-3` anything."""
        (a, b, c), timed = self._sizes, self.has("hour")
        first, last = (a == 4) & ~self._words[0], c == 4
        version = self.equals("mark", ".") & ~first & ~last & ((a < 2) | (b < 2)) & ~timed
        unlike = self.equals("mark", " ") | (version & (order is None))
        fits = np.where(first, ~last, c > 1) & ~(self._words[0] & self._words[1])
        bare = ~self.has("sign") & (self.equals("zone", "") | self.equals("zone", "z"))
        return np.asarray(fits & (self._worded | ~unlike) & (timed | bare))

    def days(self, order: str | None, about: About) -> Array:
        """Years, months and days. One order holds for all the dates that do not show theirs."""
        a, b, c = map(self.number, "abc")
        year_first = (self._sizes[0] == 4) & ~self._words[0]
        short = ~year_first & (self._sizes[2] < 4)

        def reading(name: str) -> Array:
            ymd = year_first | (short & ~self._words[0] & (name == "ymd"))
            mdy = self._words[0] | (~self._worded & (name == "mdy"))
            year, month, day = np.where(ymd, [a, b, c], np.where(mdy, [c, a, b], [c, b, a]))
            return np.array([year + short * np.where(year > _LAST_YEAR, 1900, 2000), month, day])

        unshown = ~year_first & ~self._worded
        if order == "ymd":
            _refuse(unshown & ~short, "does not fit date_order='ymd'", about)
        names = ["dmy", "mdy"] + ["ymd"] * bool(short.any() and short[unshown].all())
        readings = {name: reading(name) for name in ([order] if order else names)}
        days = self._settled(readings, order is not None, about)
        if (late := short & (days[0] > 2000 + _LAST_LIKELY_YEAR)).any():
            note(about(late, f"is taken for a date in {days[0][late][0]}"))
        return days

    def _settled(self, readings: dict[str, Array], told: bool, about: About) -> Array:
        wrong = {
            name: (m < 1) | (m > 12) | (d < 1) | (d > 31) for name, (_, m, d) in readings.items()
        }
        if not (fitting := [name for name in readings if not wrong[name].any()]):
            best = min(wrong, key=lambda name: wrong[name].sum())
            rule = f"date_order={best!r}" if told else "the order of day and month in the others"
            _refuse(
                np.all([*wrong.values()], axis=0) & (not told), "is not a time that exists", about
            )
            _refuse(wrong[best], f"does not fit {rule}", about)
        chosen = readings[fitting[0]]
        for other in fitting[1:]:
            differ = (readings[other] != chosen).any(axis=0)
            if other != "ymd" or (differ & self.equals("mark", "-") & ~self._worded).any():
                options = " or ".join(f"date_order={name!r}" for name in fitting)
                advice = f"Pass {options}; to leave it out, drop_columns=."
                _refuse(differ, f"leaves the order of day and month open. {advice}", about)
            elif (differ := differ & ~self._worded).any():
                note(
                    about(differ, "is taken to end with its year; date_order='ymd' starts with it")
                )
        return chosen

    def offsets(self, about: About) -> Array:
        """The seconds by which each is ahead of UTC."""
        known = pc.index_in(self.text("zone"), value_set=pa.array(_ZONES))
        hours, minutes = self.number("hours"), self.number("minutes")
        unknown = np.asarray(known.is_null()) | (hours > 14) | (minutes > 59)
        _refuse(unknown, "has a zone that is unknown or ambiguous. Write it as in +01:00", about)
        named = np.array([*_ZONES.values()])[np.asarray(known)]
        _refuse((named != 0) & self.has("sign"), "has two zones", about)
        sign = np.where(self.equals("sign", "-"), -1, 1)
        return np.asarray(3600 * named + sign * (3600 * hours + 60 * minutes))
