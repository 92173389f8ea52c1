"""A text file, compressed or not and in any encoding, as blocks of whole lines in UTF-8."""

import codecs
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import suppress

from graphfeed.errors import DatasetError, GraphfeedError
from graphfeed.io.input_file import HEAD_BYTES, InputFile
from graphfeed.tables.compression import check_is_text, unpacked

BLOCK_BYTES = 4 << 20
ROW_BYTES = 64 << 20
_DAMAGE = (EOFError, NotImplementedError, OSError, UnicodeError)
_DAMAGE_IN_PACKING = (lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
LINE_END = re.compile(rb"\r\n?|\n")


class _Pieces(io.RawIOBase):
    """A file read in long ranges, however little a decompressor asks for at a time."""

    def __init__(self, file: InputFile, at_hand: bytes = b"") -> None:
        self._pieces = (piece.data for piece in file.pieces(len(at_hand), file.size, False))
        self._rest, self.done = memoryview(at_hand), 0

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        rest = self._rest or next(self._pieces, memoryview(b""))
        data, self._rest = bytes(rest[:size]), rest[size:]
        self.done += len(data)
        return data


def first_bytes(file: InputFile) -> bytes:
    """The start of its content, or else of the file itself. Errors are left to the reader."""
    raw = _Pieces(file, file.head)
    with suppress(DatasetError, *_DAMAGE, *_DAMAGE_IN_PACKING), unpacked(file, raw) as stream:
        return stream.read(HEAD_BYTES)
    return file.head


def encoding_of(start: bytes, unmarked: str) -> str:
    return next((name for mark, name in _MARKS.items() if start.startswith(mark)), unmarked)


def pieces(file: InputFile, encoding: str) -> Generator[tuple[bytes, int], None, None]:
    """Each with how much of the file it took. Bytes that do not decode stay invalid."""
    raw, done = _Pieces(file), 0
    try:
        with unpacked(file, raw) as stream:
            check_is_text(data := stream.read(BLOCK_BYTES), file.path)
            encoding = encoding_of(data, encoding)
            decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
            while data:
                if codecs.lookup(encoding).name != "utf-8":
                    data = decoder.decode(data).encode(errors="surrogatepass")
                yield data, raw.done - done
                done, data = raw.done, stream.read(BLOCK_BYTES)
        yield decoder.decode(b"", True).encode(errors="surrogatepass"), 0
    except _DAMAGE + _DAMAGE_IN_PACKING as error:
        if isinstance(error, GraphfeedError) or getattr(error, "errno", None):
            raise
        raise DatasetError(f"{file.path!r} is damaged or cut short: {error}") from None
    file.check_unchanged()


def whole_text(file: InputFile, encoding: str = "utf-8") -> bytes:
    return b"".join(data for data, _ in pieces(file, encoding))


def blocks(file: InputFile, encoding: str) -> Iterator[tuple[bytes, int]]:
    rest, total = b"", 0
    for data, size in pieces(file, encoding):
        data, total = rest + data, total + size
        cut = 1 + max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1))
        rest = data[cut:]
        if len(rest) > ROW_BYTES:
            raise DatasetError(f"{file.path!r} has a line of more than {ROW_BYTES:,} bytes")
        if cut:
            yield data[:cut], total
            total = 0
    if rest:
        yield rest + b"\n", total


def check_text(data: bytes, line: int, path: str, encoding: str) -> None:
    """`data` starts at `line`."""
    try:
        at = data.find(0)
        if at < 0 and not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        at = error.start
    if at >= 0:
        line += len(LINE_END.findall(data, 0, at))
        guess = "latin-1" if data[at] else "utf-16-le"
        raise DatasetError(
            f"{path!r}, line {line}: this is not {encoding} text. If it is text, name its "
            f"encoding, as in encoding={guess!r}."
        )
