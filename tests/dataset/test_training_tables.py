"""`Dataset.seeds`."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from imports import imported, put

import graphfeed as gf

DAYS = np.array(["2024-03-01", "2024-01-15", "2024-02-01"], "M8[D]")
CHURN = "user_id,day,left\n30,2024-03-01,1\n10,2024-01-15,0\n30,2024-02-01,0\n"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    tables = {
        "users": {"id": [30, 10, 20], "plan": ["pro", "free", "2"]},
        "Items": {"sku": ["b", "007", "7"]},
        "stock": {"shop": [1, 1, 2], "shelf": ["x|y", "x", "x"]},
        "orders": {
            "id": [1, 2, 3],
            "user_id": [10, 30, 30],
            "sku": ["b", "7", "007"],
            "day": ["2024-01-01", "2024-01-20", "2024-02-01"],
        },
    }
    folder, keys = tmp_path_factory.mktemp("shop"), {"stock": ["shop", "shelf"]}
    tables = {name: pa.table(columns) for name, columns in tables.items()}
    return gf.import_tables(tables, folder / "out", keys=keys, times={"orders": "day"})


def churn_as(form, folder):
    table = pa.table({"user_id": [30, 10, 30], "day": DAYS, "left": [True, False, False]})
    if form == "parquet":
        pq.write_table(table, folder / "churn.parquet")
        return folder / "churn.parquet"
    if form == "pandas":
        pytest.importorskip("pandas")
        frame = table.to_pandas(date_as_object=False).astype({"user_id": float})
        return frame.set_index("user_id")
    return table if form == "arrow" else put(folder, "churn.csv", form)


@pytest.mark.parametrize(
    "form",
    [
        CHURN,
        "Churn\n\nUSER_ID;Day;Left\r\n30;01.03.2024;Yes\r\n10;15.01.2024;no\r\n30;01.02.2024;no",
        ",id,left,user_id,day\n0,1,True,30.0,1 March 2024\n1,2,False,10.0,15 Jan 2024\n"
        "2,3,False,30.0,2024-02-01 01:00+01:00\n",
        "parquet",
        "arrow",
        "pandas",
    ],
)
def test_every_form_of_a_table_gives_the_same_seeds(shop, tmp_path, form):
    seeds = shop.seeds(churn_as(form, tmp_path), time="day", label="left")
    assert (seeds.type, seeds.nodes.tolist(), seeds.label.tolist()) == (
        "users",
        [2, 0, 2],
        [1, 0, 0],
    )
    assert (seeds.time.dtype, seeds.label.dtype) == ("M8[s]", "int64")
    assert (seeds.time == DAYS).all()


def test_each_row_of_an_id_sees_its_own_past(shop, tmp_path):
    seeds = shop.seeds(put(tmp_path, "churn.csv", CHURN), type="USERS", time="day", label="left")
    batch = gf.sample(shop.topology, seeds, gf.HopSampler([-1], time="time"), batch_size=3)[0]
    orders = batch.nodes["orders"].data
    seen = zip(orders["batch"].tolist(), shop.ids("orders").decode(orders[gf.NID]), strict=True)
    assert sorted(seen) == [(0, 2), (0, 3), (1, 1), (2, 2)]


def test_a_fraction_of_a_second_is_never_rounded_up(shop):
    stamps = pa.array([1_710_000_000_123_456_999], pa.timestamp("ns", "Asia/Tokyo"))
    seeds = shop.seeds(pa.table({"user_id": [10], "at": stamps}), time="at")
    assert seeds.time.tolist() == [datetime.datetime(2024, 3, 9, 16, 0, 0, 123456)]


@pytest.mark.parametrize(
    ("text", "options", "type_", "ids"),
    [
        ("sku\n7\n007\nb\n", {}, "Items", ["7", "007", "b"]),
        ("sku\n7\n", {}, "Items", ["7"]),
        ("id,note\n20,x\n", {"type": "users"}, "users", [20]),
        ("who\n20\n", {"type": "users"}, "users", [20]),
        ("sku,user_id\nb,20\n", {"id_column": "user_id"}, "users", [20]),
        ("shelf,shop\nx,2\nx|y,1\n", {}, "stock", ["2|x", r"1|x\|y"]),
        ("a,b\nx,2.0\n", {"type": "stock", "id_column": ("b", "a")}, "stock", ["2|x"]),
    ],
)
def test_the_type_and_the_ids_are_found_by_name(shop, tmp_path, text, options, type_, ids):
    seeds = shop.seeds(put(tmp_path, "t.csv", text), **options)
    assert (seeds.type, shop.ids(type_).decode(seeds.nodes).tolist()) == (type_, ids)
    assert (seeds.time, seeds.label) == (None, None)


@pytest.mark.parametrize(
    "options",
    [{"type": "user_id"}, {"id_column": ("order_id", "user_id")}, {"type": ("orders", "users")}],
)
def test_an_edge_type_takes_a_pair_of_columns(shop, options):
    seeds = shop.seeds(pa.table({"user_id": [20, 10], "order_id": [3, 3]}), **options)
    assert (seeds.type, seeds.pairs.tolist()) == (("orders", "user_id", "users"), [[2, 2], [1, 0]])


def test_pairs_of_an_imported_edge_list_are_sampled_with_their_times_and_labels(tmp_path):
    data = imported(tmp_path, "src,dst,t\nann,bob,3\ncy,bob,8\n")
    table = pa.table({"to": ["bob"], "from": ["cy"], "t": [5], "a": [0.5], "b": [2]})
    seeds = data.seeds(table, id_column=("from", "to"), time="t", label=["a", "b"])
    sampler = gf.LinkSampler(gf.NeighborSampler([-1], time="t"), 0, None)
    _, pairs, [block] = gf.sample(data.topology, seeds, sampler, batch_size=1)[0]
    assert (seeds.pairs.tolist(), block.edata[gf.EID].tolist()) == ([[2], [1]], [0])
    assert pairs.edata["edge_label"].tolist() == [[0.5, 2]]


def test_classes_have_the_same_numbers_in_every_table(shop, tmp_path):
    def labels(text, **options):
        path = put(tmp_path, "t.csv", text)
        return shop.seeds(path, label=text.split()[0].split(",")[1], **options).label.tolist()

    assert shop.classes["plan"]["users"] == ["2", "free", "pro"]
    assert labels("user_id,plan\n10,pro\n20,free\n") == [2, 1]
    assert labels("user_id,plan\n10,2\n") == [0]
    assert labels("user_id,size\n10,S\n20,L\n", classes=["S", "M", "L"]) == [0, 2]
    assert labels("user_id,size\n10,5\n", classes=[9, 5]) == [1]
    assert labels("user_id,ok\n10,yes\n") == [1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("11,2024-03-01,1\n12,2024-03-01,1", "line 3: 'user_id' is 11, an id that no node .* of 2"),
        ("ten,2024-03-01,1", "line 3: 'user_id' is 'ten', an id that no node of type 'users'"),
        (",2024-03-01,1", "line 3: the id 'user_id' is null"),
        ("NULL,2024-03-01,1", "line 3: the id 'user_id' is null"),
        ("10,\\N,1", "line 3: the time 'day' is null"),
        ("10,2024-02-30,1", "line 3: '2024-02-30' in the column 'day' is not a time that exists"),
        ("10,2024-03-01,", "line 3: the label 'left' is null"),
        ("10,2024-03-01,NaN", "line 3: the label 'left' is null"),
        ("10,2024-03-01,maybe", "line 3: 'maybe' in the column 'left' .* classes="),
    ],
)
def test_a_bad_cell_is_named_with_its_row(shop, tmp_path, rows, message):
    path = put(tmp_path, "t.csv", f"user_id,day,left\n10,2024-03-01,0\n{rows}\n")
    with pytest.raises(gf.DatasetError, match=f"t.csv', {message}"):
        shop.seeds(path, time="day", label="left")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("user_id,size\n10,S\n", {"label": "size"}, "list them all in classes=. Here are 'S'"),
        ("user_id,plan\n10,pro\n10,top\n", {"label": "plan"}, "line 3: .* 'top', which is none"),
        ("user_id,plan\n10,pro\n10,\n", {"label": "plan"}, "line 3: the label 'plan' is null"),
        ("user_id,d\n10,2024-01-01\n", {"label": "d"}, "the label 'd' is a date"),
        ("user_id,d\n10,01/02/2024\n", {"time": "d"}, "date_order='dmy'"),
        ("user_id\n10\n", {"time": "day"}, "no column 'day'; it has 'user_id'"),
        ("user_id,sku\n10,b\n", {}, "type= what the seeds are: one of 'Items', 'users'"),
        ("id\n10\n", {}, "say with type="),
        ("a,b\n10,20\n", {"type": "users"}, "say with id_column="),
        ("b\n007\n", {"type": "Items"}, "no header, since 'b' is an id"),
        ("a,b\n10,20\n", {"type": "users", "id_column": ["a", "b"]}, "have the key 'id', but"),
        ("a,b\n1,10\n", {"type": "user_id", "id_column": "a"}, "are edges, so id_column="),
        ("a\n10\n", {"type": "people"}, "there is no type 'people'"),
    ],
)
def test_what_is_unclear_is_refused(shop, tmp_path, text, options, message):
    with pytest.raises(gf.DatasetError, match=message):
        shop.seeds(put(tmp_path, "t.csv", text), **options)


@pytest.mark.parametrize("cells", [{"asked": DAYS[:1]}, {"asked": ["1 May 2024"]}, {"ts": [5]}])
def test_times_that_are_left_unused_get_a_warning(shop, cells):
    with pytest.warns(gf.GraphfeedWarning, match=f"times in '{next(iter(cells))}'.* the future"):
        assert shop.seeds(pa.table({"user_id": [10], **cells})).time is None


@pytest.mark.parametrize("number", [45352, 20240301, 1_709_251_200_000])
def test_numbers_that_are_hardly_seconds_get_a_warning_beside_dates(shop, number):
    seconds = shop.seeds(pa.table({"user_id": [10], "day": [1_709_251_200]}), time="day").time
    assert seconds.tolist() == [1_709_251_200]
    with pytest.warns(gf.GraphfeedWarning, match=f"the number {number}, which is taken for sec"):
        shop.seeds(pa.table({"user_id": [10], "day": [number]}), time="day")


def test_a_seed_that_is_older_than_its_own_row_gets_a_warning(shop):
    table = pa.table({"order_id": [3, 2, 3], "day": DAYS})
    with pytest.warns(gf.GraphfeedWarning, match="row 2: the time 'day' is earlier [^.]*future$"):
        shop.seeds(table, time="day")


def test_a_table_without_rows_gives_no_seeds(shop, tmp_path):
    seeds = shop.seeds(put(tmp_path, "t.csv", "user_id,day,left\n"), time="day", label="left")
    assert [len(part.nodes) for part in seeds.split("2024-01-01")] == [0, 0]
