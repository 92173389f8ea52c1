"""Where computed rows go: to memory, to a temporary file, or to the file that the user names."""

import contextlib
import math
import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast
from urllib.parse import quote

import numpy as np
from numpy.typing import DTypeLike

from graphfeed._runtime.free_memory import available_memory
from graphfeed._util.aliases import Array, StorageOptions
from graphfeed._util.messages import listing, size_text
from graphfeed.errors import FeatureError, StoreExistsError
from graphfeed.features import row_file
from graphfeed.features.memory import ArrayStorage, mapped_path
from graphfeed.features.opening import open_features
from graphfeed.features.row_file import About
from graphfeed.features.storage import Backend, RowStorage
from graphfeed.graph.names import AnyType
from graphfeed.io.artifact import nearest_present
from graphfeed.io.folder import Draft, Folder
from graphfeed.io.input_file import InputFile, stamp_of
from graphfeed.io.remote import open_folder
from graphfeed.io.spool import Spool
from graphfeed.io.urls import Url, local_path


class Destination(NamedTuple):
    """A file that is still to be written."""

    folder: Folder
    #: Given the file's hash, its name in the folder.
    name: Callable[[str], str]
    #: Given that name, the finished file's storage.
    open: Callable[[str], RowStorage]


#: As users give it: a file; or for several types a folder, or a dict of files by type.
Out = Url | Mapping[str, Url] | None


def destination(
    out: object, storage_options: StorageOptions | None, inputs: Sequence[Backend] = ()
) -> Destination | None:
    """It refuses a place where something would be lost: one of the `inputs`, or a user's file."""
    if out is None or isinstance(out, Destination):
        return out
    if not isinstance(out, str | os.PathLike):
        raise TypeError(f"out must be the path or the URL of a file, but got {type(out).__name__}")
    url = local_path(out) or os.fspath(out)
    parent, name = posixpath.split(url)
    folder = open_folder(parent, storage_options)
    shown = folder.path_of(name)
    with contextlib.suppress(FileNotFoundError):
        if (stat := folder.stat(name)) is None:
            raise StoreExistsError(f"{shown!r} is a folder, but out must name a file")
        old = InputFile(folder, name, stat)
        read = [file for each in inputs for file in each.files]
        mapped = filter(None, (mapped_path(getattr(each, "array", None)) for each in inputs))
        stamps = [*(file.stamp for file in read), *map(stamp_of, mapped)]
        if any(file.path == old.path for file in read) or (old.stamp and old.stamp in stamps):
            raise StoreExistsError(f"{shown!r} holds the input itself. Choose another out=.")
        if old.size and not row_file.is_row_file(old):
            raise StoreExistsError(
                f"{shown!r} exists, and graphfeed did not write it. Remove it, or choose another "
                "out=."
            )
    return Destination(
        folder,
        lambda _: name,
        lambda _: cast(RowStorage, open_features(url, storage_options=storage_options)),
    )


def destinations(
    out: object,
    types: Iterable[AnyType],
    storage_options: StorageOptions | None,
    inputs: Iterable[Backend] = (),
) -> dict[AnyType, Destination | None]:
    """For several types. In a folder, each has the file `TYPE.gf`, with its name quoted."""
    types, inputs = list(types), list(inputs)
    if isinstance(out, str | os.PathLike):
        folder = local_path(out) or os.fspath(out)
        out = {each: posixpath.join(folder, _file_name(each)) for each in types}
    if not isinstance(out, Mapping):
        return dict.fromkeys(types, destination(out, storage_options))
    if missing := [each for each in types if each not in out]:
        raise FeatureError(f"out has no file for {listing(missing)}")
    found = {each: destination(out[each], storage_options, inputs) for each in types}
    paths = [os.fspath(out[t]).casefold() for t in types if isinstance(out[t], str | os.PathLike)]
    if len(set(paths)) < len(paths):
        raise FeatureError(
            "two types would share one file, at least where letter case does not count. Give out= "
            "as a dict with a file for each."
        )
    return found


def _file_name(type_: AnyType) -> str:
    parts = [type_] if isinstance(type_, str) else type_
    return "+".join(quote(part, safe="") for part in parts) + row_file.SUFFIX


class RowWriter:
    """It takes consecutive pieces of rows. `writing_rows` gives it."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype, self._done = shape, dtype, 0
        #: The whole result, if it stays in memory. Rows that are made in it are not copied.
        self.array: Array | None = None
        self._spool = Spool(memory=0)
        self._file: tuple[Destination, Draft] | None = None

    def add(self, rows: Array) -> None:
        """The next rows, which are cast to `dtype`. The caller may use their memory again."""
        start, self._done = self._done, self._done + len(rows)
        if rows.shape[1:] != self.shape[1:] or self._done > self.shape[0]:
            raise ValueError(f"rows of shape {rows.shape} do not fit into {self.shape} at {start}")
        if self.array is not None:
            self.array[start : self._done] = rows  # NumPy skips a copy onto itself
            return
        data = np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8).data
        (self._spool.add if self._file is None else self._file[1].write)(data)

    def finish(self, about: About | None = None) -> RowStorage:
        """The storage of all the rows. Only now does a file appear under its name."""
        if self._done != self.shape[0]:
            raise ValueError(f"only {self._done:,} of {self.shape[0]:,} rows were written")
        about = about or About()
        if self._file is None:
            array = self._spool.finish().view(self.dtype) if self.array is None else self.array
            return about.put_on(ArrayStorage(array.reshape(self.shape)))
        out, draft = self._file
        draft.write(row_file.trailer(self.shape, self.dtype, about, draft.hasher.hexdigest()))
        name = out.name(draft.hasher.hexdigest())
        out.folder.publish(draft, name)
        return out.open(name)


@contextlib.contextmanager
def writing_rows(
    shape: Iterable[int],
    dtype: DTypeLike,
    out: Destination | None,
    memory: int | None = None,
    coded: bool = False,
) -> Iterator[RowWriter]:
    """Without `out`, the rows stay in memory if they fit `memory`, by default half of what is free.

    Otherwise they go to a nameless temporary file. A failure inside leaves nothing behind.
    """
    writer = RowWriter(tuple(map(int, shape)), np.dtype(dtype))
    size = math.prod(writer.shape) * writer.dtype.itemsize
    if out is None and size <= (available_memory() // 2 if memory is None else memory):
        writer.array = np.empty(writer.shape, writer.dtype)
    elif out is None or out.folder.remote:
        _check_room(tempfile.gettempdir(), size)
    else:
        _check_room(nearest_present(out.folder), size)
    if out is None:
        yield writer
        return
    with contextlib.closing(out.folder.draft()) as draft:
        draft.write(row_file.header(writer.shape, writer.dtype, coded))
        writer._file = out, draft
        yield writer


def _check_room(directory: str, size: int) -> None:
    if size > (free := shutil.disk_usage(directory).free):
        raise FeatureError(
            f"the result takes {size_text(size)}, but {directory!r} has room for {size_text(free)}"
        )
