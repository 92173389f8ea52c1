"""A storage over remote arrays that are too large to keep, read by range."""

from itertools import pairwise

import numpy as np
import torch

from graphfeed._runtime.parallel import on_threads
from graphfeed._runtime.pool import empty_tensor
from graphfeed._util.aliases import Array, DType
from graphfeed.errors import FeatureError
from graphfeed.features.file_storage import PartedStorage, Parts
from graphfeed.features.gather import gather_rows
from graphfeed.features.memory import ArrayStorage
from graphfeed.graph.ids import first_outside
from graphfeed.io.input_file import PIECE_BYTES, InputFile

#: To skip fewer bytes than this costs more, in a request of its own, than to read them.
GAP_BYTES = 256 << 10
READS_AT_ONCE = 24


class RangedStorage(PartedStorage):
    def __init__(self, parts: Parts, dtype: DType | None, verify: bool) -> None:
        super().__init__(parts, dtype, verify)
        for file, layout in parts:
            if layout.column_major and len(layout.shape) > 1:
                raise FeatureError(
                    f"{file.path!r} is column-major, so its rows cannot be read by range. Save "
                    "it with np.ascontiguousarray, or raise keep_bytes to hold it in memory."
                )

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        if first_outside(ids, len(self)) is not None:
            return False
        if not out.numel():
            return True
        wanted, places = np.unique(ids.astype(np.int64), return_inverse=True)
        rows = empty_tensor((len(wanted), *self.shape[1:]), self.stored_dtype)
        width = self.row_bytes

        def read(run: tuple[int, int, int]) -> InputFile:
            part, low, high = run
            (file, layout), own = self.parts[part], wanted[low:high] - self.firsts[part]
            start, count = layout.offset + int(own[0]) * width, int(own[-1] - own[0]) + 1
            data = file.read(start, start + count * width, self.verify)
            block = layout._replace(shape=(count, *self.shape[1:])).over(data)
            ArrayStorage(block).gather(own - own[0], rows[low:high])
            return file

        runs = self._runs(wanted)
        touched = set(on_threads(read, runs, min(len(runs), READS_AT_ONCE)))
        # Afterwards: a file that is still the same was the same during every read.
        list(on_threads(InputFile.check_unchanged, touched, min(len(touched), READS_AT_ONCE)))
        return gather_rows(rows.data_ptr(), len(rows), width, width, places, out.data_ptr())

    def _runs(self, wanted: Array) -> list[tuple[int, int, int]]:
        """Stretches of the sorted ids that are each one read: the part, the start and the end."""
        owners, starts = np.searchsorted(self.firsts, wanted, "right") - 1, wanted * self.row_bytes
        apart = np.diff(starts) - self.row_bytes > GAP_BYTES
        cuts = apart | (np.diff(owners) > 0) | (np.diff(starts // PIECE_BYTES) > 0)
        bounds = [0, *(1 + np.flatnonzero(cuts)).tolist(), len(wanted)]
        return [(int(owners[low]), low, high) for low, high in pairwise(bounds)]
