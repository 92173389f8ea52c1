"""Version 2 of a saved topology: each part is checked when it is first used."""

import json
import pickle

import numpy as np
import pytest
import xxhash
from imports import command
from reference import UNTYPED
from support import assert_same

import graphfeed as gf
from graphfeed._util import dtypes
from graphfeed.io.artifact import TOPOLOGY
from graphfeed.topology.digests import PART_BYTES, Digest

NODES, DEGREE = 600_000, 2
LOW, HIGH = range(8), range(NODES - 8, NODES)
SAMPLERS = [
    gf.NeighborSampler([1, 2]),
    gf.HopSampler([2, 1], replace=True),
    gf.LaborSampler([1, 1]),
    gf.LinkSampler(gf.NeighborSampler([2])),
]


def two_ends():
    """Sources are near their destinations, so low nodes need only the first part of each array."""
    dst, rng = np.arange(NODES).repeat(DEGREE), np.random.default_rng(0)
    src = (dst + rng.integers(-2, 3, len(dst))).clip(0, NODES - 1)
    edata, ndata = {"w": 1 + rng.random(len(dst), np.float32)}, {"t": np.arange(NODES)}
    return gf.Topology.from_edges(src, dst, NODES, edata=edata, ndata=ndata)


@pytest.fixture(scope="module")
def graph():
    return two_ends()


def layout_of(folder):
    return json.loads((folder / "topology.json").read_text())


def damage(folder, array):
    layout = layout_of(folder)
    [own] = layout["relations"]
    entries = own | own["edata"] | {"t": layout["ndata"][0][2]}
    with (folder / entries[array][0]).open("r+b") as file:
        file.seek(-8, 2)
        flipped = file.read(1)[0] ^ 1
        file.seek(-8, 2)
        file.write(bytes([flipped]))
    return entries[array][0]


def draw(graph, sampler, nodes):
    seeds = gf.Seeds(pairs=(nodes, nodes)) if isinstance(sampler, gf.LinkSampler) else nodes
    return gf.sample(graph, seeds, sampler, batch_size=8)[0]


def test_large_arrays_get_checksums_by_part_outside_the_fingerprint(graph, tmp_path):
    graph.save(tmp_path / "large")
    layout = layout_of(tmp_path / "large")
    assert (layout["version"], len(layout["checksums"])) == (2, 4)
    for name, sums in layout["checksums"].items():
        data = (tmp_path / "large" / name).read_bytes()
        parts = [data[at : at + PART_BYTES] for at in range(0, len(data), PART_BYTES)]
        expected = [xxhash.xxh3_64_intdigest(part) for part in parts]
        assert np.fromfile(tmp_path / "large" / sums, "<u8").tolist() == expected
    assert gf.Topology.open(tmp_path / "large").fingerprint == graph.fingerprint
    gf.Topology.from_edges([0], [1], PART_BYTES // 4 - 1).save(tmp_path / "small")
    small = layout_of(tmp_path / "small")
    assert (small["version"], "checksums" in small) == (1, False)
    assert_same(draw(gf.Topology.open(tmp_path / "small"), SAMPLERS[0], [1])[0].tolist(), [1, 0])


@pytest.mark.parametrize("size", [2 * PART_BYTES, 2 * PART_BYTES + 5])
def test_a_digest_does_not_depend_on_its_pieces(size):
    data = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    whole, pieced = Digest(), Digest()
    whole.update(data)
    for piece in np.split(data, [0, 7, PART_BYTES, PART_BYTES + 1]):
        pieced.update(piece)
    assert (pieced.name, pieced.sums()) == (whole.name, whole.sums())
    assert len(whole.sums()) == 8 * -(-size // PART_BYTES)


@pytest.mark.parametrize("array", ["indptr", "entries"])
def test_a_damaged_part_raises_only_when_it_is_used(graph, tmp_path, array):
    graph.save(tmp_path)
    name, opened = damage(tmp_path, array), gf.Topology.open(tmp_path)
    assert (repr(opened), opened.fingerprint) == (repr(graph), graph.fingerprint)
    assert_same(opened.in_edges(LOW), graph.in_edges(LOW))
    for sampler in SAMPLERS:
        assert_same(draw(opened, sampler, LOW), draw(graph, sampler, LOW))
        with pytest.raises(gf.CorruptStoreError, match=name):
            draw(opened, sampler, HIGH)
    uses = [
        lambda: opened.sample_neighbors(HIGH, 1, np.random.default_rng(0)),
        opened.edges,
        lambda: opened.edge_subset([0]),
        lambda: opened.subgraph(LOW),
        lambda: opened.save(tmp_path / "copy"),
        lambda: pickle.dumps(opened.relations),
        lambda: draw(opened, gf.NeighborSampler([1], weights="w"), LOW),
        lambda: draw(opened, gf.LinkSampler(SAMPLERS[0], exclude="self"), LOW),
    ]
    for use in uses:
        with pytest.raises(gf.CorruptStoreError, match=name):
            use()


@pytest.mark.parametrize(("array", "rule"), [("w", "weights"), ("t", "time")])
def test_damaged_columns_stop_only_what_needs_them(graph, tmp_path, array, rule):
    graph.save(tmp_path)
    name, opened = damage(tmp_path, array), gf.Topology.open(tmp_path)
    assert_same(draw(opened, SAMPLERS[0], HIGH), draw(graph, SAMPLERS[0], HIGH))
    with pytest.raises(gf.CorruptStoreError, match=name):
        draw(opened, gf.NeighborSampler([1], **{rule: array}), LOW)


def test_damage_at_the_start_of_the_next_part_is_blamed_on_that_part(graph, tmp_path):
    graph.save(tmp_path)
    with (tmp_path / layout_of(tmp_path)["relations"][0]["indptr"][0]).open("r+b") as file:
        file.seek(PART_BYTES)
        file.write(bytes(4))
    with pytest.raises(gf.CorruptStoreError, match="part 1 does not match its checksum"):
        gf.Topology.open(tmp_path).in_edges(LOW)


def test_stored_columns_combine_as_dicts_do(graph, tmp_path):
    graph.save(tmp_path)
    ndata = gf.Topology.open(tmp_path).ndata
    assert_same({"x": 1, "t": 2} | ndata, {"x": 1} | graph.ndata)
    assert_same(ndata.copy(), graph.ndata)
    assert ndata | {"t": 2} == {"t": 2}


def test_verify_checks_all_of_a_topology(graph, tmp_path):
    graph.save(tmp_path)
    assert "files checked: 4" in command("verify", tmp_path).out
    names = [damage(tmp_path, array) for array in ("entries", "t")]
    result = command("verify", tmp_path)
    assert result[0] == 1
    assert all(name in result.out for name in names)


def test_a_dataset_checks_all_of_its_topology(tmp_path):
    np.save(tmp_path / "edges.npy", np.arange(400_000).reshape(2, -1) % 1000)
    gf.import_dataset(tmp_path / "edges.npy", tmp_path / "data")
    largest = max((tmp_path / "data").glob("topology-*/*.array"), key=lambda p: p.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-8] + b"\1" * 8)
    data = gf.open_dataset(tmp_path / "data")
    assert data.topology.num_edges() == 200_000
    assert largest.name in next(data.check())


def test_version_1_is_checked_whole_and_saved_as_version_2(graph, tmp_path):
    graph.save(tmp_path / "old")
    layout = layout_of(tmp_path / "old")
    fields = {k: v for k, v in layout.items() if not k.startswith("checksum")} | {"version": 1}
    (tmp_path / "old/topology.json").write_bytes(TOPOLOGY.kind.seal(fields))
    gf.Topology.open(tmp_path / "old").save(tmp_path / "new")
    assert layout_of(tmp_path / "new") == layout
    with pytest.raises(gf.CorruptStoreError, match=damage(tmp_path / "old", "w")):
        gf.Topology.open(tmp_path / "old")


@pytest.mark.parametrize(
    ("array", "value"), [("src", NODES), ("id", -1), ("indptr", 10**9), ("indptr", 0)]
)
def test_bad_indices_under_good_checksums_are_found_by_part(tmp_path, monkeypatch, array, value):
    """The entry lies across two parts, and the offset starts one."""
    monkeypatch.setattr(dtypes, "NARROW_LIMIT", NODES + 10)
    bad = two_ends()
    edges = bad.relations[UNTYPED]
    assert edges.entries.itemsize == 12
    at = PART_BYTES // (8 if array == "indptr" else 12)
    (edges.indptr if array == "indptr" else edges.entries[array])[at] = value
    bad.save(tmp_path / "graph")
    opened = gf.Topology.open(tmp_path / "graph")
    assert len(opened.in_edges(HIGH)[0]) == len(HIGH) * DEGREE
    nodes = [at - 1, at] if array == "indptr" else [at // DEGREE]
    with pytest.raises(gf.CorruptStoreError, match=r"topology\.json"):
        opened.in_edges(nodes)
    batches = gf.sample(opened, nodes, gf.NeighborSampler([-1]), batch_size=2)
    with pytest.raises(gf.CorruptStoreError, match=r"topology\.json"):
        gf.write_samples(tmp_path / "store", batches, memory="1MB")
