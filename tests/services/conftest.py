import os
import uuid
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
from proxy import HdfsProxy, Proxy


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker("services")


pytest_collection_modifyitems = pytest.hookimpl(tryfirst=True)(pytest_collection_modifyitems)


class Server(NamedTuple):
    """A place of one test's own on a server, reached directly and through a proxy."""

    url: str
    options: dict
    proxy: object
    proxied_url: str
    proxied_options: dict


def s3_options(port):
    return {"key": "test", "secret": "test", "endpoint_url": f"http://127.0.0.1:{port}"}


@pytest.fixture
def s3():
    port, url = (
        urlsplit(os.environ["AWS_ENDPOINT_URL"]).port,
        f"{os.environ['TEST_S3_URL']}/{uuid.uuid4().hex}",
    )
    proxy = Proxy(port)
    yield Server(url, s3_options(port), proxy, url, s3_options(proxy.port))
    proxy.stop()


@pytest.fixture
def hdfs():
    url = f"{os.environ['TEST_HDFS_URL']}/{uuid.uuid4().hex}"
    port = urlsplit(url).port
    proxy = HdfsProxy(port, int(os.environ["TEST_HDFS_DATA_PORT"]))
    yield Server(url, {}, proxy, url.replace(f":{port}", f":{proxy.port}"), {})
    proxy.stop()


@pytest.fixture
def redis():
    import redis

    url = os.environ["TEST_REDIS_URL"]
    port = urlsplit(url).port
    redis.Redis.from_url(url).flushdb()
    proxy = Proxy(port)
    yield Server(url, {}, proxy, url.replace(f":{port}", f":{proxy.port}"), {})
    proxy.stop()


@pytest.fixture(params=["s3", "hdfs"])
def server(request):
    return request.getfixturevalue(request.param)
