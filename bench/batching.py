"""Time batching 128 small graphs with node features, edge features and a label.

    python batching.py {dgl,pyg}

The peers hold the features inside each graph. Ours hold ids, and the loader joins the features.
The graphs have about the sizes of drug-like molecules. The loaders take turns, so that all see the
same load on the machine. Prints one JSON line of milliseconds per batch.
"""

import argparse
import json
import statistics
import time
import warnings

import torch

GRAPHS, BATCH_SIZE = 12_800, 128
NODE_WIDTH, EDGE_WIDTH = 64, 16
ROUNDS = 9


def molecules():
    """Each graph's edges and ids, and the tables that the ids index."""
    torch.manual_seed(0)
    graphs, nodes, edges = [], 0, 0
    for n in torch.randint(10, 42, (GRAPHS,)).tolist():
        e = 2 * n + 4
        ids = torch.arange(nodes, nodes + n), torch.arange(edges, edges + e)
        graphs.append((torch.randint(n, (2, e)), *ids))
        nodes, edges = nodes + n, edges + e
    return graphs, torch.randn(nodes, NODE_WIDTH), torch.randn(edges, EDGE_WIDTH)


def build(kind, index, ndata, edata):
    n = len(next(iter(ndata.values())))
    if kind == "pyg":
        from torch_geometric.data import Data

        return Data(edge_index=index, **ndata, **edata)
    if kind == "dgl":
        import dgl

        graph = dgl.graph(tuple(index), num_nodes=n)
    else:
        import graphfeed as gf

        graph = gf.Graph(index, n)
    graph.ndata.update(ndata)
    graph.edata.update(edata)
    return graph


def make_loader(who, workers, **options):
    graphs, x, w = molecules()
    labels = torch.randint(2, (GRAPHS,))
    kind = who.removeprefix("ours-")
    options |= {"batch_size": BATCH_SIZE, "shuffle": True, "num_workers": workers}
    if who == kind:
        items = [build(kind, i, {"x": x[n]}, {"edge_attr": w[e]}) for i, n, e in graphs]
        if kind == "dgl":
            from dgl.dataloading import GraphDataLoader as Loader
        else:
            from torch_geometric.loader import DataLoader as Loader
        return Loader(list(zip(items, labels, strict=True)), **options)

    import graphfeed as gf

    nid, eid = ("n_id", "e_id") if kind == "pyg" else (gf.NID, gf.EID)
    items = [build(kind, i, {nid: n}, {eid: e}) for i, n, e in graphs]
    loader = gf.GraphDataLoader(list(zip(items, labels, strict=True)), **options)
    loader.attach_ndata("x", x)
    loader.attach_edata("edge_attr", w)
    return loader


def consume(graph, labels):
    if hasattr(graph, "ndata"):
        x, w, ends = graph.ndata["x"], graph.edata["edge_attr"], graph.edges()
    else:
        x, w, ends = graph.x, graph.edge_attr, graph.edge_index
    for values in (x[:, 0], w[:, 0], *ends, labels):
        values.sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", choices=["dgl", "pyg"])
    peer = parser.parse_args().peer
    warnings.simplefilter("ignore")
    loaders = {
        "peer, 0 workers": make_loader(peer, 0),
        "peer, 2 workers": make_loader(peer, 2),
        "native": make_loader("ours-native", 0),
        peer: make_loader(f"ours-{peer}", 0),
    }
    if peer == "dgl":  # PyG's graphs have no packed form
        loaders |= {
            f"{k}, pack=True": make_loader(f"ours-{k}", 0, pack=True) for k in ("native", peer)
        }
    times = {name: [] for name in loaders}
    # Forking makes the parent fault on every page it writes next, so workers go last, on their own.
    for names in ([name for name in loaders if name != "peer, 2 workers"], ["peer, 2 workers"]):
        for name in names * (1 + ROUNDS):
            start = time.perf_counter()
            for batch in loaders[name]:
                consume(*batch)
            times[name].append(1e3 * (time.perf_counter() - start) / len(loaders[name]))
    print(json.dumps({name: statistics.median(each[1:]) for name, each in times.items()}))


if __name__ == "__main__":
    main()
