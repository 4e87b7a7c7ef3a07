"""An ordinary camera: Gaussian optics, then a square sensor pixel."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from srr_core import (
    Align,
    Array,
    Degradation,
    Grid,
    Operator,
    Sample,
    Sampler,
    hot_pixels,
    parameter,
)
from srr_plugins.degradations.passband import most_blur
from srr_plugins.degradations.sharpness import estimate_blur

_CAUTION = (0, 0.08), (1, 0.7)  # the share of the estimate that is kept, by the noise's smoothing
_TAIL = 3.5  # standard deviations of the optics that are kept
_DOUBT = 0.16  # at which the error bars hold on the training photographs, with the blur estimated


@dataclass(frozen=True)
class Camera(Degradation):
    """Gaussian optics, then a square sensor pixel."""

    name = "camera"

    blur: float | None = parameter(
        None,
        doc="Standard deviation of the optics, in input pixels. Left open, it is estimated.",
        least=0,
        most=16,
    )
    align: Align = parameter("center", doc="Whether input and output share centres or corners.")
    doubt: float | None = parameter(
        None,
        doc="How far the square of the blur may be off, which widens the error bars. "
        "Left open, it is 0 unless the blur is estimated.",
        least=0,
        most=4,
    )

    def prepare(self, sample: Sample) -> Camera:
        """Estimate the blur if it is open, from the sharpest structures and on the low side."""
        if self.blur is not None:
            return self
        doubt = _DOUBT if self.doubt is None else self.doubt
        # A hot pixel never passed through the optics, so it must not vouch for their sharpness.
        patches = [
            patch - hot_pixels(patch, sd, 0)
            for patch, sd in zip(sample.patches, sample.noise, strict=True)
        ]
        blur = min(estimate_blur(patches, sample.noise), most_blur(patches, sample.noise))
        # Demosaicing smooths noise as a blur would, but leaves aliases that must not be sharpened.
        blur *= float(np.interp(sample.smoothing, *_CAUTION))
        return replace(self, blur=blur, doubt=doubt)

    def operator(self, grid: Grid) -> Operator:
        """Return the sampler. With the blur still open, the optics are perfect."""
        down, across = (partial(_overlap, side=s, sigma=(self.blur or 0) * s) for s in grid.scale)
        return Sampler(grid, (down, across), self.reach(grid.scale))

    def reach(self, scale: tuple[float, ...]) -> tuple[float, ...]:
        """Return half a sensor pixel plus the tail of the optics."""
        extent = 0.5 + _TAIL * (self.blur or 0)
        return extent * scale[0], extent * scale[1]


def _overlap(distance: Array, side: float, sigma: float) -> Array:
    """Return the share of an output pixel's light that falls on a sensor pixel, by (1.3)."""
    sigma = max(sigma, 1e-6)

    def ramp(edge: Array) -> Array:
        # The Gaussian integrated twice: once over each of the two square pixels.
        t = edge / sigma
        below = np.vectorize(math.erfc)(-t / math.sqrt(2)) / 2
        return np.asarray(edge * below + sigma * np.exp(-t * t / 2) / math.sqrt(2 * math.pi))

    # At most scales the same few distances come again and again.
    d, repeats = np.unique(-np.abs(distance), return_inverse=True)
    outer, inner = (side + 1) / 2, (side - 1) / 2
    share = ramp(d + outer) - ramp(d + inner) - ramp(d - inner) + ramp(d - outer)
    return np.where(-d < outer + _TAIL * sigma, share, 0)[repeats].reshape(distance.shape)
