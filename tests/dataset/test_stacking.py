"""`Dataset.stack`."""

import datetime
import pickle

import numpy as np
import pyarrow as pa
import pytest
from imports import imported, rows
from support import need

import graphfeed as gf
from graphfeed.dataset import stacking

CUT = "2024-02-01"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    tables = {
        "users": {"id": [1, 2], "Age": [20, 40], "born": ["2004-01-01", "1984-01-01"]},
        "tags": {"id": [1, 2, 3], "word": ["a", "b", "c"], "age": ["old", "new", "new"]},
        "orders": {
            "id": [4, 3, 2, 1],
            "user_id": [1, 1, 2, None],
            "day": [CUT, "2024-01-03", "2024-01-02", "2024-01-01"],
            "price": [70, None, 30, 10],
            "tax": [1.1, 0.1, 0.1, 0.1],
            "tip": [5.0, None, None, None],
            "remark": pa.nulls(4, pa.string()),
            "size": [[np.inf, 0.0], [2.0, 0.0], [3.0, 1.0], [1.0, -1.0]],
        },
    }
    tables = {name: pa.table(columns) for name, columns in tables.items()}
    return gf.import_tables(tables, tmp_path_factory.mktemp("shop") / "a", times={"orders": "day"})


def test_only_quantities_are_stacked_and_nulls_are_zero(shop):
    x = shop.stack()
    assert {t: each.columns for t, each in x.items()} == {
        "orders": ("price", "tax", "tip", "size[0]", "size[1]"),
        "tags": (),
        "users": ("Age",),
    }
    expected = [[10, 0.1, 0, 1, -1], [30, 0.1, 0, 3, 1], [0, 0.1, 0, 2, 0], [70, 1.1, 5, 0, 0]]
    assert rows(x["orders"]) == np.array(expected, np.float32).tolist()
    assert (rows(x["users"]), rows(x["tags"])) == ([[20], [40]], [[0], [0], [0]])


@pytest.mark.parametrize("before", [CUT, datetime.date(2024, 2, 1), 1706745600])
def test_statistics_come_from_earlier_rows_alone(shop, before, monkeypatch, caplog):
    monkeypatch.setattr(stacking, "_PIECE_VALUES", 2)
    x, z = shop.stack(standardize=True, before=before), 1.5**0.5
    expected = [[-1, 0, 0, -z, -z], [1, 0, 0, z, z], [0, 0, 0, 0, 0], [5, 1, 0, 0, 0]]
    np.testing.assert_allclose(rows(x["orders"]), expected, rtol=1e-6)
    assert rows(x["users"]) == [[-1], [1]]
    assert "earlier than before= has a value in 'tip', so all get 0" in caplog.text


def test_standardising_over_the_future_gets_a_warning(shop):
    with pytest.warns(gf.GraphfeedWarning, match="without before="):
        assert abs(np.sum(rows(shop.stack("price", standardize=True)["orders"]))) < 1e-6
    with pytest.warns(gf.GraphfeedWarning, match="is the number 2024, which is taken for seconds"):
        shop.stack(standardize=True, before=2024)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (["tip", "age", "PRICE"], {"orders": ("tip", "price"), "tags": (), "users": ("Age",)}),
        ("orders.tax", {"orders": ("tax",), "tags": (), "users": ()}),
        ({"Orders": ["tax", "tip"], "tags": []}, {"orders": ("tax", "tip"), "tags": ()}),
    ],
)
def test_columns_are_chosen_by_name(shop, columns, expected):
    assert {t: each.columns for t, each in shop.stack(columns).items()} == expected


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("word", "'word' of type 'tags' holds classes"),
        ("born", "holds times"),
        ("user_id", "no feature 'user_id'"),
        ({"users": ["price"]}, "of type 'users' have no feature 'price'"),
    ],
)
def test_what_is_no_quantity_is_refused(shop, columns, message):
    with pytest.raises(gf.DatasetError, match=message):
        shop.stack(columns)


def test_times_that_are_numbers_are_left_out_and_take_no_date(tmp_path):
    orders = pa.table({"id": [1, 2, 3], "step": [3, 4, 9], "price": [10, 30, 70]})
    data = gf.import_tables({"orders": orders}, tmp_path / "a", times={"orders": "step"})
    assert rows(data.stack(standardize=True, before=9)) == [[-1], [1], [5]]
    with pytest.raises(ValueError, match="are numbers, so before= cannot be the date"):
        data.stack(standardize=True, before=CUT)


def test_the_loader_joins_the_rows_and_refuses_another_numbering(shop, tmp_path):
    x = pickle.loads(pickle.dumps(shop.stack()))
    seeds = {"users": [1], "tags": [2]}
    loader = gf.GraphDataLoader(gf.sample(shop.topology, seeds, gf.HopSampler([-1]), batch_size=2))
    loader.attach_ndata("x", x)
    [batch] = loader
    found = {t: each[:, 0].tolist() for t, each in batch.ndata["x"].items()}
    assert found == {"orders": [30], "tags": [0], "users": [40]}
    with pytest.raises(gf.FeatureError, match="numbered otherwise"):
        loader.attach_ndata("x", {"users": x["tags"]})


@pytest.mark.slow
def test_an_imported_graph_is_stacked_and_propagated_rows_stay_known(tmp_path, caplog):
    edges, nodes = (
        "src,dst,t\n0,1,5\n",
        "id,a,label,kind,seen\n0,1,0,p,2024-01-01\n1,3,1,q,2024-01-02\n",
    )
    data = imported(tmp_path, edges, nodes)
    assert rows(data.stack(standardize=True)) == [[-1, -1], [1, 1]]
    assert "include 'label'. If that is what you predict" in caplog.text
    hops = gf.propagate(data.topology, data.stack("a"), tmp_path / "hops")
    data = imported(tmp_path, edges, nodes, features={"hops": hops})
    seeds, sampler = gf.Seeds(nodes=[1], time=[3]), gf.HopSampler([1], time="t")
    loader = gf.GraphDataLoader(gf.sample(data.topology, seeds, sampler, batch_size=1))
    loader.attach_ndata("x", data.stack("a"))
    with pytest.raises(gf.FeatureError, match="show them the future"):
        loader.attach_ndata("x", data.stack())


def test_a_node_that_has_gone_counts_for_nothing_and_is_no_seed(tmp_path):
    def version(name, ids, **options):
        days = ["1970-01-02"] * len(ids)
        tables = {"users": {"id": ids, "age": ids}, "visits": {"id": ids, "day": days}}
        tables = {table: pa.table(columns) for table, columns in tables.items()}
        return gf.import_tables(tables, tmp_path / name, times={"visits": "day"}, **options)

    data = version("b", [30, 10], numbered_like=version("a", [20, 30]))
    assert rows(data.stack(standardize=True, before=CUT)["users"]) == [[0], [1], [-1]]
    assert data.seeds(pa.table({"user_id": [10, 30]})).nodes.tolist() == [2, 1]
    with pytest.raises(gf.DatasetError, match=r"row 2: 'user_id' is 20, .* has any longer"):
        data.seeds(pa.table({"user_id": [10, 20]}))
    need("pyg")
    assert data.to_pyg()["visits"].time.tolist() == [2**63 - 1024, 86400, 86400]
