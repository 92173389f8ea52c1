"""Opening one array of a saved topology."""

import contextlib
import mmap
import os
import re
import tempfile
import weakref
from collections.abc import Mapping
from functools import partial
from typing import IO

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import CorruptStoreError
from graphfeed.io.artifact import TOPOLOGY
from graphfeed.io.document import reread
from graphfeed.io.folder import Folder
from graphfeed.io.malformed import MalformedError, bounded, expect
from graphfeed.io.mapped_file import MappedFile
from graphfeed.topology.digests import PART_BYTES, SUM_TYPE, name_of
from graphfeed.topology.stored_array import Origin, StoredArray

_ARRAY_NAME = re.compile(TOPOLOGY.places[""])
_DOWNLOAD_BYTES = 64 << 20
#: A shorter array is read whole, since a mapped one must be checked for each batch.
MAPPED_BYTES = 1 << 20


def open_array(
    folder: Folder, checksums: Mapping[str, str], name: str, length: int, *types: str
) -> StoredArray:
    """A remote one is checked as it arrives, when a garbled read can still be made again."""
    expect(_ARRAY_NAME.fullmatch(name), f"{name!r:.60} is not the name of an array")
    dtype = np.dtype(types[0] if len(types) == 1 else [("src", types[0]), ("id", types[1])])
    size, sums = bounded(length, 0, 1 << 62, "an array's length") * dtype.itemsize, None
    if name in checksums:
        sums = open_array(folder, {}, checksums[name], -(-size // PART_BYTES), SUM_TYPE.name)

    def read() -> StoredArray:
        found = folder.size(name)
        expect(found == size, f"it has {found:,} bytes, but was written with {size:,}")
        data, origin = _bytes_of(folder, name, size)
        expect(len(data) == size, "it was cut short")
        if sums is None or folder.remote:
            expect(name_of(data) == name, "it does not match its checksum")
            return StoredArray(data.view(dtype), origin, None)
        return StoredArray(data.view(dtype), origin, sums.unchecked)

    try:
        return reread(read)
    except (FileNotFoundError, MalformedError) as error:
        reason = error if isinstance(error, MalformedError) else "it is missing"
        raise CorruptStoreError(f"{name} in {folder.name!r} cannot be used: {reason}") from None


def _bytes_of(folder: Folder, name: str, size: int) -> tuple[Array, Origin]:
    origin = partial(Origin, name, folder.name)
    if size < MAPPED_BYTES:
        return folder.read(name, 0, size).copy(), origin()
    if not folder.remote:
        with open(path := folder.path_of(name), "rb", buffering=0) as stored:
            mapped = MappedFile(stored, path, CorruptStoreError)
            reopen = partial(_same_file, path, os.fstat(stored.fileno()))
        mapped.checksum = name.removesuffix(".array")
        return np.frombuffer(mapped, np.uint8), origin(reopen)
    # A temporary file has no name, so its space is freed however the process ends.
    with tempfile.TemporaryFile() as file:
        for start in range(0, size, _DOWNLOAD_BYTES):
            file.write(folder.read(name, start, min(size, start + _DOWNLOAD_BYTES)).data)
        expect(file.tell() == size, "it was cut short")
        file.flush()
        copy = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        weakref.finalize(copy, os.close, kept := os.dup(file.fileno()))
    return np.frombuffer(copy, np.uint8), origin(lambda: os.fdopen(os.dup(kept), "rb", 0))


def _same_file(path: str, mapped: os.stat_result) -> IO[bytes] | None:
    """None if the file that was mapped has been replaced or removed since."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        file = stack.enter_context(open(path, "rb", buffering=0))
        if os.path.samestat(os.fstat(file.fileno()), mapped):
            stack.pop_all()
            return file
    return None
