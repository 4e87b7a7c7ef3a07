"""The estimates and the live preview, kept in step with the view and the form."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QCheckBox

from napari_srr.forms import controls
from napari_srr.forms.layer_combo import InputCombo
from napari_srr.forms.recipe import RecipeForm
from napari_srr.layers.display import displayable
from napari_srr.layers.events import TRANSIENT
from napari_srr.layers.geometry import Region, field_of_view
from napari_srr.layers.inserting import insert, remove
from napari_srr.layers.planner import LayerInput, Planner, estimates_of
from napari_srr.layers.results import fine_placement, image_like, style_of
from napari_srr.runner import Report, Runner
from napari_srr.widgets.panel import Panel
from srr_core import Array, Recipe, Result, SrrError, Step

MAX_PIXELS = 1024**2
"""Of the output. Past this, only the middle of the view is previewed."""
_SETTLING = 30  # milliseconds without a change, after which work starts
_QUIET = 0.25  # seconds


@dataclass(frozen=True)
class _Request:
    recipe: Recipe
    sources: list[LayerInput]
    regions: list[Region]
    """One for each source, or none if only the estimates are wanted."""

    def answers(self, other: _Request) -> bool:
        return (
            (len(self.sources), len(self.regions)) == (len(other.sources), len(other.regions))
            and all(map(LayerInput.same, self.sources, other.sources, strict=False))
            and all(map(Region.covers, self.regions, other.regions, strict=False))
        )


class Preview(QObject):
    """Always shows the estimates and, while `switch` is on, the field of view solved."""

    _due = Signal()

    def __init__(
        self, panel: Panel, chooser: InputCombo, form: RecipeForm, planner: Planner
    ) -> None:
        super().__init__(panel)
        self._panel, self._chooser, self._form, self._planner = panel, chooser, form, planner
        self.switch = QCheckBox("Live preview")
        controls.explain(
            self.switch, "Solve what is on screen whenever the view or a setting changes."
        )
        self.state, self.estimates = controls.Note(), controls.Note(tone="hint")
        controls.explain(
            self.estimates, "Measured in the image. Override them under Noise and Degradation."
        )
        self.layers: dict[Any, Any] = {}
        """Each input's preview."""
        self._request: _Request | None = None
        self._error, self._last_start = "", 0.0
        self.runner = Runner(self)
        self.runner.reported.connect(self._on_report)
        self.runner.failed.connect(self._fail)
        self._timer = controls.timer(self, _SETTLING, self._start, once=True)
        self._due.connect(self._hurry, Qt.ConnectionType.QueuedConnection)
        events = panel.events
        for signal in (form.changed, chooser.changed, self.switch.toggled):
            signal.connect(self._on_changed)
        chooser.changed.connect(self._drop)
        events.moved.connect(self._on_moved)
        events.edited.connect(self._on_edited)
        events.removed.connect(self._on_removed)
        events.restyled.connect(self._restyle)
        self._timer.start()

    @property
    def settled(self) -> bool:
        """Whether what is shown is up to date."""
        return not (self._timer.isActive() or self.runner.busy)

    def stop(self) -> None:
        """Remove the preview, and start nothing more."""
        self.switch.setChecked(False)
        self._timer.stop()
        self._drop()

    def _on_changed(self) -> None:
        self.runner.cancel()
        self._request = None
        if not self.switch.isChecked():
            self._hide()
        self._schedule()

    def _schedule(self) -> None:
        """Start at once after a quiet spell, and else when the changes pause."""
        self._timer.start()
        if time.monotonic() - self._last_start > _QUIET:
            self._due.emit()  # Unlike a timer, it is heard before the window is redrawn.

    def _hurry(self) -> None:
        if self._timer.isActive():
            self._timer.stop()
            self._start()

    def _on_moved(self) -> None:
        if self.switch.isChecked():
            self._schedule()

    def _on_edited(self, layer: Any) -> None:
        if layer in self.layers and self.layers[layer].ndim != layer.ndim:
            self._drop()
        if layer in self._chooser.layers:
            self._on_changed()

    def _on_removed(self, layer: Any) -> None:
        self._planner.forget(layer)
        if layer in self.layers.values():
            self.layers = {k: shown for k, shown in self.layers.items() if shown is not layer}
            self.switch.setChecked(False)

    def _hide(self) -> None:
        # To remove a layer, napari collects all garbage, which stalls the window.
        for shown in self.layers.values():
            shown.visible = False

    def _drop(self) -> None:
        # Later, as napari may be in the middle of removing layers by their index.
        QTimer.singleShot(0, partial(remove, self._panel.viewer, list(self.layers.values())))
        self.layers = {}

    def _start(self) -> None:
        layers, viewer = self._chooser.layers, self._panel.viewer
        if not layers:
            self.estimates.display("")
            self.state.display("")
            return
        try:
            recipe = self._request.recipe if self._request else self._form.get()
            most = MAX_PIXELS / np.prod(np.broadcast_to(recipe.scale, 2))
            regions = [
                field_of_view(viewer, layer, most) for layer in layers if self.switch.isChecked()
            ]
        except SrrError as error:
            self._fail(error)
            return
        request = _Request(recipe, [LayerInput.of(layer) for layer in layers], regions)
        if self._request and self._request.answers(request):
            return
        self._request, self._last_start = request, time.monotonic()
        self.state.display("updating…" if regions else "", "hint")
        self.runner.start(partial(_solve, self._planner, request), partial(self._show, request))

    def _on_report(self, update: Any) -> None:
        if isinstance(update, Step):
            self.state.display(update.note or "updating…", "hint")
            return
        lines = [estimates_of(job) for job in update]
        if len(update) > 1:
            lines = [f"{a.name}: {b}" for a, b in zip(self._chooser.layers, lines, strict=True)]
        text = "\n".join(lines)
        self.estimates.display("Estimated" + (":\n" if "\n" in text else " ") + text, "hint")
        self._form.suggest(update[0].recipe.estimates[0])
        if self._error == self._panel.status.text():
            self._panel.forget_error()

    def _fail(self, error: Exception) -> None:
        self.runner.cancel()
        self._request = None
        self._hide()  # It would pass for the result of the present settings.
        self.state.display("")
        self.estimates.display("")
        self._panel.fail(error, scroll=False)
        self._error = self._panel.status.text()

    def _show(self, request: _Request, pieces: list[tuple[Result, Array]]) -> None:
        for source, region, (result, image) in zip(
            request.sources, request.regions, pieces, strict=False
        ):
            layer, where = source.layer, fine_placement(source.layer, result, region)
            if layer in self.layers:
                self._update(self.layers[layer], image, where)
                continue
            # The first covers the inputs, and further channels blend with it as they do there.
            blending = layer.blending if source is not request.sources[0] else "translucent"
            self.layers[layer] = image_like(
                layer, image, **where, name=f"{layer.name} preview", blending=blending,
                metadata={TRANSIENT: True},
            )  # fmt: skip
            insert(self._panel.viewer, self.layers[layer])
        cropped = any(region.cropped for region in request.regions)
        self.state.display("the middle only: zoom in" if cropped else "", "hint")
        if pieces:
            self._panel.notify(notice for result, _ in pieces for notice in result.notices)

    def _update(self, shown: Any, image: Array, where: dict[str, Any]) -> None:
        shown.data, layers = image, self._panel.viewer.layers
        for name, value in where.items():
            old = shown.affine.affine_matrix if name == "affine" else getattr(shown, name)
            if not np.array_equal(old, value):
                setattr(shown, name, value)
        if not shown.visible:
            shown.visible = True
            if shown is not layers[-1]:  # Results may have come to lie on top meanwhile.
                layers.move(layers.index(shown), len(layers))

    def _restyle(self) -> None:
        for layer, shown in self.layers.items():
            for name, value in style_of(layer).items():
                setattr(shown, name, value)


def _solve(planner: Planner, request: _Request, report: Report) -> list[tuple[Result, Array]]:
    jobs = [planner.job(source, request.recipe) for source in request.sources]
    report(jobs)
    pieces = []
    for job, source, region in zip(jobs, request.sources, request.regions, strict=False):
        result = job.region(region.index, region.rows, region.cols, report)
        pieces.append((result, displayable(result.image, source)[(None,) * len(region.index)]))
    return pieces
