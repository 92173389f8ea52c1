import io
import itertools
import pickle
import re
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import redis as redis_py
import torch
from support import DATA, ROOT, assert_same

import graphfeed as gf
from graphfeed.io.remote import open_folder

TABLE = np.random.default_rng(0).standard_normal((20_000, 64), np.float32)
IDS = np.random.default_rng(1).integers(len(TABLE), size=500)


def upload(server, name, write):
    write(file := io.BytesIO())
    open_folder(server.url, server.options).write(name, file.getvalue())


def opened(server, name, **options):
    url = f"{server.proxied_url}/{name}"
    return gf.open_features(url, storage_options=server.proxied_options, **options)


def assert_rows(storage, ids=IDS, table=TABLE):
    assert_same(storage.fetch(torch.as_tensor(ids), "cpu"), torch.as_tensor(table[ids]))


def frame(ids):
    return pd.DataFrame({"node": ids, "x": list(TABLE[ids])})


def test_codes_are_written_to_a_server_and_read_from_it(server):
    expected = gf.quantize(TABLE).fetch(np.arange(len(TABLE))).numpy()
    assert_rows(
        gf.quantize(TABLE, f"{server.url}/x.gf", storage_options=server.options), IDS, expected
    )
    assert_rows(opened(server, "x.gf", keep_bytes=0), IDS, expected)


@pytest.mark.parametrize("keep_bytes", [0, "1GB"])
def test_arrays_in_one_file_or_many(server, keep_bytes):
    upload(server, "feat.npy", lambda file: np.save(file, TABLE))
    upload(server, "feat.npz", lambda file: np.savez(file, other=IDS, feat=TABLE))
    for number, part in enumerate(np.array_split(TABLE, 3)):
        upload(server, f"parts/part-{number}", lambda file, part=part: file.write(part.tobytes()))
    upload(server, "parts/_SUCCESS", lambda file: None)
    raw = {"source_dtype": "float32", "shape": (-1, 64)}
    for name, options in (("feat.npy", {}), ("feat.npz", {"key": "feat"}), ("parts/", raw)):
        storage = opened(server, name, keep_bytes=keep_bytes, **options)
        assert_rows(storage)
        assert_rows(pickle.loads(pickle.dumps(storage)))


def test_a_folder_of_parquet_parts(server):
    for number, ids in enumerate(np.array_split(np.random.default_rng(0).permutation(20_000), 3)):
        upload(server, f"t/day={number}/part-0.snappy.parquet", frame(ids).to_parquet)
    assert_rows(opened(server, "t", id_column="node"))


def test_nearby_rows_are_one_read_and_a_small_table_is_fetched_once(s3):
    upload(s3, "feat.npy", lambda file: np.save(file, TABLE))
    ranged, kept = opened(s3, "feat.npy", keep_bytes=0), opened(s3, "feat.npy")
    s3.proxy.requests.clear()
    assert_rows(kept)
    assert not s3.proxy.requests
    assert_rows(ranged, np.array([19_000, 5, 900, 19_002, 5, 400]))
    ranges = re.findall(rb"Range: bytes=(\d+)-(\d+)", b"".join(s3.proxy.requests))
    assert sorted((int(end) + 1 - int(start)) // 256 for start, end in ranges) == [3, 896]


def test_a_replaced_file_never_gives_mixed_rows(server):
    upload(server, "feat.npy", lambda file: np.save(file, TABLE))
    storage = opened(server, "feat.npy", keep_bytes=0)
    for other in (TABLE[::-1], TABLE[:5]):
        upload(server, "feat.npy", lambda file, other=other: np.save(file, other))
        with pytest.raises(gf.FeatureError, match="has changed since it was opened"):
            assert_rows(storage)


@pytest.mark.parametrize("fault", ["reset", "cut", "short", "alter", 503])
def test_faults_of_s3_end_in_the_right_rows(s3, fault):
    upload(s3, "feat.npy", lambda file: np.save(file, TABLE))
    upload(s3, "feat.parquet", frame(np.arange(20_000)).to_parquet)
    numbers = itertools.count()
    s3.proxy.fault = lambda request: None if next(numbers) % 3 else fault
    assert_rows(opened(s3, "feat.npy"))
    assert_rows(opened(s3, "feat.parquet", id_column="node"))
    ranged = opened(s3, "feat.npy", keep_bytes=0, verify=fault == "alter")
    before = len(s3.proxy.faults)
    for _ in range(6):
        assert_rows(ranged)
    assert len(s3.proxy.faults) > before > 0


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("shape", [(), (1,), (3, 4), (0,)])
def test_redis_gives_the_same_bits(redis, dtype, shape):
    table = (3 * torch.randn(5000, *shape)).to(dtype)
    gf.write_redis(redis.url, table)
    storage = pickle.loads(pickle.dumps(gf.open_features(redis.url)))
    for ids in (torch.randint(5000, (6000,)), torch.arange(0)):
        assert_same(storage.fetch(ids, "cpu"), table[ids])


def test_redis_keeps_the_mark_of_propagated_rows(redis):
    graph = gf.Topology.from_edges([0, 1, 2], [1, 2, 0])
    gf.write_redis(redis.url, x := gf.quantize(gf.propagate(graph, TABLE[:3])))
    assert_same(gf.open_features(redis.url).fetch([2, 0]), x.fetch([2, 0]))
    batches = gf.sample(graph.edge_subset([0]), [1], gf.NeighborSampler([1]), batch_size=1)
    with pytest.raises(gf.FeatureError, match="edge_subset"):
        gf.GraphDataLoader(batches).attach_ndata("x", gf.open_features(redis.url))


def test_redis_is_pipelined(redis):
    gf.write_redis(redis.url, np.arange(20_000))
    storage = gf.open_features(redis.proxied_url)
    redis.proxy.requests.clear()
    assert_rows(storage, np.arange(20_000), np.arange(20_000))
    assert len(redis.proxy.requests) <= 10  # one for each command, if the server answers early


def test_a_missing_or_misshapen_key_is_named(redis):
    gf.write_redis(redis.url, TABLE[:100], prefix="a*b")
    client, storage = redis_py.Redis.from_url(redis.url), gf.open_features(redis.url, prefix="a*b")
    client.delete("a*b:17")
    client.set("a*b:18", b"short")
    with pytest.raises(gf.MissingRowError, match="no key for id 17"):
        storage.fetch([3, 17], "cpu")
    with pytest.raises(gf.FeatureError, match=r"id 18 .* has 5 bytes"):
        storage.fetch([18], "cpu")
    rows = gf.open_features(redis.url, prefix="a*b", fill=-1).fetch([17, 3], "cpu")
    assert_same(rows, torch.stack([torch.full((64,), -1.0), torch.from_numpy(TABLE[3])]))
    with pytest.raises(gf.FeatureError, match="has no meta key"):
        gf.open_features(redis.url)


def test_rows_that_something_else_put_in_redis_are_read_and_not_overwritten(redis):
    redis_py.Redis.from_url(redis.url).mset({f"feat:{i}": TABLE[i].tobytes() for i in range(9)})
    assert_rows(gf.open_features(redis.url, source_dtype="float32", shape=(9, 64)), np.arange(9))
    with pytest.raises(gf.StoreExistsError):
        gf.write_redis(redis.url, TABLE[:3])


def test_loading_redis_again_replaces_all_and_tells_its_readers(redis):
    gf.write_redis(redis.url, TABLE[:100])
    storage = gf.open_features(redis.url)
    with pytest.raises(gf.StoreExistsError, match="overwrite=True"):
        gf.write_redis(redis.url, TABLE[:5])
    with pytest.raises(gf.FeatureError, match="from itself"):
        gf.write_redis(redis.url, storage, overwrite=True)
    gf.write_redis(redis.url, TABLE[5:10], overwrite=True)
    assert redis_py.Redis.from_url(redis.url).dbsize() == 6
    with pytest.raises(gf.FeatureError, match="has been replaced"):
        storage.fetch([0], "cpu")


def test_faults_of_redis_end_in_the_right_rows_or_name_it(redis, monkeypatch):
    gf.write_redis(redis.url, TABLE)
    storage = gf.open_features(redis.proxied_url, verify=True)
    for fault in ("reset", "cut", "alter"):
        faults = iter([fault])
        redis.proxy.fault = lambda request, f=faults: next(f, None) if b"MGET" in request else None
        assert_rows(storage)
    assert redis.proxy.faults == ["reset", "cut", "alter"]
    redis.proxy.stop()
    threading.Timer(5, redis.proxy.start).start()
    assert_rows(storage)
    monkeypatch.setenv("GRAPHFEED_RETRY_SECONDS", "0.5")
    redis.proxy.stop()
    with pytest.raises(gf.RemoteError, match=redis.proxied_url):
        assert_rows(storage)


def test_a_redis_password_is_checked_once_and_never_shown(redis):
    redis_py.Redis.from_url(redis.url).execute_command("ACL SETUSER reader on >hunter2 ~* +@all")
    good, bad = (redis.proxied_url.replace("//", f"//reader:{p}@") for p in ("hunter2", "hunter3"))
    gf.write_redis(good, TABLE[:5])
    assert "hunter" not in repr(gf.open_features(good))
    redis.proxy.requests.clear()
    with pytest.raises(gf.AccessError) as caught:
        gf.open_features(bad)
    assert "hunter" not in str(caught.value)
    assert len(redis.proxy.requests) <= 2


def test_the_example_trains_from_all_three(tmp_path, hdfs, s3, redis):
    data = DATA / "cora"
    if not data.is_dir():  # a stand-in with Cora's layout, whose features give the class away
        data, label = tmp_path, np.arange(700) % 7
        edges = np.stack([np.arange(700), (np.arange(700) + 7) % 700], 1)
        np.savetxt(data / "edges.csv", edges, "%d", ",", header="src,dst", comments="")
        np.savez(data / "feat.npz", feat=np.eye(7, dtype=np.float32)[label])
        for name, values in (("label", label), ("train", range(140)), ("test", range(140, 700))):
            np.save(data / f"{name}.npy", values)
    urls = [f"{hdfs.url}/samples", f"{s3.url}/feat.npy", redis.url]
    command = [sys.executable, ROOT / "examples/cora_remote.py", data, *urls]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(printed)
    assert float(re.search(r"test accuracy: ([\d.]+)%", printed)[1]) > 76
