"""Any numeric edge column of a dataset serves as a time or a weight."""

import pickle
import shutil

import numpy as np
import pytest
from imports import command, imported

import graphfeed as gf

WIDE = "src,dst,a,b,c,d,e,f,g,h,ts,w\n" + "".join(
    f"{src},0,{'0.5,' * 8}{ts},{w}\n" for src, ts, w in [(1, 9, 1), (2, 1, 0), (3, 2, 1)]
)


def batches(graph, node=0):
    sampler = gf.NeighborSampler([-1], time="ts", weights="w")
    return gf.sample(graph, gf.Seeds(nodes=[node], time=[5]), sampler, batch_size=1)


def seen(samples):
    return samples[0][-1][0].edata[gf.EID].tolist()


def test_the_ninth_column_and_the_tenth(tmp_path):
    graph = imported(tmp_path, WIDE, undirected=True).topology
    assert [seen(batches(graph, node)) for node in range(4)] == [[2], [], [], [2]]
    links = gf.sample(graph, [2], gf.LinkSampler(gf.HopSampler([5], time="ts")), batch_size=1)
    assert links[0].attrs["edge_label_time"].tolist() == [2]


def test_a_feature_with_one_column(tmp_path):
    features = {"ts": np.array([[9], [1], [2]]), "w": np.array([[1.0], [0], [1]], np.float16)}
    data = imported(tmp_path, "src,dst\n1,0\n2,0\n3,0\n", edge_features=features)
    assert seen(batches(data.topology)) == [2]


def test_they_go_with_a_subset_a_pickle_and_a_saved_copy(tmp_path):
    graph = imported(tmp_path, WIDE).topology
    for each in (graph, graph.edge_subset([0, 2])):
        assert seen(batches(pickle.loads(pickle.dumps(each)))) == [2]
    graph.save(tmp_path / "saved")
    shutil.rmtree(tmp_path / "out")
    assert seen(batches(gf.Topology.open(tmp_path / "saved"))) == [2]


def test_a_change_to_one_changes_the_samples_identity(tmp_path):
    first = batches(imported(tmp_path, WIDE).topology).identity
    assert first not in (
        None,
        batches(imported(tmp_path, WIDE.replace(",9,", ",3,")).topology).identity,
    )


@pytest.mark.slow
def test_dask_workers_read_them(tmp_path, client):
    graph = imported(tmp_path, WIDE).topology
    for name, each in {"whole": graph, "part": graph.edge_subset([0, 2])}.items():
        gf.write_samples(tmp_path / name, batches(each), epochs=3, executor=client)
        assert seen(gf.SampleStore(tmp_path / name).epoch(2)) == [2]


def test_a_splits_topology_keeps_the_added_loops_and_no_held_out_one(tmp_path):
    edges = "src,dst,part\n0,1,train\n1,2,test\n2,2,test\n"
    data = imported(tmp_path, edges, self_loops=True, split_column="part")
    assert data.topology_of("train").edge_ids().tolist() == [0, 3, 4]
    flags = "--over", "train", "--fanouts", 5, "--out", tmp_path / "store"
    assert command("sample", tmp_path / "out", *flags).status == 0
    assert sorted(seen(gf.SampleStore(tmp_path / "store"))) == [0, 3, 4]
