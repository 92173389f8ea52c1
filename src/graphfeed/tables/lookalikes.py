"""Texts that look the same and are not, such as a name with its accent composed and apart."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from graphfeed.tables.reporting import warn

_UNSEEN = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff")) | {0xA0: " "}
#: Of two texts that look alike, one has a combining mark, a letter that Unicode has twice, or one
#: of `_UNSEEN`.
_SUSPECT = (
    r"[\pM\x{1100}-\x{11ff}\x{2126}\x{212a}\x{212b}\x{1f71}-\x{1f7d}\x{f900}-\x{faff}"
    + "".join(map(chr, _UNSEEN))
    + "]"
)


def warn_of_lookalikes(texts: pa.Array, what: str) -> None:
    """`texts` are distinct, and `what` they are is a plural."""
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    odd = texts.filter(pc.invert(pc.string_is_ascii(texts)))
    if not len(odd):
        return
    forms: dict[str, str] = {}
    pair = None
    for text in odd.filter(pc.match_substring_regex(odd, _SUSPECT)).to_pylist():
        form = unicodedata.normalize("NFC", text.translate(_UNSEEN))
        if form != text and forms.setdefault(form, text) != text:
            pair = forms[form], text
    if forms and len(both := texts.filter(pc.is_in(texts, pa.array(forms.keys(), texts.type)))):
        pair = both[0].as_py(), forms[both[0].as_py()]
    if pair:
        warn(
            f"{what} {pair[0]!a} and {pair[1]!a} look the same, but are kept apart, since they "
            "differ in Unicode. If they are one, normalise the files to NFC, without invisible "
            "characters."
        )
