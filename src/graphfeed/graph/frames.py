"""Columns of node or edge data, and DGL's ways of spelling access to them."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from graphfeed._util.messages import listing
from graphfeed.errors import GraphError
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import AnyType, TypeIndex, resolve_type

#: A tensor, a mark or, over several types, a dict of those by type. A union would make each of
#: users' reads fail their type checks.
Column: TypeAlias = Any
ColumnMap: TypeAlias = MutableMapping[str, Column]


class Frame(ColumnMap):
    """The columns of one node or edge type: tensors of `rows` rows each, or marks."""

    __slots__ = ("columns", "rows")

    def __init__(self, rows: int, columns: dict[str, Column] | None = None) -> None:
        self.rows = rows
        self.columns = {} if columns is None else columns

    def __getitem__(self, name: str) -> Column:
        try:
            return self.columns[name]
        except KeyError:
            raise KeyError(f"no column {name!r}; the columns are {listing(self.columns)}") from None

    def __setitem__(self, name: str, value: Column) -> None:
        if not isinstance(name, str):
            raise GraphError(f"a column's name must be a string, but got {name!r}")
        if isinstance(value, np.ndarray | list):
            value = torch.tensor(value)
        if isinstance(value, torch.Tensor):
            if value.shape[:1] != (self.rows,):
                raise GraphError(
                    f"column {name!r} needs {self.rows:,} rows, but has shape {tuple(value.shape)}"
                )
        elif not is_mark(value):
            raise GraphError(
                f"column {name!r} must be a tensor or a LazyFeature, not {type(value).__name__}"
            )
        self.columns[name] = value

    def __delitem__(self, name: str) -> None:
        del self.columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __repr__(self) -> str:
        return repr(self.columns)


FramesByType: TypeAlias = dict[Any, Frame]


class TypedColumns(ColumnMap):
    """`ndata` or `edata` over several types: each column is a dict by type."""

    def __init__(self, frames: FramesByType, kind: str) -> None:
        self._frames = frames
        self._kind = kind

    def __getitem__(self, name: str) -> dict[AnyType, Column]:
        found = {type_: frame[name] for type_, frame in self._frames.items() if name in frame}
        if not found:
            raise KeyError(f"no column {name!r}; the columns are {listing(self)}")
        return found

    def __setitem__(self, name: str, values: Column) -> None:
        if not isinstance(values, Mapping):
            raise GraphError(
                f"column {name!r} must be a dict by {self._kind} type, "
                f"since the graph has {listing(self._frames)}"
            )
        types = self._frames if values.keys() <= self._frames.keys() else TypeIndex(self._frames)
        for type_, value in values.items():
            self._frames[resolve_type(type_, types, self._kind)][name] = value

    def __delitem__(self, name: str) -> None:
        for type_ in self[name]:
            del self._frames[type_][name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(name for frame in self._frames.values() for name in frame))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


class TypeSpace(NamedTuple):
    data: Frame


class TypeView:
    """`graph.nodes` or `graph.edges`: call it for the items, or index it by type for `.data`."""

    def __init__(
        self, frames: FramesByType, resolve: Callable[[Any], AnyType], items: Callable[[Any], Any]
    ) -> None:
        self._frames = frames
        self._resolve = resolve
        self._items = items

    def __getitem__(self, type_: AnyType) -> TypeSpace:
        return TypeSpace(self._frames[self._resolve(type_)])

    def __call__(
        self,
        type_: AnyType | None = None,
        /,
        *,
        ntype: str | None = None,
        etype: AnyType | None = None,
    ) -> Any:
        return self._items(self._resolve(type_ or ntype or etype))
