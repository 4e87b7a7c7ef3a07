"""The manual: its examples run, and its reference pages are those of the code."""

import re
import runpy
import tomllib
from pathlib import Path

import doc_examples
import pytest
from doc_examples import BLOCK

ROOT = Path(__file__).parents[1]
# The benchmarks' commands are records of measurements, on data sets that are not shipped.
PAGES = sorted({ROOT / "README.md", *ROOT.glob("docs/*.md")} - {ROOT / "docs/benchmarks.md"})
WITH_EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    doc_examples.run(page, tmp_path, monkeypatch, lambda: request.getfixturevalue("example_plugin"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes(page):
    rest = BLOCK.sub("", page.read_text("utf-8"))
    assert not re.findall(
        r"^ +(?:srr |import |```(?:python|sh)).*|```(?:bash|shell|py)\n", rest, re.M
    )


def test_generated_pages_are_current():
    pages = runpy.run_path(str(ROOT / "tools/manual.py"))["generated_pages"]()
    for path, text in pages.items():
        assert path.read_text("utf-8") == text, "run `python dev.py docs`"


def test_the_navigation_has_every_page():
    navigation = str(tomllib.loads((ROOT / "docs/zensical.toml").read_text())["project"]["nav"])
    assert not [page for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in navigation]


def test_links_lead_somewhere():
    """The site's build checks pages, pictures and anchors, but no other files."""
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", BLOCK.sub("", page.read_text("utf-8"))):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_plugin_page_quotes_the_example():
    example = (ROOT / "docs/example-plugin/srr_example.py").read_text("utf-8")
    blocks = [block[3] for block in BLOCK.finditer((ROOT / "docs/plugins.md").read_text("utf-8"))]
    quoted = [block for block in blocks if "\ndef " in block or "\nclass " in block]
    assert len(quoted) == 5 and all(block in example for block in quoted)
