"""All that an import has read, before any of it is numbered."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError, GraphfeedWarning
from graphfeed.graph.names import EdgeType, of_type
from graphfeed.io.file_series import check_series, find_files
from graphfeed.io.urls import Url, local_path, redact
from graphfeed.tables.id_column import Ids
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import File
from graphfeed.tables.rows import Rows

_FEW_CLASSES = 1000  # more are names, among which such pairs are usual

Part = Literal["node", "edge", "graph"]
#: A feature's part, type and name. Graphs have the type "".
Key = tuple[Part, Any, str]


class Column(NamedTuple):
    rows: Rows
    path: str
    options: Options
    #: Whose each row is. Without, its position tells.
    ids: Ids | None = None
    #: Its first row is 0, 1, 2 and so on, which is also how pandas names nameless columns.
    counts_up: bool = False


class NodeTable(NamedTuple):
    ids: Ids
    fills: bool


class Split(NamedTuple):
    name: str
    #: "pair" is for two rows of node numbers, with the `type` of an edge.
    part: Part | Literal["pair"]
    type: Any
    #: `Ids`, a mask, numbers, or a share to draw at random.
    members: Any
    path: str = ""
    labels: Array | None = None


@dataclass
class Inputs:
    options: Options = field(default_factory=Options)
    edges: dict[EdgeType, tuple[Ids, Ids]] = field(default_factory=dict)
    columns: dict[Key, Column] = field(default_factory=dict)
    #: By node type: its table, what columns of its ids are called, and ids that a format fixes.
    tables: dict[str, NodeTable] = field(default_factory=dict)
    id_names: dict[str, list[str]] = field(default_factory=dict)
    ranges: dict[str, range] = field(default_factory=dict)
    splits: list[Split] = field(default_factory=list)
    #: For many small graphs, each one's number of nodes.
    graph_sizes: Array | None = None

    def add(self, key: Key, column: Column) -> None:
        if key in self.columns:
            raise DatasetError(
                f"both {self.columns[key].path!r} and {column.path!r} give the {key[0]} feature "
                f"{key[2]!r}{of_type(key[1] or None)}. Rename one, or pass drop_columns=."
            )
        classes = column.rows.classes or ()
        if len(classes) <= _FEW_CLASSES and len({str(c).lower() for c in classes}) < len(classes):
            warnings.warn(
                f"some classes of {key[2]!r} in {column.path!r} differ only in letter case, and "
                "are kept apart",
                GraphfeedWarning,
                stacklevel=1,
            )
        self.columns[key] = column

    def add_edges(self, etype: EdgeType, src: Ids, dst: Ids) -> None:
        if etype in self.edges:
            raise DatasetError(f"the edges{of_type(etype)} are given twice")
        self.edges[etype] = src, dst

    def names_for(self, ntype: str) -> list[str]:
        return self.id_names.setdefault(ntype, [f"{ntype}_id", ntype])

    @property
    def ntypes(self) -> list[str]:
        ends = [ntype for etype in self.edges for ntype in etype[::2]]
        return list(dict.fromkeys([*self.ranges, *ends, *self.tables]))


class Files:
    """Finds users' files, each with its options."""

    def __init__(
        self,
        options: Options,
        by_file: Mapping[Any, Mapping[str, Any]],
        storage_options: Mapping[str, Any] | None,
        progress: bool | None,
    ) -> None:
        self.options, self.storage_options, self.progress = options, storage_options, progress
        self._own = {shown(url): given for url, given in by_file.items()}
        self._unused, self._named = set(self._own), dict[str, bool]()

    def find(self, url: Url, edges: bool = False) -> list[File]:
        """One file, or the parts in a folder. Only `edges` take `names` from the common options."""
        try:
            sources = find_files(url, self.storage_options)
        except FileNotFoundError:
            raise FileNotFoundError(f"there is no file {shown(url)!r}") from None
        common = self.options if edges else self.options.updated({"names": ()})
        files = []
        for source in sources:
            names = {shown(url), source.path} & self._own.keys()
            self._unused -= names
            own = {key: value for name in sorted(names) for key, value in self._own[name].items()}
            files.append(File(source, common.updated(own), self._named))
        return files

    @staticmethod
    def check_order(files: list[File]) -> None:
        """For parts whose rows are matched by position."""
        check_series([file.source for file in files], "Give them a column of ids.")

    def check_used(self) -> None:
        for name in sorted(self._unused):
            raise DatasetError(f"there are options for {name!r}, which is none of the inputs")
        for name in (name for name, found in self._named.items() if not found):
            raise DatasetError(f"no table has a column {name!r}, to drop or to read as text")


def shown(url: Url) -> str:
    return local_path(url) or redact(os.fspath(url))
