"""Matrices as edges and as features: Matrix Market, SciPy's, dense ones, and KONECT's lists."""

import bz2
import gzip
import io

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import torch
from imports import imported, pairs, put, rows

import graphfeed as gf

BANNER = "%%MatrixMarket matrix coordinate"
WEIGHTS = np.array([[0, 2.5, 0, 0], [0, 0, 0, 0], [1.5, 4, 0, 0], [0, 0, 0, 0]])


def weighted(data, name):
    return dict(zip(pairs(data), rows(data.edata[name]), strict=True))


def cells(matrix, first=0):
    return {(i + first, j + first): matrix[i, j] for i, j in zip(*np.nonzero(matrix), strict=True)}


def market(matrix, **options):
    scipy.io.mmwrite(stream := io.BytesIO(), matrix, **options)
    return stream.getvalue()


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_matrix])
@pytest.mark.parametrize(
    ("symmetry", "matrix"),
    [
        ("general", WEIGHTS),
        ("symmetric", WEIGHTS + WEIGHTS.T + np.diag([0, 7, 0, 0])),
        ("skew-symmetric", WEIGHTS - WEIGHTS.T),
    ],
)
def test_what_scipy_writes_is_read_as_edges_and_as_features(tmp_path, form, symmetry, matrix):
    text = market(form(matrix), symmetry=symmetry)
    data = imported(tmp_path, text, features={"f": put(tmp_path, "f.mtx", text)})
    assert (weighted(data, "col3"), len(pairs(data))) == (cells(matrix, 1), len(cells(matrix)))
    assert (rows(data.ndata["f"]), data.ndata["f"].dtype) == (matrix.tolist(), torch.float32)


PLAIN = f"{BANNER} real general\n5 5 2\n1 2 0.5\n2 4 1e3\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.upper(),
        PLAIN[1:],
        PLAIN.rstrip() + " ",
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(" ", "\t"),
        PLAIN.replace("\n", "\n\n% 1 1 9\n"),
        PLAIN.replace("5 5 2", "% 5 5 2"),
        PLAIN.replace("5 5 2", "%5 5 2\n5 5 2"),
        PLAIN.replace("%%", "%% "),
        PLAIN.replace("real", "double"),
        PLAIN.replace("0.5", "+0.5"),
        "\n" + PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        gzip.compress(PLAIN.encode()),
        bz2.compress(PLAIN.encode()),
    ],
)
def test_matrix_market_however_it_is_spelled(tmp_path, text):
    data = imported(tmp_path, text)
    assert (weighted(data, "col3"), len(data.ids())) == ({(1, 2): 0.5, (2, 4): 1000}, 5)


def test_a_first_entry_that_looks_like_the_size_is_kept(tmp_path):
    data = imported(tmp_path, f"{BANNER} integer general\n% 3 3 3\n3 3 2\n1 2 5\n2 3 6\n")
    assert weighted(data, "col3") == {(3, 3): 2, (1, 2): 5, (2, 3): 6}


def test_complex_entries_keep_both_parts(tmp_path):
    data = imported(tmp_path, f"{BANNER} complex hermitian\n2 2 1\n2 1 3 4\n", names="a,b,re,im")
    assert (rows(data.edata["re"]), weighted(data, "im")) == ([3, 3], {(2, 1): 4, (1, 2): -4})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pattern general\n9 9 57\n1 2\n", "promises 57 entries, but it has 1"),
        ("pattern general\n% 9 9 57\n1 2\n", "promises 57 entries, but it has 1"),
        ("pattern general\n9 9 500000000000\n1 2\n", "500,000,000,000 entries"),
        ("pattern general\n500000000000 500000000000 1\n1 2\n", "500,000,000,000 nodes"),
        ("pattern symmetric\n2 3 1\n1 2\n", r"called symmetric, but has the size \(2, 3\)"),
        ("quaternion general\n2 2 1\n1 2\n", "no Matrix Market banner.*skip_lines="),
    ],
)
def test_matrix_market_that_cannot_be_right(tmp_path, text, message):
    with pytest.raises(gf.DatasetError, match=message):
        imported(tmp_path, f"{BANNER} {text}")


@pytest.mark.parametrize(
    ("text", "message", "expected"),
    [
        ("pattern general\n3 3 2\n1 2 0.5\n2 3 4\n", "hold '.'", {(1, 2): 0.5, (2, 3): 4}),
        ("pattern general\n3 3 2\n1 2 5\n2 3 4\n", "has 2 numbers", {(1, 2): 5, (2, 3): 4}),
        ("integer general\n3 3 1\n1 2 1.5\n", "hold '.'", {(1, 2): 1.5}),
        ("real general\n3 3 1\n1 2 1,5\n", "hold ','", {(1, 2): 1.5}),
        ("real general\n3 3 1\n0 2 1.5\n", "Line 3", {(0, 2): 1.5}),
        ("real general\n3 3 1\n1 2 1\n2 3 2\n", "but it has 2", {(1, 2): 1, (2, 3): 2}),
        ("real general\n1 2 0.5\n", "no line with its size", {(1, 2): 0.5}),
    ],
)
def test_entries_that_belie_the_banner_are_read_as_a_list(tmp_path, text, message, expected):
    with pytest.warns(gf.GraphfeedWarning, match=f"{message}.*plain edge list"):
        assert weighted(imported(tmp_path, f"{BANNER} {text}"), "col3") == expected
    with pytest.raises(gf.DatasetError, match=message):
        imported(tmp_path, "1,2\n", features={"f": put(tmp_path, "f.mtx", f"{BANNER} {text}")})


def test_a_matrix_is_no_node_table_and_no_split(tmp_path):
    path = put(tmp_path, "m", PLAIN)
    for options in ({"nodes": path}, {"splits": {"train": path}}):
        with pytest.raises(gf.DatasetError, match="is a Matrix Market file"):
            gf.import_dataset(path, tmp_path / "out", **options)


def test_one_column_of_matrix_market_is_a_vector(tmp_path):
    labels = put(tmp_path, "y.mtx", market(np.array([[4], [2]])))
    label = imported(tmp_path, "1,2\n", features={"y": labels}).ndata["y"]
    assert (rows(label), label.dtype) == ([4, 2], torch.int64)


@pytest.mark.parametrize("top", [f"{BANNER} integer symmetric\n3 3 3\n", "% sym positive\n"])
def test_mirrors_share_the_features_and_splits_of_the_listed_edges(tmp_path, top):
    text, given = top + "2 1 5\n2 2 6\n3 2 7\n", {"edge_features": {"f": np.array([1, 2, 3])}}
    splits = {"edges:train": [2], "edges:test": np.array([True, False, False])}
    data = imported(tmp_path, text, splits=splits, **given)
    assert pairs(data) == [(2, 1), (2, 2), (3, 2), (1, 2), (2, 3)]
    assert (rows(data.edata["col3"]), rows(data.edata["f"])) == ([5, 6, 7, 5, 7], [1, 2, 3, 1, 3])
    assert (data.splits["train"].tolist(), data.splits["test"].tolist()) == ([2, 4], [0, 3])
    shared = imported(tmp_path, text, undirected=True, **given)
    assert (sorted(pairs(shared)), rows(shared.edata["f"])) == (sorted(pairs(data)), [1, 2, 3])


def test_a_symmetric_file_with_both_directions_gets_no_more(tmp_path):
    assert pairs(imported(tmp_path, "% sym unweighted\n1 2\n2 1\n")) == [(1, 2), (2, 1)]
    data = imported(tmp_path, "% sym unweighted\n1 2\n", text_ids=True)
    assert pairs(data) == [("1", "2"), ("2", "1")]


def test_konect(tmp_path, caplog):
    data = imported(tmp_path, "% asym unweighted\n% 2 4 4\n1 2\n2 3\n")
    assert (pairs(data), len(data.ids()), caplog.messages) == ([(1, 2), (2, 3)], 4, [])
    data = imported(tmp_path, gzip.compress(b"% bip unweighted\n% 2 3 2\n1 1\n2 1\n"))
    assert (data.topology.counts, pairs(data)) == ({"left": 3, "right": 2}, [(1, 1), (2, 1)])
    data = gf.import_dataset({"a:in:b": tmp_path / "edges.csv"}, tmp_path / "typed")
    assert data.topology.counts == {"a": 3, "b": 2}
    with pytest.warns(gf.GraphfeedWarning, match="promises 9 edges, but has 1"):
        imported(tmp_path, "% asym unweighted\n% 9 4 4\n1 2\n")


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "bsr", "market"])
def test_a_matrixs_shape_gives_the_nodes(tmp_path, form):
    def saved(dense):
        matrix = scipy.sparse.coo_matrix(dense)
        if form == "market":
            return put(tmp_path, "m.mtx", market(matrix))
        scipy.sparse.save_npz(tmp_path / "m.npz", matrix.asformat(form))
        return tmp_path / "m.npz"

    data = gf.import_dataset(saved(WEIGHTS), tmp_path / "square")
    assert (len(data.ids()), data.topology.num_edges()) == (4, 3)
    path = saved(WEIGHTS[:3])
    data = gf.import_dataset({"a:r:b": path}, tmp_path / "two")
    assert data.topology.counts == {"a": 3, "b": 4}
    with pytest.warns(gf.GraphfeedWarning, match=r"two kinds.*\(3, 4\) is not square"):
        gf.import_dataset(path, tmp_path / "one")


def test_a_turned_matrix_turns_its_shape(tmp_path):
    scipy.sparse.save_npz(path := tmp_path / "m.npz", scipy.sparse.csr_matrix(WEIGHTS[:3]))
    data = gf.import_dataset({"a:r:b": path}, tmp_path / "out", src="dst", dst="src")
    assert data.topology.counts == {"a": 4, "b": 3}


def test_nodes_without_edges_need_rows_to_be_kept(tmp_path):
    nodes = "id,x\n4,1\n2,2\n1,3\n"
    with pytest.warns(gf.GraphfeedWarning, match=r"2 nodes without edges.*nodes\.csv"):
        assert rows(imported(tmp_path, PLAIN, nodes).ndata["x"]) == [3, 2, 1]
    assert rows(imported(tmp_path, PLAIN, nodes, fill=0).ndata["x"]) == [3, 2, 0, 1, 0]


@pytest.mark.parametrize("shape", [(500_000_000_000, 2), (2, 500_000_000_000)])
@pytest.mark.parametrize("role", ["edges", "features"])
def test_an_absurd_sparse_shape_is_shown(tmp_path, shape, role):
    scipy.sparse.save_npz(
        path := tmp_path / "m.npz", scipy.sparse.coo_matrix(([1], ([0], [1])), shape)
    )
    edges, features = (
        (path, None) if role == "edges" else (put(tmp_path, "e", "0,1\n"), {"f": path})
    )
    with pytest.raises(gf.DatasetError, match=r"500,?000,?000,?000"):
        gf.import_dataset(edges, tmp_path / "out", features=features)


def test_a_sparse_matrix_with_indices_past_its_shape_is_refused(tmp_path):
    parts = {"data": [1], "indices": [9], "indptr": [0, 1, 1], "shape": [2, 2], "format": b"csr"}
    np.savez(tmp_path / "m.npz", **parts)
    with pytest.raises(gf.DatasetError, match="no sound sparse matrix"):
        gf.import_dataset(tmp_path / "m.npz", tmp_path / "out")


def text_of(matrix):
    np.savetxt(stream := io.StringIO(), matrix)
    return stream.getvalue()


DENSE = {
    "bare": lambda m: pd.DataFrame(m).to_csv(header=False, index=False),
    "savetxt": text_of,
    "numbered columns": lambda m: pd.DataFrame(m).to_csv(index=False),
    "numbered rows and columns": lambda m: pd.DataFrame(m).to_csv(),
    "European": lambda m: pd.DataFrame(m).to_csv(sep=";", decimal=","),
}


@pytest.mark.parametrize("form", DENSE)
@pytest.mark.parametrize(
    "matrix", [WEIGHTS, np.eye(3, k=1, dtype=int), np.eye(40, k=-2, dtype=int)], ids=len
)
def test_a_dense_adjacency_matrix_in_text(tmp_path, form, matrix):
    data = imported(tmp_path, DENSE[form](matrix))
    assert (weighted(data, "weight"), len(data.ids())) == (cells(matrix), len(matrix))


@pytest.mark.parametrize("index", [True, False])
def test_a_dense_matrixs_labels_are_the_ids(tmp_path, index):
    names = ["cy", "ann", "bob", "di"]
    data = imported(tmp_path, pd.DataFrame(WEIGHTS, names, names).to_csv(index=index))
    assert weighted(data, "weight") == {("cy", "ann"): 2.5, ("bob", "cy"): 1.5, ("bob", "ann"): 4}
    assert len(data.ids()) == 4


@pytest.mark.parametrize("matrix", [WEIGHTS, WEIGHTS > 0])
def test_a_dense_adjacency_matrix_in_numpys_files(tmp_path, matrix):
    np.savez(tmp_path / "a.npz", matrix)
    for path in (put(tmp_path, "a.npy", matrix), tmp_path / "a.npz"):
        data = gf.import_dataset(path, tmp_path / "out", overwrite=True)
        assert (weighted(data, "weight"), len(data.ids())) == (cells(matrix), 4)


def test_a_square_list_of_edges_stays_one(tmp_path, caplog):
    assert pairs(imported(tmp_path, "0,1,1\n1,2,1\n2,0,1\n")) == [(0, 1), (1, 2), (2, 0)]
    bits = "0,1,1\n1,0,1\n1,1,0\n"
    assert pairs(imported(tmp_path, bits, src="col1", dst="col2")) == [(0, 1), (1, 0), (1, 1)]
    assert pairs(imported(tmp_path, "src,dst,w\n" + bits)) == [(0, 1), (1, 0), (1, 1)]
    assert not caplog.messages


@pytest.mark.parametrize(
    "text", ["0,1,1\n1,0,1\n" * 3, ",a,b,c,d\nx,5,0,0,1\ny,0,0,3,0\nz,0,4,0,0\n"]
)
def test_a_matrix_between_two_kinds_is_pointed_out(tmp_path, text):
    with pytest.warns(gf.GraphfeedWarning, match="looks like an adjacency matrix"):
        imported(tmp_path, text)


def test_matrix_market_without_its_banner_is_pointed_out(tmp_path):
    path = put(tmp_path, "g.mtx", "3 3 1\n1 2 5\n")
    with pytest.warns(gf.GraphfeedWarning, match="no Matrix Market banner"):
        gf.import_dataset(path, tmp_path / "out")
    assert pairs(gf.import_dataset(path, tmp_path / "told", skip_lines=1)) == [(1, 2)]
