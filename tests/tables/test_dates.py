"""Dates, durations and times of day, and what a fill does to them."""

import json
import math
from datetime import date, datetime, time, timedelta, timezone

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from imports import command, imported, put, rows

import graphfeed as gf
from graphfeed.tables import decoding
from graphfeed.tables.read_options import Options
from graphfeed.tables.rows import held, rearranged, side_by_side
from graphfeed.tables.whole_columns import rows_of_array

CHAIN = "src,dst\n0,1\n1,2\n"
MOMENTS = [
    datetime(2021, 3, 25, 0, 5, 9, tzinfo=timezone.utc),
    datetime(1999, 9, 2, 12, 30, 1, tzinfo=timezone.utc),
    datetime(2020, 2, 29, 23, 59, 58, tzinfo=timezone.utc),
]
DAY = 86400


def utc(*parts):
    return datetime(*parts, tzinfo=timezone.utc).timestamp()


def column(folder, cells, name="x", **options):
    text = f"src,dst,{name}\n" + "".join(f'0,1,"{cell}"\n' for cell in cells)
    return rows(imported(folder, text, **options).edata[name])


def typed(folder, cells, **options):
    table = pa.table({"src": [0] * len(cells), "dst": [1] * len(cells), "x": cells})
    pq.write_table(table, folder / "e.parquet")
    return rows(
        gf.import_dataset(folder / "e.parquet", folder / "out", overwrite=True, **options).edata[
            "x"
        ]
    )


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize(
    "form",
    [
        "%Y/%m/%d",
        "%Y.%m.%d %H:%M",
        "%d.%m.%Y, %H:%M:%S",
        "%d-%m-%Y",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y %I:%M%p",
        "%d-%b-%y",
        "%d %B %Y at %H:%M",
        "%b. %d, %Y",
        "%A, %B %d, %Y",
        "%Y-%b-%d",
        "%d%b%Y:%H:%M:%S",
        "%d/%b/%Y:%H:%M:%S %z",
        "%a %b %d %H:%M:%S %z %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S %z UTC",
        "%Y%m%dT%H%M%S",
        "%Y年%m月%d日",
    ],
)
def test_a_spelling_gives_what_strptime_gives(tmp_path, form, case):
    texts = [f"{moment:{form}}" for moment in MOMENTS]
    expected = [datetime.strptime(t, form).replace(tzinfo=timezone.utc).timestamp() for t in texts]
    assert column(tmp_path, map(case, texts)) == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("March 1st, 2021", utc(2021, 3, 1)),
        ("2 Sept 2021 5 p.m.", utc(2021, 9, 2, 17)),
        ("2021-3-5 7:08:09,25", utc(2021, 3, 5, 7, 8, 9) + 0.25),
        ("25. 3. 2021", utc(2021, 3, 25)),
        ("2021/03/25 10:00 PST", utc(2021, 3, 25, 18)),
        ("2021/03/25 10:00 UTC+5:30", utc(2021, 3, 25, 4, 30)),
        ("2021-03-25T10:00-03:30[America/St_Johns]", utc(2021, 3, 25, 13, 30)),
        ("Thu Mar 25 2021 10:00:00 GMT+0100 (Central European Time)", utc(2021, 3, 25, 9)),
        ("Fri Apr  2 10:00:00 2021", utc(2021, 4, 2, 10)),
        ("04/04/2021", utc(2021, 4, 4)),
    ],
)
def test_a_date_that_leaves_no_doubt(tmp_path, caplog, cell, expected):
    assert (column(tmp_path, [cell]), caplog.text) == ([expected], "")


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["03/04/2021", "05/02/2021"], {}, "line 2.*date_order='dmy' or date_order='mdy'"),
        (["21-03-25"], {}, "date_order='dmy' or date_order='ymd'"),
        (["25/03/2021", "26/03/2021", "03/27/2021"], {}, "line 4.*order of day and month"),
        (["03/27/2021"], {"date_order": "dmy"}, "does not fit date_order='dmy'"),
        (["03/04/2021"], {"date_order": "ymd"}, "does not fit date_order='ymd'"),
        (["25/03/2021", "30/02/2021"], {}, "line 3: '30/02/2021'.*not a time that exists"),
        (["29 Feb 2021"], {}, "not a time that exists"),
        (["2021/13/01"], {}, "not a time that exists"),
        (["25/03/2021 13:00 PM"], {}, "not a time that exists"),
        (["25/03/2021 10:61"], {}, "not a time that exists"),
        (["25/03/2021 10:00 CST"], {}, "zone that is unknown or ambiguous"),
        (["25/03/2021", "26/03/2021", "soon"], {}, "line 4: 'soon'"),
        (["1.13.10"], {}, "text_columns="),
        (["12:30"], {}, "text_columns="),
    ],
)
def test_a_doubtful_or_impossible_date_is_refused(tmp_path, cells, options, message):
    with pytest.raises(gf.DatasetError, match=message):
        column(tmp_path, cells, **options)


def test_date_order_settles_the_doubt(tmp_path):
    for order, parts in {"dmy": (2005, 4, 3), "mdy": (2005, 3, 4), "ymd": (2003, 4, 5)}.items():
        assert column(tmp_path, ["03/04/05"], date_order=order) == [utc(*parts)]
    arguments = "import", tmp_path / "edges.csv", "--out", tmp_path / "cli"
    assert "--date-order dmy" in command(*arguments).err
    assert command(*arguments, "--date-order", "mdy").status == 0
    assert rows(gf.open_dataset(tmp_path / "cli").edata["x"]) == [utc(2005, 3, 4)]


def test_a_guess_about_a_short_year_is_reported(tmp_path, caplog):
    assert column(tmp_path, ["25/03/21"]) == [utc(2021, 3, 25)]
    assert "is taken to end with its year" in caplog.text
    assert column(tmp_path, ["25/03/65"]) == [utc(2065, 3, 25)]
    assert "is taken for a date in 2065" in caplog.text


def test_one_order_holds_for_all_blocks_and_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 16)
    put(tmp_path, "e/part-0.csv", "src,dst,t\n0,1,03/04/2021\n0,1,2021-01-02\n")
    put(tmp_path, "e/part-1.csv", "src,dst,t\n0,1,03/25/2021\n")
    found = rows(gf.import_dataset(tmp_path / "e", tmp_path / "out").edata["t"])
    assert found == [utc(2021, 3, 4), utc(2021, 1, 2), utc(2021, 3, 25)]


def test_dates_in_one_part_and_numbers_in_another_are_refused(tmp_path):
    (tmp_path / "e").mkdir()
    for part, cells in enumerate([[date(2021, 1, 1)], [1609459200000]]):
        pq.write_table(pa.table({"src": [0], "dst": [1], "t": cells}), tmp_path / f"e/p{part}.pq")
    with pytest.raises(gf.DatasetError, match="dates in only some"):
        gf.import_dataset(tmp_path / "e", tmp_path / "out")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0 days 00:01:30.500000", "-1 days +23:00:00", "3 days"], [90.5, -3600, 3 * DAY]),
        (["1 day, 2:00:00", "-00:00:05"], [DAY + 7200, -5]),
        (["12:30 AM", "12:30 pm", "1:00:01 PM"], [1800, 45000, 46801]),
    ],
)
def test_durations_in_text_are_seconds(tmp_path, cells, expected):
    assert column(tmp_path, cells) == expected


@pytest.mark.parametrize(
    "kind", [*map(pa.duration, ("s", "ms", "ns")), pa.time32("ms"), pa.time64("ns")], ids=str
)
def test_typed_durations_are_seconds(tmp_path, kind):
    value = timedelta(seconds=90) if pa.types.is_duration(kind) else time(0, 1, 30)
    assert typed(tmp_path, pa.array([value], kind)) == [90]


def test_a_time_of_day_is_said_to_have_no_date(tmp_path, caplog):
    data = imported(tmp_path, "0 1 1970-01-02 00:01:30\n")
    assert [rows(each) for each in data.edata.values()] == [[DAY], [90]]
    typed(tmp_path, [time(0, 1, 30)])
    assert caplog.text.count("has no date") == 2


@pytest.mark.parametrize("header", ["", "when\n"])
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%b %d, %Y %I:%M:%S %p"])
def test_a_file_of_one_date_a_line_is_one_column(tmp_path, header, form):
    path = put(tmp_path, "t.txt", header + "".join(f"{moment:{form}}\n" for moment in MOMENTS))
    data = imported(tmp_path, CHAIN, features={"t": path})
    assert rows(data.ndata["t"]) == [moment.timestamp() for moment in MOMENTS]


def gap_in_text(folder, cell="", **options):
    return column(folder, ["1970-01-02", cell], **options)


def gap_in_feature(write):
    def read(folder, **options):
        return rows(
            imported(folder, CHAIN, edge_features={"x": write(folder)}, **options).edata["x"]
        )

    return read


def saved(folder, **arrays):
    np.savez_compressed(folder / "t.npz", **arrays)
    return folder / "t.npz"


def gap_in_npz_table(folder, **options):
    path = saved(folder, src=[0, 1], dst=[1, 2], x=NAT.astype("M8[h]"))
    return rows(gf.import_dataset(path, folder / "out", overwrite=True, **options).edata["x"])


NAT = np.array(["1970-01-02", "NaT"], "M8[D]")
GAPS = {
    "text": gap_in_text,
    "NaT in text": lambda folder, **options: gap_in_text(folder, "NaT", **options),
    "MySQL's zero": lambda folder, **options: gap_in_text(folder, "0000-00-00", **options),
    "timestamp": lambda f, **options: typed(f, pa.array([DAY, None], pa.timestamp("s")), **options),
    "date": lambda folder, **options: typed(folder, [date(1970, 1, 2), None], **options),
    "Parquet text": lambda folder, **options: typed(folder, ["2 Jan 1970", None], **options),
    "npz table": gap_in_npz_table,
    "array": gap_in_feature(lambda folder: NAT),
    "npy": gap_in_feature(lambda folder: put(folder, "t.npy", NAT.astype(">M8[ns]"))),
    "npy of texts": gap_in_feature(lambda folder: put(folder, "t.npy", NAT.astype(str))),
    "npz": gap_in_feature(lambda folder: saved(folder, x=NAT)),
    "JSON": gap_in_feature(lambda folder: put(folder, "t.json", json.dumps(["1970-01-02", ""]))),
    "table": gap_in_feature(lambda folder: put(folder, "t.csv", "day\n1970-01-02\nNA\n")),
}


@pytest.mark.parametrize("source", GAPS)
def test_a_fill_makes_no_date(tmp_path, source):
    with pytest.raises(gf.DatasetError, match=r"has no value\. Pass fill= with nan"):
        GAPS[source](tmp_path)
    with pytest.warns(gf.GraphfeedWarning, match="missing dates are NaN"):
        np.testing.assert_array_equal(GAPS[source](tmp_path, fill=0), [DAY, math.nan])
    np.testing.assert_array_equal(GAPS[source](tmp_path, fill=math.nan), [DAY, math.nan])


def test_a_node_without_a_row_has_no_date(tmp_path):
    table = "id,born,age\n0,1970-01-02 00:00:01,5\n1,2021-03-25 00:00:01,6\n"
    features = {"both": put(tmp_path, "f.csv", table)}
    with pytest.warns(gf.GraphfeedWarning, match="no row in .*missing dates are NaN"):
        data = imported(tmp_path, CHAIN, table, features=features, fill=0)
    born = [DAY + 1, utc(2021, 3, 25, 0, 0, 1), math.nan]
    np.testing.assert_array_equal(rows(data.ndata["born"]), born)
    np.testing.assert_array_equal(rows(data.ndata["both"]), np.transpose([born, [5, 6, 0]]))


@pytest.mark.parametrize("name", ["ts", "timestamp", "event_time", "created_at", "year"])
def test_filling_a_number_that_is_named_as_a_time_warns(tmp_path, name):
    with pytest.warns(gf.GraphfeedWarning, match=f"line 3.*{name}' becomes 0"):
        assert column(tmp_path, [5, ""], name, fill=0) == [5, 0]
    with pytest.warns(gf.GraphfeedWarning, match=f"no row.*{name}' becomes 0"):
        imported(tmp_path, CHAIN, f"id,{name}\n0,5\n", fill=0)
    with pytest.warns(gf.GraphfeedWarning, match=f"no row.*{name}' becomes 0"):
        imported(tmp_path, CHAIN, features={name: put(tmp_path, "f.json", '{"0": 5}')}, fill=0)
    assert column(tmp_path, [5, 6], name, fill=0) == [5, 6]


@pytest.mark.parametrize(("value", "kind"), [(5, float), (2**60 + 1, int)])
def test_a_whole_decimal_is_never_rounded(tmp_path, value, kind):
    (found,) = typed(tmp_path, pa.array([value], pa.decimal128(38, 0)))
    assert (found, type(found)) == (value, kind)


def test_rows_remember_that_they_were_dates():
    dates = rows_of_array(NAT[:1], "t", "t.npy", Options())
    assert rearranged(dates, 1, lambda ids: ids, None).dated
    both = side_by_side([dates, dates], np.float32)
    assert (both.dtype, both.dated) == (np.float64, True)
    mixed = side_by_side([held(np.ones(1)), dates], np.float32)
    assert (mixed.dtype, mixed.dated, mixed.dates_at) == (np.float64, False, (1,))


@pytest.mark.parametrize("width", [1, 40])
@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("ts", [1616630401.5, 1616630402.25], True),
        ("time", [31536001.5, 0.5], True),
        ("a", [1e39, 0.5], True),
        ("a", [31536001.5, 0.5], False),
    ],
)
def test_float32_spoils_no_time_or_id(tmp_path, name, values, kept, width):
    header = ",".join(["id", name, *(f"f{at}" for at in range(width))])
    lines = [f"{node},{value}{',0.5' * width}" for node, value in enumerate(values)]
    features = {"x": put(tmp_path, "f.csv", "\n".join([header, *lines]))}
    features[name] = put(tmp_path, "f.json", json.dumps([[value, 0.5] for value in values]))
    data = imported(tmp_path, "0,1\n", features=features)
    expected = values if kept else np.float32(values).tolist()
    assert [[row[0] for row in rows(data.ndata[each])] for each in features] == [expected] * 2


def test_rounding_a_whole_number_to_float64_warns(tmp_path):
    with pytest.warns(gf.GraphfeedWarning, match="rounded to float64 to hold the fill"):
        column(tmp_path, [2**60 + 1, ""], fill=math.nan)
    features = {"x": put(tmp_path, "f.csv", f"id,a,b\n0,{2**60 + 1},0.5\n1,2,0.5\n")}
    with pytest.warns(gf.GraphfeedWarning, match="'a' of .* rounded to float64 beside"):
        imported(tmp_path, "0,1\n", features=features)
