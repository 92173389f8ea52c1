"""Placing marks on any kind of graph."""

from collections.abc import Iterable, Mapping

from graphfeed._util.arguments import name_list
from graphfeed.errors import SampleError
from graphfeed.graph.names import AnyType, ByType, TypeIndex, resolve_type
from graphfeed.interop.adapter import AnyGraph, Table, tables_by_type
from graphfeed.interop.registry import adapter_of
from graphfeed.interop.walk import describe

Names = ByType[Iterable[str]] | None


def checked_names(names: Names, what: str) -> tuple[str, ...] | dict[AnyType, tuple[str, ...]]:
    if isinstance(names, Mapping):
        return {type_: name_list(each, what) for type_, each in names.items()}
    return name_list(names, what)


def mark(
    graph: AnyGraph,
    *,
    ndata: Names = (),
    srcdata: Names = (),
    dstdata: Names = (),
    edata: Names = (),
) -> AnyGraph:
    """Say which features the loader should fetch for a graph.

    Each list of names may instead be a dict of lists by type. A plain list asks for the feature on
    every type that it is attached for.

    Args:
        graph: A graph or a block: graphfeed's, DGL's or PyG's.
        ndata: The features for all its nodes.
        srcdata: The features for a block's sources.
        dstdata: The features for a block's destinations.
        edata: The features for its edges.

    Returns:
        A shallow copy of `graph`, with a `LazyFeature` under each name.

    Example:
        ```python
        input_nodes, output_nodes, blocks = batches[0]
        first = gf.mark(blocks[0], srcdata=["feat"])
        ```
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
        by_type = tables_by_type(chosen)
        types = TypeIndex(by_type)
        for type_, each in names.items():
            for table in by_type[resolve_type(type_, types, "edge" if what == "edata" else "node")]:
                for name in each:
                    table.put_mark(name, any_type=False)
    return graph


def _tables_for(what: str, tables: list[Table]) -> list[Table]:
    if what in ("ndata", "edata"):
        return [table for table in tables if (table.part == "edge") == (what == "edata")]
    # As in DGL, a plain graph's sources are the node types that some edge type starts from.
    part, end = ("src", 0) if what == "srcdata" else ("dst", 2)
    ends = {table.type[end] for table in tables if table.part == "edge"}
    return [t for t in tables if t.part == part or (t.part == "node" and t.type in ends)]
