"""Random degradations, which span the range that the shipped models serve."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from srr_core import Align, Array, Degradation, Grid, Operator
from srr_plugins.degradations.bicubic import Bicubic
from srr_plugins.degradations.camera import Camera
from srr_plugins.degradations.convolution import psf_operator, psf_reach
from srr_plugins.priors.gcrf.scenes import log_uniform


@dataclass(frozen=True)
class Drawn(Degradation):
    """A PSF that was drawn at random on the output grid."""

    name = "drawn"

    psf: Array
    align: Align = "center"

    def operator(self, grid: Grid) -> Operator:
        """Return the convolution and sampling."""
        return psf_operator(self.psf / self.psf.sum(), grid)

    def reach(self, scale: tuple[float, ...]) -> tuple[float, ...]:
        """Return half the PSF."""
        return psf_reach(self.psf)


def random_scale(rng: np.random.Generator) -> tuple[float, float]:
    """Draw a scale, most often one of those that people ask for."""
    choices = (1, 2, 3, 4, 8, rng.uniform(1, 4), rng.uniform(4, 8))
    scale = float(rng.choice(choices, p=(0.12, 0.41, 0.14, 0.16, 0.035, 0.1, 0.035)))
    other = float(rng.integers(1, 5)) if rng.random() < 0.025 else scale
    return (scale, other) if rng.random() < 0.5 else (other, scale)


def random_camera(rng: np.random.Generator, scale: float) -> tuple[Degradation, Degradation]:
    """Draw a degradation, and what the regressor is told of it, which is at times a little off."""
    kind = rng.random()
    true: Degradation
    if kind < 0.07:
        blur = max(rng.uniform(-0.2, 0.7), 0)
        true = Bicubic() if rng.random() < 0.25 and blur < 0.3 else Camera(blur)
        return true, Camera(max(blur + rng.normal(-0.08, 0.1), 0))
    if kind < 0.29:
        most = 0.8 if rng.random() < 0.8 else 4 / max(scale, 2)
        true = Camera(max(rng.uniform(-0.25, most), 0))
    elif kind < 0.51 and scale > 1:
        true = Bicubic()
    elif kind < 0.9:
        sigma = rng.uniform(0.35, 0.75) * scale if scale >= 2 else rng.uniform(0.5, 2.2)
        corner = rng.random() < 0.35
        even = not corner and scale % 2 == 0
        radius = np.ceil(sigma * rng.uniform(1.7, 3.5)) - even / 2
        line = np.exp(-((np.arange(-radius, radius + 1) / sigma) ** 2) / 2)
        true = Drawn(np.outer(line, line), "corner" if corner else "center")
    else:
        true = Drawn(_odd_psf(rng, scale))
    return true, true


def _odd_psf(rng: np.random.Generator, scale: float) -> Array:
    """Draw a PSF that is not separable: a slanted Gaussian, a disc, an Airy pattern or a shake."""
    size = min(log_uniform(rng, 0.35, 1.2) * max(scale, 2), 3.5)
    radius, kind = int(np.ceil(2.5 * size)), rng.integers(4)
    rows, cols = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    distance = np.hypot(rows, cols) + 1e-6
    if kind == 0:
        along = (rows + 1j * cols) * np.exp(2j * np.pi * rng.random())
        return np.asarray(
            np.exp(-(along.real**2 + along.imag**2 * rng.uniform(1, 6)) / (2 * size**2))
        )
    if kind == 1:
        return np.asarray(np.clip(1.8 * size + 0.5 - distance, 0, 1))
    if kind == 2:
        return np.asarray((special.j1(1.6 * distance / size) / distance) ** 2)
    headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, rng.uniform(0, 0.4), 24))
    path = np.cumsum(np.exp(1j * headings)) * radius / 16
    path -= path.mean() * rng.uniform(0.3, 1)
    gaps = np.abs((rows + 1j * cols)[..., None] - path)
    return np.asarray(
        np.exp(-((gaps / max(0.4, 0.3 * scale)) ** 2) / 2) @ np.linspace(1, rng.random(), 24)
    )
