"""The contract of a feature storage."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from graphfeed._runtime.pool import empty_tensor
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import torch_dtype
from graphfeed.errors import FeatureError, IdError
from graphfeed.graph.ids import as_ids, first_outside
from graphfeed.io.input_file import InputFile

SCAN_BYTES = 16 << 20


class FeatureStorage:
    """Rows of one feature, by id. The contract is DGL's, so its storages work here too.

    Only `fetch` is required. With a `shape`, the loader checks ids against it before any call.

        class Constant(gf.FeatureStorage):
            def fetch(self, indices, device, pin_memory=False, **kwargs):
                return torch.ones(len(indices), 8, device=device)
    """

    #: Whether `fetch` may be called from several threads at once.
    thread_safe = False
    shape: tuple[int, ...]
    dtype: torch.dtype

    def fetch(self, indices: Any, device: Any, pin_memory: bool = False, **kwargs: Any) -> Any:
        """The rows at `indices` on `device`: a tensor, or something whose `wait()` returns one."""
        raise NotImplementedError(f"{type(self).__name__} must define fetch()")


class RowStorage(FeatureStorage):
    """A storage of ours: it copies rows into a buffer that it is given, and is safe to share."""

    thread_safe = True
    #: For one from `open_features`: how messages show its URL, and the call that opens it again.
    opened: tuple[str, Callable[[], Any]] | None = None
    #: Also for those: its files, and the options that decide what rows are made of them.
    files: Sequence[InputFile] = ()
    recipe = ""
    #: For rows that are numbered by an import: see `core.fingerprints`.
    id_fingerprint: str | None = None

    def __init__(self, source_dtype: torch.dtype, dtype: Any) -> None:
        wanted = source_dtype if dtype is None else torch_dtype(dtype)
        if wanted is None:
            raise FeatureError(f"dtype={dtype!r} is not a type that PyTorch has")
        self.source_dtype = source_dtype
        self.dtype = wanted

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        """Copy rows into `out`, as `source_dtype`. Return False if an id is out of range."""
        raise NotImplementedError

    def fetch(
        self, indices: Any, device: Any = "cpu", pin_memory: bool = False, **kwargs: Any
    ) -> torch.Tensor:
        given = as_ids(indices, "indices")
        ids, row_shape = given.reshape(-1), self.shape[1:]
        pinned = pin_memory and torch.cuda.is_available()
        rows = _buffer((len(ids), *row_shape), self.dtype, pinned)
        cast = self.dtype != self.source_dtype
        read = _buffer(rows.shape, self.source_dtype, False) if cast else rows
        if not self.gather(ids, read):
            raise self.out_of_range(ids)
        if cast:
            rows.copy_(read)
        if given.ndim != 1:
            rows = rows.view((*given.shape, *row_shape))
        return rows.to(device, non_blocking=pinned)

    def out_of_range(self, ids: Array) -> IdError:
        rows = self.shape[0]
        return IdError(f"the storage has {rows:,} rows, and no row {first_outside(ids, rows)}")

    def scan(self, rows: int | None = None) -> Iterator[tuple[int, torch.Tensor]]:
        """All the rows in order, `rows` at a time, each run with the id of its first row."""
        step = rows or max(1, SCAN_BYTES // max(1, self.row_bytes))
        for start in range(0, len(self), step):
            yield start, self.fetch(torch.arange(start, min(start + step, len(self))))

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.source_dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (self.opened[1], ()) if self.opened else super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        url = f"{self.opened[0]!r}, " if self.opened else ""
        return f"{type(self).__name__}({url}shape={self.shape}, dtype={self.dtype})"


class LocalStorage(RowStorage):
    """It reads this machine's memory, which is quick enough to need no thread of its own."""


def checked_fill(fill: Any, dtype: Any) -> Any:
    """`fill` as a Python number. It is refused unless `dtype` holds it, short of rounding."""
    element = torch_dtype(dtype)
    value = fill.item() if hasattr(fill, "item") and np.ndim(fill) == 0 else fill
    if not isinstance(value, int | float) or element is None:
        raise TypeError(f"fill must be one number, but is {fill!r}")
    try:
        held = torch.tensor(value, dtype=element).item()
    except (OverflowError, RuntimeError, ValueError):
        held = math.inf
    rounds = element.is_floating_point and math.isinf(abs(held)) == math.isinf(value)
    if held != value and not rounds:
        raise FeatureError(f"fill={fill!r} is not a value of the features' type, {element}")
    return value


def _buffer(shape: tuple[int, ...], dtype: torch.dtype, pinned: bool) -> torch.Tensor:
    # Pinned memory must come from PyTorch, whose allocator knows about copies in flight.
    return (
        torch.empty(shape, dtype=dtype, pin_memory=True) if pinned else empty_tensor(shape, dtype)
    )
