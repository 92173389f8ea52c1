"""Users' masks, times, weights and labels, as checked arrays."""

import datetime

import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed._util.messages import warn_caller
from graphfeed.errors import GraphError, IdError
from graphfeed.graph.ids import as_id_vector, check_range


def ids_or_mask(given: object, count: int, what: str, noun: str) -> Array:
    """A fresh int64 vector of ids below `count`. `noun` is what they number."""
    if isinstance(given, list | tuple):
        given = np.asarray(given)
    if getattr(given, "dtype", None) in (torch.bool, np.dtype(bool)):
        mask = as_numbers(given, what)
        if mask.shape != (count,):
            raise IdError(
                f"{what} are a mask of shape {mask.shape}, but there are {count:,} {noun}"
            )
        return np.flatnonzero(mask)
    ids = as_id_vector(given, what)
    in_bytes = getattr(given, "dtype", None) in (torch.uint8, np.dtype(np.uint8))
    if in_bytes and len(ids) == count > 2 and ids.max() <= 1:
        raise IdError(f"{what} look like a mask, but are uint8. Make them bool, or int64 if ids.")
    if len(ids) == count > 3 and (ids.min(), ids.max()) == (0, 1):
        warn_caller(f"{what} look like a mask, but are integers, and so are taken for ids")
    return ids_below(ids, count, what, noun)


def ids_below(ids: Array, count: int, what: str, noun: str = "nodes") -> Array:
    ids = ids.astype(np.int64, order="C")  # the copy is what is checked, so it cannot change later
    check_range(ids, count, what, noun)
    return ids


def as_numbers(given: object, what: str) -> Array:
    """An array of real numbers, not copied where it is one. Or of dates, in nanoseconds."""
    if isinstance(given, torch.Tensor):
        given = (given.float() if given.dtype == torch.bfloat16 else given).numpy(force=True)
    values = np.asarray(given)
    if values.dtype == object and values.size and isinstance(values.flat[0], datetime.date):
        values = _as_dates(values, what)
    if values.dtype.kind == "M":
        exact = values.astype("M8[ns]")
        if (exact.astype(values.dtype) != values).any():  # NaT differs from itself
            raise GraphError(f"{what} include NaT, or a date outside the years 1678 to 2262")
        return exact
    if values.dtype.kind not in "biuf" or values.itemsize > 8:
        raise GraphError(f"{what} must be numbers, but have dtype {values.dtype}")
    if values.dtype.kind == "u" and values.itemsize > 1:  # PyTorch can do little with these
        if values.size and int(values.max()) >= 1 << 63:
            raise GraphError(f"{what} must be below 2**63, but include {int(values.max()):,}")
        return values.astype(np.int64)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _as_dates(objects: Array, what: str) -> Array:
    """From Python's or pandas' dates, in UTC if they have a zone."""
    import pyarrow as pa

    try:
        dates = pa.array(objects.reshape(-1), from_pandas=True).to_numpy(zero_copy_only=False)
    except (pa.ArrowException, TypeError) as error:
        raise GraphError(f"{what} mix dates with other values: {error}") from None
    return np.asarray(dates).reshape(objects.shape)


def one_each(given: object, count: int, what: str) -> Array:
    """A vector of `count` numbers, from that or from a column."""
    values = as_numbers(given, what)
    if values.shape not in ((count,), (count, 1)):
        raise GraphError(f"{what} must be {count:,} numbers, but have shape {values.shape}")
    return values.reshape(count)
