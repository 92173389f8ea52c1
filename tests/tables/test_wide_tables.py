"""A wide table, whose cells are converted together, gives what a narrow one gives."""

import csv
import io
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imports import imported, put, rows

import graphfeed as gf
from graphfeed.io.file_series import find_files
from graphfeed.tables import decoding, text_table
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import TableFile, read_columns

KINDS = [
    ["1", "-20", "0", "", "NA", "123456789012345678"],
    ["0.5", "-1.25e-3", "3", "1e3", "", "nan", "1.250", "-0", "5.", "1616630401.5"],
    ["0,5", "1,250", "7", "", "-2,25"],
    ["True", "false", "", "TRUE"],
    ["1", "007", "+3", "1e", "a", 'say "a;b"', "2021-01-02", "-", ".5", "1.5e999", "\\N", "0.5"],
]
COLUMNS = st.sampled_from(KINDS).flatmap(
    lambda k: st.lists(st.sampled_from(k), min_size=4, max_size=4)
)


def outcome(path, role, options):
    files = [TableFile(find_files(path, None)[0], options, {})]
    try:
        read = read_columns(files, role, lambda table, *_: ([0], range(1, table.width)), False)
    except gf.DatasetError:
        return "refused"
    return [(r.dtype, r.classes, (r.whole() + 0).tobytes()) for r in read.values.values()]


@pytest.mark.slow
@settings(max_examples=400)
@given(
    st.lists(COLUMNS, min_size=1, max_size=3),
    st.sampled_from(",;\t"),
    st.sampled_from([None, None, ".", ","]),
    st.sampled_from(["nodes", "features"]),
    st.sampled_from([8, 1 << 20]),
)
def test_both_ways_agree(tmp_path_factory, columns, separator, decimal, role, block):
    text, header = io.StringIO(), ["id", *(f"c{at}" for at in range(len(columns)))]
    csv.writer(text, delimiter=separator).writerows([header, *zip(range(4), *columns, strict=True)])
    path = put(tmp_path_factory.mktemp("wide"), "t.csv", text.getvalue())
    options = Options(separator=separator, decimal=decimal, fill=9)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", gf.GraphfeedWarning)
        expected = outcome(path, role, options)
        patch.setattr(text_table, "WIDE", 1)
        patch.setattr(decoding, "BLOCK_BYTES", block)
        assert outcome(path, role, options) == expected


@pytest.mark.parametrize("header", [True, False])
def test_a_wide_matrix_keeps_every_digit(tmp_path, header):
    matrix = np.random.default_rng(0).normal(size=(30, 200)).astype(np.float32)
    lines = [",".join(map(str, [29 - n, *row.tolist()])) for n, row in enumerate(matrix)]
    lines = [",".join(["id", *(f"f{n}" for n in range(200))])] * header + lines
    data = imported(tmp_path, "0,1\n", features={"x": put(tmp_path, "f.csv", "\n".join(lines))})
    assert rows(data.ndata["x"]) == matrix[::-1].tolist()


def test_a_wide_row_of_another_width_is_reported(tmp_path):
    lines = [",".join(["1"] * width) for width in (40, 40, 40, 39, 41)]
    with pytest.raises(gf.DatasetError, match=r"line 4: .* 39 fields"):
        imported(tmp_path, "\n".join(lines), src="col1", dst="col2")
