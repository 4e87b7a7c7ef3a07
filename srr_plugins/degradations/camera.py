"""An ordinary camera: Gaussian optics, a square sensor pixel, and perhaps sharpening."""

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
    estimate_blur,
    parameter,
)

_TAIL = 3.5  # standard deviations of the optics that are kept


@dataclass(frozen=True)
class Camera(Degradation):
    """Gaussian optics, a square sensor pixel, and the camera's own sharpening."""

    name = "camera"

    blur: float | None = parameter(
        None,
        doc="Standard deviation of the optics, in input pixels. By default it is estimated.",
        least=0,
        most=16,
    )
    align: Align = parameter("center", doc="Whether input and output share centres or corners.")
    doubt: float | None = parameter(
        None,
        doc="How far the square of the blur may be off, which widens the error bars. "
        "By default it is 0 unless the blur is estimated.",
        least=0,
        most=4,
    )
    sharpening: float | None = parameter(
        None,
        doc="The a of a filter (-a, 1 + 2a, -a) along both axes of the input. "
        "By default it is 0 unless the blur is estimated.",
        least=0,
        most=2,
    )

    def prepare(self, sample: Sample) -> Camera:
        """Estimate the blur if it is auto, and with it the other such fields."""
        if self.blur is not None:
            return self
        blur, sharpening, doubt = estimate_blur(sample.patches, max(sample.scale))
        return replace(
            self,
            blur=blur,
            sharpening=sharpening if self.sharpening is None else self.sharpening,
            doubt=doubt if self.doubt is None else self.doubt,
        )

    def operator(self, grid: Grid) -> Operator:
        """Return the sampler. With the blur still auto, the optics are perfect."""
        y, x = (partial(self._profile, side) for side in grid.scale)
        return Sampler(grid, (y, x), self.reach(grid.scale))

    def reach(self, scale: tuple[float, ...]) -> tuple[float, ...]:
        """Return half a sensor pixel, the tail of the optics, and one pixel of any sharpening."""
        extent = 0.5 + _TAIL * (self.blur or 0) + bool(self.sharpening)
        return tuple(extent * factor for factor in scale)

    def _profile(self, side: float, distance: Array) -> Array:
        sigma, a = (self.blur or 0) * side, self.sharpening
        if not a:
            return _overlap(distance, side, sigma)
        neighbours = _overlap(distance[..., None] + (-side, 0, side), side, sigma)
        return np.asarray(neighbours @ (-a, 1 + 2 * a, -a))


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
