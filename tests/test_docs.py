"""Each page's Python and shell blocks run in order, starting from what the README's leaves."""

import csv
import json
import re
import shlex

import numpy as np
import pytest
from imports import command, put
from support import ROOT, data_folder, need

import graphfeed as gf


def blocks_of(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S)


PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if blocks_of(page)]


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


def test_the_api_page_has_every_public_name():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text()))
    assert set(gf.__all__) <= listed


def test_links_between_pages_lead_somewhere():
    links = 0
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", page.read_text()):
            text = (page.parent / path if path else page).read_text()
            headings = re.findall(r"^#+ (.*)", text, re.M)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ]
            links += 1
    assert links > 10
