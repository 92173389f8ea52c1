import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support import ROOT, run_script

import graphfeed as gf


def test_every_public_name_exists():
    assert all(getattr(gf, name) is not None for name in gf.__all__)
    assert not hasattr(gf, "nonesuch")


def test_type_checkers_see_every_public_name():
    declared = re.findall(r"import (\w+) as \1$", Path(gf.__file__).read_text(), re.M)
    assert sorted([*declared, *gf._EXPORTS["errors"]]) == gf.__all__


def test_no_two_modules_have_one_name():
    names = Counter(path.name for path in (ROOT / "src/graphfeed").rglob("*.py"))
    assert [name for name, count in names.items() if count > 1] == ["__init__.py"]


@pytest.mark.slow
def test_imports_are_lazy(tmp_path):
    script = """
        import sys
        import graphfeed as gf, graphfeed.cli.main
        print(sorted({"torch", "numpy", "numba"} & set(sys.modules)))
        for name in gf.__all__:
            getattr(gf, name)
        print(sorted({"dgl", "torch_geometric", "lightning", "pandas"} & set(sys.modules)))
    """
    assert run_script(tmp_path, script).split() == ["[]", "[]"]


@pytest.mark.slow
def test_kernels_run_where_no_folder_can_hold_their_cache(tmp_path):
    script = """
        from graphfeed._runtime.kernel import kernel
        space = {}
        exec("def double(x): return 2 * x", space)  # it has no file, so no place for a cache
        print(kernel(space["double"])(21))
    """
    assert run_script(tmp_path, script).strip() == "42"


@pytest.mark.slow
def test_the_demo_learns():
    command = [sys.executable, "-m", "graphfeed", "demo", "--nodes", "20000"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert float(re.search(r"Accuracy +([\d.]+)%", printed)[1]) > 80
    assert re.search(r"Store +[\d.]+ MB.*\nTraining.*\nWaiting +[\d.]+%", printed)
