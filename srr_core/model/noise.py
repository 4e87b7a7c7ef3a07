"""How noisy a pixel is: shot noise, read noise and offset."""

from dataclasses import astuple, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.gaps import local_mean

# A pixel that set its own weight would count for less when its noise is positive, and the result
# would darken. One that had no say would lower only its neighbours' weights, and it would brighten.
_WINDOW = np.array([1, 3, 4, 3, 1]) / 4
_OWN_WEIGHT = 0.35
_NEARLY_WHITE = 0.12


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
        photons = local_mean((plane - self.offset) / self.gain, _WINDOW, _OWN_WEIGHT)
        variance = np.fmax(photons, 0) + np.float32((self.read / self.gain) ** 2)
        # A window that caught no photon does not prove that none was coming.
        return as_image(np.sqrt(np.maximum(variance, 1 / _WINDOW.sum() ** 2)) * self.gain)


@dataclass(frozen=True)
class NoiseShape:
    """How noise differs from white, Gaussian noise of its level. The defaults are that noise."""

    low: float = 1.0
    """Its amplitude at 0.03 to 0.08 cycles per pixel, over that at 0.08 to 0.25."""
    high_y: float = 1.0
    """The same above 0.25 along y only. Smoothing and demosaicing lower it."""
    high_x: float = 1.0
    high_both: float = 1.0
    row_stripes: float = 0.0
    """The share of its variance that whole rows have in common."""
    column_stripes: float = 0.0
    compression: float = 0.0
    """The share of its variance that is due to JPEG compression."""
    skewness: float = 0.0
    """One over the square root of the photons in a pixel, if it is shot noise."""

    @property
    def white(self) -> bool:
        """Whether it is white and Gaussian, as closely as an estimate can tell."""
        return bool(np.abs(self.numbers()).max() < _NEARLY_WHITE)

    def averaged(self, frames: int) -> NoiseShape:
        """Return the shape of the noise in the mean of so many frames, which has more photons."""
        return replace(self, skewness=self.skewness / frames**0.5)

    def numbers(self) -> Image:
        """Return the fields as networks take and give them, all 0 for the defaults."""
        values = np.array(astuple(self))
        return as_image(
            [*np.log(values[:4].clip(1e-3)), *np.sqrt(values[4:7]), np.arcsinh(values[7])]
        )

    @classmethod
    def from_numbers(cls, numbers: Array) -> NoiseShape:
        """Undo `numbers`."""
        amplitudes, shares = np.exp(numbers[:4].clip(-5, 3)), numbers[4:7].clip(0, 1) ** 2
        return cls(*map(float, (*amplitudes, *shares, np.sinh(numbers[7].clip(0, 4)))))
