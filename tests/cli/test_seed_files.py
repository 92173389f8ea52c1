"""The times and labels in a file of seeds are used, and its other columns are named."""

import pytest
from imports import command, imported, put

import graphfeed as gf

EDGES = "src,dst,ts\n1,0,2024-01-01\n2,0,2024-09-01\n"
NODES = "id,ts,label\n0,2030-01-01,cat\n1,2030-01-01,ant\n2,2024-01-01,bee\n"


def sampled(folder, seeds, *flags):
    imported(folder, EDGES, NODES)
    more = "--seeds", put(folder, "seeds.csv", seeds), "--fanouts", 5, "--no-shuffle", *flags
    done = command("sample", folder / "out", *more, "--out", folder / "store")
    assert done.status == 0, done.err
    return gf.SampleStore(folder / "store")[0], done.err


@pytest.mark.parametrize(
    "seeds",
    [
        "id,ts,label\n0,2024-06-01,7\n0,2025-06-01,3\n",
        "TS;Y;who\n25.06.2024;7;0\n25.06.2025;3;0\n",
        "id,mask,ts,label\n1,no,2020-01-01,5\n0,yes,2024-06-01,7\n0,yes,2025-06-01,3\n",
    ],
)
def test_nodes_are_sampled_as_of_the_files_times(tmp_path, seeds):
    (*_, [block]), said = sampled(tmp_path, seeds, "--time", "ts")
    assert (block.edata[gf.EID].tolist(), block.edges()[1].tolist()) == ([0, 0, 1], [0, 1, 1])
    assert (block.dstdata["seed_label"].tolist(), said) == ([7, 3], "")


def test_labels_of_text_take_the_datasets_numbers_and_times_may_be_the_nodes(tmp_path):
    (*_, [block]), said = sampled(tmp_path, "id,label\n0,cat\n2,bee\n", "--time", "ts")
    assert block.edata[gf.EID].tolist() == [0, 1]
    assert (block.dstdata["seed_label"].tolist(), said) == ([2, 1], "")


def test_pairs_take_their_times_and_labels(tmp_path):
    flags = "--sampler", "link", "--time", "ts", "--negatives", 0, "--exclude", "none"
    seeds = "src,dst,ts,label,why\n2,0,2024-06-01,4,9\n"
    (_, pairs, [block]), said = sampled(tmp_path, seeds, *flags)
    assert (pairs.edata["edge_label"].tolist(), block.edata[gf.EID].tolist()) == ([4], [0])
    assert "unused 'why'" in said


@pytest.mark.parametrize(
    ("seeds", "name"), [("id,ts\n0,2024-06-01\n", "ts"), ("id,label\n0,dog\n", "label")]
)
def test_a_column_that_is_not_used_is_named(tmp_path, seeds, name):
    (*_, [block]), said = sampled(tmp_path, seeds)
    assert f"seeds.csv': the seeds leave unused '{name}'" in said
    assert "seed_label" not in block.dstdata
