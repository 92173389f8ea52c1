"""The walk over a sample: nested tuples, lists, dicts and dataclasses, with anything as leaves."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import torch

from graphfeed._util.aliases import Sample
from graphfeed.graph.structure import Structure
from graphfeed.interop.registry import adapter_named, adapter_of

#: The keys of a container, each with its item.
Items = list[tuple[Any, Sample]]


def children(value: object) -> Items | None:
    """The keys and items of a container, or None for a leaf. A graph is a leaf."""
    if isinstance(value, tuple | list):
        return list(enumerate(value))
    if isinstance(value, torch.Tensor) or adapter_of(value):
        return None
    if isinstance(value, Mapping):
        return list(value.items())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def rebuild(container: Sample, items: Items) -> Sample:
    """A new container of the same kind as `container`, with these keys and items."""
    if isinstance(container, tuple | list):
        values = [item for _, item in items]
        kind: Any = type(container)
        return kind(*values) if hasattr(container, "_fields") else kind(values)
    if type(container) is dict or (
        isinstance(container, Mapping) and not isinstance(container, dict)
    ):
        # A shallow copy of a mapping that wraps a dict would write through to the original.
        return dict(items)
    duplicate = copy.copy(container)
    for key, item in items:
        if isinstance(duplicate, MutableMapping):
            duplicate[key] = item
        else:
            object.__setattr__(duplicate, key, item)
    return duplicate


def map_leaves(value: Sample, function: Callable[[Sample], Sample]) -> Sample:
    items = children(value)
    if items is None:
        return function(value)
    return rebuild(value, [(key, map_leaves(item, function)) for key, item in items])


def to_format(sample: Sample, format: str) -> Sample:
    """`sample` with each of our graphs turned into one of the kind that `format` names."""
    if format == "native":
        return sample
    convert = adapter_named(format).from_native
    return map_leaves(sample, lambda leaf: convert(leaf) if isinstance(leaf, Structure) else leaf)


def leaves(value: Sample) -> Iterator[Sample]:
    items = children(value)
    if items is None:
        yield value
    else:
        for _, item in items:
            yield from leaves(item)


def describe(value: object, depth: int = 2) -> str:
    """The shape of a sample in a few words, such as `(Tensor, Tensor, [Block, Block])`."""
    if not isinstance(value, tuple | list) or depth == 0:
        return type(value).__name__
    words = [describe(item, depth - 1) for item in value[:6]] + ["..."] * (len(value) > 6)
    return f"[{', '.join(words)}]" if isinstance(value, list) else f"({', '.join(words)})"
