"""What a file of text is packed in, and what a file is that holds no text."""

import bz2
import contextlib
import gzip
import lzma
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

import pyarrow as pa

from graphfeed.errors import DatasetError
from graphfeed.io.input_file import InputFile
from graphfeed.tables.array_layouts import kind_of
from graphfeed.tables.reporting import first_few

_ZIP = b"PK\x03\x04"
_COMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ|\x5d\0\0..\0?.?\xff{8}": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda raw: pa.CompressedInputStream(raw, "zstd"),
    rb"\x04\x22\x4d\x18": lambda raw: pa.CompressedInputStream(raw, "lz4"),
}
_EXTRACT = "Extract it, and name the files in it"
_SHEET = "an Excel or OpenDocument spreadsheet. Save the sheet as CSV"
_NO_TEXT = {
    rb".{257}ustar(\0|  \0)": f"a tar archive. {_EXTRACT}",
    rb"7z\xbc\xaf\x27\x1c": f"a 7-Zip archive. {_EXTRACT}",
    rb"Rar!\x1a\x07": f"a RAR archive. {_EXTRACT}",
    rb"PK\x05\x06": "an empty zip archive",
    rb"\x1f\x9d": "packed by Unix's compress. Decompress it",
    rb"\xff\x06\0\0sNaPpY": "packed by Snappy. Decompress it",
    rb"\xd0\xcf\x11\xe0": _SHEET,
    rb"FEA1\0": "a Feather file of version 1. Save its table as Parquet",
    rb"\x93NUMPY": "a NumPy array, where text is needed. If it is compressed, decompress it",
    rb"PAR1\x15": "a Parquet file, where text is needed. If it is compressed, decompress it",
    rb"ARROW1\0": "an Arrow file, where text is needed. If it is compressed, decompress it",
    b"|".join([_ZIP, *_COMPRESSORS]): "packed twice. Unpack it once",
}


def content_kind(file: InputFile) -> str:
    """As `kind_of`, but a zip archive without arrays is "raw", like other compressed text."""
    kind = kind_of(file, raw=False)
    if kind == ".npz" and b".npy" not in file.head[:1024]:
        with contextlib.suppress(zipfile.BadZipFile), file.open(False) as stream:
            names = zipfile.ZipFile(stream).namelist()
            return kind if any(name.endswith((".npy", "/data.pkl")) for name in names) else "raw"
    return kind


@contextlib.contextmanager
def unpacked(file: InputFile, raw: Any) -> Iterator[IO[bytes]]:
    """The content of `file`, whose own bytes `raw` reads."""
    if file.head.startswith(_ZIP):
        with file.open(False) as stream, zipfile.ZipFile(stream) as archive:
            yield archive.open(_only_member(archive, file.path))
    else:
        fits = (each for magic, each in _COMPRESSORS.items() if re.match(magic, file.head, re.S))
        yield next(fits, lambda same: same)(raw)


def _only_member(archive: zipfile.ZipFile, path: str) -> zipfile.ZipInfo:
    members = {
        each.filename: each
        for each in archive.infolist()
        if not each.is_dir() and not re.match(r"\._|\.DS_Store$", posixpath.basename(each.filename))
    }
    if members.keys() & {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}:
        raise DatasetError(f"{path!r} is {_SHEET}.")
    if len(members) != 1:
        raise DatasetError(f"{path!r} is a zip archive of {first_few(members)}. {_EXTRACT}.")
    (member,) = members.values()
    if member.flag_bits & 1:
        raise DatasetError(f"{path!r} is an encrypted zip archive. {_EXTRACT}.")
    return member


def check_is_text(start: bytes, path: str) -> None:
    """Name the format of a file whose content has this `start`, if it is a known binary one."""
    for magic, what in _NO_TEXT.items():
        if re.match(magic, start, re.S):
            raise DatasetError(f"{path!r} is {what}.")
