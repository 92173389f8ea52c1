"""Two things have one identity only if their code and their data are the same."""

import runpy
import sys
import threading
import types

import numpy as np
import pytest
import torch

from graphfeed.samples.identity import identify

#: Each defines `it`, in one way with 1 for the `?`, and in another with 2.
PROGRAMS = {
    "constant": "def it(x): return x + ?",
    "inner function": "def it(x): return [y + ? for y in x]",
    "default": "def it(x, k=?): return x + k",
    "keyword default": "def it(x, *, k=?): return x + k",
    "closure": "it = (lambda k: lambda x: x + k)(?)",
    "global": "K = ?\ndef it(x): return x + K",
    "global list": "K = [?]\ndef it(x): return x + K[0]",
    "global dict": "K = {'k': ?}\ndef it(x): return K.get('k')",
    "global array": "K = np.full(3, ?)\ndef it(x): return x + K",
    "global options": "import argparse\nA = argparse.Namespace(k=?)\ndef it(x): return A.k",
    "helper": "def helper(x): return it(x) + ?\ndef it(x): return helper(x)",
    "helper module": "import types\nm = types.ModuleType('m')\nm.k = ?\ndef it(x): return m.k",
    "submodule": "m, c = M('m'), M('c')\nm.c, c.k = c, ?\ndef it(x): return m.c.k",
    "module as a value": "m = M('m')\nm.k = ?\ndef it(x): return getattr(m, 'k')",
    "module as an attribute": "it = [M('m')]\nit[0].k = ?",
    "import inside": "K = ?\ndef it(x):\n from mine import K\n return K",
    "sum, and no log": "K = torch.tensor(?)\ndef it(x): return K.add(x)",
    "cached": "import functools\n@functools.cache\ndef f(x): return ?\ndef it(x): return f(x)",
    "compiled": "import numba\n@numba.njit\ndef f(x): return ?\ndef it(x): return f(x)",
    "decorated": "@torch.no_grad()\ndef it(x): return x + ?",
    "partial": "import functools\nit = functools.partial(max, ?)",
    "method": "class A:\n def f(self): return ?\nit = A().f",
    "decorated method": "class A:\n @torch.no_grad()\n def f(s): pass\na = A()\na.k = ?\nit = a.f",
    "named partial": "import functools as f\nit = f.update_wrapper(f.partial(max, ?), max)",
    "wrapper": "class A: pass\nit = A()\nit.__wrapped__, it.k = max, ?",
    "base": "class A:\n def f(self): return ?\nclass B(A): pass\nit = B()",
    "static": "class A:\n @staticmethod\n def f(): return ?\nit = A()",
    "classmethod": "class A:\n @classmethod\n def f(cls): return ?\nit = A()",
    "property": "class A:\n @property\n def f(self): return ?\nit = A()",
    "lazy": "import functools as f\nclass A:\n @f.cached_property\n def f(s): return ?\nit = A()",
    "class attribute": "class A:\n k = ?\nit = A()",
    "slots": "class A:\n __slots__ = ('k',)\nit = A()\nit.k = ?",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass A:\n k: int\nit = A(?)",
    "enum": "import enum\nit = enum.Enum('E', 'a b')(?)",
    "cycle": "it = {'k': ?}\nit['self'] = it",
    "set": "it = {'a', 'b', ?}",
    "tensor": "it = torch.full((2,), ?).to(torch.bfloat16)",
    "dtype": "it = np.zeros(4, ['i4', 'f4'][? - 1])",
    "shape": "it = np.zeros(4).reshape(?, -1)",
    "texts": "it = np.array(['a', ?], object)",
    "module": "torch.manual_seed(?)\nit = torch.nn.Linear(2, 2)",
    "generator": "it = np.random.default_rng(?)",
    "pattern": "import re\nit = re.compile('a?')",
    "path": "import pathlib\nit = pathlib.Path('?')",
    "nesting": "it = [[[1], 2], [[1, 2]]][? - 1]",
    "type": "it = [1, True][? - 1]",
    "library function": "it = [torch.sin, torch.cos][? - 1], np.add",
}


@pytest.fixture
def identity_of(monkeypatch):
    def run(program):
        module = types.ModuleType("mine")
        monkeypatch.setitem(sys.modules, "mine", module)
        vars(module).update(np=np, torch=torch, M=types.ModuleType)
        exec(program, vars(module))
        return identify(module.it)

    return run


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_change_anywhere_gives_another_identity(identity_of, program):
    one, again, other = (identity_of(program.replace("?", digit)) for digit in "112")
    assert None not in (one, other)
    assert one == again != other


def test_comments_logs_and_locks_are_no_change(identity_of):
    program = "import threading as t\nLOCK, LOG = t.Lock(), ?\ndef it():\n with LOCK: LOG.append(1)"
    edited = "# a comment\n\n" + program.replace("?", "[1]")
    assert identity_of(program.replace("?", "[]")) == identity_of(edited) is not None


def test_a_library_in_any_environment_is_told_by_its_file(identity_of, tmp_path):
    path = tmp_path / "site-packages" / "library.py"
    path.parent.mkdir()
    path.write_text("import threading\nclass A:\n lock = threading.Lock()\nit = A()")
    program = f"__file__ = {str(path)!r}\n{path.read_text()}"
    assert identity_of(program) is not None


@pytest.mark.slow
@pytest.mark.parametrize("value", ["(x for x in 'a')", "[[] for _ in range(1 << 19)]"])
def test_a_function_of_a_global_that_cannot_be_read_has_none(identity_of, value):
    assert identity_of(f"K = {value}\ndef it(): return K") is None


def test_an_installed_package_is_told_by_all_its_files(tmp_path):
    def installed(name, constant):
        package = tmp_path / name / "site-packages/mine"
        package.mkdir(parents=True)
        (package / "settings.py").write_text(f"K = {constant}")
        (package / "sampler.py").write_text("def it(): return helper()")
        return identify(runpy.run_path(str(package / "sampler.py"))["it"])

    assert installed("a", 1) == installed("b", 1) != installed("c", 2)


def test_what_cannot_be_read_has_none(tmp_path):
    huge = np.memmap(tmp_path / "sparse", mode="w+", shape=(2 << 30,))
    for value in (threading.Lock(), (x for x in "a"), huge):
        assert identify([value]) is identify(lambda value=value: value) is None
