"""Building an import's relations: in memory where they fit, and otherwise bucket by bucket.

A counting sort into a mapped file would give the same, but its writes are random, and would thrash
once the file outgrew the page cache.
"""

import mmap
from collections.abc import Mapping

import numpy as np

from graphfeed._runtime.progress_bar import Advance
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed.io.folder import LocalFolder
from graphfeed.io.memory_budget import current_budget, room_for, streamed
from graphfeed.io.workspace import workspace
from graphfeed.topology.built_relations import BuiltArray, sort_buckets
from graphfeed.topology.edge_dealing import Side, deal
from graphfeed.topology.relation import Relation, build_relation

#: The work grows with the square of the number of runs, which less would make large.
_LEAST_MEMORY = 32 << 20


def relation_of(
    ends: tuple[Array, Array],
    counts: tuple[int, int],
    edata: Mapping[str, Array],
    mirror: bool,
    advance: Advance,
) -> Relation:
    """From checked ids, with `edata` in the order of the edges. It advances by their number."""
    (src, dst), budget = ends, current_budget()
    entry = index_type(counts[0]).itemsize + index_type(len(src)).itemsize
    size = len(src) * (1 + mirror) * (entry + sum(each.itemsize for each in edata.values()))
    if budget is None or room_for(size + 8 * counts[1]) or size < _LEAST_MEMORY:
        built = build_relation(src, dst, *counts, mirror)
        built = built._replace(edata={name: built.by_entry(each) for name, each in edata.items()})
        advance(len(src))
        return built
    memory = max(budget.free, budget.size // 2, _LEAST_MEMORY)  # of which it takes half
    with workspace(LocalFolder(budget.folder), output=budget.output) as space:
        space.durable = False
        [dealt] = deal(space, [(src, dst, edata)], [Side("0", mirror)], memory, counts)
        files = sort_buckets(space, dealt, counts, memory, None, lambda n: advance(n >> mirror))
        columns = {name: _mapped(each) for name, each in files.edata.items()}
        return Relation(_mapped(files.indptr), _mapped(files.entries), len(src), mirror, columns)


def _mapped(array: BuiltArray) -> Array:
    """The map outlives the file's name."""
    with open(array.path, "rb") as file:
        streamed(mapping := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return np.frombuffer(mapping, array.dtype)
