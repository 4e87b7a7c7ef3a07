"""The `srr` command. It gathers arguments and shows results; the work is done by public calls.

Nothing heavy is imported until a command runs, so that `srr --help` answers at once.
"""

import atexit
import gc
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence

import typer

from srr_core.cli import gui, plugins, run, tools, train, trial
from srr_core.cli.options import Debug
from srr_core.cli.terminal import warn
from srr_core.errors import SrrError

_ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000

app = typer.Typer(
    help="Super-resolution that keeps to the measurement.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    run.run,
    tools.demo,
    gui.gui,
    tools.degrade,
    tools.compare,
    trial.trial,
    tools.psf,
    train.train,
    plugins.plugins,
):
    app.command()(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"napari-srr {version('napari-srr')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
    debug: Debug = False,
) -> None:
    # Codecs log harmless oddities of ordinary files. Real damage arrives as an error.
    for codec in ("imagecodecs", "tifffile", "PIL"):
        logging.getLogger(codec).setLevel(logging.CRITICAL)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. Return 0, or 1 if it failed, 2 if misspelt, 130 if interrupted."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Any file name, on any console.
    if arguments is None:  # The process is the command's own.
        arguments = sys.argv[1:]
        # Seeking garbage among modules as they load, and at exit, took a third of a small run.
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        if arguments[:1] == ["run"]:  # Tiles use every core, and idle BLAS threads would spin.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        status = int(app(arguments or ["--help"], prog_name="srr", standalone_mode=False) or 0)
        if status == 130:
            warn("Stopped. The same command goes on from what was saved.")
        return status
    except typer.TyperException as error:
        message, status = error.format_message(), error.exit_code
    except Exception as error:
        if "--debug" in arguments:
            warn(traceback.format_exc())
        message, status = _explained(error), 1
    warn(f"error: {' '.join(message.splitlines())}")
    return status


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; crop the image, or lower --scale or --workers"
    if isinstance(error, SrrError | OSError):
        return str(error)
    return f"{error!r}; this is a fault in srr or a plugin, and `srr --debug ...` shows where"
