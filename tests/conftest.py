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
