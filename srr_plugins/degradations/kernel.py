"""A PSF that the user gives, as an array or a file."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

import srr_core
from srr_core import Align, Array, Degradation, Grid, Operator, Picture, Sample, SrrError, parameter
from srr_plugins.degradations.convolution import (
    LOBES,
    MAX_SIDE,
    lanczos,
    measured_operator,
    psf_operator,
    psf_reach,
    trimmed,
)

MAX_NEGATIVE = 0.5  # of the positive light; noise about a background of 0 stays well below it
_SPARE = 2  # rings that are kept past the last whose light shows above the noise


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
        "Leave it open for a file that states its pixel size.",
    )
    align: Align = parameter("center", doc="Whether input and output share centres or corners.")
    spacing: tuple[float, float] | None = parameter(
        None,
        doc="The PSF's pixel size in input pixels, down and across, if it is on neither grid. "
        "Left open, it comes from the pixel sizes of the PSF's file and of the image.",
        least=1e-3,
        most=100,
    )

    def prepare(self, sample: Sample) -> Kernel:
        """Check the PSF, and find its spacing if neither that nor the grid is given."""
        ready = self
        if self.grid is None and self.spacing is None and self._source[1] is not None:
            if sample.pixel_size is None:
                raise SrrError(
                    "The PSF's file states its pixel size, but the image's is unknown. "
                    'Give its pixel size, or set the kernel\'s grid to "input" or "output".'
                )
            down, across = np.divide(self._source[1], sample.pixel_size)
            ready = replace(self, spacing=(float(down), float(across)))
        ready._fine(sample.scale)
        return ready

    def notices(self, sample: Sample) -> Sequence[str]:
        """Say if the PSF is off its middle, or if its file disagrees with the chosen grid."""
        psf, said = self._fine(sample.scale), []
        centroid = [(np.arange(n) - (n - 1) / 2) @ psf.sum(1 - i) for i, n in enumerate(psf.shape)]
        shift = math.hypot(*np.divide(centroid, sample.scale))
        if shift > 1.5:
            said.append(
                f"The PSF's light is centred {shift:.1f} input pixels from its middle, "
                "so the result is shifted by as much."
            )
        stated = self._source[1]
        if self.grid and stated and sample.pixel_size:
            used = np.multiply(sample.pixel_size, self._zoom(sample.scale)) / sample.scale
            if not np.allclose(used, stated, rtol=0.05, atol=0):
                said.append(
                    f"The PSF's file states pixels of {stated[1]:.3g} µm, but grid "
                    f'"{self.grid}" makes them {used[1]:.3g} µm. Leave it open to follow the file.'
                )
        return said

    def operator(self, grid: Grid) -> Operator:
        """Return convolution with the PSF, then sampling."""
        fine = self._fine(grid.scale)
        if np.allclose(self._zoom(grid.scale), grid.scale, rtol=1e-4):
            return measured_operator(self._source[0], fine, grid)
        return psf_operator(fine, grid)

    def reach(self, scale: tuple[float, float]) -> tuple[float, float]:
        """Return half the PSF's size on the output grid."""
        return psf_reach(self._fine(scale))

    @cached_property
    def _source(self) -> tuple[Array, tuple[float, float] | None]:
        """The checked PSF, and the pixel size that its file states."""
        if isinstance(self.psf, str | os.PathLike):
            return _checked(srr_core.read_grey(self.psf)), srr_core.read_image(self.psf).pixel_size
        return _checked(self.psf), None

    @cached_property
    def _redrawn(self) -> dict[tuple[float, float], Array]:
        return {}

    def _zoom(self, scale: tuple[float, float]) -> Array:
        """Return the PSF's pixel size in output pixels."""
        if self.grid is None and self.spacing is None:
            raise SrrError(
                'Say whose pixels the PSF is drawn in: set the kernel\'s grid to "input" '
                '(as for a measured PSF) or "output".'
            )
        if self.grid and self.spacing:
            raise SrrError("Give the kernel a grid or a spacing, not both.")
        return np.ones(2) if self.grid == "output" else np.multiply(self.spacing or 1, scale)

    def _fine(self, scale: tuple[float, float]) -> Array:
        """Return the PSF on the output grid, with sum 1."""
        if scale not in self._redrawn:
            psf, zoom = self._source[0], self._zoom(scale)
            side = max(zoom * psf.shape)
            if side > MAX_SIDE:
                raise SrrError(
                    f"The PSF spans {side:.0f} output pixels, and the limit is {MAX_SIDE}. "
                    "Crop it about its middle, or check its pixel size."
                )
            down, across = map(_resampler, psf.shape, zoom, strict=False)
            self._redrawn[scale] = down @ psf @ across.T
        return self._redrawn[scale]


def _checked(values: Array) -> Array:
    """Return a PSF with sum 1 and no rim of zeros or mere noise, or say what is wrong with it."""
    psf = np.asarray(values)
    if psf.dtype.kind not in "biuf" or psf.ndim != 2 or not psf.size:
        raise SrrError(
            f"The PSF must be one plane of real numbers, not {psf.dtype} of shape {psf.shape}. "
            "Of a stack, give the plane in focus."
        )
    psf = psf.astype(float)
    if not np.isfinite(psf).all():
        raise SrrError(
            "The PSF holds NaN or infinity. Replace those pixels, by 0 if they are dark."
        )
    if -psf[psf < 0].sum() >= MAX_NEGATIVE * psf[psf > 0].sum():
        raise SrrError(
            "The PSF holds no light, or too many negative values. "
            "Crop it closer, or subtract less background."
        )
    if min(psf.shape) >= 7:
        rim = np.concatenate([psf[0], psf[-1], psf[:, 0], psf[:, -1]])
        dark, level, bright = np.percentile(rim, (25, 50, 75))
        if bright < 1.3 * dark and psf.max() > 2 * level > 0.5 * psf.mean():
            raise SrrError(
                f"The PSF lies on a background of about {level:.3g}, which would count as blur. "
                "Subtract it, or measure the PSF with `srr psf`."
            )
        middle = psf[len(psf) // 2, psf.shape[1] // 2]
        if psf[0, 0] == psf.max() and min(psf[-1, 0], psf[0, -1]) > 100 * abs(middle):
            raise SrrError(
                "The PSF is split over its corners. Centre it, as numpy's fftshift does."
            )
        if np.mean(rim < 0) > 0.25:
            psf = _above_noise(psf, math.sqrt(np.mean(rim**2)))
    return trimmed(psf)


def _above_noise(psf: Array, sd: float) -> Array:
    """Crop the outer rings of pixels, as long as neither one nor all hold more than noise would.

    They would only add their noise to the model, and their width to the margin of every tile.
    """
    down, across = (np.minimum(np.arange(side), np.arange(side)[::-1]) for side in psf.shape)
    depth = np.minimum.outer(down, across).ravel()
    counts, light = np.bincount(depth), np.bincount(depth, psf.ravel() / sd)
    lit = (
        (np.bincount(depth, np.abs(psf.ravel()) > 5 * sd) > 0)
        | (light > 3.5 * np.sqrt(counts))
        | (np.cumsum(light) > 3 * np.sqrt(np.cumsum(counts)))
    )
    rim = max(int(lit.argmax()) - _SPARE, 0)
    return psf[rim : psf.shape[0] - rim, rim : psf.shape[1] - rim]


def _resampler(size: int, zoom: float) -> Array:
    """Return the matrix that redraws a line in pixels `zoom` times smaller, about its middle."""
    if math.isclose(zoom, 1, rel_tol=1e-4):
        return np.eye(size)
    width = max(zoom, 1)
    old = (np.arange(size) - (size - 1) / 2) * zoom
    radius = math.floor(old[-1] + LOBES * width)
    taps = lanczos((np.arange(-radius, radius + 1)[:, None] - old) / width)
    return np.asarray(taps / taps.sum(0))
