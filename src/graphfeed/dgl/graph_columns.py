"""The graph's own columns as storages, for the marks that nothing attached serves."""

import contextlib
from typing import Any

import dgl
from dgl.frame import Column

from graphfeed.features.foreign import ForeignStorage
from graphfeed.features.opening import as_storage
from graphfeed.graph.names import AnyType, EdgeType
from graphfeed.loader.attachments import Attachment, Attachments, Matches

_MARKS_ONLY = "marks"  # no placement has this `on`


class WithGraph(Attachments):
    """For one pass. `graph` is anything with DGL's `get_node_storage` and `get_edge_storage`."""

    def __init__(self, items: tuple[Attachment, ...], graph: Any) -> None:
        super().__init__(items)
        self._graph = graph.local_var() if isinstance(graph, dgl.DGLGraph) else graph
        self._served: dict[object, Matches] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Attachments, (self.items,)

    def matches(
        self, kind: str, types: tuple[AnyType, ...], reverses: tuple[EdgeType, ...] = ()
    ) -> Matches:
        if (found := self._served.get((kind, types, reverses))) is None:
            found = super().matches(kind, types, reverses)
            if kind != "data":
                found = _OrFromGraph(found, self._graph, kind, types)
            self._served[kind, types, reverses] = found
        return found

    def summary(self) -> str:
        return f"The graph has no such column. {super().summary()}"


class _OrFromGraph(Matches):
    def __init__(self, attached: Matches, graph: Any, kind: str, types: tuple[AnyType, ...]):
        self._attached, self._graph, self._kind, self._all = attached, graph, kind, types

    def __missing__(self, name: str) -> dict[AnyType, Attachment]:
        matches = dict(self._attached[name])
        for type_ in self._all:
            if type_ not in matches and (column := self._column(name, type_)) is not None:
                rows = column.clone().data if isinstance(column, Column) else column
                storage = ForeignStorage(as_storage(rows), f"the graph's {name!r}")
                matches[type_] = Attachment(self._kind, name, type_, _MARKS_ONLY, storage)
        self[name] = matches
        return matches

    def _column(self, name: str, type_: AnyType) -> object:
        graph = self._graph
        # Blocks that were sampled along out-edges have their types turned round.
        if self._kind == "edge" and type_ not in getattr(graph, "canonical_etypes", [type_]):
            type_ = type_[::-1]
        with contextlib.suppress(KeyError, dgl.DGLError):
            return getattr(graph, f"get_{self._kind}_storage")(name, type_)
        return None
