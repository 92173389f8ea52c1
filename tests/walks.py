"""A user's own sampler, and variations on it. Worker processes import this module."""

import os
import threading
import time
from pathlib import Path

import numpy as np
import torch

import graphfeed as gf


class Walks(gf.Sampler):
    def __init__(self, steps):
        self.steps = steps

    def sample(self, graph, seeds, rng):
        nodes = [seeds.nodes]
        for _ in range(self.steps):
            src, dst, edge_ids = graph.sample_neighbors(nodes[-1], 1, rng)  # noqa: RUF059
            nodes.append(src)
        return graph.subgraph(np.unique(np.concatenate(nodes)))


class Marked(Walks):
    """Adds a column for the nodes and one for the edges."""

    def sample(self, graph, seeds, rng):
        subgraph = super().sample(graph, seeds, rng)
        subgraph.ndata["is_seed"] = np.isin(subgraph.ndata[gf.NID].numpy(), seeds.nodes)
        subgraph.edata["noise"] = torch.from_numpy(rng.random(subgraph.num_edges()))
        return subgraph


class Logged(Walks):
    """Notes each batch in the working folder, and fails at seed 12 while `crash` is there."""

    def sample(self, graph, seeds, rng):
        if seeds.nodes[0] == 12 and os.path.exists("crash"):
            raise OSError("the machine failed")
        time.sleep(0.003)  # long enough to be worth threads
        with open("log", "a") as log:
            log.write(f"{seeds.nodes[0]} {threading.get_ident()}\n")
        return super().sample(graph, seeds, rng)


def work_of(job):
    """The first seed of each batch that `job` draws with `Logged`, and the number of threads."""
    Path("log").write_text("")
    job()
    rows = [line.split() for line in Path("log").read_text().splitlines()]
    return sorted(int(seed) for seed, _ in rows), len({thread for _, thread in rows})
