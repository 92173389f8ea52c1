"""`import_tables(numbered_like=)`, above all for tables without a key."""

import numpy as np
import pandas as pd
import pytest
from imports import files_in, put, rows

import graphfeed as gf

USERS = {"id": [1, 2, 3]}


def imported(out, like=None, *, times=None, keys=None, **tables):
    frames = {name: pd.DataFrame(table) for name, table in tables.items()}
    given = {"times": times, "keys": keys}
    return gf.import_tables(frames, out, numbered_like=like, overwrite=True, **given)


def sampled(data):
    seeds = {t: np.arange(n) for t, n in data.topology.counts.items() if n}
    return gf.sample(data.topology, seeds, gf.NeighborSampler([-1]), batch_size=1000)


def accepts(data, features):
    try:
        gf.GraphDataLoader(sampled(data)).attach_ndata("f", features)
    except gf.FeatureError as error:
        return "numbered otherwise" not in str(error)
    return True


def tags(*cells):
    """A table without a key or a time."""
    return {"user_id": [user for user, _ in cells], "x": [x for _, x in cells]}


def chain(folder, *tables):
    """The values of the last one's nodes, and each row's node."""
    data = None
    for table in tables:
        data = imported(folder, data, keys={"tags": None}, users=USERS, tags=table)
    return rows(data.ndata["x"]["tags"]), data.ids("tags").encode(range(len(table["x"]))).tolist()


def generated(rng):
    """All the rows that ever exist. A rating's `x` tells it from any other."""
    users = pd.DataFrame(
        {"id": [f"u{n}" for n in range(12)], "team": rng.choice(list("abcde"), 12)}
    )
    items = pd.DataFrame({"id": rng.permutation(50)[:8], "day": rng.integers(5, size=8)})
    ratings = pd.DataFrame(
        {
            "user_id": rng.choice([*users.id[:4], None], 80),
            "item_id": rng.choice(items.id[:4], 80),
            "day": rng.permutation(80) + 5,
            "x": np.arange(1, 81),
        }
    )
    return users, items, ratings


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_chain_of_imports_keeps_every_number_and_replays_every_store(tmp_path, seed):
    rng, data, stores, teams = np.random.default_rng(seed), None, [], []
    everything, numbers = generated(rng), {"users": {}, "items": {}, "ratings": {}}
    for turn in range(4):
        users, items, ratings = (each.sample(frac=0.7, random_state=rng) for each in everything)
        users, items = (each.assign(x=rng.integers(1, 99, len(each))) for each in (users, items))
        linked = ratings.user_id.isin(users.id) | ratings.user_id.isna()
        ratings = ratings[linked & ratings.item_id.isin(items.id)]
        tables = {"users": users, "items": items, "ratings": ratings}
        times = {"items": "day", "ratings": "day"}
        like = data and tmp_path / "out"
        data = imported(tmp_path / "out", like, times=times, keys={"ratings": None}, **tables)
        expected = {}
        for name, table in tables.items():
            keyless = name == "ratings"
            ids, known = (table.x if keyless else table.id).tolist(), numbers[name]
            for each in ids if keyless else sorted(ids):
                known.setdefault(each, len(known))
            found = data.ids(name).encode(range(len(ids)) if keyless else ids).tolist()
            assert found == [known[each] for each in ids]
            expected[name] = np.zeros(len(data.ids(name)), int)
            expected[name][found] = table.x
        teams += sorted(set(users.team) - set(teams))
        assert data.classes["team"]["users"] == teams
        codes = data.ndata["team"]["users"].fetch(data.ids("users").encode(users.id.tolist()))
        assert [teams[code] for code in codes] == users.team.tolist()
        src, dst = data.topology.edges("item_id")
        assert data.ids("items").decode(dst).tolist() == [
            ratings.item_id.iloc[row] for row in data.ids("ratings").decode(src)
        ]
        assert len(src) == len(ratings)
        gf.write_samples(tmp_path / f"store{turn}", sampled(data))
        stores.append(gf.SampleStore(tmp_path / f"store{turn}"))
        for store in stores:
            loader = gf.GraphDataLoader(store)
            loader.attach_ndata("x", data.ndata["x"])
            ((inputs, _, blocks),) = loader
            for name, nodes in inputs.items():
                assert blocks[0].srcnodes[name].data["x"].tolist() == expected[name][nodes].tolist()


@pytest.mark.parametrize(
    ("later", "values", "nodes"),
    [
        ([tags((2, 30), (1, 20), (1, 10))], [10, 20, 30], [2, 1, 0]),
        ([tags((1, 20), (2, 30))], [0, 20, 30], [1, 2]),
        ([tags((1, 40), (1, 20), (1, 10), (2, 30))], [10, 20, 30, 40], [3, 1, 0, 2]),
        ([tags((2, 31), (1, 21), (1, 10))], [10, 21, 31], [2, 1, 0]),
        ([tags((1, 11), (1, 21), (2, 31))], [11, 21, 31], [0, 1, 2]),
        ([tags((1, 21), (2, 30))], [0, 0, 30, 21], [3, 2]),
        ([tags((3, 30))], [0, 0, 0, 30], [3]),
        ([tags((2, 30)), tags((3, 50)), tags((1, 20), (2, 31))], [0, 20, 31, 0], [1, 2]),
        ([tags(), tags((2, 30), (1, 10))], [10, 0, 30], [2, 0]),
    ],
    ids=[
        "reordered",
        "one of two with the same link removed",
        "one with the same link added",
        "edited and reordered",
        "all edited",
        "unknown which was edited and which removed",
        "linked elsewhere",
        "back later",
        "back after an empty table",
    ],
)
def test_rows_without_a_key_are_known_by_what_they_hold(tmp_path, later, values, nodes):
    assert chain(tmp_path, tags((1, 10), (1, 20), (2, 30)), *later) == (values, nodes)


def test_equal_rows_are_matched_in_their_order(tmp_path):
    twice, thrice = tags((1, 5), (1, 5)), tags((1, 5), (1, 5), (1, 5))
    assert chain(tmp_path, twice, tags((1, 5)), thrice) == ([5, 5, 5], [0, 1, 2])


def test_rows_without_links_or_a_time_are_never_matched_by_position(tmp_path):
    assert chain(tmp_path, {"x": [1, 2]}, {"x": [3, 1]}) == ([1, 0, 3], [2, 0])


def test_rows_are_matched_through_a_link_to_another_table_without_a_key(tmp_path):
    def again(like, codes, targets):
        frames = {"b": pd.DataFrame({"code": codes}), "a": pd.DataFrame({"to": targets, "x": 1})}
        given = {"keys": {"a": None, "b": None}, "links": {"a.to": "b.code"}, "overwrite": True}
        return gf.import_tables(frames, tmp_path, numbered_like=like, **given)

    data = again(again(None, [7, 8, 9], [7, 9]), [9, 7], [9, 7])
    assert (data.ids("a").encode([0, 1]).tolist(), data.ids("b").encode([0, 1]).tolist()) == (
        [1, 0],
        [2, 0],
    )


def test_samples_refuse_rows_without_a_key_that_may_be_others(tmp_path):
    def again(name, like, *cells):
        return imported(tmp_path / name, like, users=USERS, tags=tags((3, 1), (3, 2), *cells))

    old, reordered = again("old", None, (1, 10), (2, 20)), again("plain", None, (2, 20), (1, 10))
    assert not accepts(old, reordered.ndata["x"])
    kept = again("kept", old, (2, 20), (1, 10))
    assert accepts(old, kept.ndata["x"])
    assert accepts(kept, old.ndata["x"])
    one, other = (again(f"{n}", old, (1, 10), (2, 20), (3, n)) for n in (5, 6))
    assert not accepts(one, other.ndata["x"])
    assert not accepts(one, old.ndata["x"])
    again("same", kept, (2, 20), (1, 10))
    assert files_in(tmp_path / "same") == files_in(tmp_path / "kept")


@pytest.mark.parametrize("days", [[1, 2, 3], pd.to_datetime([1.5, 2, 3], unit="D")])
def test_a_row_that_has_gone_is_never_a_negative(tmp_path, days):
    items, data = pd.DataFrame({"id": [5, 6, 7], "day": days}), None
    for some in (items, items.iloc[1:]):
        orders = {"id": [1], "item_id": [7], "day": days[2:]}
        times = {"items": "day", "orders": "day"}
        data = imported(tmp_path, data, times=times, items=some, orders=orders)
    assert rows(data.ndata["day"]["items"])[0] == 0
    seeds = gf.Seeds(pairs={"item_id": ([0], [2])}, time={"item_id": [3 * 86400]})
    sampler = gf.LinkSampler(gf.HopSampler([1], time="time"), negatives=50)
    (batch,) = gf.sample(data.topology, seeds, sampler, batch_size=1, format="pyg")
    assert set(batch["items"].n_id.tolist()) == {1, 2}


def test_a_table_keeps_its_key_or_its_lack_of_one(tmp_path):
    old = imported(tmp_path / "old", users=USERS, tags=tags((1, 10), (1, 20)))
    data = imported(tmp_path / "new", old, users=USERS, tags=tags((2, 30), (1, 20)))
    assert [each["key"] for each in data.metadata()["tables"]] == [[], ["id"]]
    assert rows(data.ndata["x"]["tags"]) == [0, 20, 30]
    with pytest.raises(gf.DatasetError, match=r"'tags' has no key .* cannot match its rows by 'x'"):
        imported(tmp_path / "new", old, keys={"tags": "x"}, users=USERS, tags=tags((1, 10)))
    users = {"age": [9, 8], "id": [3, 0]}
    data = imported(tmp_path / "new", old, users=users)
    assert data.ids("users").encode([3, 0]).tolist() == [2, 3]
    with pytest.raises(gf.DatasetError, match=r"has the key 'id' .* its rows by 'age'"):
        imported(tmp_path / "new", old, keys={"users": "age"}, users=users)
    renamed = imported(tmp_path / "new", old, users={"user_id": [3, 0]})
    assert renamed.ids("users").encode([3, 0]).tolist() == [2, 3]


def test_a_key_that_was_unique_by_chance_can_be_given_up(tmp_path):
    old = imported(tmp_path / "old", users=USERS, tags=tags((2, 20), (1, 10)))
    more = {"users": USERS, "tags": tags((2, 21), (2, 20), (1, 10))}
    with pytest.raises(gf.DatasetError, match="the key 'user_id' is 2, as in"):
        imported(tmp_path / "new", old, **more)
    data = imported(tmp_path / "new", old, keys={"tags": None}, **more)
    assert rows(data.ndata["x"]["tags"]) == [10, 20, 21]


def test_a_table_without_a_key_that_vanishes_never_lends_its_numbers(tmp_path):
    old = imported(tmp_path / "old", users=USERS, tags=tags((1, 10), (1, 20)))
    less = imported(tmp_path / "less", old, users=USERS)
    data = imported(tmp_path / "new", less, users=USERS, tags=tags((2, 30)))
    assert rows(data.ndata["x"]["tags"]) == [0, 0, 30]
    assert accepts(old, data.ndata["x"])


def test_columns_keep_their_kind_or_say_so(tmp_path, caplog):
    def again(like, text):
        put(tmp_path / "db", "users.csv", "id,zip,age,note\n" + text)
        given = {"numbered_like": like, "overwrite": True}
        return gf.import_tables(tmp_path / "db", tmp_path / "out", **given)

    data = again(again(None, "1,N1,30,\n2,010,40,\n"), "2,010,41,\n3,007,50,\n")
    assert (data.classes["zip"], rows(data.ndata["zip"])) == (["010", "N1", "007"], [-1, 0, 2])
    data = again(data, "2,,41,new\n")
    assert (data.classes["zip"], rows(data.ndata["zip"])) == (["010", "N1", "007"], [-1] * 3)
    assert data.classes["note"] == ["new"]
    assert "holds numbers" not in caplog.text
    assert again(data, "2,,41,\n3,,old,\n").classes["age"] == ["41", "old"]
    assert "'age' of type 'users' holds numbers in the earlier dataset" in caplog.text


def test_codes_outgrow_the_type_that_todays_classes_need(tmp_path):
    old = imported(tmp_path / "a", users={"id": range(200), "c": [f"c{n}" for n in range(200)]})
    data = imported(tmp_path / "b", old, users={"id": [0], "c": ["new"]})
    assert rows(data.ndata["c"]) == [200] + [-1] * 199


def test_one_importer_extends_the_other_where_there_are_ids(tmp_path):
    edges = {"tags:of:users": put(tmp_path, "edges.csv", "1,3\n1,9\n")}
    listed = gf.import_dataset(edges, tmp_path / "listed")
    keyed = imported(tmp_path / "keyed", listed, users=USERS)
    assert keyed.ids("users").encode([3, 9, 1, 2]).tolist() == [0, 1, 2, 3]
    keyless = {"users": USERS, "tags": tags((1, 10), (1, 20))}
    with pytest.raises(gf.DatasetError, match="'tags' has no key"):
        imported(tmp_path / "out", listed, **keyless)
    with pytest.raises(gf.DatasetError, match="'tags' is a table without a key"):
        gf.import_dataset(
            edges, tmp_path / "out", numbered_like=imported(tmp_path / "db", **keyless)
        )
