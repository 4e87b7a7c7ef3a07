"""The viewer's events, as Qt signals."""

from collections.abc import Callable, Iterator
from typing import Any

from napari.layers import Image
from qtpy.QtCore import QObject, Signal

from srr_core import Grid

TRANSIENT = "srr_transient"
"""The metadata key of layers that a panel replaces at will, and that are no input to anything."""

_EDITS = (
    "data",
    "paint",
    "labels_update",
    "scale",
    "translate",
    "rotate",
    "shear",
    "affine",
    "units",
    "axis_labels",
)
_STYLES = ("contrast_limits", "colormap", "gamma", "interpolation2d")


class ViewerEvents(QObject):
    """Passes the viewer's events on as Qt signals, which end when their receiver is deleted."""

    listed = Signal()
    """Layers were added, removed, moved or renamed."""
    selected = Signal()
    assigned = Signal(object)
    """A layer was chosen for a field, such as the PSF."""
    removed = Signal(object)
    edited = Signal(object)
    """A layer's data or geometry changed."""
    restyled = Signal()
    moved = Signal()
    """Something else is on screen."""
    sliced = Signal()
    input_changed = Signal()

    def __init__(self, viewer: Any, panel: QObject) -> None:
        super().__init__(panel)
        self.panel = panel
        # napari hands plugins a proxy, through which no layer is identical with itself.
        self.viewer = getattr(viewer, "__wrapped__", viewer)
        self._added_hidden: Any = None
        self.input: Any = None
        """The image that the panel works on, or the first of several."""
        self.output_grid: Callable[[], Grid] = lambda: Grid.of((1, 1), 1)
        """Returns a grid with the scale and the alignment that the panel is set to."""
        for emitter, listener in self._links():
            emitter.connect(listener)
        # The viewer outlives a window that users close. Qt would not call a method this late.
        self.destroyed.connect(lambda: self.close())

    def close(self) -> None:
        """Stop listening."""
        for emitter, listener in self._links():
            emitter.disconnect(listener)

    def layers(self, *kinds: type) -> list[Any]:
        """Return the layers that may be chosen, from the top down. By default, the images."""
        return [
            layer
            for layer in reversed(self.viewer.layers)
            if TRANSIENT not in layer.metadata and isinstance(layer, kinds or Image)
        ]

    def _links(self) -> Iterator[tuple[Any, Callable[[Any], None]]]:
        viewer = self.viewer
        layers, camera, dims = viewer.layers.events, viewer.scene.camera.events, viewer.dims.events
        yield layers.inserted, self._on_inserted
        yield layers.removed, self._on_removed
        yield layers.reordered, self._on_listed
        yield viewer.layers.selection.events.changed, self._on_selected
        yield dims.point, self._on_sliced
        for emitter in (camera.center, camera.zoom, dims.order, dims.ndisplay):
            yield emitter, self._on_moved
        yield viewer.canvas.events.size, self._on_moved
        for layer in viewer.layers:
            yield from self._layer_links(layer)

    def _layer_links(self, layer: Any) -> Iterator[tuple[Any, Callable[[Any], None]]]:
        groups = (
            (_EDITS, self._on_edited),
            (_STYLES, self._on_restyled),
            (("name",), self._on_listed),
        )
        for names, listener in groups if TRANSIENT not in layer.metadata else ():
            yield from ((layer.events[name], listener) for name in names if name in layer.events)

    def _on_inserted(self, event: Any) -> None:
        for emitter, listener in self._layer_links(event.value):
            emitter.connect(listener)
        self._added_hidden = None if event.value.visible else event.value
        self.listed.emit()

    def _on_removed(self, event: Any) -> None:
        for emitter, listener in self._layer_links(event.value):
            emitter.disconnect(listener)
        self.removed.emit(event.value)
        self.listed.emit()

    def _on_listed(self, event: Any) -> None:
        self.listed.emit()

    def _on_selected(self, event: Any) -> None:
        # napari selects each new layer, but one that arrives hidden is not what users turn to.
        if self._added_hidden in event.added:
            self._added_hidden = None
        elif event.added or event.removed:
            self.selected.emit()

    def _on_edited(self, event: Any) -> None:
        self.edited.emit(event.source)

    def _on_restyled(self, event: Any) -> None:
        self.restyled.emit()

    def _on_moved(self, event: Any) -> None:
        self.moved.emit()

    def _on_sliced(self, event: Any) -> None:
        self.sliced.emit()
        self.moved.emit()
