"""From users' edge lists, and their DGL and PyG graphs, to the parts of a topology."""

from collections.abc import Collection, Mapping
from typing import Any

from graphfeed._util.aliases import Array
from graphfeed._util.capacity import refuse_beyond_memory
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError
from graphfeed.graph.edges import EdgeLists, edge_lists, node_counts
from graphfeed.graph.names import EdgeType, TypeIndex, of_type, resolve_type
from graphfeed.interop.registry import adapter_of
from graphfeed.topology.checked_arrays import one_each
from graphfeed.topology.matrix_edges import without_matrices
from graphfeed.topology.relation import Relation, build_relation
from graphfeed.topology.saved import Parts

MOST_NODES = 1 << 40


def build(edges: Any, num_nodes: object, edata: Mapping[str, object], add_reverse: bool) -> Parts:
    edges, num_nodes = without_matrices(edges, num_nodes)
    lists = edge_lists(edges)
    counts = node_counts(num_nodes, lists, (0, 1), "num_nodes")
    for ntype, count in counts.items():
        check_node_count(count, ntype)
    columns = _columns(edata, lists)
    reverses = reverse_types(lists) if add_reverse else {}
    if rows := [etype[2] for etype in (*lists, *reverses)]:
        most = max(rows, key=counts.__getitem__)
        what, size = (
            f"a graph of {counts[most]:,} nodes{of_type(most)}",
            4 * sum(counts[t] for t in rows),
        )
        refuse_beyond_memory(
            size,
            what,
            GraphError,
            "Number the nodes from 0, without gaps, as gf.import_dataset does.",
        )

    def relation(etype: EdgeType, src: Array, dst: Array, data: dict[str, Array]) -> Relation:
        mirror = add_reverse and etype[0] == etype[2]
        built = build_relation(src, dst, counts[etype[0]], counts[etype[2]], mirror)
        return built._replace(edata={name: built.by_entry(each) for name, each in data.items()})

    relations = {etype: relation(etype, *ends, columns[etype]) for etype, ends in lists.items()}
    for reverse, forward in reverses.items():
        src, dst = lists[forward]
        relations[reverse] = relation(reverse, dst, src, columns[forward])
    return relations, counts, reverses


def check_node_count(count: int, ntype: str) -> None:
    if count > MOST_NODES:
        raise GraphError(
            f"the graph would have {count:,} nodes{of_type(ntype)}, and the limit is "
            f"{MOST_NODES:,}. Number the nodes from 0, without gaps, as gf.import_dataset does."
        )


def reverse_types(lists: Collection[EdgeType]) -> dict[EdgeType, EdgeType]:
    reverses = {(b, f"rev_{name}", a): (a, name, b) for a, name, b in lists if a != b}
    if taken := [etype for etype in reverses if etype in lists]:
        raise GraphError(f"add_reverse would add {listing(taken)}, which the graph already has")
    return reverses


def edata_by_type(
    edata: Mapping[str, object], etypes: Collection[EdgeType]
) -> dict[EdgeType, dict[str, object]]:
    """What was given for each edge type, in the order of the names."""
    if not isinstance(edata, Mapping) or not all(isinstance(name, str) for name in edata):
        raise TypeError("edata is a dict by name: {name: numbers} or {name: {edge type: numbers}}")
    columns: dict[EdgeType, dict[str, object]] = {etype: {} for etype in etypes}
    types = TypeIndex(etypes)
    for name, given in sorted(edata.items()):
        for type_, values in (given if isinstance(given, Mapping) else {None: given}).items():
            columns[resolve_type(type_, types, "edge")][name] = values
    return columns


def _columns(edata: Mapping[str, object], lists: EdgeLists) -> dict[EdgeType, dict[str, Array]]:
    return {
        etype: {
            name: one_each(values, len(lists[etype][0]), f"the edata {name!r}{of_type(etype)}")
            for name, values in own.items()
        }
        for etype, own in edata_by_type(edata, lists).items()
    }


def take_apart(
    graph: object, format: str, names: tuple[str, ...]
) -> tuple[object, dict[str, int], Mapping[str, object]]:
    """The edges, node counts and named edge data of a framework's graph."""
    adapter = adapter_of(graph)
    if adapter is None or adapter.format != format or adapter.is_block(graph):
        wanted = "a DGLGraph" if format == "dgl" else "a Data or HeteroData"
        raise TypeError(f"from_{format} needs {wanted}, but got {type(graph).__name__}")
    native = adapter.to_native(graph, lambda table, name: False)
    edata = {name: adapter.edge_data(graph, name) for name in names}
    if missing := [name for name in names if not edata[name]]:
        raise GraphError(f"the graph's edges have no {listing(missing)}")
    counts = {ntype: frame.rows for ntype, frame in native.frames["node"].items()}
    return native.edge_index_dict, counts, edata
