import pickle

import numpy as np
import plans
import pytest
import torch
from file_server import FileServer
from support import assert_same

import graphfeed as gf
from graphfeed.features import row_file, row_writer

ROWS = 3000


def rows(storage):
    return storage.fetch(np.arange(len(storage)))


def awkward_columns(count=ROWS):
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((12, count))
    normal[0, 1], normal[1, 2], normal[2, [3, 4]] = 100, -100, (100, -100)
    sparse = rng.random(count) < 0.1
    columns = [
        *normal[:4],
        *(np.full(count, each) for each in (0, 0.1, -7e20)),
        sparse,
        sparse * (50 + normal[4]),
        np.where(np.arange(count) == 5, 1e6, 3.0),
        1e6 + normal[5],
        1e6 + normal[6] * 30,
        np.exp(3 * normal[7]),
        rng.standard_cauchy(count),
        normal[8] * 1e-30,
        normal[9] * 1e30,
        -abs(normal[10]),
        rng.integers(5, size=count),
        normal[11].round(),
    ]
    return np.stack(columns, 1).astype(np.float32)


def assert_within_bounds(storage, x, bits):
    exact, found = torch.as_tensor(x).double(), rows(storage).double()
    assert ((found - exact).abs() <= storage.error).all()
    assert (storage.error <= 2 * (exact.amax(0) - exact.amin(0)) / (2**bits - 2)).all()
    assert (found[exact == 0] == 0).all()


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("width", [1, 2, 15, 19, 31, 32, 33, 100])
def test_values_lie_within_the_error_and_that_within_its_bound(bits, width):
    x = np.tile(awkward_columns(), 6)[:, :width]
    storage = gf.quantize(x, bits=bits)
    assert (storage.shape, storage.dtype, storage.bits) == (x.shape, torch.float32, bits)
    assert storage.undecoded().row_bytes == -(-width * bits // 8)
    assert_within_bounds(storage, x, bits)
    # What a GPU would do gives the very same bits.
    assert_same(storage.look_up(rows(storage.undecoded())), rows(storage))


@pytest.mark.parametrize("seed", range(20))
def test_the_bounds_hold_for_any_scale_offset_and_length(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(rng.uniform(0.7, 9, 40), (rng.choice([1, 2, 7, 900]), 40))
    x = x * 10.0 ** rng.integers(-6, 6, 40) + 10.0 ** rng.integers(-6, 7, 40) * rng.normal(size=40)
    x, bits = (
        (x * (rng.random(x.shape) < rng.uniform(0.2, 2, 40))).astype(np.float32),
        4 << seed % 2,
    )
    assert_within_bounds(gf.quantize(x, bits=bits), x, bits)


@pytest.mark.parametrize(("bits", "most"), [(8, 0.02), (4, 0.3)])
def test_an_outlier_does_not_flatten_its_column(bits, most):
    x = awkward_columns()[:, :3]
    assert np.median(abs(rows(gf.quantize(x, bits=bits)).numpy() - x), axis=0).max() < most


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_types_are_decoded_within_their_error(tmp_path, dtype):
    x = torch.from_numpy(awkward_columns()[:, [0, 1, 2, 3, 4, 5, 7, 17] * 3]).to(dtype)
    storage = gf.quantize(x, tmp_path / "x.gf", dtype=dtype)
    assert rows(storage).dtype == gf.open_features(tmp_path / "x.gf").dtype == dtype
    assert_within_bounds(storage, x, 8)
    assert_same(storage.look_up(rows(storage.undecoded())), rows(storage))
    half = gf.open_features(tmp_path / "x.gf", dtype="float16")
    assert ((rows(half).double() - x.double()).abs() <= half.error).all()


@pytest.mark.parametrize("bits", [8, 4])
def test_a_large_fetch_equals_small_ones(bits):
    storage = gf.quantize(np.tile(awkward_columns(), 3), bits=bits)
    ids = np.random.default_rng(0).integers(ROWS, size=70_001)
    assert_same(storage.fetch(ids), rows(storage)[ids])
    for bad in (ROWS, -1):
        ids[60_000] = bad
        with pytest.raises(gf.IdError, match=f"no row {bad}"):
            storage.fetch(ids)


@pytest.mark.parametrize("shape", [(9,), (9, 2, 3), (0, 4)])
def test_rows_keep_their_shape(tmp_path, shape):
    x = torch.ones(shape)
    for storage in (gf.quantize(x), gf.quantize(x, tmp_path / "x.gf", bits=4)):
        assert_same(rows(pickle.loads(pickle.dumps(storage))), x)
        assert storage.error.shape == shape[1:]
        assert storage.fetch(np.arange(len(x)), "meta").shape == shape


def test_a_dict_gives_a_dict(tmp_path):
    given = {"user": np.ones((3, 2)), ("user", "likes", "post"): np.full((4, 1), 2)}
    assert rows(gf.quantize(given, tmp_path)["user"]).tolist() == [[1, 1]] * 3
    assert rows(gf.open_features(tmp_path / "user+likes+post.gf")).tolist() == [[2]] * 4


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_refused_by_position(tmp_path, value):
    x = np.ones((40_000, 40), np.float32)
    x[39_000, 33] = value
    with pytest.raises(gf.FeatureError, match=f"{value} in row 39,000, column 33"):
        gf.quantize(x, tmp_path / "x.gf")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        ([[1.0]], {"bits": 6}, ValueError, "bits must be one of 8, 4"),
        ([[1.0]], {"dtype": torch.int8}, gf.FeatureError, "decoded to float16"),
        ([[1.0, 1e6]], {"dtype": torch.float16}, gf.FeatureError, "column 1 .* too far"),
        ([[-3e38], [3e38]], {}, gf.FeatureError, "column 0 .* too far"),
        ([[]], {}, gf.FeatureError, "no columns"),
    ],
)
def test_bad_arguments_are_named(x, options, error, message):
    with pytest.raises(error, match=message):
        gf.quantize(np.array(x, np.float32), **options)


def test_only_our_own_file_is_replaced_and_never_the_input(tmp_path):
    np.save(mine := tmp_path / "x.npy", x := np.ones((5, 2), np.float32))
    with pytest.raises(gf.StoreExistsError, match="graphfeed did not write it"):
        gf.quantize(2 * x, mine)
    assert np.array_equal(np.load(mine), x)
    gf.quantize(x, ours := tmp_path / "x.gf")
    storage = gf.quantize(2 * x, ours)
    assert rows(storage).tolist() == (2 * x).tolist()
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(gf.StoreExistsError, match="the input itself"):
        gf.quantize(storage, tmp_path / "link/x.gf", bits=4)
    gf.propagate(gf.Topology.from_edges([0], [4]), x, ours)
    with pytest.raises(gf.StoreExistsError, match="the input itself"):
        gf.quantize(np.load(ours, mmap_mode="r")[:, :2], ours)


def test_a_fault_in_one_type_leaves_all_files_alone(tmp_path):
    with pytest.raises(gf.FeatureError, match="of type 'b' have nan"):
        gf.quantize({"a": np.ones((2, 2)), "b": np.full((2, 2), np.nan)}, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_error_is_that_after_the_cast(dtype):
    years = torch.arange(1990, 2020).to(dtype)[:, None]
    assert gf.quantize(years, dtype=dtype).error.tolist() == [0]


def test_a_failed_write_keeps_the_earlier_file(tmp_path, monkeypatch):
    gf.quantize(np.ones((5, 2)), tmp_path / "x.gf")

    def fail(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(row_writer.RowWriter, "add", fail)
    with pytest.raises(OSError, match="No space"):
        gf.quantize(np.zeros((5, 2)), tmp_path / "x.gf")
    assert [path.name for path in tmp_path.iterdir()] == ["x.gf"]
    assert rows(gf.open_features(tmp_path / "x.gf")).sum() == 10


def test_every_flipped_bit_and_every_cut_is_noticed(tmp_path):
    gf.quantize(awkward_columns(20)[:, :3], path := tmp_path / "x.gf")
    sound = path.read_bytes()
    assert np.load(path).dtype.names == ("codes",)
    places = [8, 9, *range(0, 140, 3), 2000, *range(4095, len(sound), 3), len(sound) - 1]
    flipped = [sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :] for at in places]
    for data in [*flipped, sound[:-1], sound[:4156], sound[:100], sound + b"\n"]:
        path.write_bytes(data)
        assert row_file.problem_of(*row_file.row_files_at(path, None))
        with pytest.raises((gf.FeatureError, gf.StoreVersionError)):
            gf.open_features(path)


def test_a_later_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(row_file, "KIND", row_file.KIND._replace(version=2))
        gf.quantize(np.ones((5, 2)), tmp_path / "x.gf")
    with pytest.raises(gf.StoreVersionError, match="Upgrade graphfeed"):
        gf.open_features(tmp_path / "x.gf")


@pytest.mark.parametrize("keep_bytes", [0, "1GB"])
def test_a_remote_file_gives_the_same_bits(tmp_path, keep_bytes):
    pytest.importorskip("aiohttp")
    local, server = gf.quantize(awkward_columns(), tmp_path / "x.gf", bits=4), FileServer("x.gf")
    try:
        server.put((tmp_path / "x.gf").read_bytes())
        remote = gf.open_features(f"{server.url}/x.gf", keep_bytes=keep_bytes)
        assert_same(rows(remote), rows(local))
    finally:
        server.stop()


@pytest.mark.parametrize("method", plans.BUDGETS)
def test_a_plan_holds_codes_and_gives_the_same_bits(tmp_path, method):
    storage = gf.quantize(plans.table(shape=(4 * plans.WIDTH,)), tmp_path / "x.gf")
    gf.write_samples(tmp_path / "store", plans.batches(shuffle=True), epochs=2)
    loader = plans.loader_in(tmp_path, storage)
    report = plans.planned(loader, method, tmp_path / "packs")
    plans.check_rows(loader, rows(storage).numpy())
    assert report.pack_bytes < loader.stats.feature_bytes["feat"] / 4
    if method == "kept":
        again = plans.loader_in(tmp_path, gf.open_features(tmp_path / "x.gf"))
        assert plans.planned(again, method, tmp_path / "packs").reused
