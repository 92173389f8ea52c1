"""Vectors, nulls and ids in cells, and the ways in which Arrow stores them."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from imports import imported, pairs, put, rows

import graphfeed as gf

CHAIN = "src,dst\n0,1\n1,2\n"
MATRIX = [[0.5, -1.5], [2.0, 300.0], [4.5, 5.5]]
COMPOSED, APART = (unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD"))


def nodes_with(folder, cells, **options):
    text = "id,x\n" + "".join(f"{node},{cell}\n" for node, cell in enumerate(cells))
    return imported(folder, CHAIN, text, **options)


@pytest.mark.parametrize(
    "form",
    [
        '"[{}, {}]"',
        '"[ {:e}\n  {:e} ]"',
        "[{:g} {:g}]",
        '"{{{},{}}}"',
        '"({}, {})"',
        '"[[{}, {}]]"',
        '"tensor([{}, {}], dtype=torch.float64)"',
        '"[np.float32({}), np.float32({})]"',
        "{} {}",
        "{};{}",
        "{}|{}",
        '"{},{}"',
    ],
)
def test_a_vector_in_each_cell_is_a_matrix(tmp_path, caplog, form):
    feature = nodes_with(tmp_path, [form.format(*row) for row in MATRIX]).ndata["x"]
    assert (rows(feature), str(feature.dtype), caplog.text) == (MATRIX, "torch.float32", "")
    data = imported(tmp_path, CHAIN, features={"f": tmp_path / "nodes.csv"})
    assert rows(data.ndata["f"]) == MATRIX


def test_vectors_keep_whole_numbers_and_take_the_fill(tmp_path):
    cells = [f"1 {2**60 + 1}", "", '"3 NULL"']
    assert rows(nodes_with(tmp_path, cells, fill=7).ndata["x"]) == [[1, 2**60 + 1], [7, 7], [3, 7]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[1 2]", "[3]", "[4 5]"], "line 3 has a list of 1 .* first has 2.*text_columns='x'"),
        (["[]", "[3]", "[]"], "line 3 has a list of 1"),
        (["[1 2]", "", "[4 5]"], "line 3 has a null.*fill="),
        (["[0.1 0.2 ... 0.9]"] * 3, "cut short"),
        (['"1,5; 2,5"'] * 3, "neither a plain number"),
        (["1", "2", "3 4"], "line 4: '3 4'"),
    ],
)
def test_vectors_that_make_no_matrix_are_refused(tmp_path, cells, message):
    with pytest.raises(gf.DatasetError, match=message):
        nodes_with(tmp_path, cells)


def test_decimal_commas_beside_decimal_points_warn(tmp_path):
    table = 'id,tags,score\n0,"3,12",0.5\n1,"4,5",1.5\n2,7,2.5\n'
    with pytest.warns(gf.GraphfeedWarning, match="'tags' .* decimal commas, although 'score'"):
        imported(tmp_path, CHAIN, table)
    assert imported(tmp_path, CHAIN, table, text_columns="tags").classes["tags"][0] == "3,12"


@pytest.mark.parametrize("width", [2, 50])
@pytest.mark.parametrize("name", ["comma_separated_list_of_features", "features"])
def test_the_last_name_may_stand_for_all_further_columns(tmp_path, name, width):
    matrix = np.arange(2 * width).reshape(2, width) + 0.5
    lines = [f"{n},1,{6 * n},{','.join(map(str, row))}\n" for n, row in enumerate(matrix)]
    data = imported(tmp_path, f"src,dst,time,{name}\n" + "".join(lines))
    assert (rows(data.edata["time"]), rows(data.edata[name])) == ([0, 6], matrix.tolist())


def test_a_decimal_comma_is_no_further_column(tmp_path):
    with pytest.raises(gf.DatasetError, match="4 fields, but the header has 3"):
        imported(tmp_path, "src,dst,feat\n0,1,0,5\n1,2,1,5\n")


@pytest.mark.parametrize("null", ["\\N", "<NA>", "#N/A"])
def test_a_programs_null_is_of_no_class(tmp_path, null):
    data = nodes_with(tmp_path, ["jazz", null, "folk"])
    assert (data.classes["x"], rows(data.ndata["x"])) == (["folk", "jazz"], [1, -1, 0])


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["jazz", "NA", "folk"], True),
        (["jazz", "nan", "folk"], True),
        (["DE", "NA", "FR"], False),
        (["Low", "None", "High"], False),
    ],
)
def test_a_class_that_may_be_a_null_is_reported(tmp_path, caplog, cells, said):
    assert nodes_with(tmp_path, cells).classes["x"] == sorted(cells)
    assert (f"line 3: {cells[1]!r} in the column 'x' is taken for a class" in caplog.text) == said


@pytest.mark.parametrize("ids", [["a", "\\N"], ["1", "\\N"], ["01", "\\N"], ["1", "NULL"]])
def test_a_null_in_text_is_no_id(tmp_path, ids):
    with pytest.raises(gf.DatasetError, match="line 3: an id is missing"):
        imported(tmp_path, "src,dst\n" + "".join(f"{each},{ids[0]}\n" for each in ids))


@pytest.mark.parametrize("dst", [[1.0, None], [1.0, np.nan], [1, None], ["a", None]])
def test_a_missing_end_in_parquet_is_called_missing(tmp_path, dst):
    pq.write_table(pa.table({"src": [0, 1], "dst": dst}), tmp_path / "e.parquet")
    with pytest.raises(gf.DatasetError, match="row 2: an id is missing"):
        gf.import_dataset(tmp_path / "e.parquet", tmp_path / "out")


@pytest.mark.parametrize(
    ("one", "other"),
    [(COMPOSED, APART), ("한", unicodedata.normalize("NFD", "한")), ("a b", "a\u00a0b")],
)
def test_ids_that_look_the_same_warn(tmp_path, one, other):
    with pytest.warns(gf.GraphfeedWarning, match="the ids .* differ in Unicode"):
        imported(tmp_path, f"src,dst\n{one},Al\nAl,{other}\n")


def test_lookalikes_are_found_in_every_join(tmp_path):
    edges, warns = f"src,dst\n{COMPOSED},Al\n", pytest.warns(gf.GraphfeedWarning, match="Unicode")
    with warns:
        imported(tmp_path, edges, f"id,x\n{APART},1\nAl,2\n", fill=0)
    with pytest.warns(gf.GraphfeedWarning, match="Unicode"), pytest.raises(gf.DatasetError):
        imported(tmp_path, edges, splits={"train": [APART]})
    with pytest.warns(gf.GraphfeedWarning, match="the classes .* Unicode"):
        nodes_with(tmp_path, [COMPOSED, APART, "Al"])
    pq.write_table(pa.table({"k": [APART, "Al"], "x": [1, 2]}), tmp_path / "t.parquet")
    with pytest.warns(gf.GraphfeedWarning, match="Unicode"):
        gf.open_features(tmp_path / "t.parquet", id_column="k", ids=[COMPOSED, "Al"], fill=0)
    assert pairs(imported(tmp_path, f"src,dst\n{APART},Al\n")) == [(APART, "Al")]


@pytest.mark.parametrize(
    "text",
    ["0 1 2 3\n1 2\n2 3\n3 0\n", "0,1\n1,2,3\n2,3\n", "node,friends\n0,1\n1,2\n2,3 0\n"],
)
def test_an_adjacency_list_is_named(tmp_path, text):
    with pytest.raises(gf.DatasetError, match="adjacency list") as caught:
        imported(tmp_path, text)
    assert "skip_lines" not in str(caught.value)


@pytest.mark.parametrize("text", ['src,dst\n0,"[1, 2]"\n1,[2]\n', "src\tdst\n0\t1,2\n1\t2,0\n"])
def test_ids_that_are_lists_of_neighbours_warn(tmp_path, text):
    with pytest.warns(gf.GraphfeedWarning, match="line 2.*adjacency list"):
        imported(tmp_path, text)


def test_an_even_adjacency_list_is_known_by_its_name(tmp_path):
    with pytest.raises(gf.DatasetError, match="adjacency list"):
        gf.import_dataset(put(tmp_path, "g.adjlist", "0 1 2\n1 2 0\n2 0 1\n"), tmp_path / "out")


def viewed(cells):
    if pa.types.is_list(cells.type):
        return pa.array(cells.to_pylist(), pa.list_view(cells.type.value_type))
    return cells.cast(pa.string_view()) if cells.type == pa.string() else cells


def in_dictionary(cells):
    return pa.DictionaryArray.from_arrays(pa.array(range(len(cells)), pa.int8()), cells)


def large(cells):
    kinds = {pa.string(): pa.large_string(), pa.list_(pa.float64()): pa.large_list(pa.float64())}
    return cells.cast(kinds.get(cells.type, cells.type))


STORED = {
    "view": viewed,
    "large": large,
    "dictionary": in_dictionary,
    "dictionary of views": lambda cells: in_dictionary(viewed(cells)),
    "run ends": lambda cells: cells if pa.types.is_list(cells.type) else pc.run_end_encode(cells),
}


@pytest.mark.parametrize("how", STORED)
@pytest.mark.parametrize("ids", [["b", "a", "c"], [1, 0, 2]])
def test_every_way_to_store_a_column_is_read(tmp_path, how, ids):
    columns = {"id": ids, "to": ids[::-1], "kind": ["x", "x", "y"], "age": [7, 7, 9], "v": MATRIX}
    batch = pa.record_batch({name: STORED[how](pa.array(cells)) for name, cells in columns.items()})
    with pa.ipc.new_file(path := tmp_path / "t.arrow", batch.schema) as writer:
        writer.write(batch)
    options = {path: {"src": "id", "dst": "to", "columns": "v"}}
    data = gf.import_dataset(
        path, tmp_path / "o", nodes=path, features={"f": path}, file_options=options
    )
    by_id = [MATRIX[1], MATRIX[0], MATRIX[2]]
    assert pairs(data) == list(zip(ids, ids[::-1], strict=True))
    assert [rows(data.edata[name]) for name in ("kind", "age", "v")] == [
        [0, 0, 1],
        [7, 7, 9],
        MATRIX,
    ]
    assert rows(data.ndata["f"]) == rows(data.ndata["v"]) == by_id
    known = STORED[how](pa.array(sorted(ids)))
    assert rows(gf.open_features(path, id_column="id", ids=known, columns="v")) == by_id
    assert rows(gf.open_features(path, id_column="id", ids=data.ids(), columns="age")) == [7, 7, 9]
    assert data.ids().find(known).tolist() == [0, 1, 2]
