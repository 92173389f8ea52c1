"""What release 04ea458 stored still opens, and the programs written against it still run."""

import importlib
import json
import pickle
import shutil
from pathlib import Path

import pytest
from imports import files_in
from released import recipes
from released.recipes import digest
from support import ROOT, need

import graphfeed as gf
from graphfeed import _released

FIXTURES = ROOT / "tests/fixtures/04ea458"
EXPECTED, SIGNATURES, FLAGS = (
    json.loads((FIXTURES / f"{name}.json").read_text())
    for name in ("expected", "signatures", "flags")
)

pytestmark = pytest.mark.skipif(
    not Path(recipes.HERE).exists(), reason="the pickles find their files through /proc"
)


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    return shutil.copytree(FIXTURES, tmp_path_factory.mktemp("released") / "copy")


@pytest.fixture(autouse=True)
def _in_a_copy(copied, monkeypatch):
    monkeypatch.chdir(copied)
    recipes.put_in_memory()


@pytest.mark.parametrize("name", EXPECTED["stores"])
def test_a_store_opens_whole(name):
    assert digest(recipes.epochs_of(recipes.store(name))) == EXPECTED["stores"][name]


@pytest.mark.parametrize("name", EXPECTED["samples"])
def test_a_seed_gives_the_same_samples_and_the_same_store(name, tmp_path):
    samples = recipes.SAMPLES[name]()
    assert digest(list(samples)) == EXPECTED["samples"][name]
    gf.write_samples(tmp_path, samples, epochs=2, samples_per_shard=2)
    assert files_in(tmp_path) == files_in(FIXTURES / "stores" / name)


def test_a_topology_opens_whole_and_is_saved_the_same(tmp_path):
    assert digest(recipes.edges_of(gf.Topology.open("topology"))) == EXPECTED["topology"]
    recipes.typed_graph().save(tmp_path)
    assert files_in(tmp_path) == files_in(FIXTURES / "topology")


def test_a_dataset_opens_whole_and_is_imported_the_same(tmp_path):
    imported = recipes.import_to(tmp_path, tmp_path / "dataset")
    for data in (recipes.dataset(), imported):
        assert digest(recipes.contents_of(data)) == EXPECTED["dataset"]
        assert not any(data.check())
    assert imported.topology.id_fingerprints == recipes.dataset().topology.id_fingerprints


@pytest.mark.parametrize("name", EXPECTED["states"])
def test_a_state_resumes_with_the_same_batches(name):
    state, expected = EXPECTED["states"][name]
    loader = recipes.LOADERS[name]()
    loader.load_state_dict(state)
    assert loader.state_dict() == state
    assert digest(recipes.passes_of(loader)) == expected


@pytest.mark.parametrize("name", EXPECTED["pickles"])
def test_a_pickle_loads_and_can_be_pickled_again(name):
    if name.endswith("-marks") and name[:3] in ("dgl", "pyg"):
        need(name[:3])
    observe = recipes.PICKLES[name][1]
    value = pickle.loads((FIXTURES / f"pickles/{name}.pkl").read_bytes())
    again = pickle.loads(pickle.dumps(value))
    assert digest(observe(value)) == digest(observe(again)) == EXPECTED["pickles"][name]


def test_every_old_module_name_leads_somewhere():
    modules = [importlib.import_module(f"graphfeed.{name}") for name in _released.MODULES]
    assert all(any(not name.startswith("_") for name in vars(module)) for module in modules)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("graphfeed.core.nonesuch")


def takes_the_same_calls(old, new):
    """Each parameter keeps its name, place and default. One that is added may be left out."""

    def by_position(parameters):
        return [name for name, kind, _ in parameters if kind.startswith("POSITIONAL")]

    now = {name: (kind, default) for name, kind, default in new}
    for name, kind, default in old:
        found = now.pop(name, None)
        if not found or found[0] != kind or default not in ("required", found[1]):
            return False
    optional = all(default != "required" or "VAR" in kind for kind, default in now.values())
    return optional and by_position(new)[: len(by_position(old))] == by_position(old)


def test_the_comparison_of_signatures_notices_each_kind_of_break():
    old = recipes.parameters(lambda a, b=1, *, c=2: None)
    assert takes_the_same_calls(old, recipes.parameters(lambda a=0, b=1, d=3, *, c=2, e=4: None))
    for broken in (
        lambda a, *, c=2: None,
        lambda a, b=5, *, c=2: None,
        lambda a, d=3, b=1, *, c=2: None,
        lambda a, *, b=1, c=2: None,
        lambda a, b=1, *, c=2, d: None,
    ):
        assert not takes_the_same_calls(old, recipes.parameters(broken))


def test_every_public_name_takes_the_same_calls():
    now = recipes.signatures()
    assert sorted(SIGNATURES.keys() - now.keys()) == []
    callables = {name: old for name, old in SIGNATURES.items() if old is not None}
    assert [n for n, old in callables.items() if not takes_the_same_calls(old, now[n])] == []


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag_stays_and_no_new_one_is_required(command):
    now = recipes.flags()[command]
    assert {flag: now.get(flag) for flag in FLAGS[command]} == FLAGS[command]
    assert not any(now[flag][1] for flag in now.keys() - FLAGS[command].keys())
