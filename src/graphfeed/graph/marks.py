"""Marks: placeholders for the features that the loader will fetch."""

import sys
from typing import TypeGuard

from graphfeed._util.aliases import Ids


class LazyFeature:
    """Stands for rows of an attached feature until the loader fetches them.

    Args:
        name: The name of the attachment. By default, the key that the mark is stored under.
        id_: The ids of the rows. In a graph, they default to its original ids. Outside one they are
            required, and the rows come from `attach_data`.

    Example:
        ```python
        loader = gf.GraphDataLoader([gf.LazyFeature("label", torch.tensor([17]))], batch_size=None)
        loader.attach_data("label", labels)
        [label] = loader
        ```
    """

    __slots__ = ("id_", "name")

    def __init__(self, name: str | None = None, id_: Ids | int | None = None) -> None:
        self.name = name
        self.id_ = id_

    def to(self, *args: object, **kwargs: object) -> "LazyFeature":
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

    def __init__(self, name: str | None, id_: Ids | int | None, kind: str, any_type: bool) -> None:
        super().__init__(name, id_)
        self.kind = kind
        self.any_type = any_type


def is_mark(value: object) -> TypeGuard[LazyFeature]:
    """Whether `value` is our mark or DGL's. DGL's can exist only once DGL has been imported."""
    if isinstance(value, LazyFeature):
        return True
    return isinstance(value, getattr(sys.modules.get("dgl.frame"), "LazyFeature", ()))
