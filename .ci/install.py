"""Install napari-srr as a stranger would, outside the checkout, and see that it works.

Run it with the development environment's Python, which has uv. It needs a POSIX system.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = (sys.executable, "-m", "uv", "--quiet")
PACKAGES = ("srr_core", "srr_plugins", "napari_srr")
# Root writes wherever it likes, unless it gives up that right.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
COMPILING = "Compiling for this computer"
FIND_WIDGETS = """
import napari, npe2, qtpy.QtWidgets
plugins = npe2.PluginManager.instance()
plugins.discover()
manifest = plugins.get_manifest("napari-srr")
manifest.validate_imports()
widgets = [widget.display_name for widget in manifest.contributions.widgets]
print(f"ok: napari {napari.__version__} finds", ", ".join(widgets))
"""


def run(*command, **options):
    """Run a command and return all that it printed, or exit with that if it fails."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    if done.returncode:
        sys.exit(f"{done.stdout}\nFailed: {' '.join(map(str, command))}")
    return done.stdout


def confirm(claim, holds):
    """Print a claim, and exit if it is false."""
    print("ok:" if holds else "FAILS:", claim, flush=True)
    if not holds:
        sys.exit(1)


def install(scratch, python, git, gui):
    """Make a clean environment that holds the package, and return its site-packages."""
    if git:
        source = f"git+{ROOT.as_uri()}"
    else:
        run(*UV, "build", "--out-dir", scratch, ROOT)  # The wheel is built from the sdist.
        source = next(scratch.glob("*.whl")).as_uri()
    run(*UV, "venv", "--python", python, scratch / "env")
    wanted = f"napari-srr{'[gui]' * gui} @ {source}"
    run(*UV, "pip", "install", "--python", scratch / "env", wanted, cwd=scratch)
    return next(scratch.glob("env/lib/python*/site-packages"))


def check_files(site, gui):
    """See that the package data came along, and nothing heavy that was not asked for."""
    models = sorted(ROOT.glob("srr_plugins/models/*.*"))
    there = [(site / model.relative_to(ROOT)).is_file() for model in models]
    confirm(f"the {len(models)} model files and cards are there", there and all(there))
    confirm("each package has py.typed", all((site / p / "py.typed").is_file() for p in PACKAGES))
    confirm("PyTorch is not installed", not (site / "torch").exists())
    if not gui:
        confirm("Qt is not installed", not [*site.glob("PySide*"), *site.glob("PyQt*")])


def check_demo(scratch, site):
    """Run `srr demo` from a read-only installation, with a writable home and then without."""
    home, picture = scratch / "home", scratch / "srr-demo.png"
    home.mkdir()
    user = AS_A_USER if os.geteuid() == 0 else []
    bare = {"PATH": os.environ["PATH"], "HOME": str(home)}

    def demo():
        picture.unlink(missing_ok=True)
        said = run(*user, scratch / "env/bin/srr", "demo", cwd=scratch, env=bare)
        confirm("srr demo writes its picture", picture.is_file())
        return said

    lock(site)
    first = demo()
    confirm("the install folder is read-only", not list(site.rglob("*.nbi")))
    confirm(
        "compiled loops go to the user's cache", COMPILING in first and any(home.rglob("*.nbi"))
    )
    confirm("a second run reuses them", COMPILING not in demo())
    home.rename(scratch / "old-home")
    home.mkdir(0o555)
    demo()
    confirm("that was with a read-only home too", not any(home.iterdir()))


def lock(site):
    """Let no file be added under `site`. The files themselves are links into uv's cache."""
    for folder, _, _ in site.walk():
        folder.chmod(0o555)


def main():
    """Install in the way that the arguments say, and run the checks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    parser.add_argument("--git", action="store_true", help="from HEAD by a git URL, not a wheel")
    parser.add_argument("--gui", action="store_true", help="with the extra gui")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        site = install(scratch, **vars(arguments))
        python = scratch / "env/bin/python"
        print(run(python, "--version"), end="")
        check_files(site, arguments.gui)
        if arguments.gui:
            print(run(python, "-c", FIND_WIDGETS, cwd=scratch), end="")
        check_demo(scratch, site)


if __name__ == "__main__":
    main()
