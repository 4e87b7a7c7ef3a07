"""A fluorescence microscope, described by its optics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from srr_core import Array, Degradation, Grid, Operator, Sample, SrrError, parameter
from srr_plugins.degradations.convolution import MAX_SIDE, psf_operator, psf_reach, trimmed
from srr_plugins.degradations.diffraction import Optics
from srr_plugins.degradations.volume import MAX_RADII, z_step

_EXCITATION = {"widefield": 0.9, "confocal": 0.9, "two-photon": 1.75}  # times the emission
_IMMERSIONS = ((0.95, 1.0), (1.27, 1.333), (1.49, 1.518), (1.8, 1.81))  # largest aperture, index
_THIRD_RING = 1.6192  # in `Optics.width`; it holds 94% of the light of Airy's pattern
_SEPARABLE_ERROR = 0.03  # in contrast, at any frequency
_APERTURES, _WAVELENGTHS = (0.01, 1.8), (200, 2000)


@dataclass(frozen=True)
class Microscope(Degradation):
    """A widefield, confocal or two-photon fluorescence microscope. The file gives the defaults."""

    name = "microscope"
    dimensions = (2, 3)

    mode: Literal["widefield", "confocal", "two-photon"] | None = parameter(
        None, doc="The kind of microscope."
    )
    numerical_aperture: float | None = parameter(
        None,
        doc="The objective's numerical aperture.",
        least=_APERTURES[0],
        most=_APERTURES[1],
    )
    wavelength: tuple[float, ...] | None = parameter(
        None,
        doc="Emission wavelength in nm: one, or one for each channel.",
        least=_WAVELENGTHS[0],
        most=_WAVELENGTHS[1],
    )
    pixel_size: tuple[float, float] | None = parameter(
        None, doc="An input pixel's size in the specimen, in µm: y, x.", least=1e-4
    )
    pinhole: float | None = parameter(
        None,
        doc="A confocal pinhole's diameter, in Airy units. It is 1 if unknown.",
        least=0,
        most=10,
    )
    z_step: float | None = parameter(
        None, doc="The distance between input planes, in µm.", least=1e-4
    )
    refractive_index: float | None = parameter(
        None,
        doc="The immersion's, for volumes. If unknown, that of air, water or oil, "
        "as the aperture suggests.",
        least=1,
        most=2,
    )
    excitation: float | None = parameter(
        None,
        doc="The laser's wavelength in nm. By default 0.9 of the emission, or 1.75 for two-photon.",
        least=_WAVELENGTHS[0],
        most=_WAVELENGTHS[1],
    )

    def suits(self, sample: Sample) -> bool:
        """Return whether the optics are known and, in a stack, neighbouring planes share light."""
        try:
            ready = self.prepare(sample)
        except SrrError:
            return False
        return len(sample.scale) == 2 or (ready.z_step or 0) < 1.6 * ready._optics.depth

    def prepare(self, sample: Sample) -> Microscope:
        """Take what is not given from the image's metadata, and this channel's wavelength."""
        given = self.wavelength or sample.optics.get("wavelength")
        wavelengths = [] if given is None else np.ravel(given).tolist()
        if len(wavelengths) > 1:
            if sample.channel >= len(wavelengths):
                raise SrrError(
                    f"The microscope has {len(wavelengths)} wavelengths, and the image has more "
                    "channels. Give one for each channel."
                )
            wavelengths = [wavelengths[sample.channel]]
        stated: dict[str, Any] = {"pixel_size": sample.pixel_size and sample.pixel_size[-2:]}
        stated |= {key: sample.optics.get(key) for key in ("mode", "numerical_aperture")}
        if 0 <= (sample.optics.get("pinhole") or -1) <= 10:
            stated["pinhole"] = sample.optics["pinhole"]
        if len(sample.scale) == 3:
            stated["z_step"], index = z_step(sample), sample.optics.get("refractive_index") or 0
            # Files often state the index of air whatever the objective.
            if max(self.numerical_aperture or stated["numerical_aperture"] or 0, 0.99) < index <= 2:
                stated["refractive_index"] = index
        unset = {key: value for key, value in stated.items() if getattr(self, key) is None}
        ready = replace(self, wavelength=tuple(map(float, wavelengths)) or None, **unset)
        ready.psf(sample.scale)
        return ready

    def notices(self, sample: Sample) -> Sequence[str]:
        """Say if the pixels already hold all that the optics pass, or if the index is assumed."""
        optics, said = self._optics, []
        pixel, enough = max(self.pixel_size or ()), 1 / (2 * optics.cutoff())
        if pixel <= enough and max(sample.scale[-2:]) > 1:
            said.append(
                f"Pixels of {pixel * 1000:.0f} nm already sample these optics finely enough "
                f"({enough * 1000:.0f} nm would do), so more pixels add no detail. "
                "Scale 1 deblurs and denoises just as well."
            )
        if len(sample.scale) == 3 and self.refractive_index is None:
            said.append(
                f"The immersion's refractive index was taken to be {optics.index:g}. "
                "If it is another, set the microscope's refractive_index."
            )
        return said

    def operator(self, grid: Grid) -> Operator:
        """Return convolution with the PSF, then sampling."""
        return psf_operator(self.psf(grid.scale), grid)

    def reach(self, scale: tuple[float, ...]) -> tuple[float, ...]:
        """Return half the PSF's size on the output grid."""
        return psf_reach(self.psf(scale), scale)

    def psf(self, scale: tuple[float, ...]) -> Array:
        """Return the PSF of the optics and the square pixel, on the output grid."""
        optics, pixel = self._optics, tuple(np.broadcast_to(self.pixel_size or 0, 2).tolist())
        if 2 * _THIRD_RING * optics.width * np.divide(scale[-2:], pixel).max() > MAX_SIDE:
            raise SrrError(
                f"With pixels of {pixel[1]:.3g} µm this PSF would span over {MAX_SIDE} output "
                "pixels. Check that the pixel size is in µm, or use a smaller scale."
            )
        if len(scale) == 2:
            return _plane_psf(optics, pixel, scale)
        if not self.z_step:
            raise SrrError("The microscope needs the z step. Give pixel_size as (z, y, x), in µm.")
        return _volume_psf(optics, (self.z_step, *pixel), scale)

    @property
    def _optics(self) -> Optics:
        mode, aperture = self.mode, self.numerical_aperture
        if not (mode and aperture and self.wavelength and self.pixel_size):
            labels = {
                'mode ("widefield", "confocal" or "two-photon")': mode,
                "numerical_aperture": aperture,
                "wavelength (nm)": self.wavelength,
                "pixel_size (µm)": self.pixel_size,
            }
            missing = ", ".join(label for label, value in labels.items() if not value)
            raise SrrError(f"The microscope needs what the image does not state. Give: {missing}.")
        wavelength = float(np.ravel(self.wavelength)[0])
        for name, value, holds in [
            ("mode", mode, mode in _EXCITATION),
            ("numerical_aperture", aperture, _APERTURES[0] <= aperture <= _APERTURES[1]),
            ("wavelength (nm)", wavelength, _WAVELENGTHS[0] <= wavelength <= _WAVELENGTHS[1]),
        ]:
            if not holds:
                raise SrrError(f"The microscope's {name} cannot be {value}. Give the right one.")
        index = self.refractive_index or next(n for most, n in _IMMERSIONS if aperture <= most)
        if index <= aperture:
            raise SrrError(
                f"A numerical aperture of {aperture:g} needs a refractive index above it, not "
                f"{index:g}. Give the immersion's: 1.333 for water, 1.518 for oil."
            )
        excitation = self.excitation or _EXCITATION[mode] * wavelength
        pinhole = 1.0 if self.pinhole is None else self.pinhole
        return Optics(mode, aperture, wavelength / 1000, excitation / 1000, index, pinhole)


@lru_cache(maxsize=16)
def _plane_psf(optics: Optics, pixel: tuple[float, ...], scale: tuple[float, ...]) -> Array:
    """Return the PSF in focus."""
    # In pixels that are wider than Airy's disc, its outer rings are all the blur that there is.
    radius = max(_THIRD_RING * optics.width, 5 * min(pixel) * min(min(pixel) / optics.width, 1))
    steps = np.divide(pixel, scale).tolist()
    psf = trimmed(optics.psf(np.zeros(1), min(radius, 12 * optics.width), steps, scale)[0], 2e-3)
    # A separable PSF is three times as fast, and confocal or coarsely sampled ones nearly are.
    separable = np.outer(psf.sum(1), psf.sum(0))
    error = np.abs(np.fft.rfft2(psf - separable, [2 * side for side in psf.shape])).max()
    return separable if error < _SEPARABLE_ERROR else psf


@lru_cache(maxsize=16)
def _volume_psf(optics: Optics, voxel: tuple[float, ...], scale: tuple[float, ...]) -> Array:
    """Return the PSF as far as its light has structure. What lies further is an even haze."""
    extent = {"widefield": 8, "confocal": min(2 + optics.pinhole, 8), "two-photon": 2.5}[
        optics.mode
    ]
    step, *steps = np.divide(voxel, scale).tolist()
    radius = min(extent * optics.width, MAX_RADII[-1] * min(voxel[1:]))
    planes = math.floor(min(extent * optics.depth, MAX_RADII[0] * voxel[0]) / step)
    psf = optics.psf(np.arange(planes + 1) * step, radius, steps, scale[1:])
    return trimmed(np.concatenate([psf[:0:-1], psf]), 2e-3)
