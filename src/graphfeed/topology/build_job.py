"""`Topology.build`: from users' edges to a published topology, within a budget of memory."""

import logging
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from graphfeed._runtime.progress_bar import Advance, progress_bar
from graphfeed._util import dtypes
from graphfeed._util.aliases import StorageOptions
from graphfeed._util.messages import size_text
from graphfeed.graph.edges import node_counts
from graphfeed.graph.names import ETYPE, EdgeType, check_etype
from graphfeed.io.artifact import TOPOLOGY, publishing
from graphfeed.io.document import hash_of
from graphfeed.io.folder import Folder
from graphfeed.io.workspace import ScratchError, Workspace, telling_of_full_disk, workspace
from graphfeed.topology import saved
from graphfeed.topology.building import check_node_count, edata_by_type, reverse_types
from graphfeed.topology.built_relations import Built, add_files, describe, sort_buckets
from graphfeed.topology.edge_dealing import Dealt, Side, deal, expect_room, outline
from graphfeed.topology.edge_sources import EdgeSource
from graphfeed.topology.matrix_edges import without_matrices

#: Part of a job's identity. Raise it when scratch files change their meaning.
_SCRATCH_VERSION = 1


class BuildJob:
    """It checks all that can be checked without reading the edges."""

    def __init__(
        self,
        edges: Any,
        num_nodes: object,
        edata: Mapping[str, object],
        add_reverse: bool,
        memory: int,
        options: StorageOptions | None,
    ) -> None:
        edges, self._num_nodes = without_matrices(edges, num_nodes)
        given = edges if isinstance(edges, Mapping) else {ETYPE: edges}
        given = {check_etype(etype): each for etype, each in given.items()}
        self._memory, self._known = memory, self._num_nodes is not None
        self._counts = self._node_counts(dict.fromkeys(given, (0, 0)))
        self._reverses = reverse_types(given) if add_reverse else {}
        self._sources = {
            etype: EdgeSource(etype, given[etype], own, memory, options)
            for etype, own in edata_by_type(edata, given).items()
        }
        #: By given type, the relations that are made of its edges.
        self._sides = {
            etype: {etype: Side(f"{number}", add_reverse and etype[0] == etype[2])}
            for number, etype in enumerate(given)
        }
        for number, (reverse, forward) in enumerate(self._reverses.items(), len(given)):
            self._sides[forward][reverse] = Side(f"{number}", backward=True)

    def run(
        self, folder: Folder, overwrite: bool, executor: Executor | None, progress: bool | None
    ) -> None:
        with (
            telling_of_full_disk(folder.name),
            publishing(folder, TOPOLOGY, overwrite) as publication,
        ):
            writer = saved.Writer(publication)
            with workspace(folder, self._identity()) as space:
                try:
                    built, counts = self._build(space, executor, progress)
                except ScratchError:
                    if not space.resumed:
                        raise
                    message = "the unfinished build in %r is damaged, so it starts afresh"
                    logging.getLogger("graphfeed").warning(message, folder.name)
                    space.clear()
                    built, counts = self._build(space, executor, progress)
                add_files(writer, built.values())
            publication.finish(writer.sealed(describe(built, counts, self._reverses)))

    def _identity(self) -> str | None:
        sources = [source.identity() for source in self._sources.values()]
        sides = [list(each.values()) for each in self._sides.values()]
        job = [_SCRATCH_VERSION, dtypes.NARROW_LIMIT, sources, sides, self._known, self._counts]
        return None if None in sources else hash_of(job)

    def _build(
        self, space: Workspace, executor: Executor | None, progress: bool | None
    ) -> tuple[dict[EdgeType, Built], dict[str, int]]:
        expect_room(space, self._outlines(), self._memory)
        lengths = [source.count for source in self._sources.values()]
        total = None if None in lengths else sum(filter(None, lengths))
        dealt: dict[EdgeType, Dealt] = {}
        with progress_bar(
            _label("Reading edges", space, total is not None), total, progress
        ) as bar:
            for etype, sides in self._sides.items():
                dealt |= zip(sides, self._deal(space, etype, bar), strict=True)
        counts = self._node_counts({etype: dealt[etype].counts for etype in self._sources})
        dealt = {
            etype: dealt[etype]._replace(counts=(counts[etype[0]], counts[etype[2]]))
            for etype in (*self._sources, *self._reverses)
        }
        expect_room(space, list(dealt.values()), self._memory)
        total = sum(each.records for each in dealt.values())
        with progress_bar(_label("Sorting edges", space, True), total, progress) as bar:
            return {
                etype: sort_buckets(space, each, each.counts, self._memory, executor, bar)
                for etype, each in dealt.items()
            }, counts

    def _outlines(self) -> list[Dealt]:
        """The relations, as far as they are known before their edges are read."""
        return [
            outline(side, source.count or 0, [self._counts[t] for t in etype[::2]], edata)
            for etype, source in self._sources.items()
            for edata in [source.dtypes()]
            for side in self._sides[etype].values()
        ]

    def _deal(self, space: Workspace, etype: EdgeType, advance: Advance) -> list[Dealt]:
        sides = list(self._sides[etype].values())
        note = f"{sides[0].name}-dealt"
        if noted := space.recall(note):
            dealt = [Dealt.from_json(each) for each in noted["sides"]]
            advance(dealt[0].num_ids)
            return dealt
        src, dst = (self._counts[t] if self._known else None for t in etype[::2])
        chunks = self._sources[etype].chunks()
        dealt = deal(space, chunks, sides, self._memory, (src, dst), etype, advance)
        space.note(note, {"sides": [each.to_json() for each in dealt]})
        return dealt

    def _node_counts(self, least: Mapping[EdgeType, tuple[int, int]]) -> dict[str, int]:
        """As `from_edges` has them, if each type's sources and destinations need so many nodes."""
        lasts = {
            t: (np.arange(a - 1, a)[:a], np.arange(b - 1, b)[:b]) for t, (a, b) in least.items()
        }
        counts = node_counts(self._num_nodes, lasts, (0, 1), "num_nodes")
        for ntype, count in counts.items():
            check_node_count(count, ntype)
        return counts


def _label(work: str, space: Workspace, known: bool) -> str:
    if not known:
        return work
    label = f"{work} (about {size_text(space.needed)} of disk)"
    logging.getLogger("graphfeed").info("%s", label)
    return label
