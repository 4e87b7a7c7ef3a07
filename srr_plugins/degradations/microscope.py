"""A fluorescence microscope in focus, by scalar diffraction theory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from srr_core import Array, Degradation, Grid, Operator, Sample, SrrError, parameter
from srr_plugins.degradations.convolution import MAX_SIDE, psf_operator, psf_reach, trimmed

# Lengths are in wavelengths over the numerical aperture, in which the OTF ends at frequency 2.
_AIRY_RADIUS = 0.6098
_RADII = np.linspace(0, 1.6192, 400)  # to the third dark ring, which holds 94% of the light
_EXCITATION = 0.9  # of the emission's wavelength: a common dye's Stokes shift
_FAINT = 0.01  # contrast below which the optics pass nothing of use
_SEPARABLE_ERROR = 0.03  # in contrast, at any frequency
_APERTURES, _WAVELENGTHS = (0.01, 1.8), (200, 2000)


@dataclass(frozen=True)
class Microscope(Degradation):
    """A widefield or confocal fluorescence microscope, in focus."""

    name = "microscope"

    mode: Literal["widefield", "confocal"] | None = parameter(
        None, doc="The kind of microscope. Left open, it comes from the file."
    )
    numerical_aperture: float | None = parameter(
        None,
        doc="The objective's numerical aperture. Left open, it comes from the file.",
        least=_APERTURES[0],
        most=_APERTURES[1],
    )
    wavelength: tuple[float, ...] | None = parameter(
        None,
        doc="Emission wavelength in nm: one, or one for each channel. "
        "Left open, it comes from the file.",
        least=_WAVELENGTHS[0],
        most=_WAVELENGTHS[1],
    )
    pixel_size: tuple[float, float] | None = parameter(
        None,
        doc="An input pixel's size in the specimen, in µm, down and across. "
        "Left open, it is the image's.",
        least=1e-4,
    )
    pinhole: float = parameter(
        1.0, doc="A confocal pinhole's diameter, in Airy units.", least=0, most=10
    )

    def prepare(self, sample: Sample) -> Microscope:
        """Take what is open from the image's metadata, and this channel's wavelength."""
        given = self.wavelength or sample.optics.get("wavelength")
        wavelengths = [] if given is None else np.ravel(given).tolist()
        if len(wavelengths) > 1:
            if sample.channel >= len(wavelengths):
                raise SrrError(
                    f"The microscope has {len(wavelengths)} wavelengths, and the image has more "
                    "channels. Give one for each channel."
                )
            wavelengths = [wavelengths[sample.channel]]
        ready = replace(
            self,
            mode=self.mode or sample.optics.get("mode"),
            numerical_aperture=self.numerical_aperture or sample.optics.get("numerical_aperture"),
            wavelength=tuple(map(float, wavelengths)) or None,
            pixel_size=self.pixel_size or sample.pixel_size,
        )
        ready.psf(sample.scale)
        return ready

    def notices(self, sample: Sample) -> Sequence[str]:
        """Say if the pixels already hold all that the optics pass."""
        length, pixel = self._lengths()
        enough = length / (2 * _cutoff(self._pinhole))
        if max(pixel) > enough or max(sample.scale) == 1:
            return ()
        return [
            f"Pixels of {max(pixel) * 1000:.0f} nm already sample these optics finely enough "
            f"({enough * 1000:.0f} nm would do), so more pixels add no detail. "
            "Scale 1 deblurs and denoises just as well."
        ]

    def operator(self, grid: Grid) -> Operator:
        """Return convolution with the PSF, then sampling."""
        return psf_operator(self.psf(grid.scale), grid)

    def reach(self, scale: tuple[float, float]) -> tuple[float, float]:
        """Return half the PSF's size on the output grid."""
        return psf_reach(self.psf(scale))

    def psf(self, scale: tuple[float, float]) -> Array:
        """Return the PSF of the optics and the square pixel, on the output grid."""
        length, (down, across) = self._lengths()
        steps = down / scale[0] / length, across / scale[1] / length
        if 2 * _RADII[-1] / min(steps) > MAX_SIDE:
            raise SrrError(
                f"With pixels of {across:.3g} µm this PSF would span over {MAX_SIDE} output "
                "pixels. Check that the pixel size is in µm, or use a smaller scale."
            )
        return _psf(self._pinhole, steps, scale)

    @property
    def _pinhole(self) -> float | None:
        return self.pinhole if self.mode == "confocal" else None

    def _lengths(self) -> tuple[float, tuple[float, float]]:
        """Return the wavelength over the aperture, and the pixel size, both in µm."""
        mode, aperture, pixel = self.mode, self.numerical_aperture, self.pixel_size
        if not (mode and aperture and self.wavelength and pixel):
            labels = {
                'mode ("widefield" or "confocal")': mode,
                "numerical_aperture": aperture,
                "wavelength (nm)": self.wavelength,
                "pixel_size (µm)": pixel,
            }
            missing = ", ".join(label for label, value in labels.items() if not value)
            raise SrrError(f"The microscope needs what the image does not state. Give: {missing}.")
        wavelength = float(np.ravel(self.wavelength)[0])
        for name, value, holds in [
            ("mode", mode, mode in ("widefield", "confocal")),
            ("numerical_aperture", aperture, _APERTURES[0] <= aperture <= _APERTURES[1]),
            ("wavelength (nm)", wavelength, _WAVELENGTHS[0] <= wavelength <= _WAVELENGTHS[1]),
        ]:
            if not holds:
                raise SrrError(f"The microscope's {name} cannot be {value}. Give the right one.")
        down, across = np.broadcast_to(pixel, 2).tolist()
        return wavelength / 1000 / aperture, (down, across)


@lru_cache(maxsize=16)
def _psf(pinhole: float | None, steps: tuple[float, float], scale: tuple[float, float]) -> Array:
    """Sample the optics' PSF `steps` apart, and gather it on pixels `scale` times as wide."""
    places, pixels = [], []
    for step, side in zip(steps, scale, strict=True):
        radius = math.floor(_RADII[-1] / step)
        span = np.arange(-radius, radius + 1)
        # At an even scale the samples fall between output pixels, and so does an even PSF's middle.
        last = radius + math.ceil((side - 1) / 2) - (0.5 if side % 2 == 0 else 0)
        distance = np.abs(np.arange(-last, last + 1)[:, None] - span)
        places.append(span * step)
        pixels.append(np.clip((side + 1) / 2 - distance, 0, 1))
    optics = np.interp(np.hypot(places[0][:, None], places[1]), _RADII, _profile(pinhole), right=0)
    psf = trimmed(pixels[0] @ optics @ pixels[1].T, loss=2e-3)
    # A separable PSF is three times as fast, and confocal or coarsely sampled ones nearly are.
    separable = np.outer(psf.sum(1), psf.sum(0))
    error = np.abs(np.fft.rfft2(psf - separable, [2 * side for side in psf.shape])).max()
    return separable if error < _SEPARABLE_ERROR else psf


@lru_cache(maxsize=16)
def _profile(pinhole: float | None) -> Array:
    """Return the PSF at `_RADII`: Airy's pattern, or excitation times detection if confocal."""
    if pinhole is None:
        return _jinc(_RADII) ** 2
    frequency = (np.arange(256) + 0.5) / 128
    angle = np.arccos(frequency / 2)
    through_pinhole = (angle - np.sin(2 * angle) / 2) * _jinc(frequency * pinhole * _AIRY_RADIUS)
    return np.asarray(
        _jinc(_RADII / _EXCITATION) ** 2 * _hankel(through_pinhole, frequency, _RADII)
    )


def _cutoff(pinhole: float | None) -> float:
    """Return the highest frequency that keeps a usable contrast."""
    frequency = np.linspace(0, 4.5, 226)
    contrast = _hankel(_profile(pinhole), _RADII, frequency)
    return float(frequency[contrast > _FAINT * contrast[0]][-1])


def _jinc(radius: Array) -> Array:
    """Return the Fourier transform of a disc of radius 1, scaled to 1 at 0."""
    from scipy.special import j1

    phase = np.maximum(2 * np.pi * radius, 1e-9)
    return np.asarray(2 * j1(phase) / phase)


def _hankel(values: Array, radii: Array, at: Array) -> Array:
    """Return the Fourier transform of a round function, up to a factor."""
    from scipy.special import j0

    return np.asarray(j0(2 * np.pi * np.outer(at, radii)) @ (values * radii))
