"""Signs that an edge list uses one id for different nodes, which the import would merge."""

import re

import numpy as np

from graphfeed.dataset.id_map import IdMap
from graphfeed.tables.headings import is_graph_id
from graphfeed.tables.id_column import as_texts
from graphfeed.tables.reading import Columns
from graphfeed.tables.reporting import excerpt, warn
from graphfeed.tables.text_pieces import to_texts
from graphfeed.tables.text_sets import places_among, unique

#: The words of one line may name the same nodes.
_KINDS = [
    "user u uid customer client person people member account author reviewer viewer visitor reader "
    "listener player actor director artist employee student teacher patient doctor driver "
    "developer editor shopper researcher profile",
    "item i iid product asin sku movie film book isbn song track album game video anime app ad "
    "recipe joke article paper publication document doc page post tweet news content work",
    "business restaurant store shop merchant hotel company organization institution affiliation",
    "venue conference journal location place poi city country",
    "group club community team forum subreddit channel",
    "tag topic category genre keyword field word term",
    "drug compound chemical",
    "gene protein",
    "disease",
    "course class",
    "project repo repository",
    "session",
    "order basket transaction invoice",
    "device",
    "query",
]
_KIND_OF = {word: number for number, line in enumerate(_KINDS) for word in line.split()}
#: A part that a node plays in an edge, such as follower, cited or parent.
_ROLE = re.compile(
    r".*(er|or|ee|ed|ing|ent|ant|our|[^su]s)|src|source|dst|dest|destination|target|tgt|trg|from|to|head|"
    r"tail|subject|object|origin|start|end|child|friend|contact|ref|reference|citation|reply|prev|"
    r"previous|next|left|right|first|second|home|away|other|node|vertex|row|col|column|in|out|boss|"
    r"spouse|pickup|dropoff|orig|ego|alter|sub|super|new|old|match|coauthor|with|by|\d+|.{1,2}"
)
_MANY_EDGES = 20
_ID = re.compile(r"(.*?)(?:id|idx|index|key|no|code)")


def _words(heading: str) -> tuple[list[str], bool]:
    """Those of a column's name, and whether it ends by saying that it holds ids."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", heading)]
    found = _ID.fullmatch(words[-1]) if words and words[-1] not in _KIND_OF else None
    if found:
        words[-1] = found[1]
    return [w[:-1] if w[-1] == "s" and w[:-1] in _KIND_OF else w for w in words if w], bool(found)


def name_two_kinds(src: str, dst: str, read: Columns) -> bool:
    """Whether the headings are like `user_id` and `item_id`, and unlike `user` and `friend`.

    A word that is not known may be a role, as in `counterparty_id`, so the ids must then agree.
    """
    (one, one_id), (other, other_id) = _words(src), _words(dst)
    words = [*one, *other]
    if not one or not other or set(one) & set(other) or "".join(one)[-5:] == "".join(other)[-5:]:
        return False
    if any(_ROLE.fullmatch(word) for word in words if word not in _KIND_OF):
        return False
    kinds = _KIND_OF.get(one[-1]), _KIND_OF.get(other[-1])
    return one_id and other_id and _count_apart(read) if None in kinds else kinds[0] != kinds[1]


def _count_apart(read: Columns) -> bool:
    """Whether each end seems to count its own nodes: to another number, or with chance loops."""
    if not all(ids.numeric and not ids.huge for ids in read.ids):
        return False
    src, dst = (ids.values for ids in read.ids)
    low, high = sorted(float(end.max()) for end in (src, dst))
    return bool((len(src) >= _MANY_EDGES and high > 1.5 * low) or (src == dst).any())


def warn_if_merged(read: Columns, why: str) -> None:
    """`why` says what suggests two kinds. Kinds with ids of their own stay apart anyway."""
    src, dst = read.ids
    if src.numeric and dst.numeric:
        shared = IdMap.of([dst]).find(src.values) >= 0
    else:
        one, other = (e.values if not e.numeric else to_texts(as_texts, e.values) for e in read.ids)
        shared = places_among(one, unique(other)) >= 0
    if shared.any():
        warn(
            f"{src.places.path(0)!r} seems to join two kinds of nodes, since {why}, but the id "
            f"{excerpt(src.item(int(shared.argmax())))} is the same node at both ends. Give the "
            "list its types, as in 'user:likes:item=FILE', or 'node:to:node=FILE' for one kind."
        )


def warn_if_graphs_share_ids(read: Columns) -> None:
    """Where a column says which graph an edge is in, each graph may count its nodes from 0."""
    for name, rows in read.values.items():
        if not is_graph_id(name) or len(rows.shape) != 1 or not rows.shape[0]:
            continue
        nodes, graphs = IdMap.of(read.ids), rows.whole()
        numbers, owners = (
            [nodes.find(ids.values) for ids in read.ids],
            np.empty(len(nodes), graphs.dtype),
        )
        for end in numbers:
            owners[end] = graphs
        for ids, end in zip(read.ids, numbers, strict=True):
            if (shared := owners[end] != graphs).any():
                warn(
                    f"{read.table.path!r}: the id {excerpt(ids.item(int(shared.argmax())))} is in "
                    f"several graphs of the column {name!r}, which are merged at that same node. "
                    "If each graph has nodes of its own, give those distinct ids."
                )
                return
