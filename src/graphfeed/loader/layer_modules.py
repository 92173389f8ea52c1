"""The PyTorch modules behind the layers of `layerwise`, which are mostly small functions."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.nn import Module

from graphfeed._util.messages import warn_caller

#: Takes a block and its sources' rows, and gives its destinations' rows.
Layer = Callable[[Any, Any], torch.Tensor | dict[str, torch.Tensor]]
_DEEPEST = 4  # as from a partial, by its function and a list, to a module


def _behind(value: object, depth: int = _DEEPEST) -> Iterator[Module]:
    if isinstance(value, Module):
        yield from value.modules()
        return
    parts: list[object] = []
    if isinstance(value, list | tuple | dict):
        parts = list(filter(callable, value.values() if isinstance(value, dict) else value))
    elif isinstance(value, partial):
        parts = [value.func, *value.args, *value.keywords.values()]
    elif inspect.ismethod(value):
        parts = [value.__self__]
    elif inspect.isfunction(value):
        parts = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        parts += [value.__globals__.get(name) for name in value.__code__.co_names]
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # the variable has no value yet
                parts.append(cell.cell_contents)
    for part in parts if depth else ():
        yield from _behind(part, depth - 1)


@contextlib.contextmanager
def evaluating(layers: list[Layer]) -> Iterator[None]:
    """Dropout would spoil the rows, and a batch norm in training would spoil the model as well."""
    modes = {module: module.training for module in _behind(layers)}
    try:
        for module in modes:
            module.training = False
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def takes_edge_index(layer: Layer) -> bool:
    """Whether it is a module with PyG's order of arguments."""
    if not isinstance(layer, Module) or not inspect.ismethod(layer.forward):
        return False
    names = list(inspect.signature(layer.forward).parameters)
    return len(names) > 1 and names[1].startswith("edge_index")


def warn_of_block_degrees(layers: list[Layer]) -> None:
    """A block has all the edges of its destinations, but not all those of its sources."""
    for module in _behind(layers):
        library, name = type(module).__module__.partition(".")[0], type(module).__name__
        if (library, name) == ("dgl", "GraphConv") and module._norm in ("both", "left"):
            remedy = "norm='none'"
        elif library == "torch_geometric" and name in ("GCNConv", "GCN2Conv") and module.normalize:
            remedy = "normalize=False"
        else:
            continue
        warn_caller(
            f"{name} divides by the degrees that its sources have in each block, so the result "
            f"differs from a pass over the whole graph. Give it {remedy}, and weigh the edges by "
            "the whole graph's degrees."
        )
        return
