"""Reading a stream of edges once, into the runs of one relation or two."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphfeed._runtime.parallel import on_threads, thread_count
from graphfeed._runtime.progress_bar import Advance
from graphfeed._util.aliases import Array, Fields
from graphfeed._util.dtypes import index_type
from graphfeed.errors import GraphError
from graphfeed.graph.ids import check_range
from graphfeed.graph.names import ETYPE, EdgeType, of_type
from graphfeed.io.workspace import Workspace
from graphfeed.topology.building import check_node_count
from graphfeed.topology.sorted_runs import FIELDS, Run, RunMaker, Unsorted

#: Consecutive edges: sources and destinations of int32 or int64, and edge data by name.
Chunk = tuple[Array, Array, Mapping[str, Array]]

#: Half of a budget is left to the input, the allocator and the libraries.
SHARE = 2
_PIECE = 1 << 15  # edges that stay in the processor's cache while they are checked and copied
_LEAST_PER_THREAD = 8 << 20
_UNDER_WAY = 1 << 24  # records
#: A run's file is cut short only by so many parts of it, or more.
CUTS = 64


class Side(NamedTuple):
    """A relation to be made from the edges."""

    #: It names the relation's files, and so differs from all others in the workspace.
    name: str
    #: Whether it has the reverse of each edge too.
    mirror: bool = False
    #: Whether it has only the reverses, under their forward edges' ids.
    backward: bool = False


class Dealt(NamedTuple):
    """A relation whose runs are on disk."""

    name: str
    mirror: bool
    num_ids: int
    #: One more than the largest source and the largest destination, of the edges as it has them.
    counts: tuple[int, int]
    edata: dict[str, np.dtype[np.generic]]
    runs: Sequence[Run] = ()
    #: The sum of `word_sum` of all that the runs hold.
    total: int = 0

    @property
    def records(self) -> int:
        return self.num_ids * (1 + self.mirror)

    def dtypes(self) -> list[np.dtype[np.generic]]:
        """Those of `indptr`, the entries and the edge data, if `counts` are the node counts."""
        entry = np.dtype([("src", index_type(self.counts[0])), ("id", index_type(self.num_ids))])
        return [index_type(self.records), entry, *self.edata.values()]

    def disk_needed(self, memory: int) -> int:
        """The most that it takes at once. A few buckets are then in runs and arrays both."""
        indptr, entry, *columns = (dtype.itemsize for dtype in self.dtypes())
        record = FIELDS * index_type(max(self.counts) - 1).itemsize
        twice = min(self.records, min(memory // 64, _UNDER_WAY) + self.records // CUTS)
        return (
            self.records * (max(record, entry) + sum(columns))
            + twice * (min(record, entry) + sum(columns))
            + (self.counts[1] + 1) * indptr
        )

    def to_json(self) -> Fields:
        return self._asdict() | {"edata": [(n, dtype.str) for n, dtype in self.edata.items()]}

    @classmethod
    def from_json(cls, fields: Fields) -> "Dealt":
        plain = cls(**fields)
        edata = {name: np.dtype(dtype) for name, dtype in fields["edata"]}
        runs = [Run(*run) for run in plain.runs]
        return plain._replace(counts=(plain.counts[0], plain.counts[1]), edata=edata, runs=runs)


def outline(
    side: Side, num_ids: int, counts: Sequence[int], edata: Mapping[str, np.dtype[np.generic]]
) -> Dealt:
    """A side without runs. `counts` are those of the sources and destinations as they are given."""
    src, dst = [max(counts)] * 2 if side.mirror else counts[:: -1 if side.backward else 1]
    return Dealt(side.name, side.mirror, num_ids, (src, dst), dict(edata))


def threads_within(memory: int) -> int:
    return max(1, min(thread_count(), memory // SHARE // _LEAST_PER_THREAD))


def deal(
    space: Workspace,
    chunks: Iterable[Chunk],
    sides: Sequence[Side],
    memory: int,
    counts: tuple[int | None, int | None] = (None, None),
    etype: EdgeType = ETYPE,
    advance: Advance = lambda edges: None,
) -> list[Dealt]:
    """Read the chunks once, check their ids against `counts`, and write each side's runs.

    A chunk is copied before the next is asked for. Room on the disk is checked as they come.
    """
    threads = threads_within(memory)
    each_run = memory // SHARE // (threads + len(sides) - 1)
    makers = [RunMaker(space.path_of(side.name), side.mirror, each_run) for side in sides]
    seen = [count or 0 for count in counts]
    dtypes: dict[str, np.dtype[np.generic]] = {}

    def outlines() -> list[Dealt]:
        return [outline(s, m.num_ids, seen, dtypes) for s, m in zip(sides, makers, strict=True)]

    def filled() -> Iterator[Unsorted]:
        for src, dst, edata in _pieces(chunks, dtypes, etype):
            largest = [_largest(ids, counts[end], etype, end) for end, ids in enumerate((src, dst))]
            seen[:] = (max(count, most + 1) for count, most in zip(seen, largest, strict=True))
            for side, maker in zip(sides, makers, strict=True):
                ends = (dst, src) if side.backward else (src, dst)
                yield from maker.add(*ends, edata, max(seen) - 1)
            advance(len(src))
        for maker in makers:
            yield from maker.flush()

    def with_room(run: Unsorted) -> Unsorted:
        expect_room(space, outlines(), memory, so_far=True)
        return run

    totals = {space.path_of(side.name): 0 for side in sides}
    written = on_threads(lambda run: (run.stem, run.write()), map(with_room, filled()), threads)
    with contextlib.closing(written):
        for stem, total in written:
            totals[stem] += total
    return [
        each._replace(runs=maker.runs, total=total)
        for each, maker, total in zip(outlines(), makers, totals.values(), strict=True)
    ]


def _pieces(
    chunks: Iterable[Chunk], dtypes: dict[str, np.dtype[np.generic]], etype: EdgeType
) -> Iterator[Chunk]:
    """Short chunks. `dtypes` gets the types of the first one's edge data, which all must share."""
    for number, (src, dst, edata) in enumerate(chunks):
        own = {name: edata[name].dtype.newbyteorder("=") for name in sorted(edata)}
        if not number:
            dtypes |= own
        for name in sorted(own.keys() | dtypes.keys()):
            if name not in own or name not in dtypes or own[name] != dtypes[name]:
                raise GraphError(
                    f"the edata {name!r}{of_type(etype)} have dtype {dtypes.get(name)} in one part "
                    f"and {own.get(name)} in another"
                )
        for start in range(0, len(src), _PIECE):
            piece = slice(start, start + _PIECE)
            yield src[piece], dst[piece], {name: edata[name][piece] for name in own}


def expect_room(
    space: Workspace, relations: Sequence[Dealt], memory: int, so_far: bool = False
) -> None:
    nodes = max((each.counts[1] for each in relations), default=0)
    hint = (
        f". That is mostly for {nodes:,} nodes, since every number up to the largest id is one. "
        "For ids with gaps, use gf.import_dataset."
    ) * (nodes > 100 * sum(each.records for each in relations) > 0)
    space.expect({each.name: each.disk_needed(memory) for each in relations}, so_far, hint)


def _largest(ids: Array, count: int | None, etype: EdgeType, end: int) -> int:
    largest = int(ids.max())
    if ids.min() < 0 or (count is not None and largest >= count):
        what = f"the {('sources', 'destinations')[end]} of the edges{of_type(etype)}"
        check_range(ids, largest + 1 if count is None else count, what)
    check_node_count(largest + 1, etype[2 * end])
    return largest
