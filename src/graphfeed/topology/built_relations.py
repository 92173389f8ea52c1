"""Relations that are built in files, within a budget of memory, and are then published as they lie.

This is `build_relation` for edges that do not fit in memory, and gives the same bytes:

    with publishing(folder, TOPOLOGY, overwrite) as publication:
        writer = saved.Writer(publication)
        with workspace(folder) as space:
            [dealt] = deal(space, chunks, [Side("0", mirror)], memory)
            built = {etype: sort_buckets(space, dealt, (num_src, num_dst), memory)}
            layout = describe(built, counts, {})
            add_files(writer, built.values())
        publication.finish(writer.sealed(layout))

`chunks` yields `(src, dst, {name: values})`, and is read once. A second side, with `backward=True`,
makes the reverse type in the same pass. Edge data are stored in the dtype that they come in, so
pass them through `as_numbers`, and yield an empty chunk if there are no edges.
"""

import contextlib
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import xxhash

from graphfeed._runtime.parallel import on_threads
from graphfeed._runtime.progress_bar import Advance
from graphfeed._util.aliases import Array, Fields
from graphfeed.graph.names import AnyType, EdgeType
from graphfeed.io.workspace import Workspace, damaged
from graphfeed.store.runners import in_order, is_on_this_machine
from graphfeed.topology import saved
from graphfeed.topology.buckets import Border, Bucket, Stretch, divide, final_path, read_into
from graphfeed.topology.digests import Digest, Entry, entry_of, name_of
from graphfeed.topology.edge_dealing import CUTS, SHARE, Dealt, threads_within
from graphfeed.topology.node_columns import NodeColumns
from graphfeed.topology.relation import Relation
from graphfeed.topology.sorted_runs import FEWEST_RECORDS, FIELDS

#: A small bucket stays in the processor's cache, but its stretch of each run must be worth a read.
_BUCKET_RECORDS, _STRETCH_RECORDS = 1 << 21, 1 << 15
_CLUSTER_TASKS = 256
_HASHED_BYTES = 1 << 18


class BuiltArray(NamedTuple):
    path: str
    dtype: np.dtype[np.generic]
    digest: Digest


class Built(NamedTuple):
    """A relation whose arrays are files in a workspace."""

    num_ids: int
    mirrored: bool
    indptr: BuiltArray
    entries: BuiltArray
    edata: dict[str, BuiltArray]

    @property
    def arrays(self) -> list[BuiltArray]:
        return [self.indptr, self.entries, *self.edata.values()]


def _bucket_sizes(dealt: Dealt, memory: int, executor: Executor | None) -> tuple[int, int]:
    """The records in a bucket, and the number of buckets that may be under way at once."""
    record = FIELDS * max((run.width for run in dealt.runs), default=4)
    # A record may also have a place, and a node of its own, with a cursor and two starts.
    each = record + 32 + 2 * sum(dtype.itemsize for dtype in dealt.dtypes()[1:])
    room, threads = memory // SHARE // each, threads_within(memory)
    wanted = max(_BUCKET_RECORDS, _STRETCH_RECORDS * len(dealt.runs))
    size = max(FEWEST_RECORDS, min(wanted, room // threads))
    if executor is None:
        return size, 2 * threads  # those that wait hold no memory
    if is_on_this_machine(executor):
        return size, max(1, min(room // size, 4 * threads))
    return size, _CLUSTER_TASKS


def sort_buckets(
    space: Workspace,
    dealt: Dealt,
    counts: tuple[int, int],
    memory: int,
    executor: Executor | None = None,
    advance: Advance = lambda records: None,
) -> Built:
    """Turn runs into the final arrays, going on from the buckets that `space` has finished.

    `counts` are the numbers of nodes of the relation's own sources and destinations, and must be
    no less than `dealt.counts`. The runs are freed on the way.
    """
    dealt = dealt._replace(counts=counts)
    size, window = _bucket_sizes(dealt, memory, executor)
    space.expect({dealt.name: dealt.disk_needed(memory)})
    written = size * sum(dtype.itemsize for dtype in dealt.dtypes())
    window = min(window, 1 + (space.room - space.needed) // written)
    progress = _Progress(space, dealt, advance)
    stem, dtypes, sent = progress.stem, dealt.dtypes(), deque[Bucket]()

    def buckets() -> Iterator[Bucket]:
        if progress.border.node < counts[1]:
            for each in divide(stem, dealt.runs, counts[1], size, progress.border):
                sent.append(Bucket(stem, *each, dtypes))
                yield sent[-1]

    if executor is None:
        results = on_threads(Bucket.write, buckets(), threads_within(memory), window)
    else:
        results = in_order(executor, Bucket.write, buckets(), window)
    with contextlib.closing(results):
        for spans, total in results:
            progress.add(sent.popleft(), spans, total)
    indptr, entries, *columns = progress.finish()
    edata = dict(zip(dealt.edata, columns, strict=True))
    return Built(dealt.num_ids, dealt.mirror, indptr, entries, edata)


class _Progress:
    """The finished start of the final arrays. It is hashed while the page cache still has it."""

    def __init__(self, space: Workspace, dealt: Dealt, advance: Advance) -> None:
        self._space, self._dealt, self._advance = space, dealt, advance
        self.stem, self._note = space.path_of(dealt.name), f"{dealt.name}-sorted"
        self._arrays = [
            BuiltArray(final_path(self.stem, number), dtype, Digest())
            for number, dtype in enumerate(dealt.dtypes())
        ]
        self._buffer = np.empty(_HASHED_BYTES, np.uint8)
        self._freed = [0] * len(dealt.runs)
        self.border, self._total = Border(), 0
        if (noted := space.recall(self._note)) is None:
            for array in self._arrays:
                with open(array.path, "wb") as file:  # without nodes there are no buckets
                    file.write(bytes(array.dtype.itemsize * (array is self._arrays[0])))
            return
        self.border, self._total = Border(*noted["border"]), noted["total"]
        for array, (name, size) in zip(self._arrays, noted["arrays"], strict=True):
            self._hash(array, size)
            if array.digest.name != name:
                raise damaged(array.path)

    def add(self, bucket: Bucket, spans: list[tuple[int, int, int]], total: int) -> None:
        for array, (offset, size, checksum) in zip(self._arrays, spans, strict=True):
            if offset != array.digest.size or self._hash(array, size) != checksum:
                raise damaged(array.path)
        self.border, self._total = bucket.high, self._total + total
        arrays = [(array.digest.name, array.digest.size) for array in self._arrays]
        self._space.note(
            self._note, {"border": self.border, "total": self._total, "arrays": arrays}
        )
        for stretch in bucket.stretches:
            self._free(stretch)

    def finish(self) -> list[BuiltArray]:
        dealt, (indptr, *others) = self._dealt, self._arrays
        if not dealt.counts[1]:
            self._hash(indptr, indptr.dtype.itemsize)
        complete = all(a.digest.size == dealt.records * a.dtype.itemsize for a in others)
        if not complete or (self._total - dealt.total) % (1 << 32):
            raise damaged(self.stem)
        for run in dealt.runs:
            for column in (None, *range(len(dealt.edata))):
                with contextlib.suppress(FileNotFoundError):
                    os.remove(run.path(self.stem, column))
        for array in self._arrays:  # publishing would do it, but a kill there would lose the work
            with open(array.path, "r+b") as file:
                file.truncate(array.digest.size)
                os.fsync(file.fileno())
        return self._arrays

    def _hash(self, array: BuiltArray, size: int) -> int:
        """Take its next bytes into its digest. Returns their own checksum."""
        hasher, end = xxhash.xxh3_64(), array.digest.size + size
        while (start := array.digest.size) < end:
            piece = read_into(array.path, start, self._buffer[: end - start])
            hasher.update(array.digest.update(piece))
        if array is self._arrays[1]:
            self._advance(size // array.dtype.itemsize)
        return hasher.intdigest()

    def _free(self, stretch: Stretch) -> None:
        """The next bucket's stretch overlaps this one, by less than the spacing of the marks."""
        run, start, stop = stretch
        start = max(start, stop - run.spacing)
        if start - self._freed[run.number] > run.records // CUTS:
            self._freed[run.number] = start
            os.truncate(run.path(self.stem), run.offset(start))
            for number, dtype in enumerate(self._dealt.edata.values()):
                os.truncate(run.path(self.stem, number), (run.records - start) * dtype.itemsize)


def describe(
    built: Mapping[EdgeType, Built],
    counts: dict[str, int],
    reverses: dict[EdgeType, EdgeType],
    prints: Mapping[AnyType, str] | None = None,
    ndata: NodeColumns | None = None,
) -> Fields:
    """As `saved.describe`. The caller adds the files of `ndata`, which are arrays."""
    entries: dict[int, Entry] = {}

    def stand_in(array: BuiltArray) -> Array:
        entries[id(empty := np.empty(0))] = array.digest.entry(array.dtype)
        return empty

    def entry(array: Array) -> Entry:
        return entries.get(id(array)) or entry_of(
            name_of(array.view(np.uint8)), len(array), array.dtype
        )

    relations = {
        etype: Relation(
            stand_in(each.indptr),
            stand_in(each.entries),
            each.num_ids,
            each.mirrored,
            {name: stand_in(column) for name, column in each.edata.items()},
        )
        for etype, each in built.items()
    }
    return saved.describe((relations, counts, reverses), prints or {}, ndata or {}, entry)


def add_files(writer: saved.Writer, built: Iterable[Built]) -> None:
    """Move the relations' files out of their workspace, into the writer's publication."""
    for array in (array for each in built for array in each.arrays):
        writer.adopt(array.path, array.digest)
