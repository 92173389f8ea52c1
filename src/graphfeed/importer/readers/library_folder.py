"""A folder in another library's layout, whose files programs wrote: bare numbers between commas."""

import posixpath
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.importer.inputs import Column, Inputs, Key
from graphfeed.io.folder import Folder
from graphfeed.io.input_file import InputFile
from graphfeed.tables import decoding
from graphfeed.tables.id_column import Ids, narrowed
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Columns, File, Picks, read_columns
from graphfeed.tables.rows import Rows, side_by_side
from graphfeed.tables.sniffing import Role
from graphfeed.tables.table import Table

#: An empty cell there is a value that is unknown, as for a molecule that was not assayed.
PLAIN = Options(separator=",", header=False, skip_lines=0, decimal=".", fill=float("nan"))


class Layout:
    def __init__(self, folder: Folder, inputs: Inputs, progress: bool | None) -> None:
        self.folder, self.inputs, self.progress = folder, inputs, progress

    def entries(self, subfolder: str = "") -> Mapping[str, int | None]:
        return dict(sorted(self.folder.entries(subfolder).items()))

    def source(self, name: str) -> InputFile:
        try:
            stat = self.folder.stat(name)
        except FileNotFoundError:
            stat = None
        if stat is None:
            raise DatasetError(f"{self.folder.name!r} lacks the file {name!r}")
        return InputFile(self.folder, name, stat)

    def csv_name(self, *path: str) -> str | None:
        """Of the file with this path and `.csv.gz` or `.csv` after it."""
        folder, stem = posixpath.split(posixpath.join(*path))
        present = self.folder.sizes(folder)
        names = (name for name in (f"{stem}.csv.gz", f"{stem}.csv") if name in present)
        return next((posixpath.join(folder, name) for name in names), None)

    def lines(self, name: str) -> list[list[str]]:
        data = b"".join(data for data, _ in decoding.pieces(self.source(name), "utf-8"))
        return [line.split(",") for line in data.decode(errors="replace").splitlines() if line]

    def ids(self, name: str, count: int) -> list[Ids]:
        def pick(table: Table, names: list[str], options: Options) -> Picks:
            if table.width != count:
                raise DatasetError(f"{table.path!r} has {table.width} columns, and not {count}")
            return Picks(range(count), [])

        if not any(data.strip() for data, _ in decoding.pieces(self.source(name), "utf-8")):
            return [numbered(np.empty(0, np.int32), self.folder.path_of(name))] * count
        read = self._read(name, "list", pick)
        if not all(isinstance(each.values, np.ndarray) for each in read.ids):
            raise DatasetError(f"{read.table.path!r} must hold only whole numbers")
        return read.ids

    def numbers(self, name: str) -> Array:
        values: Array = self.ids(name, 1)[0].values.astype(np.int64)
        return values

    def matrix(self, name: str, vector: bool = False) -> Rows:
        """Integers stay so, for embeddings. With `vector`, one column has no second dimension."""
        read = self._read(name, "dense", lambda table, *_: Picks([], range(table.width)))
        columns = list(read.values.values())
        if any(rows.classes is not None for rows in columns):
            raise DatasetError(f"{read.table.path!r} must hold only numbers")
        if vector and len(columns) == 1:
            return columns[0]
        whole = all(rows.dtype.kind == "i" for rows in columns)
        return side_by_side(columns, np.int64 if whole else np.float32)

    def add(self, key: Key, rows: Rows, name: str) -> None:
        self.inputs.add(key, Column(rows, self.folder.path_of(name), PLAIN))

    def _read(self, name: str, role: Role, pick: Any) -> Columns:
        return read_columns([File(self.source(name), PLAIN, {})], role, pick, self.progress)


def numbered(values: Array, path: str) -> Ids:
    if values.ndim != 1 or (len(values) and values.dtype.kind not in "iu"):
        raise DatasetError(f"{path!r} must hold ids, but has {values.dtype}{values.shape}")
    return Ids(narrowed(values), Places.counted(len(values), path, "row"))
