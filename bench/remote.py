"""Replay a store from S3 and HDFS through a proxy that delays each request. Prints one JSON line.

    tests/services/with-services.sh python remote.py DIR

Features are in memory. The measurements take turns, so that all see the same load on the machine.
"""

import argparse
import json
import multiprocessing
import os
import pickle
import statistics
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from ours import consume, timed_pass
from peers import dgl_graph, dgl_loader, load

import graphfeed as gf
from graphfeed.io.remote import open_folder
from graphfeed.transforms import SetBlockListLazyFeatures

DELAY, ROUNDS, BATCHES, PICKLES = 0.02, 3, 192, 12


def serve_proxies(pipe):
    sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
    from proxy import HdfsProxy, Proxy

    s3, hdfs = (urlsplit(os.environ[name]).port for name in ("AWS_ENDPOINT_URL", "TEST_HDFS_URL"))
    proxies = Proxy(s3, DELAY), HdfsProxy(hdfs, int(os.environ["TEST_HDFS_DATA_PORT"]), DELAY)
    pipe.send([proxy.port for proxy in proxies])
    pipe.recv()


def places(s3_port, hdfs_port):
    """For each server, its URL and options: direct, and through the proxy."""
    s3, hdfs = os.environ["TEST_S3_URL"], os.environ["TEST_HDFS_URL"]
    proxied = hdfs.replace(f":{urlsplit(hdfs).port}", f":{hdfs_port}")
    return {
        "s3": ((s3, {}), (s3, {"endpoint_url": f"http://127.0.0.1:{s3_port}"})),
        "hdfs": ((hdfs, {}), (proxied, {})),
    }


def replay(url, options, feat, label):
    dataset = SetBlockListLazyFeatures(
        gf.SampleStore(url, storage_options=options), ["feat"], ["label"]
    )
    loader = gf.GraphDataLoader(dataset, batch_size=None, shuffle=True, seed=0)
    loader.attach_ndata("feat", feat)
    loader.attach_ndata("label", label)
    return timed_pass(loader, consume)


def bulk(folder):
    """Whole shards, and nothing else: the faster of two and four at a time."""
    shards, times = folder.sizes("shards"), []
    for threads in (2, 4):
        start = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda name: len(folder.read(f"shards/{name}", 0, shards[name])), shards))
        times.append(time.perf_counter() - start)
    return 1e3 * min(times) / BATCHES


def pickles(folder, sizes, feat, label):
    """As `dgl-replay` in peers.py, but each pickle is one request."""
    start = time.perf_counter()
    for number, size in enumerate(sizes):
        input_nodes, output_nodes, blocks = pickle.loads(folder.read(f"{number}.pkl", 0, size))
        blocks[-1].dstdata["label"] = label[output_nodes]
        feat.index_select(0, input_nodes)[:, 0].sum()
    return 1e3 * (time.perf_counter() - start) / len(sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dir", type=Path)
    parser.set_defaults(batch_size=1024, workers=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve_proxies, args=(theirs,), daemon=True).start()
    servers = places(*ours.recv())
    samples = iter(dgl_loader(args, dgl_graph(args)))
    pickled = [pickle.dumps(next(samples), protocol=5) for _ in range(PICKLES)]
    del samples
    store, tables = gf.SampleStore(args.dir / "long"), (load(args, "feat"), load(args, "label"))
    work = {"local": partial(replay, args.dir / "long", None, *tables)}
    for name, (direct, (url, options)) in servers.items():
        gf.write_samples(f"{direct[0]}/store", store, overwrite=True, storage_options=direct[1])
        for number, data in enumerate(pickled):
            open_folder(*direct).write(f"{number}.pkl", data)
        work[f"{name} store"] = partial(replay, f"{url}/store", options, *tables)
        work[f"{name} bulk"] = partial(bulk, open_folder(f"{url}/store", options))
        work[f"{name} pickles"] = partial(
            pickles, open_folder(url, options), [*map(len, pickled)], *tables
        )
    rounds = [{name: each() for name, each in work.items()} for _ in range(ROUNDS)]
    print(json.dumps({name: statistics.median(each[name] for each in rounds) for name in work}))


if __name__ == "__main__":
    main()
