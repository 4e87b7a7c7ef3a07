"""Write the manual's generated pages, and build the site into `site/`.

python tools/manual.py

The site keeps the repository's layout, with the README as its home page, so that one relative
link works in both.
"""

import inspect
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

import srr_core
from srr_core.cli import app
from srr_core.fields import COMPONENT_KINDS

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ("README.md", "CHANGELOG.md", "LICENSE", "docs/**/*.*", "srr_*/**/*.md")
GENERATED = "<!-- Written from the code by tools/manual.py. Edit the code, and run that. -->"


def table(head, rows):
    """Return a Markdown table."""
    cells = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(" ".join(c.split()) for c in row) + " |" for row in cells)


def described_once(owner, rows, head, owners):
    """Return a table of the rows that are new, and say where the others stand.

    `owners` maps each row seen so far to the heading under which it stands.
    """
    shared = {}
    for row in rows:
        if owners.setdefault(row, owner) != owner:
            name = re.search(r"--[\w-]+|(?<![-\w])\w+", row[0])[0]
            shared.setdefault(owners[row], []).append(f"`{name}`")
    new = [row for row in rows if owners[row] == owner]
    others = [f"As for [{name}](#{name}): {', '.join(keys)}." for name, keys in shared.items()]
    return [*([table(head, new)] if new else []), *([" ".join(others)] if others else [])]


def options_page():
    """Return the reference of every command and its options."""
    opening = "`srr COMMAND --help` prints the same. Choices default to auto."
    parts, owners = ["# Command reference", opening], {}
    for name, command in typer.main.get_command(app).commands.items():
        context = typer.Context(command)
        records = filter(None, (option.get_help_record(context) for option in command.params))
        rows = [
            (f"`{re.sub(' <.*>| / .*', '', words)}`", text.replace("[default: auto]", ""))
            for words, text in records
        ]
        parts += [f"## {name}", inspect.cleandoc(command.help).partition("\n\n")[0]]
        parts += described_once(name, rows, ("Argument", "Meaning"), owners)
    return parts


def accepted(parameter):
    """Return what a parameter takes, in fewer words than a message uses."""
    text = re.sub(r"at least (\S+) and at most ([^\s;]+)", r"\1..\2", parameter.accepted)
    text = re.sub(r",? or (its|their) file", " or file", text).replace("one or a list", "or list")
    return re.sub(r"^(a (whole )?number; |one of |true or false)|\ban? ", "", text)


def components_page():
    """Return the reference of every built-in component and its parameters."""
    parts = [
        "# Components",
        "`srr plugins NAME` prints the same, for plugins too.",
    ]
    registry, owners = srr_core.registry(), {}
    for kind in COMPONENT_KINDS:
        parts.append(f"## {kind.capitalize()}s")
        for name, cls in registry.classes(kind).items():
            if registry.origins[cls][0] != "napari-srr":
                continue
            parts += [f"### {name}", inspect.getdoc(cls).partition("\n\n")[0]]
            rows = [
                (f"`{p.name}{p.spelt_default and f'={p.spelt_default}'}`", accepted(p), p.doc)
                for p in srr_core.parameters(cls)
            ]
            parts += described_once(name, rows, ("Parameter", "Takes", "Meaning"), owners)
    return parts


def generated_pages():
    """Return the text that each generated page should have."""
    pages = {"docs/options.md": options_page(), "docs/components.md": components_page()}
    return {ROOT / name: "\n\n".join([*parts, GENERATED]) + "\n" for name, parts in pages.items()}


def with_docstrings(page):
    """Return the API page with each public name's docstring, and its table linked to those."""
    linked = re.sub(r"`(?:srr_core\.)?(\w+)`(?=,| \|)", r"[`\1`][srr_core.\1]", page)
    names = [*sorted(srr_core.__all__, key=str.lower), "testing"]
    return linked + "\n## All names\n" + "".join(f"\n::: srr_core.{name}\n" for name in names)


def build_site():
    """Build the site, and fail on any broken link or other warning."""
    with tempfile.TemporaryDirectory() as folder:
        stage = Path(folder)
        for source in (path for pattern in SOURCES for path in ROOT.glob(pattern)):
            if source.is_file() and source.suffix != ".pyc":
                copy = stage / "pages" / source.relative_to(ROOT)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)
        api = stage / "pages/docs/api.md"
        api.write_text(with_docstrings(api.read_text("utf-8")), "utf-8")
        (stage / "pages/docs/zensical.toml").rename(stage / "zensical.toml")
        command = [sys.executable, "-m", "zensical", "build", "--strict"]
        if status := subprocess.call(command, cwd=stage):
            sys.exit(status)
        shutil.rmtree(ROOT / "site", ignore_errors=True)
        shutil.copytree(stage / "site", ROOT / "site")


if __name__ == "__main__":
    for path, text in generated_pages().items():
        path.write_text(text, "utf-8")
    build_site()
    print(f"Open {ROOT / 'site' / 'index.html'}")
