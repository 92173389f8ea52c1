"""A column of users' node ids: whole numbers of any size, or texts. None is ever rounded."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed.io.memory_budget import kept
from graphfeed.tables.cells import plain, type_text
from graphfeed.tables.growing import Growing
from graphfeed.tables.places import Places
from graphfeed.tables.reporting import excerpt, note, warn
from graphfeed.tables.text_pieces import to_numbers, to_texts

WHOLE = r"^(0|-?[1-9][0-9]*)$"
_PADDED = r"^(0|\+)[0-9]+$"
_REAL = r"^-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?$"
_ROUNDED = r"^-?[0-9]\.[0-9]{1,5}E\+[0-9]+$"  # how a spreadsheet saves a long number
NULL = r"^(NA|N/A|NULL|null|None|nan|NaN|<NA>|\\N)$"
_POINT_ZERO = r"^(-?[0-9]+)\.0*$"
_MEND = "Remove the row, or give it its id."
_LIST = r"^(\[.*\]|\{[^:]*\}|\d+([ ,;|]+[1-9]\d*|[ ,;|]+0)+)$"
#: What to say of rows that each seem to list a node's neighbours.
ADJACENCY = (
    "If each row is a node and its neighbours, this is an adjacency list: write one edge a row, as "
    "with networkx's read_adjlist and write_edgelist, or pandas' explode."
)
_TEXTS = ("string", "large_string", "null")


@dataclass(frozen=True, eq=False)
class OriginalIds:
    """A column of ids as a user's file has them, before they are numbered."""

    #: NumPy integers, or Arrow texts.
    values: pa.Array
    places: Places
    #: The texts are all whole numbers, too large for NumPy.
    huge: bool = False

    def __len__(self) -> int:
        return len(self.values)

    @property
    def numeric(self) -> bool:
        return isinstance(self.values, np.ndarray)

    def item(self, row: int) -> int | str:
        value = self.values[row] if self.numeric else self.values[row].as_py()
        return int(value) if self.numeric or self.huge else str(value)

    def only(self, mask: Array) -> "OriginalIds":
        """The places stay those of the whole column, so check the ids before this."""
        if self.numeric:
            return replace(self, values=self.values[mask])
        return replace(self, values=to_texts(pc.filter, self.values, mask))

    def refuse(self, bad: Array, before: str, after: str = "") -> None:
        """Raise for the first id that the mask `bad` marks, which is shown between the texts."""
        if bad.any():
            self.places.refuse(bad, f"{before} {excerpt(self.item(int(bad.argmax())))}{after}")


@kernel
def _parse_whole(offsets: Array, words: Array, out: Array) -> bool:
    """`words[i]` is the eight bytes from byte `i` on. Taken so, digits cost no branch each."""
    wrong = 0
    for i in range(len(out)):
        start, end = np.int64(offsets[i]), np.int64(offsets[i + 1])
        negative = words[start] & 0xFF == ord("-")
        start += negative
        size, first, second = end - start, words[start] & 0xFF, words[start] >> 8 & 0xFF
        if not 0 < size <= 19 or (first == ord("0") and (negative or size > 1)):
            return False
        if size == 19 and first == ord("9") and second > ord("1"):
            return False  # it may be past 2**63
        value, count = 0, (size - 1) % 8 + 1
        while start < end:
            digits = (words[start] ^ 0x3030303030303030) << 8 * (8 - count)
            wrong |= (digits | digits + 0x0606060606060606) & ~0x0F0F0F0F0F0F0F0F
            digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF
            digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF
            value = value * 10**8 + ((digits * 10000 + (digits >> 32)) & 0xFFFFFFFF)
            start, count = start + count, np.int64(8)
        out[i] = -value if negative else value
    return not wrong


def whole_numbers(texts: pa.Array) -> Array | None:
    """If each text is what Python prints for an int64. Arrow's cast also takes 007 and 0x7."""
    if texts.null_count or texts.type != pa.string() or texts.buffers()[2] is None:
        return None
    offsets = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset :][: len(texts) + 1]
    data = np.frombuffer(texts.buffers()[2], np.uint8)[offsets[0] : offsets[-1]]
    data = np.concatenate([data, np.zeros(9, np.uint8)])
    offsets = offsets - offsets[0] if offsets[0] else offsets
    words, out = np.ndarray(len(data) - 7, "<i8", data, 0, (1,)), np.empty(len(texts), np.int64)
    offsets.flags.writeable = False
    return out if _parse_whole(offsets, words, out) else None


def narrowed(numbers: Array) -> Array:
    fits = not len(numbers) or (int(numbers.min()) >= -(1 << 31) and int(numbers.max()) < 1 << 31)
    return numbers.astype(np.int32 if fits else np.int64)


def as_texts(values: Array | pa.Array) -> pa.Array:
    return (pa.array(values) if isinstance(values, np.ndarray) else values).cast(pa.large_string())


def matches(texts: pa.Array, pattern: str) -> Array:
    def match(some: pa.Array) -> pa.Array:
        return pc.match_substring_regex(some, pattern).fill_null(False)

    return to_numbers(match, texts, np.bool_)


def without_point(texts: pa.Array) -> pa.Array:
    """pandas turns a column of whole numbers with a null into decimals."""
    return to_texts(lambda some: pc.replace_substring_regex(some, _POINT_ZERO, r"\1"), texts)


def parsed(texts: pa.Array, dtype: type) -> Array:
    return to_numbers(lambda some: some.cast(pa.from_numpy_dtype(dtype)), texts, dtype)


class _Refused(NamedTuple):
    #: It counts from the start of its batch, since `prepare` does not know where that lies.
    row: int
    problem: str


class IdColumn:
    """Collects ids, batch by batch. With `text`, none is taken for a number."""

    def __init__(self, places: Places, text: bool | None) -> None:
        self._places, self._text, self._count = places, text, 0
        self._numbers = Growing(np.int32)
        #: All that follows the first text.
        self._chunks: list[pa.Array] = []

    def start(self, table: object) -> None:
        pass

    def prepare(self, cells: pa.Array, table: object = None) -> Array | pa.Array | _Refused:
        cells = plain(cells)
        kind = cells.type
        if pa.types.is_floating(kind):
            values = cells.to_numpy(zero_copy_only=False)
            exact = np.abs(values) <= 2.0 ** (np.finfo(values.dtype).nmant + 1) - 1
            if not (good := exact & (values == np.round(values))).all():
                value = cells[row := int(good.argmin())].as_py()
                if np.isnan(values[row]):
                    return _Refused(row, f"an id is missing. {_MEND}")
                return _Refused(row, f"the id {value!r} is no whole number that {kind} holds")
            cells = pa.array(values.astype(np.int64))
        elif not (pa.types.is_integer(kind) or pa.types.is_decimal(kind) or str(kind) in _TEXTS):
            found = type_text(kind)
            return _Refused(0, f"ids must be whole numbers or texts, but these are of type {found}")
        if self._text:
            return as_texts(cells)
        if pa.types.is_integer(cells.type) and cells.type != pa.uint64() and not cells.null_count:
            return narrowed(cells.to_numpy())
        numbers = whole_numbers(cells.cast(pa.string()))
        return as_texts(cells) if numbers is None else narrowed(numbers)

    def add(self, prepared: Array | pa.Array | _Refused) -> None:
        if isinstance(prepared, _Refused):
            raise self._places.error(self._count + prepared.row, prepared.problem)
        self._count += len(prepared)
        if self._chunks or not isinstance(prepared, np.ndarray):
            self._chunks.append(kept(as_texts(prepared)))
        else:
            self._numbers.add(prepared)

    def finish(self) -> OriginalIds:
        numbers, chunks, self._chunks = self._numbers.finish(), self._chunks, []
        if not chunks:
            return OriginalIds(numbers, self._places)
        texts = pa.chunked_array([*to_texts(as_texts, numbers).chunks, *chunks], pa.large_string())
        if not (sound := matches(texts, r"^[^\r\n]+$")).all():
            row = int(sound.argmin())
            if not texts[row].is_valid:
                raise self._places.error(row, f"an id is missing. {_MEND}")
            problem = "runs over several lines; check its quotes"
            raise self._places.error(row, f"an id {problem if texts[row].as_py() else 'is empty'}")
        return OriginalIds(texts, self._places) if self._text else self._judge(texts)

    def _judge(self, texts: pa.Array) -> OriginalIds:
        """Ids that are nearly all numbers point to a bad row, and not to texts."""
        if (row := pc.index(texts, "\\N").as_py()) >= 0:
            raise self._places.error(
                row, f"an id is missing: {texts[row].as_py()!r} is a null. {_MEND}"
            )
        if matches(texts, _PADDED).any():
            return self._names(texts)
        texts_or_whole = without_point(texts)
        whole = matches(texts_or_whole, WHOLE)
        if whole.all():
            try:
                return OriginalIds(narrowed(parsed(texts_or_whole, np.int64)), self._places)
            except pa.ArrowInvalid:
                return OriginalIds(texts_or_whole, self._places, huge=True)
        real = matches(texts, _REAL)
        if 2 * real.sum() < len(real):
            return self._names(texts)
        if real.all():
            values = parsed(texts, np.float64)
            real = (np.abs(values) < 2**53) & (values == np.round(values))
            real &= ~matches(texts, _ROUNDED)
            if real.all():
                return OriginalIds(narrowed(values.astype(np.int64)), self._places)
        text = excerpt(texts[row := int((real | whole).argmin())].as_py())
        if matches(texts[row : row + 1], NULL).all():
            raise self._places.error(row, f"an id is missing: {text} is a null. {_MEND}")
        advice = "If the ids are texts, pass text_ids=True."
        if matches(texts[row : row + 1], _LIST).all():
            advice = f"{ADJACENCY} {advice}"
        raise self._places.error(row, f"the id {text} is not an exact whole number. {advice}")

    def _names(self, texts: pa.Array) -> OriginalIds:
        if (null := matches(texts, NULL)).any():
            row = int(null.argmax())
            note(f"{self._places.name(row)}: {texts[row].as_py()!r} is taken for a node's id")
        first = texts[:100]
        lists, labels = matches(first, _LIST), matches(first, r"^\d+:$")
        if labels.all() or (lists.any() and (lists | matches(first, WHOLE)).all()):
            text = excerpt(texts[row := int(lists.argmax())].as_py())
            warn(
                f"{self._places.name(row)}: {text} is taken for one node's id. {ADJACENCY} If it "
                "is an id, pass text_ids=True."
            )
        return OriginalIds(texts, self._places)


def ids_from(cells: pa.Array, places: Places, text: bool | None) -> OriginalIds:
    """For ids that are all at hand."""
    column = IdColumn(places, text)
    column.add(column.prepare(cells))
    return column.finish()
