"""Compressed files, folders of parts, and what an import says about the things that it skips."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from imports import imported, pairs, put, rows

import graphfeed as gf

CHAIN = b"src,dst\n0,1\n1,2\n"


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("edges.csv")).size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), out := io.BytesIO())
    return out.getvalue()


PACKERS = {
    "bzip2 -1": lambda data: bz2.compress(data, 1),
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zstd in two frames": lambda d: b"".join(map(PACKERS["zstd"], (d[:9], d[9:]))),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "zip": lambda data: zipped({"a/": b"", "a/t.csv": data, "__MACOSX/a/._t.csv": b"\0"}),
}


@pytest.mark.parametrize("packer", PACKERS)
def test_compressed_text_is_read_whole_or_refused(tmp_path, packer):
    pack = PACKERS[packer]
    features = {
        "a": put(tmp_path, "a", pack(b"id,x\n2,7\n1,6\n0,5\n")),
        "b": put(tmp_path, "b", pack(b"[5, 6, 7]")),
    }
    data = imported(tmp_path, pack(CHAIN), features=features)
    assert pairs(data) == [(0, 1), (1, 2)]
    assert rows(data.ndata["a"]) == rows(data.ndata["b"]) == [5, 6, 7]
    with pytest.raises(gf.DatasetError, match=r"damaged or cut short|not a zip"):
        imported(tmp_path, pack(CHAIN + b"".join(b"%d,1\n" % n for n in range(999)))[:-30])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (tarred(CHAIN), "tar archive"),
        (gzip.compress(tarred(CHAIN)), "tar archive"),
        (zipped({"a.csv": CHAIN, "b.csv": CHAIN}), "zip archive of 'a.csv', 'b.csv'"),
        (zipped({"[Content_Types].xml": b"", "xl/workbook.xml": b""}), "Excel"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), "Excel"),
        (b"7z\xbc\xaf\x27\x1c\0\4", "7-Zip"),
        (PACKERS["zstd"](parquet(src=[0], dst=[1])), "Parquet file.*decompress"),
        (PACKERS["zstd"](gzip.compress(CHAIN)), "packed twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_that_is_not_read_is_named(tmp_path, content, message):
    with pytest.raises(gf.DatasetError, match=message):
        imported(tmp_path, content)


@pytest.mark.parametrize("first", ["PAR1", "ARROW1", "BZh9"])
def test_text_may_start_as_a_binary_format_does(tmp_path, first):
    assert pairs(imported(tmp_path, f"{first},b\nb,c\n"))[0] == (first, "b")


PARTS = {
    "Parquet": lambda src, dst: parquet(src=[src], dst=[dst]),
    "text": lambda src, dst: f"src,dst\n{src},{dst}\n",
    "text without a header": lambda src, dst: f"{src} {dst}\n",
}


@pytest.mark.parametrize("form", PARTS)
def test_partition_columns_are_imported(tmp_path, form):
    folders = [
        "Year=2020/city=New%20York/day=2020-01-02/month=2020-01/n=5",
        "Year=2021/city=__HIVE_DEFAULT_PARTITION__/day=2021-01-02/month=2021-01/n=__HIVE_DEFAULT_PARTITION__",
    ]
    for at, folder in enumerate(folders):
        put(tmp_path, f"e/{folder}/part-0", PARTS[form](at, at + 1))
    data = gf.import_dataset(tmp_path / "e", tmp_path / "out")
    assert pairs(data) == [(0, 1), (1, 2)]
    assert (rows(data.edata["year"]), rows(data.edata["city"])) == ([2020, 2021], [0, -1])
    assert rows(data.edata["day"]) == [1577923200, 1609545600]
    np.testing.assert_array_equal(rows(data.edata["n"]), [5, np.nan])
    assert dict(data.classes) == {"city": ["New York"], "month": ["2020-01", "2021-01"]}


def test_parts_without_rows_or_values_change_nothing(tmp_path):
    schema = pa.schema({"src": pa.int8(), "dst": pa.int8(), "kind": pa.string(), "on": pa.date32()})
    (tmp_path / "e").mkdir()
    pq.write_table(schema.empty_table(), tmp_path / "e/part-0.pq")
    put(tmp_path, "e/part-1.pq", parquet(src=[0], dst=[1], kind=[None], on=[None]))
    put(
        tmp_path,
        "e/part-2.pq",
        parquet(src=[1], dst=[2], kind=["a"], on=pa.array([1], pa.date32())),
    )
    data = gf.import_dataset(tmp_path / "e", tmp_path / "out", fill=np.nan)
    assert rows(data.edata["kind"]) == [-1, 0]
    np.testing.assert_array_equal(rows(data.edata["on"]), [np.nan, 86400])


def test_a_partition_may_be_an_end_or_a_split(tmp_path):
    put(tmp_path, "e/src=7/part-0", parquet(dst=[8, 9]))
    put(tmp_path, "n/split=train/part-0", parquet(id=[7, 9]))
    put(tmp_path, "n/split=test/part-0", parquet(id=[8]))
    data = gf.import_dataset(
        tmp_path / "e", tmp_path / "o", nodes=tmp_path / "n", split_column="split"
    )
    assert (pairs(data), data.splits["test"].tolist()) == ([(7, 8), (7, 9)], [1])


def test_a_partition_joins_a_matrix_only_if_it_is_asked_for(tmp_path, caplog):
    put(tmp_path, "f/bucket=4/part-0", parquet(id=[0, 1, 2], x=[5, 6, 7]))
    features = {"f": tmp_path / "f"}
    assert rows(imported(tmp_path, CHAIN, features=features).ndata["f"]) == [5, 6, 7]
    assert rows(gf.open_features(tmp_path / "f", id_column="id")) == [5, 6, 7]
    assert caplog.text.count("the partition column 'bucket' is left out") == 2
    assert rows(imported(tmp_path, CHAIN, features=features, columns="x,bucket").ndata["f"])[0] == [
        5,
        4,
    ]


def test_files_that_a_folder_skips_or_lacks_are_named(tmp_path):
    for name in ("part-0.csv", "_SUCCESS", ".part-0.csv.crc", "_metadata", ".DS_Store"):
        put(tmp_path, f"e/{name}", CHAIN)
    assert len(pairs(gf.import_dataset(tmp_path / "e", tmp_path / "a"))) == 2
    put(tmp_path, "e/_part-1.csv", CHAIN)
    with pytest.warns(gf.GraphfeedWarning, match=r"_part-1\.csv' is left out"):
        gf.import_dataset(tmp_path / "e", tmp_path / "b")
    put(tmp_path, "e/part-2/x.csv", CHAIN)
    with pytest.warns(gf.GraphfeedWarning, match="part-2' is left out"):
        gf.import_dataset(tmp_path / "e/part*", tmp_path / "c")
    put(tmp_path, "g/e-0-of-2.csv", CHAIN)
    with pytest.warns(gf.GraphfeedWarning, match="one of 2 parts, but .* has 1"):
        gf.import_dataset(tmp_path / "g", tmp_path / "d")


def test_a_column_that_only_a_later_part_has_is_named(tmp_path):
    put(tmp_path, "f/part-0", parquet(a=[1]))
    put(tmp_path, "f/part-1", parquet(a=[2], b=[3]))
    with pytest.warns(gf.GraphfeedWarning, match="has 'b', which the first part lacks"):
        assert rows(gf.open_features(tmp_path / "f")) == [1, 2]


def test_arrays_that_no_feature_takes_are_named(tmp_path, caplog):
    np.savez(path := tmp_path / "f.npz", x=[1, 2, 3], y=[4, 5, 6])
    imported(tmp_path, CHAIN, features={"x": path, "y": path})
    imported(tmp_path, CHAIN, features={"f": path}, columns="y")
    assert not caplog.text
    imported(tmp_path, CHAIN, features={"x": path})
    assert "also holds 'y'" in caplog.text


def test_every_part_of_an_array_of_texts_is_read(tmp_path):
    put(tmp_path, "f/part-0.npy", np.array(["b", "a"]))
    put(tmp_path, "f/part-1.npy", np.array(["ccc"]))
    assert rows(imported(tmp_path, CHAIN, features={"f": tmp_path / "f"}).ndata["f"]) == [1, 0, 2]


def test_an_index_that_is_more_than_row_numbers_is_named(tmp_path, caplog):
    imported(tmp_path, ",src,dst\n4,0,1\n9,1,2\n")
    assert not caplog.text
    imported(tmp_path, ",src,dst\n2021-01-01,0,1\n2021-01-02,1,2\n")
    assert "such values as '2021-01-01', has no name and is left out" in caplog.text


@pytest.mark.parametrize(
    ("edges", "nodes", "option"),
    [
        ("src,dst,level\n0,1,250\n", "id,level\n0,1\n1,8\n", {"text_columns": "level"}),
        ("src,dst,level\n0,1,250\n", "id,level\n0,1\n1,8\n", {"drop_columns": "level"}),
        ("0,1\n1,0\n0,0\n", "Nodes\nid,x\n0,1\n1,8\n", {"skip_lines": 1}),
        ("1,0\n0,1\n", "id,x\n0,1\n1,8\n", {"header": True}),
    ],
)
def test_a_common_option_that_changes_several_files_is_reported(
    tmp_path, caplog, edges, nodes, option
):
    imported(tmp_path, edges, nodes, file_options={tmp_path / "nodes.csv": option})
    assert not caplog.text
    imported(tmp_path, edges, nodes, **option)
    assert f"{next(iter(option))}=" in caplog.text
    assert "applies to both" in caplog.text


def test_a_common_option_that_suits_every_file_is_not_reported(tmp_path, caplog):
    imported(
        tmp_path, "Edges\nsrc,dst\n0,1\n", "Nodes\nid,x\n0,1\n1,8\n", skip_lines=1, header=True
    )
    assert not caplog.text
