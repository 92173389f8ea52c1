"""A storage whose rows come with their ids, in any order and perhaps with gaps."""

from functools import partial
from typing import Any

import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import tensor_bytes
from graphfeed.errors import MissingRowError
from graphfeed.features.memory import ArrayStorage
from graphfeed.features.storage import Extent, Gather, LocalStorage
from graphfeed.graph.ids import first_outside
from graphfeed.tables.lookup import Lookup


class KeyedStorage(LocalStorage):
    """`numbers` is each row's id, or -1 for none. `originals` is what the table calls each id."""

    def __init__(
        self, rows: Array, dtype: object, numbers: Array, originals: Any, fill: object, shown: str
    ) -> None:
        self._rows = ArrayStorage(rows)
        super().__init__(self._rows.stored_dtype, dtype)
        count = int(numbers.max(initial=-1)) + 1 if originals is None else len(originals)
        self.shape = (count, *rows.shape[1:])
        self._originals, self._fill, self._shown = originals, fill, shown
        self._lookup = Lookup(numbers)

    def gather(self, ids: Array, out: torch.Tensor, read: Gather | None = None) -> bool:
        """`read` takes the place of the gather from the table's rows."""
        if (places := self._places_of(ids)) is None:
            return False
        missing = np.flatnonzero(places < 0)
        if len(missing) < len(ids):  # an id without a row gets the first, until it is filled
            (read or self._rows.gather)(places.clip(0), out)
        if len(missing):
            tensor_bytes(out).view(self._rows.array.dtype).reshape(out.shape)[missing] = self._fill
        return True

    def extents(self) -> list[Extent]:
        return self._rows.extents()

    def by_id(self, gather: Gather) -> Gather:
        return partial(self.gather, read=gather)

    def rows_of(self, ids: Array) -> Array | None:
        if (places := self._places_of(ids)) is None:
            return None
        return places.clip(0) if (places >= 0).any() else places[:0]

    def _places_of(self, ids: Array) -> Array | None:
        if first_outside(ids, None if self._originals is None else len(self)) is not None:
            return None
        places = self._lookup.find(ids)
        if self._fill is None and places.min(initial=0) < 0:
            id_ = int(ids[places.argmin()])
            called = "" if self._originals is None else f"{self._originals[id_].as_py()!r}, number "
            raise MissingRowError(
                f"{self._shown!r} has no row for id {called}{id_}. Pass fill= to allow that."
            )
        return places
