"""Which numbers may be stored as float32.

That rounds a measurement harmlessly, but moves a time by a minute and turns one id into another.
"""

import re

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.tables.reporting import warn

EXACT_IN_FLOAT32, EXACT_IN_FLOAT64 = 1 << 24, 1 << 53
#: Seconds since 1970, from about 1980 to 2100.
_EPOCH = 3e8, 4.1e9
_TIME = re.compile(
    r"(?i)(.*[_ .-])?(ts|\w*timestamp|(date|unix|event|start|end)?time|date|epoch)([_ .-].*)?"
    r"|t|year|day|when|created|updated|.*ed_?(at|on|utc)|.*_year"
)


def is_named_as_time(name: str) -> bool:
    return bool(_TIME.fullmatch(name))


def is_since_1970(values: Array) -> bool:
    """Whether all could be times of our age, in seconds or a finer unit."""
    if not values.size or values.dtype.kind not in "iuf":
        return False
    least, most = float(values.min()), float(values.max())
    return any(_EPOCH[0] * unit < least and most < _EPOCH[1] * unit for unit in (1, 1e3, 1e6, 1e9))


def largest(values: Array) -> float:
    """The greatest magnitude, where NaN counts for nothing."""
    flat = values.reshape(-1)
    most: float = np.fmax.reduce(flat, initial=0).item()
    least: float = np.fmin.reduce(flat, initial=0).item()
    return max(most, -least)


def needs_float64(values: Array, name: str = "") -> bool:
    """Whether a column, or a column of a matrix, has large whole numbers or times."""
    if values.dtype.kind == "b" or largest(values) <= EXACT_IN_FLOAT32:
        return False
    if values.dtype.kind != "f":
        return True
    sizes = np.abs(np.where(np.isfinite(values), values, 0)).reshape(len(values), -1)
    most, least = sizes.max(axis=0), np.where(sizes > 0, sizes, np.inf).min(axis=0)
    exact = (sizes % 1 == 0).all(axis=0) & (most < 2.0**63) | is_named_as_time(name)
    for unit in (1, 1e3):
        exact |= (least > _EPOCH[0] * unit) & (most < _EPOCH[1] * unit)
    return bool((exact & (most > EXACT_IN_FLOAT32) | (most > np.finfo(np.float32).max)).any())


def narrowed_floats(values: Array, name: str = "") -> Array:
    """Decimals as float32, if they can bear it."""
    if values.dtype != np.float64 or needs_float64(values, name):
        return values
    return values.astype(np.float32)


def warn_if_rounded(values: Array, what: str, why: str) -> None:
    """For `values` that are about to become float64."""
    if values.dtype.kind in "iu" and largest(values) > EXACT_IN_FLOAT64:
        warn(f"{what} has whole numbers past 2**53, which are rounded to float64 {why}")
