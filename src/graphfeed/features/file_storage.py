"""Storages over arrays in one file or many, and the one that has them all in memory or mapped."""

import contextlib
import mmap
from collections.abc import Collection, Iterator

import numpy as np
import torch

from graphfeed._runtime.parallel import on_threads
from graphfeed._util.aliases import Array, DType
from graphfeed.errors import FeatureError
from graphfeed.features.gather import gather_rows
from graphfeed.features.memory import ArrayStorage, mapping_of
from graphfeed.features.storage import Extent, RowStorage
from graphfeed.graph.ids import first_outside
from graphfeed.io.direct import DirectFile
from graphfeed.io.file_series import AT_ONCE
from graphfeed.io.input_file import InputFile, stamp_of
from graphfeed.io.mapped_file import MappedFile
from graphfeed.tables.array_layouts import Layout

Parts = list[tuple[InputFile, Layout]]


def whole_shape(parts: Parts) -> tuple[int, ...]:
    first, model = parts[0]
    for file, layout in parts:
        if (layout.element, layout.shape[1:]) != (model.element, model.shape[1:]):
            raise FeatureError(
                f"the parts differ: {first.path!r} is {model.element} of shape {model.shape}, and "
                f"{file.path!r} is {layout.element} of shape {layout.shape}"
            )
    return (sum(layout.shape[0] for _, layout in parts), *model.shape[1:])


class PartedStorage(RowStorage):
    """Its rows are those of its parts, one after another."""

    def __init__(self, parts: Parts, dtype: DType | None, verify: bool) -> None:
        super().__init__(parts[0][1].element, dtype)
        self.shape, self.parts, self.verify = whole_shape(parts), parts, verify
        #: Each part's first row, and then the number of rows.
        self.firsts = np.cumsum([0, *(layout.shape[0] for _, layout in parts)], dtype=np.int64)

    def scannable(self) -> bool:
        return True

    def extents(self) -> list[Extent]:
        if not all(_is_plain(layout) for _, layout in self.parts):
            return []
        return [
            Extent(_opened(file), layout.offset, layout.shape[0], file.path, self.verify)
            for file, layout in self.parts
            if layout.shape[0]
        ]

    def current_version(self, ask_servers: bool) -> None:
        """Its files must still be those that were opened, whenever the plan was made."""
        for file in self.files:
            if not file.remote and stamp_of(file.path) != file.stamp:
                raise FeatureError(f"{file.path!r} has changed since it was opened, or is gone")
        remote = [file for file in self.files if file.remote and ask_servers]
        list(on_threads(InputFile.check_unchanged, remote, min(AT_ONCE, len(remote))))


def _is_plain(layout: Layout) -> bool:
    """Whether the file holds the rows one after another, as they are in memory."""
    by_rows = not layout.column_major or len(layout.shape) == 1
    return by_rows and layout.dtype.isnative and layout.unpacked is None


def _opened(file: InputFile) -> DirectFile | InputFile:
    return file if file.remote else DirectFile(open(file.path, "rb", buffering=0))


@contextlib.contextmanager
def _checked(maps: Collection[MappedFile]) -> Iterator[None]:
    for mapped in maps:
        mapped.check_length()
    yield
    for mapped in maps:
        mapped.check_unchanged()


class FileStorage(PartedStorage):
    in_memory = True

    def __init__(self, parts: Parts, dtype: DType | None, verify: bool) -> None:
        super().__init__(parts, dtype, verify)
        self._parts = [ArrayStorage(self._load(file, layout)) for file, layout in parts]
        maps = enumerate(mapping_of(part.array) for part in self._parts)
        self._maps = {number: each for number, each in maps if isinstance(each, MappedFile)}

    def scannable(self) -> bool:
        return any(mapping_of(part.array) for part in self._parts)

    @contextlib.contextmanager
    def lend(self) -> Iterator[Array | None]:
        first, *others = self._parts
        with _checked(self._maps.values()), first.lend() as array:
            yield array if not others and first.dtype == self.dtype == self.stored_dtype else None

    def maps(self) -> list[mmap.mmap]:
        return [each for part in self._parts for each in part.maps()]

    def current_version(self, ask_servers: bool) -> None:
        super().current_version(ask_servers)
        for mapped in self._maps.values() if ask_servers else ():
            mapped.check_unchanged()

    def _load(self, file: InputFile, layout: Layout) -> Array:
        if layout.unpacked is not None or not layout.size:
            return layout.over(b"" if layout.unpacked is None else layout.unpacked)
        if file.remote:
            data, at = np.empty(layout.size, np.uint8), 0
            for piece in file.pieces(layout.offset, layout.offset + layout.size, self.verify):
                data[at : at + len(piece)] = piece
                at += len(piece)
            file.check_unchanged()
            return layout.over(data)
        with open(file.path, "rb", buffering=0) as opened:
            mapped = MappedFile(opened, file.path, FeatureError)
        file.check_unchanged()  # since its header was read
        return layout.over(mapped, layout.offset)

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        if len(self._parts) == 1:
            with _checked(self._maps.values()):
                return self._parts[0].gather(ids, out)
        if first_outside(ids, len(self)) is not None:
            return False
        owners = np.searchsorted(self.firsts, ids, "right") - 1
        touched = np.flatnonzero(np.bincount(owners)).tolist()
        maps = [self._maps[number] for number in touched if number in self._maps]
        with _checked(maps):
            return self._gather_from(owners, ids, out)

    def _gather_from(self, owners: Array, ids: Array, out: torch.Tensor) -> bool:
        rows = ids - self.firsts[owners]
        if all(p.array.flags.c_contiguous and p.array.dtype.isnative for p in self._parts):
            # All of memory is then one table, whose ids are addresses.
            addresses = np.array([part.array.ctypes.data for part in self._parts], np.int64)[owners]
            addresses += rows * self.row_bytes
            return gather_rows(0, 1 << 62, 1, self.row_bytes, addresses, out.data_ptr())
        for number in np.unique(owners).tolist():
            mine = np.flatnonzero(owners == number)
            found = self._parts[number].fetch(rows[mine])
            out.view(found.dtype).numpy()[mine] = found.numpy()
        return True
