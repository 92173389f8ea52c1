"""How to read users' files, where those do not say."""

import codecs
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from graphfeed._util.arguments import name_list, one_of, whole_number
from graphfeed._util.messages import listing

COMMENT_MARKS = "#%"
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_LISTS = ("names", "columns", "text_columns", "drop_columns")


@dataclasses.dataclass(frozen=True)
class Options:
    """None leaves the choice to the file. `import_dataset` says what each means."""

    separator: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    comments: str | None = None
    quote: str = '"'
    names: Sequence[str] = ()
    src: str | None = None
    dst: str | None = None
    id_column: str | None = None
    columns: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    drop_columns: Sequence[str] = ()
    text_ids: bool | None = None
    fill: float | None = None
    row_order: str | None = None
    json_lists: str | None = None
    date_order: str | None = None

    def updated(self, given: Mapping[str, Any]) -> "Options":
        known = [field.name for field in dataclasses.fields(self)]
        if unknown := sorted(given.keys() - set(known)):
            raise TypeError(f"there is no option {listing(unknown)}; there are {listing(known)}")
        values = {name: value for name, value in given.items() if value is not None}
        for name in values.keys() & _LISTS:
            texts = name_list(values[name], name)
            values[name] = tuple(map(str.strip, texts[0].split(",") if len(texts) == 1 else texts))
        if "separator" in values:
            values["separator"] = _SEPARATORS.get(values["separator"], values["separator"])
        return dataclasses.replace(self, **values)

    @property
    def comment_marks(self) -> str:
        return COMMENT_MARKS if self.comments is None else self.comments

    def __post_init__(self) -> None:
        one_of(self.header, "header", (None, True, False))
        one_of(self.decimal, "decimal", (None, ".", ","))
        one_of(self.quote, "quote", ('"', "'", ""))
        one_of(self.row_order, "row_order", (None, "id", "table", "sorted"))
        one_of(self.json_lists, "json_lists", (None, "ids", "values"))
        one_of(self.date_order, "date_order", (None, "dmy", "mdy", "ymd"))
        if self.skip_lines is not None:
            whole_number(self.skip_lines, "skip_lines")
        if self.separator == "" or set(self.separator or "") & set('\r\n"'):
            raise ValueError(f"separator cannot be {self.separator!r}")
        if not (self.comments or "").isascii():
            raise ValueError(f"comments must be ASCII characters, but is {self.comments!r}")
        if not isinstance(self.fill, int | float | None):
            raise TypeError(f"fill must be one number, but is {self.fill!r}")
        if (self.src is None) != (self.dst is None):
            raise ValueError("src and dst name an edge list's two ends; give both or neither")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"there is no encoding {self.encoding!r}") from None
