"""The time for a batch at a node of a million in-edges, over that at a node of a thousand.

python bench/hubs.py
"""

import timeit

import numpy as np

import graphfeed as gf

NODES, SEEDS = 100_000, 256


def around(degree):
    """Node 0 has `degree` in-edges, which come first, and every other node has 20."""
    rng = np.random.default_rng(0)
    dst = np.append(np.zeros(degree, np.int64), np.arange(1, NODES).repeat(20))
    even, time = rng.random((2, len(dst)))
    skewed = even.copy()
    skewed[[0, SEEDS, SEEDS + 1, SEEDS + 2]] = 1e9
    edata = {"even": even, "skewed": skewed, "long tail": even**-2, "time": time}
    return gf.Topology.from_edges(rng.integers(1, NODES, len(dst)), dst, NODES, edata=edata)


def cases():
    nodes, edges, late = np.zeros(SEEDS, np.int64), np.arange(SEEDS), np.full(SEEDS, 0.9)
    for weights in (None, "even", "skewed", "long tail"):
        for fanout in (10, 50):
            name, layers = f"{fanout} by {weights}", gf.NeighborSampler([fanout], weights=weights)
            timed = gf.NeighborSampler([fanout], weights=weights, time="time")
            yield name, nodes, layers
            yield f"{name}, exclude self", edges, gf.LinkSampler(layers, exclude="self")
            seeds = gf.Seeds(edges=edges, time=late)
            yield f"{name}, time, exclude reverse", seeds, gf.LinkSampler(timed, exclude="reverse")
    yield "10 by LABOR", nodes, gf.LaborSampler([10])
    yield "subgraph around 16 seeds", np.arange(16), gf.ShaDowKHopSampler([10])


def main():
    graphs = around(1_000_000), around(1000)
    for name, seeds, sampler in cases():
        sets = [gf.sample(graph, seeds, sampler, batch_size=SEEDS) for graph in graphs]
        hub, plain = (min(timeit.repeat(lambda s=s: s[0], number=1, repeat=20)) for s in sets)
        print(f"{name:44}{hub * 1e3:8.2f} ms{plain * 1e3:8.2f} ms{hub / plain:7.2f}")


if __name__ == "__main__":
    main()
