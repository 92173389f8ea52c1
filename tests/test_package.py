import re
import subprocess
import sys

from support import ROOT, run_script

import graphfeed as gf

LAYERS = ["core", "io", "interop", "features", "store", "sampling", "transforms"]
LAYERS += ["planning", "loader", "datasets", "cli"]


def test_every_public_name_exists():
    assert all(getattr(gf, name) is not None for name in gf.__all__)
    assert not hasattr(gf, "nonesuch")


def test_a_package_imports_only_from_those_above_it():
    checked = 0
    for path in (ROOT / "src/graphfeed").rglob("*.py"):
        own = path.relative_to(ROOT / "src/graphfeed").parts[0].removesuffix(".py")
        source = path.read_text()
        if own != "interop":
            assert not re.search(r"^\s*(from|import) (dgl|torch_geometric)", source, re.M), path
        for used in re.findall(r"^from graphfeed\.(\w+)", source, re.M) if own in LAYERS else ():
            assert LAYERS.index(used) <= LAYERS.index(own), path
            checked += 1
    assert checked > 100


def test_imports_are_lazy(tmp_path):
    script = """
        import sys
        import graphfeed as gf, graphfeed.cli.main
        print(sorted({"torch", "numpy", "numba"} & set(sys.modules)))
        for name in gf.__all__:
            getattr(gf, name)
        print(sorted({"dgl", "torch_geometric", "lightning"} & set(sys.modules)))
    """
    assert run_script(tmp_path, script).split() == ["[]", "[]"]


def test_kernels_run_where_no_folder_can_hold_their_cache(tmp_path):
    script = """
        from graphfeed.core.kernel import kernel
        space = {}
        exec("def double(x): return 2 * x", space)  # it has no file, so no place for a cache
        print(kernel(space["double"])(21))
    """
    assert run_script(tmp_path, script).strip() == "42"


def test_the_demo_learns():
    command = [sys.executable, "-m", "graphfeed", "demo", "--nodes", "20000"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert float(re.search(r"Accuracy +([\d.]+)%", printed)[1]) > 80
    assert re.search(r"Store +[\d.]+ MB.*\nTraining.*\nWaiting +[\d.]+%", printed)
