"""Edge splits keep all the edges between two nodes together."""

import numpy as np
import pytest
from imports import imported, pairs, put

import graphfeed as gf

LINKS = np.random.default_rng(0).permutation(np.transpose(np.triu_indices(60, 1)))[:500]
SHARES = {"edges:train": 0.8, "edges:valid": 0.1, "edges:test": 0.1}
BUYS = ("user", "buys", "item")


def text(rows):
    return "src,dst\n" + "".join(f"{src},{dst}\n" for src, dst in rows)


def links_by_split(data, rows):
    return {name: set(map(frozenset, rows[ids].tolist())) for name, ids in data.splits.items()}


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("again", [LINKS[:, ::-1], LINKS[:250, ::-1], LINKS[:99], LINKS[:0]])
def test_drawn_splits_share_no_link_and_keep_their_sizes(tmp_path, undirected, again):
    rows = np.random.default_rng(1).permutation(np.concatenate([LINKS, again]))
    data = imported(tmp_path, text(rows), undirected=undirected, splits=SHARES)
    assert sum(map(len, links_by_split(data, rows).values())) == len(LINKS)
    assert sorted(np.concatenate(list(data.splits.values()))) == list(range(len(rows)))
    assert abs(len(data.splits["train"]) - 0.8 * len(rows)) <= 1
    assert abs(len(data.splits["test"]) - 0.1 * len(rows)) <= 1


def test_a_repeated_link_is_as_likely_as_any_to_be_held_out(tmp_path):
    rows = np.concatenate([LINKS, *[LINKS[:250]] * 5])
    data = imported(tmp_path, text(rows), splits={"edges:train": 0.5, "edges:test": 0.5})
    assert 100 < np.count_nonzero(data.splits["test"] < 250) < 150


def test_a_share_leaves_out_the_reverses_of_a_given_split(tmp_path, caplog):
    rows = np.concatenate([LINKS, LINKS[:, ::-1]])
    data = imported(tmp_path, text(rows), splits={"edges:test": [0, 1], "edges:train": 1.0})
    assert sorted({*range(1000)} - {*data.splits["train"].tolist()}) == [0, 1, 500, 501]
    assert "2 edges are left out of 'train'" in caplog.text


@pytest.mark.parametrize("reverse", [("item", "rev_buys", "user"), ("item", "sold_to", "user")])
def test_a_relation_and_its_reverse_are_split_alike(tmp_path, reverse):
    turned = np.random.default_rng(1).permutation(LINKS[:, ::-1])
    files = {
        BUYS: put(tmp_path, "a.csv", text(LINKS)),
        reverse: put(tmp_path, "b.csv", text(turned)),
    }
    splits = {"train": dict.fromkeys(files, 0.7), "test": dict.fromkeys(files, 0.2)}
    data = gf.import_dataset(files, tmp_path / "data", splits=splits)
    for name, count in {"train": 350, "test": 100}.items():
        one, other = (np.array(pairs(data, t))[data.splits[name][t]] for t in files)
        assert sorted(one.tolist()) == sorted(other[:, ::-1].tolist())
        assert len(one) == count


@pytest.mark.parametrize(
    ("rows", "undirected"), [("1,0,test\n2,1,train\n", False), ("1,0,test\n", True)]
)
def test_given_splits_that_part_a_link_are_reported(tmp_path, rows, undirected):
    edges = f"src,dst,part\n0,1,train\n1,2,train\n{rows}"
    with pytest.warns(gf.GraphfeedWarning, match="1 links have edges in more than one"):
        imported(tmp_path, edges, split_column="part", undirected=undirected)


def test_an_answer_in_a_directed_graph_may_be_held_out(tmp_path):
    data = imported(tmp_path, "src,dst,part\n0,1,train\n1,2,train\n1,0,test\n", split_column="part")
    assert data.topology_of("train").edge_ids().tolist() == [0, 1]


@pytest.mark.parametrize("add_reverse", [False, True])
def test_a_subset_that_parts_the_directions_of_a_link_is_reported(add_reverse):
    graph = gf.Topology.from_edges(
        np.concatenate([LINKS, LINKS[:, ::-1]]).T, add_reverse=add_reverse
    )
    with pytest.warns(gf.GraphfeedWarning, match="leaks held-out links"):
        graph.edge_subset(range(800))
    whole_links = graph.edge_subset(np.arange(1000) % 500 < 400)
    assert whole_links.num_edges() == 800 * (1 + add_reverse)


def test_a_subset_finds_a_reverse_relation_by_its_edges():
    sold = ("item", "sold_to", "user")
    graph = gf.Topology.from_edges({BUYS: LINKS.T, sold: LINKS[::-1, ::-1].T})
    with pytest.warns(gf.GraphfeedWarning, match="names only one of"):
        graph.edge_subset({BUYS: range(400)})
    with pytest.warns(gf.GraphfeedWarning, match="leaks held-out links"):
        graph.edge_subset({BUYS: range(400), sold: range(400)})
    assert graph.edge_subset({BUYS: range(400), sold: range(100, 500)}).num_edges() == 800


def test_a_few_repeats_and_gaps_do_not_hide_that_links_run_both_ways(tmp_path):
    rows = np.concatenate([LINKS, LINKS[3:, ::-1], LINKS[:2]])
    train = np.random.default_rng(0).random(len(rows)) < 0.8
    with pytest.warns(gf.GraphfeedWarning, match="links have edges in more than one"):
        imported(tmp_path, text(rows), splits={"edges:train": train, "edges:test": ~train})
    with pytest.warns(gf.GraphfeedWarning, match="leaks held-out links"):
        gf.Topology.from_edges(rows.T).edge_subset(train)
    sold = ("item", "sold_to", "user")
    files = {BUYS: put(tmp_path, "a", text(LINKS)), sold: put(tmp_path, "b", text(rows[500:-2]))}
    splits = {"train": dict.fromkeys(files, 0.8), "test": dict.fromkeys(files, 0.2)}
    data = gf.import_dataset(files, tmp_path / "two", splits=splits)
    held = {tuple(pair) for pair in LINKS[data.splits["test"][BUYS]]}
    assert held.isdisjoint(map(tuple, LINKS[3:][data.splits["train"][sold]]))


def test_keeping_one_direction_of_every_link_is_no_leak():
    graph = gf.Topology.from_edges(np.concatenate([LINKS, LINKS[:, ::-1]]).T)
    assert graph.edge_subset(range(500)).num_edges() == 500


def test_a_mask_of_integers_is_pointed_out():
    with pytest.warns(gf.GraphfeedWarning, match="look like a mask"):
        gf.Topology.from_edges(LINKS.T).edge_subset(np.arange(500) % 2)
