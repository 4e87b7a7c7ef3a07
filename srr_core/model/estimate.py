"""What is estimated once for each channel, and then holds for all its frames and tiles."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.noise import NoiseModel, NoiseShape

_PIXELS, _TOLERANCES = (1000, 4000), (2, 1.3)  # The estimates of a small image scatter more.


@dataclass(frozen=True)
class Estimate:
    """One channel's estimates, in the image's own units."""

    noise: NoiseModel
    """Its `read` includes the least noise that is assumed. With a noise map it is only that."""
    level: float
    """A typical intensity."""
    unit: float
    """The noise at that intensity."""
    contrast: float
    """The root mean square difference between neighbouring pixels, less the noise."""
    degradation: Mapping[str, Any] = field(default_factory=dict)
    """The degradation's fields that were estimated, such as the camera's blur."""
    notices: tuple[str, ...] = ()
    """What the estimators had to say. A recipe keeps them, so each run with it says them again."""
    shape: NoiseShape | None = None
    """How the noise differs from white. It is None if the noise was given, and so is trusted."""
    floor: float | None = None
    """The intensity of no light, if it is known. The result keeps above it."""
    background: float | None = None
    """A guess of the least that the scene holds. It is tight only under a flat, dark ground."""

    @property
    def photon(self) -> float:
        """One photon's intensity. In an even field only the skewness shows it, not the gain."""
        return max(self.noise.gain, self.shape.skewness * self.unit if self.shape else 0)

    def scaled(self, intensity: float | None, unit: float) -> float | None:
        """Return an intensity as a tile whose 1 is `unit` has it."""
        return None if intensity is None else float((intensity - self.level) / unit)

    def agrees_with(self, own: Estimate, pixels: int) -> bool:
        """Return whether this noise model may stand in for the `own` one of so many pixels."""
        tolerance = np.interp(pixels, _PIXELS, _TOLERANCES)
        ratio = self.noise.sd(own.level) / own.noise.sd(own.level)
        return bool(1 / tolerance < ratio < tolerance)

    def sigma(self, luma: Array, given: Array | None) -> float | Image:
        """Return the noise in its own units, for pixels of this brightness or with this map."""
        if given is not None:
            known = np.where(np.isfinite(given), given, self.unit)
            return as_image(np.maximum(known, self.noise.read) / self.unit)
        if not self.noise.gain:
            return self.noise.read / self.unit
        gain, read, offset = self.noise.gain, self.noise.read, self.noise.offset
        return NoiseModel(gain / self.unit, read / self.unit).map((luma - offset) / self.unit)
