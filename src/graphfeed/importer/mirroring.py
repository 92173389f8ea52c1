"""The other direction of the edges that a symmetric file lists once."""

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array
from graphfeed.dataset.id_map import IdMap
from graphfeed.graph.names import EdgeType
from graphfeed.importer.inputs import Inputs, Split
from graphfeed.tables.id_column import OriginalIds, as_texts
from graphfeed.tables.rows import rearranged


def add_mirrors(inputs: Inputs, etype: EdgeType) -> None:
    """They follow the listed edges, whose ids stay, and share their features and their splits."""
    src, dst = inputs.edges[etype]
    ends = [src.values, dst.values]
    if not (src.numeric and dst.numeric):
        ends = list(map(IdMap.of([src, dst]).find, ends))
    if _both_ways(*ends):
        return
    count, twice = len(src), ends[0] != ends[1]
    inputs.edges[etype] = _joined(src, dst.only(twice)), _joined(dst, src.only(twice))
    listed = np.concatenate([np.arange(count), np.flatnonzero(twice)])
    for key, column in inputs.columns.items():
        if key[:2] == ("edge", etype) and column.rows.shape[0] == count:
            rows = rearranged(column.rows, len(listed), listed.__getitem__, None)
            inputs.columns[key] = column._replace(rows=rows)
    for at, split in enumerate(inputs.splits):
        if (split.part, split.type) == ("edge", etype):
            inputs.splits[at] = _with_mirrors(split, listed, count)


def _both_ways(src: Array, dst: Array) -> bool:
    """Some writers call a file symmetric, and list both directions all the same."""
    up, down = src < dst, src > dst
    if np.count_nonzero(up) != np.count_nonzero(down):
        return False
    one, other = np.array([src[up], dst[up]]), np.array([dst[down], src[down]])
    return np.array_equal(one[:, np.lexsort(one)], other[:, np.lexsort(other)])


def _joined(first: OriginalIds, then: OriginalIds) -> OriginalIds:
    if first.numeric and then.numeric:
        return OriginalIds(np.concatenate([first.values, then.values]), first.places)
    texts = [pa.chunked_array(as_texts(each.values)) for each in (first, then)]
    whole = pa.chunked_array([chunk for each in texts for chunk in each.chunks], pa.large_string())
    return OriginalIds(
        whole, first.places, all(each.huge or each.numeric for each in (first, then))
    )


def _with_mirrors(split: Split, listed: Array, count: int) -> Split:
    members = split.members
    if isinstance(members, np.ndarray) and len(members) == count:
        return split._replace(members=members[listed])
    if isinstance(members, OriginalIds) and members.numeric and (members.values < count).all():
        mirrors = count + np.flatnonzero(np.isin(listed[count:], members.values))
        return split._replace(members=_joined(members, OriginalIds(mirrors, members.places)))
    return split
