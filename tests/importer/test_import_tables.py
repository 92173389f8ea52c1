import contextlib
import json
import sqlite3
import uuid
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from databases import KEYS, LINKS, ODD, TIMES, frames, quoted, saved, scripted
from imports import command, files_in

import graphfeed as gf
from graphfeed.importer.databases import table_values

FORMS = ["csv", "dump", "parquet", "frames", "arrow", "sqlite", "duckdb"]
ENGINES = ["sqlite", "duckdb"]


@pytest.fixture
def load(tmp_path):
    return lambda tables, **options: gf.import_tables(
        tables, tmp_path / "out", overwrite=True, **options
    )


def pairs(data, etype):
    """By original ids."""
    ends = zip(etype[::2], data.topology.edges(etype), strict=True)
    return sorted(zip(*(data.ids(t).decode(end).tolist() for t, end in ends), strict=True))


def column(data, table, name):
    storages = data.ndata[name]
    storage = storages[table] if isinstance(storages, dict) else storages
    return storage.fetch(np.arange(len(storage))).numpy()


def table(**columns):
    return pa.table(columns)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_very_same_files(tmp_path, form):
    options = {"keys": KEYS, "links": LINKS, "times": TIMES}
    gf.import_tables(frames(), tmp_path / "expected", **options)
    gf.import_tables(saved(form, frames(), tmp_path / "db"), tmp_path / "found", **options)
    manifests = [
        json.loads((tmp_path / n / "dataset.json").read_text()) for n in ("found", "expected")
    ]
    assert manifests[0] == manifests[1]


def test_nodes_edges_times_and_values_are_those_of_the_database(tmp_path, load):
    tables = frames()
    path = saved("sqlite", tables, tmp_path / "db")
    data = load(path, keys=KEYS, links=LINKS, times=TIMES)
    with contextlib.closing(sqlite3.connect(path)) as db:
        for text, target in LINKS.items():
            name, link = text.split(".")
            own = f"a.{KEYS[name]}" if KEYS[name] else "a.rowid - 1"
            joined = f"{name} a JOIN {target} b ON a.{link} = b.{KEYS[target]}"
            expected = sorted(db.execute(f"SELECT {own}, b.{KEYS[target]} FROM {joined}"))
            assert pairs(data, (name, link, target)) == expected
            assert pairs(data, (target, f"rev_{link}", name)) == sorted(e[::-1] for e in expected)
    assert data.topology.counts == {name: len(frame) for name, frame in tables.items()}
    people, orders = tables["People"].sort_values("ID"), tables["Orders"].set_index("OrderId")
    np.testing.assert_array_equal(column(data, "People", "Age"), people.Age.astype(float))
    assert column(data, "People", "MEMBER").tolist() == people.member.tolist()
    towns = np.array([*data.classes["town"]["People"], ""])[column(data, "People", "town")]
    assert towns.tolist() == people.town.fillna("").tolist()
    seconds = orders.Placed.astype("M8[ms]").astype(int) / 1000
    assert data.topology.ndata["time"].keys() == {"Orders", "Lines"}
    assert data.topology.ndata["time"]["Orders"].tolist() == seconds.sort_index().tolist()
    assert (
        data.topology.ndata["time"]["Lines"].tolist() == seconds[tables["Lines"].OrderId].tolist()
    )


def test_a_seed_sees_only_earlier_rows_and_untimed_tables_give_no_warning(load):
    tables = frames()
    data, orders = load(tables, keys=KEYS, links=LINKS, times=TIMES), tables["Orders"]
    buyer, now = int(orders.buyer.mode()[0]), np.datetime64("2021-09-01")
    seeds = gf.Seeds(nodes=data.ids("People").encode([buyer]), type="People", time=[now])
    [tree] = gf.sample(data.topology, seeds, gf.HopSampler([-1], time="time"), batch_size=1)
    own = orders[(orders.buyer == buyer) | (orders.seller == buyer)]
    seen = data.ids("Orders").decode(tree.nodes["Orders"].data[gf.NID])
    assert 0 < len(seen) < len(own)
    assert sorted(seen) == sorted(own[own.Placed < now].OrderId)


@pytest.mark.parametrize("form", ENGINES)
def test_declared_keys_and_links_are_read_and_names_never_run(tmp_path, load, caplog, form):
    odd = quoted(ODD)
    script = f"""
        CREATE TABLE Shops (mail TEXT UNIQUE, "the ""id" INT PRIMARY KEY);
        CREATE TABLE {odd} (b TEXT, a INT, shop INT REFERENCES shops, PRIMARY KEY (a, b));
        CREATE TABLE Visits (
            n INT, x INT, y TEXT, Mail TEXT REFERENCES Shops (mail), PRIMARY KEY (y, n),
            FOREIGN KEY (x, y) REFERENCES {odd} (a, b)
        );
        CREATE VIEW Seen AS SELECT * FROM Shops;
        INSERT INTO Shops VALUES ('m', 8), (NULL, 3), (NULL, 4), ('k', 5);
        INSERT INTO {odd} VALUES ('p|q', 1, 8), ('p', 1, NULL);
        INSERT INTO Visits VALUES (1, 1, 'p|q', 'k'), (1, NULL, 'z', 'm'), (1, 1, 'p', NULL);
    """
    path = scripted(
        form, tmp_path / "it's #1?.db" if form == "sqlite" else tmp_path / "it's", script
    )
    before = path.read_bytes()
    data = load(path)
    assert data.topology.counts == {"Shops": 4, "Visits": 3, ODD: 2}
    assert pairs(data, (ODD, "shop", "Shops")) == [("1|p\\|q", 8)]
    assert pairs(data, ("Visits", "x+y", ODD)) == [("p\\|q|1", "1|p\\|q"), ("p|1", "1|p")]
    assert pairs(data, ("Visits", "Mail", "Shops")) == [("p\\|q|1", 5), ("z|1", 8)]
    assert "'Seen'" in caplog.text
    assert "taken for" not in caplog.text
    assert path.read_bytes() == before
    assert {each.name for each in tmp_path.iterdir()} == {path.name, "out"}


def test_sqlite_may_keep_anything_in_any_column(tmp_path, load, caplog):
    script = """
        CREATE TABLE t (id INTEGER PRIMARY KEY, mixed, price NUMERIC, picture, twice AS (2 * id));
        CREATE VIRTUAL TABLE words USING fts5(body);
        INSERT INTO t VALUES (1, 5, 3, x'00'), (2, 'five', 4, NULL), (3, 2.5, 5, x'ff');
    """
    data = load(scripted("sqlite", tmp_path / "db", script))
    assert data.topology.counts == {"t": 3}
    assert list(data.ndata) == ["mixed", "price", "twice"]
    assert [data.classes["mixed"][at] for at in column(data, "t", "mixed")] == ["5", "five", "2.5"]
    assert column(data, "t", "price").dtype == np.float64
    assert "'picture' of the table 't' is left out" in caplog.text


def test_a_relbench_folder(tmp_path, load):
    tables = {name: frames()[name] for name in ("People", "Orders")}
    folder = saved("parquet", tables, tmp_path / "db").parent
    (folder / "manifest.yaml").write_text(
        "name: shop\ntables:\n  People: {pkey: ID, time_col: null, fkeys: {}}\n"
        "  Orders: {pkey: null, time_col: Placed, fkeys: {buyer: People}}\n"
    )
    assert load(folder).metadata()["tables"] == [
        {"name": "Orders", "key": [], "links": [["buyer", "People"]], "time": "Placed"},
        {"name": "People", "key": ["ID"], "links": [], "time": None},
    ]
    (folder / "manifest.yaml").write_text("tables: {../People: {}}")
    with pytest.raises(gf.DatasetError, match="no name for a file"):
        load(folder)


def test_every_guess_is_reported(load, caplog):
    tables = {
        "users": table(id=[1, 2], name=["x", "y"]),
        "Categories": table(CategoryID=[7, 8], parent_id=[None, 7]),
        "towns": table(name=["Oslo"]),
        "tags": table(weight=[1, 1], tag_id=[4, 3]),
        "profiles": table(user_id=[2, 1], id=[5, 5]),
        "likes": table(UserId=[1, 1], category_id=[8, 7]),
    }
    made = {
        each["name"]: (each["key"], each["links"]) for each in load(tables).metadata()["tables"]
    }
    assert made == {
        "users": (["id"], []),
        "Categories": (["CategoryID"], []),
        "towns": (["name"], []),
        "tags": (["tag_id"], []),
        "profiles": (["user_id"], [["user_id", "users"]]),
        "likes": ([], [["UserId", "users"], ["category_id", "Categories"]]),
    }
    for words in [
        "'users': 'id' is taken for its key",
        "'likes' is numbered by row",
        "'likes': 'UserId' is taken for a link to 'users'",
        "'name' is not taken for a link",
        "'parent_id' may hold ids",
    ]:
        assert words in caplog.text
    links = {"categories.PARENT_ID": "categories", "likes.UserId": None}
    graph = load(tables, links=links).topology
    assert {t[1] for t in graph.added_reverses.values()} == {"parent_id", "user_id", "category_id"}
    assert not load(tables, links={}).topology.canonical_etypes


USERS = pd.DataFrame({"id": [1, 2, 3]})
FAULTS = [
    ({"id": [7, 8, 7], "user_id": [1, 1, 1]}, {}, "the key 'id' is 7, as in (row 1|line 2)"),
    ({"id": ["a", "b", "a"], "n": [1, 1, 1]}, {"keys": {"posts": "id"}}, "the key 'id' is 'a'"),
    ({"id": [7, 8, None], "user_id": [1, 1, 1]}, {}, "the key 'id' is null"),
    ({"id": [7, 8, 9], "user_id": [1, None, 44]}, {}, "'user_id' links to 44, which no row"),
    ({"id": [7, 8, 9], "user_id": ["1", "2", "x"]}, {}, "'user_id' links to 'x', which no row"),
    ({"id": [7, 8, 9], "at": [1.5, 2, None]}, {"times": {"posts": "at"}}, "the time 'at' is null"),
    (
        {"id": [7, 8, 9], "at": pd.to_datetime(["2020-01-01", "2020-01-02", None])},
        {"times": {"posts": "at"}},
        "the time 'at' is null",
    ),
    (
        {"id": [7, 8, 9], "user_id": [1, 2, None]},
        {"times": {"posts": "user_id.id"}},
        "the link 'user_id' is null, so there is no time",
    ),
]


@pytest.mark.parametrize("form", ["csv", "parquet", "frames", "sqlite"])
@pytest.mark.parametrize(("posts", "options", "message"), FAULTS)
def test_a_fault_is_named_by_table_row_and_value(tmp_path, load, form, posts, options, message):
    load({"users": USERS})
    before = files_in(tmp_path / "out")
    source = saved(form, {"users": USERS, "posts": pd.DataFrame(posts)}, tmp_path / "db")
    place = "line 4" if form == "csv" else "row 3"
    with pytest.raises(gf.DatasetError, match=f"the table 'posts'.*, {place}: {message}"):
        load(source, **options)
    assert files_in(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": {"nobody": "id"}}, "keys= names the table 'nobody'"),
        ({"keys": {"users": "uid"}}, "the table 'users' has no column 'uid'"),
        ({"keys": {"posts": "score"}}, "'score' of the table 'posts' cannot be a key"),
        ({"links": {"score": "users"}}, "links= takes TABLE.COLUMN"),
        ({"keys": {"users": None}, "links": {"posts.user_id": "users"}}, "which has no key"),
        ({"times": {"posts": "author.joined"}}, "starts with none of its links"),
        ({"times": {"posts": "word"}}, "the time 'word' is 'a', and no date or number"),
        ({"times": {"posts": "score", "users": "joined"}}, "'users' are dates, but those of"),
        ({"times": {"posts": "day"}}, "leaves the order of day and month open"),
        ({"drop_columns": "nothing"}, "no table has such a column"),
        ({"drop_tables": "nobody"}, "none of the tables"),
    ],
)
def test_a_schema_that_does_not_fit_is_refused(load, options, message):
    posts = table(id=[1], user_id=[1], score=[0.5], word=["a"], day=["01/02/2020"])
    with pytest.raises(gf.DatasetError, match=message):
        load({"users": table(id=[1], joined=["2020-01-01"]), "posts": posts}, **options)


def test_an_untimed_table_that_links_to_a_timed_one_is_warned_of(load):
    with pytest.warns(gf.GraphfeedWarning, match="'Lines' has no time.*'OrderId.Placed'"):
        load(frames(), keys=KEYS, links=LINKS, times={"Orders": "Placed"})


def test_a_time_may_come_through_several_links(load):
    tables = {
        "a": table(id=[2, 1], at=[20, 10]),
        "b": table(id=[5, 6], a_id=[1, 2]),
        "c": table(id=[9, 8], b_id=[5, 6]),
    }
    times = load(tables, times={"a": "at", "b": "a_id.at", "c": "B_ID.a_id.AT"}).topology.ndata
    assert {name: each.tolist() for name, each in times["time"].items()} == {
        "a": [10, 20],
        "b": [10, 20],
        "c": [20, 10],
    }


def test_keys_may_be_dates_bytes_or_numbers_of_any_size(load):
    days = pd.to_datetime(["2020-01-02", "2020-01-01"])
    tables = {
        "days": pd.DataFrame({"n": [1, 2]}, days.rename("day")),
        "keys": table(id=[b"\x01\xff", b"\x00"]),
        "huge": table(id=["99999999999999999999", "5"]),
        "facts": table(n=[0], day=["2020-01-02"], key_id=[b"\x00"], huge_id=[5.0]),
    }
    data = load(tables, keys={"facts": None})
    assert pairs(data, ("facts", "day", "days")) == [(0, "2020-01-02")]
    assert pairs(data, ("facts", "key_id", "keys")) == [(0, "00")]
    assert pairs(data, ("facts", "huge_id", "huge")) == [(0, 5)]
    rounded = {"a": table(id=[2**60, 2**60 + 1]), "b": table(id=[1], a_id=[float(2**60 + 1)])}
    with pytest.raises(gf.DatasetError, match="may have been rounded"):
        load(rounded)


def test_columns_can_be_dropped_and_prose_is_left_out(load, caplog, monkeypatch):
    monkeypatch.setattr(table_values, "MOST_CLASSES", 3)
    own = {"zip": [1, 1, 2, 2, 3], "body": [f"post {n}" for n in range(5)], "leak": [0] * 5}
    tables = {"a": table(id=range(5), vector=[[0.5, 1]] * 5, **own), "b": table(id=[1]), "c": None}
    data = load(tables, drop_columns="a.leak", text_columns=["ZIP"], drop_tables="C")
    assert list(data.ndata) == ["vector", "zip"]
    assert data.classes["zip"]["a"] == ["1", "2", "3"]
    assert column(data, "a", "vector").tolist() == [[0.5, 1]] * 5
    assert "'body' of the table 'a' is left out" in caplog.text


def test_a_folder_as_people_keep_it(tmp_path, load, caplog):
    folder = tmp_path / "db"
    (folder / "posts/year=2020").mkdir(parents=True)
    (folder / "README.txt").write_text("Our data")
    (folder / "Users.CSV").write_text("Our users\n\nid;height;town\n1;1,5;Oslo\n2;1,75\n3;2;Rome\n")
    for number in (1, 2):
        posts = pd.DataFrame({"id": [number], "user_id": [3 - number]})
        posts.to_parquet(folder / f"posts/year=2020/part-{number}.parquet")
    data = gf.import_tables(folder, folder / "out")
    assert pairs(data, ("posts", "user_id", "Users")) == [(1, 2), (2, 1)]
    assert column(data, "Users", "height").tolist() == [1.5, 1.75, 2]
    assert column(data, "Users", "town").tolist() == [0, -1, 1]
    assert column(data, "posts", "year").tolist() == [2020, 2020]
    assert "line 5: this row has fewer fields" in caplog.text
    assert load(folder).topology.counts == data.topology.counts
    (folder / "bare.csv").write_text("1,2\n3,4\n5,6\n")
    with pytest.raises(gf.DatasetError, match="seems to have no header"):
        load(folder)
    with pytest.raises(gf.DatasetError, match="neither a SQLite nor a DuckDB file"):
        load(folder / "bare.csv")


def test_the_command_prints_the_schema(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved("csv", {name: frames()[name] for name in ("People", "Orders")}, tmp_path / "db")
    flags = "--link Orders.buyer=People --time Orders=Placed --key Orders= --drop-columns never"
    ran = command("import-tables", "db", "--out", "data", *flags.split())
    assert ran.status == 0, ran.err
    assert ran.out.splitlines()[:2] == [
        "Orders     90 rows, no key, time Placed",
        "  link     buyer to People, 90 edges",
    ]
    assert "'ID' is taken for its key" in ran.err
    again = ["--out", "data", "--numbered-like", "data", "--overwrite", *flags.split()]
    frames()["People"][::-1].to_csv("db/People.csv", index=False)
    with open("db/People.csv", "a") as people:
        people.write("-99,,\n")
    assert command("import-tables", "db", *again).status == 0
    assert gf.open_dataset("data").ids("People").encode([-20, -99]).tolist() == [0, 40]
    ran = command("import-tables", "p=db/People.csv", "--out", "other", "--link", "p.Age=p")
    assert (ran.status, "which no row of the table 'p' has" in ran.err) == (1, True)


@pytest.mark.parametrize("rowid", ["", "WITHOUT ROWID"])
def test_an_index_of_sqlite_does_not_reorder_one_column_against_another(tmp_path, load, rowid):
    script = f"""
        CREATE TABLE a (id INT PRIMARY KEY, x INT, z INT) {rowid};
        CREATE INDEX i ON a (x);
        INSERT INTO a VALUES (3, 2, 300), (1, 3, 100), (2, 1, 200);
    """
    data = load(scripted("sqlite", tmp_path / "db", script))
    assert (column(data, "a", "x").tolist(), column(data, "a", "z").tolist()) == (
        [3, 1, 2],
        [100, 200, 300],
    )


@pytest.mark.parametrize("form", ["csv", "frames"])
def test_a_part_of_a_link_is_a_number_only_if_the_key_has_numbers_there(tmp_path, load, form):
    tables = {
        "kinds": pd.DataFrame({"n": [1, 1, 1], "v": ["1", "1.0", "2.1"]}),
        "uses": pd.DataFrame({"n": [1, None], "v": ["1.0", "1.0"]}),
    }
    schema = {"keys": {"kinds": ["n", "v"], "uses": None}, "links": {"uses.n+v": "kinds"}}
    data = load(saved(form, tables, tmp_path / "db"), **schema)
    assert pairs(data, ("uses", "n+v", "kinds")) == [(0, "1|1.0")]


def test_a_typed_text_is_taken_at_its_word(load):
    assert load({"a": table(id=["1.0", "2.0"])}).ids().decode([0]).tolist() == ["1.0"]
    with pytest.raises(gf.DatasetError, match="links to 'NA'"):
        load({"a": table(id=["DE"]), "b": table(id=[1], a_id=["NA"])})


def test_uuids_periods_and_moments_among_days_are_read_as_their_texts(load):
    id_, days = uuid.UUID(int=0xA << 124), [date(1970, 1, 2), datetime(1970, 1, 2, 6)]
    frame = pd.DataFrame({"id": [id_, uuid.UUID(int=1)], "at": days})
    frame["day"] = pd.period_range("1970-01-03", periods=2)
    data = load({"a": frame}, times={"a": "at"})
    assert data.ids().decode(1) == str(id_)
    assert column(data, "a", "at").tolist() == [30 * 3600, 24 * 3600]
    assert column(data, "a", "day").tolist() == [72 * 3600, 48 * 3600]


def test_a_named_key_wins_and_a_dropped_column_is_no_link(load):
    tables = {"users": table(name=["a"], user_id=[7]), "orders": table(user_id=[7], order_id=[1])}
    assert pairs(load(tables), ("orders", "user_id", "users")) == [(1, 7)]
    assert not load(tables, drop_columns="orders.user_id").topology.canonical_etypes
    assert load({"a": table(at=[5, 6])}, times={"a": "AT"}).metadata()["tables"][0]["key"] == []


def test_a_time_borrowed_through_the_wrong_link_is_reported(load, caplog):
    tables = {
        "items": table(id=[1], at=[2]),
        "orders": table(id=[1], at=[9]),
        "lines": table(id=[1], item_id=[1], order_id=[1]),
    }
    times = {"items": "at", "orders": "at"}
    with pytest.warns(gf.GraphfeedWarning, match="'item_id.at' or 'order_id.at', whichever comes"):
        load(tables, times=times)
    load(tables, times=times | {"lines": "order_id.at"})
    assert "too early" not in caplog.text
    load(tables, times=times | {"lines": "item_id.at"})
    assert "earlier than that of the row that 'order_id' links to" in caplog.text
