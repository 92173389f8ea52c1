"""A storage of codes that gives ordinary rows."""

import mmap
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from graphfeed._runtime.pool import empty_tensor
from graphfeed._util.aliases import Array, Device, DType, Ids
from graphfeed._util.dtypes import DTYPES, tensor_bytes, torch_dtype
from graphfeed.errors import FeatureError
from graphfeed.features.codes import decode_rows, level_table
from graphfeed.features.levels import Levels
from graphfeed.features.storage import Backend, RowStorage

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def decoded_type(dtype: object) -> torch.dtype:
    if (found := torch_dtype(dtype)) is None or found not in _FLOATS:
        raise FeatureError(
            f"codes are decoded to float16, bfloat16, float32 or float64, not to dtype={dtype!r}"
        )
    return found


class Coding(NamedTuple):
    levels: Levels
    #: The greatest error in each column.
    missed: Array
    #: The shape and the type of a decoded row.
    row: tuple[int, ...]
    dtype: str


class QuantizedStorage(RowStorage):
    def __init__(self, codes: RowStorage, coding: Coding, dtype: DType | None) -> None:
        levels, row = coding.levels, coding.row
        wanted = decoded_type(coding.dtype if dtype is None else dtype)
        super().__init__(DTYPES[levels.numbers.dtype.name], wanted)
        self._codes, self._levels, self._coding = codes, levels, coding
        self.shape, self.bits, self.in_memory = (len(codes), *row), levels.bits, codes.in_memory
        self._tables: dict[torch.device, tuple[torch.Tensor, torch.Tensor]] = {}
        if not (finite := self.error.isfinite().view(-1)).all():
            raise FeatureError(
                f"column {int(finite.int().argmin()):,} has values, or a range, too large for "
                f"{self.dtype}. Pass a wider dtype=."
            )

    @cached_property
    def error(self) -> torch.Tensor:
        """For each column, the most that a value differs from its original, as float64."""
        exact = torch.from_numpy(level_table(self._levels))
        measured = exact.to(decoded_type(self._coding.dtype)).double()
        rounding = (exact.to(self.dtype).double() - measured).abs().amax(0)
        return (torch.from_numpy(self._coding.missed) + rounding).view(self.shape[1:])

    def undecoded(self) -> Backend:
        return self._codes

    def maps(self) -> list[mmap.mmap]:
        return self._codes.maps()

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        with self._codes.lend() as codes:
            if codes is not None:
                return self._decode_into(codes, ids, out)
        wanted = empty_tensor((len(ids), self._levels.row_bytes), torch.uint8)
        return self._codes.gather(ids, wanted) and self._decode_into(
            wanted.numpy(), np.arange(len(ids)), out
        )

    def fetch(
        self, indices: Ids, device: Device = "cpu", pin_memory: bool = False, **kwargs: object
    ) -> torch.Tensor:
        if not isinstance(device, int) and torch.device(device).type == "cpu":
            return super().fetch(indices, device, pin_memory)
        return self.decode(self._codes.fetch(indices, device, pin_memory))

    def decode(self, rows: torch.Tensor, pin_memory: bool = False) -> torch.Tensor:
        if not rows.is_cpu:
            return self.look_up(rows)
        codes = rows.contiguous().view(-1, self._levels.row_bytes).numpy()
        ids = np.arange(len(codes)).reshape(rows.shape[:-1])
        return self.fetch_with(
            lambda ids, out: self._decode_into(codes, ids, out),
            self.stored_dtype,
            ids,
            "cpu",
            pin_memory,
        )

    def look_up(self, codes: torch.Tensor) -> torch.Tensor:
        """Decode on any device. The table is the CPU's work, so the bits are the same there."""
        if codes.device not in self._tables:
            table = torch.from_numpy(level_table(self._levels)).to(self.dtype).T.reshape(-1)
            starts = torch.arange(0, len(table), 1 << self.bits, dtype=torch.int32)
            # Another stream may be using a pair that came first, so it must not be replaced.
            self._tables.setdefault(codes.device, (table.to(codes.device), starts.to(codes.device)))
        table, starts = self._tables[codes.device]
        if self.bits == 4:
            codes = torch.cat([codes & 15, codes >> 4], -1)[..., : len(starts)]
        values = table.index_select(0, (codes + starts).reshape(-1))
        return values.view((*codes.shape[:-1], *self.shape[1:]))

    def _decode_into(self, codes: Array, ids: Array, out: torch.Tensor) -> bool:
        rows = tensor_bytes(out).view(self._levels.numbers.dtype)
        return decode_rows(codes, ids, self._levels, rows.reshape(len(ids), self._levels.columns))

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_tables": {}}
