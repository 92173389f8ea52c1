"""Typed times, durations and times of day, in the one unit that a dataset has: seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.tables.id_column import matches

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_CLOCK = r"(?P<hours>\d+):(?P<minutes>[0-5]\d)"
_SECONDS = r":(?P<seconds>[0-5]\d(?:\.\d+)?)"
#: As pandas, Python and PostgreSQL write a duration. A bare `12:30` may count hours or minutes.
_SPAN = rf"^(?:(?P<days>-?\d+) days?,? ?)?(?:(?P<sign>[-+]?){_CLOCK}{_SECONDS})?$"
_HALF_DAY = rf"(?i)^{_CLOCK}(?:{_SECONDS})? ?(?P<half>[ap])\.?m\.?$"
#: What to say of a time of day, which a sampler would take for a moment on one day.
NO_DAY = "is read as seconds since midnight or as a duration in seconds, and has no date"


def is_dated(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def has_unit(kind: pa.DataType) -> bool:
    return is_dated(kind) or bool(pa.types.is_duration(kind) or pa.types.is_time(kind))


def typed_seconds(cells: pa.Array) -> pa.Array:
    """Since 1970 for a date, and since midnight for a time of day."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks = cells.cast(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    return pc.divide(ticks.cast(pa.float64(), safe=False), _PER_SECOND[cells.type.unit])


def in_arrow_units(times: Array) -> Array:
    """NumPy's datetime64 or timedelta64, which also count in days, hours, picoseconds and so on."""
    unit, step = np.datetime_data(times.dtype)
    if unit in _PER_SECOND and step == 1:
        return times
    return times.astype(f"{times.dtype.kind}8[{'s' if unit in 'YMWDhm' else 'ns'}]")


def as_durations(texts: pa.Array) -> Array | None:
    """The seconds in such texts as `2 days 01:30:00` and `9:30 PM`. None unless all are such."""
    for pattern in (_SPAN, _HALF_DAY):
        if matches(texts[:1], pattern).all() and matches(texts, pattern).all():
            break
    else:
        return None
    groups = pc.extract_regex(texts, pattern)

    def number(name: str) -> Array:
        return np.asarray(pc.utf8_lpad(groups.field(name), 1, "0").cast(pa.float64()))

    hours, rest = number("hours"), 60 * number("minutes") + number("seconds")
    if pattern == _HALF_DAY:
        late = matches(groups.field("half"), "[pP]")
        return None if (hours > 12).any() else 3600 * (hours % 12 + 12 * late) + rest
    sign = np.where(matches(groups.field("sign"), "-"), -1, 1)
    return np.asarray(86400 * number("days") + sign * (3600 * hours + rest))
