"""One measurement of the timing benchmark, in a process of its own.

    python timing_cell.py INTERFACE JSON

It prints JSON. Imports stand inside the functions, because a cold call has to pay for them.
"""

import json
import os
import resource
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path


class RefusedError(Exception):
    """The product said why it would not run."""


def _clocks():
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return time.perf_counter(), sum(use.ru_utime + use.ru_stime for use in uses)


@contextmanager
def timed(found):
    """Add the wall and CPU seconds of a block to `found`."""
    start = _clocks()
    yield
    for clock, before, after in zip(("wall", "cpu"), start, _clocks(), strict=True):
        found.setdefault(clock, []).append(after - before)


def _is_plain(path):
    """Return whether a file holds only pixels, which are then timed as a bare array."""
    return path.partition(".")[2] in ("tif", "png")


def _read(path):
    import imagecodecs
    import tifffile

    return tifffile.imread(path) if path.endswith(".tif") else imagecodecs.imread(path)


def api(found, image, options, once):
    """Time `super_resolve` on an array, or on a file with metadata. The first call imports."""
    pixels = _read(image) if _is_plain(image) else None
    for _ in range(1 if once else 6):
        with timed(found):
            import srr_core

            try:
                given = srr_core.read_image(image) if pixels is None else pixels
                result = srr_core.super_resolve(given, **options)
            except srr_core.SrrError as error:
                raise RefusedError(error) from error
        if sum(found["wall"][1:]) > 0.3:
            break
    # A prior that found nothing to borrow skips most of its work, so its time would mislead.
    if isinstance(options.get("prior"), dict) and "base" in options["prior"]:
        found["idle"] = "trust" not in result.extras or not result.extras["trust"].data.any()


def _settings(options, prefix=""):
    for key, value in options.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        elif key != "color":  # The file says so.
            yield from ("--set", f"{prefix}{key}={json.dumps(value)}")


def command(found, image, options, once):
    """Time `srr run` as a whole process, from file to file."""
    output = Path("result" + (Path(image).suffix if _is_plain(image) else ".ome.tif"))
    line = [sys.executable, "-m", "srr_core.cli", "run", image, "-o", output, *_settings(options)]
    for _ in range(1 if once else 2):
        output.unlink(missing_ok=True)
        with timed(found):
            ended = subprocess.run(line, capture_output=True, text=True)
        if ended.returncode:
            failed = "Traceback" in ended.stderr or ended.returncode < 0
            raise (RuntimeError if failed else RefusedError)(ended.stderr.strip())


def widget(found, image, options, once):
    """Time from the click on Run until all layers are there. Each run has a new input layer."""
    import napari
    from viewer import rest, wait

    from srr_core import Recipe

    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    panel = viewer.window.add_plugin_dock_widget("napari-srr", "Super-resolve")[1]
    color = options.pop("color", False)
    panel.form.set(Recipe(**options))
    for _ in range(1 if once else 2):
        viewer.layers.clear()
        rest(0.05)
        if _is_plain(image):
            viewer.add_image(_read(image), rgb=color)
        else:
            viewer.open(image, plugin="napari-srr")
        wait(lambda: panel.preview.settled)
        rest(0.05)
        with timed(found):
            panel.run_button.click()
            wait(lambda: panel.idle)
        if len(viewer.layers) == 1:
            raise RefusedError(panel.status.text())


def training(found, prior, images, seconds):
    """Time until the first step, imports included, and then the steps of some seconds."""
    with timed(found):
        import srr_core

        steps = srr_core.train(prior, images, "model.npz", overwrite=True)
        next(step for step in steps if step.loss is not None)
    with closing(steps):
        found["steps"], end = 0, time.perf_counter() + seconds
        with timed(found):
            while time.perf_counter() < end:
                found["steps"] += next(steps).loss is not None
    Path("model.npz.checkpoint").unlink()


if __name__ == "__main__":
    interface = {"API": api, "command": command, "widget": widget, "training": training}[
        sys.argv[1]
    ]
    figures = {}
    try:
        interface(figures, **json.loads(sys.argv[2]))
    except RefusedError as refusal:
        figures = {"outcome": "refused", "why": str(refusal)}
    print(json.dumps(figures), flush=True)
    os._exit(0)  # Taking a viewer down costs seconds, and is not measured.
