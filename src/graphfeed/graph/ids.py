"""Users' ids as checked integer arrays."""

import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed.errors import IdError

_NATIVE = (np.dtype(np.int64), np.dtype(np.int32))


def as_ids(values: object, what: str) -> Array:
    """`values` as an int32 or int64 array of the same shape, without a copy where it is one."""
    if isinstance(values, torch.Tensor):
        if values.is_floating_point() and values.numel():
            raise IdError(f"{what} must be integers, but have dtype {values.dtype}")
        values = values.numpy(force=True) if values.numel() else _empty_like(values)
    ids = np.asarray(values)
    if ids.dtype in _NATIVE:
        return ids
    if ids.size and ids.dtype.kind not in "iu":
        raise IdError(f"{what} must be integers below 2**63, but have dtype {ids.dtype}")
    if ids.size and int(ids.max()) >= 1 << 63:
        raise IdError(f"{what} must be below 2**63, but include {int(ids.max()):,}")
    return ids.astype(np.int64)


def _empty_like(values: torch.Tensor) -> Array:
    return np.empty(tuple(values.shape), np.int32 if values.dtype == torch.int32 else np.int64)


def as_id_vector(values: object, what: str) -> Array:
    ids = as_ids(values, what)
    if ids.ndim != 1:
        raise IdError(f"{what} must have one dimension, but have shape {ids.shape}")
    return ids


def first_outside(ids: Array, count: int | None) -> int | None:
    """The first id that is negative or, where `count` is known, not below it."""
    if not ids.size:
        return None
    limit = 1 << 63 if count is None else count
    if int(ids.min()) >= 0 and int(ids.max()) < limit:
        return None
    outside = (ids < 0) | (ids > min(limit - 1, np.iinfo(ids.dtype).max))
    return int(ids[outside][0])


def check_range(ids: Array, count: int, what: str, noun: str = "nodes") -> None:
    """Raise unless every id names one of `count` things, which messages call `noun`."""
    bad = first_outside(ids, count)
    if bad is not None:
        reason = "ids cannot be negative" if bad < 0 else f"there are only {count:,} {noun}"
        raise IdError(f"{what} include {bad:,}, but {reason}")
