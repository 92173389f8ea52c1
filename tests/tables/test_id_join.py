"""The join by id, against Python's lists."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphfeed as gf
from graphfeed.tables.id_column import ids_from
from graphfeed.tables.id_join import IdIndex, first_repeat, place_rows
from graphfeed.tables.places import Places

KINDS = {
    "dense": (st.integers(-5, 20), lambda ids: np.array(ids, np.int32)),
    "all of int32": (st.sampled_from([-(2**31), 0, 2**31 - 1]), lambda ids: np.array(ids, "i4")),
    "sparse": (st.integers(-(2**63), 2**63 - 1), lambda ids: np.array(ids, np.int64)),
    "uint64": (st.integers(2**63 - 3, 2**63 + 2), lambda ids: pa.array(ids, pa.uint64())),
    "texts": (st.text("ab", max_size=2), lambda ids: pa.chunked_array([ids], pa.string())),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_an_id_is_found_at_its_first_place_in_any_order(kind, data):
    ids, as_column = KINDS[kind]
    known = data.draw(st.lists(ids, max_size=8))
    known += data.draw(st.lists(st.sampled_from(known), max_size=2)) if known else []
    asked = data.draw(st.lists(ids, max_size=4)) + known
    expected = [known.index(each) if each in known else -1 for each in asked]
    assert IdIndex(as_column(known)).find(as_column(asked)).tolist() == expected
    repeats = [(row, known.index(each)) for row, each in enumerate(known) if each in known[:row]]
    assert first_repeat(as_column(known)) == next(iter(repeats), None)


def test_a_number_matches_only_the_text_that_spells_it():
    assert IdIndex(pa.array(["07", "7", "x"])).find(np.array([7, 8])).tolist() == [1, -1]
    assert IdIndex(range(5, 9)).find(pa.array(["07", "7", "x"])).tolist() == [-1, 2, -1]


def test_rows_are_placed_by_id_and_a_bad_one_is_named():
    def placed(*ids):
        column = ids_from(pa.array(ids), Places.counted(len(ids), "t.csv", "row"), None)
        return place_rows(IdIndex(np.array([30, 10, 20])), column, "user").tolist()

    assert placed(20, 30) == [1, -1, 0]
    with pytest.raises(gf.DatasetError, match=r"'t\.csv', row 2: no user has the id 40"):
        placed(20, 40)
    with pytest.raises(gf.DatasetError, match=r"row 3: the id 20 is also in 't\.csv', row 1"):
        placed(20, 10, 20)
