"""The Compare widget."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from napari.experimental import link_layers
from qtpy.QtWidgets import QWidget

from napari_srr.forms import controls
from napari_srr.forms.components import Form
from napari_srr.forms.input_combo import InputCombo
from napari_srr.forms.recipe import RecipeForm
from napari_srr.layers.display import displayable
from napari_srr.layers.events import TRANSIENT
from napari_srr.layers.geometry import Region, field_of_view, placement
from napari_srr.layers.inputs import LayerInput, image_of, length_text, lengths
from napari_srr.layers.inserting import insert, remove
from napari_srr.layers.results import image_like, is_result
from napari_srr.runner import Report
from napari_srr.widgets.panel import Panel
from napari_srr.widgets.plot import COLOURS, GREY, LinePicker, Plot
from napari_srr.widgets.tables import Scoreboard
from srr_core import (
    Array,
    Grid,
    ImageFile,
    Parameter,
    SrrError,
    Trial,
    compare_methods,
    frc_resolution,
    fwhm,
    read_grey,
    registry,
)

MAX_PIXELS = 768**2
"""Of each method's output. Past this, the middle of the view is compared."""

_LAYER = Parameter("image", "picture", doc="The part of it that is on screen is compared.")
_JUDGES = (
    Parameter(
        "truth", "picture", optional=True, choices=("layers",),
        doc="The sharp image, if it is known, to score against.",
    ),
    Parameter(
        "second_capture", "picture", optional=True, choices=("layers",),
        doc="Another raw capture of the same field, for Fourier ring correlation.",
    ),
    Parameter(
        "next_frame_as_second_capture", "bool", False,
        doc="For a series in which nothing moves from one frame to the next.",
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
_SAMPLES_PER_PIXEL = 4
_RIVAL = "lorentzian"
_GRID = {"stride": 1, "shape": (-1, -1), "spacing": 4, "enabled": True}


class Compare(Panel):
    """Priors, bicubic and Richardson-Lucy side by side, in napari's grid."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Compare", "Run each method on what is on screen.")
        self.iterations = Form([_ITERATIONS], self.events)
        self.form = RecipeForm(self.events, self.iterations, separate_priors=True)
        rivals = [_RIVAL] if _RIVAL in registry().classes("prior") else []
        self.form.prior.set([*rivals, registry().default("prior")])
        self.chooser = InputCombo(self.events, several=False)
        self.judges = Form(_JUDGES, self.events)
        self.picker, self.plot = LinePicker(), Plot()
        self.picker.changed.connect(self._profile)
        self.table, self.report = Scoreboard(), QWidget()
        self.leave_button = controls.button(
            "Back to my layers", "Remove the comparison.", self.leave
        )
        hint = controls.Note(
            "Drag across a spot or a fibre, from background to background, for its width at half "
            "maximum (FWHM). Bicubic shows the input.",
            "hint",
        )
        controls.column(self.report, self.table, self.plot, self.picker, hint, self.leave_button)
        self.trials: list[Trial] = []
        self.layers: list[Any] = []
        self._greys: list[Array] = []
        self.resolutions: list[str] = []
        self._undo = ExitStack()
        self._spacing, self._unit = np.ones(2), "px"
        self._region: tuple[Any, Region] | None = None
        self.arrange(
            Form([_LAYER], self.events, image=self.chooser), self.form.front, self.judges,
            self.action, self.status, self.notices, self.report, self.form,
        )  # fmt: skip
        self.report.hide()
        self.chooser.changed.connect(self._on_input_changed)
        self._on_input_changed()

    def run(self) -> None:
        """Compare on the field of view or, while a comparison is shown, on its region again."""
        (layer,), recipe, grid = self.chooser.get(), self.form.get(), self.events.output_grid()
        region = field_of_view(self.viewer, layer).middle(MAX_PIXELS / grid.area)
        if self._region and self._region[0] is layer and self._region[1].index == region.index:
            region = self._region[1]
        source, self.in_use = LayerInput.of(layer), [layer]
        second, truth = self._second_capture(source, region), self.judges.get()["truth"]
        priors = [form.get() for form in self.form.prior.editors]
        options: dict[str, Any] = {"recipe": recipe, "volume": False, **self.iterations.get()}

        def compare(image: ImageFile, index: tuple[int, ...], **more: Any) -> list[Trial]:
            return compare_methods(
                image, priors, index, region.rows, region.cols, **options, **more
            )

        def work(report: Report) -> tuple[list[Trial], list[str]]:
            image = source.image
            trials = compare(image, region.index, truth=truth, progress=report)
            if not second:
                return trials, []
            others = compare(*second, progress=report)
            pairs = zip(trials, others, strict=False)
            return trials, [_resolution(a.image, b.image, image, grid) for a, b in pairs]

        part = grid.over(region.rows, region.cols)
        self.runner.start(work, lambda made: self._show(source, region, part, *made))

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

    def _on_input_changed(self) -> None:
        images = [image_of(layer) for layer in self.chooser.layers]
        self.form.adapt(images)
        for row in ("isotropic_voxels", "frames"):
            self.form.output.show_row(row, False)
        series = any(image.frame_axis() is not None for image in images)
        self.judges.show_row(_JUDGES[-1].name, series)

    def _second_capture(
        self, source: LayerInput, region: Region
    ) -> tuple[ImageFile, tuple[int, ...]] | None:
        """Return the image and the plane in it that hold an independent capture, if any do."""
        combo: Any = self.judges.editors["second_capture"]
        layer, index, axis = source.layer, list(region.index), source.image.frame_axis()
        if combo.get() is not None:
            layer = combo.choice
        elif axis is not None and self.judges.get()[_JUDGES[-1].name]:
            index[axis] += 1 if index[axis] + 1 < source.image.pixels.shape[axis] else -1
        else:
            return None
        image = image_of(layer)
        if is_result(layer) or is_result(source.layer) or image.recipe or source.image.recipe:
            raise SrrError("ring correlation needs two raw captures, and one of these is a result")
        if image.pixels.shape != source.image.pixels.shape:
            raise SrrError(f"the second capture must have the shape of {source.name}")
        return replace(source.image, pixels=image.pixels), tuple(index)

    def _show(
        self, source: LayerInput, region: Region, grid: Grid, trials: list[Trial],
        resolutions: list[str],
    ) -> None:  # fmt: skip
        self.leave()
        size, self._unit = lengths(source.image)
        self._spacing, self.resolutions = size / grid.scale, resolutions
        viewer, self.trials, self._region = self.viewer, trials, (source.layer, region)
        self._hide_others()
        origin = np.subtract([span.start for span in grid.owned], grid.offset) / grid.scale
        where = placement(source.layer, (*region.index, *origin), np.divide(1, grid.scale))
        for trial in trials:
            image = displayable(trial.image, source.image, grid.scale)[(None,) * len(region.index)]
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
        self.picker.show_image(read_grey(trials[-1].image))
        self._greys = [_spline(trial.image) for trial in trials]
        self._profile()
        self.report.show()

    def _hide_others(self) -> None:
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
        count = max(round(_SAMPLES_PER_PIXEL * float(np.hypot(*(end - start)))) + 1, 2)
        along = np.linspace(0, np.hypot(*(end - start) * self._spacing), count)
        line, curves = np.linspace(start, end, count).T, {}
        for number, (trial, grey) in enumerate(zip(self.trials, self._greys, strict=True)):
            values = ndimage.map_coordinates(grey, line, mode="nearest", prefilter=False)
            curves[trial.name] = self._colour(number), np.stack([along, values], 1)
        profiles = [rows[:, 1] for _, rows in curves.values()]
        # All methods are measured on the input's main peak.
        at = int(np.nan_to_num(np.abs(profiles[0] - np.median(profiles[0]))).argmax())
        widths = [length_text(fwhm(profile, along[1], at), self._unit) for profile in profiles]
        self.plot.draw(curves, f"{self._unit}; FWHM at {along[at]:.0f}")
        colours = [colour for colour, _ in curves.values()]
        self.table.show_trials(self.trials, colours, {"FWHM": widths, "FRC": self.resolutions})


def _spline(image: Array) -> Array:
    """Return the coefficients of a cubic spline. Linear interpolation would widen narrow peaks."""
    from scipy import ndimage

    grey = read_grey(image)
    missing = ~np.isfinite(grey)
    filled = np.where(missing, np.mean(grey, where=~missing), grey)
    return np.where(missing, np.nan, ndimage.spline_filter(filled, mode="nearest"))


def _resolution(first: Array, second: Array, image: ImageFile, grid: Grid) -> str:
    size, unit = lengths(image)
    finest = 2 * size.max()
    period = frc_resolution(read_grey(first), read_grey(second), list(size / grid.scale), finest)
    return "≤ " * bool(period <= finest) + length_text(period, unit)
