"""Arrays in parts, .npz and safetensors: local, and on fsspec's memory as a remote would be."""

import pickle
import sys
from pathlib import Path

import fsspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from support import assert_same

import graphfeed as gf
from graphfeed.features import ranged
from graphfeed.io import spool
from graphfeed.io.urls import redact, scrub

TABLE = np.arange(600, dtype=np.float32).reshape(50, 3, 4)
IDS = torch.tensor([49, 0, 17, 17, 30, 9, 10])


@pytest.fixture(params=["local", "kept", "ranged"])
def open_at(request, tmp_path):
    def open_at(name, **options):
        if request.param == "local":
            return gf.open_features(tmp_path / name, **options)
        for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
            fsspec.filesystem("memory").pipe_file(str(path), path.read_bytes())
        options |= {"keep_bytes": 0} if request.param == "ranged" else {}
        return gf.open_features(f"memory://{tmp_path / name}", **options)

    return open_at


def assert_table(storage, table=TABLE):
    table = torch.as_tensor(table)
    assert (storage.shape, storage.dtype) == (tuple(table.shape), table.dtype)
    chosen = torch.stack([table[i] for i in IDS.tolist()])  # PyTorch 2.3 cannot index float8
    assert_same(storage.fetch(IDS, "cpu"), chosen)
    assert_same(storage.fetch(IDS[:0], "cpu"), table[:0])
    assert_same(torch.cat([rows for _, rows in storage.scan(7)]), table)
    assert_same(pickle.loads(pickle.dumps(storage)).fetch(IDS, "cpu"), chosen)
    with pytest.raises(gf.IdError):
        storage.fetch([50], "cpu")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, open_at, save, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 100)
    save(tmp_path / "one", feat=TABLE.astype(">f4"))
    save(tmp_path / "two", label=np.arange(7, dtype=np.int8), feat=TABLE)
    assert_table(open_at("one.npz"))
    assert_table(open_at("two.npz", key="feat"))
    for options, words in (({}, "'label', 'feat'; say which"), ({"key": "x"}, "none is 'x'")):
        with pytest.raises(gf.FeatureError, match=words):
            open_at("two.npz", **options)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.int64, torch.float8_e4m3fn])
def test_safetensors(tmp_path, open_at, dtype):
    table = (torch.from_numpy(TABLE) % 7).to(dtype)
    save_file({"a": torch.ones(3, dtype=torch.float64), "x": table}, tmp_path / "f", {"by": "us"})
    assert_table(open_at("f", key="x"), table)
    assert_same(open_at("f", key="x", dtype="float32").fetch(IDS, "cpu"), table.float()[IDS])


@pytest.mark.slow
@pytest.mark.parametrize("raw", [False, True])
def test_parts_follow_their_numbers(tmp_path, open_at, raw):
    (folder := tmp_path / "x[1]").mkdir()
    for name in ("_SUCCESS", ".part-0.npy.crc"):
        (folder / name).write_text("no")
    for number, part in enumerate(np.split(TABLE, [0, 1, 5, 9, 10, 17, 18, 30, 31, 40, 45])):
        path = folder / f"part-{number}.npy"
        part.tofile(path) if raw else np.save(path, part.astype(">f4") if number == 3 else part)
    options = {"source_dtype": "float32", "shape": (50, 3, 4)} if raw else {}
    assert_table(open_at("x[1]", **options))
    np.save(folder / "labels.npy", TABLE)
    assert_table(open_at("x[1]/part-*.npy", **options))
    with pytest.raises(gf.FeatureError, match="not numbered parts of one series"):
        open_at("x[1]", **options)


def test_a_missing_or_different_part_is_refused(tmp_path):
    paths = [tmp_path / f"{number}.npy" for number in (0, 1, 3)]
    for path, part in zip(paths, np.split(TABLE, [20, 30]), strict=True):
        np.save(path, part)
    with pytest.raises(gf.FeatureError, match="seems to be missing"):
        gf.open_features(tmp_path)
    assert_table(gf.open_features(paths))
    for path, first in zip(paths, (0, 20, 30), strict=True):
        path.rename(tmp_path / f"{first}.npy")
    assert_table(gf.open_features(tmp_path))
    np.save(tmp_path / "50.npy", TABLE.astype(np.float64))
    with pytest.raises(gf.FeatureError, match="the parts differ"):
        gf.open_features(tmp_path)


@pytest.mark.slow
@given(
    cuts=st.lists(st.integers(0, 50), max_size=3).map(sorted),
    ids=st.lists(st.integers(0, 49), max_size=30),
    gap=st.sampled_from([0, 100, 10**6]),
    piece=st.sampled_from([10, 200, 10**6]),
)
def test_ranged_reads_equal_indexing(cuts, ids, gap, piece):
    urls = [f"memory://ranged/{number}" for number in range(len(cuts) + 1)]
    for url, part in zip(urls, np.split(TABLE, cuts), strict=True):
        with fsspec.open(url, "wb") as file:
            np.save(file, part)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranged, "GAP_BYTES", gap)
        patch.setattr(ranged, "PIECE_BYTES", piece)
        rows = gf.open_features(urls, keep_bytes=0).fetch(ids, "cpu")
    assert_same(rows, torch.from_numpy(TABLE[np.array(ids, int)]))


def test_damaged_and_mistaken_files_are_named(tmp_path, open_at):
    np.savez_compressed(tmp_path / "a.npz", x=TABLE)
    save_file({"x": torch.from_numpy(TABLE)}, tmp_path / "b")
    for name in ("a.npz", "b"):
        with pytest.raises(gf.FeatureError, match="contradicts"):
            open_at(name, source_dtype="int8", shape=(-1,))
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
        with pytest.raises(gf.FeatureError, match=f"{name}' is (truncated|a damaged)"):
            open_at(name)
    torch.save(torch.ones(3), tmp_path / "c")
    with pytest.raises(gf.FeatureError, match="is a pickle"):
        open_at("c")
    with pytest.raises(FileNotFoundError, match="nothing"):
        open_at("nothing*")
    with pytest.raises(TypeError, match="is an array, has no option 'id_column'"):
        open_at("b", id_column="id")


@pytest.mark.parametrize(
    ("module", "url", "extra"),
    [
        ("s3fs", "s3://bucket/x", "s3"),
        ("hdfs_native", "hdfs://127.0.0.1:1/x", "hdfs"),
        ("redis", "redis://127.0.0.1:1", "redis"),
    ],
)
def test_a_missing_extra_says_what_to_install(monkeypatch, module, url, extra):
    monkeypatch.setitem(sys.modules, module, None)
    options = {"key": "test", "secret": "test", "endpoint_url": "http://127.0.0.1:1"}
    with pytest.raises(ModuleNotFoundError, match=rf"graphfeed\[{extra}\]"):
        gf.open_features(url, storage_options=options)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://me:p/w?d@1@host:1/0", "redis://***@host:1/0"),
        ("redis://:hunter2@host", "redis://***@host"),
        ("https://host/a?sig=hunter2", "https://host/a?***"),
        ("hdfs://host:9000/a@b", "hdfs://host:9000/a@b"),
        ("s3://bucket/a@b", "s3://bucket/a@b"),
    ],
)
def test_secrets_in_urls_are_hidden(url, shown):
    assert redact(url) == shown


@pytest.mark.parametrize("password", ["hunter2/x", "1/hunter2", "a[hunter2]b", "hunter2#x"])
def test_a_redis_password_that_breaks_the_url_is_not_shown(monkeypatch, password):
    monkeypatch.setitem(sys.modules, "redis", None)  # so that nothing could connect
    with pytest.raises(ValueError, match="Percent-encode") as caught:
        gf.open_features(f"redis://me:{password}@127.0.0.1:1/0")
    assert "hunter2" not in str(caught.value)
    assert caught.value.__context__ is None


def test_a_url_that_went_through_a_path_is_not_taken_for_a_folder():
    with pytest.raises(ValueError, match="two slashes"):
        gf.open_features(Path("s3://bucket") / "feat.npy")


def test_parts_that_state_their_number_must_all_be_there(tmp_path):
    for number in (1, 2):
        np.save(tmp_path / f"feat-{number}-of-3.npy", TABLE)
    with pytest.raises(gf.FeatureError, match="one of 3 parts"):
        gf.open_features(tmp_path)


def test_secrets_in_a_clients_message_are_hidden():
    options = {"client_kwargs": {"aws_secret_access_key": "a+b/c", "region_name": "mars"}}
    said = scrub("no a+b/c in mars, nor p@w at http://h/x?sig=1", "redis://:p%40w@h", options)
    assert said == "no *** in mars, nor *** at http://h/x?***"
