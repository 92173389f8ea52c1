"""An import's files, and all that it has read from them before any of it is numbered."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from graphfeed._util.aliases import Array, StorageOptions
from graphfeed._util.capacity import refuse_beyond_memory
from graphfeed.errors import DatasetError
from graphfeed.graph.names import AnyType, EdgeType, of_type
from graphfeed.importer.other_formats import first_text
from graphfeed.io.file_series import find_files
from graphfeed.io.memory_budget import expect
from graphfeed.io.urls import Url, local_path, redact
from graphfeed.tables.common_options import CommonOptions
from graphfeed.tables.id_column import OriginalIds, narrowed
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import TableFile
from graphfeed.tables.reporting import first_few, warn
from graphfeed.tables.rows import Rows

_FEW_CLASSES = 1000  # more are names, among which such pairs are usual
_BYTES_A_NODE = 24  # what an import holds for it at the least

Part = Literal["node", "edge", "graph"]
#: A feature's part, type and name. Graphs have the type "".
Key = tuple[Part, AnyType, str]


class Column(NamedTuple):
    """A feature as it was read, with its rows in the file's order."""

    rows: Rows
    path: str
    options: Options
    #: Whose each row is. Without, its position tells.
    ids: OriginalIds | None = None
    #: Its first row is 0, 1, 2 and so on, which is also how pandas names nameless columns.
    counts_up: bool = False


class Split(NamedTuple):
    name: str
    #: "pair" is for two rows of node numbers, with the `type` of an edge.
    part: Part | Literal["pair"]
    type: AnyType
    #: Ids, a mask, the two ends of pairs, or a share to draw at random.
    members: OriginalIds | Array | list[OriginalIds] | float
    path: str = ""
    #: These three go with pairs, as in `Seeds`.
    labels: Array | None = None
    negatives: Array | None = None
    indexes: Array | None = None


@dataclass
class Inputs:
    options: Options
    storage_options: StorageOptions | None
    progress: bool | None = None
    #: The options that single files have in place of the common ones, by the path that is shown.
    file_options: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    #: Whether a folder's manifest may name files outside of it.
    allow_outside: bool = False

    def __post_init__(self) -> None:
        self.edges: dict[EdgeType, tuple[OriginalIds, OriginalIds]] = {}
        self.columns: dict[Key, Column] = {}
        self.splits: list[Split] = []
        #: By node type: its table's ids, and whether a node may lack a row there.
        self.tables: dict[str, tuple[OriginalIds, bool]] = {}
        #: By node type: the ids that a format fixes.
        self.ranges: dict[str, range] = {}
        #: By node type: ids that a file counts among its nodes, with or without edges.
        self.declared: dict[str, list[OriginalIds]] = {}
        #: The relations whose files list one direction of edges that have both.
        self.symmetric: set[EdgeType] = set()
        #: Splits that a file holds, which count unless the user gives others.
        self.implied: list[Split] = []
        #: By path: how each text file starts.
        self._starts: dict[str, str] = {}
        #: For many small graphs, each one's number of nodes.
        self.graph_sizes: Array | None = None
        self._id_names: dict[str, list[str]] = {}
        self._unused, self._named = set(self.file_options), dict[str, bool]()
        self._common = CommonOptions()

    def find(self, url: Url, edges: bool = False) -> list[TableFile]:
        """One file, or the parts in a folder. Only `edges` take `names` from the common options."""
        try:
            files = find_files(url, self.storage_options)
        except FileNotFoundError:
            raise FileNotFoundError(f"there is no file {shown(url)!r}") from None
        common, found = self.options if edges else self.options.updated({"names": ()}), []
        for file in files:
            paths = sorted({shown(url), file.path} & self.file_options.keys())
            self._unused -= set(paths)
            own = {key: value for path in paths for key, value in self.file_options[path].items()}
            found.append(TableFile(file, common.updated(own), self._named, None, self._common, own))
        for file, options, *_ in found:
            self._starts[file.path] = first_text(file, options)
            if not self._starts[file.path].startswith("%"):  # parts are alike, but for banners
                break
        return found

    def start_of(self, found: TableFile) -> str:
        """The first lines of a text that `find` gave, where they may matter."""
        return self._starts.get(found.file.path, "")

    def fix_nodes(self, ntype: str, ids: range, path: str) -> None:
        """The type has these nodes and no others."""
        check_count(ids, path)
        self.ranges[ntype] = ids

    def declare_nodes(self, ntype: str, ids: range | OriginalIds, path: str) -> None:
        """The type has at least these nodes."""
        if isinstance(ids, range):
            check_count(ids, path)
            values = narrowed(np.arange(ids.start, ids.stop))
            ids = OriginalIds(values, Places.counted(len(ids), path, "node"))
        self.declared.setdefault(ntype, []).append(ids)

    def check_options_were_used(self) -> None:
        for name in sorted(self._unused):
            raise DatasetError(f"there are options for {name!r}, which is none of the inputs")
        for name in (name for name, found in self._named.items() if not found):
            raise DatasetError(f"no table has a column {name!r}, to drop or to read as text")

    def add(self, key: Key, column: Column) -> None:
        if key in self.columns:
            raise DatasetError(
                f"both {self.columns[key].path!r} and {column.path!r} give the {key[0]} feature "
                f"{key[2]!r}{of_type(key[1] or None)}. Rename one, or pass drop_columns=."
            )
        shape = column.rows.shape
        what = f"each row of the feature {key[2]!r} in {column.path!r}, of shape {shape},"
        refuse_beyond_memory(math.prod(shape[1:]) * column.rows.dtype.itemsize, what, DatasetError)
        classes = column.rows.classes or ()
        if len(classes) <= _FEW_CLASSES and len({str(c).lower() for c in classes}) < len(classes):
            which = f"some classes of {key[2]!r} in {column.path!r}"
            warn(f"{which} differ only in letter case, and are kept apart")
        self.columns[key] = column

    def add_edges(self, etype: EdgeType, src: OriginalIds, dst: OriginalIds) -> None:
        if etype in self.edges:
            raise DatasetError(f"the edges{of_type(etype)} are given twice")
        self.edges[etype] = src, dst

    def id_names(self, ntype: str) -> list[str]:
        """What a column of this type's ids may be called. Readers add the names that they meet."""
        return self._id_names.setdefault(ntype, [f"{ntype}_id", ntype])

    @property
    def ntypes(self) -> list[str]:
        ends = [ntype for etype in self.edges for ntype in etype[::2]]
        return list(dict.fromkeys([*self.ranges, *ends, *self.tables]))


def check_count(ids: range, path: str) -> None:
    count = ids.stop - ids.start  # len() fails past 64 bits
    refuse_beyond_memory(count * _BYTES_A_NODE, f"the {count:,} nodes of {path!r}", DatasetError)
    expect(count * _BYTES_A_NODE)


def report_left_out(path: str, noun: str, names: Collection[str], why: str = "") -> None:
    """Whatever a reader passes over, it names here."""
    if names:
        what = (
            f"{noun} {first_few(names)} is"
            if len(names) == 1
            else f"{noun}s {first_few(names)} are"
        )
        warn(f"{path!r}: the {what} left out{why}")


def shown(url: Url) -> str:
    return local_path(url) or redact(os.fspath(url))
