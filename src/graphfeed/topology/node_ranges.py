"""Arrays with a value for each edge, made a range of nodes at a time.

Those of a saved topology go to temporary files, which are mapped as the topology itself is, so that
neither has to fit in memory.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.features.memory import mapping_of
from graphfeed.io.spool import Spool
from graphfeed.topology.relation import Relation

#: The most edges in a range, unless one node has more, and the most nodes.
RANGE = 1 << 18


def node_ranges(relation: Relation) -> Iterator[Relation]:
    """Consecutive destinations, each range as a relation of its own."""
    indptr, start = relation.indptr, 0
    while start < len(indptr) - 1:
        low, ends = int(indptr[start]), indptr[start + 1 : start + 1 + RANGE]
        stop = start + max(1, int(np.searchsorted(ends - low, RANGE, "right")))
        edges = slice(low, int(indptr[stop]))
        edata = {name: values[edges] for name, values in relation.edata.items()}
        own = indptr[start : stop + 1] - low
        yield Relation(own, relation.entries[edges], relation.num_ids, relation.mirrored, edata)
        start = stop


class EdgeColumn:
    """It takes consecutive pieces, of `count` values in all at the most."""

    def __init__(
        self, relation: Relation, dtype: np.dtype | type, count: int | None = None
    ) -> None:
        self._dtype, self._filled = np.dtype(dtype), 0
        self._spool = None if mapping_of(relation.entries) is None else Spool(memory=0)
        count = len(relation.entries) if count is None else count
        self._array = np.empty(0 if self._spool else count, dtype)

    def add(self, values: Array) -> None:
        if self._spool:
            self._spool.add(np.ascontiguousarray(values, self._dtype).view(np.uint8))
        else:
            self._array[self._filled : self._filled + len(values)] = values
        self._filled += len(values)

    def finish(self) -> Array:
        """Read-only, so that a kernel is compiled once for both kinds."""
        array = (
            self._spool.finish().view(self._dtype) if self._spool else self._array[: self._filled]
        )
        array.flags.writeable = False
        return array


def by_entry(relation: Relation, values: Array, index: Callable[[Array], Array]) -> Array:
    """`values[index(entries)]`, for all the entries."""
    column, entries = EdgeColumn(relation, values.dtype.newbyteorder("=")), relation.entries
    for start in range(0, len(entries), RANGE):
        column.add(values[index(entries[start : start + RANGE])])
    return column.finish()


def joined(relation: Relation, ranges: Iterable[Relation]) -> Relation:
    """From all of its ranges, in which edges may have been reordered or left out."""
    indptr = EdgeColumn(relation, relation.indptr.dtype, len(relation.indptr))
    entries, count = EdgeColumn(relation, relation.entries.dtype), 0
    edata = {name: EdgeColumn(relation, values.dtype) for name, values in relation.edata.items()}
    indptr.add(np.zeros(1, np.int64))
    for each in ranges:
        indptr.add(each.indptr[1:].astype(np.int64) + count)
        entries.add(each.entries)
        for name, column in edata.items():
            column.add(each.edata[name])
        count += len(each.entries)
    columns = {name: column.finish() for name, column in edata.items()}
    return Relation(indptr.finish(), entries.finish(), relation.num_ids, relation.mirrored, columns)
