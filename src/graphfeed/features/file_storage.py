"""A storage over arrays in one file or many, each mapped into memory or read into it."""

import mmap
from typing import Any

import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed.errors import FeatureError
from graphfeed.features.gather import gather_rows
from graphfeed.features.memory import ArrayStorage
from graphfeed.features.storage import LocalStorage
from graphfeed.graph.ids import first_outside
from graphfeed.io.input_file import InputFile
from graphfeed.tables.array_layouts import Layout

Parts = list[tuple[InputFile, Layout]]


def whole_shape(parts: Parts) -> tuple[int, ...]:
    first, model = parts[0]
    for source, layout in parts:
        if (layout.element, layout.shape[1:]) != (model.element, model.shape[1:]):
            raise FeatureError(
                f"the parts differ: {first.path!r} is {model.element} of shape {model.shape}, and "
                f"{source.path!r} is {layout.element} of shape {layout.shape}"
            )
    return (sum(layout.shape[0] for _, layout in parts), *model.shape[1:])


def first_rows(parts: Parts) -> Array:
    """Each part's first row, and then the number of rows."""
    return np.cumsum([0, *(layout.shape[0] for _, layout in parts)])


class FileStorage(LocalStorage):
    def __init__(self, parts: Parts, dtype: Any, verify: bool) -> None:
        super().__init__(parts[0][1].element, dtype)
        self.shape = whole_shape(parts)
        self._maps: list[tuple[mmap.mmap, int, str]] = []
        self._parts = [ArrayStorage(self._load(*part, verify)) for part in parts]
        self._firsts = first_rows(parts)
        self.parts, self.verify = parts, verify
        self.arrays = [part.array for part in self._parts]

    def _load(self, source: InputFile, layout: Layout, verify: bool) -> Array:
        if layout.unpacked is not None or not layout.size:
            return layout.over(b"" if layout.unpacked is None else layout.unpacked)
        if source.remote:
            data, at = np.empty(layout.size, np.uint8), 0
            for piece in source.pieces(layout.offset, layout.offset + layout.size, verify):
                data[at : at + len(piece)] = piece
                at += len(piece)
            source.check_unchanged()
            return layout.over(data)
        with open(source.path, "rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._maps.append((mapped, layout.offset + layout.size, source.path))
        return layout.over(mapped, layout.offset)

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        # Reading a mapped page that is no longer in the file would kill the process.
        for mapped, end, path in self._maps:
            if mapped.size() < end:
                raise FeatureError(f"{path!r} has been cut short since it was opened")
        if len(self._parts) == 1:
            return self._parts[0].gather(ids, out)
        if first_outside(ids, len(self)) is not None:
            return False
        owners = np.searchsorted(self._firsts, ids, "right") - 1
        rows = ids - self._firsts[owners]
        if all(array.flags.c_contiguous and array.dtype.isnative for array in self.arrays):
            # All of memory is then one table, whose ids are addresses.
            addresses = np.array([array.ctypes.data for array in self.arrays])[owners]
            addresses += rows * self.row_bytes
            return gather_rows(0, 1 << 62, 1, self.row_bytes, addresses, out.data_ptr())
        for number in np.unique(owners).tolist():
            mine = np.flatnonzero(owners == number)
            found = self._parts[number].fetch(rows[mine])
            out.view(found.dtype).numpy()[mine] = found.numpy()
        return True
