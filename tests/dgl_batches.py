"""Random DGL graphs, and a comparison of DGL's batches up to the order of neighbours."""

import torch
from support import need

dgl = need("dgl")
dl = dgl.dataloading

ETYPES = [("user", "buys", "item"), ("item", "sold", "user"), ("user", "knows", "user")]
REVERSES = {"buys": "sold", "sold": "buys"}


def random_graph(seed, typed=False, idtype=torch.int64):
    """It has loops, parallel edges, nodes without edges and, if typed, a type without any."""
    draw = {"generator": torch.Generator().manual_seed(seed)}
    counts = {"user": 30, "item": 25, "lonely": 3} if typed else {"_N": 40}
    edges = {
        etype: tuple(torch.randint(counts[t] - 2, (90,), **draw) for t in etype[::2])
        for etype in (ETYPES if typed else [("_N", "_E", "_N")])
    }
    graph = dgl.heterograph(edges, counts).astype(idtype)
    for ntype in counts.keys() - {"lonely"}:
        ids = torch.arange(counts[ntype])
        graph.nodes[ntype].data.update(x=(ids[:, None] + torch.arange(3)).sin(), y=ids * 7)
    for etype in list(edges)[:2]:
        weights = torch.rand(90, **draw) * (torch.rand(90, **draw) < 0.7)
        graph.edges[etype].data.update(w=weights, keep=torch.rand(90, **draw) < 0.7)
    return graph


def ids_of(graph, what):
    ids = torch.tensor([5, 0, 19, 3, 8, 13, 2, 11, 17, 6], dtype=graph.idtype)
    if len(graph.ntypes) == 1:
        return torch.cat([ids, ids + 20])
    first, second = ("user", "item") if what == "nodes" else ("knows", ETYPES[0])
    return {first: ids, second: ids + 2}


def _columns(frame, order):
    return [(name, summary(frame[name][order])) for name in frame]


def _graph(graph, shuffled):
    """With `shuffled`, rows are sorted by id."""
    rows, ids = [], {}
    for number, frame in enumerate(graph._node_frames):
        ids[number] = frame[dgl.NID] if dgl.NID in frame else torch.arange(frame.num_rows)
        assert graph._graph.num_nodes(number) == frame.num_rows
        rows.append(_columns(frame, ids[number].argsort() if shuffled else slice(None)))
    for etype, frame in zip(graph.canonical_etypes, graph._edge_frames, strict=True):
        numbers = graph.get_ntype_id_from_src(etype[0]), graph.get_ntype_id_from_dst(etype[2])
        ends = [ids[n][e.long()] for n, e in zip(numbers, graph.edges(etype=etype), strict=True)]
        order = frame[dgl.EID].argsort() if shuffled else slice(None)
        rows.append((_columns(frame, order), [summary(each[order]) for each in ends]))
    types = graph.ntypes, graph.canonical_etypes, graph.is_unibipartite
    return type(graph), graph.idtype, types, sorted(vars(graph)), rows


def summary(value, shuffled=False):
    """Plain values that are equal if the batches are."""
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, (value.sort().values if shuffled else value).tolist()
    if isinstance(value, dict):
        return [(key, summary(item, shuffled)) for key, item in value.items()]
    if isinstance(value, dgl.DGLGraph):
        return _graph(value, shuffled)
    if isinstance(value, tuple | list):
        return type(value), [summary(item, shuffled) for item in value]
    return value


def _up_to_order(batch):
    """Seeds and pairs have one right order. Sampled nodes and edges do not."""
    if not isinstance(batch, tuple | list):
        return summary(batch)
    inputs, *exact, sampled = batch
    graphs = sampled if isinstance(sampled, list) else [sampled]
    assert summary(inputs) == summary(
        (graphs[0].srcdata if graphs[0].is_block else graphs[0].ndata)[dgl.NID]
    )
    seeds = graphs[-1].dstdata[dgl.NID] if graphs[-1].is_block else None
    for block in graphs if seeds is not None else ():
        for ntype in block.dsttypes:
            dst = block.dstnodes[ntype].data[dgl.NID]
            assert block.srcnodes[ntype].data[dgl.NID][: len(dst)].equal(dst)
    return type(batch), summary((inputs, sampled), True), summary(exact), summary(seeds)


def assert_same(ours, theirs):
    pairs = list(zip(ours, theirs, strict=True))
    assert pairs
    for mine, other in pairs:
        assert _up_to_order(mine) == _up_to_order(other)
