"""Text tables as people save them."""

import bz2
import csv
import gzip
import io
import logging
import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imports import command, files_in, imported, pairs, put, rows

import graphfeed as gf
from graphfeed.tables import decoding
from graphfeed.tables.id_column import whole_numbers

EDGES = "src,dst,weight\n5,900,0.5\n900,7,1.25\n7,5,-3.0\n5,7,20.75\n"
NODES = "id,score,kind\n900,1.5,cat\n5,-0.25,dog\n7,3.0,cat\n"


def european(text):
    return text.replace(",", ";").replace(".", ",")


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def quoted(line, separator=","):
    return separator.join(f'"{cell}"' for cell in line.split(","))


def heading(change):
    return lambda text: change(text.split("\n", 1)[0]) + "\n" + text.split("\n", 1)[1]


FORMS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "double colons": lambda text: text.replace(",", "::"),
    "spaces": lambda text: text.replace(",", " "),
    "aligned": each_line(lambda line: "".join(cell.rjust(9) for cell in line.split(",")) + " "),
    "padded": lambda text: text.replace(",", " , "),
    "decimal commas": european,
    "decimal commas and tabs": lambda text: european(text).replace(";", "\t"),
    "decimal commas and spaces": lambda text: european(text).replace(";", " "),
    "quoted decimal commas": lambda text: each_line(quoted)(text).replace(".", ","),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16, big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n  \n,,\n"),
    "comments": lambda text: "# a, b\n%c\n" + text.replace("\n", '\n# "odd\n'),
    "a title": lambda text: "My graph\n" + text,
    "a title, with commas": lambda text: "Export, 2024,,\nOwner,me,\n\n" + text,
    "a title and spaces": lambda text: "My fine graph\n" + text.replace(",", " "),
    "sep=": lambda text: "sep=;\n" + european(text),
    "quotes": each_line(quoted),
    "quotes after spaces": each_line(lambda line: quoted(line, ", ")),
    "capitals": heading(str.upper),
    "a header in a comment": heading(lambda line: "# " + line),
    "a last separator": each_line(lambda line: line + ","),
    "columns in another order": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "pandas' index": lambda text: "".join(
        f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(text.splitlines())
    ),
    "ids as floats": lambda text: re.sub(r"(?m)^(\d+),", r"\1.0,", text),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip in two members": lambda t: gzip.compress(t[:9].encode()) + gzip.compress(t[9:].encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "all at once": lambda t: gzip.compress(
        ("Title;;\n\n" + european(t)).replace("\n", "\r\n").encode("utf-16")
    ),
}


def content(data):
    values = {name: rows(s) for frame in (data.ndata, data.edata) for name, s in frame.items()}
    return pairs(data), values, dict(data.classes), data.topology.fingerprint


def test_the_clean_files(tmp_path):
    edges, values, classes, _ = content(imported(tmp_path, EDGES, NODES))
    assert edges == [(5, 900), (900, 7), (7, 5), (5, 7)]
    assert values == {"weight": [0.5, 1.25, -3, 20.75], "score": [-0.25, 3, 1.5], "kind": [1, 0, 0]}
    assert classes == {"kind": ["cat", "dog"]}


@pytest.mark.slow
@pytest.mark.parametrize("block", [1 << 20, 7])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_dataset_of_the_clean_files(tmp_path, monkeypatch, form, block):
    expected = content(imported(tmp_path / "clean", EDGES, NODES))
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    assert content(imported(tmp_path, FORMS[form](EDGES), FORMS[form](NODES))) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 2\n2 3\n", [(1, 2), (2, 3)]),
        ("1,2", [(1, 2)]),
        ("page,liked\n1,2\n", [(1, 2)]),
        ("Title\n1,2\n2,3\n", [(1, 2), (2, 3)]),
        ("# FromNodeId\tToNodeId\n0\t1\n", [(0, 1)]),
        ("ann,bob\nbob,cy\n", [("ann", "bob"), ("bob", "cy")]),
        ("u1,p7\nu2,p8\n", [("u1", "p7"), ("u2", "p8")]),
        ("ann,bob,1\ncy,di,2\n", [("ann", "bob"), ("cy", "di")]),
        ("Target,Source\nann,bob\n", [("bob", "ann")]),
        ("from,to\nNew York,Los Angeles\nNA,null\n", [("New York", "Los Angeles"), ("NA", "null")]),
        ("a,b\nb,c\nfrom,to\n", [("a", "b"), ("b", "c"), ("from", "to")]),
        ("src,dst\n007,7\n7,07\n", [("007", "7"), ("7", "07")]),
        ("1.000000000000000000e+00 2.000000000000000000e+01\n", [(1, 20)]),
        ("0,1,2\n5,6,0.5\n6,7,1.5\n7,5,2.5\n", [(5, 6), (6, 7), (7, 5)]),
        ("Unnamed: 0,a,b\n0,5,6\n", [(5, 6)]),
        ('"a" "b"\n"1" 10 20\n"2" 20 30\n', [(10, 20), (20, 30)]),
        ("0,1\n#1,2\n2,3\n", [(0, 1), (2, 3)]),
        ("%%MatrixMarket matrix coordinate real general\n%\n3 3 1\n1 2 0.5\n", [(1, 2)]),
    ],
)
def test_a_first_row_is_a_header_only_if_it_is_one(tmp_path, text, expected):
    assert pairs(imported(tmp_path, text)) == expected


@pytest.mark.parametrize(
    ("text", "message", "option", "first"),
    [
        ("ann,bob\ncy,di\n", "line 1.*--header or --no-header", {"header": False}, ("ann", "bob")),
        ("ann,bob\ncy,di\n", "line 1.*--header or --no-header", {"header": True}, ("cy", "di")),
        ("src;dst;w\n1;2;5\n2;3;1,250\n", "line 3.*--decimal", {"decimal": ","}, (1, 2)),
        ("src;dst;w\n1;2;1.250\n", "line 2.*--decimal", {"decimal": "."}, (1, 2)),
        ("src,dst\n#ai,ml\nml,db\n", "line 2.*--comments", {"comments": ""}, ("#ai", "ml")),
        ("t,src,dst\n#ml,1,2\nx,2,3\n", "line 2.*--comments", {"comments": ""}, (1, 2)),
        ("1,2\n#N/A,3\n", "line 2.*spreadsheet.*--comments", {"comments": "#"}, (1, 2)),
        ("a,b,NA\nc,d,1\n", "--no-header", {"header": False, "fill": 0}, ("a", "b")),
        ("0 1 2 3 4\n5 6 7 8 9\n", "--src and --dst", {"src": "col1", "dst": "col2"}, (0, 1)),
        ("src,dst\n1,2\n2,3\nx,4\n", "line 4.*'x'.*--text-ids", {"text_ids": True}, ("1", "2")),
        ("src,dst\n1.45E+14,2\n", "line 2.*--text-ids", {"text_ids": True}, ("1.45E+14", "2")),
        (b"src,dst\nZo\xeb,b\n", "line 2.*--encoding", {"encoding": "latin-1"}, ("Zoë", "b")),
        ("1,2\n".encode("utf-16-le"), "--encoding utf-16", {"encoding": "utf-16-le"}, (1, 2)),
        ("id,a,b\n0,1,2\n", "--src and --dst", {"src": "a", "dst": "B"}, (1, 2)),
        ("a,r,b\nb,r,c\n", "--src and --dst", {"src": "col1", "dst": "col3"}, ("a", "b")),
        ("3 9 1\n1 2\n2 3\n", "line 1.*--skip-lines 1", {"skip_lines": 1}, (1, 2)),
        ('src,dst\n"a,b\n', "line 2.*never closes.*--quote", {"quote": ""}, ('"a', "b")),
        ('src,dst\n"a" b,c\n', "line 2.*after it.*--quote", {"quote": ""}, ('"a" b', "c")),
        ("1/2\n2/3\n", "one column.*--separator", {"separator": "/", "header": False}, (1, 2)),
        ("src,dst,w\n1,2,3\n2,3,\n", "line 3.*'w' has no value.*--fill", {"fill": 0}, (1, 2)),
        ("1,2,3\n2,3,4\n3,4,5x\n", "line 3.*'5x'.*--text-c", {"text_columns": "col3"}, (1, 2)),
        ("src,dst,on\n1,2,01/02/2024\n", "line 2.*--drop-c", {"drop_columns": ["On"]}, (1, 2)),
        ("src,dst,w,w\n1,2,3,4\n", "two columns 'w'.*--names", {"names": "a,b,c,d"}, (1, 2)),
    ],
)
def test_doubt_names_the_option_that_settles_it(tmp_path, text, message, option, first):
    with pytest.raises(gf.DatasetError, match=rf" {next(iter(option))}=") as caught:
        imported(tmp_path, text)
    assert "edges.csv" in str(caught.value)
    status, _, err = command("import", tmp_path / "edges.csv", "--out", tmp_path / "out")
    assert status == 1
    assert re.search(message, err)
    assert not (tmp_path / "out").exists()
    assert pairs(imported(tmp_path, text, **option))[0] == first


@pytest.mark.parametrize("block", [1 << 20, 16])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("8", "1 field, but the header has 3"),
        ("8,9,x,y", "4 fields"),
        (",9,x", "an id is empty"),
        ("8.5,9,x", "'8.5' is not an exact whole number"),
        ("src,dst,note", "'src' is not an exact whole number"),
        ('"8\n",9,x', "several lines"),
    ],
)
def test_a_bad_row_is_reported_with_its_line(tmp_path, monkeypatch, block, bad, message):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    above = 'Title\nsrc,dst,note\n1,2,"two\nlines"\n\n# note\r\n' + "2,3,x\n" * 20
    with pytest.raises(gf.DatasetError, match=rf"edges.csv', line 27: .*{message}"):
        imported(tmp_path, f"{above}{bad}\n3,4,x\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("# only\n\n", "is empty"),
        ("(0, 1)\n", "Python or JSON"),
        ("0 1 {'weight': 4}\n", "Python or JSON"),
        ("src,dst\n", "no edge and no node"),
        (gzip.compress(b"1,2\n" * 9999)[:-9], "damaged or cut short"),
        ("src,dst\nann,bob\nsrc,dst\n", "line 3: this repeats the header"),
        ("src,dst,w\n1,2,0,5\n2,3,1,5\n", "line 2.*4 fields, but the header has 3"),
        ("src,dst\n1,2\n3\n4,5,6\n", "line 3.*1 field"),
        ("src,dst,t\n1,2,2024-02-30\n", "line 2.*not a time that exists"),
    ],
)
def test_files_that_cannot_be_read(tmp_path, text, message):
    with pytest.raises(gf.DatasetError, match=message):
        imported(tmp_path, text)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1", "-2", "+3"], {}, [1, -2, 3]),
        (["1", "2.5", "1e3"], {}, [1.0, 2.5, 1000.0]),
        (["1.234,5", "7", "\u22122"], {}, [1234.5, 7.0, -2.0]),
        (["1,234.5", "1 000", "0.5"], {}, [1234.5, 1000.0, 0.5]),
        (["1,250", "2,500", "3"], {"decimal": "."}, [1250, 2500, 3]),
        (["TRUE", "false", "True"], {}, [True, False, True]),
        (["1", "NA", ""], {"fill": -1}, [1, -1, -1]),
        (["1", "NA", "2"], {"fill": 0.5}, [1.0, 0.5, 2.0]),
        (["1970-01-02", "1970-01-01 00:01", "1970-01-01T01:00:01.5+01:00"], {}, [864e2, 60.0, 1.5]),
        (["b", "", "a"], {}, [1, -1, 0]),
        ([str(2**64 + 1), str(2**64), "1"], {}, [2, 1, 0]),
        ([str(2**53 + 1), "1", "2"], {}, [2**53 + 1, 1, 2]),
    ],
)
def test_what_a_column_becomes(tmp_path, cells, options, expected):
    text = "src\tdst\tx\n" + "".join(f"1\t2\t{cell}\n" for cell in cells)
    found = rows(imported(tmp_path, text, **options).edata["X"])
    assert (found, type(found[0])) == (expected, type(expected[0]))


def test_what_is_skipped_or_suspect_is_said(tmp_path, caplog):
    with (
        caplog.at_level(logging.INFO, "graphfeed"),
        pytest.warns(gf.GraphfeedWarning, match="case"),
    ):
        imported(tmp_path, "Title\nsrc,dst,kind\n1,2,Cat\n2,1,cat\n")
    assert "line 1: skipped as a title" in caplog.text
    with pytest.warns(gf.GraphfeedWarning, match="line 5 looks like a row of totals"):
        imported(tmp_path, "src,dst\na,b\n", "Who,Values\nid,x\na,1\nb,2\nTotal,3\n")


def test_options_for_one_file(tmp_path):
    options = {tmp_path / "edges.csv": {"header": False}}
    data = imported(tmp_path, "a,b\nc,d\n", "id,x\na,1\nb,2\nc,3\nd,4\n", file_options=options)
    assert (len(pairs(data)), rows(data.ndata["x"])) == (2, [1, 2, 3, 4])
    before = files_in(tmp_path / "out")
    with pytest.raises(gf.DatasetError, match="none of the inputs"):
        imported(tmp_path, "1,2\n", file_options={"other.csv": {}})
    assert files_in(tmp_path / "out") == before


_TEXT = st.text('ab1 ,;\t"#é\n\r', min_size=1, max_size=6)
_ID = _TEXT.map(lambda text: "n" + re.sub("[\r\n]", "", text) + "z")


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.lists(st.tuples(_ID, _ID, _TEXT.map("t{}z".format)), min_size=1, max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([5, 64, 1 << 20]),
)
def test_what_the_csv_module_writes_is_read_back(
    tmp_path_factory, table, separator, quoting, block
):
    folder, text = tmp_path_factory.mktemp("csv"), io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("src", "dst", "t"), *table])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "BLOCK_BYTES", block)
        data = imported(folder, text.getvalue())
    notes = [data.classes["t"][number] for number in rows(data.edata["t"])]
    assert [(*pair, note) for pair, note in zip(pairs(data), notes, strict=True)] == table


@given(st.lists(st.text("0123456789-/:+é", max_size=21) | st.integers().map(str), max_size=3))
@settings(max_examples=400)
def test_only_plain_whole_numbers_take_the_quick_way(texts):
    found = whole_numbers(pa.array(["1", *texts], pa.string())[1:])
    plain = all(re.fullmatch("0|-?[1-9][0-9]*", t) and abs(int(t)) < 92 * 10**17 for t in texts)
    assert (found is not None) == plain
    assert found is None or found.tolist() == list(map(int, texts))


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*'12a.,; \t"#\n\r\0', "\n1,2\n", "é"]), max_size=30).map("".join))
@pytest.mark.filterwarnings("ignore::graphfeed.GraphfeedWarning")
def test_any_text_is_imported_or_refused_in_words(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("any")
    try:
        data = gf.import_dataset(put(folder, "e", text), folder / "out")
    except gf.DatasetError:
        assert not (folder / "out").exists()
    else:
        assert 0 < data.topology.num_edges() <= len(text.splitlines())
