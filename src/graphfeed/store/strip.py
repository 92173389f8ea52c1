"""Decides what of a sample is structure, to be stored, and what is features, to be left out."""

from collections.abc import Collection
from functools import partial
from typing import Any

from graphfeed.core.errors import GraphError
from graphfeed.core.marks import is_mark
from graphfeed.core.names import NID, SAMPLER_FIELDS
from graphfeed.interop.adapters import adapter_named, adapter_of
from graphfeed.interop.base import Table
from graphfeed.interop.roles import Role, map_roles


class Stripper:
    """Turns samples into our own graphs without features, and notes what kind they were."""

    def __init__(self, edge_ids: bool, keep: Collection[str]) -> None:
        self.edge_ids = edge_ids
        self.keep = keep
        self.kept: set[str] = set()
        self.has_blocks = False
        #: Whether every sample so far held single graphs, which a loader still has to batch.
        self.single_graphs = True

    def __call__(self, sample: Any) -> Any:
        graphs: list[tuple[Any, Role]] = []

        def strip(value: Any, role: Role, key: Any) -> Any:
            adapter = adapter_of(value)
            if adapter is None:
                return value
            graph = adapter.to_native(value, partial(self._keeps, role))
            self.kept.update(graph.attrs)
            graphs.append((graph, role))
            return graph

        stripped = map_roles(sample, strip)
        self.has_blocks |= any(graph.is_block for graph, _ in graphs)
        self.single_graphs &= bool(graphs) and not any(
            graph.is_block
            or graph.batch_counts
            or adapter_named("native").is_sampled(graph)
            or role is Role.PAIRS
            for graph, role in graphs
        )
        return stripped

    def _keeps(self, role: Role, table: Table, name: str) -> bool:
        if name == NID:
            # The ids of seed pairs are few, and their labels are joined by them.
            return self.edge_ids or table.part != "edge" or role is Role.PAIRS
        column = table.columns[name]
        if name in self.keep:
            self.kept.add(name)
            return True
        if is_mark(column):
            return column.id_ is not None
        if name in SAMPLER_FIELDS:
            return True
        if table.ids is None and table.rows:
            raise GraphError(
                f"the feature {name!r} cannot be left out of a graph and joined again later: "
                f"{table.lacks_ids()}. Add the ids, or store it with keep=[{name!r}]."
            )
        return False
