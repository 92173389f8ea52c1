"""Where a guess could be wrong the import says so, and where it could not, it is silent."""

import numpy as np
import pytest
import torch
from imports import imported, put

import graphfeed as gf

CHAIN = "src,dst\n0,1\n1,2\n"


@pytest.mark.parametrize("large", ["20000000.0", "450000000.5"])
def test_a_large_measurement_leaves_a_matrix_float32(tmp_path, large):
    table = put(tmp_path, "x.csv", f"id,age,revenue\n0,1.5,{large}\n1,2.5,3.0\n2,3.5,7.0\n")
    assert imported(tmp_path, CHAIN, features={"x": table}).ndata["x"].dtype == torch.float32


@pytest.mark.parametrize("large", ["123456789.0", "1700000001.25"])
def test_ids_and_times_that_float32_changes_are_pointed_out(tmp_path, large):
    table = put(tmp_path, "x.csv", f"id,a,b\n0,1.5,{large}\n1,2.5,3.0\n2,3.5,7.0\n")
    with pytest.warns(gf.GraphfeedWarning, match=f"'b' has numbers such as {large[:9]}"):
        imported(tmp_path, CHAIN, features={"x": table})


@pytest.mark.parametrize("name", ["travel_time", "time_spent", "revenue"])
def test_a_fill_among_measurements_gets_no_word(tmp_path, name):
    data = imported(tmp_path, f"src,dst,{name}\n0,1,500000000\n1,2,\n", fill=0)
    assert data.edata[name].fetch([1]).tolist() == [0]


@pytest.mark.parametrize("header", ["", "id,flag\n"])
def test_a_guessed_mask_is_pointed_out(tmp_path, header):
    split = put(tmp_path, "t.csv", f"{header}0,0\n1,1\n2,1\n")
    with pytest.warns(gf.GraphfeedWarning, match="is taken for a mask"):
        assert imported(tmp_path, CHAIN, splits={"train": split}).splits["train"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "text",
    ["split\n0,0\n1,1\n2,2", "train_flag\n0,0\n1,1\n2,1", "usage\n0,Training\n1,PublicTest"],
)
def test_an_unread_column_that_looks_like_splits_is_pointed_out(tmp_path, text):
    with pytest.warns(gf.GraphfeedWarning, match="every row is in the split"):
        imported(tmp_path, CHAIN, splits={"train": put(tmp_path, "t.csv", f"id,{text}\n")})


@pytest.mark.parametrize("header", ["account_id,counterparty_id", "bait_id,prey_id"])
def test_unknown_words_are_two_kinds_only_if_the_ids_agree(tmp_path, header):
    assert len(imported(tmp_path, f"{header}\n1,2\n2,3\n3,1\n").ids()) == 3
    apart = "".join(f"{10 + n},{10 + (n + 1) % 3}\n" for n in range(30))
    with pytest.warns(gf.GraphfeedWarning, match="two kinds"):
        imported(tmp_path, f"{header}\n{apart}")


def test_a_first_line_of_counts_is_pointed_out(tmp_path):
    with pytest.warns(gf.GraphfeedWarning, match="line 1 could be the numbers of nodes and edges"):
        imported(tmp_path, text := "5 4\n0 1\n1 2\n2 3\n3 4\n")
    assert imported(tmp_path, text, skip_lines=1).topology.num_edges() == 4


def test_an_array_that_could_be_the_nodes_or_the_edges_is_pointed_out(tmp_path):
    np.savez(tmp_path / "g.npz", edge_index=[[0, 1, 2], [1, 2, 0]], x=np.eye(3), rating=[3, 4, 5])
    with pytest.warns(gf.GraphfeedWarning, match="'rating' is taken for the nodes'"):
        gf.import_dataset(tmp_path / "g.npz", tmp_path / "out")
