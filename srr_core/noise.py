"""How noisy a pixel is: shot noise, read noise and offset, and their fit to an image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from srr_core.arrays import Array, Image, as_image
from srr_core.blocks import Blocks, local_mean

# A pixel that set its own weight would count for less when its noise is positive, and the result
# would darken. One that had no say would lower only its neighbours' weights, and it would brighten.
_WINDOW = np.array([1, 3, 4, 3, 1]) / 4
_OWN_SAY = 0.25

_MOST_LEAK = 0.6  # of the middle band's texture into the high band; at 1, texture is noise
_ROUNDS = 8


@dataclass(frozen=True)
class NoiseModel:
    """Noise of variance `read ** 2 + gain * max(intensity - offset, 0)`, in the image's units.

    >>> float(NoiseModel(gain=2, read=3, offset=100).sd(108))
    5.0
    """

    gain: float = 0
    """Intensity per photon. With 0 the noise is white."""
    read: float = 0
    """The standard deviation at `offset` and below."""
    offset: float = 0

    def sd(self, intensity: ArrayLike) -> Array:
        """Return the standard deviation at each expected intensity."""
        light = np.maximum(np.asarray(intensity, float) - self.offset, 0)
        return np.asarray(np.sqrt(self.read**2 + self.gain * light))

    def map(self, plane: Array) -> Image:
        """Return each pixel's standard deviation, judged by the observed pixels within 2 of it.

        It is finite everywhere, even where `plane` is NaN.
        """
        if self.gain == 0:
            return np.full(plane.shape, self.read, np.float32)
        photons = local_mean(as_image((plane - self.offset) / self.gain), _WINDOW, _OWN_SAY)
        variance = np.fmax(photons, 0) + np.float32((self.read / self.gain) ** 2)
        # A window that caught no photon does not prove that none was coming.
        return as_image(np.sqrt(np.maximum(variance, 1 / _WINDOW.sum() ** 2)) * self.gain)


def estimate_noise(patches: Sequence[Array]) -> NoiseModel:
    """Fit variance against intensity, and reduce to white noise where the data show no slope.

    Parameters
    ----------
    patches
        Two-dimensional parts of one channel, with NaN where a pixel is invalid or saturated.

    Returns
    -------
    NoiseModel
        Its offset is the darkest level seen, which need not be the camera's own. It is all 0 if
        no patch holds 8 x 8 pixels that vary.
    """
    blocks = Blocks.of(patches)
    if blocks is None:
        return NoiseModel()
    darkest = float(np.quantile(blocks.mean, 0.01))
    light = np.maximum(blocks.mean - darkest, 0)
    white, _ = _fit(blocks, np.ones((1, len(light))))
    line, error = _fit(blocks, np.stack([np.ones_like(light), light]))
    # A ramp rather than a threshold, so that rounding cannot flip the model.
    shot = float(np.clip((line[1] / error[1] - 3) / 3, 0, 1))
    variance, slope = (1 - shot) * white[0] + shot * line[0], shot * line[1]
    return NoiseModel(
        gain=float(slope * blocks.unit),
        read=float(np.sqrt(variance) * blocks.unit),
        offset=blocks.level + darkest * blocks.unit if slope else 0,
    )


def _fit(blocks: Blocks, basis: Array) -> tuple[Array, Array]:
    """Return the coefficients of `variance = coefficients @ basis`, and their standard errors."""
    low, middle, high = blocks.bands
    variance = np.full_like(high, np.median(high))
    leak = 0.3
    for _ in range(_ROUNDS):
        texture = np.maximum(low / variance - 1, 0)
        expected = variance * (1 + 0.5 * max(leak, 0.05) * texture)
        weight = blocks.weight / expected**2 / (1 + (high / expected / 4) ** 4)
        weighted = basis * weight
        inverse = np.linalg.pinv(weighted @ basis.T)
        fits = blocks.bands @ weighted.T @ inverse
        rest = blocks.bands - fits @ basis
        cross = rest[1:] @ (weight * rest[0])
        leak = float(np.clip(cross[1] / max(cross[0], 1e-30), 0, _MOST_LEAK))
        coefficients = np.maximum((fits[2] - leak * fits[1]) / (1 - leak), 0)
        variance = np.maximum(
            coefficients @ basis, 0.1 * np.maximum(fits[2] @ basis, np.quantile(high, 0.01))
        )
    miss = (rest[2] - leak * rest[1]) / (1 - leak)
    error = np.sqrt((((inverse @ weighted) * miss) ** 2).sum(1) * blocks.overlap)
    return coefficients, error + 1e-30
