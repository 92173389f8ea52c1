"""`Seeds.split`."""

import datetime

import numpy as np
import pytest
import torch

import graphfeed as gf

DATES = np.array(["2010-01-01", "2004-12-31T23:59:59.999999999", "2005-01-01", "2007"], "M8[ns]")
TOKYO = datetime.timezone(datetime.timedelta(hours=9))


def nodes_of(parts):
    return [part.nodes.tolist() for part in parts]


@pytest.mark.parametrize(
    "cut",
    [
        *("2005-01-01", "2005", "2005-01", "1 January 2005", "2005-01-01T09:00+09:00"),
        *(datetime.date(2005, 1, 1), datetime.datetime(2005, 1, 1, 9, tzinfo=TOKYO)),
        *(np.datetime64("2005-01-01"), DATES[2]),
    ],
    ids=repr,
)
def test_a_cut_belongs_to_the_later_part(cut):
    parts = gf.Seeds(nodes=[0, 1, 2, 3], time=DATES).split(cut, "2010-01-01", "9999-12-31")
    assert nodes_of(parts) == [[1], [2, 3], [0], []]


@pytest.mark.parametrize(
    ("times", "cut"),
    [
        ([2**60, 2**60 + 1], 2**60 + 1),
        ([4, 5], 4.5),
        (np.array([4, 5], np.int8), "5"),
        (torch.tensor([2.0**24, 2.0**24 + 2]), 2**24 + 1),
        ([0.1, 0.2], torch.tensor(0.15)),
        ([datetime.date(2005, 1, 1), datetime.date(2005, 1, 2)], "2005-01-01 00:00:01"),
    ],
)
def test_times_are_compared_exactly(times, cut):
    assert nodes_of(gf.Seeds(nodes=[7, 8], time=times).split(cut)) == [[7], [8]]


@pytest.mark.parametrize("form", [tuple, np.array, torch.tensor])
def test_every_field_of_pairs_is_carried(form):
    negatives = np.arange(12).reshape(2, 3, 2)
    fields = {"ids": [7, 8, 9], "indexes": [4, 5, 6], "label": torch.eye(3), "time": [9, 1, 9]}
    seeds = gf.Seeds(pairs=form([[0, 1, 2], [3, 4, 5]]), type="r", negatives=negatives, **fields)
    _, late = seeds.split(5)
    assert (late.type, [end.tolist() for end in late.pairs]) == ("r", [[0, 2], [3, 5]])
    assert late.negatives.tolist() == [[[0, 1], [4, 5]], [[6, 7], [10, 11]]]
    for name, values in fields.items():
        assert getattr(late, name).tolist() == np.asarray(values)[[0, 2]].tolist()


def test_dicts_by_type_and_masks_are_carried():
    nodes = {"a": torch.tensor([False, True, True]), "b": [5]}
    seeds = gf.Seeds(nodes=nodes, time={"b": [1], "a": [9, 2]}, label={"a": [3, 4], "b": [6]})
    found = [
        {t: (part.nodes[t].tolist(), part.label[t].tolist()) for t in part.nodes}
        for part in seeds.split(5)
    ]
    assert found == [{"a": ([2], [4]), "b": ([5], [6])}, {"a": ([1], [3]), "b": ([], [])}]


@pytest.mark.parametrize(
    ("fields", "cuts", "message"),
    [
        ({}, [5], "without times"),
        ({"time": [1, 2]}, ["2005-01-01"], "are numbers, so they cannot be split at '2005-01-01'"),
        ({"time": DATES[:2]}, [2005], "are dates, so they cannot be split at 2005"),
        ({"time": DATES[:2]}, ["01/02/2005"], "must be a number, a date, or a text"),
        ({"time": DATES[:2]}, [np.datetime64("NaT")], "must be a number"),
        ({"time": [1, 2]}, [float("nan")], "must be a number"),
        ({"time": [1, 2]}, [[1, 2]], "must be a number"),
        ({"time": [1, 2]}, [5, 3], "must ascend"),
        ({"time": [1, np.nan]}, [5], "NaN, at position 1"),
        ({"time": [1, 2], "label": [1, 2, 3]}, [5], "2 seeds, but label has shape"),
        ({"time": {"a": [1, 2], "b": [1]}}, [5], "must be a dict with the seeds' types"),
    ],
)
def test_what_cannot_be_split_is_refused(fields, cuts, message):
    with pytest.raises(ValueError, match=message):
        gf.Seeds(nodes=[0, 1], **fields).split(*cuts)
