"""Folders in OGB's, TU's and GraphBolt's layouts."""

import gzip

import numpy as np
import pytest
import torch
from imports import pairs, put, rows
from support import need

import graphfeed as gf


def ogb(folder, files):
    for name, text in files.items():
        put(folder / "set", f"{name}.csv.gz", gzip.compress(text.encode()))
    return gf.import_dataset(folder / "set", folder / "out", overwrite=True)


def test_ogb_one_graph(tmp_path):
    data = ogb(
        tmp_path,
        {
            "raw/edge": "2,0\n0,1\n",
            "raw/num-node-list": "4\n",
            "raw/num-edge-list": "2\n",
            "raw/node-feat": "0,1.5\n1,2\n2,3\n3,4\n",
            "raw/node-label": "1\n0\n1\n2\n",
            "raw/node_year": "2001\n2002\n2003\n2004\n",
            "raw/edge-feat": "0.5\n0.25\n",
            "split/time/train": "3\n0\n",
            "split/time/valid": "1\n",
        },
    )
    assert (pairs(data), len(data.ids())) == ([(2, 0), (0, 1)], 4)
    assert rows(data.ndata["feat"]) == [[0, 1.5], [1, 2], [2, 3], [3, 4]]
    assert (rows(data.ndata["label"]), rows(data.ndata["year"])[3]) == ([1, 0, 1, 2], 2004)
    assert rows(data.edata["feat"]) == [[0.5], [0.25]]
    assert {name: ids.tolist() for name, ids in data.splits.items()} == {
        "train": [3, 0],
        "valid": [1],
    }
    assert pairs(gf.import_dataset(tmp_path / "set/raw", tmp_path / "raw")) == pairs(data)
    with pytest.raises(gf.DatasetError, match=r"edge.csv.gz', line 2: no node has the id 4"):
        ogb(tmp_path, {"raw/edge": "2,0\n0,4\n"})


def test_ogb_many_graphs(tmp_path):
    data = ogb(
        tmp_path,
        {
            "raw/edge": "0,1\n2,0\n0,1\n",
            "raw/num-node-list": "2\n1\n3\n",
            "raw/num-edge-list": "1\n0\n2\n",
            "raw/node-feat": "".join(f"{n},7\n" for n in range(6)),
            "raw/graph-label": "1,0\n,\n,1\n",
            "split/scaffold/train": "2\n1\n",
        },
    )
    loader = gf.GraphDataLoader(data.graphs("train"), batch_size=2)
    loader.attach_ndata("feat", data.ndata["feat"])
    ((graph, labels),) = loader
    assert graph.edge_index.tolist() == [[2, 0], [0, 1]]
    assert (graph.ndata["feat"][:, 0].tolist(), graph.ndata["feat"].dtype) == (
        [3, 4, 5, 2],
        torch.int64,
    )
    assert labels.nan_to_num(-1).tolist() == [[-1, 1], [-1, -1]]


def test_ogb_several_types(tmp_path):
    data = ogb(
        tmp_path,
        {
            "raw/num-node-dict": "author,paper\n2,3\n",
            "raw/triplet-type-list": "author,writes,paper\n",
            "raw/relations/author___writes___paper/edge": "1,2\n",
            "raw/relations/author___writes___paper/edge_reltype": "4\n",
            "raw/node-feat/paper/node-feat": "0.5\n1.5\n2.5\n",
            "raw/node-label/paper/node-label": "2\n1\n0\n",
            "split/time/paper/test": "2\n",
            "split/time/nodetype-has-split": "author,paper\nFalse,True\n",
        },
    )
    assert (data.topology.counts, pairs(data)) == ({"author": 2, "paper": 3}, [(1, 2)])
    assert (rows(data.ndata["label"]["paper"]), rows(data.edata["reltype"])) == ([2, 1, 0], [4])
    assert list(data.splits) == ["test"]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_ogb_binary(tmp_path, save):
    (raw := tmp_path / "set/raw").mkdir(parents=True)
    counts = {"num_nodes_list": [3], "num_edges_list": [2]}
    save(raw / "data.npz", edge_index=[[2, 0], [0, 1]], node_feat=np.eye(3), **counts)
    save(raw / "node-label.npz", node_label=[[1], [2], [0]])
    data = ogb(tmp_path, {"split/time/train": "1\n"})
    assert (pairs(data), rows(data.ndata["label"])) == ([(2, 0), (0, 1)], [1, 2, 0])
    assert rows(data.ndata["feat"]) == np.eye(3).tolist()


def test_tu(tmp_path):
    files = {"A": "2, 1\n3, 5\n", "graph_indicator": "1\n1\n2\n2\n2\n", "graph_labels": "1\n-1\n"}
    files |= {"node_attributes": " 0.5, 1\n" * 5, "edge_labels": "3\n0\n"}
    for name, text in files.items():
        put(tmp_path / "S", f"S_{name}.txt", text)
    data = gf.import_dataset(tmp_path / "S", tmp_path / "out", splits={"test": 0.5})
    assert (pairs(data), data.classes["label"]) == ([(2, 1), (3, 5)], [-1, 1])
    graph, label = data.graphs()[1]
    assert (graph.num_nodes(), graph.edge_index.tolist(), label) == (3, [[0], [2]], 0)
    assert (len(data.graphs("test")), data.ndata["feat"].shape) == (1, (5, 2))
    put(tmp_path / "S", "S_A.txt", "2, 1\n2, 3\n")
    with pytest.raises(gf.DatasetError, match="line 2: it joins two graphs"):
        gf.import_dataset(tmp_path / "S", tmp_path / "bad")


METADATA = """
dataset_name: small
graph:
  nodes: [{type: item, num: 4}, {type: user, num: 2}]
  edges:
    - {type: "user:buys:item", format: csv, path: buys.csv}
    - {type: "item:like:item", format: numpy, path: like.npy}
feature_data:
  - {domain: node, type: item, name: feat, format: torch, path: feat.bin}
  - {domain: edge, type: "user:buys:item", name: price, format: numpy, path: price.npy}
tasks:
  - name: classify
    train_set:
      - type: item
        data:
          - {name: seeds, format: numpy, path: seeds.npy}
          - {name: labels, format: numpy, path: labels.npy}
  - name: link
    test_set:
      - type: "user:buys:item"
        data: [{name: seeds, format: numpy, path: pairs.npy}]
"""


def on_disk(folder, features="feat.bin"):
    arrays = {"like": [[0, 3, 1], [1, 0, 2]], "price": [[2.5], [4.0]], "seeds": [3, 1]}
    for name, array in (arrays | {"labels": [5, 6], "pairs": [[0, 3], [1, 1], [1, 0]]}).items():
        put(folder, f"{name}.npy", np.array(array))
    put(folder, "buys.csv", "1,2\n0,0\n")
    torch.save(torch.arange(8.0).view(4, 2), folder / features)
    return put(folder, "metadata.yaml", METADATA.replace("feat.bin", features)).parent


def test_graphbolt(tmp_path):
    data = gf.import_dataset(on_disk(tmp_path / "set"), tmp_path / "out")
    assert pairs(data, "buys") == [(1, 2), (0, 0)]
    assert rows(data.ndata["classify/label"]["item"]) == [-1, 6, -1, 5]
    sampler = gf.LinkSampler(gf.NeighborSampler([1]))
    assert len(gf.sample(data.topology, data.splits["link/test"], sampler, batch_size=1)) == 3
    put(tmp_path / "set", "metadata.yaml", "graph: {}")
    with pytest.raises(gf.DatasetError, match="lacks 'nodes'"):
        gf.import_dataset(tmp_path / "set", tmp_path / "bad")


@pytest.mark.interop
def test_graphbolt_itself_reads_the_same(tmp_path):
    graphbolt = need("graphbolt")
    folder = on_disk(tmp_path / "set", "feat.pt")  # GraphBolt depends on the suffix
    theirs = graphbolt.OnDiskDataset(str(folder), include_original_edge_id=True).load()
    data = gf.import_dataset(folder, tmp_path / "out")
    assert data.topology.counts == theirs.graph.num_nodes
    assert data.topology.num_edges() == theirs.graph.total_num_edges
    assert rows(data.ndata["feat"]["item"]) == theirs.feature.read("node", "item", "feat").tolist()
    seeds = theirs.tasks[0].train_set[:]["item"][0]
    assert data.splits["classify/train"]["item"].tolist() == seeds.tolist()


def test_another_folder_is_refused(tmp_path):
    put(tmp_path / "set", "edges.csv", "0,1\n")
    put(tmp_path / "set", "nodes.csv", "0,1\n")
    with pytest.raises(gf.DatasetError, match="Name the edge lists"):
        gf.import_dataset(tmp_path / "set", tmp_path / "out")
