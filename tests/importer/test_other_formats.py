"""Formats that an import names, with a way to convert them."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import pickle
import sqlite3

import numpy as np
import pytest
import scipy.io
import torch
from imports import imported, pairs, put
from support import need

import graphfeed as gf

TEXTS = {
    "GraphML": '<?xml version="1.0"?>\n<!-- a > b -->\n<graphml xmlns="x">\n<graph/>\n</graphml>\n',
    "GEXF": '<gexf version="1.2"><graph/></gexf>',
    "XML": '<?xml version="1.0"?>\n<network/>\n',
    "GML": 'Creator "someone"\ngraph\n[\n  node\n  [\n    id 0\n  ]\n]\n',
    "Pajek": '% a title\r\n*vertices 2\r\n1 "a"\r\n2 "b"\r\n*edges\r\n1 2\r\n',
    "N-Triples": '# dump\n<urn:a> <urn:knows> <urn:b> .\n_:x <urn:name> "Al B"@en .\n',
    "Turtle": "@prefix : <urn:x:> .\n:a :knows :b .\n",
    "DOT": "/* made */\nstrict digraph G {\n  a -> b;\n}\n",
    "DIMACS": "c a graph\np edge 3 2\ne 1 2\ne 2 3\n",
    "METIS": "3 2\n2\n1 3\n2\n",
    "GDF": "nodedef>name VARCHAR\na\nedgedef>node1,node2\na,a\n",
    "node-link": json.dumps({"nodes": [{"id": n} for n in range(9999)], "links": []}, indent=1),
    "Git LFS": "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n",
}


def written(save):
    save(stream := io.BytesIO())
    return stream.getvalue()


BINARY = {
    "MATLAB": lambda: written(lambda s: scipy.io.savemat(s, {"a": np.eye(2)})),
    "HDF5": lambda: b"\x89HDF\r\n\x1a\n" + bytes(99),
    "a pickle": lambda: pickle.dumps({"edges": [(0, 1)]}),
    "PyTorch": lambda: written(lambda s: torch.save(torch.eye(2), s)),
    "PyTorch file": lambda: written(
        lambda s: torch.save(torch.eye(2), s, _use_new_zipfile_serialization=False)
    ),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("name", [*TEXTS, *BINARY])
def test_a_format_is_named_wherever_it_is_given(tmp_path, name, pack):
    path = put(tmp_path, "file", pack(TEXTS[name].encode() if name in TEXTS else BINARY[name]()))
    edges = put(tmp_path, "edges", "0,1\n")
    roles = {
        "nodes": path,
        "features": {"f": path},
        "edge_features": {"f": path},
        "splits": {"a": path},
    }
    for given in [{"edges": path}, *({"edges": edges, key: roles[key]} for key in roles)]:
        with pytest.raises(gf.DatasetError, match=f"file' is .*{name}.*does not read that"):
            gf.import_dataset(out=tmp_path / "out", **given)


@pytest.mark.parametrize(
    ("writer", "name"),
    [("graphml", "GraphML"), ("gexf", "GEXF"), ("gml", "GML"), ("pajek", "Pajek")],
)
def test_the_advice_for_what_networkx_writes_works(tmp_path, writer, name):
    networkx = pytest.importorskip("networkx")
    getattr(networkx, f"write_{writer}")(networkx.DiGraph([("a", "b")]), path := tmp_path / "g")
    with pytest.raises(gf.DatasetError, match=f"{name}.*networkx.read_{writer}, then save"):
        gf.import_dataset(path, tmp_path / "out")
    frame = networkx.to_pandas_edgelist(getattr(networkx, f"read_{writer}")(path))
    assert pairs(imported(tmp_path, frame.to_csv())) == [("a", "b")]


def test_a_database_is_named(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("create table edges (src, dst)")
    with pytest.raises(gf.DatasetError, match="SQLite"):
        gf.import_dataset(tmp_path / "db", tmp_path / "out")


def test_dgls_file_is_named(tmp_path):
    dgl = need("dgl")
    dgl.save_graphs(str(tmp_path / "g.bin"), [dgl.graph(([0], [1]))])
    with pytest.raises(gf.DatasetError, match=r"dgl\.load_graphs"):
        gf.import_dataset(tmp_path / "g.bin", tmp_path / "out")


def test_a_format_serves_as_a_table_for_whoever_says_how(tmp_path):
    triples = "<a> <knows> <b> .\n"
    assert pairs(imported(tmp_path, triples, header=False, src="col1", dst="col3")) == [
        ("<a>", "<b>")
    ]
    assert pairs(imported(tmp_path, TEXTS["Pajek"], skip_lines=5)) == [(1, 2)]


@pytest.mark.parametrize("text", ["graph theory\n", "p q\n", "<a> <b>\n", "3 2\n2 3\n1 3\n1 2\n"])
def test_lists_that_start_like_a_format_are_read(tmp_path, text):
    assert len(pairs(imported(tmp_path, text, header=False))) == text.count("\n")
