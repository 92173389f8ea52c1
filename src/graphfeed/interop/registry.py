"""Finds the adapter for a graph. A framework is imported only once one of its graphs is wanted."""

from functools import cache, lru_cache
from importlib import import_module

from graphfeed._util.arguments import one_of
from graphfeed._util.extras import import_extra
from graphfeed.graph.structure import Structure
from graphfeed.interop.adapter import Adapter

FORMATS = ("native", "dgl", "pyg")
_PACKAGES = {"dgl": "dgl", "pyg": "torch_geometric"}
_BASES = {
    ("dgl", "DGLGraph"): "dgl",
    ("torch_geometric", "Data"): "pyg",
    ("torch_geometric", "HeteroData"): "pyg",
    ("torch_geometric", "TemporalData"): "pyg",
}


@cache
def adapter_named(name: str) -> Adapter:
    one_of(name, "format", FORMATS)
    if name in _PACKAGES:
        import_extra(_PACKAGES[name], "use format='native'", f"format={name!r}")
    adapter: Adapter = import_module(f"graphfeed.interop.{name}").ADAPTER
    return adapter


def bases_of(kind: type) -> list[tuple[str, str]]:
    """The package and the name of each base class, by which one is known without an import."""
    return [(base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__]


@lru_cache(maxsize=1024)
def _adapter_for(kind: type) -> Adapter | None:
    if issubclass(kind, Structure):
        return adapter_named("native")
    return next((adapter_named(_BASES[base]) for base in bases_of(kind) if base in _BASES), None)


def adapter_of(value: object) -> Adapter | None:
    """The adapter for `value`, or None if it is not a graph."""
    kind: type = type(value)
    return _adapter_for(kind)


def is_block(value: object) -> bool:
    adapter = adapter_of(value)
    return adapter is not None and adapter.is_block(value)


def is_plain_graph(value: object) -> bool:
    adapter = adapter_of(value)
    return adapter is not None and not adapter.is_block(value)


def is_block_list(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and all(map(is_block, value))
