"""The arrays of a NumPy file, each loaded when it is asked for."""

import zipfile
import zlib
from typing import IO

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.io.input_file import InputFile

#: NumPy's MemoryError shows the shape that a header claims.
_DAMAGED = (EOFError, MemoryError, ValueError, zipfile.BadZipFile, zlib.error)


class Archive:
    """A .npz, or a .npy as one array with the empty name. One that is damaged has no arrays."""

    def __init__(self, file: InputFile) -> None:
        self._file, self._zipped = file, file.head.startswith(b"PK")
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.dtypes: dict[str, np.dtype] = {}
        try:
            with file.open(False) as stream:
                if not self._zipped:
                    self._describe("", stream)
                    return
                with zipfile.ZipFile(stream) as archive:
                    for name in archive.namelist():
                        with archive.open(name) as member:
                            self._describe(name.removesuffix(".npy"), member)
        except _DAMAGED:
            self.shapes.clear()

    def _describe(self, name: str, stream: IO[bytes]) -> None:
        first = np.lib.format.read_magic(stream) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        self.shapes[name], _, self.dtypes[name] = read(stream)

    def __getitem__(self, name: str) -> Array:
        try:
            with self._file.open(False) as stream:
                return np.asarray(np.load(stream)[name] if self._zipped else np.load(stream))
        except _DAMAGED as error:
            problem = f"cannot be read as NumPy arrays: {error}"
            raise DatasetError(f"{self._file.path!r} {problem}") from None
