"""The entries of a JSON object or array, one at a time, so that the file is never held whole."""

import codecs
import json
import re
from collections.abc import Iterator

from graphfeed.errors import DatasetError
from graphfeed.io.input_file import InputFile
from graphfeed.tables import decoding

_MARK = re.compile(r"[ \t\r\n]*([^ \t\r\n]?)[ \t\r\n]*")
#: A fault that is further from the end of what has been read is no effect of where that ends.
_LONGEST_TOKEN = 32
_decode = json.JSONDecoder().raw_decode


def json_entries(file: InputFile, encoding: str) -> Iterator[tuple[str | None, object]]:
    """Each key with its value. An array's keys are None. An object's may repeat."""
    text = _Text(file, encoding)
    closing = "}" if text.mark("{[") == "{" else "]"
    mark = text.mark(closing) if text.next_is(closing) else ","
    while mark == ",":
        key = text.key() if closing == "}" else None
        yield key, text.value()
        mark = text.mark("," + closing)
    if not text.next_is(""):
        raise text.error("more follows the end; for JSON Lines, save a table or one object")


class _Text:
    """A window on the file's text, which grows until it holds what is asked for."""

    def __init__(self, file: InputFile, encoding: str) -> None:
        self._path, self._encoding = file.path, encoding
        self._pieces = decoding.pieces(file, encoding)
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._text, self._at, self._line = "", 0, 1

    def _more(self) -> bool:
        """False at the end of the file."""
        if len(self._text) - self._at > decoding.ROW_BYTES:
            raise DatasetError(
                f"{self._path!r}, line {self._line_at(self._at)}: an entry has more than "
                f"{decoding.ROW_BYTES:,} characters, but each must be one node's features"
            )
        if (piece := next(self._pieces, None)) is None:
            return False
        new = self._decoder.decode(piece[0], final=not piece[0])
        if not new.isascii() or "\0" in new:
            data, line = new.encode(errors="surrogateescape"), self._line_at(len(self._text))
            decoding.check_text(data, line, self._path, self._encoding)
        self._line = self._line_at(self._at)
        self._text, self._at = self._text[self._at :] + new, 0
        return True

    def _line_at(self, at: int) -> int:
        return self._line + self._text.count("\n", 0, at)

    def _match(self) -> re.Match[str]:
        """The next mark, with all the space around it."""
        while True:
            found = _MARK.match(self._text, self._at)
            assert found is not None
            if found.end() < len(self._text) or not self._more():
                return found

    def next_is(self, mark: str) -> bool:
        return self._match()[1] == mark

    def mark(self, allowed: str) -> str:
        found = self._match()
        if not found[1] or found[1] not in allowed:
            raise self.error(f"expecting {' or '.join(map(repr, allowed))}", found.start(1))
        self._at = found.end()
        return found[1]

    def key(self) -> str:
        if not isinstance(key := self.value(), str):
            raise self.error("a key must be a text")
        self.mark(":")
        return key

    def value(self) -> object:
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near = len(self._text) - error.pos < _LONGEST_TOKEN
                if not ((near or error.msg.startswith("Unterminated")) and self._more()):
                    raise self.error(error.msg, error.pos) from None
            except RecursionError:
                raise self.error("it is nested too deeply") from None
            except ValueError:
                raise self.error("a number has too many digits") from None
            else:  # a number near the end may go on
                if len(self._text) - end >= _LONGEST_TOKEN or not self._more():
                    self._at = end
                    return value

    def error(self, problem: str, at: int | None = None) -> DatasetError:
        line = self._line_at(self._at if at is None else at)
        return DatasetError(f"{self._path!r}, line {line}: this is not JSON ({problem})")
