"""A whole graph in one .npz file."""

import io
import zipfile

import numpy as np
import pytest
import scipy.sparse
from imports import pairs, rows
from support import data_folder

import graphfeed as gf

EDGES, X, Y = [(0, 1), (1, 2), (3, 0)], np.arange(10.0).reshape(5, 2), [1, 0, 2, 1, 0]
INDEX, MASK = np.array(EDGES).T, np.array([1, 0, 1, 0, 0], bool)
ADJACENCY = scipy.sparse.csr_matrix((np.ones(3), tuple(INDEX)), (5, 5))


def parts(prefix, matrix):
    return {prefix + part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}


def bundle(folder, arrays, label=None, **options):
    np.savez_compressed(path := folder / "g.npz", **arrays)
    return gf.import_dataset(
        {label: path} if label else path, folder / "out", overwrite=True, **options
    )


@pytest.mark.parametrize(
    "edges",
    [
        {"edge_index": INDEX},
        {"edges": INDEX.T},
        {"src": INDEX[0], "dst": INDEX[1]},
        {"adj": ADJACENCY.toarray()},
        parts("adj_", ADJACENCY),
        parts("adj_matrix.", ADJACENCY),
    ],
    ids=lambda edges: next(iter(edges)),
)
def test_each_array_finds_its_place(tmp_path, caplog, edges):
    arrays = {"x": X, "y": Y, "edge_attr": X[:3], "year": [7, 8, 9], "name": list("edcba")}
    arrays |= parts("attr_", scipy.sparse.csr_matrix(X)) | {"train_mask": MASK, "idx_test": [4]}
    data = bundle(tmp_path, edges | arrays | {"num_nodes": 5})
    assert (pairs(data), len(data.ids()), caplog.messages) == (EDGES, 5, [])
    assert rows(data.ndata["x"]) == rows(data.ndata["attr"]) == X.tolist()
    assert (rows(data.ndata["y"]), data.classes["name"]) == (Y, list("abcde"))
    assert (rows(data.edata["edge_attr"]), rows(data.edata["year"])) == (X[:3].tolist(), [7, 8, 9])
    assert {n: ids.tolist() for n, ids in data.splits.items()} == {"train": [0, 2], "test": [4]}


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_several_masks_by_row_or_by_column(tmp_path, turn):
    data = bundle(tmp_path, {"edges": EDGES, "y": Y, "val_masks": turn(np.array([MASK, ~MASK]))})
    assert {n: ids.tolist() for n, ids in data.splits.items()} == {
        "0/val": [0, 2],
        "1/val": [1, 3, 4],
    }


def test_names_decide_where_there_are_as_many_edges_as_nodes(tmp_path):
    data = bundle(tmp_path, {"edges": [(0, 1), (1, 2), (2, 0)], "x": X[:3], "weight": Y[:3]})
    assert (list(data.ndata), list(data.edata)) == (["x"], ["weight"])


def test_what_has_no_place_is_named(tmp_path):
    arrays = {"edge_index": INDEX, "x": X, "class_names": list("abcde"), "meta": {"a": 1}, "v": [1]}
    with pytest.warns(gf.GraphfeedWarning, match="arrays 'class_names', 'meta', 'v' are left out"):
        bundle(tmp_path, arrays)
    assert list(bundle(tmp_path, arrays, drop_columns="class_names,meta,v").ndata) == ["x"]
    with pytest.warns(gf.GraphfeedWarning, match="'x' is left out, since the nodes are of two"):
        bundle(tmp_path, {"edge_index": INDEX, "x": X}, "a:r:b")


def test_two_edges_need_their_direction(tmp_path):
    arrays = {"edges": [[0, 1], [2, 3]], "x": X}
    with pytest.raises(gf.DatasetError, match="rows or columns"):
        bundle(tmp_path, arrays)
    assert pairs(bundle(tmp_path, arrays, src="col1", dst="col2")) == [(0, 1), (2, 3)]
    assert pairs(bundle(tmp_path, {"edge_index": arrays["edges"], "x": X})) == [(0, 2), (1, 3)]


def test_absurd_sizes_are_shown(tmp_path):
    with pytest.raises(gf.DatasetError, match="500,000,000,000 nodes"):
        bundle(tmp_path, {"edge_index": INDEX, "num_nodes": 500_000_000_000})
    header = {"descr": "<i8", "fortran_order": False, "shape": (2, 500_000_000_000)}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    with zipfile.ZipFile(tmp_path / "g.npz", "w") as archive:
        archive.writestr("edges.npy", stream.getvalue())
    with pytest.raises(gf.DatasetError, match="1000000000000"):
        gf.import_dataset(tmp_path / "g.npz", tmp_path / "other")


def test_tolokers(tmp_path, caplog):
    path = data_folder("tolokers") / "tolokers.npz"
    data, arrays = gf.import_dataset(path, tmp_path), np.load(path)
    assert (len(data.ids()), data.topology.num_edges(), caplog.messages) == (11758, 519000, [])
    assert np.array_equal(rows(data.ndata["node_features"]), arrays["node_features"])
    assert len(data.splits) == 30
    assert np.array_equal(data.splits["7/val"], np.flatnonzero(arrays["val_masks"][7]))


def test_a_split_that_another_replaces_is_named(tmp_path):
    with pytest.warns(gf.GraphfeedWarning, match="the split 'test' is left out"):
        data = bundle(tmp_path, {"edges": EDGES, "test_idx": [1]}, splits={"test": [2]})
    assert data.splits["test"].tolist() == [2]
