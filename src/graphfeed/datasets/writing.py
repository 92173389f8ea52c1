"""Writing a dataset. As with a store, files are named by content and the manifest comes last."""

import contextlib
import io
import json
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from graphfeed.core.errors import DatasetError, StoreExistsError
from graphfeed.core.ids import Array
from graphfeed.core.progress_bar import progress_bar
from graphfeed.core.units import size_text
from graphfeed.datasets.id_map import IdMap
from graphfeed.datasets.joining import Contents
from graphfeed.datasets.manifest import ARRAYS, FILE_NAME, KIND, MANIFEST, TOPOLOGY_NAME
from graphfeed.datasets.rows import Rows, held
from graphfeed.io.folder import TEMPORARY, Folder
from graphfeed.sampling import saved
from graphfeed.store.document import read_document
from graphfeed.store.limits import MalformedError
from graphfeed.store.shard import SHARD_NAME, SHARDS

_PIECE_BYTES = 16 << 20


def check_writable(folder: Folder, overwrite: bool) -> None:
    if any(map(SHARD_NAME.fullmatch, folder.sizes(SHARDS))):
        raise StoreExistsError(f"{folder.name!r} holds a sample store. Choose another folder.")
    try:
        ours = KIND.matches(read_document(folder, MANIFEST))
    except FileNotFoundError:
        return
    except NotADirectoryError:
        raise StoreExistsError(f"{folder.name!r} is a file, but a dataset is a folder") from None
    except MalformedError:
        ours = any(map(TOPOLOGY_NAME.fullmatch, folder.entries("")))
    if not ours:
        raise StoreExistsError(
            f"{folder.name!r} holds a {MANIFEST} that is not graphfeed's. Choose another folder."
        )
    if not overwrite:
        raise StoreExistsError(
            f"there is already a dataset in {folder.name!r}. Pass overwrite=True to replace it."
        )


def _ours(folder: Folder) -> set[str]:
    """All that an import may have left here, but the manifest."""
    names = {f"{ARRAYS}/{name}" for name in folder.sizes(ARRAYS) if FILE_NAME.fullmatch(name)}
    for name in folder.entries(""):
        if TOPOLOGY_NAME.fullmatch(name):
            names |= {f"{name}/{each}" for each in folder.sizes(name)}
        elif name.startswith(TEMPORARY):
            names.add(name)
    return names


def _remove(folder: Folder, names: Iterable[str]) -> None:
    for name in names:
        folder.remove(name)
    for name in [ARRAYS, *filter(TOPOLOGY_NAME.fullmatch, folder.entries(""))]:
        folder.prune(name)


def _absent_folders(folder: Folder) -> list[str]:
    absent, path = [], folder.name
    while not folder.remote and not os.path.lexists(path):
        absent.append(path)
        path = os.path.dirname(path)
    return absent


def _is_manifest(folder: Folder, sealed: bytes | None) -> bool:
    if sealed is None or folder.sizes("").get(MANIFEST) != len(sealed):
        return False
    return folder.read(MANIFEST, 0, len(sealed)).tobytes() == sealed


def write(
    folder: Folder, contents: Contents, made: dict[str, Any], overwrite: bool, progress: bool | None
) -> None:
    """After a failure the folder is as it was."""
    before, absent = _ours(folder), _absent_folders(folder)
    size = sum(math.prod(rows.shape) * rows.dtype.itemsize for rows in contents.columns.values())
    if not folder.remote:
        free = shutil.disk_usage(os.path.dirname(absent[-1]) if absent else folder.name).free
        if size > free:
            raise DatasetError(
                f"the features take {size_text(size)}, but {folder.name!r} has room for "
                f"{size_text(free)}"
            )
    sealed = None
    try:
        with progress_bar("Writing", size, progress, in_bytes=True) as advance:
            fields = _Writer(folder, advance).write(contents)
        check_writable(folder, overwrite)
        folder.write(MANIFEST, sealed := KIND.seal(fields | {"made": made}))
    except BaseException:
        with contextlib.suppress(OSError):
            if not _is_manifest(folder, sealed):  # a failure may be only that of the reply
                _remove(folder, _ours(folder) - before)
                for path in absent:
                    os.rmdir(path)
        raise
    used = (*(f"{ARRAYS}/{name}" for name in fields["files"]), f"{fields['topology']}/")
    _remove(folder, [name for name in before if not name.startswith(used)])


class _Writer:
    def __init__(self, folder: Folder, advance: Callable[[int], None]) -> None:
        self._folder, self._advance = folder, advance
        self._files: dict[str, int] = {}

    def write(self, contents: Contents) -> dict[str, Any]:
        graph = contents.topology
        topology = f"topology-{graph.fingerprint}"
        saved.save(self._folder.child(topology), graph._parts(), graph._layout(), overwrite=True)
        features = [
            {"part": part, "type": type_, "name": name, **self._feature(rows)}
            for (part, type_, name), rows in contents.columns.items()
        ]
        splits = [
            {
                "name": split.name,
                "part": split.part,
                "type": split.type,
                "count": split.members.shape[-1],
                "file": self._array(split.members),
                "labels": self._array(split.labels),
            }
            for split in contents.splits
        ]
        return {
            "topology": topology,
            "ids": [{"type": ntype, **self._ids(ids)} for ntype, ids in contents.maps.items()],
            "features": features,
            "splits": splits,
            "graph_sizes": self._array(contents.graph_sizes),
            "files": self._files,
        }

    def _feature(self, rows: Rows) -> dict[str, Any]:
        classes = rows.classes
        return {
            "file": self._file(_npy(rows, self._advance), "npy"),
            "shape": rows.shape,
            "dtype": rows.cast or rows.dtype.name,
            "classes": None
            if classes is None
            else self._file([json.dumps(classes).encode()], "json"),
        }

    def _ids(self, ids: IdMap) -> dict[str, Any]:
        if isinstance(ids.originals, range):
            return {"first": ids.originals.start, "count": len(ids)}
        if ids.numeric:
            return {"file": self._array(ids.originals), "count": len(ids)}
        sink, table = pa.BufferOutputStream(), pa.table({"id": ids.originals})
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write(table)
        return {"file": self._file([sink.getvalue()], "arrow"), "count": len(ids), "huge": ids.huge}

    def _array(self, array: Array | None) -> str | None:
        return None if array is None else self._file(_npy(held(array), lambda size: None), "npy")

    def _file(self, pieces: Iterable[Any], suffix: str) -> str:
        draft, hasher, size = self._folder.draft(), xxhash.xxh3_128(), 0
        try:
            for piece in pieces:
                hasher.update(piece)
                draft.write(piece)
                size += len(piece)
            name = f"{hasher.hexdigest()}.{suffix}"
            self._folder.publish(draft, f"{ARRAYS}/{name}")
        finally:
            draft.discard()
        self._files[name] = size
        return name


def _npy(rows: Rows, advance: Callable[[int], None]) -> Iterator[Any]:
    dtype, header = rows.dtype.newbyteorder("<"), io.BytesIO()
    shape = tuple(map(int, rows.shape))
    fields = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    yield header.getvalue()
    step = max(1, _PIECE_BYTES // max(8, math.prod(shape[1:]) * dtype.itemsize))
    for start in range(0, shape[0], step):
        piece = np.ascontiguousarray(
            rows.take(np.arange(start, min(shape[0], start + step))), dtype
        )
        yield piece.reshape(-1).view(np.uint8).data
        advance(piece.nbytes)
