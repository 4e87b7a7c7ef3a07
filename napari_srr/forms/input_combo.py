"""The choice of the layers to work on."""

from typing import Any

from napari.layers import Image, Labels
from qtpy.QtWidgets import QCheckBox

from napari_srr.forms import controls
from napari_srr.forms.components import Form
from napari_srr.forms.editors import Editor
from napari_srr.forms.layer_combo import LayerCombo
from napari_srr.layers.events import ViewerEvents
from napari_srr.layers.inputs import LayerInput, channels_of
from napari_srr.layers.results import is_result
from srr_core import Parameter, SrrError

LABELS = Parameter(
    "labels", "bool", optional=True,
    doc="Whether the values are object numbers, which are copied and not solved for.",
)  # fmt: skip


class InputCombo(Editor):
    """The image to work on. It follows the selection in napari's list.

    With `several`, it may be a Labels layer, all channels of an image, or the selected layers.
    """

    def __init__(self, events: ViewerEvents, *, several: bool) -> None:
        super().__init__()
        self._events, self._several = events, several
        self._entries: list[list[Any]] = []
        self._chosen: list[Any] = []
        self._before_selection: list[Any] = []
        self.layers: list[Any] = []
        self.box, self.all_channels = controls.Dropdown(), QCheckBox()
        self.box.setPlaceholderText("open an image")
        self.box.activated.connect(lambda index: self.set(self._entries[index]))
        self.all_channels.setChecked(several)
        self.all_channels.toggled.connect(self._update)
        controls.explain(self.all_channels, "Each channel gets its own noise, blur and result.")
        controls.column(self, self.box, self.all_channels)
        self.labels = Form([LABELS], events)
        """For the panel to place among its options."""
        self.labels.changed.connect(self.changed)
        events.listed.connect(self._update)
        events.selected.connect(self._follow_selection)
        events.assigned.connect(self._on_assigned)
        self._update()
        if len(events.viewer.layers.selection) > 1:
            self._follow_selection()

    def get(self) -> list[Any]:
        """Return one or more layers, from the bottom up."""
        if not self.layers:
            raise SrrError("there is no image; open one, or try File > Open Sample > SRR")
        return self.layers

    def inputs(self) -> list[LayerInput]:
        """Return the layers as they are now, for a thread to work on."""
        return [LayerInput.of(layer, self.labels.get()["labels"]) for layer in self.get()]

    def set(self, value: list[Any]) -> None:
        """Choose these layers."""
        self._chosen, self._before_selection = list(value), []
        self._update()

    def _candidates(self) -> list[Any]:
        return self._events.layers(*((Image, Labels) if self._several else (Image,)))

    def _update(self) -> None:
        images, active = self._candidates(), self._events.viewer.layers.selection.active
        likely = sorted(
            images, key=lambda a: (is_result(a), type(a) is Labels, not a.visible, a is not active)
        )
        chosen = self._chosen = [layer for layer in self._chosen if layer in images] or likely[:1]
        self._entries = [chosen] * (len(chosen) > 1) + [[layer] for layer in images]
        self.box.clear()
        for entry in self._entries:
            names = ", ".join(layer.name for layer in entry)
            self.box.addItem(f"{len(entry)} layers: {names}" if len(entry) > 1 else names)
        self.box.setCurrentIndex(self._entries.index(chosen) if chosen else -1)
        channels = []
        if self._several and len(chosen) == 1 and not is_result(chosen[0]):
            channels = channels_of(chosen[0], [a for a in images[::-1] if not is_result(a)])
        self.all_channels.setText(f"All {len(channels)} channels")
        self.all_channels.setVisible(len(channels) > 1)
        layers = channels if len(channels) > 1 and self.all_channels.isChecked() else chosen
        if layers != self.layers:
            self.layers, self._events.input = layers, layers[0] if layers else None
            self._events.input_changed.emit()
            self.changed.emit()

    def _follow_selection(self) -> None:
        selection = self._events.viewer.layers.selection
        group = [layer for layer in reversed(self._events.layers()) if layer in selection]
        # Results, references and PSFs are selected to be looked at, not to be enlarged.
        assigned = [combo.choice for combo in self._events.panel.findChildren(LayerCombo)]
        inputs = not any(is_result(a) or any(a is other for other in assigned) for a in group)
        if inputs and group and group != self._chosen and (self._several or len(group) == 1):
            self._before_selection, self._chosen = self._chosen, group
            self._update()

    def _on_assigned(self, layer: Any) -> None:
        """Go back to the earlier image, as the one just opened is its reference or its PSF."""
        if self._chosen == [layer] and self._before_selection:
            self.set(self._before_selection)
