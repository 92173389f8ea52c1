"""Matrix Market files, which SciPy reads once their header is in order."""

import io
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from graphfeed.errors import DatasetError
from graphfeed.importer.inputs import Inputs
from graphfeed.importer.readers.edge_file import EdgeFile, listed
from graphfeed.importer.readers.sparse_matrices import sparse_rows
from graphfeed.io.urls import Url
from graphfeed.tables import decoding
from graphfeed.tables.reading import TableFile
from graphfeed.tables.reporting import excerpt, warn
from graphfeed.tables.rows import Rows, held

_BANNER = re.compile(r"\s*%%?[ \t]*MatrixMarket\b", re.I)
_SIZE = re.compile(rb"[%\s]*(\d{1,30})\s+(\d{1,30})(?:\s+(\d{1,30}))?\s*")
_VALUES = {"pattern": 0, "integer": 1, "unsigned-integer": 1, "real": 1, "double": 1, "complex": 2}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")
_WHOLE, _REAL = b"0123456789+- \t\n", b".eEinfatyINFATY"
_ROOM = 200  # for the banner and the sizes
_EXACT_IN_FLOAT32 = 1 << 24


class _Header(NamedTuple):
    form: str
    field: str
    symmetry: str
    #: The numbers of the comments and of the first other line, where those could be the sizes.
    commented: list[tuple[int, ...]]
    first: tuple[int, ...] | None
    #: How many lines come before that first one.
    lines: int

    @property
    def width(self) -> int:
        return 2 * (self.form == "coordinate") + _VALUES[self.field]


class _UnfitError(DatasetError):
    """The file is not what its header says, but may serve as a table after `skip` lines."""

    skip = 0


def is_matrix_market(start: str) -> bool:
    return bool(_BANNER.match(start))


def find_tables(inputs: Inputs, url: Url) -> list[TableFile]:
    """The files of a node table or a split, where a matrix's entries would pass for rows."""
    files = inputs.find(url)
    if is_matrix_market(inputs.start_of(files[0])) and files[0].options.skip_lines is None:
        raise DatasetError(
            f"{files[0].file.path!r} is a Matrix Market file, which can be the edges or one of "
            "features=. To read its entries as a table, pass skip_lines=."
        )
    return files


def market_edges(source: TableFile) -> EdgeFile:
    """The ids count from 1, as in the file, and the columns have no names."""
    header = _header(source)
    symmetric = (header.form, header.symmetry) == ("coordinate", "symmetric")
    try:
        matrix = _read(source, header, as_listed=symmetric)
    except _UnfitError as error:
        if header.form != "coordinate":
            raise
        warn(f"{error} It is read as a plain edge list; skip_lines={error.skip} says so.")
        options = source.options.updated({"skip_lines": error.skip})
        return EdgeFile(source._replace(options=options), symmetric=symmetric)
    if isinstance(matrix, np.ndarray):
        from scipy.sparse import coo_matrix

        matrix = coo_matrix(matrix)
    values = [matrix.data.real, matrix.data.imag] if header.field == "complex" else [matrix.data]
    columns = [matrix.row + 1, matrix.col + 1, *values[: _VALUES[header.field]]]
    rows, width = (range(1, count + 1) for count in matrix.shape)
    return EdgeFile(listed(source, [], columns), (rows, width), symmetric)


def market_rows(source: TableFile) -> Rows:
    """As from other text, a matrix is of float32 unless that would round whole numbers."""
    matrix = _read(source, _header(source))
    dense = isinstance(matrix, np.ndarray)
    if dense and matrix.shape[1] == 1:
        return held(matrix[:, 0])
    values = matrix if dense else matrix.data
    kind = values.dtype.kind
    if kind == "f" or (kind != "c" and np.abs(values).max(initial=0) <= _EXACT_IN_FLOAT32):
        values = values.astype(np.float32)
    if dense:
        return held(values)
    matrix.data = values
    return sparse_rows(matrix, source.file.path)


def _header(source: TableFile) -> _Header:
    path, lines = source.file.path, (line for data in _blocks(source) for line in io.BytesIO(data))
    number, banner = next((n, line) for n, line in enumerate(lines, 1) if line.strip())
    text = banner.decode(errors="replace").strip()
    words = _BANNER.sub("", text).lower().split()
    _, form, field, symmetry = (words + ["general"] * 4)[:4]
    known = form in ("coordinate", "array") and field in _VALUES and symmetry in _SYMMETRIES
    if not known or (form, field) == ("array", "pattern"):
        raise DatasetError(
            f"{path!r}: {excerpt(text)} is no Matrix Market banner that is known. To read the "
            "file as a table, pass skip_lines= with the number of lines above its entries."
        )
    commented, first = [], None
    for line in lines:
        found = _SIZE.fullmatch(line)
        sizes = tuple(int(each) for each in found.groups() if each) if found else ()
        sizes = sizes if len(sizes) == 2 + (form == "coordinate") else ()
        if line.strip() and not line.lstrip().startswith(b"%"):
            first = sizes or None
            break
        commented += [sizes] * bool(sizes)
        number += 1
    return _Header(form, field, symmetry, commented, first, number)


def _blocks(source: TableFile) -> Iterator[bytes]:
    for data, _ in decoding.blocks(source.file, source.options.encoding):
        yield decoding.LINE_END.sub(b"\n", data) if b"\r" in data else data


def _body(source: TableFile, skip: int) -> Iterator[bytes]:
    """What follows `skip` lines, without comments and plus signs, which SciPy does not take."""
    for data in _blocks(source):
        *skipped, data = data.split(b"\n", skip)
        skip -= len(skipped)
        data = re.sub(rb"%.*", b"", data) if b"%" in data else data
        yield data.replace(b"+", b"")


def _entries(header: _Header, sizes: tuple[int, ...]) -> int:
    if header.form == "coordinate":
        return sizes[2]
    skew = header.symmetry == "skew-symmetric"
    return (
        sizes[0] * sizes[1]
        if header.symmetry == "general"
        else sizes[0] * (sizes[0] + 1 - 2 * skew) // 2
    )


def _read(source: TableFile, header: _Header, as_listed: bool = False) -> Any:
    """SciPy passes over whatever follows a number, so the numbers are counted and checked here."""
    from scipy.io import mmread

    path, numbers, lines, stray = source.file.path, 0, 0, b""
    allowed = _WHOLE + _REAL * (header.field in ("real", "double", "complex"))
    with tempfile.TemporaryDirectory() as scratch:
        with open(tidied := os.path.join(scratch, "tidied.mtx"), "wb") as out:
            out.seek(start := _ROOM + 2 * header.lines)
            first_line = 0
            for data in _body(source, header.lines):
                first_line = first_line or data.find(b"\n") + 1
                stray = stray or data.translate(None, allowed)[:1]
                more = _count(data)
                numbers, lines = numbers + more[0], lines + more[1]
                out.write(data)
            sizes, own_line = _sizes(header, lines, path)
            skip = header.lines + own_line
            if stray:
                raise _unfit(path, f"its entries hold {stray.decode('latin-1')!r}", skip)
            if numbers - len(sizes) * own_line != (lines - own_line) * header.width:
                raise _unfit(path, f"not every entry has {header.width} numbers", skip)
            symmetry = "general" if as_listed else header.symmetry
            banner = f"%%MatrixMarket matrix {header.form} {header.field} {symmetry}\n"
            # The header takes as many lines as it did, so that SciPy's line numbers hold.
            top = banner + "%\n" * max(0, skip - 2) + " ".join(map(str, sizes))
            out.seek(0)
            out.write(top.encode().ljust(start + first_line * own_line - 1) + b"\n")
        try:
            return mmread(tidied)
        except (OverflowError, ValueError) as error:
            raise _unfit(path, f"SciPy says {str(error)!r} of the sizes {sizes}", skip) from None


def _count(data: bytes) -> tuple[int, int]:
    """The numbers in whole lines, and the lines that have any."""
    codes = np.frombuffer(data, np.uint8)
    solid, breaks = codes > ord(" "), codes == ord("\n")
    lines = int(np.count_nonzero(breaks[1:] & solid[:-1]))
    if lines < np.count_nonzero(breaks):  # some are blank, or end with a space
        lines = sum(1 for line in io.BytesIO(data) if line.strip())
    return int(np.count_nonzero(solid[:-1] > solid[1:])), lines


def _sizes(header: _Header, lines: int, path: str) -> tuple[tuple[int, ...], bool]:
    """Those that fit the `lines` which are no comments, and whether they are the first of them."""
    for sizes in header.commented:
        if _entries(header, sizes) == lines:
            return sizes, False
    claimed = header.first or next(iter(header.commented[::-1]), None)
    if claimed is None:
        raise _unfit(path, "it has no line with its size", header.lines)
    if header.symmetry != "general" and claimed[0] != claimed[1]:
        raise DatasetError(f"{path!r} is called {header.symmetry}, but has the size {claimed[:2]}")
    own_line = header.first is not None
    promised, found = _entries(header, claimed), lines - own_line
    if promised > found:
        raise DatasetError(
            f"{path!r} is cut short: its size line promises {promised:,} entries, but it has "
            f"{found:,}. To read those as a table, pass skip_lines={header.lines + own_line}."
        )
    if promised < found:
        problem = f"its size line promises {promised:,} entries, but it has {found:,}"
        raise _unfit(path, problem, header.lines + own_line)
    return claimed, own_line


def _unfit(path: str, problem: str, skip: int) -> _UnfitError:
    error = _UnfitError(f"{path!r} is not the Matrix Market file that its banner says: {problem}.")
    error.skip = skip
    return error
