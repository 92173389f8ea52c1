"""Times that cannot be compared, and relations that have none."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from imports import command, imported, put

import graphfeed as gf

BUYS, VIEWS = ("user", "buys", "item"), ("user", "views", "item")
NOW = 1_700_000_007
DATED = "src,dst,ts\n1,0,2024-01-01 00:00\n2,0,2024-06-01 12:00:00.123\n3,0,2024-12-01 00:00\n"


def seen(graph, time, etype=None, **options):
    seeds = gf.Seeds(nodes=[0] * len(time), type=etype and etype[2], time=time)
    sampler = gf.NeighborSampler([-1], time="ts", **options)
    *_, [block] = gf.sample(graph, seeds, sampler, batch_size=100)[0]
    return sorted((block.edges[etype].data if etype else block.edata)[gf.EID].tolist())


def star(times):
    return gf.Topology.from_edges(range(len(times)), [0] * len(times), edata={"ts": times})


def shop(add_reverse=False, **times):
    edges = {BUYS: ([0, 1], [0, 0]), VIEWS: ([0, 1], [0, 0])}
    return gf.Topology.from_edges(edges, edata={"ts": times}, add_reverse=add_reverse)


@pytest.mark.parametrize(
    ("edges", "seeds"),
    [
        ([NOW - 60, NOW + 60], [NOW * 1000]),
        ([NOW - 60.0, NOW + 60.0], [NOW * 10**9]),
        ([0, NOW * 1000], [NOW]),
        ([19_000, 19_700], [NOW]),
        ([20_230_101, 20_240_101], [NOW]),
        ([2019, 2024], [20_230_101]),
        ([0.25, 0.75], [NOW]),
        ([NOW, NOW * 1000], [NOW + 5]),
        ([NOW - 60, NOW + 60], [NOW, NOW * 1000]),
    ],
)
def test_times_in_two_units_are_noticed(edges, seeds):
    with pytest.warns(gf.GraphfeedWarning, match="'ts' seem to be in different units") as caught:
        seen(star(edges), seeds)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    ("edges", "seeds", "count"),
    [
        ([NOW - 60, NOW + 60], [np.inf], 2),
        ([NOW - 60, NOW + 60], [2**63 - 1], 2),
        ([NOW - 60, NOW + 60], [np.finfo(np.float32).max], 2),
        ([NOW - 60, NOW + 60], [0], 0),
        ([-1, 0, 1, NOW], [NOW], 3),
        ([3, 7], [10**9], 2),
        ([3, 7], [5000], 2),
        (np.arange(300_000), [5], 5),
        ([-NOW, 86_400, NOW], [NOW], 2),
    ],
)
def test_marks_for_always_and_never_and_early_seeds_are_not_another_unit(edges, seeds, count):
    assert len(seen(star(edges), seeds)) == count


def test_relations_in_two_units_are_named():
    graph = shop(buys=[NOW * 1000] * 2, views=[NOW - 60.0, NOW + 60.0])
    sampler = gf.LinkSampler(gf.NeighborSampler([-1], time="ts"))
    with pytest.warns(gf.GraphfeedWarning, match=r"views.* end near 2e\+09, .*buys.* 2e\+12"):
        gf.sample(graph, gf.Seeds(edges=[0], type=BUYS), sampler, batch_size=1)


NOON = "2024-06-01 12:00:00.123"


@pytest.mark.parametrize(
    "noon",
    [
        np.array([NOON], "M8[ms]"),
        np.array([NOON], "M8[ns]"),
        np.array(["2024-06-01"], "M8[D]"),
        [datetime.datetime.fromisoformat(NOON)],
        [datetime.date(2024, 6, 1)],
        pd.Series(pd.to_datetime([NOON], utc=True)).dt.tz_convert("Asia/Tokyo"),
    ],
)
def test_dates_in_any_unit_bound_edges_that_were_imported_from_dates(tmp_path, noon):
    assert seen(imported(tmp_path, DATED).topology, noon) == [0]
    assert seen(star(np.array(["2024-01-01", NOON], "M8[us]")), noon) == [0]


def test_the_unit_outlives_a_subset_a_pickle_and_saving(tmp_path):
    graph = imported(tmp_path, DATED, undirected=True).topology
    graph.save(tmp_path / "saved")
    again, part = gf.Topology.open(tmp_path / "saved"), graph.edge_subset([0, 1, 2])
    assert again.fingerprint == graph.fingerprint
    for each in (again, part, pickle.loads(pickle.dumps(part))):
        assert seen(each, np.array(["2024-06-01 12:00:00.124"], "M8[ms]")) == [0, 1]


def test_dates_are_refused_where_the_edges_unit_is_unknown(tmp_path):
    with pytest.raises(gf.GraphError, match="Give both as dates, or both as numbers"):
        seen(imported(tmp_path, f"src,dst,ts\n1,0,{NOW}\n").topology, np.array([NOON], "M8[s]"))


def test_a_relation_without_times_is_named():
    with pytest.warns(gf.GraphfeedWarning, match=r"\('user', 'views', 'item'\) have no 'ts'"):
        assert seen(shop(buys=[1, 9]), [5], VIEWS) == [0, 1]


@pytest.mark.parametrize("untimed", ["views", VIEWS, [VIEWS], {"rev_views"}])
def test_untimed_says_that_a_relation_and_its_reverse_are_meant_to_have_none(untimed):
    assert seen(shop(True, buys=[1, 9]), [5], VIEWS, untimed=untimed) == [0, 1]


def test_untimed_never_lifts_a_bound_and_is_checked():
    graph = shop(buys=[1, 9])
    assert seen(graph, [5], BUYS, untimed=["buys", "views"]) == [0]
    with pytest.raises(gf.GraphError, match="no edge type 'veiws'"):
        seen(graph, [5], BUYS, untimed="veiws")
    with pytest.raises(ValueError, match="without time="):
        gf.HopSampler([1], untimed="views")


def test_a_relation_that_is_never_drawn_needs_no_times():
    sampler = gf.HopSampler({"buys": [5], "views": [0]}, time="ts")
    seeds = gf.Seeds(nodes=[0], type="item", time=[5])
    assert gf.sample(shop(buys=[1, 9]), seeds, sampler, batch_size=1)[0].num_edges() == 1


def test_the_command_names_an_untimed_relation_until_it_is_listed(tmp_path):
    files = {BUYS: put(tmp_path, "b.csv", "src,dst,ts\n0,0,4\n")}
    gf.import_dataset(files | {VIEWS: put(tmp_path, "v.csv", "src,dst\n0,0\n")}, tmp_path / "data")
    flags = ["sample", tmp_path / "data", "--sampler", "link", "--type", "buys", "--time", "ts"]
    assert "--untimed" in command(*flags, "--out", tmp_path / "one").err
    done = command(*flags, "--untimed", "views", "--out", tmp_path / "two")
    assert (done.status, done.err) == (0, "")


def test_a_filled_column_is_no_time_whatever_its_name(tmp_path):
    graph = imported(tmp_path, "src,dst,block\n1,0,100\n2,0,\n", fill=0).topology
    seeds, sampler = gf.Seeds(nodes=[0], time=[50]), gf.HopSampler([-1], time="block")
    with pytest.warns(gf.GraphfeedWarning, match="had no 'block' and got the import's fill"):
        gf.sample(graph, seeds, sampler, batch_size=1)
