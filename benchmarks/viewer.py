"""How quickly the Super-resolve widget answers, in a real window.

    xvfb-run -a -s "-screen 0 1400x900x24" python benchmarks/viewer.py  # or on a real display

A stall is the longest gap between the ticks of a 2 ms timer on the main thread. With software
rendering, as under Xvfb, it includes drawing that a graphics card would do.
"""

import argparse
import statistics
import threading
import time
from collections.abc import Callable
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer
from skimage import data

import napari_srr.preview
import srr_core

PREVIEWED = 256  # input pixels a side, which x2 makes 512


def wait(condition: Callable[[], object]) -> tuple[float, float]:
    """Run the window until `condition` holds. Return the time taken and the longest stall."""
    loop, ticks = QEventLoop(), [time.perf_counter()]

    def tick() -> None:
        ticks.append(time.perf_counter())
        if condition():
            loop.quit()

    timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start()
    loop.exec()
    timer.stop()
    return ticks[-1] - ticks[0], float(np.diff(ticks).max())


def rest(seconds: float) -> float:
    """Run the window for a while, and return the longest stall."""
    end = time.perf_counter() + seconds
    return wait(lambda: time.perf_counter() > end)[1]


def press(button: Any) -> None:
    """Click from within the next wait, so that the click's own work counts as a stall."""
    QTimer.singleShot(0, button.click)


def preview(viewer: Any, widget: Any) -> None:
    """Time the default prior's preview, from a pan to the layer's new pixels."""
    napari_srr.preview.MOST_PIXELS = (2 * PREVIEWED) ** 2
    viewer.scene.camera.zoom = min(viewer.canvas.size) / (PREVIEWED + 8)
    widget.preview.switch.setChecked(True)
    times = []
    for step in range(8):
        viewer.scene.camera.center = (300 + 70 * step, 300 + 50 * step)
        times.append(wait(lambda: widget.preview.settled)[0])
        assert viewer.layers[-1].data.shape == (2 * PREVIEWED,) * 2, widget.status.text()
        rest(0.3)
    warm = times[1:]
    print(
        f"gcrf, 512 x 512 preview: median {statistics.median(warm):.3f} s, worst {max(warm):.3f} s"
    )


def cancelled_run(widget: Any, seconds: float) -> None:
    """Run the default prior for a while, and time Cancel until the last thread has ended."""
    press(widget.run_button)
    stall = rest(seconds)
    press(widget.cancel_button)
    ended, _ = wait(lambda: not any(t.name.startswith("srr") for t in threading.enumerate()))
    print(f"gcrf, the first {seconds:g} s of a run: longest stall {1000 * stall:.0f} ms")
    print(f"Cancel, until all work has stopped: {ended:.3f} s")


def whole_run(viewer: Any, widget: Any) -> None:
    """Run a quick prior to the end, and tell solving from showing the result."""
    widget.form.prior.set("tikhonov")
    wait(lambda: widget.preview.settled)
    press(widget.run_button)
    rest(0.01)
    seconds, solving = wait(lambda: not widget.runner.busy)
    adding = wait(lambda: widget.idle)[1]
    drawing = rest(1)
    shape = " x ".join(map(str, viewer.layers.selection.active.data.shape))
    print(f"tikhonov, a run to {shape} in {seconds:.1f} s: longest stall {1000 * solving:.0f} ms")
    print(f"adding and drawing the result: longest stall {1000 * max(adding, drawing):.0f} ms")
    QTimer.singleShot(0, lambda: viewer.add_image(np.zeros((8, 8), np.float32)))
    print(f"for comparison, napari adding an 8 x 8 image: longest stall {1000 * rest(1):.0f} ms")


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=4096, help="of the input, a multiple of 512")
    side = parser.parse_args().side
    scene = np.tile(data.camera(), (side // 512, side // 512))
    image = srr_core.degrade(scene, 1, degradation={"name": "camera", "blur": 0.5}, noise=2, rng=0)
    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    viewer.add_image(srr_core.cast(image, scene.dtype)[0])
    widget = viewer.window.add_plugin_dock_widget("napari-srr", "Super-resolve")[1]
    wait(lambda: widget.preview.settled)
    print(f"{side} x {side} at x2, {srr_core.default_workers()} threads")
    preview(viewer, widget)
    widget.preview.switch.setChecked(False)
    viewer.reset_view()
    rest(0.5)
    cancelled_run(widget, 6)
    whole_run(viewer, widget)
    viewer.close()


if __name__ == "__main__":
    main()
