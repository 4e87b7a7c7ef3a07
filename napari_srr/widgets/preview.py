"""The estimates and the live preview, kept in step with the view and the form."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QCheckBox

from napari_srr.forms import controls
from napari_srr.forms.input_combo import InputCombo
from napari_srr.forms.recipe import RecipeForm
from napari_srr.forms.summary import estimates_text
from napari_srr.layers.events import TRANSIENT
from napari_srr.layers.geometry import Region, field_of_view, placement
from napari_srr.layers.inputs import LayerInput
from napari_srr.layers.inserting import insert, remove
from napari_srr.layers.parts import LayerData, layer_data, solve_region
from napari_srr.layers.planner import Plan, Planner, same_inputs
from napari_srr.layers.results import image_like, style_of
from napari_srr.runner import Report, Runner
from napari_srr.widgets.panel import Panel
from srr_core import Array, Recipe, SrrError, Step

MAX_PIXELS = 1024**2
"""Of the output. Past this, only the middle of the view is previewed."""
MAX_VOLUME_PIXELS = 384**2
"""The same for a volume, in which the planes around the one on screen are solved too."""
_SETTLING = 30  # milliseconds without a change, after which work starts
_QUIET = 0.25  # seconds


@dataclass(frozen=True)
class _Request:
    recipe: Recipe
    sources: list[LayerInput]
    regions: dict[Any, Region]
    """By layer. There are none if only the estimates are wanted."""

    def answers(self, other: _Request) -> bool:
        return (
            same_inputs(self.sources, other.sources)
            and self.regions.keys() == other.regions.keys()
            and all(self.regions[layer].covers(part) for layer, part in other.regions.items())
        )


@dataclass(frozen=True)
class _SolvedView:
    layer: Any
    region: Region
    part: LayerData
    notices: Sequence[str]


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
            self.estimates,
            "To override them, see Optics and blur, and More settings > Noise.",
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
        self._drop()
        self._timer.stop()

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
            self._due.emit()  # Unlike a timer, it arrives before the window is redrawn.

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
            previewed = layers if self.switch.isChecked() else []
            regions = {layer: field_of_view(viewer, layer) for layer in previewed}
        except SrrError as error:
            self._fail(error)
            return
        request = _Request(recipe, self._chooser.inputs(), regions)
        if self._request and self._request.answers(request):
            return
        self._request, self._last_start = request, time.monotonic()
        self.state.display("updating…" if regions else "", "hint")
        self.runner.start(partial(_solve, self._planner, request), partial(self._show, request))

    def _on_report(self, update: Step | Plan) -> None:
        if isinstance(update, Step):
            self.state.display(update.note or "updating…", "hint")
            return
        self.estimates.display(estimates_text(update), "hint")
        self._form.suggest(update.jobs[0].recipe.estimates[0] if update.jobs else None)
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

    def _show(self, request: _Request, views: list[_SolvedView]) -> None:
        for view in views:
            layer, image = view.layer, view.part.data
            where = placement(layer, view.part.origin, view.part.step)
            if layer in self.layers:
                self._update(self.layers[layer], image, where)
                continue
            # The first covers the inputs, and further channels blend with it as they do there.
            blending = layer.blending if view is not views[0] else "translucent"
            self.layers[layer] = image_like(
                layer, image, **where, name=f"{layer.name} preview", blending=blending,
                metadata={TRANSIENT: True},
            )  # fmt: skip
            insert(self._panel.viewer, self.layers[layer])
        cropped = any(view.region.cropped for view in views)
        if cropped:  # The rest of the view is not covered, so zooming into it must solve anew.
            request.regions.update({view.layer: view.region for view in views})
        self.state.display("the middle only: zoom in" if cropped else "", "hint")
        if views:
            self._panel.notify(notice for view in views for notice in view.notices)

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


def _solve(planner: Planner, request: _Request, report: Report) -> list[_SolvedView]:
    plan, views = planner.plan(request.sources, request.recipe), []
    report(plan)
    for job, source in zip(plan.jobs, plan.sources, strict=True) if request.regions else ():
        most = MAX_PIXELS if job.grid.ndim == 2 else MAX_VOLUME_PIXELS
        region = request.regions[source.layer].middle(most / math.prod(job.grid.scale[-2:]))
        result = solve_region(source, job, region, report)
        part = next(layer_data(source, result, region))
        views.append(_SolvedView(source.layer, region, part, result.notices))
    return views
