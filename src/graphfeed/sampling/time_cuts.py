"""Points in time as users write them, and cutting seeds at them."""

import contextlib
import dataclasses
import datetime
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing, warn_caller
from graphfeed.errors import DatasetError, GraphError
from graphfeed.topology.checked_arrays import as_numbers, one_each

#: A time as users give it.
Moment: TypeAlias = str | float | datetime.date | np.datetime64
Cut: TypeAlias = np.datetime64 | int | float
#: The fields of one type's seeds, by name.
_Fields = dict[str, Any]
_MEMBERS = ("nodes", "edges", "pairs")
_MICROSECONDS = 10**6
#: Seconds since 1970 reach into this span. Years, days and 20240131 are less; milliseconds more.
_CLOCK = 1e8, 1e11


def as_cut(given: object, dated: bool, what: str) -> Cut:
    """A date or a number. Where the times are `dated`, the text "2005" is a year."""
    value = given.item() if isinstance(given, torch.Tensor | np.number) else given
    if isinstance(value, str):
        value = _from_text(value.strip(), dated)
    elif isinstance(value, datetime.date) and value == value:  # pandas' NaT differs from itself
        if isinstance(value, datetime.datetime) and value.tzinfo:
            value = value.astimezone(datetime.timezone.utc).replace(tzinfo=None)
        value = np.datetime64(value.isoformat())
    if (
        isinstance(value, np.datetime64 | int | float)
        and type(value) is not bool
        and value == value
    ):
        return value
    raise ValueError(
        f"{what} must be a number, a date, or a text such as '2024-01-31 12:00', but is {given!r}"
    )


def _from_text(text: str, dated: bool) -> Cut | None:
    import pyarrow as pa

    from graphfeed.tables.dates import as_dates

    with contextlib.suppress(ValueError, DatasetError):
        if re.fullmatch(r"\d{4}-\d\d", text) or (dated and re.fullmatch(r"\d{4}", text)):
            return np.datetime64(text)
        if (seconds := as_dates(pa.array([text]), None, lambda *_: "")) is not None:
            return np.datetime64(dates_of(seconds)[0])
        return int(text) if re.fullmatch(r"[-+]?\d+", text) else float(text)
    return None


def dates_of(seconds: Array) -> Array:
    """From seconds since 1970. They count in seconds if all are whole, and else in microseconds."""
    whole = np.floor(seconds)
    dates, rest = whole.astype(np.int64).astype("M8[s]"), (seconds - whole) * _MICROSECONDS
    return np.asarray(
        dates + np.round(rest).astype(np.int64).astype("m8[us]") if rest.any() else dates
    )


def in_seconds(cut: Cut) -> int | float:
    """A date as an import would store it."""
    if isinstance(cut, np.datetime64):
        return int(cut.astype("M8[us]").astype(np.int64)) / _MICROSECONDS
    return cut


def warn_unless_seconds(number: float, what: str) -> None:
    """For a number that is to be compared with a dataset's dates."""
    if not _CLOCK[0] < abs(number) < _CLOCK[1]:
        warn_caller(
            f"{what} is the number {number!r}, which is taken for seconds since 1970, as the "
            "dataset's times are dates. If it counts years, days or milliseconds, give a date."
        )


def earlier(times: Array, cut: Cut) -> Array:
    """Which of the times are before the cut. Neither is rounded across the other."""
    if isinstance(cut, np.datetime64):
        return np.asarray(times.astype(cut.dtype) < cut)  # the cast rounds down
    if times.dtype.kind == "f" or abs(cut) >= 2**63:
        return times.astype(np.float64) < float(cut)
    return times.astype(np.int64) < math.ceil(cut)


def split_fields(seeds: Any, given: Sequence[Moment]) -> list[_Fields]:
    """For each part of a `Seeds`, the fields that have a row for each seed."""
    if seeds.time is None:
        raise ValueError("seeds without times cannot be split by time; give them time=")
    fields = {f.name: getattr(seeds, f.name) for f in dataclasses.fields(seeds) if f.name != "type"}
    fields = {name: value for name, value in fields.items() if value is not None}
    members = next(fields[name] for name in _MEMBERS if name in fields)
    types = list(members) if isinstance(members, Mapping) else [seeds.type]
    parts: list[_Fields] = [{name: {} for name in fields} for _ in range(len(given) + 1)]
    for type_ in types:
        own = {name: _of_type(value, type_, types, name) for name, value in fields.items()}
        for part, taken in zip(parts, _split_one(own, given), strict=True):
            for name, value in taken.items():
                part[name] = part[name] | {type_: value} if isinstance(members, Mapping) else value
    return parts


def _of_type(value: object, type_: object, types: Sequence[object], name: str) -> object:
    by_type = value if isinstance(value, Mapping) else {types[0]: value}
    if len(by_type) != len(types) or (len(types) > 1 and type_ not in by_type):
        raise GraphError(f"{name} must be a dict with the seeds' types, {listing(types)}")
    return by_type[type_] if len(types) > 1 else next(iter(by_type.values()))


def _split_one(given: _Fields, moments: Sequence[Moment]) -> list[_Fields]:
    fields = {name: _indexable(value, name) for name, value in given.items()}
    first = next(name for name in _MEMBERS if name in fields)
    count = len(fields[first][0] if first == "pairs" else fields[first])
    times = one_each(fields["time"], count, "the times of the seeds")
    if np.isnan(times).any():
        raise GraphError(
            f"the times of the seeds include NaN, at position {np.isnan(times).argmax()}"
        )
    part = np.zeros(count, np.int64)
    for cut in _cuts(moments, times.dtype.kind == "M") if count else ():
        part += ~earlier(times, cut)
    chosen = [np.flatnonzero(part == number) for number in range(len(moments) + 1)]
    return [
        {name: _take(value, rows, name, count) for name, value in fields.items()} for rows in chosen
    ]


def _cuts(moments: Sequence[Moment], dated: bool) -> list[Cut]:
    cuts = [as_cut(moment, dated, "a time to split at") for moment in moments]
    for moment, cut in zip(moments, cuts, strict=True):
        if isinstance(cut, np.datetime64) != dated:
            kind = "dates" if dated else "numbers"
            raise ValueError(f"the seeds' times are {kind}, so they cannot be split at {moment!r}")
    if (seconds := list(map(in_seconds, cuts))) != sorted(seconds):
        raise ValueError(f"the times to split at must ascend, but are {listing(moments)}")
    return cuts


def _indexable(value: Any, name: str) -> Any:
    """A tensor or an array, or for pairs two of them. A mask becomes ids."""
    if name == "pairs" and isinstance(value, list | tuple):
        return tuple(_indexable(end, "") for end in value)
    values = value if isinstance(value, torch.Tensor) else np.asarray(value)
    if name in _MEMBERS and values.dtype in (torch.bool, np.dtype(bool)):
        return np.flatnonzero(as_numbers(values, "the seeds"))
    return values


def _take(values: Any, rows: Array, name: str, count: int) -> Any:
    if isinstance(values, tuple):
        return tuple(_take(end, rows, "an end of the pairs", count) for end in values)
    axis = int(name == "pairs" or (name == "negatives" and values.ndim == 3))
    if values.shape[axis : axis + 1] != (count,):
        raise GraphError(f"there are {count:,} seeds, but {name} has shape {tuple(values.shape)}")
    return values[:, rows] if axis else values[rows]
