"""Whether the output's disk has room for an import, and where its scratch files go."""

import contextlib
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping

from graphfeed._util.messages import size_text
from graphfeed.errors import DatasetError
from graphfeed.importer.inputs import Inputs, Key
from graphfeed.importer.readers.archives import Archive
from graphfeed.io.artifact import nearest_present
from graphfeed.io.folder import Folder
from graphfeed.io.memory_budget import current_budget, within_memory
from graphfeed.io.workspace import remove_abandoned, telling_of_full_disk
from graphfeed.tables.array_layouts import kind_of
from graphfeed.tables.arrow_files import count_rows
from graphfeed.tables.reading import TableFile
from graphfeed.tables.rows import Rows

#: The least that an edge takes in a topology, and as the numbers of its two ends.
_EDGE_BYTES = 8


@contextlib.contextmanager
def bounded(memory: int | str | None, out: Folder) -> Iterator[None]:
    """Scratch files go to the output's disk: the temporary folder may be small, or in memory."""
    folder = None if out.remote else nearest_present(out)
    if not (folder and os.path.isdir(folder) and os.access(folder, os.W_OK)):
        folder = tempfile.gettempdir()
    for each in {folder} if out.remote else {folder, os.path.dirname(out.name)}:
        remove_abandoned(each, out.name)
    with telling_of_full_disk(out.name), within_memory(memory, folder, out.name):
        yield


def _free(out: Folder) -> float:
    return math.inf if out.remote else shutil.disk_usage(nearest_present(out)).free


def _least_edges(inputs: Inputs, source: TableFile) -> int:
    """As far as a local file's start or its footer tells."""
    file, start = source.file, inputs.start_of(source)
    if file.remote:
        return 0
    if not start and kind_of(file, raw=False) == "Parquet":
        return count_rows(file) or 0
    if file.head.startswith(b"\x93NUMPY"):
        return min(max(Archive(file).shapes.get("", ()), default=0), file.size)
    return file.size * start.count("\n") // (2 * len(start)) if start else 0  # ids may grow longer


def check_room_for_edges(out: Folder, inputs: Inputs, files: Iterable[TableFile]) -> None:
    """Before they are read."""
    count, budget = sum(_least_edges(inputs, each) for each in files), current_budget()
    size = count * _EDGE_BYTES
    scratch = 2 * size if budget and size > budget.size else 0
    if size + scratch > (free := _free(out)):
        share = f", of which {size_text(scratch)} are scratch files that a larger memory= saves"
        raise DatasetError(
            f"{count:,} edges need at least {size_text(size + scratch)} of disk"
            f"{share * bool(scratch)}, but {out.name!r} has room for {size_text(free)}"
        )


def bytes_of(rows: Rows) -> int:
    return math.prod(rows.shape) * rows.dtype.itemsize


def check_room(out: Folder, columns: Mapping[Key, Rows], others: int) -> None:
    """`others` are the bytes of the topology, the ids and the splits."""
    size, free = sum(map(bytes_of, columns.values())), _free(out)
    room = f"but {out.name!r} has room for {size_text(free)}"
    if size > free:
        key, rows = max(columns.items(), key=lambda each: math.prod(each[1].shape))
        raise DatasetError(
            f"the features take {size_text(size)}, {room}. The largest is {key[2]!r}, of shape "
            f"{rows.shape}."
        )
    if size + others > free:
        raise DatasetError(f"the dataset takes {size_text(size + others)}, {room}")
