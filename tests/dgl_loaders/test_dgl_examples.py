import argparse
import importlib

import pytest
from support import ROOT, need

need("dgl")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "floor"), [("nodes", 0.3), ("hetero", 0.25), ("links", 0.52)])
def test_an_example_learns_with_our_import(name, floor, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    example = importlib.import_module(f"switch_dgl_{name}")
    importlib.import_module("switch_dgl_common").seed_all(0)
    options = argparse.Namespace(nodes=800, epochs=3)
    assert example.run(importlib.import_module("graphfeed.dgl"), options) > floor
