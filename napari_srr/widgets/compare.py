"""The Compare widget."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from napari.experimental import link_layers
from qtpy.QtWidgets import QWidget

from napari_srr.forms import controls
from napari_srr.forms.components import Form
from napari_srr.forms.layer_combo import InputCombo
from napari_srr.forms.recipe import SCALE, RecipeForm
from napari_srr.layers.display import displayable
from napari_srr.layers.events import TRANSIENT
from napari_srr.layers.geometry import Region, field_of_view, placement
from napari_srr.layers.inserting import insert, remove
from napari_srr.layers.planner import LayerInput
from napari_srr.layers.results import image_like
from napari_srr.runner import Report
from napari_srr.widgets.panel import Panel
from napari_srr.widgets.plot import COLOURS, GREY, LinePicker, Plot
from napari_srr.widgets.tables import Scoreboard
from srr_core import Grid, Parameter, Recipe, Trial, compare_methods, read_grey, registry

MAX_PIXELS = 768**2
"""Of each method's output. Past this, the middle of the view is compared."""

_TOP = (
    Parameter("layer", "picture", doc="The image. The part of it that is on screen is compared."),
    SCALE,
    Parameter(
        "truth", "picture", optional=True, choices=("layers",),
        doc="The sharp image, if it is known, to score against.",
    ),
)  # fmt: skip
_ITERATIONS = Parameter(
    "iterations",
    "int",
    10,
    least=1,
    most=1000,
    doc="Of Richardson-Lucy. More is sharper and noisier.",
)
_RIVAL = "lorentzian"
_GRID = {"stride": 1, "shape": (-1, -1), "spacing": 4, "enabled": True}


class Compare(Panel):
    """Priors, bicubic and Richardson-Lucy side by side, in napari's grid."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Compare", "Run each method on what is on screen.")
        self.iterations = Form([_ITERATIONS], self.events)
        self.form = RecipeForm(self.events, self.iterations, separate_priors=True)
        rivals = [_RIVAL] if _RIVAL in registry().classes("prior") else []
        self.form.prior.set([*rivals, Recipe().prior])
        self.chooser = InputCombo(self.events, several=False)
        self.top = Form(_TOP, self.events, layer=self.chooser, scale=self.form.scale)
        self.picker, self.plot = LinePicker(), Plot("output pixels along the line")
        self.picker.changed.connect(self._profile)
        self.table, self.report = Scoreboard(), QWidget()
        self.leave_button = controls.button(
            "Back to my layers", "Remove the comparison.", self.leave
        )
        hint = controls.Note("Drag across the picture to place the profile.", "hint")
        controls.column(self.report, self.table, self.plot, self.picker, hint, self.leave_button)
        self.trials: list[Trial] = []
        self.layers: list[Any] = []
        self._undo = ExitStack()
        self._region: tuple[Any, Region] | None = None
        self.arrange(self.top, self.action, self.status, self.notices, self.report, self.form)
        self.report.hide()

    def run(self) -> None:
        """Compare on the field of view or, while a comparison is shown, on its region again."""
        (layer,), recipe, grid = self.chooser.get(), self.form.get(), self.events.output_grid()
        region = field_of_view(self.viewer, layer, MAX_PIXELS / grid.area)
        if self._region and self._region[0] is layer and self._region[1].index == region.index:
            region = self._region[1]
        priors = [form.get() for form in self.form.prior.editors]
        source, self.in_use = LayerInput.of(layer), [layer]
        options = {"recipe": recipe, "truth": self.top.get()["truth"], **self.iterations.get()}

        def work(report: Report) -> list[Trial]:
            return compare_methods(
                source.data, priors, region.index, region.rows, region.cols,
                progress=report, **options, **source.facts(),
            )  # fmt: skip

        part = grid.over(region.rows, region.cols)
        self.runner.start(work, partial(self._show, source, region, part))

    def leave(self) -> None:
        """Remove the comparison, and bring back the layers and the view as they were."""
        remove(self.viewer, self.layers)
        self._undo.close()
        self.layers, self._region = [], None
        self.report.hide()

    def shut_down(self) -> None:
        """Leave the viewer as it was found."""
        super().shut_down()
        self.leave()

    def _show(self, source: LayerInput, region: Region, grid: Grid, trials: list[Trial]) -> None:
        self.leave()
        viewer, self.trials, self._region = self.viewer, trials, (source.layer, region)
        self._clear_stage()
        origin = np.subtract([span.start for span in grid.owned], grid.offset) / grid.scale
        where = placement(source.layer, (*region.index, *origin), np.divide(1, grid.scale))
        for trial in trials:
            image = displayable(trial.image, source)[(None,) * len(region.index)]
            layer = image_like(
                source.layer, image, **where, name=trial.name, metadata={TRANSIENT: True}
            )
            self.layers.append(layer)
            insert(viewer, layer)
            layer.name_overlay.visible = True
        link_layers(self.layers, ("contrast_limits", "gamma", "colormap", "interpolation2d"))
        viewer.canvas.grid.update(_GRID)
        viewer.fit_to_view(layers=self.layers, margin=0.02)
        self.status.display("Only the middle of the view was compared." if region.cropped else "")
        self.notify(notice for trial in trials for notice in trial.notices)
        self.table.show_trials(trials, [self._colour(k) for k in range(len(trials))])
        self.picker.show_image(read_grey(trials[-1].image))
        self._profile()
        self.report.show()

    def _clear_stage(self) -> None:
        """Hide the user's layers, and note how to bring them and the view back."""
        viewer = self.viewer
        for model, names in (viewer.scene.camera, ("center", "zoom")), (viewer.canvas.grid, _GRID):
            self._undo.callback(model.update, {name: getattr(model, name) for name in names})
        for layer in viewer.layers:
            if layer.visible:
                layer.visible = False
                self._undo.callback(setattr, layer, "visible", True)

    def _colour(self, number: int) -> str:
        return GREY if self.trials[number].seconds is None else COLOURS[number % len(COLOURS)]

    def _profile(self) -> None:
        from scipy import ndimage

        start, end = self.picker.ends
        length = float(np.hypot(*(end - start)))
        count, curves = max(round(length) + 1, 2), {}
        for number, trial in enumerate(self.trials):
            values = ndimage.map_coordinates(
                read_grey(trial.image), np.linspace(start, end, count).T, order=1, mode="nearest"
            )
            curves[trial.name] = (
                self._colour(number),
                np.stack([np.linspace(0, length, count), values], 1),
            )
        self.plot.draw(curves)
