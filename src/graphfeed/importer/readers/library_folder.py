"""A folder in another library's layout, whose files programs wrote: bare numbers between commas."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.graph.names import ETYPE, NTYPE, AnyType
from graphfeed.importer.inputs import Column, Inputs, Key, Part, report_left_out
from graphfeed.io.folder import Folder
from graphfeed.io.input_file import InputFile
from graphfeed.tables import decoding
from graphfeed.tables.id_column import OriginalIds, narrowed
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Columns, Pick, Picks, TableFile, read_columns
from graphfeed.tables.reporting import excerpt, warn
from graphfeed.tables.rows import Rows, side_by_side
from graphfeed.tables.sniffing import Role
from graphfeed.tables.table import Table

#: An empty cell there is a value that is unknown, as for a molecule that was not assayed.
PLAIN = Options(separator=",", header=False, skip_lines=0, decimal=".", fill=float("nan"))
#: The parts of a graph that has no named types, each with its type.
UNTYPED: dict[Part, AnyType] = {"node": NTYPE, "edge": ETYPE, "graph": ""}
_DATA = re.compile(
    r"(?![._]|.*(readme|licen[sc]e|release|citation|notice)[^.]*\.txt$)"
    r".*\.(csv|tsv|txt|npy|npz|pt|pkl|json|parquet)(\.(gz|bz2|xz))?",
    re.I,
)
_DEEPEST = 4


class LibraryFolder:
    def __init__(self, folder: Folder, inputs: Inputs) -> None:
        self.folder, self.inputs = folder, inputs
        #: The files that were read, or that have nothing to add.
        self.used: set[str] = set()
        self._told_of_links = False

    def inside(self, name: str) -> str:
        """`name`, which a file of the folder gave, unless it leads out of the folder."""
        if self._leaves(name) and not self.inputs.allow_outside:
            raise DatasetError(
                f"{self.folder.name!r} names the path {excerpt(name)}, which leads outside of it. "
                "If you trust the folder and mean to import that file, pass allow_outside=True."
            )
        return name

    def _leaves(self, name: str) -> bool:
        if "://" in name:
            return True
        if self.folder.remote:  # a server may decode the name, or take either slash
            plain = posixpath.normpath(unquote(name).replace("\\", "/"))
            return plain.split("/")[0] in ("", "..")
        root, path = (os.path.realpath(self.folder.path_of(each)) for each in ("", name))
        return not os.path.join(path, "").startswith(os.path.join(root, ""))

    def data_files(self, subfolder: str, depth: int = _DEEPEST) -> Iterator[str]:
        """Those in `subfolder`, and in folders down to `depth` below it."""
        for name, size in self.entries(subfolder).items():
            path = posixpath.join(subfolder, name)
            if size is None and depth:
                yield from self.data_files(path, depth - 1)
            elif size is not None and _DATA.fullmatch(name):
                yield path

    def report_unused(self, names: Iterable[str]) -> None:
        used = {name.removesuffix(".gz") for name in self.used}
        unused = [name for name in names if name.removesuffix(".gz") not in used]
        report_left_out(self.folder.name, "file", unused)

    def entries(self, subfolder: str = "") -> dict[str, int | None]:
        return dict(sorted(self.folder.entries(subfolder).items()))

    def file(self, name: str) -> InputFile:
        # Tools that keep data in a cache link to it, so a name that the layout fixes may be a link.
        if not (self.inputs.allow_outside or self._told_of_links) and self._leaves(name):
            self._told_of_links = True
            warn(
                f"{self.folder.path_of(name)!r} is a link that leads outside of its folder, and "
                "is imported. If that is meant, pass allow_outside=True."
            )
        self.used.add(name)
        try:
            stat = self.folder.stat(name)
        except (FileNotFoundError, NotADirectoryError):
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
            raise DatasetError(f"{read.table.path!r} must hold only whole numbers of 64 bits")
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
