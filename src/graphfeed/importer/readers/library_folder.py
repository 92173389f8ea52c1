"""A folder in another library's layout, whose files programs wrote: bare numbers between commas."""

from typing import NamedTuple

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.graph.names import ETYPE, NTYPE, AnyType
from graphfeed.importer.inputs import Column, Inputs, Key, Part
from graphfeed.io.folder import Folder
from graphfeed.io.input_file import InputFile
from graphfeed.tables import decoding
from graphfeed.tables.id_column import OriginalIds, narrowed
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Columns, Pick, Picks, TableFile, read_columns
from graphfeed.tables.rows import Rows, side_by_side
from graphfeed.tables.sniffing import Role
from graphfeed.tables.table import Table

#: An empty cell there is a value that is unknown, as for a molecule that was not assayed.
PLAIN = Options(separator=",", header=False, skip_lines=0, decimal=".", fill=float("nan"))
#: The parts of a graph that has no named types, each with its type.
UNTYPED: dict[Part, AnyType] = {"node": NTYPE, "edge": ETYPE, "graph": ""}


class LibraryFolder(NamedTuple):
    folder: Folder
    inputs: Inputs

    def entries(self, subfolder: str = "") -> dict[str, int | None]:
        return dict(sorted(self.folder.entries(subfolder).items()))

    def file(self, name: str) -> InputFile:
        try:
            stat = self.folder.stat(name)
        except FileNotFoundError:
            stat = None
        if stat is None:
            raise DatasetError(f"{self.folder.name!r} lacks the file {name!r}")
        return InputFile(self.folder, name, stat)

    def ids(self, name: str, count: int) -> list[OriginalIds]:
        def pick(table: Table, names: list[str], options: Options) -> Picks:
            if table.width != count:
                raise DatasetError(f"{table.path!r} has {table.width} columns, and not {count}")
            return range(count), []

        if not any(data.strip() for data, _ in decoding.pieces(self.file(name), "utf-8")):
            return [numbered(np.empty(0, np.int32), self.folder.path_of(name))] * count
        read = self._read(name, "list", pick)
        if not all(each.numeric for each in read.ids):
            raise DatasetError(f"{read.table.path!r} must hold only whole numbers")
        return read.ids

    def matrix(self, name: str, vector: bool = False) -> Rows:
        """Integers stay so, for embeddings. With `vector`, one column has no second dimension."""
        read = self._read(name, "dense", lambda table, *_: ([], range(table.width)))
        columns = list(read.values.values())
        if any(rows.classes is not None for rows in columns):
            raise DatasetError(f"{read.table.path!r} must hold only numbers")
        if vector and len(columns) == 1:
            return columns[0]
        whole = all(rows.dtype.kind == "i" for rows in columns)
        return side_by_side(columns, np.int64 if whole else np.float32)

    def add(self, key: Key, rows: Rows, name: str) -> None:
        self.inputs.add(key, Column(rows, self.folder.path_of(name), PLAIN))

    def _read(self, name: str, role: Role, pick: Pick) -> Columns:
        files = [TableFile(self.file(name), PLAIN, {})]
        return read_columns(files, role, pick, self.inputs.progress)


def numbered(values: Array, path: str) -> OriginalIds:
    if values.ndim != 1 or (len(values) and values.dtype.kind not in "iu"):
        raise DatasetError(f"{path!r} must hold ids, but has {values.dtype}{values.shape}")
    return OriginalIds(narrowed(values), Places.counted(len(values), path, "row"))
