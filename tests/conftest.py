import gc
import os

import pytest
import torch
from hypothesis import HealthCheck, settings
from reference import World
from support import need

os.environ.setdefault("DGLBACKEND", "pytorch")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Hide the imported libraries' objects from the collector, which would walk them all.

    On Python 3.10, pyarrow also has it search them for each block of CSV that it parses.
    """
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def dgl():
    module = need("dgl")
    module.seed(0)
    return module


@pytest.fixture
def pyg():
    return need("pyg")


def _kinds(*names):
    return [pytest.param(name, marks=pytest.mark.interop) for name in names]


@pytest.fixture(params=_kinds("native", "dgl", "pyg"))
def kind(request):
    """Each kind of plain graph."""
    need(request.param)
    return request.param


@pytest.fixture(params=_kinds("native", "dgl"))
def block_kind(request):
    need(request.param)
    return request.param


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("it needs a GPU")


@pytest.fixture(params=["untyped", "typed"])
def world(request):
    return World(request.param == "typed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("services"):
        report.outcome, report.longrepr = "failed", f"it may not skip: {report.longrepr}"
    return report


@pytest.fixture(scope="module")
def client():
    distributed = need("dask")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
