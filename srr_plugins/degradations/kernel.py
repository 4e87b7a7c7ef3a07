"""A PSF that the user gives, as an array or a file."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from srr_core import Align, Array, Degradation, Grid, Operator, Picture, SrrError, parameter
from srr_plugins.degradations.convolution import psf_operator, psf_reach

_MOST_SIDE = 1025
_MOST_NEGATIVE = 0.5  # of the positive light; more is a background taken off too eagerly


@dataclass(frozen=True)
class Kernel(Degradation):
    """Any point spread function (PSF) of the whole system, given as an image."""

    name = "kernel"

    psf: Picture = parameter(
        doc="The image of a point, centred on its middle. It is scaled to sum 1 and convolved."
    )
    grid: Literal["output", "input"] | None = parameter(
        None,
        doc="Whose pixels the PSF is drawn in: a measured one has the input's. "
        "Leave it open only for a file that states its pixel size.",
    )
    align: Align = parameter("center", doc="Whether input and output share centres or corners.")

    def operator(self, grid: Grid) -> Operator:
        """Return convolution with the PSF, then sampling."""
        return psf_operator(self._fine(grid.scale), grid)

    def reach(self, scale: tuple[float, float]) -> tuple[float, float]:
        """Return half the PSF's size on the output grid."""
        return psf_reach(self._fine(scale))

    def _fine(self, scale: tuple[float, float]) -> Array:
        if self.grid is None:
            raise SrrError('Say whose pixels the PSF is drawn in: set grid to "input" or "output".')
        psf = np.asarray(self.psf, float)
        if self.grid == "input":
            down, across = (_resampler(n, s) for n, s in zip(psf.shape, scale, strict=True))
            psf = down @ psf @ across.T
        return np.asarray(psf / psf.sum())


def _resampler(size: int, zoom: float) -> Array:
    """Return the matrix that redraws a line in pixels `zoom` times smaller, about its middle."""
    if math.isclose(zoom, 1, rel_tol=1e-4):
        return np.eye(size)
    width = max(zoom, 1)
    old = (np.arange(size) - (size - 1) / 2) * zoom
    radius = math.floor(old[-1] + 3 * width)
    distance = (np.arange(-radius, radius + 1)[:, None] - old) / width
    taps = np.sinc(distance) * np.sinc(distance / 3) * (np.abs(distance) < 3)
    return np.asarray(taps / taps.sum(0))
