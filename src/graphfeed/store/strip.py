"""Decides what of a sample is structure, to be stored, and what is features, to be left out."""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphfeed._util.aliases import Sample
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError, SampleError
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import NID, PYG_SLICES, SAMPLER_COLUMNS, SAMPLER_FIELDS
from graphfeed.interop.adapter import Table
from graphfeed.interop.registry import adapter_named, adapter_of
from graphfeed.interop.roles import Role, map_roles
from graphfeed.store import limits
from graphfeed.store.encode import encode_sample

#: A graph with one of these in its `attrs` is a batch already.
_OF_A_BATCH = frozenset({"batch_size", PYG_SLICES})


class Notes(NamedTuple):
    """What some samples were like. `|` gives the notes on both sets."""

    has_blocks: bool = False
    #: Whether any was other than single graphs, which a loader still has to batch.
    has_batches: bool = False
    #: Those of the names to keep that occurred.
    kept: frozenset[str] = frozenset()
    #: PyG's attributes that were left out as features, and those stored as the whole graph's.
    dropped: frozenset[str] = frozenset()
    whole: frozenset[str] = frozenset()
    #: What was left out although no storage could give it back: columns that are not arrays of
    #: numbers, and Python attributes of a graph.
    lists: frozenset[str] = frozenset()
    extras: frozenset[str] = frozenset()

    def losses(self) -> Iterator[str]:
        """The warnings that are due."""
        if self.lists:
            yield (
                f"the store leaves out {listing(sorted(self.lists))} as features, but they are not "
                "arrays of numbers, which a loader could join again. Store them with keep=."
            )
        if self.extras:
            yield (
                f"the store leaves out {listing(sorted(self.extras))}, which the graphs have as "
                "Python attributes. Put them in graph.attrs or, in PyG, under names without a "
                "leading underscore."
            )

    def __or__(self, other: "Notes") -> "Notes":
        if unsure := sorted(self.dropped & other.whole | self.whole & other.dropped):
            raise SampleError(
                f"{unsure[0]!r} has a row per node or edge in one sample but not in another, so "
                f"it is unclear whether it is a feature. Store it with keep=[{unsure[0]!r}]. "
                "An attribute of the whole graph should have a first dimension of 1."
            )
        return Notes(*map(operator.or_, self, other))


Record = tuple[bytes, Notes]


class Recorder(NamedTuple):
    """Turns a sample into a record of its structure. It has no state, so threads may share it."""

    edge_ids: bool
    keep: frozenset[str]

    def __call__(self, sample: Sample) -> Record:
        blocks: list[bool] = []
        batches: list[bool] = []
        kept: set[str] = set()
        dropped: set[str] = set()
        whole: set[str] = set()
        lists: set[str] = set()
        extras: set[str] = set()

        def strip(value: object, role: Role, key: object) -> object:
            adapter = adapter_of(value)
            if adapter is None:
                return value
            verdicts: dict[str, bool] = {}
            own = set(adapter.attrs(value).get(SAMPLER_COLUMNS, ()))

            def keeps(table: Table, name: str) -> bool:
                verdicts[name] = self._keeps(role, table, name, name in own)
                if not verdicts[name] and _cannot_be_joined(table.columns.get(name)):
                    lists.add(name)
                return verdicts[name]

            graph = adapter.to_native(value, keeps)
            if adapter.format == "pyg":  # it tells features by their shape, one sample at a time
                dropped.update(name for name, verdict in verdicts.items() if not verdict)
                whole.update(graph.attrs)
            kept.update(verdicts.keys() - {NID}, graph.attrs)
            if self.keep:
                kept.update(n for part in graph.frames.values() for f in part.values() for n in f)
            extras.update(adapter.extras(value))
            blocks.append(graph.is_block)
            sampled = role is Role.PAIRS or adapter_named("native").is_sampled(graph)
            batched = bool(graph.batch_counts) or not _OF_A_BATCH.isdisjoint(graph.attrs)
            batches.append(sampled or graph.is_block or batched)
            return graph

        try:
            record = encode_sample(map_roles(sample, strip))
        except RecursionError:
            raise SampleError(f"a sample may be nested at most {limits.NESTING} deep") from None
        # A name that one sample has in both ways says nothing of the other samples.
        names = map(frozenset, (self.keep & kept, dropped - whole, whole - dropped, lists, extras))
        return record, Notes(any(blocks), any(batches) or not batches, *names)

    def _keeps(self, role: Role, table: Table, name: str, sampled: bool) -> bool:
        if name == NID:
            # The ids of seed pairs are few, and their labels are joined by them.
            return self.edge_ids or table.part != "edge" or role is Role.PAIRS
        if name in self.keep:
            return True
        if is_mark(column := table.columns[name]):
            return column.id_ is not None
        if sampled or name in SAMPLER_FIELDS:
            return True
        if table.ids is None and table.rows:
            raise GraphError(
                f"the feature {name!r} cannot be left out of a graph and joined again later: "
                f"{table.lacks_ids()}. Add the ids, or store it with keep=[{name!r}]."
            )
        return False


def _cannot_be_joined(column: object) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind not in "biufc"
    return isinstance(column, list | tuple)
