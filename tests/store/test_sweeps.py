"""`write_samples(memory=)`: many batches a hop at a time, with the same bytes as without."""

import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from imports import command

import graphfeed as gf
from graphfeed._runtime import pausing
from graphfeed._util import dtypes
from graphfeed.io.direct import DirectFile
from graphfeed.topology.stored_array import StoredArray

NODES, EDGES = 300_000, 600_000
SEEDS = np.arange(0, NODES, 500)


def make(typed=False):
    src, dst = np.random.default_rng(0).integers(0, NODES, (2, EDGES))
    dst[:20_000] = 0
    if typed:
        edges = {("a", "r", "a"): (src, dst), ("b", "s", "a"): (dst, src)}
        edges["b", "few", "a"] = src[:50], SEEDS[:50]
        return gf.Topology.from_edges(edges, {"a": NODES, "b": NODES}, add_reverse=True)
    return gf.Topology.from_edges(src, dst, NODES, edata={"w": np.ones(EDGES, np.float32)})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    make().save(path := tmp_path_factory.mktemp("graph"))
    return path


@pytest.fixture
def reads(monkeypatch):
    """The offset of each read that a sweep makes."""
    found, read = [], DirectFile.read
    monkeypatch.setattr(DirectFile, "read", lambda *args: found.append(args[1]) or read(*args))
    return found


def batches_of(graph, sampler=None, seeds=SEEDS):
    graph = graph if isinstance(graph, gf.Topology) else gf.Topology.open(graph)
    sampler = sampler or gf.NeighborSampler([3, 3])
    return gf.sample(graph, seeds, sampler, batch_size=50, shuffle=True)


def written(path, samples, **options):
    """The manifest, which names each shard by its hash."""
    gf.write_samples(path, samples, epochs=2, **options)
    manifest = (path / "manifest.json").read_bytes()
    shutil.rmtree(path)
    return manifest


@pytest.mark.parametrize(
    "sampler",
    [
        gf.NeighborSampler([2, 3, 2]),
        gf.NeighborSampler([0, -1]),
        gf.HopSampler([3, 2], replace=True, disjoint=True),
        gf.LinkSampler(gf.HopSampler([2, 2]), negatives=2),
    ],
    ids=repr,
)
def test_sweeps_write_the_same_store_without_the_map(
    folder, tmp_path, monkeypatch, caplog, sampler
):
    seeds = gf.Seeds(pairs=(SEEDS, SEEDS[::-1])) if isinstance(sampler, gf.LinkSampler) else SEEDS
    expected = written(tmp_path / "s", batches_of(folder, sampler, seeds))
    monkeypatch.setattr(StoredArray, "_check", lambda *_: pytest.fail("the map was read"))
    assert written(tmp_path / "s", batches_of(folder, sampler, seeds), memory="1MB") == expected
    assert not caplog.records


def test_one_sweep_serves_a_hop_of_every_batch(folder, tmp_path, reads):
    gf.write_samples(tmp_path, batches_of(folder), epochs=2, memory="1MB")
    assert reads.count(0) == 4  # two hops, each of offsets and of entries


@pytest.mark.slow
@pytest.mark.parametrize("limit", [1, NODES + 10])  # entries of 16 bytes, and of 12
def test_several_types_and_wide_indices(tmp_path, monkeypatch, reads, limit):
    monkeypatch.setattr(dtypes, "NARROW_LIMIT", limit)
    (graph := make(typed=True)).save(tmp_path / "graph")
    over = partial(batches_of, sampler=gf.HopSampler([3, 3]), seeds={"a": SEEDS})
    expected = written(tmp_path / "s", over(graph))
    assert written(tmp_path / "s", over(tmp_path / "graph"), memory="1MB") == expected
    assert reads


@pytest.mark.parametrize("memory", [1, 60_000, 300_000])
def test_any_budget_gives_the_same_store(folder, tmp_path, monkeypatch, memory):
    monkeypatch.setattr(pausing, "LEAST_MEMORY", 1)
    expected = written(tmp_path / "s", batches_of(folder, seeds=SEEDS[:420]), samples_per_shard=4)
    options = {"memory": memory, "samples_per_shard": 4}
    assert written(tmp_path / "s", batches_of(folder, seeds=SEEDS[:420]), **options) == expected


def test_executors_give_the_same_store(folder, tmp_path, reads):
    expected = written(tmp_path / "s", batches_of(folder))
    with ThreadPoolExecutor(2) as pool:
        assert written(tmp_path / "s", batches_of(folder), memory="1MB", executor=pool) == expected
    assert reads


@pytest.mark.slow
def test_dask_gives_the_same_store(folder, tmp_path, client):
    expected = written(tmp_path / "s", batches_of(folder))
    assert written(tmp_path / "s", batches_of(folder), memory="1MB", executor=client) == expected


class Failing(gf.transforms.Transform):
    thread_safe = True

    def __init__(self, dataset, marker, seed):
        super().__init__(dataset)
        self.marker, self.seed = str(marker), seed

    def apply(self, sample):
        with Path(f"{self.marker}.log").open("a") as log:
            log.write(".")
        if self.seed in sample[1] and Path(self.marker).exists():
            raise RuntimeError("crash")
        return sample


def test_a_job_goes_on_from_its_finished_shards(folder, tmp_path, reads):
    marker, seed = tmp_path / "marker", int(batches_of(folder)[9][1][0])
    samples = Failing(batches_of(folder), marker, seed)
    expected = written(tmp_path / "s", samples, samples_per_shard=4)
    marker.touch()
    with pytest.raises(RuntimeError, match="crash"):
        written(tmp_path / "s", samples, samples_per_shard=4, memory="1MB")
    marker.unlink()
    (log := tmp_path / "marker.log").unlink()
    reads.clear()
    assert written(tmp_path / "s", samples, samples_per_shard=4, memory="1MB") == expected
    assert (len(log.read_text()), reads.count(0)) == (24 - 8, 4)


@pytest.mark.parametrize(
    ("sampler", "word"),
    [
        (gf.LaborSampler([2]), "LaborSampler"),
        (gf.NeighborSampler([2], weights="w"), "weights="),
        (gf.LinkSampler(gf.NeighborSampler([2, 2]), exclude="reverse"), "exclude="),
    ],
)
def test_what_cannot_be_bounded_is_named_and_still_right(folder, tmp_path, caplog, sampler, word):
    seeds = gf.Seeds(edges=SEEDS) if isinstance(sampler, gf.LinkSampler) else SEEDS
    expected = written(tmp_path / "s", batches_of(make(), sampler, seeds))
    assert written(tmp_path / "s", batches_of(folder, sampler, seeds), memory="1MB") == expected
    assert word in caplog.text


def test_a_topology_that_fits_is_not_swept(folder, tmp_path, reads, caplog):
    expected = written(tmp_path / "s", batches_of(make()), memory="1MB")
    assert written(tmp_path / "s", batches_of(folder), memory="1GB") == expected
    assert not reads
    assert not caplog.records


def test_a_remote_or_removed_topology_is_swept_too(folder, tmp_path, reads):
    expected = written(tmp_path / "s", batches_of(folder))
    removed = gf.Topology.open(shutil.copytree(folder, tmp_path / "copy"))
    removed.save(url := f"memory://{tmp_path.name}")
    shutil.rmtree(tmp_path / "copy")
    assert written(tmp_path / "s", batches_of(removed), memory="1MB") == expected
    assert written(tmp_path / "s", batches_of(url), memory="1MB") == expected
    assert reads


def test_a_sweep_finds_a_damaged_part(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    largest = max(copy.iterdir(), key=lambda path: path.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) // 2] ^= 1
    largest.write_bytes(data)
    with pytest.raises(gf.CorruptStoreError, match=largest.name):
        gf.write_samples(tmp_path / "s", batches_of(copy), memory="1MB")


@pytest.mark.parametrize("memory", ["much", 0, -1, True])
def test_a_bad_budget_is_refused(folder, tmp_path, memory):
    with pytest.raises((TypeError, ValueError), match="memory must be"):
        gf.write_samples(tmp_path, batches_of(folder), memory=memory)


class Held:
    """A request of some size, which needs no file."""

    sweeps = 0

    def __init__(self, size):
        self.nbytes, self.data = size, bytes(size)

    @staticmethod
    def serve(requests):
        Held.sweeps += 1


def test_calls_of_unequal_steps_keep_their_order_within_the_budget(monkeypatch):
    def call(number):
        for size in (10_000, 100_000, 1_000_000)[: 3 if number % 7 else number % 3]:
            pausing.running_call().ask("file", partial(Held, size))
        return number

    monkeypatch.setenv("GRAPHFEED_THREADS", "2")
    monkeypatch.setattr(Held, "sweeps", 0)
    tracemalloc.start()
    try:
        calls = (partial(call, number) for number in range(500))
        assert list(pausing.swept(calls, 40_000_000, lambda _: 0)) == list(range(500))
        assert tracemalloc.get_traced_memory()[1] < 40_000_000
    finally:
        tracemalloc.stop()
    assert Held.sweeps < 30  # 18 groups, each of which would take three by itself


def test_the_command_takes_a_budget(tmp_path, reads):
    np.save(tmp_path / "edges.npy", np.random.default_rng(0).integers(0, 2000, (2, 200_000)))
    gf.import_dataset(tmp_path / "edges.npy", tmp_path / "data", splits={"train": np.arange(50)})
    for name, flags in {"plain": (), "swept": ("--memory", "1MB")}.items():
        assert not reads
        ran = command(
            "sample", tmp_path / "data", "--split=train", "--out", tmp_path / name, *flags
        )
        assert ran.status == 0, ran.err
    assert reads
    assert len({path.read_bytes() for path in tmp_path.glob("*/manifest.json")}) == 1
