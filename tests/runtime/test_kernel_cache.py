"""A fault in the cache of compiled kernels costs only the time to compile them again."""

import shutil

import numba
import numpy as np
import pytest
from support import run_script

from graphfeed._runtime.kernel import kernel

MARK = 0x1122334455667788  # a constant that can be found in the machine code


def marked(values):
    return values[0] + MARK


def call(dtype=np.int64):
    """Call it as a new process would, and say whether the code came from the cache."""
    fresh = kernel(marked)
    assert fresh(np.array([-1], dtype)) == MARK - 1
    return bool(fresh.stats.cache_hits)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    assert (call(), call()) == (False, True)
    return tmp_path / "cache"


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: bytes(len(data)),
        lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:],
    ],
    ids=["empty", "cut", "zeros", "bit"],
)
def test_a_damaged_file_is_replaced(cache, files, damage):
    (path,) = cache.rglob(files)
    path.write_bytes(damage(path.read_bytes()))
    assert (call(), call()) == (False, True)


def test_damaged_machine_code_never_runs(cache):
    (path,) = cache.rglob("*.nbc")
    data, constant = path.read_bytes(), MARK.to_bytes(8, "little")
    if constant not in data:
        pytest.skip("this processor's code holds a constant in pieces")
    path.write_bytes(data.replace(constant, bytes(8)))
    assert (call(), call()) == (False, True)


def test_the_code_for_another_dtype_never_runs(cache):
    (wide,) = cache.rglob("*.nbc")
    call(np.int8)
    (narrow,) = set(cache.rglob("*.nbc")) - {wide}
    shutil.copy(wide, narrow)
    assert (call(np.int8), call(np.int8)) == (False, True)


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_a_file_that_can_be_neither_read_nor_replaced_is_passed_over(cache, files):
    (path,) = cache.rglob(files)
    path.unlink()
    path.mkdir()  # permissions would not stop root
    assert (call(), call()) == (False, False)


def test_the_folder_may_go_between_import_and_first_use(cache):
    fresh = kernel(marked)
    shutil.rmtree(cache)
    cache.touch()
    assert fresh(np.array([1])) == MARK + 1


@pytest.mark.slow
@pytest.mark.parametrize("room", [0, 4096])
def test_kernels_run_on_a_full_disk_and_leave_no_part_of_a_file(tmp_path, room):
    script = f"""
        import resource
        import graphfeed as gf

        build = gf.Topology.from_edges
        resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
        print(build([0, 1, 0], [1, 2, 2]).in_degrees().tolist())
    """
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    assert run_script(tmp_path, script, **variables) == "[0, 1, 2]\n"
    assert not list(tmp_path.rglob("*.tmp.*"))
