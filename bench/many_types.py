"""Time each step on a graph of many types, against one of a tenth as many.

    python many_types.py

Prints the microseconds for each edge type with 60 and with 600 of them, and their ratio, which is
about 1 where the cost is linear. There is a node type for every three edge types.
"""

import tempfile
import time
from functools import partial

import torch

import graphfeed as gf

ROUNDS = 3
ROWS = torch.ones(2, 4)


def joined(sample, features, marks=None):
    """`features` are by name, and then by edge type."""
    sample = sample if marks is None else gf.mark(sample, edata=marks)
    loader = gf.GraphDataLoader([sample], batch_size=None, prefetch_depth=0)
    for name, storages in features.items():
        loader.attach_edata(name, storages)
    return partial(list, loader)


def steps(count, folder):
    ntypes = [f"n{number}" for number in range(count // 3)]
    etypes = [(ntypes[k // 3], f"r{k}", ntypes[k % len(ntypes)]) for k in range(count)]
    build = partial(gf.Graph, dict.fromkeys(etypes, ([0, 1], [1, 0])), dict.fromkeys(ntypes, 2))
    graph = build()
    graph.ndata[gf.NID] = {ntype: torch.arange(2) for ntype in ntypes}
    graph.edata[gf.EID] = {etype: torch.arange(2) for etype in etypes}
    one_name = {"w": dict.fromkeys(etypes, ROWS)}
    own_names = {etype[1]: {etype: ROWS} for etype in etypes}
    marks = {etype[1]: ["w"] for etype in etypes}

    def attach_each():
        loader = gf.GraphDataLoader([graph])
        for etype in etypes:
            loader.attach_edata("w", ROWS, etype)

    yield "build", build
    yield "look up by relation", lambda: [graph.edges[etype[1]].data for etype in etypes]
    yield "attach a dict", partial(joined, graph, one_name)
    yield "attach one by one", attach_each
    yield "join, a name for each type", joined(graph, own_names)
    gf.write_samples(f"{folder}/source", [graph])
    for format in ("native", "dgl", "pyg"):
        store = gf.SampleStore(f"{folder}/source", format)
        sample = store[0]
        write = partial(gf.write_samples, f"{folder}/copy", [sample], overwrite=True)
        yield f"{format}: read", partial(store.__getitem__, 0)
        yield f"{format}: write", write
        yield f"{format}: mark", partial(gf.mark, sample, edata=marks)
        yield f"{format}: join", joined(sample, one_name)
        yield f"{format}: join marks", joined(sample, one_name, marks)
        yield f"{format}: collate", partial(gf.collate, [sample] * 2)


def per_type(count):
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, step in steps(count, folder):
            for _ in range(ROUNDS):
                start = time.perf_counter()
                step()
                taken = 1e6 * (time.perf_counter() - start) / count
                times[name] = min(taken, times.get(name, taken))
    return times


if __name__ == "__main__":
    few, many = per_type(60), per_type(600)
    for name, each in few.items():
        print(f"{name:28}{each:9.1f}{many[name]:9.1f}{many[name] / each:7.2f}")
