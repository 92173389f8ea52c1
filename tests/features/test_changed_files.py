"""A storage gives the rows that it opened, or an error that names the file."""

import os
import pickle
import shutil
import uuid
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from publishers import write_dataset
from safetensors.numpy import save

import graphfeed as gf
from graphfeed.io import mapped_file

ROWS = np.arange(200_000, dtype=np.float32).reshape(-1, 4)
IDS = [7, 49_999, 20_000]


def _parquet(file, rows):
    pq.write_table(pa.table({"x": pa.FixedSizeListArray.from_arrays(rows.ravel(), 4)}), file)


#: How to write it, the options that open it, and whether it is mapped.
FORMATS = {
    "npy": (np.save, {}, True),
    "fortran": (lambda file, rows: np.save(file, np.asfortranarray(rows)), {}, True),
    "npz": (np.savez, {}, True),
    "safetensors": (lambda file, rows: file.write(save({"x": rows})), {}, True),
    "raw": (lambda file, rows: rows.tofile(file), {"source_dtype": "f4", "shape": (-1, 4)}, True),
    "compressed": (np.savez_compressed, {}, False),
    "parquet": (_parquet, {}, False),
}


def write(path, rows, format="npy"):
    with open(path, "wb") as file:
        FORMATS[format][0](file, rows)
    return path


def keeping_its_time(path, format):
    before = path.stat()
    write(path, ROWS + 1, format)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def under_another_name(path, format):
    write(moved := path.rename(path.with_name("moved")), ROWS + 1, format)
    shutil.copy(moved, path)


IN_PLACE = {
    "same size": lambda path, format: write(path, ROWS + 1, format),
    "longer": lambda path, format: write(path, np.tile(ROWS + 1, (2, 1)), format),
    "shorter": lambda path, format: write(path, ROWS[:2], format),
    "same time": keeping_its_time,
    "moved": under_another_name,
}
CHANGES = IN_PLACE | {
    "replaced": lambda path, format: write(path.with_name("new"), ROWS + 1, format).replace(path)
}


@pytest.fixture(params=["new", "old"])
def age(request, monkeypatch):
    if request.param == "old":
        monkeypatch.setattr(mapped_file, "_TICK_NS", 0)


def assert_rows(storage):
    assert np.array_equal(storage.fetch(IDS), ROWS[IDS])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_file_gives_no_other_rows(tmp_path, format, change):
    path, (_, options, mapped) = write(tmp_path / "feat", ROWS, format), FORMATS[format]
    storage = gf.open_features(path, **options)
    assert_rows(storage)
    assert_rows(pickle.loads(pickled := pickle.dumps(storage)))
    CHANGES[change](path, format)
    if mapped and change in IN_PLACE:
        for read in (lambda: storage.fetch(IDS), lambda: list(storage.scan())):
            with pytest.raises(gf.FeatureError, match=r"feat' has (changed|been cut short) since"):
                read()
    else:
        assert_rows(storage)
    for copy in (pickled, pickle.dumps(storage)):
        with pytest.raises(gf.FeatureError, match="feat' has changed since"):
            pickle.loads(copy)


def test_one_row_that_is_written_is_noticed(tmp_path, age):
    os.utime(path := write(tmp_path / "feat", ROWS), (0, 0))
    assert_rows(storage := gf.open_features(path))
    with open(path, "r+b") as file:
        file.seek(100_000)
        file.write(b"else")
    with pytest.warns(gf.GraphfeedWarning, match="feat' has been written or touched"):
        assert_rows(storage)
    assert_rows(storage)
    with pytest.warns(gf.GraphfeedWarning, match="feat' has been written or copied"):
        pickle.loads(pickle.dumps(storage))


def test_a_saved_topology_may_be_touched_but_no_byte_may_differ(tmp_path):
    gf.Topology.from_edges(np.arange(200_000) % 9, np.zeros(200_000, int)).save(tmp_path)
    graph, path = gf.Topology.open(tmp_path), max(tmp_path.iterdir(), key=os.path.getsize)
    os.utime(path, (0, 0))
    assert graph.edges()[0][:3].tolist() == [0, 1, 2]
    with open(path, "r+b") as file:
        file.seek(100_000)
        file.write(b"else")
    with pytest.raises(gf.CorruptStoreError, match="has changed"):
        graph.edges()


def test_a_change_during_a_gather_is_noticed(tmp_path, monkeypatch):
    storage = gf.open_features(path := write(tmp_path / "feat", ROWS))
    gather = storage._parts[0].gather
    monkeypatch.setattr(storage._parts[0], "gather", lambda *a: write(path, -ROWS) and gather(*a))
    with pytest.raises(gf.FeatureError, match="feat' has changed"):
        storage.fetch(IDS)


@pytest.mark.parametrize(
    "act",
    [
        lambda path: path.chmod(0o400),
        lambda path: os.link(path, path.with_name("backup")),
        lambda path: path.rename(path.with_name("moved")),
        Path.unlink,
    ],
)
def test_what_leaves_the_bytes_alone_is_no_change(tmp_path, age, act):
    assert_rows(storage := gf.open_features(path := write(tmp_path / "feat", ROWS)))
    act(path)
    assert_rows(storage)


def test_a_pickle_opens_a_faithful_copy_of_its_file(tmp_path):
    pickled = pickle.dumps(gf.open_features(path := write(tmp_path / "feat", ROWS)))
    os.replace(shutil.copy2(path, tmp_path / "copy"), path)
    assert_rows(pickle.loads(pickled))


def test_parts_are_watched_one_by_one(tmp_path):
    for number, rows in enumerate(np.split(ROWS, 2)):
        write(tmp_path / f"part-{number}.npy", rows)
    pickled = pickle.dumps(storage := gf.open_features(tmp_path))
    write(tmp_path / "part-2.npy", ROWS)
    with pytest.raises(gf.FeatureError, match="has gone from 2 files to 3"):
        pickle.loads(pickled)
    write(tmp_path / "part-1.npy", -ROWS[25_000:])
    assert np.array_equal(storage.fetch([7]), ROWS[[7]])
    with pytest.raises(gf.FeatureError, match=r"part-1\.npy' has changed"):
        storage.fetch(IDS)


def test_a_remote_file_that_is_replaced(tmp_path):
    url, system = f"memory://{uuid.uuid4().hex}/feat", fsspec.filesystem("memory")
    system.put_file(write(tmp_path / "feat", ROWS), url)
    kept, ranged = gf.open_features(url), gf.open_features(url, keep_bytes=0)
    system.put_file(write(tmp_path / "feat", -ROWS), url)
    assert_rows(kept)
    for read in (lambda: ranged.fetch(IDS), lambda: pickle.loads(pickle.dumps(kept))):
        with pytest.raises(gf.FeatureError, match="feat' has changed"):
            read()


def test_a_loader_stops_at_a_changed_file(tmp_path):
    graph = gf.Topology.from_edges([1, 2], [0, 1])
    loader = gf.GraphDataLoader(gf.sample(graph, [0, 1], gf.NeighborSampler([1]), batch_size=1))
    loader.attach_ndata("x", gf.open_features(write(tmp_path / "feat", ROWS)), on="inputs")
    assert len(list(loader)) == 2
    write(tmp_path / "feat", -ROWS)
    with pytest.raises(gf.FeatureError, match="feat' has changed"):
        list(loader)


def test_a_dataset_that_is_imported_again_or_written_over(tmp_path):
    write_dataset(out := tmp_path / "out", 1, tmp_path)
    data = gf.open_dataset(out)
    weights, pickled = data.edata["w"], pickle.dumps((data, data.edata["w"]))
    write_dataset(out, 1, tmp_path, overwrite=True)
    assert pickle.loads(pickled)[1].fetch([0]).tolist() == [1]
    write_dataset(out, 2, tmp_path, overwrite=True)
    assert weights.fetch([0]).tolist() == [1]
    with pytest.raises(gf.StoreError, match="out' was replaced after it was opened"):
        pickle.loads(pickled)
    weights = gf.open_dataset(out).edata["w"]
    path = Path(weights.files[0].path)
    np.save(path, np.load(path) + 1)
    with pytest.raises(gf.FeatureError, match=f"{path.name}' has changed"):
        weights.fetch([0])


@pytest.mark.parametrize("edges", [100, 200_000])
@pytest.mark.parametrize("share", [0, 1])
def test_a_saved_topology_that_is_written_over(tmp_path, edges, share):
    ends = np.random.default_rng(0).integers(50, size=(2, edges))
    gf.Topology.from_edges(*ends).save(tmp_path)
    graph = gf.Topology.open(tmp_path)
    batches = gf.sample(graph, [0], gf.NeighborSampler([3]), batch_size=1)
    reads = [
        lambda: batches[0][0].tolist(),
        lambda: graph.edges()[0].tolist(),
        lambda: graph.in_edges([3])[0].tolist(),
        lambda: graph.subgraph([1, 2]).num_edges(),
        lambda: graph.edge_subset([1]).edges()[0].tolist(),
    ]
    before, path = [read() for read in reads], max(tmp_path.iterdir(), key=os.path.getsize)
    path.write_bytes(b"\x7f" * path.stat().st_size * share)
    for read, expected in zip(reads, before, strict=True):
        if edges == 100:  # it was read whole
            assert read() == expected
        else:
            with pytest.raises(gf.CorruptStoreError, match=f"{path.name}' has changed"):
                read()
