"""How quickly the Super-resolve widget answers, in a real window.

    xvfb-run -a -s "-screen 0 1400x900x24" python benchmarks/viewer.py  # or on a real display

A stall is the longest gap between the ticks of a 2 ms timer on the main thread. With software
rendering, as under Xvfb, it includes drawing that a graphics card would do.
"""

import argparse
import threading
import time
from collections.abc import Callable
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer
from skimage import data

import napari_srr.widgets.preview
import srr_core
from srr_core.runtime.threads import default_workers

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
    napari_srr.widgets.preview.MAX_PIXELS = (2 * PREVIEWED) ** 2
    viewer.scene.camera.zoom = min(viewer.canvas.size) / (PREVIEWED + 8)
    widget.preview.switch.setChecked(True)
    wait(lambda: widget.preview.settled)
    loop, times = QEventLoop(), []  # The ticks of `wait` would take time from the solve.
    viewer.layers[-1].events.data.connect(lambda: loop.quit())
    for step in range(9):
        rest(0.3)
        start = time.perf_counter()
        viewer.scene.camera.center = (300 + 70 * step, 300 + 50 * step)
        loop.exec()
        times.append(time.perf_counter() - start)
        assert viewer.layers[-1].data.shape == (2 * PREVIEWED,) * 2
    print(f"gcrf, 512 x 512 preview: median {np.median(times):.3f} s, worst {max(times):.3f} s")


def cancelled_run(widget: Any, seconds: float) -> None:
    """Run the default prior for a while, and time Cancel until the last thread has ended."""
    press(widget.run_button)
    stall = rest(seconds)
    press(widget.cancel_button)
    ended, _ = wait(lambda: not any(t.name.startswith("srr") for t in threading.enumerate()))
    print(f"gcrf, the first {seconds:g} s of a run: longest stall {1000 * stall:.0f} ms")
    print(f"Cancel, until all work has stopped: {ended:.3f} s")


def whole_run(viewer: Any, widget: Any, scale: int) -> None:
    """Run a quick prior, from the click until a second after its result has become a layer."""
    widget.form.prior.set("tikhonov")
    widget.form.scale.set(scale)
    wait(lambda: widget.preview.settled)
    count, ends = len(viewer.layers), []

    def drawn() -> bool:
        if len(viewer.layers) > count and widget.idle:
            ends.append(time.perf_counter())
        return bool(ends) and ends[-1] - ends[0] > 1

    press(widget.run_button)
    seconds, stall = wait(drawn)
    shape = " x ".join(map(str, viewer.layers.selection.active.data.shape))
    print(f"tikhonov, a run to {shape} in {seconds - 1:.1f} s: longest stall {1000 * stall:.0f} ms")


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=4096, help="of the input, a multiple of 512")
    side = parser.parse_args().side
    scene = np.tile(data.camera(), (side // 512, side // 512))
    image = srr_core.degrade(scene, 1, degradation={"name": "camera", "blur": 0.5}, noise=2, rng=0)
    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    viewer.add_image(srr_core.ImageFile(image).converted(scene.dtype).pixels)
    widget = viewer.window.add_plugin_dock_widget("napari-srr", "Super-resolve")[1]
    wait(lambda: widget.preview.settled)
    print(f"{side} x {side} at x2, {default_workers()} threads")
    preview(viewer, widget)
    widget.preview.switch.setChecked(False)
    viewer.reset_view()
    rest(0.5)
    cancelled_run(widget, 6)
    for scale in (2, 1):
        whole_run(viewer, widget, scale)
    QTimer.singleShot(0, lambda: viewer.add_image(np.zeros((8, 8), np.float32)))
    print(f"for comparison, napari adding an 8 x 8 image: longest stall {1000 * rest(1):.0f} ms")
    viewer.close()


if __name__ == "__main__":
    main()
