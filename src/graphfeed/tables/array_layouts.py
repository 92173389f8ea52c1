"""Where in a file its array lies. What a file is, its first bytes tell, and never its name."""

import json
import math
import mmap
import re
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterable
from typing import IO, Literal, NamedTuple, cast

import numpy as np
import torch

from graphfeed._util.aliases import Array, DType
from graphfeed._util.arguments import whole_number
from graphfeed._util.dtypes import torch_dtype
from graphfeed._util.messages import listing
from graphfeed.errors import FeatureError
from graphfeed.io.input_file import PIECE_BYTES, InputFile
from graphfeed.io.spool import Spool

HEADER_BYTES = 100 << 20
_MAGIC = {b"\x93NUMPY": ".npy", b"PK\x03\x04": ".npz", b"PAR1": "Parquet", b"ARROW1": "Arrow"}
_TEXT = re.compile(rb"[^\0-\x08\x0e-\x1f\r\n]*[\r\n][^\0-\x08\x0e-\x1f]*")
_SAFETENSORS = {"BOOL": "bool", "BF16": "bfloat16", "C64": "complex64", "F8_E4M3": "float8_e4m3fn"}
_SAFETENSORS |= {"F8_E5M2": "float8_e5m2"} | {
    f"{letter}{bits}": f"{kind}{bits}"
    for letter, kind in (("F", "float"), ("I", "int"), ("U", "uint"))
    for bits in (8, 16, 32, 64)
}

#: As users give it, where a first size of -1 leaves the number of rows to the file.
Shape = Iterable[int] | int


class Layout(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    #: How NumPy reads it. A type that NumPy lacks is read as integers of the same size.
    dtype: np.dtype
    element: torch.dtype
    column_major: bool = False
    #: The bytes that `offset` counts in, if they had to be taken out of the file.
    unpacked: Array | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def over(self, data: Array | bytes | mmap.mmap, offset: int = 0) -> Array:
        order: Literal["F", "C"] = "F" if self.column_major else "C"
        return np.ndarray(self.shape, self.dtype, data, offset, order=order)


def kind_of(file: InputFile, raw: bool) -> str:
    """`raw` says that the user expects bare numbers, which may begin as an Arrow stream does."""
    head = file.head
    for magic, kind in _MAGIC.items():
        if head.startswith(magic) and not _TEXT.fullmatch(head):  # PAR1 is also a gene
            return kind
    if re.match(rb'\{\s*"', head[8:]) and int.from_bytes(head[:8], "little") <= file.size - 8:
        return "safetensors"
    return "Arrow" if head.startswith(b"\xff" * 4) and not raw else "raw"


def find_layout(
    file: InputFile,
    key: str | None,
    source_dtype: DType | None,
    shape: Shape | None,
    verify: bool,
    dates: bool = False,
) -> Layout:
    """For a raw file, the first size in `shape` is ignored: it counts the rows of all the parts."""
    kind, path = kind_of(file, source_dtype is not None), file.path
    if key is not None and kind not in (".npz", "safetensors"):
        raise FeatureError(
            f"key= picks an array in a .npz or safetensors file, but {path!r} is not"
        )
    if kind == "raw":
        return _raw(file, source_dtype, shape)
    if kind in ("Parquet", "Arrow"):
        raise FeatureError(f"{path!r} is a table in {kind}'s format, among files that are arrays")
    with file.open(verify) as stream:
        if kind == ".npy":
            layout = _npy(stream, path, dates)
        else:
            layout = (_npz if kind == ".npz" else _safetensors)(stream, file, key)
    if not layout.shape or min(layout.shape) < 0:
        raise FeatureError(f"{path!r} has shape {layout.shape}, but features need one row per id")
    size = file.size if layout.unpacked is None else len(layout.unpacked)
    if size < layout.offset + layout.size:
        raise FeatureError(
            f"{path!r} is truncated: an array of shape {layout.shape} needs "
            f"{layout.offset + layout.size:,} bytes, but the file has {size:,}"
        )
    same_dtype = source_dtype is None or torch_dtype(source_dtype) == layout.element
    if not same_dtype or (shape is not None and given_shape(shape, 0)[1:] != layout.shape[1:]):
        raise FeatureError(
            f"{path!r} is a {kind} file of {layout.dtype} with shape {layout.shape}, which "
            f"contradicts source_dtype={source_dtype!r}, shape={shape!r}. Leave those two out."
        )
    return layout


def given_shape(given: Shape, rows: int) -> tuple[int, ...]:
    """A shape as the user gave it, with `rows` for a first size of -1."""
    sizes = list(given) if isinstance(given, Iterable) else [given]
    if not sizes:
        raise FeatureError("shape needs at least one size, the number of rows")
    return tuple(
        rows if axis == 0 and size == -1 else whole_number(size, "each size in shape")
        for axis, size in enumerate(sizes)
    )


def element_types(source_dtype: DType) -> tuple[np.dtype, torch.dtype]:
    element = torch_dtype(source_dtype)
    if element is None:
        raise FeatureError(f"source_dtype={source_dtype!r} is not a type that PyTorch has")
    try:
        dtype = np.dtype(cast(str, source_dtype))  # it refuses PyTorch's, and names that it lacks
    except TypeError:
        dtype = np.dtype(f"V{element.itemsize}")
    if dtype.kind == "V":
        dtype = np.dtype("c16" if element.itemsize == 16 else f"i{element.itemsize}")
    return dtype, element


def _raw(file: InputFile, source_dtype: DType | None, shape: Shape | None) -> Layout:
    if source_dtype is None or shape is None:
        raise FeatureError(
            f"{file.path!r} has no .npy header, and is not .npz, safetensors, Parquet or Arrow. "
            "If it is a raw array, give source_dtype= and shape=."
        )
    dtype, element = element_types(source_dtype)
    rows, *row_shape = given_shape(shape, 0)
    row_bytes = math.prod(row_shape) * dtype.itemsize
    layout = Layout(0, (file.size // row_bytes if row_bytes else rows, *row_shape), dtype, element)
    if layout.size != file.size:
        raise FeatureError(
            f"{file.path!r} has {file.size:,} bytes, but a raw array of {element} with shape "
            f"{layout.shape} has {layout.size:,}"
        )
    return layout


def _npy(stream: IO[bytes], path: str, dates: bool = False) -> Layout:
    try:
        first = np.lib.format.read_magic(stream) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, column_major, dtype = read(stream)
    except OSError:
        raise
    except Exception as error:  # NumPy's parser lets several kinds through
        raise FeatureError(f"{path!r} has a damaged .npy header: {str(error)!r}") from None
    element = torch.int64 if dates and dtype.kind == "M" else torch_dtype(dtype)
    if element is None:
        raise FeatureError(f"{path!r} holds {dtype}, but features must be numbers or booleans")
    return Layout(stream.tell(), shape, dtype, element, column_major)


def is_sparse(names: Collection[str]) -> bool:
    """Whether the arrays of a .npz file are those of a matrix that SciPy saved."""
    return {"format", "data", "shape"} <= set(names)


def npz_names(file: InputFile) -> list[str] | None:
    """The names of the arrays in a .npz file, or None if it is not a sound one."""
    with file.open(False) as stream:
        names = zipfile.ZipFile(stream).namelist() if zipfile.is_zipfile(stream) else None
    return names and [name.removesuffix(".npy") for name in names]


def array_names(file: InputFile) -> list[str]:
    """Those in a .npz or safetensors file. There are none in a damaged one, or in any other."""
    if kind_of(file, raw=False) != "safetensors":
        return (file.head.startswith(b"PK") and npz_names(file)) or []
    size = min(int.from_bytes(file.head[:8], "little"), HEADER_BYTES)
    try:
        header = json.loads(file.read(8, 8 + size, True).tobytes())
    except (RecursionError, ValueError):
        return []
    return [name for name in header if name != "__metadata__"]


def _pick(names: Collection[str], key: str | None, path: str) -> str:
    if key is None and len(names) == 1:
        return next(iter(names))
    if key not in names:
        problem = "say which with key=" if key is None else f"none is {key!r}"
        raise FeatureError(f"{path!r} holds the arrays {listing(names)}; {problem}")
    return str(key)


def _npz(stream: IO[bytes], file: InputFile, key: str | None) -> Layout:
    try:
        with zipfile.ZipFile(stream) as archive:
            names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
            if not names:
                raise FeatureError(
                    f"{file.path!r} is a zip archive without arrays. If torch.save wrote it, it "
                    "is a pickle: load it yourself, and attach the tensor."
                )
            if is_sparse(names):
                raise FeatureError(f"{file.path!r} is a sparse matrix; save its toarray() instead")
            member = archive.getinfo(f"{_pick(names, key, file.path)}.npy")
            with archive.open(member) as inner:
                layout = _npy(inner, file.path)
                if member.file_size != layout.offset + layout.size:
                    raise zipfile.BadZipFile("an array is not of the size that its header gives")
                if member.compress_type != zipfile.ZIP_STORED:
                    spool = Spool()
                    while piece := inner.read(PIECE_BYTES):
                        spool.add(piece)
                    return layout._replace(offset=0, unpacked=spool.finish())
        stream.seek(member.header_offset + 26)
        start = member.header_offset + 30 + sum(struct.unpack("<HH", stream.read(4)))
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise FeatureError(f"{file.path!r} is a damaged .npz file: {error}") from None
    return layout._replace(offset=start + layout.offset)


def _safetensors(stream: IO[bytes], file: InputFile, key: str | None) -> Layout:
    """Its own library reads only local files, and does not tell where a tensor lies."""
    size = int.from_bytes(stream.read(8), "little")
    try:
        if size > HEADER_BYTES:
            raise ValueError(f"it is longer than {HEADER_BYTES:,} bytes")
        header = json.loads(stream.read(size))
        header.pop("__metadata__", None)
        entry = header[_pick(header, key, file.path)]
        start, end = (whole_number(each, "an offset") for each in entry["data_offsets"])
        shape = tuple(whole_number(each, "a size") for each in entry["shape"])
        layout = Layout(8 + size + start, shape, *element_types(_SAFETENSORS[entry["dtype"]]))
        if layout.size != end - start:
            raise ValueError("a tensor's shape disagrees with its offsets")
    except FeatureError:
        raise
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise FeatureError(f"{file.path!r} has a damaged safetensors header: {error!r}") from None
    return layout
