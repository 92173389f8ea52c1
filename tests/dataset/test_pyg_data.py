"""`Dataset.to_pyg`."""

import importlib

import numpy as np
import pyarrow as pa
import pytest
import torch
from imports import imported, put
from support import need

import graphfeed as gf

pyg = need("pyg")
BUYS = ("orders", "user_id", "users")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    at = ["1970-01-01 00:00:10", "1970-01-01 00:00:19.5", "1970-01-01 00:00:20"]
    tables = {
        "users": pa.table({"id": [1, 2], "time": [99, 99], "batch": [5, 6]}),
        "orders": pa.table({"id": [1, 2, 3], "user_id": [2, 2, 2], "at": at, "price": [7, 8, 9]}),
        "tags": pa.table({"id": [1, 2, 3, 4]}),
    }
    return gf.import_tables(tables, tmp_path_factory.mktemp("shop") / "a", times={"orders": "at"})


def test_a_database_keeps_its_types_and_only_the_nodes_times_are_called_time(shop):
    whole = shop.to_pyg()
    assert whole.num_nodes_dict == {"orders": 3, "tags": 4, "users": 2}
    assert {t: index.tolist() for t, index in whole.edge_index_dict.items()} == {
        BUYS: [[0, 1, 2], [1, 1, 1]],
        ("users", "rev_user_id", "orders"): [[1, 1, 1], [0, 1, 2]],
    }
    assert (list(whole.time_dict), whole["orders"].time.dtype) == (["orders"], torch.int64)
    assert (whole["orders"].time.tolist(), whole["orders"].price.tolist()) == (
        [10, 20, 20],
        [7, 8, 9],
    )
    assert (whole["users"].time_.tolist(), whole["users"].batch_.tolist()) == ([99, 99], [5, 6])


@pytest.mark.parametrize(
    "module", ["graphfeed.pyg", pytest.param("torch_geometric.loader", marks=pytest.mark.interop)]
)
def test_loaders_draw_its_past(shop, module):
    if module != "graphfeed.pyg":
        need("pyg-samplers")
    whole, times = shop.to_pyg(ndata={"x": shop.stack()}), torch.tensor([20, 21]) - 1
    seeds = "users", torch.tensor([1, 1])
    [batch] = importlib.import_module(module).NeighborLoader(
        whole, [-1, -1], seeds, input_time=times, time_attr="time", batch_size=2
    )
    seen = zip(batch["orders"].batch.tolist(), batch["orders"].x[:, 0].tolist(), strict=True)
    assert sorted(seen) == [(0, 7), (1, 7), (1, 8), (1, 9)]
    assert "price" not in batch["orders"]


@pytest.mark.parametrize(
    ("times", "dtype"), [([1.0, 2.0], torch.int64), ([0.25, 2], torch.float64)]
)
def test_times_that_are_plain_numbers_are_not_rounded(tmp_path, times, dtype):
    tables = {"t": pa.table({"id": [1, 2], "at": times})}
    found = gf.import_tables(tables, tmp_path / "a", times={"t": "at"}).to_pyg()["t"].time
    assert (found.tolist(), found.dtype) == (times, dtype)


def test_one_type_gives_a_data_in_which_reverses_have_their_edges_rows(tmp_path):
    edges = "src,dst,w,at\na,b,1,1970-01-02\nb,c,2,1970-01-03\n"
    options = {"undirected": True, "splits": {"train": ["c"]}}
    whole = imported(tmp_path, edges, "id,w\nc,30\nb,20\na,10\n", **options).to_pyg()
    assert type(whole) is pyg.data.Data
    assert whole.edge_index.tolist() == [[0, 1, 1, 2], [1, 2, 0, 1]]
    assert (whole.w.tolist(), whole.edge_w.tolist()) == ([10, 20, 30], [1, 2, 1, 2])
    assert (whole.at.tolist(), whole.at.dtype) == ([86400, 172800] * 2, torch.int64)
    assert whole.train_mask.tolist() == [False, False, True]


def test_a_reverse_type_has_its_forward_types_rows(tmp_path):
    edges = {("user", "rates", "film"): put(tmp_path, "e.csv", "src,dst,stars\n1,7,5\n0,9,3\n")}
    store = gf.import_dataset(edges, tmp_path / "a", undirected=True).to_pyg()["rev_rates"]
    assert (store.edge_index.tolist(), store.stars.tolist()) == ([[0, 1], [1, 0]], [5, 3])


def test_small_graphs_come_with_their_batch_and_labels(tmp_path):
    files = {"A": "1, 2\n3, 4\n4, 5\n", "graph_indicator": "1\n1\n2\n2\n2\n"}
    files |= {"graph_labels": "1\n0\n", "node_labels": "0\n1\n1\n0\n2\n"}
    for name, text in files.items():
        put(tmp_path, f"T/T_{name}.txt", text)
    whole = gf.import_dataset(tmp_path / "T", tmp_path / "a").to_pyg()
    assert (whole.batch.tolist(), whole.graph_label.tolist()) == ([0, 0, 1, 1, 1], [1, 0])


def test_features_of_another_length_are_refused(shop):
    with pytest.raises(gf.FeatureError, match="'x' of type 'users' has 3 rows, but needs 2"):
        shop.to_pyg(ndata={"x": {"users": np.eye(3)}})
