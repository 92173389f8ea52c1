"""Changing a held-out link, or an edge later than a seed, never changes that seed's sample.

Each case draws a world of links, writes it down in some way, samples it at full fan-out, changes
what must not be seen, and compares the samples by original ids and edge features.
"""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch

import graphfeed as gf
from graphfeed.interop.walk import leaves

NODES, LINKS, START = 14, 26, 1_600_000_000
ONE_TYPE, TWO_TYPES = ("node", "knows", "node"), ("user", "buys", "item")
REVERSE = ("item", "rev_buys", "user")
LAYERS = gf.NeighborSampler, gf.HopSampler


@dataclasses.dataclass(frozen=True)
class Way:
    """How a world is written down and imported."""

    etype: tuple
    #: The share of the links that are listed in both directions.
    twice: float
    undirected: bool
    loops: bool
    suffix: str
    text_ids: bool
    padding: int
    dates: bool

    @classmethod
    def draw(cls, rng):
        etype, twice = pick(rng, [ONE_TYPE, ONE_TYPE, TWO_TYPES]), pick(rng, [0, 0.5, 1])
        twice = twice if etype == ONE_TYPE else int(twice)
        undirected, loops, text_ids, dates = rng.random(4) < 0.5
        loops &= etype == ONE_TYPE
        suffix, padding = pick(rng, ["csv", "parquet"]), pick(rng, [0, 9])
        return cls(etype, twice, undirected, loops, suffix, text_ids, padding, dates)

    def name(self, numbers):
        return [f"n{n}" if self.text_ids else 100 - 7 * n for n in numbers]

    def load(self, folder, world, **options):
        folder.mkdir()
        again = world[: int(self.twice * LINKS)].rename(columns={"src": "dst", "dst": "src"})
        lists = {self.etype: world, REVERSE: again[::-1]}
        if self.etype == ONE_TYPE or not len(again):
            lists = {self.etype: pd.concat([world, again])}
        edges = {t: self._write(folder / t[1], self._table(rows)) for t, rows in lists.items()}
        ids = pd.DataFrame({"id": self.name(range(NODES))})
        nodes = {ntype: self._write(folder / ntype, ids) for ntype in self.etype[::2]}
        if shares := options.get("splits"):
            options["splits"] = {k: dict.fromkeys(edges, share) for k, share in shares.items()}
        made = {"undirected": self.undirected, "self_loops": self.loops}
        return gf.import_dataset(edges, folder / "data", nodes=nodes, **made, **options)

    def _table(self, rows):
        ends = {end: self.name(rows[end]) for end in ("src", "dst")}
        padding = {f"p{n}": 0.5 for n in range(self.padding)}
        ts = pd.to_datetime(rows.ts, unit="s") if self.dates else rows.ts
        return pd.DataFrame(ends | padding | {"ts": ts, "tag": rows.tag, "part": rows.part})

    def _write(self, stem, table):
        getattr(table, f"to_{self.suffix}")(path := f"{stem}.{self.suffix}", index=False)
        return path


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_world(rng):
    """Distinct links, each with a tag that is its feature, and as many pairs that are none."""
    pairs = rng.permuted(rng.permutation(np.transpose(np.triu_indices(NODES, 1))), axis=1)
    world = pd.DataFrame(pairs[:LINKS], columns=["src", "dst"])
    world["ts"] = START + 3600 * rng.integers(8, size=LINKS)
    world["tag"] = 10 + np.arange(LINKS)
    world["part"] = rng.choice(["train", "train", "test"], LINKS)
    return world, pairs[LINKS : 2 * LINKS]


def changed(world, spare, which):
    world = world.copy()
    world.loc[which, ["src", "dst"]] = spare[which]
    world.loc[which, "tag"] += 100
    return world


def by_type(value, etype):
    return value if isinstance(value, dict) else {etype: value}


def shown(data, sample, tree=None):
    """Every edge that a sample, or one of its trees, has: its ends' original ids and its tag."""
    found = []
    for number, graph in enumerate(g for g in leaves(sample) if isinstance(g, gf.Graph | gf.Block)):
        fields = graph.edges[graph.canonical_etypes[0]].data
        if "input_id" in fields or gf.EID not in fields:
            continue  # the seeds themselves, and their negatives
        sides = (
            (graph.srcnodes, graph.dstnodes) if isinstance(graph, gf.Block) else [graph.nodes] * 2
        )
        for etype in graph.canonical_etypes:
            ends = list(zip(sides, etype[::2], graph.edges(etype=etype), strict=True))
            ids = [data.ids(t).decode(side[t].data[gf.NID][end]).tolist() for side, t, end in ends]
            forward = data.topology.added_reverses.get(etype, etype)
            tags = by_type(data.edata["tag"], forward)[forward]
            rows = zip(*ids, tags.fetch(graph.edges[etype].data[gf.EID]).tolist(), strict=True)
            for row, end in zip(rows, ends[1][2], strict=True):
                if tree is None or sides[1][etype[2]].data["batch"][end] == tree:
                    found.append((number, etype, *row))
    return sorted(found)


@pytest.mark.parametrize("case", range(30))
def test_held_out_links_change_no_training_sample(tmp_path, case):
    rng = np.random.default_rng(case)
    way, (world, spare) = Way.draw(rng), draw_world(rng)
    how = pick(rng, [{"split_column": "part"}, *[{"splits": {"train": 0.7, "test": 0.3}}] * 2])
    sampler = pick(rng, [*LAYERS, gf.ShaDowKHopSampler])([-1, -1])
    links, exclude = rng.random() < 0.5, pick(rng, [None, "self", "reverse"])

    def training(data):
        seeds, own = {way.etype[2]: np.arange(NODES)}, sampler
        if links:
            seeds = gf.Seeds(edges=by_type(data.splits["train"], way.etype))
            own = gf.LinkSampler(sampler, 2, exclude)
        batches = gf.sample(data.topology_of("train"), seeds, own, batch_size=7, shuffle=True)
        return [shown(data, sample) for sample in batches]

    data = way.load(tmp_path / "one", world, **how)
    tags = by_type(data.edata["tag"], way.etype)
    held = [tags[t].fetch(ids) for t, ids in by_type(data.splits["test"], way.etype).items()]
    which = np.isin(world.tag, torch.cat(held))
    before = training(data)
    assert which.any()
    assert any(before)
    assert training(way.load(tmp_path / "two", changed(world, spare, which), **how)) == before


@pytest.mark.parametrize("case", range(30))
def test_edges_from_a_seeds_time_on_change_nothing_in_its_tree(tmp_path, case):
    rng = np.random.default_rng(1000 + case)
    way, (world, spare) = Way.draw(rng), draw_world(rng)
    options = pick(rng, [{}, {"strategy": "last"}, {"weights": "tag"}])
    sampler = pick(rng, LAYERS)([-1, -1], time="ts", **options)
    # The other seeds of the batch are earlier or later, and have the same nodes.
    now = START + 3600 * int(rng.integers(4, 7))
    times = np.array([now] * 6 + [now + 9000, now - 9000] * 3)
    times = times.astype("M8[s]").astype(pick(rng, ["M8[s]", "M8[ns]"])) if way.dates else times
    src, dst = np.tile(rng.integers(NODES, size=(2, 6)), 2)
    seeds = gf.Seeds(nodes=dst, type=way.etype[2], time=times)
    if rng.random() < 0.5:
        seeds = gf.Seeds(pairs=(src, dst), type=way.etype, time=times)
        sampler = gf.LinkSampler(sampler, 1, pick(rng, [None, "reverse"]))

    def trees(data):
        sample = gf.sample(data.topology, seeds, sampler, batch_size=12)[0]
        return [shown(data, sample, tree) for tree in range(6)]

    which = np.asarray(world.ts >= now)
    other = changed(world, spare, which)
    other.loc[which, "ts"] = now + 3600 * rng.integers(3, size=which.sum())
    before = trees(way.load(tmp_path / "one", world))
    assert which.any()
    assert any(before)
    assert trees(way.load(tmp_path / "two", other)) == before
