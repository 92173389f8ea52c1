"""Telling whether some edges are the reverses of others, in one pass and with no sort."""

from collections.abc import Mapping

import numpy as np

from graphfeed._runtime.kernel import kernel
from graphfeed._util.aliases import Array
from graphfeed.graph.names import EdgeType

Ends = tuple[Array, Array]
#: With this share of reverses, links run both ways. Real lists have a few repeats and gaps.
NEARLY_ALL = 0.9
_SAMPLED, _FILTER = 512, 1 << 16


def is_symmetric(src: Array, dst: Array) -> bool:
    """Whether each edge comes just as often as its reverse, and some are not loops."""
    return bool((src != dst).any()) and not _lopsidedness(src, dst)


def some_of(etype: EdgeType, ends: Ends) -> Ends:
    """Edges from all over the list, without loops, which have no direction."""
    src, dst = (end[:: len(end) // _SAMPLED + 1] for end in ends)
    return (src[src != dst], dst[src != dst]) if etype[0] == etype[2] else (src, dst)


def occur(wanted: Ends, among: Ends) -> Array:
    """For each of a few edges, whether it is among many."""
    keys, places = np.unique(_hashes(*wanted), return_inverse=True)
    return np.asarray(_find(keys, *among)[places])


def mirrors(edges: Mapping[EdgeType, Ends]) -> dict[EdgeType, EdgeType]:
    """For each type, one that has the reverses of nearly all its edges: itself, if that does."""
    groups: dict[tuple[str, ...], list[EdgeType]] = {}
    for etype in edges:
        groups.setdefault(etype[::2], []).append(etype)
    found: dict[EdgeType, EdgeType] = {}
    for ends, etypes in groups.items():
        samples = [some_of(etype, edges[etype]) for etype in etypes]
        sizes = np.array([len(src) for src, _ in samples])
        turned = _hashes(*(np.concatenate([each[end] for each in samples]) for end in (1, 0)))
        keys, places = np.unique(turned, return_inverse=True)
        owners = np.arange(len(etypes)).repeat(sizes)
        for other in groups.get(ends[::-1], ()):
            hits = np.bincount(owners[_find(keys, *edges[other])[places]], minlength=len(etypes))
            for etype in (etypes[at] for at in np.flatnonzero(hits > NEARLY_ALL * sizes)):
                # A few edges may well lie within a large relation that is not their reverse.
                alike = len(edges[other][0]) <= 2 * len(edges[etype][0])
                if alike and (etype == other or etype not in found):
                    found[etype] = other
    return found


@kernel
def _hash(src: int, dst: int) -> np.uint64:
    bits = (np.uint64(src + 1) * np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(dst)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


def _hashes(src: Array, dst: Array) -> Array:
    out = np.empty(len(src), np.uint64)
    _hash_each(src.astype(np.int64), dst.astype(np.int64), out)
    return out


@kernel
def _hash_each(src: Array, dst: Array, out: Array) -> None:
    for i in range(len(src)):
        out[i] = _hash(src[i], dst[i])


@kernel
def _find(keys: Array, src: Array, dst: Array) -> Array:
    """Which of the sorted `keys` are the hash of some edge."""
    mask = np.uint64(_FILTER - 1 if len(src) > _SAMPLED else 0)
    maybe, found = np.zeros(int(mask) + 1, np.bool_), np.zeros(len(keys), np.bool_)
    for key in keys:
        maybe[key & mask] = True
    for i in range(len(src)):
        key = _hash(src[i], dst[i])
        if maybe[key & mask]:
            at = min(int(np.searchsorted(keys, key)), len(keys) - 1)
            found[at] |= keys[at] == key
    return found


@kernel
def _lopsidedness(src: Array, dst: Array) -> bool:
    """A sum of hashes is the same with every edge turned round only if the edges are, or hardly."""
    total = np.uint64(0)
    for i in range(len(src)):
        total += _hash(src[i], dst[i]) - _hash(dst[i], src[i])
    return bool(total != 0)
