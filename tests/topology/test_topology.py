import json
import pickle

import numpy as np
import pytest
import torch
from reference import UNTYPED, World
from support import (
    BY,
    COUNTS,
    EDGES,
    FOLLOWS,
    LIKES_POST,
    NODES,
    ROOT,
    assert_same,
    need,
    random_edges,
    topology,
    typed_edges,
)

import graphfeed as gf
from graphfeed._util import dtypes
from graphfeed.topology import relation, saved

REV_BY = ("user", "rev_by", "post")


def some_batches(graph, ntype=None, **rules):
    seeds = gf.Seeds(nodes=range(8), type=ntype, time=[30] * 8 if "time" in rules else None)
    return list(gf.sample(graph, seeds, gf.NeighborSampler([2, 3], **rules), batch_size=4))


def test_a_topology_gives_back_its_edges():
    graph, (src, dst) = topology(), random_edges()
    assert_same(graph.edges(), (src, dst))
    assert_same(graph.in_degrees(), dst.bincount(minlength=NODES))
    assert graph.relations[UNTYPED].entries.nbytes == 8 * EDGES
    typed = gf.Topology.from_edges(typed_edges(), COUNTS)
    assert (typed.num_nodes("shop"), typed.num_edges(), typed.num_edges("by")) == (7, 480, 120)
    assert typed.metadata() == (list(COUNTS), list(typed_edges()))


def test_added_reverses_have_their_forward_edges_ids():
    src, dst = random_edges()
    graph = gf.Topology.from_edges(src, dst, add_reverse=True)
    assert_same(graph.edges(), (torch.cat([src, dst]), torch.cat([dst, src])))
    assert_same(graph.edge_ids(), torch.arange(EDGES).repeat(2))
    typed = gf.Topology.from_edges(typed_edges(), add_reverse=True)
    assert_same(typed.edges("rev_by"), typed_edges()[BY][::-1])
    assert (len(typed.canonical_etypes), typed.num_edges(FOLLOWS)) == (7, 240)
    with pytest.raises(gf.GraphError, match="already has"):
        gf.Topology.from_edges({BY: ([0], [0]), REV_BY: ([0], [0])}, add_reverse=True)


@pytest.mark.parametrize("stored", [None, "native", "dgl"])
def test_an_added_reverse_reads_its_forward_edges_features(tmp_path, stored):
    edges = {etype: typed_edges()[etype] for etype in (BY, FOLLOWS)}
    graph = gf.Topology.from_edges(edges, add_reverse=True)
    batches = gf.sample(graph, {"user": range(30)}, gf.NeighborSampler([3, 3]), batch_size=10)
    if stored:
        need(stored)
        gf.write_samples(tmp_path, list(batches))
    loader = gf.GraphDataLoader(gf.SampleStore(tmp_path, stored) if stored else batches)
    loader.attach_edata("ends", {etype: torch.stack(ends, 1) for etype, ends in edges.items()})
    for _, _, [block, _] in loader:
        for etype in (BY, REV_BY, FOLLOWS):
            u, v = block.edges(etype=etype)
            u, v = block.srcdata[gf.NID][etype[0]][u], block.dstdata[gf.NID][etype[2]][v]
            ends = block.edges[etype].data["ends"]
            assert len(u)
            assert_same(ends.sort().values, torch.stack([u, v], 1).sort().values)


@pytest.mark.parametrize("add_reverse", [False, True])
def test_a_subset_keeps_its_ids_and_edata(add_reverse):
    (src, dst), chosen = random_edges(), torch.arange(EDGES) % 3 == 1
    whole = gf.Topology.from_edges(
        src, dst, edata={"w": torch.arange(EDGES) % 2}, add_reverse=add_reverse
    )
    ids = chosen.nonzero()[:, 0]
    for graph in (whole.edge_subset(chosen), whole.edge_subset(ids.flip(0).repeat(2))):
        assert_same(graph.edge_ids(), ids.repeat(1 + add_reverse))
        assert_same(graph.edges()[0][: len(ids)], src[ids])
        sampler = gf.NeighborSampler([-1], weights="w")
        [block] = gf.sample(graph, range(NODES), sampler, batch_size=NODES)[0][2]
        assert set(block.edata[gf.EID].tolist()) == set(range(1, EDGES, 6))
    assert_same(graph.edge_subset(np.arange(5)).edge_ids()[:2], torch.tensor([1, 4]))
    with pytest.raises(gf.IdError, match="only 1,500 edge ids"):
        graph.edge_subset([EDGES])


def test_a_typed_subset_takes_added_reverses_along():
    graph = gf.Topology.from_edges(typed_edges(), add_reverse=True)
    for name in ("by", "rev_by"):
        subset = graph.edge_subset({name: [7, 9]})
        assert subset.edge_ids(BY).tolist() == subset.edge_ids(REV_BY).tolist() == [7, 9]
        assert subset.num_edges(LIKES_POST) == 120
    with pytest.raises(gf.GraphError, match="say which edge type"):
        graph.edge_subset([0])


@pytest.mark.interop
def test_from_dgl(dgl, world):
    graph = world.to_dgl(dgl)
    for etype, times in world.times.items():
        graph.edges[etype].data["t"] = torch.from_numpy(times)
    ours = gf.Topology.from_dgl(graph, edata=["t"])
    for etype, ends in world.edges.items():
        assert_same(ours.edges(etype), ends)
        assert_same(ours.relations[etype].edata, world.graph.relations[etype].edata)
    assert ours.counts == world.counts
    with pytest.raises(gf.GraphError, match="no 'weight'"):
        gf.Topology.from_dgl(graph, edata="weight")
    with pytest.raises(TypeError, match="from_pyg needs a Data"):
        gf.Topology.from_pyg(graph)


@pytest.mark.interop
def test_from_pyg(pyg, world):
    ours = gf.Topology.from_pyg(world.to_pyg(pyg), edata="t")
    assert ours.fingerprint == world.graph.fingerprint


@pytest.mark.parametrize("remote", [False, True])
def test_a_saved_topology_gives_the_same_samples(tmp_path, world, remote):
    url = f"memory://{tmp_path}" if remote else tmp_path / "a [b]*"
    world.graph.save(url)
    opened = gf.Topology.open(url)
    assert len(pickle.dumps(opened)) < 1000
    for graph in (
        opened,
        pickle.loads(pickle.dumps(opened)),
        pickle.loads(pickle.dumps(world.graph)),
    ):
        assert graph.fingerprint == world.graph.fingerprint
        for rules in ({}, {"time": "t"}, {"weights": "t"}):
            expected = some_batches(world.graph, world.ntype, **rules)
            assert_same(some_batches(graph, world.ntype, **rules), expected)


def test_saving_replaces_only_on_request_and_only_its_own_files(tmp_path):
    (tmp_path / "notes.array").write_text("mine")
    topology().save(tmp_path)
    opened, empty = gf.Topology.open(tmp_path), gf.Topology.from_edges([], [], num_nodes=3)
    with pytest.raises(gf.StoreExistsError, match="overwrite=True"):
        empty.save(tmp_path)
    empty.save(tmp_path, overwrite=True)
    assert len(list(tmp_path.iterdir())) == 4
    assert gf.Topology.open(tmp_path).num_edges() == 0
    assert_same(opened.edges(), topology().edges())
    with pytest.raises(gf.StoreError, match="was replaced"):
        pickle.loads(pickle.dumps(opened))
    (tmp_path / "topology.json").write_text("{}")
    with pytest.raises(gf.StoreExistsError, match="not graphfeed's"):
        empty.save(tmp_path, overwrite=True)
    with pytest.raises(gf.StoreNotFoundError):
        gf.Topology.open(tmp_path / "nothing")


def test_any_damaged_file_is_named(tmp_path):
    World(False).graph.save(tmp_path)
    files = list(tmp_path.iterdir())
    assert len(files) == 4
    for path in files:
        good = path.read_bytes()
        for bad in (good[:-1], good[:30] + bytes([good[30] ^ 1]) + good[31:]):
            path.write_bytes(bad)
            with pytest.raises(gf.CorruptStoreError, match=path.name):
                gf.Topology.open(tmp_path)
        path.write_bytes(good)
    layout = tmp_path / "topology.json"
    layout.write_text(json.dumps(json.loads(layout.read_text()) | {"version": 3}))
    with pytest.raises(gf.StoreVersionError, match="Upgrade"):
        gf.Topology.open(tmp_path)


@pytest.mark.parametrize(
    ("array", "value"), [("src", NODES), ("src", -1), ("id", EDGES), ("id", -1), ("indptr", 10**6)]
)
def test_bad_indices_under_good_checksums_never_reach_a_kernel(tmp_path, array, value):
    graph = topology()
    edges = graph.relations[UNTYPED]
    (edges.indptr if array == "indptr" else edges.entries[array])[5] = value
    graph.save(tmp_path)
    with pytest.raises(gf.CorruptStoreError, match=saved.LAYOUT):
        gf.Topology.open(tmp_path)


@pytest.mark.parametrize("limit", [1, 300])  # all arrays wide, or only those that number edges
def test_wide_indices_give_the_same_samples(tmp_path, monkeypatch, limit):
    narrow = World(False).graph
    expected = [some_batches(narrow, **rules) for rules in ({}, {"time": "t", "weights": "t"})]
    monkeypatch.setattr(dtypes, "NARROW_LIMIT", limit)
    World(False).graph.save(tmp_path)
    wide = gf.Topology.open(tmp_path)
    assert wide.relations[UNTYPED].entries.itemsize == (16 if limit == 1 else 12)
    assert_same([some_batches(wide), some_batches(wide, time="t", weights="t")], expected)


def test_sampling_past_two_to_the_31_edges(tmp_path):
    """In a sparse file: node 0 has 2**32 edges that are never written, and node 1 has four."""
    first = 1 << 32
    entries = np.memmap(tmp_path / "e", [("src", "i4"), ("id", "i8")], "w+", shape=first + 4)
    entries[first:] = [(2, first + 1), (3, first + 2), (4, first + 3), (2, first)]
    indptr = np.array([0, first, *[first + 4] * 4])
    edges = relation.Relation(indptr, np.asarray(entries), first + 4, False, {})
    graph = gf.Topology({UNTYPED: edges}, {"_N": 5}, {})
    assert graph.in_degrees().tolist() == [first, 4, 0, 0, 0]
    sampler = gf.LinkSampler(gf.NeighborSampler([3]), exclude="self")
    _, _, [block] = gf.sample(graph, gf.Seeds(pairs=([4], [1])), sampler, batch_size=1)[0]
    assert block.edata[gf.EID].tolist() == [first + 1, first + 2, first]
    assert block.srcdata[gf.NID][block.edges()[0]].tolist() == [2, 3, 2]
    assert gf.sample(graph, [0], gf.NeighborSampler([5]), batch_size=1)[0][2][0].num_edges() == 5


def test_a_reverse_type_that_would_leak_is_reported():
    edges = {BY: ([0, 1], [1, 0]), REV_BY: ([1, 0], [0, 1])}
    graph = gf.Topology.from_edges(edges, edata={"t": {BY: [1, 2]}})
    assert graph.edge_subset({BY: [0], REV_BY: [0]}).num_edges() == 2
    with pytest.warns(gf.GraphfeedWarning, match="Name both"):
        graph.edge_subset({BY: [0]})
    with pytest.raises(gf.GraphError, match="would show the future"):
        some_batches(graph, "user", time="t")


def test_a_mask_of_bytes_is_not_taken_for_ids():
    with pytest.raises(gf.IdError, match="look like a mask"):
        topology().edge_subset(torch.ones(EDGES, dtype=torch.uint8))


def test_bad_input_is_refused():
    with pytest.raises(gf.GraphError, match=r"edata 'w' must be 2 numbers"):
        gf.Topology.from_edges([0, 1], [1, 0], edata={"w": [1.0]})
    with pytest.raises(gf.GraphError, match="must be numbers"):
        gf.Topology.from_edges([0], [1], edata={"w": ["heavy"]})
    with pytest.raises(gf.GraphError, match="say which edge type"):
        gf.Topology.from_edges(typed_edges(), edata={"w": np.ones(120)})
    with pytest.raises(gf.GraphError, match="without gaps"):
        gf.Topology.from_edges([0], [2**53])


def test_a_topology_of_version_1_opens_whole():
    graph = gf.Topology.open(ROOT / "tests/fixtures/topology-v1")
    assert graph.counts == {"user": 3, "post": 2}
    assert [ends.tolist() for ends in graph.edges(FOLLOWS)] == [[0, 2, 1, 0], [1, 0, 0, 2]]
    assert [ends.tolist() for ends in graph.edges(REV_BY)] == [[2, 2], [0, 1]]
    assert (graph.edge_ids(BY).tolist(), graph.added_reverses) == ([0, 2], {REV_BY: BY})
    assert graph.relations[BY].edata["t"].tolist() == [0.5, 2.5]
