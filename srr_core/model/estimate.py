"""What is estimated once for each channel, and then holds for all its frames and tiles."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.noise import NoiseModel


@dataclass(frozen=True)
class Estimate:
    """One channel's estimates, in the image's own units."""

    noise: NoiseModel
    """Its `read` includes the floor. With a noise map it is only that floor."""
    level: float
    """A typical intensity."""
    unit: float
    """The noise at that intensity."""
    contrast: float
    """The root mean square difference between neighbouring pixels, less the noise."""
    degradation: Mapping[str, Any] = field(default_factory=dict)
    """The degradation's fields that were left open, such as the camera's blur."""
    smoothing: tuple[float, float] = (0.0, 0.0)
    """If neighbours share the noise: the variance of the Gaussian that smoothed it, in square
    pixels, down and across. `noise` is then its level at lower frequencies."""
    floor: float | None = None
    """The intensity of no light, if it is known. The result keeps above it."""
    notices: tuple[str, ...] = ()
    """What the estimators had to say. A recipe keeps them, so each run with it says them again."""

    def spread(self, luma: Array, given: Array | None) -> float | Image:
        """Return the noise in its own units, for pixels of this brightness or with this map."""
        if given is not None:
            known = np.where(np.isfinite(given), given, self.unit)
            return as_image(np.maximum(known, self.noise.read) / self.unit)
        if not self.noise.gain:
            return self.noise.read / self.unit
        gain, read, offset = self.noise.gain, self.noise.read, self.noise.offset
        return NoiseModel(gain / self.unit, read / self.unit).map((luma - offset) / self.unit)
