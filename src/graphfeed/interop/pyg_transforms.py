"""Which attributes PyG's transforms work on. They skip one that is absent, without a word."""

from collections.abc import Iterator, Mapping
from functools import partial
from inspect import getclosurevars
from types import CodeType, FunctionType, MethodType

from graphfeed.interop.registry import bases_of


def transforms_in(value: object, depth: int = 6) -> Iterator[object]:
    """PyG's transforms that `value` is or holds, or that it refers to as a function."""
    inner: list[object] = []
    if ("torch_geometric", "BaseTransform") in bases_of(type(value)):
        yield value
        inner = list(vars(value).values())  # as in a `Compose`
    elif isinstance(value, FunctionType):
        try:
            used = getclosurevars(value)
        except ValueError:  # it closes over a variable that is not set yet
            return
        inner = [*used.nonlocals.values(), *used.globals.values(), value.__defaults__]
    elif isinstance(value, partial):
        inner = [value.func, value.args, *value.keywords.values()]
    elif isinstance(value, MethodType):
        inner = [value.__self__]
    elif isinstance(value, list | tuple) and value and callable(value[0]):
        inner = list(value)
    for each in inner if depth else ():
        yield from transforms_in(each, depth - 1)


def attributes_of(transform: object) -> set[str]:
    """The names in its settings, such as `attrs=["x"]`, and in its code, such as `data.pos`."""
    names: list[object] = []
    for setting in vars(transform).values():
        names += setting if isinstance(setting, list | tuple | set | Mapping) else [setting]
    for method in ("forward", "__call__"):
        code = getattr(getattr(transform, method, None), "__code__", None)
        if isinstance(code, CodeType):
            names += (*code.co_names, *code.co_consts)
    return {name for name in names if isinstance(name, str)}
