"""Which numbers may be stored as float32.

That rounds a measurement harmlessly, but moves a time by a minute and turns one id into another.
"""

import re

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.tables.reporting import warn

EXACT_IN_FLOAT32, EXACT_IN_FLOAT64 = 1 << 24, 1 << 53
#: Seconds since 1970, from 2001 to 2039.
_OUR_AGE = 1e9, 2.2e9
_TIME = re.compile(
    r"(?i)(.*[_ .-])?(ts|\w*timestamp|(date|unix|event|start|end)[_ .-]?time|date|epoch)([_ .-].*)?"
    r"|t|time|year|day|when|created|updated|.*ed_?(at|on|utc)|.*_year"
)


def is_named_as_time(name: str) -> bool:
    return bool(_TIME.fullmatch(name))


def largest(values: Array) -> float:
    """The greatest magnitude, where NaN counts for nothing."""
    flat = values.reshape(-1)
    most: float = np.fmax.reduce(flat, initial=0).item()
    least: float = np.fmin.reduce(flat, initial=0).item()
    return max(most, -least)


def needs_float64(values: Array, name: str = "") -> bool:
    """Whether float32 would spoil large integers or times. Where it may, it warns."""
    if values.dtype.kind == "b" or (most := largest(values)) <= EXACT_IN_FLOAT32:
        return False
    if values.dtype.kind != "f" or is_named_as_time(name):
        return True
    finite = values[np.isfinite(values)] if most == np.inf else values
    if largest(finite) > np.finfo(np.float32).max:
        return True
    large = values[np.abs(values) > EXACT_IN_FLOAT32]
    large = large[np.abs(large) < EXACT_IN_FLOAT64]
    exact = (large % 1 == 0).all() or ((large > _OUR_AGE[0]) & (large < _OUR_AGE[1])).all()
    if exact and len(rounded := large[large.astype(np.float32) != large]):
        warn(
            f"{name or 'a feature'!r} has numbers such as {rounded[0]:.0f}, which are rounded "
            "in a matrix of float32. If they are times or ids, make them a feature of their own."
        )
    return False


def narrowed_floats(values: Array, name: str = "") -> Array:
    """Decimals as float32, if they can bear it."""
    if values.dtype != np.float64 or needs_float64(values, name):
        return values
    return values.astype(np.float32)


def warn_if_rounded(values: Array, what: str, why: str) -> None:
    """For `values` that are about to become float64."""
    if values.dtype.kind in "iu" and largest(values) > EXACT_IN_FLOAT64:
        warn(f"{what} has whole numbers past 2**53, which are rounded to float64 {why}")
