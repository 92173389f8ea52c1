"""JSON features, which are read an entry at a time."""

import json
import tracemalloc

import numpy as np
import pytest
from imports import imported, put, rows

import graphfeed as gf
from graphfeed.importer.readers import json_features
from graphfeed.io import input_file
from graphfeed.io.file_series import find_files
from graphfeed.tables import decoding
from graphfeed.tables.read_options import Options

EDGES = "src,dst\nZoë,b\nb,c\n"


@pytest.mark.parametrize("block", [4, 5, 1 << 20])
@pytest.mark.parametrize("indent", [None, 40])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[1, 2], [0.5, 1e3], [-300, 70000]], None),
        ([12345678901234567, 2, -3], None),
        ([1, 0.1, 3], None),
        (['é "q" ' * 9, "a", "a"], [1, 0, 0]),
        ([[2], [], [0, 1]], [[0, 0, 1], [0, 0, 0], [1, 1, 0]]),
    ],
)
def test_where_pieces_end_changes_nothing(tmp_path, monkeypatch, block, indent, values, expected):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    monkeypatch.setattr(json_features, "_AT_ONCE", block // 4)
    document = dict(zip(["Zoë", "b", "c"], values, strict=True))
    path = put(tmp_path, "f.json", json.dumps(document, indent=indent, ensure_ascii=False))
    assert rows(imported(tmp_path, EDGES, features={"x": path}).ndata["x"]) == (expected or values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 200_000, "nested too deeply"),
        ('{"b": ' + "[" * 500 + "]" * 500 + "}", "entry 1: .* does not fit"),
        ('{"b": 1,\n"c": 2,}', "line 2: this is not JSON"),
        ('{"b": 1\n\n"c": 2}', "line 3: this is not JSON"),
        ('{"b": 1}\n{"c": 2}', "JSON Lines"),
        ('{"b": 1', "this is not JSON"),
        ("{1: 2}", "a key must be a text"),
        ('{"\\ud800": 2}', "surrogate"),
        (b'{\n"\xff": 2}', "line 2: this is not utf-8"),
        ("{}", "there is none"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_json_is_refused_in_words(tmp_path, text, message):
    with pytest.raises(gf.DatasetError, match=message):
        imported(tmp_path, EDGES, features={"x": put(tmp_path, "f.json", text)})


@pytest.mark.slow
def test_reading_takes_less_memory_than_the_files_text(tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "PIECE_BYTES", 1 << 14)
    monkeypatch.setattr(json_features, "_AT_ONCE", 1 << 10)
    matrix = np.random.default_rng(0).random((2000, 100))
    (file,) = find_files(put(tmp_path, "f.json", json.dumps(matrix.tolist())), None)
    tracemalloc.start()
    try:
        column = json_features.read_json(file, Options(), "x")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(column.rows.whole(), matrix.astype(np.float32))
    assert peak < file.size
