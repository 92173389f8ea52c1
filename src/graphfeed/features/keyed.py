"""A storage whose rows come with their ids, in any order and perhaps with gaps."""

from typing import Any

import numpy as np
import torch

from graphfeed.core.dtypes import tensor_bytes
from graphfeed.core.errors import MissingRowError
from graphfeed.core.ids import Array, first_outside
from graphfeed.features.base import LocalStorage
from graphfeed.features.memory import ArrayStorage


class KeyedStorage(LocalStorage):
    """`numbers` is each row's id, or -1 for none. `originals` is what the table calls each id."""

    def __init__(
        self, rows: Array, dtype: Any, numbers: Array, originals: Any, fill: Any, shown: str
    ) -> None:
        self._rows = ArrayStorage(rows)
        super().__init__(self._rows.source_dtype, dtype)
        count = int(numbers.max(initial=-1)) + 1 if originals is None else len(originals)
        self.shape = (count, *rows.shape[1:])
        self._originals, self._fill, self._shown = originals, fill, shown
        # Each id's row, or -1. Where ids are too sparse for that, the rows in order of `_sorted`.
        self._sorted = None
        if originals is None and count > 8 * len(numbers) + 1024:
            self._places = np.argsort(numbers)
            self._sorted = numbers[self._places]
        else:
            self._places = np.full(count + 1, -1)
            self._places[numbers] = np.arange(len(numbers))
            self._places[-1] = -1

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        if first_outside(ids, None if self._originals is None else len(self)) is not None:
            return False
        ids = ids.astype(np.int64, copy=False)
        if self._sorted is None:
            places = self._places[np.minimum(ids, len(self))]
        else:
            at = np.minimum(np.searchsorted(self._sorted, ids), len(self._sorted) - 1)
            places = np.where(self._sorted[at] == ids, self._places[at], -1)
        missing = np.flatnonzero(places < 0)
        if len(missing) and self._fill is None:
            id_ = int(ids[missing[0]])
            called = "" if self._originals is None else f"{self._originals[id_].as_py()!r}, number "
            raise MissingRowError(
                f"{self._shown!r} has no row for id {called}{id_}. Pass fill= to allow that."
            )
        if len(missing) < len(ids):
            self._rows.gather(np.maximum(places, 0), out)
        if len(missing):
            tensor_bytes(out).view(self._rows.array.dtype).reshape(out.shape)[missing] = self._fill
        return True
