"""Showing the PSF in use as a layer, and measuring one from beads."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtWidgets import QWidget

from napari_srr.forms import controls
from napari_srr.forms.components import Form
from napari_srr.forms.input_combo import InputCombo
from napari_srr.forms.recipe import RecipeForm
from napari_srr.layers.inputs import image_of, length_text
from napari_srr.layers.planner import Planner
from napari_srr.layers.results import add_psf
from napari_srr.runner import Report
from napari_srr.widgets.panel import Panel
from srr_core import ImageFile, Job, Parameter, SrrError, fwhm, measure_psf

_BEADS = Parameter(
    "beads", "picture", optional=True, choices=("layers",),
    doc="A layer of beads that are smaller than the PSF, taken with the same optics.",
)  # fmt: skip
_SAMPLES_PER_PIXEL = 8
_FAINT = 1e-5  # of the peak


class PsfButtons(QWidget):
    """The PSF's controls, at the foot of the fold with the optics."""

    def __init__(
        self, panel: Panel, form: RecipeForm, chooser: InputCombo, planner: Planner
    ) -> None:
        super().__init__()
        self._panel, self._form, self._chooser, self._planner = panel, form, chooser, planner
        self.beads, self.widths = Form([_BEADS], panel.events), controls.Note()
        self.show_button = controls.button(
            "Show the PSF",
            "Add the PSF in use as a layer. It includes the blur of the pixel's own area.",
            partial(panel.attempt, self._show),
        )
        self.measure_button = controls.button(
            "Measure from beads",
            "Average the isolated beads, and use that PSF.",
            partial(panel.attempt, self._measure),
        )
        controls.column(
            self, self.beads, controls.row(self.show_button, self.measure_button), self.widths
        )

    def _show(self) -> None:
        sources, recipe = self._chooser.inputs(), self._form.get()

        def work(report: Report) -> list[tuple[str, ImageFile]]:
            plan = self._planner.plan(sources, recipe)
            return [(s.name, psf_of(job)) for s, job in zip(plan.sources, plan.jobs, strict=True)]

        self._panel.runner.start(work, self._add)

    def _measure(self) -> None:
        combo: Any = self.beads.editors["beads"]
        if combo.get() is None:
            raise SrrError("choose the layer of beads first")
        name, beads = combo.choice.name, image_of(combo.choice)
        calibrated = beads.pixel_size and image_of(self._chooser.get()[0]).pixel_size

        def done(psf: ImageFile) -> None:
            (layer,) = self._add([(name, psf)])
            grid = None if calibrated else "input"
            self._form.degradation.set({"name": "kernel", "psf": layer, "grid": grid})

        self._panel.runner.start(lambda report: _measured(beads), done)

    def _add(self, psfs: list[tuple[str, ImageFile]]) -> list[Any]:
        lines, layers, shift = ["FWHM"], [], 0.0
        for name, psf in psfs:
            lines.append(f"{''.join(psf.channel_names) or name}: {widths(psf)}")
            layers.append(add_psf(self._panel.viewer, f"{name} PSF", psf, shift))
            shift += max(other.pixels.shape[-1] for _, other in psfs) * psf.spacing.get("X", 1)
        self.widths.display("\n".join(lines))
        return layers


def psf_of(job: Job) -> ImageFile:
    """Return the PSF of a job's first channel, on the output grid, for any degradation."""
    psf = np.flip(job.calibration.channels[0].degradation.footprint(job.grid).weights)
    lit = np.argwhere(psf > _FAINT * psf.max())
    rims = np.minimum(lit.min(axis=0), np.subtract(psf.shape, 1) - lit.max(axis=0))
    psf = psf[*(slice(rim, side - rim) for rim, side in zip(rims, psf.shape, strict=True))]
    file, axes = job.file, "ZYX"[-psf.ndim :]
    coarse = ImageFile(psf, axes, file.pixel_size, file.channel_names[:1], z_step=file.z_step)
    return coarse.resampled(psf, job.grid.scale)


def _measured(beads: ImageFile) -> ImageFile:
    volume = beads.axes == "ZYX"
    psf = measure_psf(np.asarray(beads.pixels), saturation=beads.saturation, volume=volume)
    return ImageFile(psf, "ZYX"[-psf.ndim :], beads.pixel_size, z_step=beads.z_step)


def widths(psf: ImageFile) -> str:
    """Return the full width at half maximum along each axis through the peak, x first."""
    from scipy import ndimage

    peak, texts = np.unravel_index(psf.pixels.argmax(), psf.pixels.shape), []
    for number, axis in enumerate(psf.axes):
        line = psf.pixels[*peak[:number], :, *peak[number + 1 :]]
        # A PSF has no background, so the line is given ends of zero.
        line = ndimage.zoom(
            np.pad(line, len(line)), _SAMPLES_PER_PIXEL, grid_mode=True, mode="grid-constant"
        )
        step, unit = (1000 * psf.spacing[axis], "nm") if axis in psf.spacing else (1, "px")
        texts.append(f"{axis.lower()} {length_text(fwhm(line, step / _SAMPLES_PER_PIXEL), unit)}")
    return ", ".join(texts[::-1])
