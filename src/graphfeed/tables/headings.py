"""What people call the columns that hold ids."""

import re
from collections import Counter
from collections.abc import Sequence

from graphfeed.errors import DatasetError
from graphfeed.tables.reporting import first_few

_THING = "(node|vertex|user|id|idx|index|name)*"
#: From the surest pair to the least sure.
_ENDS = [
    (re.compile(f"{_THING}({src}){_THING}"), re.compile(f"{_THING}({dst}){_THING}"))
    for src, dst in (
        ("src|source", "dst|dest|destination|target|tgt|trg"),
        ("from|sender|head|subject|origin", "to|receiver|recipient|tail|object|dest|destination"),
        ("u|id1|node1|v1|user1|nodea|startid", "v|id2|node2|v2|user2|nodeb|endid"),
    )
]
_IDS = ("id", "nodeid", "nid", "node", "vertexid", "vertex", "nodeidx")
_LIKE_IDS = re.compile(r"(?i:(.*[_ .:-])?(id|idx|index|name|key))|.*[a-z]I[Dd]")


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def find_ends(names: Sequence[str]) -> tuple[int, int] | None:
    """The columns that are named as an edge's source and destination."""
    for pair in _ENDS:
        src, dst = ([i for i, n in enumerate(names) if end.fullmatch(_bare(n))] for end in pair)
        if len(src) == len(dst) == 1:
            return src[0], dst[0]
    return None


def find_id(names: Sequence[str], others: Sequence[str] = ()) -> int | None:
    """The column that is named as a node's id, or by one of `others`."""
    bare = [_bare(name) for name in names]
    return next((bare.index(n) for n in (*_IDS, *map(_bare, others)) if n and n in bare), None)


def is_like_id(name: str) -> bool:
    return bool(_LIKE_IDS.fullmatch(name))


def column_names(headings: Sequence[str]) -> list[str]:
    """In lower case, except for those that only their case tells apart."""
    counts = Counter(heading.lower() for heading in headings)
    return [
        (heading.lower() if counts[heading.lower()] == 1 else heading) or f"col{number}"
        for number, heading in enumerate(headings, 1)
    ]


def position(names: Sequence[str], wanted: str) -> int | None:
    """Of a column by its name in any case, or as `col3`."""
    numbered = [f"col{number}" for number in range(1, len(names) + 1)]
    for known, name in ((list(names), wanted), (list(names), wanted.lower()), (numbered, wanted)):
        if name in known:
            return known.index(name)
    return None


def required(names: Sequence[str], wanted: str, path: str) -> int:
    if (found := position(names, wanted)) is None:
        raise DatasetError(f"{path!r} has no column {wanted!r}; it has {first_few(names)}")
    return found
