"""The point spread function of a fluorescence microscope, by scalar diffraction theory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from srr_core import Array

type Mode = Literal["widefield", "confocal", "two-photon"]

_AIRY_RADIUS = 0.6098  # in units of `Optics.width`
_FINENESS = 8  # samples of the PSF in each `Optics.width`, at least, where pixels gather it


@dataclass(frozen=True)
class Optics:
    """An objective and its light. Lengths are in micrometres."""

    mode: Mode
    aperture: float
    emission: float
    excitation: float
    index: float
    """The immersion's refractive index, which the specimen is taken to share."""
    pinhole: float = 1.0
    """The diameter in Airy units."""
    aberration: float = 0.0
    """Primary spherical aberration, in waves at the rim of the pupil."""

    @property
    def width(self) -> float:
        """The wavelength over the aperture: 1.64 times the radius of Airy's disc."""
        return self._wavelength / self.aperture

    @property
    def depth(self) -> float:
        """The distance along the axis from the focus to the first dark point."""
        return self._wavelength / (self.index - math.sqrt(self.index**2 - self.aperture**2))

    @property
    def _wavelength(self) -> float:
        return self.excitation if self.mode == "two-photon" else self.emission

    def cutoff(self) -> float:
        """Return the highest frequency that keeps 1% of its contrast in focus, in cycles per µm."""
        from scipy.special import j0

        radii = np.linspace(0, 1.6192 * self.width, 400)  # to the third dark ring
        frequency = np.linspace(0, 4.5 / self.width, 226)
        rings = self.profile(np.zeros(1), radii)[0] * radii
        contrast = j0(2 * np.pi * np.outer(frequency, radii)) @ rings
        return float(frequency[contrast > 0.01 * contrast[0]][-1])

    def profile(self, depths: Array, radii: Array) -> Array:
        """Return the PSF at each of `depths` (rows) and of the evenly spaced `radii` (columns)."""
        if self.mode == "widefield":
            return self._focus(self.emission, depths, radii)
        excited = self._focus(self.excitation, depths, radii)
        if self.mode == "two-photon":
            return excited**2
        hole, step = self.pinhole * _AIRY_RADIUS * self.width, self.width / 64
        if hole < 2 * step:
            return np.asarray(excited * self._focus(self.emission, depths, radii))
        rings = np.arange(step / 2, radii[-1] + hole, step)[:, None]
        cosine = (rings**2 + radii**2 - hole**2) / np.maximum(2 * rings * radii, 1e-12)
        through = rings * np.arccos(cosine.clip(-1, 1))  # each ring's arc within the pinhole
        return np.asarray(excited * (self._focus(self.emission, depths, rings[:, 0]) @ through))

    def psf(
        self, depths: Array, radius: float, steps: Sequence[float], scale: Sequence[float]
    ) -> Array:
        """Return a plane for each of `depths`, as far as `radius`, with sum 1.

        Its samples lie `steps` apart along y and x. Each is the light on a pixel that is `scale`
        steps wide. At an even scale the samples fall between steps, as the pixels' centres do.
        """
        (y, gather_y), (x, gather_x) = (
            _pixels(radius, step, side, self.width / _FINENESS)
            for step, side in zip(steps, scale, strict=True)
        )
        radii = np.linspace(0, radius, math.ceil(32 * radius / self.width) + 1)
        distance = np.hypot(y[:, None], x)
        planes = np.array([
            gather_y @ np.interp(distance, radii, line, right=0) @ gather_x.T
            for line in self.profile(depths, radii)
        ])  # fmt: skip
        return np.asarray(planes / planes.sum())

    def _focus(self, wavelength: float, depths: Array, radii: Array) -> Array:
        """Return the intensity about the focus of a uniform round pupil."""
        from scipy.special import j0

        waves = radii[-1] / self.width + np.abs(depths).max() / self.depth
        count = 48 + math.ceil(12 * waves)
        pupil = (np.arange(count) + 0.5) / count
        lateral = pupil * self.aperture / wavelength
        axial = np.sqrt((self.index / wavelength) ** 2 - lateral**2)
        # The term in pupil ** 2 keeps the best focus at depth 0.
        phase = np.outer(depths, axial) + self.aberration * (pupil**4 - pupil**2)
        field = (np.exp(2j * np.pi * phase) * pupil) @ j0(2 * np.pi * np.outer(lateral, radii))
        return np.asarray(np.abs(field / count) ** 2)


def _pixels(radius: float, step: float, side: float, finest: float) -> tuple[Array, Array]:
    """Return places along one axis, from 0 outward, and the matrix that sums them over pixels."""
    parts = 2 * math.ceil(step / finest / 2)
    places = (np.arange(math.ceil(radius / step * parts)) + 0.5) / parts
    last = math.ceil(radius / step + (side - 1) / 2) - (0.5 if side % 2 == 0 else 0)
    centres = np.arange(-last, last + 1)[:, None]
    half = ((side / 2 - np.abs(centres - places)) * parts + 0.5).clip(0, 1)
    return places * step, half + half[::-1]
