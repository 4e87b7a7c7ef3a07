"""Putting layers into the viewer, and taking them out, with the least stall."""

from contextlib import suppress
from typing import Any

from vispy.gloo import get_current_canvas


def insert(viewer: Any, layer: Any, above: list[Any] | None = None) -> None:
    """Put `layer` above some layers, or on top, and leave the selection as it is."""
    layers, selection = viewer.layers, viewer.layers.selection
    selected = list(selection)
    places = [layers.index(other) + 1 for other in above or () if other in layers]
    # napari selects whatever is inserted. That is undone at once, so its events are blocked.
    with selection.events.blocker_all():
        layers.insert(max(places, default=len(layers)), layer)
        selection.active = selected[-1] if selected else None
        selection.update(selected)


def remove(viewer: Any, layers: list[Any]) -> None:
    """Remove those of `layers` that are still there, at the cost of one."""
    if present := [layer for layer in layers if layer in viewer.layers]:
        with viewer.layers.batched_update():
            for layer in present:
                viewer.layers.remove(layer)


def guard_removals(viewer: Any) -> None:
    """Have the canvas's own OpenGL context current whenever a layer goes, from now on.

    napari 0.10 frees a layer's shaders in whichever context was used last, and that is often Qt's.
    Mesa then crashes in a later draw.
    """
    # napari frees them between these two events or, in a batch, after the last.
    for emitter in (viewer.layers.events.removing, viewer.layers.events.removed):
        emitter.connect(_enter_canvas)


def _enter_canvas() -> None:
    if canvas := get_current_canvas():
        with suppress(RuntimeError):  # Its window has been deleted.
            canvas.set_current()
