"""Samples are never joined to the features of an import that numbers its rows otherwise."""

import pickle

import pandas as pd
import pytest
from imports import imported
from torch.utils.data import ConcatDataset, Subset

import graphfeed as gf
from graphfeed.transforms import SetBlockListLazyFeatures

EDGES, NODES = "src,dst,w\n0,1,1\n0,2,2\n0,3,3\n1,2,4\n", "id,x\n0,1\n1,2\n2,3\n3,4\n"


def sampled(graph):
    return gf.sample(graph, [1, 2], gf.NeighborSampler([2]), batch_size=2)


def stored(samples, folder):
    gf.write_samples(folder / "store", samples)
    return gf.SampleStore(folder / "store")


def saved(graph, folder):
    graph.save(folder / "graph")
    return gf.Topology.open(folder / "graph")


ROUTES = {
    "online": lambda graph, _: sampled(graph),
    "a store": lambda graph, folder: stored(sampled(graph), folder),
    "a store of one epoch": lambda graph, folder: stored(sampled(graph).epoch(3), folder),
    "a store of a loader": lambda graph, folder: stored(gf.GraphDataLoader(sampled(graph)), folder),
    "a saved subset": lambda graph, folder: sampled(saved(graph.edge_subset([0, 3]), folder)),
    "a pickled subset": lambda g, _: sampled(pickle.loads(pickle.dumps(g.edge_subset([0])))),
    "a transform": lambda graph, _: SetBlockListLazyFeatures(sampled(graph), ["x"]),
    "wrappers": lambda graph, _: ConcatDataset([Subset(sampled(graph).epoch(0), [0])]),
}


@pytest.mark.parametrize("route", ROUTES)
def test_the_fingerprint_travels(tmp_path, route):
    old = imported(tmp_path / "old", EDGES, NODES)
    new = imported(tmp_path / "new", EDGES, NODES + "-1,0\n")
    loader = gf.GraphDataLoader(ROUTES[route](old.topology, tmp_path), batch_size=None)
    loader.attach_ndata("x", old.ndata["x"])
    for storage in (new.ndata["x"], pickle.loads(pickle.dumps(new.ndata["x"]))):
        with pytest.raises(gf.FeatureError, match=r"'x' are numbered otherwise.*another import"):
            loader.attach_ndata("x", storage)
    assert next(iter(loader))[2][0].srcdata["x"][:2].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("edges", "nodes", "nodes_agree", "edges_agree"),
    [
        (EDGES, "id,x\n3,9\n2,8\n1,7\n0,6\n", True, True),
        (EDGES + "3,1,5\n", NODES, True, False),
        ("src,dst,w\n1,2,4\n0,1,1\n0,2,2\n0,3,3\n", NODES, True, False),
        ("src,dst,w\n3,1,1\n3,2,2\n3,0,3\n1,2,4\n", NODES, False, False),
    ],
    ids=["new values", "one more edge", "edges in another order", "ids swapped in the files"],
)
def test_what_counts_as_renumbered(tmp_path, edges, nodes, nodes_agree, edges_agree):
    loader = gf.GraphDataLoader(sampled(imported(tmp_path / "old", EDGES, NODES).topology))
    new = imported(tmp_path / "new", edges, nodes, undirected=True)

    def accepts(attach, storage):
        try:
            attach("f", storage)
        except gf.FeatureError:
            return False
        return True

    assert accepts(loader.attach_ndata, new.ndata["x"]) == nodes_agree
    assert accepts(loader.attach_edata, new.edata["w"]) == edges_agree
    assert not accepts(loader.attach_edata, new.ndata["x"])


def test_a_table_opened_with_an_id_map_takes_its_fingerprint(tmp_path):
    old = imported(tmp_path / "old", "src,dst\nb,c\nc,d\n")
    new = imported(tmp_path / "new", "src,dst\nb,c\nc,d\na,b\n")
    pd.DataFrame({"id": list("dcba"), "x": [4, 3, 2, 1]}).to_parquet(path := tmp_path / "x.parquet")
    loader = gf.GraphDataLoader(sampled(old.topology))
    loader.attach_ndata("x", gf.open_features(path, id_column="id", columns="x", ids=old.ids()))
    assert next(iter(loader))[2][0].dstdata["x"].tolist() == [3, 4]
    with pytest.raises(gf.FeatureError, match="numbered otherwise"):
        loader.attach_ndata("x", gf.open_features(path, id_column="id", ids=new.ids()))
