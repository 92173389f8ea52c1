"""Finds the memory that a batch holds, in objects of any class."""

import gc
import types
from typing import NamedTuple

import torch
from torch.utils.data import Dataset

from graphfeed.graph.marks import is_mark

#: A batch may refer to these, but they and all that they lead to are not its own.
_SHARED = (
    type,
    types.ModuleType,
    types.BuiltinFunctionType,
    types.FrameType,
    types.GeneratorType,
    Dataset,
)


class Holdings(NamedTuple):
    #: Dense ones, each with memory of its own or a view of some.
    tensors: list[torch.Tensor]
    #: Graphs and other objects with a `to`. They may have more memory, which Python cannot see.
    movables: list[object]


def has_method(value: object, name: str) -> bool:
    """The class is asked, since a field may have the name, and `__getattr__` may invent it."""
    return callable(getattr(type(value), name, None))


def is_wrapper(tensor: torch.Tensor) -> bool:
    """Whether it only stands for the tensors in its attributes, as PyG's `EdgeIndex` does."""
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def holdings(batch: object) -> Holdings:
    """It follows references as the garbage collector does, and so needs to know no class."""
    found, waiting, seen = Holdings([], []), [batch], dict[int, object]()
    while waiting:
        value = waiting.pop()
        kind = type(value)
        if id(value) in seen or issubclass(kind, _SHARED):
            continue
        seen[id(value)] = value  # kept alive, or its id could come again
        if isinstance(value, torch.Tensor):
            found.tensors.extend(_dense_parts(value))
            waiting.append(vars(value))
        elif isinstance(value, types.FunctionType):
            waiting.append(value.__closure__)
        else:
            if has_method(value, "to") and not is_mark(value):
                found.movables.append(value)
            waiting.extend(filter(gc.is_tracked, gc.get_referents(value)))
    return found


def _dense_parts(tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
    if is_wrapper(tensor):
        return ()
    if tensor.layout == torch.sparse_coo:
        return tensor._indices(), tensor._values()
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return tensor.crow_indices(), tensor.col_indices(), tensor.values()
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return tensor.ccol_indices(), tensor.row_indices(), tensor.values()
    return (tensor.values() if tensor.is_nested else tensor,)
