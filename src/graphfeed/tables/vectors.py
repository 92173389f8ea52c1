"""A list of numbers in one cell, as pandas, NumPy, PyTorch, PostgreSQL or a join writes it."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed.tables.id_column import matches

#: A zero in front marks a code, such as a telephone number.
_NUMBER = r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?|(?i:nan|-?inf|-?infinity|null|none)"
_WRAPPERS = (
    (r"np\.(?:float|u?int)\d+\(([^()]*)\)", r"\1"),
    (r"(?s)^(?:tensor|array|DenseVector|WrappedArray)\((\[.*\])(?:,\s+\w+=[^\[\]]*)?\)$", r"\1"),
    (r"(?s)^(?:\[\[([^\[\]]*)\]\]|\[(.*)\]|\{(.*)\}|\((.*?),?\))$", r"\1\2\3\4"),
)
#: The start of a cell that is surely meant as a list of numbers.
BRACKETED = r"^(\w+\()?[\[{(]+\s*(np\.\w+\()?[-+]?\.?\d"
_JOINED = r"^[-+]?[\d.]+([eE][-+]?\d+)?[\s,;|]+[-+]?[\d.]"
#: The first that any cell has divides them all, so that `1,5; 2,5` is not four numbers.
_SEPARATORS = (r"\s*;\s*", r"\s*\|\s*", r",\s+", ",", r"\s+")


def as_lists(texts: pa.Array) -> pa.Array | None:
    """Lists of int64 or float64, of any lengths. None unless all the texts are such."""
    if not matches(texts[:100], f"{BRACKETED}|{_JOINED}").any():
        return None
    for pattern, replacement in _WRAPPERS:
        if re.search(pattern, max(texts[:100].to_pylist(), key=len)):
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    texts = pc.utf8_trim_whitespace(texts)
    separator = next((each for each in _SEPARATORS if matches(texts, each).any()), ",")
    if not matches(texts, rf"^(({_NUMBER})({separator}({_NUMBER}))*)?$").all():
        return None
    lists = pc.ascii_split_whitespace(pc.replace_substring(texts, _mark(separator), " "))
    items, lengths = lists.flatten(), np.asarray(pc.list_value_length(lists))
    lengths = np.where(np.asarray(pc.equal(texts, "")), 0, lengths)
    items = pc.ascii_ltrim(items.filter(pc.not_equal(items, "")), "+")
    if matches(texts, "(?i)null|none").any():
        items = pc.if_else(matches(items, "(?i)null|none"), pa.scalar(None, items.type), items)
    whole = not matches(texts, r"(?i)[.]|\de|nan|inf|(9[2-9]|\d{3})\d{17}").any()
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    return pa.LargeListArray.from_arrays(offsets, items.cast(pa.int64() if whole else pa.float64()))


def _mark(separator: str) -> str:
    return next((mark for mark in ";|," if mark in separator), " ")
