"""The edges of one type, grouped by destination."""

from typing import NamedTuple

import numpy as np

from graphfeed._runtime.kernel import kernel, prefetch
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type

CHUNK = 1 << 20  # entries at a time, where NumPy would otherwise make copies of them all
_AHEAD = 32


class Relation(NamedTuple):
    """Node `v`'s in-edges are `entries[indptr[v]:indptr[v + 1]]`, in the order of their ids.

    An entry is a source and an edge id, side by side, so that a sampled edge costs one cache miss.
    An edge that `add_reverse` added to its own type has the complement, `~id`, of its forward edge.
    """

    indptr: Array
    entries: Array
    #: Edge ids are below this, in a subset too.
    num_ids: int
    #: Whether it holds the reverse of each of its edges.
    mirrored: bool
    #: Weights and times, in the order of `entries`.
    edata: dict[str, Array]

    @property
    def unchecked(self) -> "Relation":
        """Its arrays as they are. A saved topology's may be read only where they are checked."""
        return self

    @property
    def is_checked(self) -> bool:
        return True

    def check_nodes(self, nodes: Array) -> None:
        """Check where the edges of these nodes start and end."""

    def check_spans(self, spans: Array) -> None:
        """Check some entries. Each row has the first of a run, and their number."""

    @property
    def num_edges(self) -> int:
        return len(self.unchecked.entries)

    @property
    def sources(self) -> Array:
        return frozen(self.entries["src"])

    @property
    def signed_ids(self) -> Array:
        return frozen(self.entries["id"])

    @property
    def starts(self) -> Array:
        return frozen(self.indptr.view())

    def destinations(self) -> Array:
        count = len(self.indptr) - 1
        return np.repeat(np.arange(count, dtype=index_type(count)), np.diff(self.indptr))

    def id_order(self) -> Array:
        """The entries by id, with any added reverse edges after the others."""
        signed = self.signed_ids.astype(np.int64)
        ranks = np.where(signed < 0, self.num_ids + ~signed, signed)
        order = np.full(self.num_ids * (1 + self.mirrored), -1)
        order[ranks] = np.arange(len(ranks))
        return order[order >= 0]

    def select(self, chosen: Array) -> "Relation":
        """The entries where the mask `chosen` is true."""
        indptr = np.empty(len(self.indptr), index_type(int(np.count_nonzero(chosen))))
        _count_chosen(self.starts, chosen, indptr)
        edata = {name: values[chosen] for name, values in self.edata.items()}
        return self._replace(indptr=indptr, entries=self.entries[chosen], edata=edata)

    def by_entry(self, values: Array) -> Array:
        """`values`, one per edge id, in the order of the entries."""
        out = np.empty(len(self.entries), values.dtype.newbyteorder("="))
        for start in range(0, len(out), CHUNK):
            out[start : start + CHUNK] = values[unsigned(self.signed_ids[start : start + CHUNK])]
        return out

    def locate(self, ids: Array, among: Array | None = None) -> Array:
        """The entry of each id, which must be below `num_ids`; -1 for one left out of a subset.

        `among` are the entries to search, where those are known to be few.
        """
        wanted = np.zeros(self.num_ids, np.bool_)
        wanted[ids] = True
        found = [np.empty(0, np.int64)]
        searched = self.signed_ids if among is None else self.signed_ids[among]
        for start in range(0, len(searched), CHUNK):
            signed = searched[start : start + CHUNK]
            found.append(start + np.flatnonzero(wanted[unsigned(signed)] & (signed >= 0)))
        places = np.concatenate(found) if among is None else among[np.concatenate(found)]
        places = places[np.argsort(self.signed_ids[places])]
        known = np.append(self.signed_ids[places], self.num_ids)
        at = np.searchsorted(known, ids)
        return np.where(known[at] == ids, np.append(places, -1)[at], -1)


def id_noun(relation: Relation) -> str:
    return "edge ids" + " (a reverse edge has its forward edge's)" * relation.mirrored


def unsigned(signed_ids: Array) -> Array:
    return np.maximum(signed_ids, ~signed_ids)


def frozen(view: Array) -> Array:
    """Read-only, as a mapped file's arrays are, so that each kernel is compiled once for both."""
    view.flags.writeable = False
    return view


def build_relation(src: Array, dst: Array, num_src: int, num_dst: int, mirror: bool) -> Relation:
    """From checked ids. It allocates nothing but the result."""
    count = len(src) * (1 + mirror)
    indptr = np.zeros(num_dst + 2, index_type(count))
    entries = np.empty(count, [("src", index_type(num_src)), ("id", index_type(len(src)))])
    for ends in (dst, src)[: 1 + mirror]:
        count_degrees(ends, indptr[2:])
    np.cumsum(indptr, dtype=indptr.dtype, out=indptr)
    _deal(frozen(src.view()), frozen(dst.view()), mirror, indptr[1:], entries)
    return Relation(indptr[:-1], entries, len(src), mirror, {})


def count_degrees(nodes: Array, degrees: Array) -> None:
    """Add one for each of the `nodes`, which are checked ids."""
    _count_degrees(frozen(nodes.view()), degrees)


@kernel
def _count_degrees(nodes: Array, degrees: Array) -> None:
    for i in range(len(nodes)):
        if i + _AHEAD < len(nodes):
            prefetch(degrees.ctypes.data + nodes[i + _AHEAD] * degrees.itemsize)
        degrees[nodes[i]] += 1


@kernel
def _deal(src: Array, dst: Array, mirror: bool, cursors: Array, entries: Array) -> None:
    """A stable counting sort. Each node's cursor moves from its first entry to past its last."""
    for edge in range(len(dst)):
        for side in range(1 + mirror):
            if edge + 2 * _AHEAD < len(dst):
                far = src[edge + 2 * _AHEAD] if side else dst[edge + 2 * _AHEAD]
                near = src[edge + _AHEAD] if side else dst[edge + _AHEAD]
                prefetch(cursors.ctypes.data + far * cursors.itemsize)
                prefetch(entries.ctypes.data + cursors[near] * entries.itemsize)
            node = src[edge] if side else dst[edge]
            at = cursors[node]
            cursors[node] = at + 1
            entries[at]["src"] = dst[edge] if side else src[edge]
            entries[at]["id"] = ~edge if side else edge


@kernel
def _count_chosen(starts: Array, chosen: Array, indptr: Array) -> None:
    total = indptr[0] = 0
    for node in range(len(starts) - 1):
        for at in range(starts[node], starts[node + 1]):
            total += chosen[at]
        indptr[node + 1] = total
