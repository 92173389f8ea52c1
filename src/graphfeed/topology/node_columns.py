"""The times and weights of nodes."""

from collections.abc import Mapping

from graphfeed._util.aliases import Array
from graphfeed.errors import GraphError
from graphfeed.graph.names import of_type, resolve_type
from graphfeed.interop.registry import adapter_of
from graphfeed.topology.checked_arrays import one_each

#: By name, and then by node type.
NodeColumns = Mapping[str, Mapping[str, Array]]


def checked(ndata: Mapping[str, object] | None, counts: Mapping[str, int]) -> NodeColumns:
    """Copies, so that they cannot change later."""
    if not isinstance(ndata := ndata or {}, Mapping) or not all(isinstance(n, str) for n in ndata):
        raise TypeError("ndata is a dict by name: {name: numbers} or {name: {node type: numbers}}")
    columns: dict[str, dict[str, Array]] = {}
    for name, given in sorted(ndata.items()):
        for type_, values in (given if isinstance(given, Mapping) else {None: given}).items():
            ntype = resolve_type(type_, counts, "node")
            what = f"the ndata {name!r}{of_type(ntype)}"
            columns.setdefault(name, {})[ntype] = one_each(values, counts[ntype], what).copy()
    return columns


def of_graph(graph: object, names: tuple[str, ...]) -> Mapping[str, object]:
    """From a framework's graph, for each node type that has them."""
    adapter = adapter_of(graph)
    assert adapter is not None
    found = {name: adapter.node_data(graph, name) for name in names}
    for name in (name for name in names if not found[name]):
        raise GraphError(f"the graph's nodes have no {name!r}")
    return found
