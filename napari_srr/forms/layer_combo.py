"""An editor that offers the viewer's layers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points

from napari_srr.forms import controls
from napari_srr.forms.editors import Editor
from napari_srr.layers.events import ViewerEvents
from napari_srr.layers.geometry import pixels, points_on
from napari_srr.layers.results import is_result, made_from
from srr_core import Parameter, SrrError

_KINDS = {
    "picture": (Image,),
    "mask": (Labels, Image),
    "points": (Points,),
    "fine points": (Points,),
}
_DIALOGS = {"open": "File…", "folder": "Folder…"}


@dataclass(frozen=True)
class _Removed:
    name: str


class LayerCombo(Editor):
    """A picture, a mask or points: from a layer, from a file, or as a recipe held them.

    Points are given in the pixels of the layer that `frame` returns. The parameter's `choices`
    may name the dialogs to offer: "open" and "folder".
    """

    def __init__(self, parameter: Parameter, events: ViewerEvents) -> None:
        super().__init__()
        self.parameter, self._events = parameter, events
        self.frame: Callable[[], Any] = lambda: events.input
        self.choice: Any = None
        self._entries: list[Any] = []
        self._dialogs = [mode for mode in parameter.choices or ["open"] if mode in _DIALOGS]
        self.box = controls.Dropdown()
        self.box.activated.connect(self._on_activated)
        controls.column(self, self.box)
        events.listed.connect(self._fill)
        events.removed.connect(self._on_removed)
        events.edited.connect(self._on_edited)
        events.sliced.connect(self._on_sliced)
        events.input_changed.connect(self._on_input_changed)
        self._fill()

    def get(self) -> Any:
        """Return an array or a path."""
        choice, name = self.choice, self.parameter.name
        if isinstance(choice, _Removed):
            raise SrrError(f"the layer {choice.name} was removed; choose another for {name}")
        if isinstance(choice, Points):
            if (frame := self.frame()) is None:
                raise SrrError(f"{name} is a layer, so the image that it marks must be one too")
            points = points_on(self._events.viewer, choice, frame)
            if not len(points):
                raise SrrError(f"{choice.name} has no points here; add some, or set {name} to none")
            if self.parameter.type == "points":
                return points
            grid = self._events.output_grid()
            return points * grid.scale + grid.offset
        if not isinstance(choice, Layer):
            return choice
        data = pixels(choice)
        # A copy, because the brush paints in place while a run is reading.
        return data != 0 if self.parameter.type == "mask" and isinstance(data, np.ndarray) else data

    def set(self, value: Any) -> None:
        """Choose a layer, a path or an array."""
        self.choice = Path(value) if isinstance(value, str) else value
        self._fill()
        if isinstance(value, Layer):
            self._events.assigned.emit(value)
        self.changed.emit()

    def _fill(self) -> None:
        self._entries = [None, *self._events.layers(*_KINDS[self.parameter.type])]
        if not any(entry is self.choice for entry in self._entries):
            self._entries.append(self.choice)
        self.box.clear()
        self.box.addItems([*map(caption, self._entries), *map(_DIALOGS.__getitem__, self._dialogs)])
        self.box.setCurrentIndex([entry is self.choice for entry in self._entries].index(True))

    def _on_activated(self, index: int) -> None:
        if index < len(self._entries):
            self.set(self._entries[index])
        else:
            mode = self._dialogs[index - len(self._entries)]
            self.set(controls.ask_path(self, mode, f"Choose {self.parameter.name}") or self.choice)

    def _on_removed(self, layer: Any) -> None:
        if layer is self.choice:  # Falling back to none would change the result unnoticed.
            self.set(_Removed(layer.name))

    def _on_edited(self, layer: Any) -> None:
        # To drag a result's points is to correct them, so the field of that name takes them.
        if self.choice is not layer and made_from(layer, self._events.input, self.parameter.name):
            if isinstance(layer, Points) and Points in _KINDS[self.parameter.type]:
                self.set(layer)
        elif layer is self.choice or (isinstance(self.choice, Points) and layer is self.frame()):
            self.changed.emit()

    def _on_sliced(self) -> None:
        if isinstance(self.choice, Points) and self.choice.ndim > 2:
            self.changed.emit()

    def _on_input_changed(self) -> None:
        if isinstance(self.choice, Points):
            foreign = is_result(self.choice) and not made_from(self.choice, self._events.input)
            self.set(None if foreign else self.choice)


def caption(choice: Any) -> str:
    """Return a short name for what a `LayerCombo` holds."""
    if choice is None:
        return "none"
    if isinstance(choice, Layer | Path):
        return str(choice.name)
    if isinstance(choice, _Removed):
        return f"{choice.name} (removed)"
    return "missing: give it again" if hasattr(choice, "reason") else "from the recipe"
