"""The PyTorch modules behind the layers of `layerwise`, which are mostly small functions."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType
from typing import Any

import torch
from torch.nn import Module

from graphfeed._util.messages import warn_caller
from graphfeed.interop.registry import bases_of

#: Takes a block and its sources' rows, and gives its destinations' rows.
Layer = Callable[[Any, Any], torch.Tensor | dict[str, torch.Tensor]]
_DEEPEST = 4  # as from a partial, by its function and a list, to a module
_BY_DEGREES = {"GCNConv", "GCN2Conv", "LGConv", "SGConv", "SSGConv", "TAGConv", "FAConv"}
_BY_DEGREES |= {"APPNP", "APPNPConv", "ARMAConv", "MixHopConv", "ChebConv"}


def _names_in(code: CodeType) -> Iterator[str]:
    """A comprehension or a lambda inside a function has code of its own."""
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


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
        parts += [value.__globals__.get(name) for name in _names_in(value.__code__)]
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


def warn_of_wider_reach(layers: list[Layer]) -> None:
    """A block has all the edges of its destinations, but not all those of its sources."""
    for module in _behind(layers):
        if why := _reach_of(module):
            warn_caller(
                f"{type(module).__name__} {why[0]}, so the result differs from a pass over the "
                f"whole graph. {why[1]}"
            )
            return


def _reach_of(module: Module) -> tuple[str, str] | None:
    """How one of PyG's or DGL's modules looks past its block, and the remedy."""
    bases = bases_of(type(module))
    names = {name for library, name in bases if library in ("dgl", "torch_geometric")}
    hops = [getattr(module, each, 0) for each in ("K", "_k", "num_layers")] if names else []
    passes = "MessagePassing" in names or "BasicGNN" in names or "Conv" in "".join(names)
    if passes and any(isinstance(each, int) and each > 1 for each in hops):
        return "takes several hops", "Give each hop as a layer of its own."
    by_sources = "GraphConv" in names and getattr(module, "_norm", None) in ("both", "left")
    if by_sources or (names & _BY_DEGREES and getattr(module, "normalize", True)):
        return (
            "divides by the degrees that its sources have in each block",
            "Turn its normalisation off, and weigh the edges by the whole graph's degrees.",
        )
    return None
