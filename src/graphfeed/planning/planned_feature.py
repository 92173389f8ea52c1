"""A feature as the planner sees it: a source of rows, and how ids and tensors relate to those."""

import mmap
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from graphfeed._runtime.parallel import on_threads
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import tensor_bytes, torch_dtype
from graphfeed.errors import FeatureError, IdError
from graphfeed.features.file_storage import FileStorage, Parts
from graphfeed.features.keyed import KeyedStorage
from graphfeed.features.memory import ArrayStorage
from graphfeed.features.ranged import RangedStorage
from graphfeed.features.row_readers import Extent, FileRows, RowSource, ScannedRows
from graphfeed.features.storage import RowStorage
from graphfeed.graph.ids import first_outside
from graphfeed.io.direct import DirectFile
from graphfeed.io.document import hash_of
from graphfeed.io.file_series import AT_ONCE
from graphfeed.io.input_file import InputFile, stamp_of
from graphfeed.io.spool import SpoolMap
from graphfeed.planning.row_cache import RowCache

#: Copies the source's rows at some ids into an array with a row of bytes for each.
Read = Callable[[Array, Array], None]


class Feature:
    cache: RowCache

    def __init__(self, name: str, storage: Any, source: RowSource, element: torch.dtype) -> None:
        self.name, self.storage, self.source, self.element = name, storage, source, element
        self.width = source.width
        self.keyed = isinstance(storage, KeyedStorage)
        files = list(storage.files) if isinstance(storage, RowStorage) else []
        # A table was copied when it was opened, so a later change to its files alters nothing.
        watched = files if isinstance(storage, FileStorage | RangedStorage) else []
        self._remote = [file for file in watched if file.remote]
        self._stamps = {file.path: file.stamp for file in watched if not file.remote}
        if isinstance(storage, ArrayStorage) and (path := _mapped_path(storage.array)):
            self._stamps[path] = stamp_of(path)
        self.check()
        #: Tells these rows from all others, in any process. None if nothing can.
        self.identity = _identity(files, storage, element)

    def check(self, remote: bool = True) -> None:
        """Raise if a file has changed. A server is asked only if `remote`."""
        for path, stamp in self._stamps.items():
            if stamp_of(path) != stamp:
                raise FeatureError(f"{path!r} has changed since it was opened, or is gone")
        files = self._remote if remote else []
        list(on_threads(InputFile.check_unchanged, files, min(AT_ONCE, len(files))))

    def rows_of(self, ids: Array) -> Array:
        """The source's rows for `ids`. Raises `IdError` if one is out of range."""
        if self.keyed:
            rows: Array | None = self.storage.rows_of(ids)
        else:
            rows = ids if first_outside(ids, self.source.rows) is None else None
        if rows is None:
            raise IdError(f"an id is out of range for {self.name}")
        return rows


class Through(RowStorage):
    """A feature's storage, with its rows read by `read`."""

    def __init__(self, feature: Feature, read: Read) -> None:
        super().__init__(feature.element, torch_dtype(feature.storage.dtype))
        self.shape = tuple(map(int, feature.storage.shape))
        self._feature, self._read = feature, read

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        def read(rows: Array, out: torch.Tensor) -> bool:
            self._read(rows, tensor_bytes(out).reshape(len(rows), self._feature.width))
            return True

        if self._feature.keyed:
            return bool(self._feature.storage.gather(ids, out, read))
        return read(self._feature.rows_of(ids), out)


def as_feature(storage: Any, name: str) -> Feature | None:
    """None for a storage that is in memory, or that cannot be scanned."""
    if isinstance(storage, RowStorage):
        source = _source_of(storage, name) if len(storage) and storage.row_bytes else None
        element: Any = storage.source_dtype if isinstance(source, FileRows) else storage.dtype
    else:
        element = torch_dtype(getattr(storage, "dtype", "none"))
        if element is None or not hasattr(storage, "scan") or not hasattr(storage, "shape"):
            return None
        source = ScannedRows(storage, element, name)
    if source is None or not source.rows or not source.width:
        return None
    return Feature(name, storage, source, element)


def _source_of(storage: Any, name: str) -> RowSource | None:
    width = storage.row_bytes
    if isinstance(storage, FileStorage | RangedStorage):
        if isinstance(storage, FileStorage) and not any(map(_mapping, storage.arrays)):
            return None
        if all(_plain(layout) for _, layout in storage.parts):
            return FileRows(_extents(storage.parts), width, storage.verify)
    elif isinstance(storage, KeyedStorage | ArrayStorage):
        if (mapping := _mapping(storage.array)) is None:
            return None
        if isinstance(mapping, SpoolMap):
            file = DirectFile(open(os.dup(mapping.file.fileno()), "rb", buffering=0))  # noqa: SIM115
            return FileRows([Extent(file, 0, len(storage.array), name)], width)
        if _mapped_path(storage.array) is None:
            return None
    else:
        return None
    return ScannedRows(storage, storage.dtype, name)


def _plain(layout: Any) -> bool:
    by_rows = not layout.column_major or len(layout.shape) == 1
    return bool(by_rows and layout.dtype.isnative and layout.unpacked is None)


def _extents(parts: Parts) -> list[Extent]:
    return [
        Extent(
            source if source.remote else DirectFile(open(source.path, "rb", buffering=0)),
            layout.offset,
            layout.shape[0],
            source.path,
        )
        for source, layout in parts
        if layout.shape[0]
    ]


def _mapping(array: Any) -> mmap.mmap | None:
    """The mapped file that an array lies in, if any."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.obj if isinstance(array, memoryview) else array.base
    return array if isinstance(array, mmap.mmap) else None


def _mapped_path(array: Any) -> str | None:
    """The file of a user's read-only map. Writes through any other could not be noticed."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.mode == "r" and array.filename:
            return os.fspath(array.filename) if os.path.exists(array.filename) else None
        array = array.base
    return None


def _identity(files: list[InputFile], storage: Any, element: torch.dtype) -> str | None:
    def describe(file: InputFile) -> Any:
        if file.remote:
            return [file.path, *file.stat] if file.stat.version else None
        return file.stamp and list(file.stamp)

    described = [describe(file) for file in files]
    if not files or None in described:
        return None
    return hash_of([described, storage.recipe, str(element), storage.shape[1:]])
