import ctypes
import math
import mmap
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same

import graphfeed as gf
from graphfeed.features import gather

DTYPES = [
    *(torch.bool, torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64),
]
LAYOUTS = {
    "dense": lambda t: t,
    "every other row": lambda t: t.repeat_interleave(2, 0)[::2],
    "column-major": lambda t: t.transpose(0, -1).contiguous().transpose(0, -1),
    "one row repeated": lambda t: t[:1].expand(t.shape),
    "some columns": lambda t: torch.cat([t, t], -1)[..., : t.shape[-1]],
}


def random_bits(shape, dtype, seed=0):
    """Any bit pattern at all, NaNs with payloads included."""
    if not math.prod(shape):
        return torch.empty(shape, dtype=dtype)
    top = 2 if dtype == torch.bool else 256
    data = np.random.default_rng(seed).integers(top, size=math.prod(shape) * dtype.itemsize)
    return torch.from_numpy(data.astype(np.uint8)).view(dtype).view(shape)


def indexed(table, ids):
    """Plain indexing, on integers of the same size so that no NaN is touched."""
    whole = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[table.itemsize]
    return table.view(whole)[torch.as_tensor(ids, dtype=torch.int64)].view(table.dtype)


@given(
    rows=st.integers(1, 40),
    row_shape=st.lists(st.integers(0, 9), max_size=3),
    dtype=st.sampled_from(DTYPES),
    layout=st.sampled_from(list(LAYOUTS)),
    as_array=st.booleans(),
    data=st.data(),
)
def test_rows_equal_plain_indexing(rows, row_shape, dtype, layout, as_array, data):
    table = LAYOUTS[layout](random_bits((rows, *row_shape), dtype))
    ids = data.draw(st.lists(st.integers(0, rows - 1), max_size=80))
    storage = gf.as_storage(table.numpy() if as_array and dtype != torch.bfloat16 else table)
    id_type = data.draw(st.sampled_from([torch.int64, torch.int32, torch.uint8]))
    assert_same(storage.fetch(torch.tensor(ids, dtype=id_type), "cpu"), indexed(table, ids))
    assert (storage.shape, storage.dtype) == (table.shape, dtype)


@pytest.mark.slow
@pytest.mark.parametrize(
    "width", [1, 4, 8, 63, 64, 65, 80, 96, 112, 127, 128, 400, 1433, 1456, 70_001]
)
@pytest.mark.parametrize("threads", ["1", "3"])
def test_large_gathers_are_exact_on_any_number_of_threads(width, threads, monkeypatch):
    monkeypatch.setenv("GRAPHFEED_THREADS", threads)
    table = random_bits((211, width), torch.uint8).numpy()
    count = 3 * gather.THREAD_BYTES // max(width, 64) + 37
    ids = np.random.default_rng(0).integers(len(table), size=count)
    assert np.array_equal(gf.as_storage(table).fetch(ids).numpy(), table[ids])


@pytest.mark.parametrize("offset", [0, 8])
@pytest.mark.parametrize("extra", [None, 0, 1, 3, 64])
@pytest.mark.parametrize("width", [77, 80])
def test_a_gather_fills_its_output_and_writes_nothing_outside(width, extra, offset):
    table = random_bits((50, width), torch.uint8).numpy()
    ids = np.arange(101 if extra is None else 64 * (gather.STREAM_BYTES // 4096) + extra) % 50
    space = np.full(len(ids) * width + 256, 0xAB, np.uint8)
    start = -space.ctypes.data % 64 + 64 + offset
    assert gather.gather_rows(table.ctypes.data, 50, width, width, ids, space.ctypes.data + start)
    before, rows, after = np.split(space, [start, start + len(ids) * width])
    assert np.array_equal(rows, table[ids].reshape(-1))
    assert set(before.tolist()) == set(after.tolist()) == {0xAB}


@pytest.mark.parametrize("width", [64, 65, 400])
def test_a_gather_reads_nothing_outside_its_table(width):
    """The table fills the pages between two that may not be touched."""
    page = mmap.PAGESIZE
    space = np.frombuffer(mmap.mmap(-1, (width + 2) * page), np.uint8)
    table = space[page:-page].reshape(page, width)
    table[:] = random_bits(table.shape, torch.uint8).numpy()
    for guard in (space[:page], space[-page:]):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), page, 0)
    ids = np.resize([0, page - 1, page - 1], gather.STREAM_BYTES // width + 1)
    assert np.array_equal(gf.as_storage(table).fetch(ids).numpy(), table[ids])


@pytest.mark.parametrize("bad", [-1, 10, 2**62])
def test_a_streamed_gather_checks_its_ids(bad):
    ids = np.zeros(gather.STREAM_BYTES // 80 + 1, np.int64)
    ids[1000] = bad
    with pytest.raises(gf.IdError, match=f"10 rows, and no row {bad}"):
        gf.as_storage(torch.zeros(10, 20)).fetch(ids)


@pytest.mark.parametrize("bad", [-1, 10, 2**31, 2**62, -(2**63)])
@pytest.mark.parametrize("layout", ["dense", "column-major"])
@pytest.mark.parametrize("count", [3, 200_000])
def test_an_id_out_of_range_is_an_error(bad, layout, count):
    table = LAYOUTS[layout](torch.zeros(10, 20))
    ids = torch.zeros(count, dtype=torch.int64)
    ids[-2] = bad
    for storage in (gf.as_storage(table), gf.as_storage(table.numpy())):
        with pytest.raises(gf.IdError, match=f"10 rows, and no row {bad}"):
            storage.fetch(ids, "cpu")


@pytest.mark.parametrize("ids", [[0.0], [True], np.array([2**63], np.uint64), [2**70]])
def test_ids_must_be_integers_that_fit(ids):
    with pytest.raises(gf.IdError):
        gf.as_storage(torch.zeros(3)).fetch(ids, "cpu")


def test_later_changes_to_the_table_are_seen_even_if_its_memory_moves():
    table = torch.zeros(4, 2)
    storage = gf.as_storage(table)
    table.share_memory_()
    table[2] = 5
    assert storage.fetch([2]).tolist() == [[5, 5]]


def test_a_scan_gives_every_row_in_order():
    table = torch.randn(10, 3)
    starts, runs = zip(*gf.as_storage(table).scan(4), strict=True)
    assert starts == (0, 4, 8)
    assert_same(torch.cat(runs), table)


@pytest.mark.parametrize(
    ("features", "words"),
    [
        (torch.zeros(3, requires_grad=True), r"embedding\(ids\)"),
        (torch.nn.Embedding(3, 2), r"embedding\(ids\)"),
        (torch.tensor(1.0), "one row per id"),
        (np.array(["a"]), "numbers or booleans"),
        (np.ma.array([1.0], mask=[True]), "masked"),
        ("feat.npy", "open_features"),
    ],
)
def test_what_cannot_be_a_storage_is_refused(features, words):
    with pytest.raises((gf.FeatureError, TypeError), match=words):
        gf.as_storage(features)


TABLE = np.arange(60, dtype=np.float32).reshape(5, 3, 4)
IDS = [4, 0, 4, 2]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i2", ">c8", "?"])
def test_npy_files_in_any_order_and_endianness(tmp_path, order, dtype):
    np.save(tmp_path / "x.npy", np.array(TABLE, dtype, order=order))
    storage = gf.open_features(tmp_path / "x.npy")
    expected = torch.from_numpy(TABLE[IDS].astype(np.dtype(dtype).newbyteorder("=")))
    assert_same(storage.fetch(IDS), expected)
    assert_same(pickle.loads(pickle.dumps(storage)).fetch(IDS), expected)


def test_dtype_casts_on_load(tmp_path):
    np.save(tmp_path / "x[0]*.npy", TABLE)
    storage = gf.open_features(f"file://{tmp_path}/x[0]*.npy", dtype="bfloat16")
    assert_same(storage.fetch(IDS), torch.from_numpy(TABLE[IDS]).bfloat16())


def test_a_raw_array_named_npy_is_told_by_its_content(tmp_path):
    TABLE.tofile(tmp_path / "x.npy")
    with pytest.raises(gf.FeatureError, match=r"no \.npy header.*source_dtype"):
        gf.open_features(tmp_path / "x.npy")
    for shape in (TABLE.shape, (-1, 3, 4)):
        storage = gf.open_features(tmp_path / "x.npy", source_dtype="float32", shape=shape)
        assert_same(storage.fetch(IDS), torch.from_numpy(TABLE[IDS]))
    with pytest.raises(gf.FeatureError, match="has 240 bytes"):
        gf.open_features(tmp_path / "x.npy", source_dtype="float32", shape=(4, 3, 4))


def test_raw_arrays_of_types_that_numpy_lacks_or_of_the_other_endianness(tmp_path):
    table = torch.from_numpy(TABLE)
    table.bfloat16().view(torch.int16).numpy().tofile(tmp_path / "b")
    TABLE.astype(">f4").tofile(tmp_path / "e")
    for name, source in (("b", torch.bfloat16), ("b", "bfloat16"), ("e", ">f4")):
        options = {"source_dtype": source, "shape": TABLE.shape, "dtype": torch.float32}
        assert_same(gf.open_features(tmp_path / name, **options).fetch(IDS), table[IDS])


def test_the_header_of_an_npy_opened_as_raw_is_never_data(tmp_path):
    with open(tmp_path / "x.bin", "wb") as file:
        np.save(file, TABLE)
    storage = gf.open_features(tmp_path / "x.bin", source_dtype="float32", shape=TABLE.shape)
    assert_same(storage.fetch(IDS), torch.from_numpy(TABLE[IDS]))
    with pytest.raises(gf.FeatureError, match="contradicts"):
        gf.open_features(tmp_path / "x.bin", source_dtype="float32", shape=(-1, 4))


def test_damaged_files_are_refused(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, TABLE)
    whole = path.read_bytes()
    for data, words in ((whole[:-1], "truncated"), (whole[:20], "damaged"), (b"", "no .npy")):
        path.write_bytes(data)
        with pytest.raises(gf.FeatureError, match=words):
            gf.open_features(path)
    np.save(path, np.array([{}], object))
    with pytest.raises(gf.FeatureError, match="numbers or booleans"):
        gf.open_features(path)


def test_a_file_cut_short_while_open_is_an_error_not_a_crash(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((10_000, 10)))
    storage = gf.open_features(tmp_path / "x.npy")
    np.save(tmp_path / "x.npy", np.zeros((1, 10)))
    with pytest.raises(gf.FeatureError, match="cut short"):
        storage.fetch([9_999])
