"""Runs the examples of a Markdown page: its Python blocks and `srr` lines, in order, in one folder.

A block that cannot run has `<!-- not run: why -->` on the line before it, and is only parsed.
"""

import importlib.util
import re
import shlex
from pathlib import Path

import doc_inputs
import pytest
import typer

import srr_core
from srr_core.cli import app, main

BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n+)?```(python|sh)\n(.*?)```", re.DOTALL)


def run(page, folder, monkeypatch, install_example):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("SRR_CACHE", str(folder / "cache"))
    shorten_training(monkeypatch)
    close_window(monkeypatch)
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
                    install_example()


def shorten_training(monkeypatch):
    train = srr_core.train

    def briefly(prior, *arguments, **options):
        if not importlib.util.find_spec("torch") and re.search("gcrf|clone", str(prior)):
            pytest.skip("PyTorch is not installed")
        if "gcrf" in str(prior):
            monkeypatch.setattr("srr_plugins.priors.gcrf.training._HELD_OUT", 8)
        return train(prior, *arguments, **options | {"minutes": 0.002})

    monkeypatch.setattr(srr_core, "train", briefly)


def close_window(monkeypatch):
    """Stop `srr gui` where it would open napari, which tests/viewer/test_command.py does."""
    (command,) = (c for c in app.registered_commands if c.callback.__name__ == "gui")

    def gui(file: Path | None = typer.Argument(None)):  # noqa: B008
        assert file is None or srr_core.read_image(file)

    monkeypatch.setattr(command, "callback", gui)
