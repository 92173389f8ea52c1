"""Writing a dataset."""

import io
import json
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from graphfeed._runtime.progress_bar import progress_bar
from graphfeed._util.aliases import Array, Fields
from graphfeed._util.messages import size_text
from graphfeed.dataset.dataset_manifest import ARRAYS, RETIRED, sealed
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError
from graphfeed.graph import fingerprints
from graphfeed.importer.assembly import Contents
from graphfeed.importer.earlier_import import Gone, Retired
from graphfeed.io.artifact import DATASET, TOPOLOGY, Publication, absent_folders, publishing
from graphfeed.io.document import hash_of
from graphfeed.io.folder import Folder
from graphfeed.tables.rows import Rows, held
from graphfeed.topology import saved

_PIECE_BYTES = 16 << 20


def write(
    folder: Folder, contents: Contents, made: Fields, overwrite: bool, progress: bool | None
) -> None:
    """`made` records how it was imported. After a failure the folder is as it was."""
    absent = absent_folders(folder)
    size = sum(math.prod(rows.shape) * rows.dtype.itemsize for rows in contents.columns.values())
    if not folder.remote:
        free = shutil.disk_usage(os.path.dirname(absent[-1]) if absent else folder.name).free
        if size > free:
            key, rows = max(contents.columns.items(), key=lambda each: math.prod(each[1].shape))
            raise DatasetError(
                f"the features take {size_text(size)}, but {folder.name!r} has room for "
                f"{size_text(free)}. The largest is {key[2]!r}, of shape {rows.shape}."
            )
    with publishing(folder, DATASET, overwrite) as publication:
        with progress_bar("Writing", size, progress, in_bytes=True) as advance:
            fields = _Writer(publication, advance).write(contents, made)
        publication.finish(sealed(fields))


class _Writer:
    def __init__(self, publication: Publication, advance: Callable[[int], None]) -> None:
        self._publication, self._advance = publication, advance
        self._files: dict[str, int] = {}

    def write(self, contents: Contents, made: Fields) -> Fields:
        graph = contents.topology
        topology = f"topology-{hash_of(graph._layout())}"
        saved.add_arrays(self._publication, graph._parts(), graph.ndata, f"{topology}/")
        layout = TOPOLOGY.kind.seal(graph._layout())
        self._publication.add([layout], lambda _: f"{topology}/{TOPOLOGY.manifest}")
        features = [
            {"part": part, "type": type_, "name": name, **self._feature(rows)}
            for (part, type_, name), rows in contents.columns.items()
        ]
        splits = [
            {
                "name": split.name,
                "part": split.part,
                "type": split.type,
                "count": members.shape[-1],
                "file": self._array(members),
                "labels": self._array(split.labels),
            }
            | {
                key: self._array(array)
                for key, array in (("negatives", split.negatives), ("indexes", split.indexes))
                if array is not None
            }
            for split, members in contents.splits
        ]
        made = made | {
            "edge_types": [{"type": t, "count": graph.num_edges(t)} for t in graph.relations],
            "graphs": 1 if contents.graph_sizes is None else len(contents.graph_sizes),
            "id_fingerprints": fingerprints.to_json(graph.id_fingerprints),
        }
        ids = [
            {"type": ntype, **self._ids(each), **self._gone(contents.gone.get(ntype))}
            for ntype, each in contents.maps.items()
        ]
        retired = [self._retired(each) for each in contents.retired]
        return ({RETIRED: retired} if retired else {}) | {
            "topology": topology,
            "ids": ids,
            "features": features,
            "splits": splits,
            "graph_sizes": self._array(contents.graph_sizes),
            "files": self._files,
            "made": made,
        }

    def _feature(self, rows: Rows) -> Fields:
        classes, seen = json.dumps(rows.classes).encode(), [e.to_json() for e in rows.propagated]
        optional = {"propagated": seen, "role": rows.role, "dated": rows.dated}
        return {name: value for name, value in optional.items() if value} | {
            "file": self._file(_npy(rows, self._advance), "npy"),
            "shape": rows.shape,
            "dtype": rows.cast or rows.dtype.name,
            "classes": None if rows.classes is None else self._file([classes], "json"),
        }

    def _ids(self, ids: IdMap) -> Fields:
        if isinstance(ids.originals, range):
            return {"first": ids.originals.start, "count": len(ids)}
        fields: Fields = {"count": len(ids)} | ({} if ids._is_sorted() else {"unsorted": True})
        if ids.numeric:
            return fields | {"file": self._array(ids.originals)}
        sink, table = pa.BufferOutputStream(), pa.table({"id": ids.originals})
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write(table)
        return fields | {"file": self._file([sink.getvalue()], "arrow"), "huge": ids.huge}

    def _gone(self, gone: Gone | None) -> Fields:
        if gone is None or not len(gone.numbers):
            return {}
        files = {"gone": self._array(gone.numbers), "row_hashes": self._array(gone.row_hashes)}
        return {key: file for key, file in files.items() if file}

    def _retired(self, retired: Retired) -> Fields:
        if isinstance(retired.held, IdMap):
            return retired.fields | self._ids(retired.held)
        return retired.fields | {"classes": self._file([json.dumps(retired.held).encode()], "json")}

    def _array(self, array: Array | None) -> str | None:
        return None if array is None else self._file(_npy(held(array), lambda size: None), "npy")

    def _file(self, pieces: Iterable[bytes | memoryview], suffix: str) -> str:
        path = self._publication.add(pieces, f"{ARRAYS}/{{}}.{suffix}".format)
        name = path.removeprefix(f"{ARRAYS}/")
        self._files[name] = self._publication.files[path]
        return name


def _npy(rows: Rows, advance: Callable[[int], None]) -> Iterator[bytes | memoryview]:
    dtype, header = rows.dtype.newbyteorder("<"), io.BytesIO()
    shape, count = tuple(map(int, rows.shape)), rows.shape[0]
    fields = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    yield header.getvalue()
    step = max(1, _PIECE_BYTES // max(8, math.prod(shape[1:]) * dtype.itemsize))
    for start in range(0, count, step):
        piece = np.ascontiguousarray(rows.take(np.arange(start, min(count, start + step))), dtype)
        yield piece.reshape(-1).view(np.uint8).data
        advance(piece.nbytes)
