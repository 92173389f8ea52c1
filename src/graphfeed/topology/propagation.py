"""`propagate`: a hop at a time, each from the last one's rows.

Where those do not fit in memory, it sums for as many destinations as do, reading the sources' rows
once for them, piece by piece. All reading and writing is then sequential, and the last hop needs
no scratch space.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from graphfeed._runtime.free_memory import available_memory
from graphfeed._runtime.parallel import on_threads, thread_count
from graphfeed._runtime.progress_bar import Advance, progress_bar
from graphfeed._util.aliases import Array, StorageOptions
from graphfeed._util.arguments import byte_count, one_of, whole_number
from graphfeed.errors import FeatureError
from graphfeed.features.opening import is_by_type
from graphfeed.features.row_file import About
from graphfeed.features.row_writer import Destination, Out, destination, destinations, writing_rows
from graphfeed.features.storage import RowStorage
from graphfeed.features.whole_rows import WholeRows
from graphfeed.graph.names import EdgeType, of_type
from graphfeed.topology.neighbor_sums import REDUCTIONS, NeighborSums
from graphfeed.topology.node_features import node_storages
from graphfeed.topology.topology import Topology

#: `memory` is dealt out in sixteenths. One is for the rows that are being read, and as much again
#: goes to their copies and mapped pages.
_SUMS, _SOURCES, _RESULTS = 8, 4, 8
_STEP_BYTES, _BLOCK_BYTES = 8 << 20, 64 << 20
MOST_HOPS, MOST_COLUMNS = 256, 1 << 20

#: By node type, the width of the slice that each path of edge types gives.
_Widths = dict[str, dict[tuple[EdgeType, ...], int]]


def propagate(
    graph: Topology,
    features: object,
    out: Out = None,
    *,
    hops: int = 1,
    reduce: str = "mean",
    keep_self: bool = True,
    memory: int | str | None = None,
    storage_options: StorageOptions | None = None,
    progress: bool | None = None,
) -> Any:
    """Aggregate each node's in-neighbours once, so that batches can be sampled with a hop fewer.

    A row of the result is `[x, Ax, ..., A^hops x]`. A repeated edge counts each time, no loops are
    added, and a node without in-edges gets zeros. Such rows have seen every edge of `graph`, so the
    loader refuses to join them to samples that are drawn with `time=` or `exclude=`, or from an
    `edge_subset` of it.

    Args:
        graph: The graph to propagate over. For link prediction, pass the training edges alone.
        features: A tensor, an array or a storage, with a row for each node. With several node
            types, a dict by type, which may leave some out.
        out: The file to write, local or remote, which `open_features` opens again. For a dict it
            is a folder, which gets a file `TYPE.gf` for each type, or a dict of files. Only a file
            that graphfeed wrote is replaced. Without it, the result stays in memory if it fits,
            and otherwise goes to a temporary file.
        hops: How many times to aggregate.
        reduce: "mean", "sum", or "gcn" to divide each edge's term by the square roots of its
            source's out-degree and its destination's in-degree.
        keep_self: Whether a row starts with the node's own features.
        memory: The most memory to use beside the graph's, in bytes or as a text such as "2GB". By
            default, it is what is free.
        storage_options: Arguments for the client of a remote `out`.
        progress: Whether to show a progress bar. By default, only in a terminal or a notebook.

    Returns:
        A storage of float32, or of float64 if the features are. For a dict it is a dict by node
            type, and each hop has a slice for each incoming edge type, in the graph's order. A
            storage's `slices` gives the columns for each path of edge types, `()` being its own.

    Raises:
        FeatureError: The features do not have a row for each node, or `memory` is too small.
        StoreExistsError: `out` is the input, or a file that graphfeed did not write.

    Example:
        ```python
        x = gf.propagate(graph, features)
        assert x.shape == (10_000, 128)
        loader = gf.GraphDataLoader(batches)
        loader.attach_ndata("feat", x, on="inputs")
        ```
    """
    given = node_storages(graph, features, "propagate")
    if (hops := whole_number(hops, "hops", 1)) > MOST_HOPS:
        raise ValueError(f"hops must be at most {MOST_HOPS}, but is {hops:,}")
    one_of(reduce, "reduce", REDUCTIONS)
    budget = available_memory() if memory is None else byte_count(memory, "memory")
    own = {t: WholeRows(given[t], f"the features{of_type(t)}", graph.counts[t]) for t in given}
    own = {ntype: rows for ntype, rows in own.items() if rows.width}
    widths = _widths(graph, own, hops)
    shown = [(t, w) for hop in widths[not keep_self :] for t, w in hop.items()]
    slices = {t: _slices([w for each, w in shown if each == t]) for t in graph.counts}
    slices = {ntype: found for ntype, found in slices.items() if found}
    if not slices:
        raise FeatureError("there is nothing to propagate: no edge starts at a node with features")
    inputs = [each.storage for each in own.values()]
    if is_by_type(features):
        places = destinations(out, slices, storage_options, inputs)
    else:
        places = dict.fromkeys(slices, destination(out, storage_options, inputs))
    seen = (*(mark for each in inputs for mark in each.propagated), graph._lineage)
    steps = sum(graph.counts[ntype] for ntype in itertools.chain(*widths[1:-1], slices))
    with progress_bar("Propagating", steps, progress) as advance:
        job, rows = _Job(graph, own, widths, reduce, budget, out is None, advance), [own]
        for hop in widths[1:-1]:
            rows.append({t: WholeRows(job.write(t, [], rows[-1]), "a hop's rows") for t in hop})
        results = {}
        for ntype, columns in slices.items():
            kept = [hop[ntype] for hop in rows[not keep_self :] if ntype in hop]
            numbering = own[ntype].storage.id_fingerprint if ntype in own else None
            numbering = graph.id_fingerprints.get(ntype, numbering)
            about = About(tuple(dict.fromkeys(seen)), columns, numbering)
            results[ntype] = job.write(ntype, kept, rows[-1], places[ntype], about)
    return results if is_by_type(features) else results.popitem()[1]


def _widths(graph: Topology, own: Mapping[str, WholeRows], hops: int) -> list[_Widths]:
    """For each hop from 0. It lacks the types that no path of that length reaches."""
    found: list[_Widths] = [{ntype: {(): rows.width} for ntype, rows in own.items()}]
    columns = 0
    for _ in range(hops):
        hop: _Widths = {}
        for etype in graph.relations:
            for path, width in found[-1].get(etype[0], {}).items():
                hop.setdefault(etype[2], {})[(*path, etype)] = width
                if (columns := columns + width) > MOST_COLUMNS:
                    raise FeatureError(
                        f"hops={hops} would give over {MOST_COLUMNS:,} columns, with a slice for "
                        "each path of edge types. Take fewer hops, or narrower features."
                    )
        found.append(hop)
    return found


def _slices(hops: list[dict[tuple[EdgeType, ...], int]]) -> dict[tuple[EdgeType, ...], slice]:
    slices, start = {}, 0
    for path, width in (item for hop in hops for item in hop.items()):
        slices[path], start = slice(start, start + width), start + width
    return slices


class _Term(NamedTuple):
    sums: NeighborSums
    sources: WholeRows


class _Job:
    def __init__(
        self,
        graph: Topology,
        own: Mapping[str, WholeRows],
        widths: list[_Widths],
        reduce: str,
        memory: int,
        keeps_results: bool,
        advance: Advance,
    ) -> None:
        self._graph, self._advance = graph, advance
        double = any(each.element == torch.float64 for each in own.values())
        self._dtype = np.dtype(np.float64 if double else np.float32)
        self._sums = {
            etype: NeighborSums(relation, graph.counts[etype[0]], reduce)
            for etype, relation in graph.relations.items()
            if any(etype[0] in hop for hop in widths[:-1])
        }
        row = {t: sum(sum(hop.get(t, {}).values()) for hop in widths) for t in graph.counts}
        degrees = sum(each.out_degrees.nbytes for each in self._sums.values())
        if memory < (least := 16 * 8 * max(row.values()) + degrees):
            raise FeatureError(
                f"memory={memory:,} is too small. The smallest that works is memory={least}."
            )
        # Either all that has no file stays in memory, or none of it does.
        held = [*widths[1:-1], *(widths if keeps_results else ())]
        size = sum(graph.counts[t] * sum(w.values()) for hop in held for t, w in hop.items())
        size, memory = size * self._dtype.itemsize, memory - degrees
        self._held = size if size <= memory * _RESULTS // 16 else 0
        self._share = (memory - self._held) // 16

    def write(
        self,
        ntype: str,
        kept: list[WholeRows],
        last: Mapping[str, WholeRows],
        out: Destination | None = None,
        about: About | None = None,
    ) -> RowStorage:
        """The `kept` rows of one type, and beside them the hop from the `last` one's rows."""
        etypes = [etype for etype in self._sums if etype[2] == ntype and etype[0] in last]
        terms = [_Term(self._sums[etype], last[etype[0]]) for etype in etypes]
        count, skip = self._graph.counts[ntype], sum(each.width for each in kept)
        width = sum(term.sources.width for term in terms)
        with writing_rows((count, skip + width), self._dtype, out, self._held) as writer:
            rescans = not all(self._is_at_hand(term.sources) for term in terms)
            size = self._share * _SUMS if rescans else min(_BLOCK_BYTES, self._share * _SUMS)
            block = self._rows_in(size, width, count)
            whole = writer.array
            if whole is not None and rescans:
                block = max(1, count)
            sums = np.empty((block if whole is None else 0, width), self._dtype)
            for start in range(0, count, block):
                stop = min(count, start + block)
                target = sums[: stop - start] if whole is None else whole[start:stop]
                self._sum(terms, start, target, 0 if whole is None else skip)
                for rows in self._beside(kept, start, target, skip + width, whole is not None):
                    writer.add(rows)
                self._advance(stop - start)
            self._graph._check_files()
            return writer.finish(about)

    def _sum(self, terms: list[_Term], start: int, out: Array, column: int) -> None:
        for sums, sources in terms:
            self._graph._check_files()
            for first, rows in self._pieces(sources):
                sums.add(rows, first, start, out, column)
            column += sources.width

    def _is_at_hand(self, sources: WholeRows) -> bool:
        """Whether the kernel can read them where they are, without going over the budget."""
        with sources.lend(self._dtype) as matrix:
            if matrix is None:
                return False
            return not sources.storage.maps() or matrix.nbytes <= self._share * _SOURCES

    def _pieces(self, sources: WholeRows) -> Iterator[tuple[int, Array]]:
        if self._is_at_hand(sources):
            with sources.lend(self._dtype) as matrix:
                yield 0, matrix  # type: ignore[misc]
            sources.unmap()
            return
        step = self._rows_in(self._share * _SOURCES, sources.width, sources.rows)
        buffer = np.empty((step, sources.width), self._dtype)
        for first in range(0, max(1, sources.rows), step):
            rows = buffer[: sources.rows - first]
            self._copy(sources, first, rows)
            rows.flags.writeable = False
            yield first, rows

    def _beside(
        self, kept: list[WholeRows], start: int, sums: Array, width: int, in_place: bool
    ) -> Iterator[Array]:
        """Whole rows, from a block of their sums."""
        step = self._rows_in(min(self._share, _BLOCK_BYTES), width, len(sums))
        buffer = np.empty((0 if in_place else step, width), self._dtype)
        for at in range(0, len(sums), step):
            rows = part = sums[at : at + step]
            if kept and not in_place:
                rows = buffer[: len(part)]
                rows[:, width - part.shape[1] :] = part
            column = 0
            for each in kept:
                self._copy(each, start + at, rows[:, column : column + each.width])
                column += each.width
            yield rows

    def _copy(self, rows: WholeRows, first: int, out: Array) -> None:
        threads = thread_count()
        step = self._rows_in(min(self._share // 4 // threads, _STEP_BYTES), rows.width, len(out))
        starts, between = range(0, len(out), step), self._rows_in(self._share, rows.width, len(out))
        threads = min(threads, out.nbytes // _STEP_BYTES)
        copies = on_threads(lambda a: rows.read_into(first + a, out[a : a + step]), starts, threads)
        for at, _ in zip(starts, copies, strict=True):
            if (at + step) // between > at // between or at + step >= len(out):
                rows.unmap()

    def _rows_in(self, size: int, width: int, most: int) -> int:
        return max(1, min(most, size // max(1, width * self._dtype.itemsize)))
