"""Each page's Python blocks run in order, starting from what the README's example leaves."""

import re

import pytest
from support import ROOT


def blocks_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if blocks_of(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for source in (ROOT / "README.md", page):
        for block in blocks_of(source):
            exec(compile(block, source.name, "exec"), names)
        assert names["gf"].SampleStore("samples/train").num_epochs == 3
        if page.name == "store.md" and source is not page:
            (tmp_path / "samples").rename(tmp_path / "earlier")  # that page writes it again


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
