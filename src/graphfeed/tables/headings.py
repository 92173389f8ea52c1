"""What people call the columns that hold ids."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from graphfeed.errors import DatasetError
from graphfeed.tables.reporting import first_few

_THING = "(node|vertex|entity|user|id|idx|index|name)*"
#: From the surest pair to the least sure.
_ENDS = [
    (re.compile(f"{_THING}({src}){_THING}"), re.compile(f"{_THING}({dst}){_THING}"))
    for src, dst in (
        ("src|source", "dst|dest|destination|target|tgt|trg"),
        ("from|sender|head|subject|origin", "to|receiver|recipient|tail|object|dest|destination"),
        ("u|id1|node1|v1|user1|nodea|startid", "v|id2|node2|v2|user2|nodeb|endid"),
    )
]
#: Letters that name a head, a relation and a tail only where all three are there.
_TRIPLES = (("h", "r", "t"), ("s", "p", "o"), ("s", "r", "o"), ("subj", "pred", "obj"))
_RELATION = re.compile(
    r"(r|p|rel|relation(ship)?|pred(icate)?|(edge|link|e)type)(id|idx|index|type|name)?"
)
_GRAPH_ID = re.compile(r"(sub)?(graph|mol|molecule)(id|idx|index|name|no|number|indicator)?|gid")
_NO_END = re.compile(r"(edge.?|e)?(id|idx|index)|time(stamp)?|date|ts|weight|label|type|relation")
_NUMBERED = re.compile(r"(.+?)[ _.-]?(\d+)|(.+)[ _.-]([abijuv])")
_PAIRS = (["0", "1"], ["1", "2"], ["a", "b"], ["i", "j"], ["u", "v"])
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
    bare = [_bare(name).removesuffix("id") for name in names]
    for triple in _TRIPLES:
        if all(bare.count(letter) == 1 for letter in triple):
            return bare.index(triple[0]), bare.index(triple[2])
    return None


def is_graph_id(name: str) -> bool:
    return bool(_GRAPH_ID.fullmatch(_bare(name)))


def is_no_end(name: str) -> bool:
    """Whether a column of this name tells about an edge, where it has two others for its ends."""
    return bool(_NO_END.fullmatch(name)) or (is_graph_id(name) and "graph" in name)


def likely_ends(names: Sequence[str], free: Sequence[int]) -> tuple[int, int] | None:
    """The ends, where the names say that they are not the first two of the `free` columns."""
    if len(free) < 3:
        return None
    first, second, third = free[:3]
    if _RELATION.fullmatch(_bare(names[second])) and not any(
        is_no_end(names[at]) for at in (first, third)
    ):
        numbered_alike = _NUMBERED.fullmatch(names[first]) and _NUMBERED.fullmatch(names[third])
        if numbered_alike or len(names[second]) > 1:
            return first, third
    series: dict[str, dict[str, int]] = {}
    for at in free:
        if found := _NUMBERED.fullmatch(names[at]):
            series.setdefault(found[1] or found[3], {})[found[2] or found[4]] = at
    pairs = [
        list(own.values()) for stem, own in series.items() if list(own) in _PAIRS and stem != "col"
    ]
    if pairs and pairs[0] != [first, second]:
        before = [at for at in free if at < pairs[0][0]]
        if before == [first] or (
            before and all(is_no_end(names[at]) or is_graph_id(names[at]) for at in before)
        ):
            return pairs[0][0], pairs[0][1]
    # A molecule may itself be an end, as beside a protein and a score.
    if (
        is_graph_id(names[first])
        and is_no_end(names[first])
        and not is_no_end(names[second])
        and not is_no_end(names[third])
    ):
        return second, third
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


def spelled_as(name: object, known: Collection[str]) -> str | None:
    """The name itself, or else the only one that differs from it in letter case alone."""
    if not isinstance(name, str) or name in known:
        return name if isinstance(name, str) else None
    alike = [each for each in known if each.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def required(names: Sequence[str], wanted: str, path: str) -> int:
    if (found := position(names, wanted)) is None:
        raise DatasetError(f"{path!r} has no column {wanted!r}; it has {first_few(names)}")
    return found
