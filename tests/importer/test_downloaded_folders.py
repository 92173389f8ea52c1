"""Other libraries' folders: what they may name, and what an import leaves out of them."""

import fsspec
import numpy as np
import pytest
import yaml
from imports import command, put, rows

import graphfeed as gf

PAIRS = [[0, 1], [1, 2]]


def bolt(folder, change=None, **test_set):
    """A path of four nodes, with a test set of these arrays."""

    def array(name, values):
        put(folder, f"bolt/{name}.npy", np.array(values))
        return {"name": name, "format": "numpy", "path": f"{name}.npy"}

    metadata = {"graph": {"nodes": [{"num": 4}], "edges": [array("e", [[0, 1, 2], [1, 2, 3]])]}}
    if test_set:
        data = [array(*each) for each in test_set.items()]
        metadata["tasks"] = [{"num_classes": 2, "test_set": [{"data": data}]}]
    return put(folder, "bolt/metadata.yaml", yaml.safe_dump(metadata | (change or {}))).parent


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"negative_dsts": [[2, 3], [0, 3]]}, [[2, 3], [0, 3]]),
        ({"negative_dsts": [3, 0]}, [[3], [0]]),
        ({"negative_srcs": [[3, 2], [0, 3]]}, [[[3, 2], [0, 3]], [[1, 1], [2, 2]]]),
        ({"negative_srcs": [3, 2], "negative_dsts": [0, 1]}, [[[3], [2]], [[0], [1]]]),
    ],
)
def test_graphbolts_negatives_are_kept(tmp_path, given, expected):
    data = gf.import_dataset(bolt(tmp_path, node_pairs=PAIRS, **given), tmp_path / "out")
    assert data.splits["test"].negatives.tolist() == expected
    sampler = gf.LinkSampler(gf.NeighborSampler([1]))
    assert len(list(gf.sample(data.topology, data.splits["test"], sampler, batch_size=1))) == 2


def test_graphbolts_indexes_are_kept(tmp_path):
    folder = bolt(tmp_path, seeds=[*PAIRS, [0, 3]], labels=[1, 1, 0], indexes=[0, 1, 0])
    seeds = gf.import_dataset(folder, tmp_path / "out").splits["test"]
    assert (seeds.label.tolist(), seeds.indexes.tolist()) == ([1, 1, 0], [0, 1, 0])


@pytest.mark.parametrize("negatives", [[0, 4], [0.5, 1], [0, 1, 2]])
def test_negatives_that_do_not_fit(tmp_path, negatives):
    with pytest.raises(gf.DatasetError, match="negative_dsts"):
        gf.import_dataset(bolt(tmp_path, seeds=PAIRS, negative_dsts=negatives), tmp_path / "out")


def test_what_graphbolts_metadata_names_in_vain_is_reported(tmp_path):
    folder = bolt(tmp_path, {"extra": [{"path": "more.npy"}]}, seeds=[0], timestamp=[5])
    with pytest.warns(gf.GraphfeedWarning, match=r"'more.npy', 'timestamp \(timestamp.npy\)' are"):
        gf.import_dataset(folder, tmp_path / "out")


def naming(path):
    entry = {"name": "seeds", "format": "numpy", "path": path}
    return {
        "features": {"feature_data": [entry | {"domain": "node"}]},
        "edges": {"graph": {"nodes": [{"num": 4}], "edges": [entry | {"format": "csv"}]}},
        "sets": {"tasks": [{"train_set": [{"data": [entry]}]}]},
    }


@pytest.mark.parametrize("key", ["features", "edges", "sets"])
@pytest.mark.parametrize(
    "path",
    ["../bolt2/x.npy", "a/../../bolt2/*", "{}/bolt2/x.npy", "file://{}/x", "link", "up/x.npy"],
)
def test_a_manifest_stays_in_its_folder(tmp_path, key, path):
    private = put(tmp_path, "bolt2/x.npy", np.arange(4))
    folder = bolt(tmp_path, naming(path.format(tmp_path))[key])
    (folder / "link").symlink_to(private)
    (folder / "up").symlink_to(private.parent)
    with pytest.raises(gf.DatasetError, match=r"leads outside.*allow_outside=True"):
        gf.import_dataset(folder, tmp_path / "out")


def test_a_manifest_may_be_allowed_outside(tmp_path):
    put(tmp_path, "x.npy", np.arange(4))
    arguments = "import", bolt(tmp_path, naming("../x.npy")["features"]), "--out", tmp_path / "out"
    assert "pass --allow-outside" in command(*arguments).err
    assert command(*arguments, "--allow-outside").status == 0
    assert rows(gf.open_dataset(tmp_path / "out").ndata["seeds"]) == [0, 1, 2, 3]


def test_paths_and_links_that_stay_inside_are_followed(tmp_path):
    put(tmp_path, "bolt/a/x.npy", np.arange(4))
    (bolt(tmp_path, naming("a/../link")["features"]) / "link").symlink_to("a/x.npy")
    (tmp_path / "alias").symlink_to("bolt")
    assert rows(gf.import_dataset(tmp_path / "alias", tmp_path / "out").ndata["seeds"]) == [
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("path", ["../x.npy", "/x.npy", "%2e%2e/x.npy"])
def test_a_remote_manifest_stays_in_its_folder(tmp_path, path):
    folder, memory = bolt(tmp_path, naming(path)["features"]), fsspec.filesystem("memory")
    memory.put(str(folder), f"/{tmp_path.name}", recursive=True)
    with pytest.raises(gf.DatasetError, match="leads outside"):
        gf.import_dataset(f"memory://{tmp_path.name}", tmp_path / "out")
    memory.rm(f"/{tmp_path.name}", recursive=True)


def bomb(line):
    return "k0: &k0 {a: 1}\n" + "".join(line.format(n + 1, f"*k{n}, " * 9) for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("graph: " + "[" * 1000 + "]" * 1000, "nested too deeply"),
        (bomb("k{0}: &k{0} [{1}]\n"), "aliases repeat"),
        (bomb("k{0}: &k{0} {{<<: [{1}]}}\n"), "aliases repeat"),
        ("graph: &g [*g]", "aliases repeat"),
        ("graph: !!python/object/apply:os.getcwd []", "cannot be read as YAML"),
        ("", "not an OnDiskDataset's"),
        ("[1]", "not an OnDiskDataset's"),
        ("graph: {nodes: [{num: many}]}", "num must be a whole number"),
        ("graph: {nodes: [{num: 1, type: 5}]}", "type must be a text"),
        ("graph: {nodes: [{num: 1}, {num: 2}]}", "twice"),
        ("graph: {nodes: [], edges: [{format: csv, path: [a]}]}", "path must be a text"),
        ("graph: {nodes: [{num: 500000000000}]}", "500,000,000,000 nodes"),
        (f"graph: {{nodes: [{{num: {10**30}}}]}}", f"{10**30:,} nodes"),
    ],
    ids=range(13),
)
def test_malformed_metadata(tmp_path, text, message):
    with pytest.raises(gf.DatasetError, match=message) as caught:
        gf.import_dataset(put(tmp_path, "bolt/metadata.yaml", text).parent, tmp_path / "out")
    assert "metadata.yaml" in str(caught.value)


OGB = {"raw/edge.csv": "0,1\n", "raw/num-node-list.csv": "2\n", "raw/num-edge-list.csv": "1\n"}
TYPED = {
    "raw/num-node-dict.csv": "a\n2\n",
    "raw/triplet-type-list.csv": "a,r,a\n",
    "raw/relations/a___r___a/edge.csv": "0,1\n",
    "raw/relations/a___r___a/num-edge-list.csv": "1\n",
    "raw/nodetype-has-label.csv": "a\nFalse\n",
}
TU = {"S_A.txt": "1, 2\n", "S_graph_indicator.txt": "1\n1\n"}
USUAL = ["README.txt", "RELEASE_v1.txt", "S_label_readme.txt", "mapping/a.csv", "processed/a.pt"]


def folder_of(tmp_path, files):
    for name, text in files.items():
        put(tmp_path / "set", name, text)
    return tmp_path / "set"


@pytest.mark.parametrize(
    ("files", "extra"),
    [
        (OGB, "raw/year.csv"),
        (OGB, "split/train.csv"),
        (OGB, "split/time/train.npy"),
        (OGB, "split/time/train.pt"),
        (TYPED, "raw/node-feat/b/node-feat.csv"),
        (TYPED, "raw/relations/a___s___a/edge.csv"),
        (TU, "S_node_times.txt"),
    ],
)
def test_files_that_are_passed_over_are_named(tmp_path, caplog, files, extra):
    folder = folder_of(tmp_path, files | dict.fromkeys(USUAL, "1\n"))
    assert gf.import_dataset(folder, tmp_path / "clean").topology.num_edges() == 1
    assert not caplog.messages
    name = put(folder, extra, "1\n").name
    with pytest.warns(gf.GraphfeedWarning, match=f"{name}' is left out") as caught:
        gf.import_dataset(folder, tmp_path / "out")
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (OGB | {"raw/num-node-list.csv": "500000000000\n"}, "500,000,000,000 nodes"),
        (OGB | {"raw/num-edge-list.csv": "500000000000\n"}, "they give 500,000,000,000"),
        (TYPED | {"raw/num-node-dict.csv": "a\n500000000000\n"}, "500,000,000,000 nodes"),
        (TYPED | {"raw/num-node-dict.csv": "../../..\n2\n"}, "leads outside"),
    ],
)
def test_ogbs_counts_and_types_are_not_trusted(tmp_path, files, message):
    with pytest.raises(gf.DatasetError, match=message):
        gf.import_dataset(folder_of(tmp_path, files), tmp_path / "out")


def test_a_link_in_place_of_a_layouts_file_is_pointed_out(tmp_path):
    folder = folder_of(tmp_path, TU)
    (folder / "S_node_labels.txt").symlink_to(put(tmp_path, "cache", "4\n5\n"))
    with pytest.warns(gf.GraphfeedWarning, match="S_node_labels.txt' is a link that leads outside"):
        assert rows(gf.import_dataset(folder, tmp_path / "out").ndata["label"]) == [4, 5]
    assert gf.import_dataset(folder, tmp_path / "asked", allow_outside=True).ndata
