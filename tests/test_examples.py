import importlib
import math
import re
import statistics
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import ROOT, data_folder, need

pytestmark = pytest.mark.slow


def scores(script, data, *options):
    """Each seed's or fold's score, and the overall one. `data` is a folder, or a public graph."""
    folder = data_folder(data) if isinstance(data, str) else data
    command = [sys.executable, ROOT / "examples" / script, folder, *options]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    *each, overall = map(float, re.findall(r": ([\d.]+)%", printed))
    return each, overall


@pytest.mark.parametrize("framework", ["dgl", "pyg"])
def test_graphsage_on_cora_scores_as_it_was_measured_to_with_the_sampler_of_dgl(framework):
    need(framework)
    assert abs(scores(f"cora_{framework}.py", "cora")[1] - 79.4) <= 1.5


@pytest.mark.parametrize("framework", ["dgl", "pyg"])
def test_the_cora_examples_learn_what_only_the_right_neighbours_show(framework, tmp_path):
    """Cora's own features give most of its score, which so hardly depends on the sampled edges."""
    need(framework)
    rng, count = np.random.default_rng(0), 400
    colours, sources = rng.integers(4, size=count), rng.permutation(count)
    edges = np.c_[sources, np.arange(count)]
    np.savetxt(tmp_path / "edges.csv", edges, "%d", ",", header="src,dst", comments="")
    np.savez(tmp_path / "feat.npz", feat=np.eye(4, dtype=np.float32)[colours])
    arrays = {"label": colours[sources[sources]], "train": range(96), "test": range(96, count)}
    for name, values in arrays.items():
        np.save(tmp_path / f"{name}.npy", values)
    assert scores(f"cora_{framework}.py", tmp_path, "--runs=1")[1] > 95  # guessing gives 25


def test_gin_on_mutag_beats_the_larger_class():
    assert scores("mutag_gin.py", "MUTAG")[1] > 100 * 125 / 188 + 8


@pytest.mark.interop
@pytest.mark.parametrize(
    ("script", "data", "floor"),
    [("acm_hetero.py", "acm", 80), ("bitcoin_links.py", "bitcoin_otc", 50)],
)
def test_a_model_scores_as_it_does_with_the_loader_of_pyg(script, data, floor):
    need("pyg-samplers")
    ours, theirs = (
        scores(script, data, "--runs=3", f"--loader={who}") for who in ("graphfeed", "pyg")
    )
    error = math.sqrt((statistics.variance(ours[0]) + statistics.variance(theirs[0])) / 3)
    assert ours[1] > floor
    assert abs(ours[1] - theirs[1]) <= max(3 * error, 4)  # a seed moves a score by about 2


@pytest.mark.interop
def test_the_f1_model_predicts_the_same_from_the_loader_of_pyg(tmp_path, monkeypatch):
    need("pyg-samplers")
    monkeypatch.syspath_prepend(ROOT / "examples")
    example, folder = importlib.import_module("f1_dnf"), data_folder("f1")
    example.write_training_table(folder, tmp_path / "dnf.csv")
    data, (_, valid, _), features = example.prepare(folder, tmp_path / "dnf.csv", tmp_path / "f1")
    torch.manual_seed(0)
    model = example.Model(data, features["x"])
    ours, theirs = (
        example.predict(model, make(data, valid, features, False, 0))
        for make in (example.graphfeed_loader, example.pyg_loader)
    )
    assert ours.std() > 1e-3
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
