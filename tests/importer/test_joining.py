"""Ids, and the tables, arrays and splits that are joined by them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from imports import imported, pairs, put, rows

import graphfeed as gf
from graphfeed.tables import decoding, lookup

MATRIX = np.arange(6, dtype=np.float32).reshape(3, 2) + 0.5


def test_ids_past_a_floats_and_an_integers_reach_are_never_rounded(tmp_path):
    ids = [5, 900, 2**53 + 1, 2**64 + 1]
    data = imported(tmp_path, f"{ids[3]},{ids[2]}\n900,5\n")
    assert data.ids().decode(range(4)).tolist() == ids
    assert data.ids().encode(ids).tolist() == [0, 1, 2, 3]
    assert (data.ids().encode(2**64 + 1), data.ids().decode(2)) == (3, 2**53 + 1)
    for unknown in (2**53, 2**64, "x", 5.0):
        with pytest.raises(gf.IdError):
            data.ids().encode([5, unknown])
    for number in (-1, 4):
        with pytest.raises(gf.IdError):
            data.ids().decode([number])


_IDS = [
    st.integers(0, 30),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(2**63 - 3, 2**63 + 3) | st.integers(-(2**70), 2**70),
    st.text("abé0", min_size=1, max_size=4).map("n{}".format),
]


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.one_of([st.lists(st.tuples(ids, ids), min_size=1, max_size=15) for ids in _IDS]),
    st.randoms(),
)
def test_every_row_follows_its_id(tmp_path_factory, edges, random):
    ids = sorted({end for edge in edges for end in edge})
    order = random.sample(range(len(ids)), len(ids))
    text = "src,dst\n" + "".join(f"{a},{b}\n" for a, b in edges)
    table = "id,rank\n" + "".join(f"{ids[rank]},{rank}\n" for rank in order)
    data = imported(tmp_path_factory.mktemp("ids"), text, table)
    assert pairs(data) == edges
    assert rows(data.ndata["rank"]) == data.ids().encode(ids).tolist() == list(range(len(ids)))


@pytest.mark.parametrize("gap", [1, 3, 10**12])
def test_ids_through_many_blocks(tmp_path, monkeypatch, gap):
    monkeypatch.setattr(lookup, "CHUNK", 100)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 500)
    edges = [(0, 1)] * 200 + [*map(tuple, np.random.default_rng(0).integers(-9, 900, (3000, 2)))]
    edges = [(int(a) * gap, int(b) * gap) for a, b in edges]
    data = imported(tmp_path, "".join(f"{a} {b}\n" for a, b in edges))
    assert pairs(data) == edges
    assert data.ids().decode(range(len(data.ids()))).tolist() == sorted(set().union(*edges))
    assert data.ids().find(np.array([-(2**63), 900 * gap, 2**63 - 1])).tolist() == [-1] * 3


def _save_table(folder, frame, **options):
    frame.to_parquet(folder / "f.parquet", **options)
    return folder / "f.parquet"


def _save(folder, name, save, *arguments, **arrays):
    save(folder / name, *arguments, **arrays)
    return folder / name


FRAME = pd.DataFrame({"id": [0, 1, 2], "a": MATRIX[:, 0], "b": MATRIX[:, 1]})
FEATURES = {
    "npy": lambda f: put(f, "f.npy", MATRIX),
    "npy, column-major and big-endian": lambda f: put(f, "f.npy", MATRIX.astype(">f4", "F")),
    "npz": lambda f: _save(f, "f.npz", np.savez_compressed, other=np.ones(9), feat=MATRIX),
    "sparse": lambda f: _save(f, "f.npz", scipy.sparse.save_npz, scipy.sparse.csr_matrix(MATRIX)),
    "csv by id": lambda f: put(f, "f.csv", FRAME[::-1].to_csv(index=False)),
    "csv by its first column": lambda f: put(f, "f", FRAME[::-1].to_csv(index=False, header=False)),
    "csv by pandas' index": lambda f: put(f, "f.csv", pd.DataFrame(MATRIX)[::-1].to_csv()),
    "text by order": lambda f: _save(f, "f.txt", np.savetxt, MATRIX),
    "parquet by id": lambda f: _save_table(f, FRAME[::-1], index=False),
    "parquet by index": lambda f: _save_table(f, FRAME[["a", "b"]][::-1]),
    "parquet of lists": lambda f: _save_table(
        f, pd.DataFrame({"id": [2, 1, 0], "v": [*MATRIX[::-1]]})
    ),
    "json": lambda f: put(f, "f.json", json.dumps({i: MATRIX[i].tolist() for i in (2, 0, 1)})),
    "in memory": lambda f: torch.from_numpy(MATRIX),
}


@pytest.mark.parametrize("form", FEATURES)
def test_each_kind_of_feature_file(tmp_path, form):
    storage = imported(tmp_path, "2,0\n0,1\n", features={"feat": FEATURES[form](tmp_path)}).ndata[
        "feat"
    ]
    assert (rows(storage), storage.dtype) == (MATRIX.tolist(), torch.float32)


def test_json_lists_of_feature_ids_become_multi_hot(tmp_path):
    path = put(tmp_path, "f.json", '{"b": [3, 0, 3], "c": [], "a": [1]}')
    storage = imported(tmp_path, "src,dst\na,b\n", features=[f"f={path}"]).ndata["f"]
    assert (rows(storage), storage.dtype) == ([[0, 1, 0, 0], [1, 0, 0, 1], [0] * 4], torch.float32)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.json", '{"0": [1], "1": [2], "0": [3]}', "entry 3: the id 0 is also in"),
        ("f.json", '{"0": [1], "1": [-2, 1]}', "entry 2: -2 is no feature id"),
        ("f.json", '{"0": [1], "1": [99999999999, 1]}', "no feature id"),
        ("f.json", '{"0": [1], "1": null}', "entry 2"),
        ("f.json", '{"0": [1, 1], "1": [0, 1]}', "json_lists="),
        ("f.json", '{"0": [1],\n"1": [', "line 2: this is not JSON"),
        ("f.json", '{"0": [1]}', "edges.csv', line 1: the id 1 has no row in .*f.json.*fill="),
        ("f.csv", "id,x,y\n0,1,cat\n1,2,dog\n", "'y'.*holds texts.*columns="),
        ("f.json", '{"0": [1, 0], "1": [0, 1]}', "json_lists="),
        ("f.csv", "0\n7\n8\n", "pandas' column numbers.*header="),
        ("f.csv", "rank,score\n1,5\n0,6\n", "could hold ids or a feature.*id_column="),
        ("f.csv", "31,100\n45,200\n", "no id in .* is among the edges'"),
        ("f.npy", np.ones((1, 2)), "1 rows and no ids, but there are 2 nodes"),
        ("f.npy", np.array([{}, {}]), "must be numbers"),
    ],
)
def test_features_that_do_not_fit(tmp_path, name, content, message):
    with pytest.raises(gf.DatasetError, match=message):
        imported(tmp_path, "0,1\n", features={"f": put(tmp_path, name, content)})


@pytest.mark.parametrize(
    ("edges", "nodes", "options", "owners"),
    [
        ("0,2\n", None, {}, [0, 1, 2]),
        ("0,1\n", None, {}, [0, 1, 2]),
        ("3,1\n2,1\n", None, {}, [1, 2, 3]),
        ("src,dst\nb,a\n", "id\nc\na\nb\n", {}, ["c", "a", "b"]),
        ("70,9\n", "id\n70\n9\n8\n", {}, [70, 9, 8]),
        ("70,9\n8,9\n", None, {"row_order": "sorted"}, [8, 9, 70]),
        ("0,1\n", "id\n2\n0\n1\n", {"row_order": "table"}, [2, 0, 1]),
        ("0,1\n", "id\n2\n0\n1\n", {"row_order": "id"}, [0, 1, 2]),
    ],
)
def test_whose_an_arrays_rows_are(tmp_path, edges, nodes, options, owners):
    arrays = {"features": {"f": MATRIX}, "splits": {"first": np.array([True, False, False])}}
    if options:
        with pytest.raises(gf.DatasetError, match="row_order="):
            imported(tmp_path, edges, nodes, **arrays)
    data = imported(tmp_path, edges, nodes, **arrays, **options)
    assert data.ndata["f"].fetch(data.ids().encode(owners)).tolist() == MATRIX.tolist()
    assert data.ids().decode(data.splits["first"]).tolist() == owners[:1]


def test_a_tables_ids_are_not_taken_from_a_foreign_key(tmp_path):
    nodes = "user,group_id,age\n1,3,10\n2,1,20\n3,2,30\n"
    with pytest.raises(gf.DatasetError, match=r"'user', 'group_id'.*id_column="):
        imported(tmp_path, "1,2\n2,3\n", nodes)
    assert rows(imported(tmp_path, "user,friend\n1,2\n2,3\n", nodes).ndata["age"]) == [10, 20, 30]


def test_an_edge_feature_table_is_checked_against_the_edges(tmp_path):
    features = {"w": put(tmp_path, "w.csv", "src,dst,w\n1,2,0.5\n2,3,4\n")}
    assert rows(imported(tmp_path, "1,2\n2,3\n", edge_features=features).edata["w"]) == [0.5, 4]
    with pytest.raises(gf.DatasetError, match=r"w.csv', line 2: this is not the edge in"):
        imported(tmp_path, "2,3\n1,2\n", edge_features=features)


def test_lists_of_one_relation_are_matched_by_their_headers(tmp_path):
    lists = [put(tmp_path, "a", "user,item\n1,7\n"), put(tmp_path, "b", "item,user\n8,2\n")]
    data = gf.import_dataset(lists, tmp_path / "out", splits=["edges:a=0.5", "edges:b=50%"])
    assert pairs(data) == [(1, 7), (2, 8)]
    assert (data.split_kind("a"), data.splits["a"].item() + data.splits["b"].item()) == ("edge", 1)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_sparse_matrix_as_edges_and_as_features(tmp_path, form):
    dense = np.array([[0, 2.0, 0], [0, 0, 0], [3, 0, 0]])
    scipy.sparse.save_npz(path := tmp_path / "a.npz", scipy.sparse.coo_matrix(dense).asformat(form))
    data = gf.import_dataset(path, tmp_path / "out", features={"f": path})
    assert dict(zip(pairs(data), rows(data.edata["weight"]), strict=True)) == {(0, 1): 2, (2, 0): 3}
    assert rows(data.ndata["f"]) == dense.tolist()


def test_a_first_row_that_may_be_pandas_header_is_pointed_out(tmp_path, caplog):
    edges = pd.DataFrame([(n, n + 1) for n in range(5, 50)]).to_csv(index=False)
    test = put(tmp_path, "test.csv", pd.Series(range(20, 45)).to_csv(index=False))
    imported(tmp_path, edges, splits={"test": test})
    assert [message.count("pass header=True") for message in caplog.messages] == [1, 1]


def test_a_node_without_a_row_needs_fill(tmp_path):
    edges, nodes = "1,2\n2,7\n", "id,age,kind\n1,30,a\n2,40,b\n9,50,a\n"
    with pytest.raises(
        gf.DatasetError, match=r"edges.csv', line 2: the id 7 has no row in .*nodes"
    ):
        imported(tmp_path, edges, nodes)
    data = imported(tmp_path, edges, nodes, fill=0)
    assert (rows(data.ndata["age"]), rows(data.ndata["kind"])) == ([30, 40, 0, 50], [0, 1, -1, 0])
    with pytest.raises(gf.DatasetError, match=r"line 5: the id 2 is also in .*line 3"):
        imported(tmp_path, edges, nodes + "2,1,a\n", fill=0)


def test_edges_from_parquet_parts_and_arrays(tmp_path):
    edges, expected = np.array([[4, 9, 4], [9, 2, 2]]), [(4, 9), (9, 2), (4, 2)]
    (tmp_path / "parts").mkdir()
    for part, some in enumerate((slice(2), slice(2, 3))):
        when = np.array([1, 2, 3], "M8[s]")[some]
        table = pa.table({"When": when, "DST": edges[1, some], "SRC": edges[0, some].astype(str)})
        pq.write_table(table, tmp_path / f"parts/part-{part}.parquet")
    np.savez(tmp_path / "named.npz", dst=edges[1], src=edges[0])
    arrays = {"a.npy": edges, "b.npy": edges.T, "c.npy": edges.astype(np.float64)}
    for path in [
        *(put(tmp_path, *each) for each in arrays.items()),
        tmp_path / "named.npz",
        tmp_path / "parts",
    ]:
        data = gf.import_dataset(path, tmp_path / "out", overwrite=True)
        assert pairs(data) == expected
    assert rows(data.edata["when"]) == [1, 2, 3]
    for array, message in ((edges[:, :2], "src='row1'"), (edges + 2.0**53, "no whole number")):
        with pytest.raises(gf.DatasetError, match=message):
            gf.import_dataset(put(tmp_path, "bad.npy", array), tmp_path / "bad")


def test_splits_from_files_a_column_and_shares(tmp_path):
    edges = "src,dst\n" + "".join(f"n{i},n{i + 1}\n" for i in range(19))
    nodes = "id,Part\nn3,TRAIN\nn1,train\nn2,val\n" + "".join(
        f"n{i},\n" for i in (0, *range(4, 20))
    )
    splits = {"test": put(tmp_path, "test.txt", "n9\nn0\n"), "a": "20%", "b": 0.8}
    data = imported(tmp_path, edges, nodes, split_column="part", splits=splits)
    found = {name: data.ids().decode(ids).tolist() for name, ids in data.splits.items()}
    assert [found[name] for name in ("train", "val", "test")] == [
        ["n3", "n1"],
        ["n2"],
        ["n9", "n0"],
    ]
    assert (len(found["a"]), len(found["b"]), len(set().union(*found.values()))) == (3, 12, 20)
    assert not data.ndata
    for splits, message in [
        ({"a": put(tmp_path, "a.txt", "n1\n\nn77\n")}, "a.txt', line 3: no node has the id 'n77'"),
        ({"a": ["n1", "n1"]}, "also in"),
        ({"a": 0.7, "b": 0.7}, "add up to 140%"),
    ]:
        with pytest.raises(gf.DatasetError, match=message):
            imported(tmp_path, edges, splits=splits)
    with pytest.raises(gf.DatasetError, match="column 'nope'"):
        imported(tmp_path, edges, split_column="nope")
    with pytest.warns(gf.GraphfeedWarning, match="shares nodes"):
        imported(tmp_path, edges, splits={"a": ["n1"], "b": ["n1"]})


def weighted_edges(data):
    """Every edge that training sees, with the weight that it is joined to."""
    batches = gf.sample(data.topology, range(len(data.ids())), gf.HopSampler([-1]), batch_size=99)
    loader = gf.GraphDataLoader(batches)
    loader.attach_edata("w", data.edata["w"])
    (graph,) = loader
    ends = (data.ids().decode(graph.ndata[gf.NID][end]).tolist() for end in graph.edges())
    return sorted(zip(*ends, graph.edata["w"].tolist(), strict=True))


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("self_loops", [False, True])
def test_edge_features_stay_aligned_with_added_edges(tmp_path, undirected, self_loops):
    given = [(30, 10, 5), (20, 20, 6), (10, 20, 7), (20, 10, 8)]
    text = "src,dst,w\n" + "".join("{},{},{}\n".format(*edge) for edge in given)
    data = imported(tmp_path, text, undirected=undirected, self_loops=self_loops)
    added = [(b, a, w) for a, b, w in given if a != b and undirected]
    added += [(10, 10, 1), (30, 30, 1)] * self_loops
    assert weighted_edges(data) == sorted(given + added)


def test_undirected_adds_nothing_to_a_list_of_both_directions(tmp_path):
    assert imported(tmp_path, "1,2\n2,3\n3,2\n2,1\n", undirected=True).topology.num_edges() == 4


def test_several_relations(tmp_path):
    likes, follows = ("user", "likes", "post"), ("user", "follows", "user")
    data = gf.import_dataset(
        {
            likes: put(tmp_path, "likes.csv", "user,post,stars\nann,7,5\nbob,7,2\n"),
            "user:follows:user": [
                put(tmp_path, f"f{n}", f"src,dst\nann,{n}\n") for n in ("cy", "bob")
            ],
        },
        tmp_path / "out",
        nodes={"post": put(tmp_path, "posts.csv", "topic,post_id\ngolf,8\nchess,7\n")},
        features={"feat": {"user": MATRIX}},
        edge_features={"follows:since": np.array([1, 2])},
        splits={("post", "train"): [8]},
        undirected=True,
        row_order="sorted",
    )
    assert data.topology.canonical_etypes == [likes, follows, ("post", "rev_likes", "user")]
    assert pairs(data, "rev_likes") == [(7, "ann"), (7, "bob")]
    assert data.classes["topic"] == {"post": ["chess", "golf"]}
    assert data.splits["train"]["post"].tolist() == [1]
    loader = gf.GraphDataLoader(
        gf.sample(data.topology, {"user": [1]}, gf.NeighborSampler([-1]), batch_size=1)
    )
    loader.attach_ndata("feat", data.ndata["feat"])
    loader.attach_edata("stars", data.edata["stars"])
    ((_, _, (block,)),) = loader
    assert block.edges["rev_likes"].data["stars"].tolist() == [2]
    assert block.srcnodes["user"].data["feat"].tolist() == MATRIX[[1, 0]].tolist()
    with pytest.raises(gf.FeatureError, match="another type"):
        loader.attach_ndata("feat", data.ndata["feat"]["user"], ntype="post")
    with pytest.raises(gf.DatasetError, match="put a type before the feature 'f'"):
        gf.import_dataset({likes: tmp_path / "likes.csv"}, tmp_path / "no", features={"f": MATRIX})
