"""What takes the place of a missing value. A fill never makes a time.

A date of 0 would lie before every seed, so a missing one is NaN, which samplers refuse. A number
may be no time at all, so it gets the fill: with a warning now if it has the name of a time, and in
any case with one from a sampler that takes it for one.
"""

import math

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.tables.precision import warn_if_rounded
from graphfeed.tables.reporting import warn
from graphfeed.tables.rows import Rows, holding, rearranged


def fill_for(fill: float, dated: bool, time_name: str, gap: str) -> float:
    """The value for what the words `gap` say is missing."""
    if math.isnan(fill):
        return fill
    if dated:
        warn(f"{gap}. A fill is no date, so missing dates are NaN, which cannot serve as times.")
        return math.nan
    if time_name:
        warn(
            f"{gap}, so its {time_name!r} becomes {fill!r}. If that is a time, samplers will take "
            "it for a real one: remove such rows, or pass fill= with nan."
        )
    return fill


def with_gaps(rows: Rows, places: Array, fill: float | None, path: str) -> Rows:
    """Row `i` is the row `places[i]` of the file at `path`, or is filled where that is -1."""
    fills: float | Array | None = fill
    if fill is not None and rows.classes is None:
        dated, gap = rows.dated or bool(rows.dates_at), f"a node has no row in {path!r}"
        fills = fill_for(fill, dated, rows.time_name, gap)
        if rows.dates_at:
            fills = np.where(np.isin(np.arange(rows.shape[1]), rows.dates_at), fills, fill)
        if len(rows.shape) == 1 and holding(rows.dtype, fill).kind == "f" != rows.dtype.kind:
            warn_if_rounded(rows.whole(), repr(path), "to hold the fill")
    return rearranged(rows, len(places), lambda at: places[at].astype(np.int64), fills)
