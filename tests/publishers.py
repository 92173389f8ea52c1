"""A writer and a reader for each kind of folder, and races between two writers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from imports import put

import graphfeed as gf


def write_store(url, number, scratch, **options):
    gf.write_samples(url, ["same", number, [number]], samples_per_shard=1, **options)


def read_store(url, **options):
    same, number, again = gf.SampleStore(url, **options)
    assert (same, again) == ("same", [number])
    return number


def write_topology(url, number, scratch, **options):
    gf.Topology.from_edges([number], [0], 9, edata={"w": [number]}).save(url, **options)


def read_topology(url, **options):
    return int(gf.Topology.open(url, **options).edges()[0])


def write_dataset(url, number, scratch, **options):
    edges = put(scratch, f"{number}.csv", f"src,dst,w\n0,{number},{number}\n")
    gf.import_dataset(edges, url, features={"same": np.ones(2)}, row_order="sorted", **options)


def read_dataset(url, **options):
    data = gf.open_dataset(url, **options)
    assert not any(data.check())
    return int(data.edata["w"].fetch([0]))


KINDS = {
    "store": (write_store, read_store),
    "topology": (write_topology, read_topology),
    "dataset": (write_dataset, read_dataset),
}


def outcome(write, url, number, scratch, **options):
    """Whether the writer succeeded. If not, it was told of the other."""
    try:
        write(url, number, scratch, **options)
    except gf.StoreError as error:
        assert "already" in str(error) or "another job" in str(error)  # noqa: PT017
        return False
    return True


def winners_of_a_race(write, url, scratch, **options):
    together = threading.Barrier(3)

    def run(number):
        together.wait()
        return outcome(write, url, number, scratch, **options)

    with ThreadPoolExecutor(3) as pool:
        return [n for n, won in zip((1, 2, 3), pool.map(run, (1, 2, 3)), strict=True) if won]
