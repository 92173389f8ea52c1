"""`graphfeed sample` takes a training table, and goes by a database's times."""

import pyarrow as pa
import pytest
from imports import command, imported, put

import graphfeed as gf

CHURN = "user_id,day,left,size\n2,2024-01-20,yes,L\n2,2024-03-01,no,S\n1,2023-01-01,no,S\n"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The orders have a feature `time`, which is not their time."""
    days = ["2024-01-01", "2024-01-20", "2024-02-01"]
    orders = {"id": [1, 2, 3], "user_id": [2, 2, 2], "day": days, "time": ["09:00:00"] * 3}
    tables = {"users": pa.table({"id": [1, 2]}), "orders": pa.table(orders)}
    folder = tmp_path_factory.mktemp("shop")
    gf.import_tables(tables, folder / "data", times={"orders": "day"})
    put(folder, "churn.csv", CHURN)
    put(folder, "orders.txt", "3\n1\n")
    return folder


def run(folder, out, flags):
    more = "--sampler", "hop", "--no-shuffle", "--out", out / "store"
    return command("sample", folder / "data", *more, *flags.replace("@", f"{folder}/").split())


def orders_of(batch):
    orders = batch.nodes["orders"].data
    return sorted(zip(orders["batch"].tolist(), orders[gf.NID].tolist(), strict=True))


@pytest.mark.parametrize(
    "flags",
    [
        "--seeds @churn.csv --time-column day --label-column left",
        "--seeds users=@churn.csv --time day --id-column user_id --label-column size --classes S,L",
        "--seeds @churn.csv --type users --time time --time-column DAY --label-column left",
    ],
)
def test_a_training_table_gives_its_times_and_labels(shop, tmp_path, flags):
    assert run(shop, tmp_path, flags)[::2] == (0, "")
    batch = gf.SampleStore(tmp_path / "store")[0]
    assert batch.attrs["seed_label"]["users"].tolist() == [1, 0, 0]
    assert orders_of(batch) == [(0, 0), (1, 0), (1, 1), (1, 2)]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--seeds @churn.csv --time day --since 2024-01-20 --before 2024-03", [(0, 0)]),
        ("--type orders --time time --since 2024-01-20 --before 2024-02-01", [(0, 0), (0, 1)]),
        ("--seeds orders=@orders.txt --time time", [(0, 0), (0, 1), (0, 2), (1, 0)]),
        (
            "--type user_id --time time --sampler link-hop --negatives 0 --before 2024-01-02",
            [(0, 0)],
        ),
    ],
)
def test_seeds_are_taken_from_a_span_and_may_have_their_rows_times(shop, tmp_path, flags, expected):
    done = run(shop, tmp_path, flags)
    assert done.status == 0, done.err
    assert orders_of(gf.SampleStore(tmp_path / "store")[0]) == expected


def test_dates_that_are_left_unused_get_a_warning(shop, tmp_path):
    said = run(shop, tmp_path, "--seeds @churn.csv").err
    assert "seems to have times in 'day'" in said
    assert "--label-column names one of" in said


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--type users --time time", "no times, so its seeds need their own"),
        ("--seeds @churn.csv --time time", "--seeds and --time-column"),
        ("--type orders --time day", "pass --time time"),
        ("--type orders --before 2024", "need --time"),
        ("--type orders --time time --before soon", "--before must be a number, a date"),
        ("--type orders --label-column left", "--label-column has no effect without --seeds"),
        ("--seeds @churn.csv --time day --label-column size", "list them all in --classes"),
        ("--seeds @churn.csv --time day --sampler link", "--id-column which two columns"),
        ("--seeds @churn.csv --time day --before 2000", "the seeds fill no batch"),
    ],
)
def test_flags_that_do_not_fit_are_refused(shop, tmp_path, flags, message):
    done = run(shop, tmp_path, flags)
    assert (done.status, message in done.err) == (1, True), done.err


@pytest.mark.parametrize(
    ("flags", "ids"),
    [("--since 2024-09-01", [1]), ("--seeds @p.csv --id-column b,a --time-column on", [0])],
)
def test_an_edge_lists_pairs_take_the_same_flags(tmp_path, flags, ids):
    imported(tmp_path, "src,dst,ts\n1,0,2024-01-01\n2,0,2024-09-01\n")
    put(tmp_path, "p.csv", "a,b,on\n0,2,2024-06-01\n")
    (tmp_path / "out").rename(tmp_path / "data")
    done = run(tmp_path, tmp_path, f"--sampler link --time ts --negatives 0 {flags}")
    assert done.status == 0, done.err
    _, pairs, blocks = gf.SampleStore(tmp_path / "store")[0]
    assert (pairs.edata[gf.EID].tolist(), pairs.ndata[gf.NID].tolist()) == (ids, [2, 0])
    assert blocks[-1].edata[gf.EID].tolist() == [0]
