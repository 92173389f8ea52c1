"""Plans over features on real servers."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from plans import check_rows, loader_in, planned, prepare, table

import graphfeed as gf
from graphfeed.io import spool
from graphfeed.io.remote import open_folder


def upload(server, path):
    open_folder(server.url, server.options).write(path.name, path.read_bytes())
    return f"{server.url}/{path.name}"


@pytest.mark.parametrize("method", ["direct", "kept", "windows"])
def test_remote_features_under_each_method(server, tmp_path, method):
    url = upload(server, prepare(tmp_path) / "feat.npy")
    feat = gf.open_features(url, storage_options=server.options, keep_bytes=0)
    loader = loader_in(tmp_path, feat, shuffle=True)
    planned(loader, method, tmp_path, memory="3MB")
    check_rows(loader, table())
    assert (loader.stats.source_bytes == 0) == (method == "kept")


def test_packs_are_tied_to_the_remote_file(server, tmp_path):
    def make():
        feat = gf.open_features(url, storage_options=server.options, keep_bytes=0)
        loader = loader_in(tmp_path, feat)
        return loader, planned(loader, "kept", tmp_path).reused

    url = upload(server, prepare(tmp_path) / "feat.npy")
    (old, first), (_, second) = make(), make()
    np.save(tmp_path / "feat.npy", table(seed=1))
    upload(server, tmp_path / "feat.npy")
    new, third = make()
    assert (first, second, third) == (False, True, False)
    check_rows(new, table(seed=1))
    with pytest.raises(gf.FeatureError, match="has changed"):
        next(iter(old))


def test_a_remote_parquet_table(server, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    cells = pa.FixedSizeListArray.from_arrays(table().reshape(-1), 64)
    pq.write_table(pa.table({"x": cells}), prepare(tmp_path) / "x.pq", use_dictionary=False)
    feat = gf.open_features(upload(server, tmp_path / "x.pq"), storage_options=server.options)
    loader = loader_in(tmp_path, feat)
    planned(loader, "kept", tmp_path)
    check_rows(loader, table())
