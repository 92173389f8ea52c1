"""Works out which rows a batch needs and where each goes. Nothing is fetched here."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from graphfeed import errors
from graphfeed._util.aliases import Array, Sample
from graphfeed.graph.frames import ColumnMap
from graphfeed.graph.ids import as_ids
from graphfeed.graph.marks import LazyFeature, is_mark
from graphfeed.graph.names import ADDED_REVERSES, BY_POSITION, AnyType, of_type
from graphfeed.interop.adapter import Adapter, AnyGraph, Table, tables_by_type
from graphfeed.interop.registry import adapter_of
from graphfeed.interop.roles import Role, map_roles
from graphfeed.interop.walk import map_leaves
from graphfeed.loader.attachments import ATTACH, Attachment, Attachments, Matches


class Request(NamedTuple):
    attachment: Attachment
    ids: Array
    deliver: Callable[[torch.Tensor], None]


class _Slot:
    """Holds the place of a mark outside any graph until its rows arrive."""

    rows: torch.Tensor

    def fill(self, rows: torch.Tensor) -> None:
        self.rows = rows


class _Found(NamedTuple):
    adapter: Adapter
    graph: AnyGraph
    role: Role
    tables: list[Table]
    attrs: ColumnMap
    #: By kind and `on`: the tables that such features go to, and who serves their types.
    places: dict[tuple[str, str | None], tuple[dict[AnyType, list[Table]], Matches | None]]


class Join:
    """One batch on its way: a copy of the sample, and the requests that will complete it."""

    def __init__(
        self, sample: Sample, number: int, attachments: Attachments, convert: bool
    ) -> None:
        self.number = number
        self.requests: list[Request] = []
        self._attachments = attachments
        self._convert = convert
        self._graphs: list[_Found] = []
        self._filled: dict[tuple[int, str], Table] = {}
        self._has_slots = False
        self._batch = map_roles(sample, self._visit)
        marked = [self._follow_marks(found) for found in self._graphs]
        unmarked = not self._has_slots and not any(marked)
        for kind, name, on in attachments.placements:
            for found in self._graphs if unmarked or on else ():
                self._place(kind, name, on, found)

    def batch(self) -> Sample:
        """The finished batch. Every request must have been delivered."""
        if self._has_slots:
            return map_leaves(self._batch, lambda v: v.rows if isinstance(v, _Slot) else v)
        return self._batch

    def _visit(self, value: Sample, role: Role, key: object) -> object:
        if adapter := adapter_of(value):
            graph = adapter.copy(value)
            found = _Found(adapter, graph, role, adapter.tables(graph), adapter.attrs(graph), {})
            self._graphs.append(found)
            return graph
        if is_mark(value):
            slot, self._has_slots = _Slot(), True
            self._request_data(value, key, slot.fill)
            return slot
        numeric = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc"
        if self._convert and numeric:  # as PyTorch's loader does
            return torch.from_numpy(np.array(value, value.dtype.newbyteorder("=")))
        return value

    def _follow_marks(self, found: _Found) -> bool:
        """Request what the graph's marks ask for, and return whether it has any."""
        marks = [(table, key, mark) for table in found.tables for key, mark in table.marks()]
        attrs = found.attrs
        placed = {key for table, key, _ in marks if table.columns is attrs}
        loose = [(key, mark) for key, mark in attrs.items() if key not in placed and is_mark(mark)]
        if not marks and not loose:
            return False
        for key, mark in loose:
            if table := self._table_of_loose_mark(found, mark.name or key, mark):
                marks.append((table, key, mark))
            else:
                self._request_data(mark, key, partial(attrs.__setitem__, key))
        kinds = {table.kind for table, _, _ in marks}
        matches = {kind: self._matches(kind, found, found.tables) for kind in kinds}
        for table, key, mark in marks:
            name, kind = mark.name or key, table.kind
            served = matches[kind][name]
            if table.type in served:
                self._request(served[table.type], table, key, mark.id_)
            elif getattr(mark, "any_type", False) and served:
                del table.columns[key]
            else:
                raise self._missing(f"the {kind} feature {name!r}{of_type(table.type)}", kind)
        return True

    def _table_of_loose_mark(self, found: _Found, name: str, mark: LazyFeature) -> Table | None:
        """On a PyG `Data`, a mark set by hand does not say whether it is for nodes or for edges."""
        if mark.id_ is not None and self._attachments.has("data", name):
            return None
        shared = [table for table in found.tables if table.columns is found.attrs]
        tables = [table for table in shared if self._attachments.has(table.kind, name)]
        if len(tables) > 1:
            raise errors.FeatureError(
                f"{name!r} is attached for both nodes and edges, so a mark on a Data could mean "
                "either. Place it with gf.mark(data, ndata=...) or gf.mark(data, edata=...)."
            )
        return next(iter(tables or (shared if mark.id_ is None else ())), None)

    def _place(self, kind: str, name: str, on: str | None, found: _Found) -> None:
        """Request a feature for the rows that it goes to when no mark says."""
        if (kind, on) not in found.places:
            tables = _destinations(kind, on, found)
            matches = self._matches(kind, found, found.tables + tables) if tables else None
            found.places[kind, on] = tables_by_type(tables), matches
        by_type, matches = found.places[kind, on]
        for type_, attachment in () if matches is None else matches[name].items():
            for table in by_type.get(type_, ()) if attachment.on == on else ():
                self._request(attachment, table, name, None)
                if not on and table.rows and BY_POSITION in found.attrs:
                    _warn_of_positions(attachment)

    def _matches(self, kind: str, found: _Found, tables: list[Table]) -> Matches:
        types = tuple(dict.fromkeys(table.type for table in tables if table.kind == kind))
        return self._attachments.matches(kind, types, tuple(found.attrs.get(ADDED_REVERSES, ())))

    def _request(self, attachment: Attachment, table: Table, key: str, ids: object) -> None:
        earlier = self._filled.get((id(table.columns), key))
        if earlier is not None and earlier.kind != attachment.kind:
            raise errors.FeatureError(
                f"a PyG Data has one attribute of each name, but {key!r} is attached for both its "
                "nodes and its edges. Give one of them another name."
            )
        if earlier is not None and earlier.type == table.type:
            return
        self._filled[id(table.columns), key] = table
        ids = table.ids if ids is None else ids
        if ids is None and table.rows:
            hint = " Was its store written with edge_ids=False? Or is it bidirectional, with types?"
            hint *= table.kind == "edge"
            raise errors.GraphError(
                f"{attachment} cannot be joined to a graph in batch {self.number}: "
                f"{table.lacks_ids()}.{hint}"
            )
        what = f"the ids for {attachment} in batch {self.number}"
        array = as_ids(() if ids is None else ids, what)
        if array.shape != (table.rows,):
            raise errors.GraphError(
                f"{what} have shape {array.shape}, but the graph has {table.rows:,} {table.kind}s"
            )
        self.requests.append(Request(attachment, array, partial(table.put, key)))

    def _request_data(
        self, mark: LazyFeature, key: object, deliver: Callable[[torch.Tensor], None]
    ) -> None:
        name = mark.name or key
        if not isinstance(name, str) or mark.id_ is None:
            raise errors.SampleError(
                f"batch {self.number} has a LazyFeature outside a graph, which needs a name and id_"
            )
        served = self._attachments.matches("data", ("",))[name]
        if not served:
            raise self._missing(f"the data {name!r}", "data")
        ids = as_ids(mark.id_, f"the ids for {served['']} in batch {self.number}")
        self.requests.append(Request(served[""], ids, deliver))

    def _missing(self, what: str, kind: str) -> errors.MissingStorageError:
        return errors.MissingStorageError(
            f"batch {self.number} is marked for {what}, which has no storage; give one with "
            f"{ATTACH[kind]}. {self._attachments.summary()}"
        )


def _warn_of_positions(attachment: Attachment) -> None:
    warnings.warn(
        f"{attachment} goes to the blocks by edge id, but to the seed pairs by their "
        "position among the seeds. Attach it with on='blocks' or on='pairs', or give "
        "the pairs their edge ids with Seeds(ids=).",
        errors.GraphfeedWarning,
        stacklevel=1,
    )


def _destinations(kind: str, on: str | None, found: _Found) -> list[Table]:
    role = found.role
    if kind == "edge":
        if on == "pairs" and Role.MESSAGES in role:
            return found.adapter.seed_tables(found.graph, "edge") or []
        roles = {None: Role.MESSAGES | Role.PAIRS, "blocks": Role.MESSAGES, "pairs": Role.PAIRS}
        return [table for table in found.tables if table.part == "edge"] if role & roles[on] else []
    parts = set()
    if on != "outputs" and Role.INPUTS in role:
        parts |= {"src", "node"}
    if on != "inputs" and Role.OUTPUTS in role:
        if on == "outputs" and (seeds := found.adapter.seed_tables(found.graph, "node")):
            return seeds
        parts |= {"dst", "node"}
    return [table for table in found.tables if table.part in parts]
