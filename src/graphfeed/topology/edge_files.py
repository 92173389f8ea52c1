"""Edges and edge data in .npy and Parquet files, read a piece at a time and never mapped."""

import contextlib
import math
import os
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array, StorageOptions
from graphfeed.errors import FeatureError, GraphError
from graphfeed.io.file_series import find_files, lacking_parts
from graphfeed.io.input_file import InputFile, stamp_of
from graphfeed.io.urls import Url
from graphfeed.tables import arrow_files
from graphfeed.tables.array_layouts import Layout, find_layout, kind_of
from graphfeed.tables.headings import find_ends, is_no_end
from graphfeed.tables.reporting import first_few


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def are_paths(given: object) -> bool:
    """Whether it is a path or a URL, or a list of them."""
    return is_path(given) or (
        isinstance(given, list | tuple) and bool(given) and all(map(is_path, given))
    )


@contextlib.contextmanager
def _as_graph_errors() -> Iterator[None]:
    try:
        yield
    except FeatureError as error:
        raise GraphError(str(error).replace("features", "edges")) from None


class Parts:
    """Files of one kind, whose rows follow each other."""

    def __init__(self, urls: Url | Sequence[Url], options: StorageOptions | None) -> None:
        with _as_graph_errors():
            listed = [urls] if isinstance(urls, str | os.PathLike) else urls
            self._files = files = [file for url in listed for file in find_files(url, options)]
            if lack := lacking_parts(files):
                raise GraphError(lack)
            self.path, kinds = files[0].path, [kind_of(file, raw=False) for file in files]
            for file, kind in zip(files, kinds, strict=True):
                if kind not in (".npy", "Parquet", "Arrow"):
                    raise GraphError(
                        f"{file.path!r} is not a .npy, Parquet or Arrow file. For text and other "
                        "formats, use gf.import_dataset."
                    )
                if kind != kinds[0]:
                    raise GraphError(f"{self.path!r} is {kinds[0]}, but {file.path!r} is {kind}")
            #: A table's columns, less a data frame's index. Arrays have none.
            self.names: list[str] = []
            self._layouts: list[Layout] = []
            if kinds[0] == ".npy":
                self._layouts = [
                    find_layout(file, None, None, None, True, dates=True) for file in files
                ]
            else:
                self._schema = arrow_files.read_schema(files[0])
                index = arrow_files.pandas_index(self._schema)[0]
                self.names = [name for name in self._schema.names if name not in index]
        self.is_table = not self._layouts

    @property
    def are_vectors(self) -> bool:
        return not self.is_table and all(len(each.shape) == 1 for each in self._layouts)

    def identity(self) -> object:
        """It changes whenever the files do. None if a server does not tell that."""
        if not all(file.stat.version for file in self._files):
            return None
        return [(file.path, file.stat, file.stamp) for file in self._files]

    def check_unchanged(self) -> None:
        for file in self._files:
            moved = not file.remote and stamp_of(file.path) != file.stamp
            if moved or file.folder.stat(file.name) != file.stat:
                raise GraphError(f"{file.path!r} has changed while it was read")

    def count(self, width: int) -> int | None:
        """The number of rows, if the files tell it. Arrays must have `width` numbers for each."""
        if not self.is_table:
            self._by_rows(width)
            return sum(math.prod(each.shape) for each in self._layouts) // width
        with _as_graph_errors():
            counts = [arrow_files.count_rows(file) for file in self._files]
        return None if None in counts else sum(filter(None, counts))

    def ends(self, taken: Sequence[str]) -> list[str]:
        """A table's columns of sources and destinations. Those in `taken` are edge data."""
        free = [name for name in self.names if name not in taken]
        for names in (free, self.names):
            if found := find_ends(names):
                return [names[at] for at in found]
        if len(free) != 2 or any(is_no_end(name.lower()) for name in free):
            raise GraphError(
                f"{self.path!r} needs columns named 'src' and 'dst', or only two columns beside "
                f"its edata, but has {first_few(self.names)}"
            )
        return free

    def column(self, name: str) -> str:
        """The column of a table that holds the edge data of this name, or else its only one."""
        if name not in self.names and len(self.names) != 1:
            raise GraphError(f"{self.path!r} has no column {name!r}, but {first_few(self.names)}")
        return name if name in self.names else self.names[0]

    def table_pieces(self, names: list[str]) -> Iterator[list[Array]]:
        """The first is empty, so that even a table without rows tells its types."""
        with _as_graph_errors():
            empty = (pa.array([], self._schema.field(name).type) for name in names)
            yield [_numbers(each, "", self.path) for each in empty]
            for file in self._files:
                for batch in arrow_files.stream_columns(file, list(dict.fromkeys(names))):
                    yield [_numbers(batch[name], name, file.path) for name in names]

    def array_pieces(self, width: int, rows: int) -> Iterator[list[Array]]:
        """`width` vectors, of at most `rows` numbers each."""
        with _as_graph_errors():
            ways = self._by_rows(width)
            for file, layout, by_rows in zip(self._files, self._layouts, ways, strict=True):
                count = math.prod(layout.shape) // width
                for start in range(0, max(1, count), rows):
                    size = min(rows, count - start)
                    if by_rows:
                        yield [
                            *_read(file, layout, start * width, size * width).reshape(-1, width).T
                        ]
                    else:
                        yield [_read(file, layout, k * count + start, size) for k in range(width)]

    def _by_rows(self, width: int) -> list[bool]:
        """For each array, whether an edge's numbers lie side by side in its file.

        One of shape `(2, 2)` lies as the other parts do, or else as `from_edges` takes it.
        """
        parts = list(zip(self._files, self._layouts, strict=True))
        known = [_has_row_per_edge(file, layout.shape, width) for file, layout in parts]
        others = set(known) - {None}
        if None in known and len(others) > 1:
            raise GraphError(
                f"{self._files[known.index(None)].path!r} has shape (2, 2), and the other parts "
                "have both (2, E) and (E, 2), so its edges may be its rows or its columns. Save "
                "all parts in one shape."
            )
        return [
            width == 1 or (True in others if own is None else own) != layout.column_major
            for own, layout in zip(known, self._layouts, strict=True)
        ]


def _has_row_per_edge(file: InputFile, shape: tuple[int, ...], width: int) -> bool | None:
    if width == 1 and shape[1:] in ((), (1,)):
        return True
    if width == 2 and len(shape) == 2 and 2 in shape:
        return None if shape == (2, 2) else shape[1] == 2
    wanted = (
        "edges need shape (2, E) or (E, 2)" if width == 2 else "a number for each edge is needed"
    )
    raise GraphError(f"{file.path!r} has shape {shape}, but {wanted}")


def _read(file: InputFile, layout: Layout, first: int, count: int) -> Array:
    start = layout.offset + first * layout.dtype.itemsize
    return file.read(start, start + count * layout.dtype.itemsize, True).view(layout.dtype)


def _numbers(column: pa.Array, name: str, path: str) -> Array:
    if column.null_count:
        raise GraphError(f"the column {name!r} of {path!r} has empty cells")
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return np.asarray(column.to_numpy(zero_copy_only=False))
