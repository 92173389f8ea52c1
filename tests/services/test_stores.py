import itertools
import json
import threading
import time

import numpy as np
import pytest
import torch
from support import EDGES, NODES, assert_same, eventually, finish, sampled, start_script, topology

import graphfeed as gf
from graphfeed.io.artifact import JOB
from graphfeed.io.remote import open_folder
from graphfeed.transforms import SetBlockListLazyFeatures, SetPairGraphLazyFeatures


def per_shard(server):
    return 4 if server.url.startswith("s3") else 64  # HDFS takes half a second to close a file


def written(server, name="store", batches=None, **options):
    batches = sampled(200, 8) if batches is None else batches
    options = {"samples_per_shard": per_shard(server), "storage_options": server.options, **options}
    gf.write_samples(f"{server.url}/{name}", batches, **options)
    return batches


def through_proxy(server, **options):
    return gf.SampleStore(
        f"{server.proxied_url}/store", storage_options=server.proxied_options, **options
    )


def files(url, options):
    folder = open_folder(url, options)
    names = [
        f"{sub}/{name}".lstrip("/") for sub in ("", "shards", JOB) for name in folder.sizes(sub)
    ]
    return {n: folder.read(n, 0, 1 << 30).tobytes() for n in names}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("format", ["native", "dgl"])
@pytest.mark.parametrize("links", [False, True])
def test_samples_on_hdfs_node_features_on_s3_and_edge_features_in_redis(
    tmp_path, hdfs, s3, redis, links, format, workers
):
    feat, weight, label = np.random.rand(NODES, 9), torch.randn(EDGES, 2), torch.arange(EDGES) % 7
    sampler = gf.NeighborSampler([3, 4])
    batches = gf.sample(
        topology(), range(60), gf.LinkSampler(sampler, 2) if links else sampler, batch_size=8
    )
    gf.write_samples(tmp_path / "store", written(hdfs, batches=batches))
    np.save(tmp_path / "feat.npy", feat)
    open_folder(s3.url, s3.options).write("feat.npy", (tmp_path / "feat.npy").read_bytes())
    gf.write_redis(redis.url, weight, prefix="weight")
    gf.write_redis(redis.url, label, prefix="label")

    def run(store, feat, weight, label):
        dataset = gf.SampleStore(store, format)
        dataset = SetBlockListLazyFeatures(
            dataset, ["feat"], None if links else ["label"], ["weight"]
        )
        dataset = SetPairGraphLazyFeatures(dataset, ["label"]) if links else dataset
        loader = gf.GraphDataLoader(
            dataset, batch_size=None, shuffle=True, seed=1, num_workers=workers
        )
        loader.attach_ndata("feat", feat)
        (loader.attach_edata if links else loader.attach_ndata)("label", label)
        loader.attach_edata("weight", weight)
        return list(loader)

    remote = run(
        f"{hdfs.url}/store",
        gf.open_features(f"{s3.url}/feat.npy", storage_options=s3.options, keep_bytes=0),
        *(gf.open_features(redis.url, prefix=prefix) for prefix in ("weight", "label")),
    )
    assert len(remote) == 8
    assert_same(remote, run(tmp_path / "store", feat, weight, label))


def test_a_dask_job_writes_straight_to_the_server(tmp_path, server, client):
    gf.write_samples(tmp_path, sampled(200, 8), epochs=2, samples_per_shard=per_shard(server))
    written(server, epochs=2, executor=client)
    assert files(f"{server.url}/store", server.options) == files(tmp_path, None)


def test_overwriting_parts_and_topologies_under_an_awkward_name(tmp_path, server):
    name = "a b#c?d*[e]%41 é"
    url, options = f"{server.url}/{name}", {"storage_options": server.options}
    with pytest.raises(gf.StoreNotFoundError):
        gf.SampleStore(url, **options)
    written(server, name)
    with pytest.raises(gf.StoreExistsError):
        written(server, name)
    for part in range(2):
        with gf.SampleWriter(url, part, overwrite=True, **options) as writer:
            writer.write(part)
    gf.commit_samples(url, 2, **options)
    assert list(gf.SampleStore(url, **options)) == [0, 1]
    assert len(files(url, server.options)) == 3
    assert list(open_folder(server.url, server.options).entries("")) == [name]
    topology().save(f"{url}/graph", **options)
    assert_same(gf.Topology.open(f"{url}/graph", **options).edges(), topology().edges())


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_read_after_the_parent_has(server, method):
    batches = written(server)
    store = gf.SampleStore(f"{server.url}/store", storage_options=server.options)
    assert_same(store[3], batches[3])
    loader = gf.GraphDataLoader(store, num_workers=2, multiprocessing_context=method)
    assert_same(list(loader), list(batches))
    assert_same(list(store), list(batches))


def test_shuffled_reads_are_in_flight_together_and_each_is_made_once(s3):
    batches, together = written(s3), threading.Barrier(6)
    store, first = through_proxy(s3), itertools.count()

    def hold(request):
        if next(first) < together.parties:
            together.wait(30)

    s3.proxy.requests.clear()
    s3.proxy.fault = hold
    loader = gf.GraphDataLoader(gf.transforms.Map(store, tuple), shuffle=True, prefetch_depth=1)
    expected = [batches[index] for index in loader.sampler]
    assert_same(list(loader), expected)
    assert len(s3.proxy.requests) == 25 + 7  # the samples, and the shards' indexes


def every(count, fault, only=b""):
    numbers = itertools.count()
    return lambda request: fault if only in request and next(numbers) % count == 0 else None


@pytest.mark.parametrize("fault", ["reset", "cut", "short", "alter", 500, 502, 503, 429])
def test_faults_of_s3_end_in_the_right_batches(s3, fault):
    batches, seen = written(s3), set()

    def once_each(request):
        lines = request.split(b"\r\n")
        what = (lines[0], *(line for line in lines if line.lower().startswith(b"range:")))
        return None if what in seen else seen.add(what) or fault

    s3.proxy.fault = once_each
    assert_same(list(gf.GraphDataLoader(through_proxy(s3))), list(batches))
    assert len(s3.proxy.faults) >= 25


@pytest.mark.parametrize("fault", ["reset", "cut", "alter"])
def test_faults_of_hdfs_end_in_the_right_batches(hdfs, fault):
    batches = written(hdfs)
    hdfs.proxy.data.fault = every(5, fault)
    hdfs.proxy.names.fault = every(20, "reset" if fault == "reset" else None)
    assert_same(list(gf.GraphDataLoader(through_proxy(hdfs))), list(batches))
    assert hdfs.proxy.data.faults


def test_a_writer_outlasts_faults(tmp_path, server):
    proxy = getattr(server.proxy, "data", server.proxy)
    faults = iter([None, "reset", None, "reset"])
    proxy.fault = lambda request: next(faults, None)
    direct = server._replace(url=server.proxied_url, options=server.proxied_options)
    gf.write_samples(tmp_path, written(direct), samples_per_shard=per_shard(server))
    assert proxy.faults
    assert files(f"{server.url}/store", server.options) == files(tmp_path, None)


def test_bytes_that_are_always_bad_name_their_shard(s3):
    written(s3)
    store = through_proxy(s3)
    s3.proxy.fault = every(1, "alter")
    with pytest.raises(gf.CorruptStoreError, match=r"sample 0 .* shards/[0-9a-f]{32}\.shard"):
        list(gf.GraphDataLoader(store))


def test_a_server_that_is_away_for_five_seconds_is_waited_for(server):
    batches = written(server, batches=sampled(200, 1))
    loader, found = iter(gf.GraphDataLoader(through_proxy(server))), []
    found.append(next(loader))
    start = time.monotonic()
    server.proxy.stop()
    threading.Timer(5, server.proxy.start).start()
    found.extend(loader)
    assert time.monotonic() - start > 5
    assert_same(found, list(batches))


def test_a_server_that_stays_away_is_named(server, monkeypatch):
    monkeypatch.setenv("GRAPHFEED_RETRY_SECONDS", "1")
    written(server)
    store = through_proxy(server)
    server.proxy.stop()
    for action in (lambda: list(gf.GraphDataLoader(store)), lambda: through_proxy(server)):
        with pytest.raises(gf.RemoteError, match=f"{server.proxied_url}/store.*failed for 1 sec"):
            action()


@pytest.mark.parametrize("cached", [False, True])
def test_reads_that_wait_for_one_request_share_its_failure(tmp_path, s3, monkeypatch, cached):
    monkeypatch.setenv("GRAPHFEED_RETRY_SECONDS", "0")
    written(s3, samples_per_shard=64)
    store = through_proxy(s3, cache=tmp_path if cached else None)
    s3.proxy.fault = lambda request: time.sleep(1) or 503
    with pytest.raises(gf.RemoteError):
        list(store)
    time.sleep(1.5)
    assert len(s3.proxy.faults) == 1


@pytest.mark.parametrize("wrong", ["key", "secret"])
def test_refused_credentials_fail_at_once_and_stay_secret(s3, wrong):
    written(s3)
    options = {**s3.proxied_options, wrong: "hunter2"}
    with pytest.raises(gf.AccessError, match=s3.url) as caught:
        gf.SampleStore(f"{s3.url}/store", storage_options=options)
    assert len(s3.proxy.requests) == 1
    assert "hunter2" not in str(caught.getrepr(style="native").reprcrash.message)
    assert caught.value.__cause__ is caught.value.__context__ is None


def test_a_missing_file_is_not_asked_for_again(s3):
    with pytest.raises(FileNotFoundError, match=f"{s3.url}/feat.npy"):
        gf.open_features(f"{s3.url}/feat.npy", storage_options=s3.proxied_options)
    assert [request[:4] for request in s3.proxy.requests] == [b"HEAD", b"GET "]  # a file, a folder


def test_hdfs_refuses_a_user_without_rights_at_once(hdfs, monkeypatch):
    written(hdfs)
    monkeypatch.setenv("HADOOP_USER_NAME", "nobody")
    with pytest.raises(gf.AccessError, match="Permission denied"):
        written(hdfs, "other")


@pytest.mark.parametrize("old", [False, True])
def test_a_writer_killed_mid_upload_leaves_no_store_that_opens_partly(tmp_path, server, old):
    script = """
        import json, sys, torch, graphfeed as gf
        samples = [torch.randn(1 << 20) for _ in range(4)]
        options = {"storage_options": json.loads(sys.argv[2]), "overwrite": True}
        gf.write_samples(sys.argv[1], samples, samples_per_shard=1, **options)
    """
    url, options = f"{server.url}/store", {"storage_options": server.options}
    if old:
        gf.write_samples(url, ["old"], **options)
    stalled, killed = threading.Event(), threading.Event()

    def stall_once_two_shards_are_up(request):
        uploading = not request.startswith((b"GET", b"HEAD", b"PUT", b"\x00\x1c"))  # no header
        if uploading and len(open_folder(url, server.options).sizes("shards")) >= 2 + old:
            stalled.set()
            killed.wait(60)
            return "reset"
        return None

    getattr(server.proxy, "data", server.proxy).fault = stall_once_two_shards_are_up
    process = start_script(
        tmp_path, script, f"{server.proxied_url}/store", json.dumps(server.proxied_options)
    )
    eventually(stalled.is_set, 120)
    process.kill()
    finish(process, -9)
    killed.set()
    if old:
        assert list(gf.SampleStore(url, **options)) == ["old"]
    else:
        with pytest.raises(gf.StoreNotFoundError, match="unfinished"):
            gf.SampleStore(url, **options)
    gf.write_samples(url, ["new"], overwrite=True, **options)
    assert len(files(url, server.options)) == 2


def test_ranks_share_a_cache_and_download_each_shard_once(tmp_path, s3):
    script = """
        import json, sys, graphfeed as gf
        store = gf.SampleStore(sys.argv[1], storage_options=json.loads(sys.argv[2]), cache="cache")
        loader = gf.GraphDataLoader(store, shuffle=True, use_ddp=True, ddp_tail="exact")
        print([seed for _ in range(2) for _, seeds, _ in loader for seed in seeds.tolist()])
    """
    written(s3)
    arguments = (f"{s3.url}/store", json.dumps(s3.proxied_options))
    ranks = [start_script(tmp_path, script, *arguments, RANK=r, WORLD_SIZE="2") for r in "01"]
    seeds = [seed for rank in ranks for seed in json.loads(finish(rank))]
    assert sorted(seeds) == sorted([*range(200)] * 2)
    assert sum(b".shard" in request for request in s3.proxy.requests) == 7
