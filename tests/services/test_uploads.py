"""A large file goes to S3 in parts."""

import re
from collections import Counter

import numpy as np
import pytest
import s3fs

import graphfeed as gf
from graphfeed.io import s3 as s3_client
from graphfeed.io.remote import open_folder

DATA = np.random.default_rng(0).bytes(16 << 20)


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(s3_client, "PART_BYTES", 5 << 20)


def fail(s3, pattern, *faults):
    left = list(faults)
    s3.proxy.fault = lambda request: left.pop() if left and re.match(pattern, request) else None


def requests(s3, pattern):
    return Counter(found[1] for each in s3.proxy.requests if (found := re.match(pattern, each)))


@pytest.mark.parametrize("fault", [503, "reset"])
def test_a_fault_repeats_only_its_own_part(s3, fault):
    fail(s3, rb"PUT \S*partNumber=3", fault, fault)
    open_folder(s3.url, s3.proxied_options).write("large", DATA)
    assert requests(s3, rb"PUT \S*partNumber=(\d)") == {b"1": 1, b"2": 1, b"3": 3, b"4": 1}
    assert open_folder(s3.url, s3.options).read("large", 0, len(DATA) + 1).tobytes() == DATA


def test_a_fault_at_the_end_repeats_no_part(s3):
    fail(s3, rb"POST \S*uploadId", 503)
    open_folder(s3.url, s3.proxied_options).write("large", DATA)
    assert s3.proxy.faults == [503]
    assert requests(s3, rb"(PUT) ") == {b"PUT": 4}


def test_an_upload_that_fails_is_aborted(s3):
    fail(s3, rb"PUT \S*partNumber=2", 400)
    with pytest.raises(gf.RemoteError, match="large' failed"):
        open_folder(s3.url, s3.proxied_options).write("large", DATA)
    assert requests(s3, rb"(DELETE) \S*uploadId") == {b"DELETE": 1}
    assert not s3fs.S3FileSystem(**s3.options).exists(f"{s3.url}/large")
