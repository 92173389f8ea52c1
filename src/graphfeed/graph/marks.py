"""Marks: placeholders for the features that the loader will fetch."""

import sys
from typing import Any


class LazyFeature:
    """Stands for rows of an attached feature until the loader fetches them.

    `name` is the attachment's name and defaults to the key that the mark is stored under. In a
    graph, `id_` defaults to the graph's original ids. Outside one it is required, and the rows
    come from `attach_data`:

        sample = (graph, gf.LazyFeature("label", torch.tensor([17])))
    """

    __slots__ = ("id_", "name")

    def __init__(self, name: str | None = None, id_: Any = None) -> None:
        self.name = name
        self.id_ = id_

    def to(self, *args: Any, **kwargs: Any) -> "LazyFeature":
        return self

    def __repr__(self) -> str:
        ids = "" if self.id_ is None else f", id_={self.id_!r}"
        return f"LazyFeature({self.name!r}{ids})"


class PlacedMark(LazyFeature):
    """A mark that remembers how it was asked for.

    `kind` is "node" or "edge": a PyG `Data` keeps both in one namespace. `any_type` says that the
    name was given without a type, so types that have no storage for it get nothing.
    """

    __slots__ = ("any_type", "kind")

    def __init__(self, name: str | None, id_: Any, kind: str, any_type: bool) -> None:
        super().__init__(name, id_)
        self.kind = kind
        self.any_type = any_type


def is_mark(value: object) -> bool:
    """Whether `value` is our mark or DGL's. DGL's can exist only once DGL has been imported."""
    if isinstance(value, LazyFeature):
        return True
    return isinstance(value, getattr(sys.modules.get("dgl.frame"), "LazyFeature", ()))
