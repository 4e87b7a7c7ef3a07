"""Retake the screenshots of docs/napari.md.

xvfb-run -a -s "-screen 0 1400x900x24" python tools/napari_pictures.py
"""

import time
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def wait(condition):
    """Run the window until `condition` holds."""
    while QApplication.processEvents() or not condition():
        time.sleep(0.02)


def opened(viewer, sample, name):
    """Start afresh with a sample and a widget."""
    viewer.window.remove_dock_widget("all")
    viewer.layers.clear()
    wait(lambda: True)
    layers = viewer.open_sample("napari-srr", sample)
    return layers, viewer.window.add_plugin_dock_widget("napari-srr", name)[1]


def look(viewer, center, height):
    """Fill the canvas with this height of the world."""
    wait(lambda: True)
    viewer.scene.camera.center, viewer.scene.camera.zoom = center, viewer.canvas.size[0] / height


def save(viewer, name):
    """Write the whole window, once it is drawn."""
    end = time.monotonic() + 1
    wait(lambda: time.monotonic() > end)
    window = viewer.screenshot(canvas_only=False, flash=False)
    Image.fromarray(window[..., :3]).save(IMAGES / f"napari-{name}.webp", quality=88)


def preview(viewer):
    """Show two channels under the live preview."""
    _, widget = opened(viewer, "filaments", "Super-resolve")
    look(viewer, (16, 16), 14)
    widget.preview.switch.setChecked(True)
    wait(lambda: widget.preview.settled)
    save(viewer, "preview")


def face(viewer):
    """Show the landmarks that the face prior fitted."""
    _, widget = opened(viewer, "astronaut", "Super-resolve")
    widget.form.scale.set(4)
    widget.form.prior.set("face")
    widget.run_button.click()
    wait(lambda: widget.idle)
    widget.status.display("")
    look(viewer, (120, 224), 220)
    save(viewer, "face")


def compare(viewer):
    """Show the methods side by side, with their scores."""
    (_, truth), widget = opened(viewer, "cameraman", "Compare")
    widget.judges.editors["truth"].set(truth)
    look(viewer, (400, 290), 128)
    widget.run_button.click()
    wait(lambda: not widget.runner.busy)
    save(viewer, "compare")


if __name__ == "__main__":
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    for take in (preview, face, compare):
        take(viewer)
    viewer.close()
