"""Random graphs of PyG's, and a batch as values that do not depend on the order of neighbours."""

import torch
from torch_geometric.data import Data, HeteroData

COUNTS = {"user": 23, "item": 17, "tag": 5}
BUYS, FOLLOWS = ("user", "buys", "item"), ("user", "follows", "user")
TYPES = {BUYS: 50, ("item", "rev_buys", "user"): 45, FOLLOWS: 40, ("tag", "on", "item"): 12}
TYPES[("item", "has", "tag")] = 9


def _fill_nodes(store, count, timed):
    store.x, store.y = torch.randn(count, 3), torch.randint(4, (count,))
    store.array = torch.rand(count, 2).double().numpy()
    if timed:
        store.time = torch.randint(10, (count,))
        store.time[0] = -1


def _fill_edges(store, ends, count, dtype, timed):
    store.edge_index = torch.stack([torch.randint(n, (count,)) for n in ends]).to(dtype)
    store.edge_attr, store.weight = torch.randn(count, 2).half(), torch.rand(count) + 0.1
    store.edge_token_index = torch.randint(9, (3, count))
    if timed:
        store.time = torch.randint(10, (count,))


def graph(typed, seed=0, time=None, dtype=torch.int64):
    """`time` is "node", "edge" or None. Tags have no times."""
    torch.manual_seed(seed)
    data = HeteroData() if typed else Data()
    data.name, data.table = "a graph", torch.arange(2.0)
    if not typed:
        _fill_nodes(data, COUNTS["user"], time == "node")
        _fill_edges(data, [COUNTS["user"]] * 2, 60, dtype, time == "edge")
        return data
    for ntype, count in COUNTS.items():
        _fill_nodes(data[ntype], count, time == "node" and ntype != "tag")
    data["tag"].num_nodes = COUNTS["tag"]
    for etype, count in TYPES.items():
        timed = time == "edge" and "tag" not in etype
        _fill_edges(data[etype], [COUNTS[t] for t in etype[::2]], count, dtype, timed)
    return data


def store_of(batch, type_):
    return batch[type_] if isinstance(batch, HeteroData) else batch._store


_OF_NODES = ("n_id", "batch", "x", "y", "array")
_OF_EDGES = ("e_id", "edge_attr", "weight", "edge_token_index")


def _rows(store, names):
    columns = [store[n].t() if "index" in n else store[n] for n in names if n in store]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def contents(batch, seeds=None, edge_ids=True):
    """`seeds` has the number of first nodes, by type, whose order counts."""
    found, names = {}, {}
    for store in batch.stores:
        for name, value in store.items():
            shape = (value.dtype, value.shape) if torch.is_tensor(value) else type(value)
            by_row = name in (*_OF_NODES, *_OF_EDGES, "edge_index", "time")
            plain = value.tolist() if torch.is_tensor(value) else value
            found[store._key, name] = shape, None if by_row else plain
    for store in batch.node_stores:
        timed = "time" in store and store.is_node_attr("time")
        rows = _rows(store, (*_OF_NODES, *["time"] * timed))
        hops = [h for h, n in enumerate(store.get("num_sampled_nodes", ())) for _ in range(n)]
        names[store._key] = rows = list(zip(rows, hops or [0] * len(rows), strict=True))
        found[store._key, "nodes"] = sorted(rows), rows[: (seeds or {}).get(store._key, 0)]
    for store in batch.edge_stores:
        src, _, dst = store._key or (None,) * 3
        ends = [(names[src][a], names[dst][b]) for a, b in store.edge_index.t().tolist()]
        rows = _rows(store, _OF_EDGES * edge_ids) or [()] * len(ends)
        hops = [h for h, n in enumerate(store.get("num_sampled_edges", ())) for _ in range(n)]
        found[store._key, "edges"] = sorted(zip(ends, rows, hops or [0] * len(ends), strict=True))
    return found
