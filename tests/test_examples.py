import re
import subprocess
import sys

import pytest
from support import ROOT, data_folder, need


def accuracy(script, data):
    command = [sys.executable, ROOT / "examples" / script, data_folder(data)]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(re.search(r"mean test accuracy: ([\d.]+)%", printed)[1])


@pytest.mark.parametrize("framework", ["dgl", "pyg"])
def test_graphsage_on_cora_matches_the_sampler_of_dgl(framework):
    need(framework)
    assert abs(accuracy(f"cora_{framework}.py", "cora") - 79.4) <= 1.5


def test_gin_on_mutag_beats_the_larger_class():
    assert accuracy("mutag_gin.py", "MUTAG") > 100 * 125 / 188 + 8
