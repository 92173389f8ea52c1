"""The real clients for HTTP, Azure and GCS, against a server on loopback."""

import io
import urllib.request
from typing import NamedTuple

import fsspec
import numpy as np
import pytest
from file_server import FileServer
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from support import need

import graphfeed as gf
from graphfeed.io.remote import open_folder

ROWS = np.arange(40_000, dtype=np.float32).reshape(-1, 4)


def npy(rows):
    np.save(file := io.BytesIO(), rows)
    return file.getvalue()


@pytest.fixture
def server():
    server = FileServer("feat.npy")
    server.put(npy(ROWS))
    yield server
    server.stop()


class Place(NamedTuple):
    folder: str
    options: dict

    def open(self, name="feat.npy"):
        url = f"{self.folder}/{name}"
        return gf.open_features(url, storage_options=self.options, keep_bytes=0)


@pytest.fixture
def http(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Place(server.url, {})


@pytest.fixture
def azure(http, monkeypatch):
    """The client's own retries, which take a minute to run out, have run out at once."""
    need("adlfs")
    from azure.storage.blob._shared.policies import StorageRetryPolicy

    monkeypatch.setattr(StorageRetryPolicy, "increment", lambda *arguments, **options: False)
    account = f"AccountName=test;AccountKey=dGVzdA==;BlobEndpoint={http.folder}/test"
    options = {"connection_string": f"DefaultEndpointsProtocol=http;{account}"}
    return Place("az://box", {**options, "skip_instance_cache": True})


@pytest.fixture
def gcs(http, monkeypatch):
    """The plain client, without its retries. The extended one would ask Google about the bucket."""
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    # Its telemetry and its search for credentials would each ask a metadata server.
    for switch in ("GCSFS_NO_TELEMETRY", "DO_NOT_TRACK", "NO_GCE_CHECK"):
        monkeypatch.setenv(switch, "true")
    for address in ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"):
        monkeypatch.setenv(address, http.folder.removeprefix("http://"))
    plain = need("gcsfs").core.GCSFileSystem
    fsspec.register_implementation("gs", plain, clobber=True)
    monkeypatch.setattr(plain, "_request", plain._request.__wrapped__)
    options = {"token": "anon", "project": "test", "endpoint_url": http.folder}
    return Place("gs://box", {**options, "skip_instance_cache": True})


@pytest.fixture(
    params=["http", *(pytest.param(name, marks=pytest.mark.slow) for name in ("azure", "gcs"))]
)
def place(request):
    return request.getfixturevalue(request.param)


def assert_notices_a_change(storage, server):
    assert np.array_equal(storage.fetch([7, 9_999]), ROWS[[7, 9_999]])
    server.put(npy(-ROWS))
    with pytest.raises(gf.FeatureError, match=r"feat\.npy' has changed"):
        storage.fetch([7])


def test_a_file_that_changes_but_keeps_its_size_is_noticed(server, place):
    assert_notices_a_change(place.open(), server)


@pytest.mark.parametrize("header", ["ETag", "Last-Modified", "Content-MD5", "Digest"])
def test_any_header_may_give_the_version(server, http, header):
    server.version_headers = [header]
    assert_notices_a_change(http.open(), server)


@pytest.mark.slow
def test_azure_is_asked_although_it_has_listed_the_folder(server, azure):
    assert_notices_a_change(azure.open("feat*"), server)


@pytest.mark.slow
def test_azures_time_serves_where_it_gives_no_etag(server, azure):
    server.version_headers = ["Last-Modified"]
    assert_notices_a_change(azure.open(), server)


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504, None])
def test_faults_that_pass_are_waited_out(server, place, status):
    server.faults = [status] * 2
    storage = place.open()
    server.faults = [status] * 2
    assert np.array_equal(storage.fetch([7]), ROWS[[7]])
    assert not server.faults


@pytest.mark.parametrize(
    ("status", "error"),
    [(401, gf.AccessError), (403, gf.AccessError), (404, FileNotFoundError), (400, gf.RemoteError)],
)
def test_faults_that_last_are_told_at_once(server, place, status, error):
    storage = place.open()
    server.faults = [status] * 2
    with pytest.raises(error, match=r"feat\.npy"):
        storage.fetch([7])
    assert server.faults == [status]


def test_a_read_past_the_end_is_empty(server, place):
    folder = open_folder(place.folder, place.options)
    assert len(folder.read("feat.npy", len(server.data), len(server.data) + 9)) == 0


class BufferedFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        headers = {"Range": f"bytes={start}-{end - 1}"}
        with urllib.request.urlopen(urllib.request.Request(self.fs.url, headers=headers)) as reply:
            return reply.read()


class Buffered(AbstractFileSystem):
    """As WebHDFS's client, it reads only through a file, to which it passes no options."""

    protocol, cachable = "buffered", False

    def __init__(self, address, size):
        super().__init__()
        self.url, self._size = address, size

    def info(self, path, **options):
        return {"name": path, "type": "file", "size": self._size}

    def _open(self, path, mode="rb", **options):
        return BufferedFile(self, path, mode)


def test_a_buffered_file_system_reads_only_what_is_asked_for(server, http):
    fsspec.register_implementation("buffered", Buffered, clobber=True)
    options = {"address": f"{server.url}/feat.npy", "size": len(server.data)}
    storage = Place("buffered://box", options).open()
    assert np.array_equal(storage.fetch([7]), ROWS[[7]])
    assert server.sent < len(server.data) / 2
