"""The file of rows that graphfeed computes. docs/store-format.md specifies it.

It is a .npy file with a sealed document after its array, so NumPy reads it unless it holds codes.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
import xxhash

from graphfeed._util.aliases import Array, DType, Fields, StorageOptions
from graphfeed._util.dtypes import DTYPES
from graphfeed.errors import FeatureError, StoreVersionError
from graphfeed.features.levels import Levels
from graphfeed.features.quantized import Coding, QuantizedStorage
from graphfeed.features.storage import RowStorage
from graphfeed.graph.lineage import Lineage
from graphfeed.graph.names import EdgeType, check_etype
from graphfeed.io.artifact import DATASET, STORE
from graphfeed.io.direct import PAGE
from graphfeed.io.document import DOCUMENT_BYTES, Kind, parsed, reread
from graphfeed.io.input_file import InputFile
from graphfeed.io.malformed import MalformedError, bounded, expect
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url
from graphfeed.tables.array_layouts import Layout

KIND = Kind("graphfeed-features", 1, "file of features")
#: Of the files that graphfeed names.
SUFFIX = ".gf"
_START = b"\x93NUMPY\x01\x00" + (PAGE - 10).to_bytes(2, "little")
_MARK = f" # {KIND.format}".encode()


class About(NamedTuple):
    """What is known of some rows beside their bytes. `RowStorage` explains the first three."""

    propagated: tuple[Lineage, ...] = ()
    slices: Mapping[tuple[EdgeType, ...], slice] | None = None
    id_fingerprint: str | None = None
    coding: Coding | None = None

    def put_on(self, stored: RowStorage, dtype: DType | None = None) -> RowStorage:
        """The storage that users get, from that of the rows as they are stored."""
        if (coding := self.coding) is not None:
            stored = QuantizedStorage(stored, coding, dtype)
        stored.propagated, stored.slices, stored.id_fingerprint = self[:3]
        return stored


def header(shape: tuple[int, ...], dtype: np.dtype, coded: bool) -> bytes:
    """It fills a page. Codes are records, so that no reader of .npy files takes them for values."""
    descr = [("codes", "|u1", shape[1:])] if coded else dtype.str
    fields = {"descr": descr, "fortran_order": False, "shape": shape[:1] if coded else shape}
    return (_START + repr(fields).encode() + _MARK).ljust(PAGE - 1) + b"\n"


def trailer(shape: tuple[int, ...], dtype: np.dtype, about: About, checksum: str) -> bytes:
    """`checksum` is that of the header and the rows."""
    fields: Fields = {
        "shape": shape,
        "dtype": dtype.name,
        "rows_checksum": checksum,
        "propagated": [each.to_json() for each in about.propagated],
        "slices": about.slices and [[path, s.start, s.stop] for path, s in about.slices.items()],
        "id_fingerprint": about.id_fingerprint,
    }
    if (coding := about.coding) is not None:
        fields["coding"] = {
            "bits": coding.levels.bits,
            "levels": coding.levels.numbers.tolist(),
            "arithmetic": coding.levels.numbers.dtype.name,
            "error": coding.missed.tolist(),
            "row": coding.row,
            "dtype": coding.dtype,
        }
    document = KIND.seal(fields)
    return document + len(document).to_bytes(8, "little")


def is_row_file(file: InputFile) -> bool:
    """Either sign will do, so that a damaged one does not pass for a plain .npy file."""
    comment = file.head[:PAGE].partition(b"}")[2].partition(b"\n")[0]
    marked = file.head.startswith(_START[:6]) and _MARK in comment
    return marked or (file.head.startswith(_START) and b"#" in comment)


class RowFile:
    """Its header and its document are checked when it is opened."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        try:
            self.layout, self.about, self._checksum = reread(self._read)
        except MalformedError as error:
            raise FeatureError(f"{file.path!r} is damaged or cut short: {error}") from None

    def check_rows(self, rows: Array | None = None) -> None:
        """Compare them with their checksum. They are read, unless they are given."""
        file, end = self._file, PAGE + self.layout.size

        def check() -> None:
            hasher = xxhash.xxh3_128(file.head[:PAGE])
            for piece in file.pieces(PAGE, end, False) if rows is None else [rows.reshape(-1)]:
                hasher.update(piece.data)
            expect(hasher.hexdigest() == self._checksum, "its rows do not match their checksum")

        try:
            reread(check) if file.remote and rows is None else check()
        except MalformedError as error:
            raise FeatureError(f"{file.path!r} is damaged: {error}") from None

    def _read(self) -> tuple[Layout, About, str]:
        file, end = self._file, self._file.size - 8
        expect(end > PAGE, "it ends in its header")
        size = int.from_bytes(file.read(end, end + 8, False).tobytes(), "little")
        expect(size <= min(DOCUMENT_BYTES, end - PAGE), "it does not end with its description")
        document = parsed(text := file.read(end - size, end, False).tobytes())
        layout, about, checksum = KIND.unseal(document, file.path, _parse)
        expect(KIND.seal(document) == text, "a number is not spelled as it was written")
        expect(PAGE + layout.size == end - size, "it is not of the size that it was written with")
        expected = header(layout.shape, layout.dtype, about.coding is not None)
        expect(file.head[:PAGE] == expected, "its header disagrees with its description")
        return layout, about, checksum


def row_files_at(url: Url, storage_options: StorageOptions | None) -> list[InputFile]:
    """The file at `url`; or in a folder that has no manifest, those for the types."""
    folder = open_folder(url, storage_options)
    try:
        names = [""] if folder.stat("") is not None else list(folder.sizes(""))
    except (FileNotFoundError, NotADirectoryError):
        return []
    if not {STORE.manifest, DATASET.manifest}.isdisjoint(names):
        return []
    stats = {name: folder.stat(name) for name in names if not name or name.endswith(SUFFIX)}
    return [InputFile(folder, name, stat) for name, stat in sorted(stats.items()) if stat]


def problem_of(file: InputFile) -> str | None:
    """What is wrong with it, after reading every byte."""
    if not is_row_file(file):
        return (
            f"{file.path!r} has a damaged header, or has no checksums because propagate, quantize "
            "or layerwise did not write it"
        )
    try:
        RowFile(file).check_rows()
    except (FeatureError, StoreVersionError) as error:
        return str(error)
    return None


def _parse(fields: Fields) -> tuple[Layout, About, str]:
    shape = tuple(bounded(size, 0, 1 << 62, "a size") for size in fields["shape"])
    dtype = np.dtype(fields["dtype"]).newbyteorder("<")
    layout = Layout(PAGE, shape, dtype, DTYPES[fields["dtype"]])
    slices = fields["slices"] and {
        tuple(check_etype(tuple(etype)) for etype in path): slice(start, stop)
        for path, start, stop in fields["slices"]
    }
    propagated = tuple(map(Lineage.from_json, fields["propagated"]))
    coding = _coding(fields["coding"], layout) if "coding" in fields else None
    about = About(propagated, slices, fields["id_fingerprint"], coding)
    return layout, about, fields["rows_checksum"]


def _coding(fields: Fields, codes: Layout) -> Coding:
    row = tuple(bounded(size, 1, 1 << 31, "a size") for size in fields["row"])
    expect(fields["bits"] in (4, 8) and fields["arithmetic"] in ("float32", "float64"), "bad codes")
    levels = Levels(fields["bits"], np.array(fields["levels"], fields["arithmetic"]))
    missed = np.array(fields["error"], np.float64)
    expect(
        (levels.numbers.shape, missed.shape, codes.shape[1:], codes.element)
        == ((6, math.prod(row)), (math.prod(row),), (levels.row_bytes,), torch.uint8),
        "its codes do not fit their levels",
    )
    return Coding(levels, missed, row, fields["dtype"])
