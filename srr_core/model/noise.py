"""How noisy a pixel is: shot noise, read noise and offset."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.gaps import local_mean

# A pixel that set its own weight would count for less when its noise is positive, and the result
# would darken. One that had no say would lower only its neighbours' weights, and it would brighten.
_WINDOW = np.array([1, 3, 4, 3, 1]) / 4
_OWN_SAY = 0.35


@dataclass(frozen=True)
class NoiseModel:
    """Noise of variance `read ** 2 + gain * max(intensity - offset, 0)`, in the image's units.

    Examples
    --------
    >>> float(NoiseModel(gain=2, read=3, offset=100).sd(108))
    5.0
    """

    gain: float = 0.0
    """Intensity per photon. With 0 the noise is white."""
    read: float = 0.0
    """The standard deviation at `offset` and below."""
    offset: float = 0.0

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
        photons = local_mean((plane - self.offset) / self.gain, _WINDOW, _OWN_SAY)
        variance = np.fmax(photons, 0) + np.float32((self.read / self.gain) ** 2)
        # A window that caught no photon does not prove that none was coming.
        return as_image(np.sqrt(np.maximum(variance, 1 / _WINDOW.sum() ** 2)) * self.gain)
