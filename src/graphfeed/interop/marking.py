"""Placing marks on any kind of graph."""

from collections.abc import Iterable, Mapping
from typing import Any

from graphfeed._util.arguments import name_list
from graphfeed.errors import SampleError
from graphfeed.graph.names import resolve_type
from graphfeed.interop.adapter import Table
from graphfeed.interop.registry import adapter_of
from graphfeed.interop.walk import describe

Names = Iterable[str] | Mapping[Any, Iterable[str]] | None


def checked_names(names: Names, what: str) -> tuple[str, ...] | dict[Any, tuple[str, ...]]:
    if isinstance(names, Mapping):
        return {type_: name_list(each, what) for type_, each in names.items()}
    return name_list(names, what)


def mark(
    graph: Any, *, ndata: Names = (), srcdata: Names = (), dstdata: Names = (), edata: Names = ()
) -> Any:
    """A shallow copy of `graph` (ours, DGL's or PyG's) with marks for the loader to resolve.

    Each argument is a list of feature names, or a dict of lists by type. A plain list asks for the
    feature on every type that it is attached for.

        block = gf.mark(block, srcdata=["feat"], edata={"cites": ["weight"]})
    """
    adapter = adapter_of(graph)
    if adapter is None:
        raise SampleError(f"only a graph or a block can be marked, but got {describe(graph)}")
    graph = adapter.copy(graph)
    tables = adapter.tables(graph)
    wanted = {"ndata": ndata, "srcdata": srcdata, "dstdata": dstdata, "edata": edata}
    for what, given in wanted.items():
        names = checked_names(given, what)
        if not names:
            continue
        chosen = _tables_for(what, tables)
        if isinstance(names, tuple):
            for table in chosen:
                for name in names:
                    table.put_mark(name, any_type=True)
            continue
        types = dict.fromkeys(table.type for table in chosen)
        for type_, each in names.items():
            found = resolve_type(type_, types, "edge" if what == "edata" else "node")
            for table in chosen:
                for name in each if table.type == found else ():
                    table.put_mark(name, any_type=False)
    return graph


def _tables_for(what: str, tables: list[Table]) -> list[Table]:
    if what in ("ndata", "edata"):
        return [table for table in tables if (table.part == "edge") == (what == "edata")]
    # As in DGL, a plain graph's sources are the node types that some edge type starts from.
    part, end = ("src", 0) if what == "srcdata" else ("dst", 2)
    ends = {table.type[end] for table in tables if table.part == "edge"}
    return [t for t in tables if t.part == part or (t.part == "node" and t.type in ends)]
