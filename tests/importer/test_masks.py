"""Splits that come as masks, or as a column of their names."""

import numpy as np
import pandas as pd
import pytest
from imports import imported, put, rows

import graphfeed as gf

CHAIN = "src,dst\n0,1\n1,2\n2,3\n"


def splits_of(data):
    return {name: sorted(members.tolist()) for name, members in data.splits.items()}


def table(header, *columns):
    return "".join(",".join(map(str, row)) + "\n" for row in [*header, *zip(*columns, strict=True)])


IDS, MASK, OTHER = [3, 2, 1, 0], [False, True, False, True], [True, False, False, False]
BITS, WORDS = [0, 1, 0, 1], ["No", "Yes", "No", "Yes"]


@pytest.mark.parametrize(
    "text",
    [
        table([["id", "val_mask"]], IDS, MASK),
        table([["id", "valid_mask"]], IDS, BITS),
        table([["node_id", "is_validation"]], IDS, WORDS),
        table([["id", "mask"]], IDS, [0.0, 1.0, 0.0, 1.0]),
        table([["id", "val"]], IDS, "ftft"),
        table([["id", "selected"]], IDS, MASK),
        table([["val_mask", "paper"]], MASK, IDS),
        table([["", "val_mask"]], IDS, MASK),
        table([["", "0"]], range(4), MASK[::-1]),
        table([["id", "train_mask", "val_mask"]], IDS, OTHER, MASK),
        table([["id", "split"]], IDS, ["train", "valid", "", "VAL"]),
        table([["id", "group"]], IDS, ["train", "dev", "test", "dev"]),
        table([], IDS, MASK),
        table([], IDS, ["train", "val", "test", "val"]),
        table([["train_mask", "val_mask"]], OTHER[::-1], MASK[::-1]),
        table([["val_mask"]], MASK[::-1]),
        table([["val_mask"]], BITS[::-1]),
        table([["split"]], ["val", "train", "val", "test"]),
        table([], BITS[::-1]),
        table([], WORDS[::-1]),
        table([], ["val", "train", "val", "test"]),
        "val\n0\n2\n",
    ],
)
def test_only_the_marked_rows_are_in_the_split(tmp_path, caplog, text):
    data = imported(tmp_path, CHAIN, splits={"val": put(tmp_path, "s.csv", text)})
    assert (splits_of(data), caplog.messages) == ({"val": [0, 2]}, [])


def test_masks_in_binary_files_and_in_memory(tmp_path):
    bits = np.array(BITS, np.uint8)
    pd.DataFrame({"id": IDS, "test_mask": MASK[::-1]}).to_parquet(tmp_path / "s.parquet")
    np.savez(tmp_path / "masks.npz", train_mask=1 - bits, test_mask=bits)
    np.savez(tmp_path / "ids.npz", idx_train=[0], idx_test=[1, 3])
    files = [tmp_path / name for name in ("s.parquet", "masks.npz", "ids.npz")]
    for given in (*files, put(tmp_path, "s.npy", bits), bits, BITS):
        assert splits_of(imported(tmp_path, CHAIN, splits={"test": given})) == {"test": [1, 3]}
    assert splits_of(imported(tmp_path, CHAIN, splits={"test": [1, 0]})) == {"test": [0, 1]}


def test_several_masks_are_several_splits(tmp_path):
    masks = np.array([MASK, OTHER])
    for given in (masks, masks.T, put(tmp_path, "m.npy", masks)):
        data = imported(tmp_path, CHAIN, splits={"train": given})
        assert splits_of(data) == {"0/train": [1, 3], "1/train": [0]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table([["id", "train_mask"]], IDS, MASK), "'train_mask'.*marks the split 'test'"),
        (table([["id", "split"]], IDS, "abab"), "names the splits 'a', 'b', and not 'test'"),
        (table([["id", "mask"]], [0, 1, 9], [0, 0, 1]), "line 4: no node has the id 9"),
        (table([["id", "test_mask"]], IDS, [0, 1, 2, 1]), "'test_mask'.*other than 0 and 1"),
    ],
)
def test_a_file_that_does_not_mark_the_split(tmp_path, text, message):
    with pytest.raises(gf.DatasetError, match=message):
        imported(tmp_path, CHAIN, splits={"test": put(tmp_path, "s.csv", text)})


def test_a_split_files_other_columns_are_named(tmp_path, caplog):
    labels = put(tmp_path, "s.csv", table([["id", "label"]], IDS, BITS))
    data = imported(tmp_path, CHAIN, splits={"train": labels}, features={"y": labels})
    assert (splits_of(data), caplog.messages) == ({"train": [0, 1, 2, 3]}, [])
    imported(tmp_path, CHAIN, splits={"train": labels})
    assert "leaves out 'label'" in caplog.text
    flags = {"train": put(tmp_path, "s.csv", table([["id", "fraud"]], IDS, MASK))}
    with pytest.warns(gf.GraphfeedWarning, match="'fraud' is left out, and every row"):
        imported(tmp_path, CHAIN, splits=flags)
    assert len(imported(tmp_path, CHAIN, splits=flags, drop_columns="fraud").splits["train"]) == 4


@pytest.mark.parametrize("mask", [MASK, BITS, WORDS])
@pytest.mark.parametrize("names", ["train_mask val_mask", "is_train is_val", "Train Val"])
def test_mask_columns_of_a_node_table_are_splits_and_stay_features(tmp_path, names, mask):
    data = imported(tmp_path, CHAIN, table([["id", *names.split()]], IDS, mask, OTHER))
    assert splits_of(data) == {"train": [0, 2], "val": [3]}
    assert rows(data.ndata[names.split()[0]]) == [1, 0, 1, 0]


def test_other_flags_are_no_splits(tmp_path):
    nodes = table([["id", "is_valid", "pad_mask", "test_mask"]], IDS, MASK, MASK, IDS)
    assert not imported(tmp_path, CHAIN, nodes).splits


def test_splits_that_are_asked_for_take_the_place_of_masks(tmp_path):
    nodes = table([["id", "train_mask", "test_mask"]], IDS, MASK, OTHER)
    assert splits_of(imported(tmp_path, CHAIN, nodes, splits={"train": 1.0})) == {
        "train": IDS[::-1]
    }


def test_masks_in_an_edge_list_and_among_the_features(tmp_path):
    edges = "src,dst,train_mask,test_mask\n0,1,1,0\n1,2,0,1\n2,3,1,0\n"
    data = imported(tmp_path, edges)
    assert (splits_of(data), data.split_kind("test")) == ({"train": [0, 2], "test": [1]}, "edge")
    data = imported(tmp_path, edges, features={"train_mask": np.array(MASK)})
    assert splits_of(data) == {"train": [1, 3], "edges/train": [0, 2], "test": [1]}


def test_a_mask_adds_no_type_to_a_split_that_is_asked_for(tmp_path):
    edges, features = {"a:r:b": put(tmp_path, "e", CHAIN)}, {"a:train_mask": np.array(MASK)}
    data = gf.import_dataset(edges, tmp_path / "out", features=features, splits={"b:train": [1]})
    assert list(data.splits["train"]) == ["b"]


def test_a_split_column_that_starts_empty_still_counts(tmp_path):
    nodes = range(10_100)
    text = table([["id", "split"]], nodes, [""] * 10_098 + ["test", "train"])
    splits = {"test": put(tmp_path, "s.csv", text)}
    data = imported(tmp_path, CHAIN, table([["id"]], nodes), splits=splits)
    assert splits_of(data) == {"test": [10_098]}


def test_a_column_that_only_sounds_like_splits_marks_none(tmp_path, caplog):
    splits = {"test": put(tmp_path, "s.csv", "id,phase\n0,solid\n2,gas\n")}
    assert splits_of(imported(tmp_path, CHAIN, splits=splits)) == {"test": [0, 2]}
    assert "leaves out 'phase'" in caplog.text
