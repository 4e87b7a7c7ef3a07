"""Set up this checkout in `.venv` from the lock file, and run something in it. Needs only Python.

python dev.py demo           super-resolve a sample, and write a before-and-after picture
python dev.py test [ARGS]    run the tests; those of training need PyTorch, which `sync` brings
python dev.py sync           install every extra and tool
python dev.py check          run ruff, mypy and import-linter
python dev.py docs           build the manual into site/
python dev.py wheel [ARGS]   build the wheel, and try it in a clean environment
python dev.py srr ARGS       run the command, for example: python dev.py srr gui

uv takes the Python that `.python-version` names, whichever one started this script.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = "Scripts" if os.name == "nt" else "bin"
UV = "uv>=0.14"

EVERYTHING = ["--all-extras", "--all-groups"]
WITHOUT_PYTORCH = [*EVERYTHING, "--no-extra=train"]  # which is a download of gigabytes
# For each task, what to install and what to run.
TASKS = {
    "demo": (["--no-dev"], [["srr", "demo"]]),
    "srr": (["--no-dev", "--extra=formats"], [["srr"]]),
    "test": (WITHOUT_PYTORCH, [["pytest", "--numprocesses=2", "--dist=loadfile"]]),
    "sync": (EVERYTHING, []),
    "check": (
        EVERYTHING,
        [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    ),
    "docs": (WITHOUT_PYTORCH, [["python", "tools/manual.py"]]),
    "wheel": (WITHOUT_PYTORCH, [["python", ".ci/install.py"]]),
}


def run(*command, cwd=ROOT):
    """Run a command, and exit with its status if it fails."""
    if status := subprocess.call(list(map(str, command)), cwd=cwd):
        sys.exit(status)


def set_up(selection):
    """Install uv into `.tools`, and with it the package and the selected extras into `.venv`."""
    tools = ROOT / ".tools"
    stamp = tools / "installed.txt"
    if not stamp.is_file() or stamp.read_text() != UV:
        print("Installing into .venv. That takes a minute, once.", flush=True)
        venv.create(tools, clear=True, with_pip=True)
        run(tools / BIN / "python", "-m", "pip", "install", "--quiet", UV)
        stamp.write_text(UV)
    sync = ["sync", "--quiet", "--frozen", "--inexact", "--compile-bytecode"]
    run(tools / BIN / "uv", *sync, *selection)


if __name__ == "__main__":
    task, *arguments = sys.argv[1:] or [None]
    if task not in TASKS:
        sys.exit(__doc__)
    selection, commands = TASKS[task]
    set_up([*selection, "--extra=gui"] if [task, *arguments[:1]] == ["srr", "gui"] else selection)
    for program, *fixed in commands:
        folder = None if program == "srr" else ROOT
        run(ROOT / ".venv" / BIN / program, *fixed, *arguments, cwd=folder)
