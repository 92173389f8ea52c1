import decimal
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from imports import imported
from support import assert_same, ring

import graphfeed as gf
from graphfeed.io import spool
from graphfeed.tables import arrow_files

TABLE = np.arange(120, dtype=np.float32).reshape(40, 3)
ORDER = np.random.default_rng(0).permutation(40)


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(arrow_files, "BATCH_ROWS", 3)


def rows(storage, ids=range(40)):
    return storage.fetch(torch.tensor(list(ids), dtype=torch.int64), "cpu").numpy()


def written(folder, **columns):
    pq.write_table(pa.table(columns), folder / "t.parquet", row_group_size=7)
    return folder / "t.parquet"


def write_stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, 5)


WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "spark": lambda frame, path: pq.write_table(
        pa.Table.from_pandas(frame).replace_schema_metadata(), path, flavor="spark"
    ),
    "feather": lambda frame, path: frame.to_feather(path),
    "stream": lambda frame, path: write_stream(pa.Table.from_pandas(frame), path),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("wide", [False, True])
def test_parts_with_shuffled_rows_are_joined_by_id(tmp_path, monkeypatch, writer, wide):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 100 if wide else 10**6)
    for number, ids in enumerate(np.split(ORDER, [11, 30])):
        values = dict(zip("cab", TABLE[ids].T, strict=True)) if wide else {"x": list(TABLE[ids])}
        WRITERS[writer](
            pd.DataFrame({**values, "who": ids}), tmp_path / f"part-{9 - number}-{'xyz'[number]}"
        )
    (tmp_path / "_SUCCESS").touch()
    storage = gf.open_features(tmp_path, id_column="who")
    assert storage.shape == (40, 3)
    assert_same(rows(storage), TABLE)
    assert_same(rows(pickle.loads(pickle.dumps(storage))), TABLE)
    with pytest.raises(gf.FeatureError, match="order of their rows is unknown"):
        gf.open_features(tmp_path)


def test_without_ids_rows_count_through_numbered_parts(tmp_path):
    for number, part in enumerate(np.split(TABLE, range(0, 40, 3))):
        pq.write_table(
            pa.table({"x": pa.array(list(part), pa.list_(pa.float32()))}),
            tmp_path / f"part.{number}.parquet",
        )
    assert_same(rows(gf.open_features(tmp_path)), TABLE)


@pytest.mark.parametrize("index", [ORDER, pd.RangeIndex(39, -1, -1)])
def test_a_data_frames_index_is_never_ignored(tmp_path, index):
    pd.DataFrame(TABLE[index], pd.Index(index, name="who"), list("abc")).to_parquet(tmp_path / "t")
    assert_same(rows(gf.open_features(tmp_path / "t", id_column="who")), TABLE)
    with pytest.raises(gf.FeatureError, match="id_column='who'"):
        gf.open_features(tmp_path / "t")


def test_row_order_is_not_trusted_against_signs_that_it_has_changed(tmp_path):
    frame = pd.DataFrame({"x": TABLE[:, 0], "year": ORDER % 2})
    frame[["x"]][::-1].to_parquet(tmp_path / "reversed")
    with pytest.raises(gf.FeatureError, match="id_column='__index_level_0__'"):
        gf.open_features(tmp_path / "reversed")
    assert_same(
        rows(gf.open_features(tmp_path / "reversed", id_column="__index_level_0__")), TABLE[:, 0]
    )
    frame.to_parquet(tmp_path / "split", partition_cols=["year"], index=False)
    with pytest.raises(gf.FeatureError, match="partitioned by value"):
        gf.open_features(tmp_path / "split")
    assert gf.open_features(written(tmp_path, uid=range(40), x=ORDER), columns="x").shape == (40,)
    with pytest.warns(gf.GraphfeedWarning, match="'uid' does not count up"):
        gf.open_features(written(tmp_path, uid=ORDER, x=ORDER), columns="x")


def test_an_id_map_may_be_a_dict_but_must_match_something(tmp_path):
    path = written(tmp_path, id=list("abc"), x=[0, 1, 2])
    for ids in ({"c": 2, "a": 0, "b": 1}, pd.Series(list("abc"), dtype="category")):
        assert rows(gf.open_features(path, id_column="id", ids=ids), range(3)).tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match="in order"):
        gf.open_features(path, id_column="id", ids=set("abc"))
    with pytest.raises(gf.FeatureError, match="such as 'a', is in ids="):
        gf.open_features(path, id_column="id", ids=["A", "B"], fill=0)


def test_columns_give_the_shape_and_the_type(tmp_path):
    path = written(
        tmp_path,
        nodeId=[1, 0],
        name=["a", "b"],
        label=pa.array([7, 8], pa.int8()).dictionary_encode(),
        flag=[True, False],
        price=[decimal.Decimal("1.5"), decimal.Decimal("2.25")],
        grid=[[[1, 2], [3, 4]], [[5, 6], [7, 8]]],
        tensor=pa.FixedShapeTensorArray.from_numpy_ndarray(TABLE[:4].reshape(2, 2, 3)),
    )

    def first(columns):
        return rows(gf.open_features(path, columns=columns, id_column="nodeId"), [0])

    assert_same(first("label"), np.array([8], np.int8))
    assert_same(first(["flag"]), np.array([[False]]))
    assert_same(first("grid"), np.array([[[5, 6], [7, 8]]]))
    assert_same(first("tensor"), TABLE[None, 2:4])
    assert_same(first(["price", "grid", "flag"]), np.array([[2.25, 5, 6, 7, 8, 0]]))
    for options, words in [
        ({}, "seems to have ids in 'nodeId'"),
        ({"id_column": "nodeId"}, "pick the features with columns="),
        ({"columns": "name"}, "'name' .* holds string"),
        ({"columns": "nope"}, "needs one column 'nope'"),
        ({"columns": "flag", "id_column": "nope"}, "needs one column 'nope'"),
        ({"columns": "flag", "id_column": "name"}, "pass ids="),
        ({"columns": "flag", "id_column": "name", "ids": [0, 1]}, "does not fit"),
        ({"columns": "label", "fill": np.nan}, "not a value of the features' type"),
        ({"source_dtype": "int8", "shape": (-1,)}, "not a raw array"),
    ]:
        with pytest.raises(gf.FeatureError, match=words):
            gf.open_features(path, **options)


@given(
    keys=st.lists(st.one_of(st.integers(0, 20), st.integers(0, 2**62)), unique=True, max_size=8),
    asked=st.lists(st.integers(0, 22), max_size=8),
)
def test_gapped_ids_give_their_rows_or_the_fill(tmp_path_factory, keys, asked):
    values = pa.array(range(len(keys)), pa.int32())
    path = written(tmp_path_factory.mktemp("t"), id=pa.array(keys, pa.int64()), x=values)
    expected = [keys.index(key) if key in keys else -7 for key in asked + keys]
    assert rows(gf.open_features(path, id_column="id", fill=-7), asked + keys).tolist() == expected


def test_a_missing_id_is_named_with_its_feature_and_batch(tmp_path):
    storage = gf.open_features(written(tmp_path, id=[4, 0, 1, 3], x=[1.0] * 4), id_column="id")
    loader = gf.GraphDataLoader([ring()])
    loader.attach_ndata("x", storage)
    with pytest.raises(
        gf.MissingRowError, match=r"'x', batch 0: .*t\.parquet' has no row for id 2"
    ):
        list(loader)
    with pytest.raises(gf.MissingRowError, match="id 99"):
        rows(storage, [99])


@pytest.mark.parametrize("names", [["ann", "bob", "cy", "di"], [5, 900, 2**53 + 1, 2**53]])
def test_an_id_map_numbers_the_rows(tmp_path, names):
    path = written(tmp_path, who=[names[3], names[1], names[0]], x=[30, 10, 0])
    storage = gf.open_features(path, id_column="who", ids=names[:3])
    assert (storage.shape, rows(storage, [1, 0]).tolist()) == ((3,), [10, 0])
    with pytest.raises(gf.MissingRowError, match=f"id {names[2]!r}, number 2"):
        rows(storage, [2])
    with pytest.raises(gf.FeatureError, match=f"ids= has the id {names[0]!r} more than once"):
        gf.open_features(path, id_column="who", ids=names + names[:1])


@pytest.mark.parametrize(
    ("keys", "others"),
    [(pa.array([7, 3], pa.int8()), [2**40]), (pa.array([2**63 + 1, 3], pa.uint64()), [5])],
)
def test_a_table_is_joined_to_a_dataset_as_the_import_joins_it(tmp_path, keys, others):
    path = written(tmp_path, id=keys, x=[10, 20])
    edges = "".join(f"{id_},{others[0]}\n" for id_ in keys.to_pylist())
    data = imported(tmp_path, edges, features={"x": path}, fill=-1)
    storage = gf.open_features(path, id_column="id", ids=data.ids(), fill=-1)
    assert rows(storage, data.ids().encode([*keys.to_pylist(), *others])).tolist() == [10, 20, -1]
    assert_same(rows(storage, range(3)), rows(data.ndata["x"], range(3)))


def test_nulls_wait_for_every_column_to_show_its_length(tmp_path):
    path = written(tmp_path, a=[[n, n] for n in range(9)], b=[None] * 8 + [[5, 6, 7]])
    storage = gf.open_features(path, columns=["a", "b"], fill=-1)
    assert rows(storage, [1, 8]).tolist() == [[1, 1, -1, -1, -1], [8, 8, 5, 6, 7]]
    with pytest.raises(gf.FeatureError, match=r"id 0 in .* has a null in the column 'b'"):
        gf.open_features(path, columns=["a", "b"])


GOOD = [[1.0, 2.0]] * 8


@pytest.mark.parametrize(
    ("columns", "words", "filled"),
    [
        ({"x": [*GOOD, None]}, "id 108 .* has a null in the column 'x'", [9, 9]),
        ({"x": [*GOOD, [1.0, None]]}, "id 108 .* has a null", [1, 9]),
        ({"x": [None] * 8 + [[1.0, 2.0]]}, "id 100 .* has a null", [1, 2]),
        ({"a": [1] * 9, "b": [2] * 8 + [None]}, "id 108 .* has a null in the column 'b'", [1, 9]),
        ({"x": [*GOOD, [1.0]]}, "id 108 .* has a list of 1 .* the first has 2", None),
        ({"x": [*GOOD, []]}, "id 108 .* has a list of 0", None),
        ({"x": [[[1], [2]]] * 8 + [[[1], [2, 3]]]}, "id 108 .* has a list of 2", None),
        ({"x": GOOD, "id": [*range(7), 5]}, "has the id 5 more than once", None),
        ({"x": GOOD, "id": [*range(7), None]}, "has a null as its 'id'", None),
        ({"x": GOOD, "id": [*range(7), -3]}, "has the id -3", None),
    ],
)
def test_bad_rows_are_named_and_only_nulls_can_be_filled(tmp_path, columns, words, filled):
    path = written(tmp_path, **{"id": range(100, 109), **columns})
    for options in [{}] if filled else [{}, {"fill": 9}]:
        with pytest.raises(gf.FeatureError, match=words):
            gf.open_features(path, id_column="id", **options)
    if filled:
        assert rows(gf.open_features(path, id_column="id", fill=9), [108]).tolist() == [filled]


def test_damaged_and_unfinished_tables_are_refused(tmp_path):
    path = written(tmp_path, x=range(40))
    (tmp_path / "_temporary").mkdir()
    with pytest.raises(gf.FeatureError, match="still being written"):
        gf.open_features(tmp_path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(gf.FeatureError, match=r"t\.parquet' cannot be read as Parquet"):
        gf.open_features(path)
