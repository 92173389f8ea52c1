"""The code in the manual and in the public docstrings runs, and the reference is complete.

Each page's Python and shell blocks run in order, starting from what the README's leave.
"""

import ast
import csv
import inspect
import json
import re
import shlex
import shutil
import textwrap
from functools import partial

import numpy as np
import pytest
import torch
from imports import command, put
from support import ROOT, data_folder, need, run_script

import graphfeed as gf
from graphfeed.loader.stats import LoaderStats
from graphfeed.planning.report import FeatureReport, PlanReport


def blocks_of(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S)


EXTENDING, ON_F1 = ROOT / "docs/extending.md", ROOT / "docs/database-tutorial.md"
MANUAL = [*sorted(ROOT.glob("docs/**/*.md")), ROOT / "CONTRIBUTING.md", ROOT / "examples/README.md"]
WITH_MODELS = {"from-dgl.md", "from-pyg.md", "quickstart.md"}
PAGES = [
    pytest.param(page, marks=[pytest.mark.slow] if page.name in WITH_MODELS else [])
    for page in MANUAL
    if blocks_of(page) and page not in (EXTENDING, ON_F1)
]


def run(page, names):
    for language, block in blocks_of(page):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            continue
        for line in block.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line)
            status, _, err = command(*arguments)
            assert (program, status) == ("graphfeed", 0), err


def put_look_alike(folder):
    """Small files in the form of the quick start's."""
    rng = np.random.default_rng(0)
    edges = "".join(f"{a},{b}\n" for a, b in rng.integers(300, size=(900, 2)))
    pages = "".join(f'{i},{i * 7},"Page, {i}",kind{i % 4}\n' for i in range(300))
    words = {i: [i % 4, *range(9, 9 + i % 30)] for i in range(300)}
    put(folder, "facebook_edges.csv", "id_1,id_2\n" + edges)
    put(folder, "facebook_target.csv", "id,facebook_id,page_name,page_type\n" + pages)
    put(folder, "facebook.json", json.dumps(words))


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_the_docs_runs(page, tmp_path, monkeypatch):
    if page.name.startswith("from-"):
        need(page.stem.removeprefix("from-"))
    monkeypatch.chdir(tmp_path)
    put_look_alike(tmp_path)
    run(ROOT / "README.md", names := {})
    assert gf.SampleStore("samples/train").num_epochs == 3
    if page.name == "store.md":
        (tmp_path / "samples").rename(tmp_path / "earlier")  # that page writes it again
    run(page, names)


@pytest.mark.slow
def test_the_quick_start_predicts_facebooks_pages_by_their_own_ids(tmp_path, monkeypatch):
    for path in data_folder("facebook").iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    run(ROOT / "docs/quickstart.md", {})

    def kinds(name):
        with open(name, encoding="utf-8") as file:
            return {row["id"]: row["page_type"] for row in csv.DictReader(file)}

    truth, predicted = kinds("facebook_target.csv"), kinds("predictions.csv")
    assert len(predicted) == 8988
    assert np.mean([truth[page] == kind for page, kind in predicted.items()]) > 0.9


@pytest.mark.slow
def test_the_database_tutorial_predicts_for_drivers_by_their_own_ids(
    tmp_path, monkeypatch, request
):
    need("pyg")
    # On busy cores, PyTorch's threads wait for each other in each of the model's many small steps.
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    (tmp_path / "f1").symlink_to(data_folder("f1"))
    monkeypatch.chdir(tmp_path)
    run(ON_F1, names := {})

    def answers(name):
        with open(name) as file:
            return {(r["driverId"], r["date"][:10]): float(r["dnf"]) for r in csv.DictReader(file)}

    truth, predicted = answers("dnf.csv"), answers("predictions.csv")
    assert predicted.keys() == {question for question in truth if question[1] >= "2010"}
    finished, failed = (
        np.array([p for q, p in predicted.items() if truth[q] == y]) for y in (0, 1)
    )
    assert (failed[:, None] > finished).mean() > 0.72
    [stored] = gf.SampleStore("samples/valid")
    assert stored.attrs["seed_label"]["drivers"].sum() == names["valid"].label.sum()


def test_the_api_page_has_every_public_name():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text()))
    assert set(gf.__all__) <= listed


def test_links_between_pages_lead_somewhere():
    links = 0
    for page in [ROOT / "README.md", *MANUAL]:
        for path, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", page.read_text()):
            text = (page.parent / path if path else page).read_text()
            headings = re.findall(r"^#+ (.*)", text, re.M)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ]
            links += 1
    assert links > 10


def private_uses(source):
    """Its imports of graphfeed's submodules, and its attributes that start with an underscore."""
    public = {f"graphfeed.{name}" for name in gf.__all__ if name != "transforms"}
    names = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                names += [each.name for each in node.names]
            case ast.ImportFrom():
                names += [f"{node.module}.{each.name}" for each in node.names]
            case ast.Attribute(value=ast.Name(id="gf" | "graphfeed")):
                names.append(f"graphfeed.{node.attr}")
            case ast.Attribute(attr=name):
                names.append(name)
            case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=name), *_]):
                names.append(name)
    return [name for name in names if name.startswith(("_", "graphfeed.")) and name not in public]


@pytest.mark.parametrize(
    "line",
    [
        "import graphfeed.store.reader as reader",
        "from graphfeed.samples.source import SampleSource",
        "from graphfeed import store",
        "gf.store.reader",
        "loader._options",
        "getattr(loader, '_options')",
    ],
)
def test_each_way_to_reach_a_private_name_is_noticed(line):
    assert private_uses(line)


@pytest.mark.slow
@pytest.mark.parametrize("base", ["Sampler", "SampleSource", "FeatureStorage"])
def test_an_extension_is_one_file_that_uses_only_public_names(base, tmp_path):
    files = [block for _, block in blocks_of(EXTENDING)]
    [source] = [each for each in files if f"(gf.{base}):" in each]
    assert len(files) == 3  # or a block would go untested
    assert private_uses(source) == []
    assert "assert " in source.splitlines()[-1]
    run_script(tmp_path, source, PYTHONPATH="")


#: By its name in the reference, each public object, and each that a public one hands out.
PUBLIC = {
    **{name: getattr(gf, name) for name in gf.__all__ if name != "transforms"},
    **{f"transforms.{n}": getattr(gf.transforms, n) for n in gf.transforms.__all__ if n != "mark"},
    "loader.stats.LoaderStats": LoaderStats,
    "planning.report.PlanReport": PlanReport,
    "planning.report.FeatureReport": FeatureReport,
}
CALLABLES = {
    name: value
    for name, value in PUBLIC.items()
    if inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, Exception))
}


def docstring_of(value):
    """Its own, and not one that it inherits."""
    return inspect.cleandoc(value.__doc__ or "")


def members_of(value):
    """A class's public methods and properties, with those that it inherits."""
    members = inspect.getmembers(value) if inspect.isclass(value) else []
    return {
        name: member
        for name, member in members
        if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property))
    }


def examples():
    found = {}
    for name, value in CALLABLES.items():
        members = {f"{name}.{key}": member for key, member in members_of(value).items()}
        for where, each in {name: value, **members}.items():
            for block in re.findall(r"```python\n(.*?)^ *```", docstring_of(each), re.M | re.S):
                found.setdefault(textwrap.dedent(block), where)
    return [pytest.param(where, source, id=where) for source, where in found.items()]


def example_names():
    rng, count, train_ids = np.random.default_rng(0), 10_000, np.arange(2_000)
    graph = gf.Topology.from_edges(*rng.integers(count, size=(2, 90_000)), num_nodes=count)
    sampler = gf.NeighborSampler([10, 10])
    return {
        "np": np,
        "torch": torch,
        "gf": gf,
        "graph": graph,
        "train_ids": train_ids,
        "features": rng.random((count, 64), np.float32),
        "labels": rng.integers(7, size=count),
        "batches": gf.sample(graph, train_ids, sampler, batch_size=256, shuffle=True),
    }


@pytest.fixture(scope="module")
def example_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples") / "train"
    gf.write_samples(folder, example_names()["batches"], epochs=3)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(("where", "source"), examples())
def test_the_example_in_a_docstring_runs(where, source, example_store, tmp_path, monkeypatch):
    if "ClusterGCNSampler" in source:
        need("pymetis")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(example_store, "samples/train")
    exec(compile(source, where, "exec"), example_names())


def undocumented(value):
    """Its parameters that have no entry. Those of a dataclass are described as its attributes."""
    headings = r"^(?:Args|Attributes):\n((?: .*\n?)+)"
    entries = "".join(re.findall(headings, docstring_of(value), re.M))
    described = re.findall(r"^ {4}\**(\w+)(?: \(.*?\))?: \S", entries, re.M)
    return [
        name for name in inspect.signature(value).parameters if name not in [*described, "self"]
    ]


@pytest.mark.parametrize("name", CALLABLES)
def test_a_public_name_has_an_example_and_describes_each_parameter(name):
    value = CALLABLES[name]
    assert re.search(r"^Example:\n +```py", docstring_of(value), re.M)
    # Users make a topology with its class methods, and never call its constructor.
    assert value is gf.Topology or undocumented(value) == []
    for key, member in members_of(value).items():
        if "Args:" in docstring_of(member):
            assert undocumented(member) == [], key


def test_the_reference_has_every_public_name_and_lists_only_members_that_exist():
    """mkdocstrings passes over a listed member that does not exist, even in a strict build."""
    text = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    entries = dict(re.findall(r"^::: graphfeed\.(\S+)\n((?: .*\n)*)", text, re.M))
    # The stand-ins for the peers' loaders cannot be imported without the peers.
    entries = {name: each for name, each in entries.items() if name[:4] not in ("dgl.", "pyg.")}
    assert sorted(entries) == sorted(PUBLIC)
    for name, options in entries.items():
        listed = re.findall(r"\w+", "".join(re.findall(r"members: \[(.*)\]", options)))
        assert set(listed) <= set(dir(PUBLIC[name])), name
        assert listed or "inherited_members" not in options, name
