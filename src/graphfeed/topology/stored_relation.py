"""A relation of a saved topology, which gives out no array before it is checked."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed.io.artifact import TOPOLOGY
from graphfeed.topology.relation import Relation, frozen
from graphfeed.topology.stored_array import StoredArray

NO_COVER = f"the nodes' runs do not cover the edges that {TOPOLOGY.manifest} gives"


class StoredRelation(Relation):
    """`indptr` and `entries` are checked whole on first use, so any code may take it as it is.

    Code that needs only some parts reads `unchecked`, after `check_nodes` and `check_spans`.
    """

    stored_indptr: StoredArray
    stored_entries: StoredArray

    @classmethod
    def of(cls, indptr: StoredArray, entries: StoredArray, *rest: Any) -> "StoredRelation":
        relation = cls(indptr.unchecked, entries.unchecked, *rest)
        relation.stored_indptr, relation.stored_entries = indptr, entries
        return relation

    @property
    def indptr(self) -> Array:
        return self.stored_indptr.whole()

    @property
    def entries(self) -> Array:
        return self.stored_entries.whole()

    @property
    def unchecked(self) -> Relation:
        return Relation(*self[:])

    @property
    def is_checked(self) -> bool:
        return self.stored_indptr.is_checked and self.stored_entries.is_checked

    def check_nodes(self, nodes: Array) -> None:
        if not self.stored_indptr.is_checked:
            self.stored_indptr.check_runs(nodes, np.full(len(nodes), 2))

    def check_spans(self, spans: Array) -> None:
        self.stored_entries.check_runs(spans[:, 0], spans[:, 1])

    def __iter__(self) -> Iterator[Any]:
        return iter((self.indptr, self.entries, *self[2:]))

    def _replace(self, **changes: Any) -> Relation:  # type: ignore[override]
        if changes.keys() != {"edata"}:
            return Relation(*iter(self))._replace(**changes)
        return self.of(self.stored_indptr, self.stored_entries, *self[2:4], changes["edata"])

    def __reduce__(self) -> tuple[object, ...]:
        return Relation, tuple(iter(self))


def set_rules(relation: StoredRelation, num_src: int) -> None:
    """Say which indices the kernels can follow."""
    relation.stored_indptr.follow(partial(_runs_problem, relation.num_edges))
    rule = partial(_entries_problem, num_src, relation.num_ids, relation.mirrored)
    relation.stored_entries.follow(rule)


def _runs_problem(num_edges: int, indptr: Array, starts: bool, ends: bool) -> str | None:
    """Each row of `indptr` is consecutive."""
    low, high = int(indptr[..., 0].min()), int(indptr[..., -1].max())
    fits = (low == 0 if starts else low >= 0) and (high == num_edges if ends else high <= num_edges)
    return None if fits and (indptr[..., 1:] >= indptr[..., :-1]).all() else NO_COVER


def _entries_problem(
    num_src: int, num_ids: int, mirrored: bool, entries: Array, starts: bool, ends: bool
) -> str | None:
    least_src, most_src, least_id, most_id = _extremes(frozen(entries.view()))
    if least_src < 0 or most_src >= num_src:
        return f"a source is out of the range that {TOPOLOGY.manifest} gives"
    if least_id < -num_ids * mirrored or most_id >= num_ids:
        return f"an edge id is out of the range that {TOPOLOGY.manifest} gives"
    return None


@kernel
def _extremes(entries: Array) -> tuple[int, int, int, int]:
    least_src = most_src = entries[0].src
    least_id = most_id = entries[0].id
    for at in range(len(entries)):
        src, signed = entries[at].src, entries[at].id
        least_src, most_src = min(least_src, src), max(most_src, src)
        least_id, most_id = min(least_id, signed), max(most_id, signed)
    return least_src, most_src, least_id, most_id
