"""Putting layers into the viewer, and taking them out, with the least stall."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from typing import Any

from vispy.gloo import get_current_canvas


def insert(viewer: Any, layer: Any, above: list[Any] | None = None) -> None:
    """Put `layer` above some layers, or on top, and leave the selection as it is."""
    layers, selection = viewer.layers, viewer.layers.selection
    selected = list(selection)
    places = [layers.index(other) + 1 for other in above or () if other in layers]
    # napari selects whatever is inserted. Nobody need hear of that, as it is undone at once.
    with selection.events.blocker_all():
        layers.insert(max(places, default=len(layers)), layer)
        selection.active = selected[-1] if selected else None
        selection.update(selected)


def insert_in_steps(viewer: Any, layer: Any, above: list[Any]) -> Iterator[None]:
    """Do as `insert`, in steps between which the window may answer.

    Half of napari's time goes into a layer's controls, so those are made first. Until the layer
    is in the list nothing can reach them.
    """
    inserted = viewer.layers.events.inserted
    makers = _makers_of_controls(inserted)
    for make in makers:
        make(SimpleNamespace(value=layer))
        yield
    with ExitStack() as blocked:
        for make in makers:
            blocked.enter_context(inserted.blocker(make))
        insert(viewer, layer, above)
    yield


def _makers_of_controls(inserted: Any) -> list[Callable[[Any], None]]:
    """Return the listener with which napari makes a layer's controls, or none if it is unknown."""
    methods = [(ref[0](), ref[1]) for ref in inserted.callbacks if isinstance(ref, tuple)]
    return [
        getattr(owner, name)
        for owner, name in methods
        if type(owner).__name__ == "QtLayerControlsContainer"
    ]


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
