"""PyG's graphs as ours.

PyG keeps ids in `n_id` and `e_id`, and a sampler's other fields beside the features. In our graphs
those fields are `attrs`; where PyG has one per type, the attribute is a dict by type.
"""

import json
from typing import Any

import torch
from torch_geometric.data import Batch, HeteroData, TemporalData
from torch_geometric.data.storage import BaseStorage

from graphfeed.errors import IdError, SampleError
from graphfeed.graph import names
from graphfeed.graph.edges import Edges, edge_lists, node_counts
from graphfeed.graph.frames import Frame
from graphfeed.graph.graph import Graph
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import ETYPE, NID, SAMPLER_FIELDS, EdgeType, of_type
from graphfeed.interop import pyg_batch, pyg_matrix, pyg_stores, pyg_subclass
from graphfeed.interop.adapter import HOP_FIELDS, Keep, Table
from graphfeed.interop.pyg_stores import PygGraph

#: The one private attribute in which PyG's samplers leave a result.
ORIGINAL_EDGES = "_orig_edge_index"


def weights_name(store: BaseStorage, matrix: str) -> str:
    """What the values of the store's matrix are called, as a column of its edges."""
    return f"{matrix}_values" if "edge_weight" in store else "edge_weight"


def convert(data: PygGraph, tables: list[Table], keep: Keep) -> Graph:
    graph = Graph.unchecked({}, {"node": {}, "edge": {}})
    own: dict[int, dict[str, Table]] = {}
    for table in tables:
        own.setdefault(id(table.columns), {})[table.part] = table
        frame = graph.frames[table.part][table.type] = Frame(table.rows)
        if table.ids is not None and keep(table, NID):
            frame[NID] = table.ids
    answers = pyg_subclass.answers_of(data)
    unusual = {place[1:] for place in answers or ()}
    try:
        _add_edges(data, graph)
    except IdError as error:
        if all(name != "edge_index" for _, name in unusual):
            raise
        raise SampleError(
            f"{error}. The __inc__ of the subclass {type(data).__name__} numbers the two ends "
            "apart: give it a num_nodes that covers both, or use a HeteroData."
        ) from None
    matrices = _add_matrices(data, graph)
    events = isinstance(data, TemporalData)
    structure = {"num_nodes", "n_id", "e_id", *(("src", "dst") if events else ("edge_index",))}
    structure -= {"n_id", "e_id"} if "n_sub_batch" in data else set()
    plain = not matrices and not events and all(name != "edge_index" for _, name in unusual)
    if isinstance(data, Batch) and plain:
        graph.batch_counts = pyg_batch.counts(data, graph)
    skipped = structure | ({"batch", "ptr"} if graph.batch_counts else set())
    # A batch's counts are enough to take the regular attributes apart, but not the others.
    regular: list[tuple[Any, str]] = []
    others: list[tuple[Any, str]] = []
    for store in data.stores:
        key, stores_tables = store._key, own.get(id(store), {})
        owners = _owners(data, store, stores_tables)
        for name, value in store.items():
            if name in skipped or (key, name) in matrices:
                regular.append((key, name))
                continue
            owner = owners.get(name)
            vital = (key, name) in unusual or _is_structure(data, owner, name, value)
            if owner is not None and not vital and not keep(owner, name):
                continue
            if owner is not None and (is_mark(value) or isinstance(value, torch.Tensor)):
                graph.frames[owner.part][owner.type].columns[name] = value
                (others if vital else regular).append((key, name))
            else:
                _set_attr(graph, key, name, value)
                others.append((key, name))
        if ORIGINAL_EDGES in vars(store):
            _set_attr(graph, key, ORIGINAL_EDGES, vars(store)[ORIGINAL_EDGES])
    if events or matrices:
        graph.attrs[names.PYG_FORM] = json.dumps(
            {"events": events, "matrices": [*matrices.values()]}
        )
    if answers is not None and not isinstance(graph.attrs.get(names.PYG_BATCHING), list):
        graph.attrs[names.PYG_BATCHING] = pyg_subclass.to_text(answers)
    if isinstance(data, Batch):
        counted = bool(graph.batch_counts)
        if not counted:
            others += [place for place in regular if not _is_left_out(graph, *place)]
        if slices := pyg_batch.slices_to_keep(data, others, counted):
            graph.attrs[names.PYG_SLICES] = slices
    return graph


def _is_left_out(graph: Graph, key: Any, name: str) -> bool:
    """Whether these are edge ids that were not kept."""
    return name == "e_id" and NID not in graph.frames["edge"].get(key or ETYPE, ())


def _set_attr(graph: Graph, key: Any, name: str, value: object) -> None:
    if key is None:
        graph.attrs[name] = value
    else:
        graph.attrs.setdefault(name, {})[key] = value


def _add_edges(data: PygGraph, graph: Graph) -> None:
    stores, nodes = pyg_stores.typed_stores(data)[1], graph.frames["node"]
    indices = {etype: _edge_index(data, etype, store) for etype, store in stores.items()}
    like = next((i for i in indices.values() if i is not None), torch.empty(0, dtype=torch.int64))
    for etype, index in indices.items():
        if index is None and isinstance(data, HeteroData):
            # Models are built from the list of types, so one without edges stays on it.
            index, graph.frames["edge"][etype] = like.new_empty((2, 0)), Frame(0)
            nodes.update({ntype: Frame(0) for ntype in etype[::2] if ntype not in nodes})
        if index is not None:
            graph.adjacency[etype] = Edges(index)
    graph.frames["edge"] = {etype: graph.frames["edge"][etype] for etype in graph.adjacency}
    counts = {ntype: frame.rows for ntype, frame in nodes.items()}
    # PyG itself never checks its indices.
    node_counts(counts, edge_lists(graph.edge_index_dict), (0, 1), "the graph")


def _edge_index(data: PygGraph, etype: EdgeType, store: BaseStorage) -> torch.Tensor | None:
    what = f"the edges{of_type(etype)}"
    if isinstance(data, TemporalData):
        return _events(store)
    if name := pyg_stores.matrix_name(store):
        return pyg_matrix.edge_index(name, store[name])
    if pyg_matrix.layout_of(store.get("edge_index")):
        raise SampleError(
            f"{what} are a sparse matrix in edge_index, which does not say which way they run. "
            "Name it adj if its rows are the sources, or adj_t if they are the destinations."
        )
    if "edge_index" in store:
        return pyg_stores.plain(store["edge_index"])
    if any(name in store for name in pyg_matrix.NAMES):
        raise SampleError(f"{what} are not a COO, CSR or CSC matrix; convert it with to_sparse()")
    if "e_id" in store and not is_mark(store["e_id"]):
        raise SampleError(f"{what} have an e_id but no edge_index")
    return None


def _events(store: BaseStorage) -> torch.Tensor:
    """Events name nodes by their original ids, and our edges by their place among `n_id`."""
    if "src" not in store or "dst" not in store:
        raise SampleError("a TemporalData needs both src and dst")
    ends = torch.stack([store["src"], store["dst"]])
    if "n_id" not in store:
        return ends
    if not torch.isin(ends, store["n_id"]).all():
        raise SampleError(
            "a TemporalData's n_id must hold the nodes of all its events. Batching several "
            "shifts their src and dst, so store them one by one."
        )
    ids, places = store["n_id"].sort()
    index: torch.Tensor = places[torch.searchsorted(ids, ends)].to(ends.dtype)
    return index


def _add_matrices(data: PygGraph, graph: Graph) -> dict[tuple[Any, str], list[object]]:
    """Keep each matrix's values, and say how to make it again. It is by store's key and name."""
    recipes: dict[tuple[Any, str], list[object]] = {}
    for store in pyg_stores.typed_stores(data)[1].values():
        for name in pyg_matrix.NAMES:
            if not (layout := pyg_matrix.layout_of(matrix := store.get(name))):
                continue
            key, values, column = store._key, pyg_matrix.values_of(matrix), None
            if name != pyg_stores.matrix_name(store):  # it stands beside the edges
                _set_attr(graph, key, name, (pyg_matrix.edge_index(name, matrix), values))
            else:
                column = "" if values is None else weights_name(store, name)
                if column:
                    graph.frames["edge"][key or ETYPE][column] = values
            recipes[key, name] = [key, name, layout, [matrix.size(0), matrix.size(1)], column]
    return recipes


def _owners(data: PygGraph, store: BaseStorage, tables: dict[str, Table]) -> dict[str, Table]:
    """By attribute, the table whose rows it describes. Those of the whole graph have none."""
    owners = {name: table for table in tables.values() for name, _ in table.marks()}
    rows = {level: table.rows for level, table in tables.items()}
    if rows.get("node") == 0 and pyg_stores.count_nodes(data, store) is None:
        del rows["node"]
    for name, value in store.items():
        if name == "batch":
            level = pyg_stores.level_of(data, store, name, {"node": rows.get("node", -1)})
        elif name in SAMPLER_FIELDS or (name == "y" and _labels_the_graph(store, value)):
            level = None
        else:
            level = pyg_stores.level_of(data, store, name, rows)
        if level:
            owners[name] = tables[level]
    return owners


def _labels_the_graph(store: BaseStorage, y: object) -> bool:
    """PyG goes by shape alone, so it takes the label of a graph of one node for that node's."""
    whole = store._key is None and HOP_FIELDS.isdisjoint(store.keys())
    return whole and getattr(y, "shape", ())[:1] == (1,)


def _is_structure(data: PygGraph, owner: Table | None, name: str, value: object) -> bool:
    """Whether it looks like a feature, although no storage could give it back."""
    if owner is None or not isinstance(value, torch.Tensor):
        return False
    if isinstance(data, TemporalData) and owner.part == "edge":
        return name in ("t", "neg_dst") or owner.ids is None
    # PyG shifts these in a batch, since they number the sample's own nodes or graphs.
    return ("index" in name or "batch" in name) and value.dtype in (torch.int32, torch.int64)
