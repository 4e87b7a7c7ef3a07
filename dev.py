"""Set up this checkout in `.venv` from the lock file, and run something in it. Needs only Python.

python dev.py demo           super-resolve a sample, and write a before-and-after picture
python dev.py test [ARGS]    run the tests
python dev.py check          run ruff, mypy and import-linter
python dev.py docs           build the manual into site/
python dev.py wheel [ARGS]   build the wheel, and try it in a clean environment
python dev.py srr ARGS       run the command, for example: python dev.py srr gui
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = "Scripts" if os.name == "nt" else "bin"
TASKS = {
    "demo": [["srr", "demo"]],
    "srr": [["srr"]],
    "test": [["pytest", "--numprocesses=2", "--dist=loadfile"]],
    "check": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    "docs": [["python", "tools/manual.py"]],
    "wheel": [["python", ".ci/install.py"]],
}


def run(*command, cwd=ROOT):
    """Run a command, and exit with its status if it fails."""
    if status := subprocess.call(list(map(str, command)), cwd=cwd):
        sys.exit(status)


def set_up(everything):
    """Install the package and, for `everything`, its extras and the development tools."""
    tools = ROOT / ".tools"
    if not list((tools / BIN).glob("uv*")):
        print("Installing into .venv. That takes a minute, once.", flush=True)
        venv.create(tools, with_pip=True)
        run(tools / BIN / "python", "-m", "pip", "install", "--quiet", "uv")
    groups = ["--extra=gui", "--extra=cluster", "--all-groups"] if everything else ["--no-dev"]
    sync = ["sync", "--quiet", "--frozen", "--inexact", "--compile-bytecode"]
    run(tools / BIN / "uv", *sync, "--python", sys.executable, *groups)


if __name__ == "__main__":
    task, *arguments = sys.argv[1:] or [None]
    if task not in TASKS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what older versions meet first
        sys.exit("napari-srr needs Python 3.11 or newer.")
    developing = task not in ("demo", "srr")
    set_up(everything=developing or arguments[:1] == ["gui"])
    for program, *fixed in TASKS[task]:
        run(ROOT / ".venv" / BIN / program, *fixed, *arguments, cwd=ROOT if developing else None)
