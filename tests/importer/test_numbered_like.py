"""`import_dataset(numbered_like=)`: ids and classes keep their numbers, and old samples fit."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from imports import command, files_in, imported, pairs, put, rows

import graphfeed as gf

EDGES = "src,dst,kind\n5,7,likes\n7,9,knows\n"
NODES = "id,x,team\n5,1,red\n7,2,green\n9,3,red\n"
#: The node 7 has gone, and 6 is new.
NEW_EDGES = "src,dst,kind\n9,6,hates\n5,6,likes\n"
NEW_NODES = "id,x,team\n9,30,red\n6,60,blue\n5,10,red\n"


def ids_of(data, ntype=None):
    ids = data.ids(ntype)
    return ids.decode(np.arange(len(ids))).tolist()


def sampled(data):
    seeds = np.arange(data.topology.num_nodes())
    return gf.sample(data.topology, seeds, gf.NeighborSampler([-1]), batch_size=64)


def accepts(data, storage, attach="attach_ndata"):
    try:
        getattr(gf.GraphDataLoader(sampled(data)), attach)("f", storage)
    except gf.FeatureError as error:
        return "numbered otherwise" not in str(error)
    return True


@pytest.fixture
def old(tmp_path):
    return imported(tmp_path / "old", EDGES, NODES)


@pytest.fixture
def new(tmp_path, old):
    return imported(tmp_path / "new", NEW_EDGES, NEW_NODES, numbered_like=old)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "spell"), [(0, int), (1, "u{}".format), (2, (2**70).__add__)])
def test_a_chain_of_imports_keeps_every_number_and_replays_every_store(tmp_path, spell, seed):
    rng, data, stores, ids, classes = np.random.default_rng(seed), None, [], [], []
    for turn in range(4):
        present = [spell(int(n)) for n in rng.permutation(20)[: rng.integers(3, 15)]]
        values = {each: (int(rng.integers(1, 999)), f"t{rng.integers(9)}") for each in present}
        edges = [(present[a], present[b]) for a, b in rng.integers(len(present), size=(12, 2))]
        data = imported(
            tmp_path,
            "src,dst\n" + "".join(f"{a},{b}\n" for a, b in edges),
            "id,x,team\n" + "".join(f"{each},{x},{t}\n" for each, (x, t) in values.items()),
            numbered_like=data and tmp_path / "out",
        )
        ids += sorted(set(present) - set(ids))
        classes += sorted({team for _, team in values.values()} - set(classes))
        assert (ids_of(data), data.classes["team"], pairs(data)) == (ids, classes, edges)
        assert data.ids().encode(ids).tolist() == list(range(len(ids)))
        assert data.metadata()["version"] == 1 + (ids != sorted(ids))
        teams = [classes.index(values[each][1]) if each in values else -1 for each in ids]
        assert rows(data.ndata["team"]) == teams
        gf.write_samples(tmp_path / f"store{turn}", sampled(data))
        stores.append((gf.SampleStore(tmp_path / f"store{turn}"), list(ids)))
        for store, then in stores:
            loader = gf.GraphDataLoader(store)
            loader.attach_ndata("x", data.ndata["x"])
            ((inputs, _, blocks),) = loader
            expected = [values.get(then[number], [0])[0] for number in inputs]
            assert blocks[0].srcdata["x"].tolist() == expected


def test_a_node_that_has_gone_has_no_edges_no_features_and_no_split(tmp_path, old):
    nodes = "id,x,team,born\n9,30,red,1970-01-02\n6,60,blue,1970-01-03\n5,10,red,1970-01-04\n"
    splits = {"test": [6, 5], "train": 1.0}
    data = imported(tmp_path, NEW_EDGES, nodes, numbered_like=old, self_loops=True, splits=splits)
    assert pairs(data) == [(9, 6), (5, 6), (5, 5), (9, 9), (6, 6)]
    assert rows(data.ndata["x"]) == [10, 0, 30, 60]
    assert rows(data.ndata["born"]) == [3 * 86400, 0, 86400, 2 * 86400]
    assert (data.classes["team"], rows(data.ndata["team"])) == (
        ["green", "red", "blue"],
        [1, -1, 1, 2],
    )
    assert data.classes["kind"] == ["knows", "likes", "hates"]
    assert rows(data.edata["kind"]) == [2, 1, -1, -1, -1]
    assert (data.splits["test"].tolist(), data.splits["train"].tolist()) == ([3, 0], [2])
    assert data._gone(data.topology.ntypes[0]).tolist() == [1]
    with pytest.raises(gf.DatasetError, match="no node has the id 7"):
        imported(tmp_path, NEW_EDGES, numbered_like=old, splits={"test": [7]})


def test_the_same_files_give_the_same_dataset(tmp_path, old, new):
    for name, edges, nodes, like in (
        ("old", EDGES, NODES, old),
        ("new", NEW_EDGES, NEW_NODES, new),
    ):
        imported(tmp_path / name / "again", edges, nodes, numbered_like=like)
        assert files_in(tmp_path / name / "again/out") == files_in(tmp_path / name / "out")


@pytest.mark.slow
def test_old_samples_accept_node_features_by_every_route(tmp_path, old, new):
    pd.DataFrame({"id": [6, 9, 5], "x": [60.0, 30, 10]}).to_parquet(path := tmp_path / "x.parquet")
    joined = gf.open_features(path, id_column="id", columns="x", ids=new.ids(), fill=0)
    assert rows(joined) == [10, 0, 30, 60]
    wide = gf.open_features(path, id_column="id", columns=["x"], ids=new.ids(), fill=0)
    gf.quantize(wide, tmp_path / "codes.npy")
    storages = [new.ndata["x"], joined, gf.open_features(tmp_path / "codes.npy")]
    other = imported(tmp_path / "other", "1,2\n")
    for storage in [*storages, *(pickle.loads(pickle.dumps(each)) for each in storages)]:
        assert accepts(old, storage)
        assert accepts(new, storage)
        assert not accepts(other, storage)


def test_rows_that_could_be_wrong_are_refused(tmp_path, old, new):
    assert not accepts(old, new.edata["kind"], "attach_edata")
    assert not accepts(new, old.ndata["x"])
    by_id = tmp_path / "x.parquet"
    pd.DataFrame({"id": [5, 7, 9], "x": [1, 2, 3]}).to_parquet(by_id)
    assert not accepts(new, gf.open_features(by_id, id_column="id", ids=old.ids()))
    sibling = imported(
        tmp_path, *(each.replace("6", "8") for each in (NEW_EDGES, NEW_NODES)), numbered_like=old
    )
    assert accepts(old, sibling.ndata["x"])
    assert not accepts(new, sibling.ndata["x"])
    assert not accepts(sibling, new.ndata["x"])


def test_the_zeros_of_a_node_that_had_gone_do_not_serve_once_it_is_back(tmp_path, old):
    without = imported(tmp_path / "a", "5,9\n", "id,x\n5,1\n9,3\n", numbered_like=old)
    back = imported(tmp_path / "b", EDGES, NODES, numbered_like=without)
    assert (without.metadata()["version"], rows(back.ndata["x"])) == (1, [1, 2, 3])
    assert accepts(old, without.ndata["x"])
    assert accepts(without, back.ndata["x"])
    assert not accepts(back, without.ndata["x"])


def test_unsorted_ids_without_a_gap_are_not_taken_for_a_range(tmp_path):
    old = imported(tmp_path / "old", "0,2\n")
    data = imported(tmp_path, "0,2\n1,3\n", numbered_like=old)
    assert ids_of(data) == ids_of(pickle.loads(pickle.dumps(data))) == [0, 2, 1, 3]
    assert json.loads((tmp_path / "out/dataset.json").read_text())["version"] == 2


@pytest.mark.slow
def test_a_derived_feature_keeps_the_version_and_what_has_gone(tmp_path, old):
    features = {"f": np.eye(3, dtype=np.float32)}
    imported(tmp_path, "9,6\n5,6\n", features=features, row_order="sorted", numbered_like=old)
    assert command("quantize", tmp_path / "out", "f", "--name", "small").status == 0
    assert json.loads((tmp_path / "out/dataset.json").read_text())["version"] == 2
    data = gf.open_dataset(tmp_path / "out")
    assert accepts(old, data.ndata["small"])
    assert not any(data.check())
    again = imported(tmp_path / "again", NEW_EDGES, NEW_NODES, numbered_like=data)
    assert again.classes["team"] == ["green", "red", "blue"]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("10,2\n", "a,2\n", ["2", "10", "a"]),
        ("a,2\n", "2,1\n", ["2", "a", "1"]),
        ("10,2\n", f"2,{2**70}\n1,2\n", [2, 10, 1, 2**70]),
        (f"2,{2**70}\n", "2,b\n", ["2", str(2**70), "b"]),
    ],
)
def test_a_number_is_the_same_id_as_its_text(tmp_path, first, second, expected):
    def again(edges, like):
        texts = any(map(str.isalpha, edges))
        return imported(tmp_path, f"src,dst\n{edges}", numbered_like=like, text_ids=texts or None)

    assert ids_of(again(second, again(first, None))) == expected


def test_ids_that_were_respelled_get_a_warning(tmp_path):
    old = imported(tmp_path / "old", "src,dst\n007,008\n")
    with pytest.warns(gf.GraphfeedWarning, match=r"such as '007', is among .* such as 7"):
        assert ids_of(imported(tmp_path, "7,8\n", numbered_like=old)) == ["007", "008", "7", "8"]


@pytest.mark.parametrize(
    ("order", "nodes", "values", "expected"),
    [
        ("sorted", None, [10, 20, 30], {1: 10, 2: 20, 3: 30}),
        ("table", "id\n3\n1\n2\n", [30, 10, 20], {1: 10, 2: 20, 3: 30}),
        ("id", None, [5, 10, 20, 30], {0: 5, 1: 10, 2: 20, 3: 30}),
    ],
)
def test_arrays_follow_todays_ids(tmp_path, order, nodes, values, expected):
    old, values = imported(tmp_path / "old", "3,4\n"), np.array(values)
    given = {"features": {"f": values}, "splits": {"train": values >= 20}, "row_order": order}
    data = imported(tmp_path, "1,2\n2,3\n", nodes, numbered_like=old, **given)
    assert dict(zip(ids_of(data), rows(data.ndata["f"]), strict=True)) == expected | {4: 0}
    assert data.ids().decode(data.splits["train"]).tolist() == [3, 2]


def test_types_and_columns_that_vanish_come_back_with_their_numbers(tmp_path):
    likes, tags = put(tmp_path, "likes.csv", "1,1\n"), put(tmp_path, "tags.csv", "1,5\n1,7\n")
    users, out = put(tmp_path, "users.csv", "id,team\n1,red\n"), tmp_path / "out"
    both = {"user:likes:post": likes, "post:has:tag": tags}
    first = gf.import_dataset(both, out, nodes={"user": users})
    seeds = gf.sample(first.topology, {"tag": [0, 1]}, gf.NeighborSampler([1]), batch_size=2)
    gf.write_samples(tmp_path / "store", seeds)
    for _ in range(2):
        less = gf.import_dataset({"user:likes:post": likes}, out, numbered_like=out, overwrite=True)
        assert (less.topology.ntypes, list(less.classes)) == (["user", "post"], [])
    tags.write_text("1,7\n1,2\n")
    users.write_text("id,team\n1,blue\n")
    nodes = {"user": users, "tag": put(tmp_path, "t.csv", "id,x\n2,20\n7,70\n")}
    data = gf.import_dataset(both, out, nodes=nodes, numbered_like=less, overwrite=True)
    assert (ids_of(data, "tag"), data.classes["team"]) == ([5, 7, 2], {"user": ["red", "blue"]})
    loader = gf.GraphDataLoader(gf.SampleStore(tmp_path / "store"))
    loader.attach_ndata("x", data.ndata["x"])
    assert next(iter(loader))[2][0].dstnodes["tag"].data["x"].tolist() == [0, 70]
    with pytest.warns(gf.GraphfeedWarning, match=r"'tag'.*'label'.*renamed"):
        gf.import_dataset(
            {"user:has:label": tags, "user:likes:post": likes}, tmp_path / "b", numbered_like=data
        )
    with pytest.raises(gf.DatasetError, match="can keep no number"):
        gf.import_dataset(likes, tmp_path / "c", numbered_like=data)


def test_a_column_never_changes_its_kind_silently(tmp_path, old, caplog):
    with pytest.raises(gf.DatasetError, match=r"'team' holds classes .* text_columns="):
        imported(tmp_path, EDGES, "id,team\n5,1\n7,2\n9,1\n", numbered_like=old)
    words = "id,x,team\n5,1,1\n7,many,2\n9,few,1\n"
    data = imported(tmp_path, EDGES, words, numbered_like=old, text_columns="team")
    assert re.search(r"'x' holds numbers .* now classes, such as 'few'", caplog.text)
    assert data.classes["team"] == ["green", "red", "1", "2"]
    assert data.classes["x"] == ["1", "few", "many"]


def test_small_graphs_can_only_be_added_at_the_end(tmp_path, old):
    def graphs(name, owners, labels, like):
        put(tmp_path / name, "s_A.txt", "1, 2\n")
        put(tmp_path / name, "s_graph_indicator.txt", "\n".join(owners) + "\n")
        put(tmp_path / name, "s_graph_labels.txt", "\n".join(labels) + "\n")
        return gf.import_dataset(tmp_path / name, tmp_path / f"{name}.gf", numbered_like=like)

    first = graphs("a", "11222", "57", None)
    more = graphs("b", "1122233", "571", first)
    assert more.classes["label"] == [5, 7, 1]
    assert [(g.num_nodes(), int(label)) for g, label in more.graphs()] == [(2, 0), (3, 1), (2, 2)]
    with pytest.raises(gf.DatasetError, match="does not start with the 2 graphs"):
        graphs("c", "11122", "75", first)
    with pytest.raises(gf.DatasetError, match="is a set of small graphs"):
        graphs("d", "11222", "57", old)


@pytest.mark.parametrize("ends", [["negative_dsts"], ["negative_srcs", "negative_dsts"]])
def test_the_pairs_of_a_library_folder_are_renumbered(tmp_path, ends):
    folder = tmp_path / "bolt"
    arrays = {"seeds": [[0, 1], [2, 0]]} | {name: [[2, 1], [0, 2]] for name in ends}
    for name, values in (arrays | {"edges": [[0, 1, 2], [1, 2, 0]]}).items():
        put(folder, f"{name}.npy", np.array(values))
    data = [{"name": name, "format": "numpy", "path": f"{name}.npy"} for name in arrays]
    graph = {"nodes": [{"num": 3}], "edges": [{"format": "numpy", "path": "edges.npy"}]}
    tasks = [{"name": "link", "test_set": [{"data": data}]}]
    put(folder, "metadata.yaml", json.dumps({"graph": graph, "tasks": tasks}))
    plain = gf.import_dataset(folder, tmp_path / "plain").splits["test"]
    new = gf.import_dataset(folder, tmp_path / "new", numbered_like=imported(tmp_path, "2,5\n"))
    assert (ids_of(new), pairs(new)) == ([2, 5, 0, 1], [(0, 1), (1, 2), (2, 0)])
    for field in ("pairs", "negatives"):
        ours, theirs = (getattr(each, field) for each in (new.splits["test"], plain))
        assert new.ids().decode(ours).tolist() == theirs.tolist()


def test_the_command_takes_the_earlier_dataset(tmp_path, old):
    edges, out = put(tmp_path, "new.csv", NEW_EDGES), tmp_path / "old/out"
    ran = command("import", edges, "--out", out, "--numbered-like", out, "--overwrite", "--json")
    assert json.loads(ran.out)["version"] == 2
    assert ids_of(gf.open_dataset(out)) == [5, 7, 9, 6]


def test_what_is_no_dataset_is_refused(tmp_path, old):
    with pytest.raises(gf.StoreNotFoundError, match="there is no dataset in"):
        imported(tmp_path, EDGES, numbered_like=tmp_path / "nowhere")
    with pytest.raises(TypeError, match="takes a dataset or its folder, but got a Topology"):
        imported(tmp_path, EDGES, numbered_like=old.topology)
