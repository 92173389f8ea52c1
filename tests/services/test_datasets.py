"""Imports and commands on real servers."""

import gzip
import json

from imports import command, pairs, rows

import graphfeed as gf
from graphfeed.io.remote import open_folder


def test_from_remote_files_to_a_remote_store(server):
    folder, url = open_folder(server.url, server.options), server.url
    folder.write("edges/part-0.csv.gz", gzip.compress(b"src,dst\nann,bob\n"))
    folder.write("edges/part-1.csv.gz", gzip.compress(b"src,dst\nbob,cy\n"))
    folder.write("nodes.csv", b"id,age\ncy,3\nann,1\nbob,2\n")
    for line in (
        f"import {url}/edges --nodes {url}/nodes.csv --self-loops --out {url}/data",
        f"import {url}/edges/part-* --nodes {url}/nodes.csv --out {url}/data --overwrite",
        f"sample {url}/data --out {url}/samples",
        f"bench {url}/samples {url}/data --batches 2",
        f"verify {url}/samples",
        f"verify {url}/data",
    ):
        status, _, err = command(*line.split(), "--storage-options", json.dumps(server.options))
        assert (status, err) == (0, "")
    data = gf.open_dataset(f"{url}/data", storage_options=server.options)
    assert (pairs(data), rows(data.ndata["age"])) == ([("ann", "bob"), ("bob", "cy")], [1, 2, 3])
    topologies = [name for name in folder.entries("data") if name.startswith("topology")]
    assert sum(bool(folder.sizes(f"data/{name}")) for name in topologies) == 1  # the old one went
