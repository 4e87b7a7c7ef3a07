"""The manual: its examples run, and its reference pages are those of the code.

A page's Python blocks and `srr` lines run in order, in one folder. A block that cannot run has
`<!-- not run: why -->` on the line before it, and its `srr` lines are only parsed.
"""

import importlib.util
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import doc_inputs
import pytest
import typer

import srr_core
from srr_core.cli import app, main

ROOT = Path(__file__).parents[1]
# The benchmarks' commands are records of measurements, on data sets that are not shipped.
PAGES = sorted({ROOT / "README.md", *ROOT.glob("docs/*.md")} - {ROOT / "docs/benchmarks.md"})
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n+)?```(python|sh)\n(.*?)```", re.DOTALL)
WITH_EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))]


@pytest.fixture
def brief_training(monkeypatch):
    train = srr_core.train

    def briefly(prior, *arguments, **options):
        if not importlib.util.find_spec("torch") and re.search("gcrf|clone", str(prior)):
            pytest.skip("PyTorch is not installed")
        return train(prior, *arguments, **options | {"minutes": 0.002})

    monkeypatch.setattr(srr_core, "train", briefly)


@pytest.fixture
def no_window(monkeypatch):
    """Stop `srr gui` where it would open napari, which tests/viewer/test_command.py does."""
    (command,) = (c for c in app.registered_commands if c.callback.__name__ == "gui")

    def gui(file: Path | None = typer.Argument(None)):  # noqa: B008
        assert file is None or srr_core.read_image(file)

    monkeypatch.setattr(command, "callback", gui)


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request, brief_training, no_window):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SRR_CACHE", str(tmp_path / "cache"))
    names = {"__name__": __name__}
    for not_run, language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            program = compile(code, page.name, "exec")
            if not not_run:
                if "write_image" not in code:
                    doc_inputs.provide(code.split('"'))
                exec(program, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            match shlex.split(line, comments=True):
                case ["srr", name, *words] if not_run:
                    typer.main.get_command(app).commands[name].make_context(name, words)
                case ["srr", *words]:
                    doc_inputs.provide([w for k, w in enumerate(words) if words[k - 1] != "-o"])
                    assert main(words) == 0, line
                case ["pip", "install", "./docs/example-plugin"]:
                    request.getfixturevalue("example_plugin")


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
    quoted = BLOCK.search((ROOT / "docs/plugins.md").read_text("utf-8"))[3]
    assert quoted.partition("as srr\n")[2] in example
