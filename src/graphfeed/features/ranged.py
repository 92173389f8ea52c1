"""A storage over remote arrays that are too large to keep, read by range."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from graphfeed._runtime.parallel import on_threads
from graphfeed._runtime.pool import empty_tensor
from graphfeed._util.aliases import Array
from graphfeed.errors import FeatureError
from graphfeed.features.file_storage import Parts, first_rows, whole_shape
from graphfeed.features.gather import gather_rows
from graphfeed.features.memory import ArrayStorage
from graphfeed.features.storage import RowStorage
from graphfeed.graph.ids import first_outside
from graphfeed.io.input_file import PIECE_BYTES, InputFile

GAP_BYTES = (
    256 << 10
)  # skipping less than this costs more, in a request of its own, than reading it
READS_AT_ONCE = 24


class RangedStorage(RowStorage):
    def __init__(self, parts: Parts, dtype: Any, verify: bool) -> None:
        super().__init__(parts[0][1].element, dtype)
        self.shape = whole_shape(parts)
        for source, layout in parts:
            if layout.column_major and len(layout.shape) > 1:
                raise FeatureError(
                    f"{source.path!r} is column-major, so its rows cannot be read by range. Save "
                    "it with np.ascontiguousarray, or raise keep_bytes to hold it in memory."
                )
        self.parts, self._firsts, self.verify = parts, first_rows(parts), verify

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        if first_outside(ids, len(self)) is not None:
            return False
        if not out.numel():
            return True
        wanted, places = np.unique(ids.astype(np.int64), return_inverse=True)
        rows, width = (
            empty_tensor((len(wanted), *self.shape[1:]), self.source_dtype),
            self.row_bytes,
        )

        def read(run: tuple[int, int, int]) -> InputFile:
            part, low, high = run
            (source, layout), own = self.parts[part], wanted[low:high] - self._firsts[part]
            start, count = layout.offset + int(own[0]) * width, int(own[-1] - own[0]) + 1
            data = source.read(start, start + count * width, self.verify)
            block = layout._replace(shape=(count, *self.shape[1:])).over(data)
            ArrayStorage(block).gather(own - own[0], rows[low:high])
            return source

        runs = list(self._runs(wanted))
        touched = set(on_threads(read, runs, min(len(runs), READS_AT_ONCE)))
        # Afterwards: a file that is still the same was the same during every read.
        list(on_threads(InputFile.check_unchanged, touched, min(len(touched), READS_AT_ONCE)))
        return gather_rows(rows.data_ptr(), len(rows), width, width, places, out.data_ptr())

    def _runs(self, wanted: Array) -> Iterator[tuple[int, int, int]]:
        """Stretches of the sorted ids that are each one read: the part, the start and the end."""
        owners, starts = np.searchsorted(self._firsts, wanted, "right") - 1, wanted * self.row_bytes
        apart = np.diff(starts) - self.row_bytes > GAP_BYTES
        cuts = apart | (np.diff(owners) > 0) | (np.diff(starts // PIECE_BYTES) > 0)
        lows = np.concatenate([[0], 1 + np.flatnonzero(cuts)])
        return zip(
            owners[lows].tolist(), lows.tolist(), [*lows[1:].tolist(), len(wanted)], strict=True
        )
