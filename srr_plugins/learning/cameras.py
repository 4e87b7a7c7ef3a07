"""Random optics and sensors, which span the range that the shipped models serve."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from srr_core import Align, Array, Degradation, Grid, Operator, Sensor
from srr_plugins.degradations.bicubic import Bicubic
from srr_plugins.degradations.camera import Camera
from srr_plugins.degradations.convolution import psf_operator, psf_reach
from srr_plugins.learning.scenes import RANGE, log_uniform


@dataclass(frozen=True)
class RandomPsf(Degradation):
    """A PSF that was drawn at random on the output grid."""

    name = "random"

    psf: Array
    align: Align = "center"

    def operator(self, grid: Grid) -> Operator:
        """Return the convolution and sampling."""
        return psf_operator(self.psf / self.psf.sum(), grid)

    def reach(self, scale: tuple[float, ...]) -> tuple[float, ...]:
        """Return half the PSF."""
        return psf_reach(self.psf, scale)


def random_scale(rng: np.random.Generator, real: bool) -> tuple[float, float]:
    """Draw a scale that people ask for. `real` captures are more often only denoised."""
    choices = (1, 2, 3, 4, 8, rng.uniform(1, 4), rng.uniform(4, 8))
    shares = (30, 47, 7, 9, 1.5, 4.5, 1) if real else (13, 41, 14, 17, 4, 8, 3)
    scale = float(rng.choice(choices, p=np.divide(shares, 100)))
    other = float(rng.integers(1, 5)) if rng.random() < 0.02 else scale
    return (scale, other) if rng.random() < 0.5 else (other, scale)


def random_psf(rng: np.random.Generator, scale: float) -> Degradation:
    """Draw a degradation such as users state."""
    kind = rng.random()
    if kind < 0.24:
        most = 0.8 if rng.random() < 0.8 else 4 / max(scale, 2)
        return Camera(max(rng.uniform(-0.25, most), 0))
    if kind < 0.46 and scale > 1:
        return Bicubic()
    if kind > 0.88:
        return RandomPsf(_odd_psf(rng, scale))
    sigma = rng.uniform(0.35, 0.75) * scale if scale >= 2 else rng.uniform(0.5, 2.4)
    corner = rng.random() < 0.35
    even = not corner and scale % 2 == 0
    radius = np.ceil(sigma * rng.uniform(1.7, 3.5)) - even / 2
    line = np.exp(-((np.arange(-radius, radius + 1) / sigma) ** 2) / 2)
    return RandomPsf(np.outer(line, line), "corner" if corner else "center")


def random_lens(rng: np.random.Generator, scale: float, microscope: bool) -> Degradation:
    """Draw the optics of a real capture: sharp or soft, and often with a heavy tail."""
    kind = rng.random()
    if microscope:
        blur = log_uniform(rng, 0.35, 2.2 if scale < 3 else 1.2)
    elif kind < 0.22 and scale > 1:
        return Bicubic()
    elif kind < (0.34 if scale > 1 else 0.25):
        return Camera(0)
    elif kind > 0.96:
        return RandomPsf(_odd_psf(rng, scale))
    else:
        soft = rng.random() < (0.22 if scale >= 2 else 0.6)
        blur = rng.uniform(0.5, 1.8 if scale < 3 else 1.2) if soft else rng.uniform(0.1, 0.65)
    if rng.random() < (0.7 if scale >= 2 else 0.35):
        return Camera(blur)
    # A core and a halo, each a little elliptical, on a separable PSF, which is the quickest.
    sigma = math.sqrt(blur**2 + 1 / 12 - 1 / 12 / scale**2) * scale
    halo, share = rng.uniform(1.8, 3.5), rng.uniform(0.05, 0.4)
    radius = min(math.ceil(2.5 * halo * sigma), 14) - (scale % 2 == 0) / 2
    squares = (np.arange(-radius, radius + 1) / (0.85 * sigma * rng.lognormal(0, 0.1, (2, 1)))) ** 2
    rows, cols = (1 - share) * np.exp(-squares / 2) + share / halo * np.exp(-squares / 2 / halo**2)
    return RandomPsf(np.outer(rows, cols))


def plain_sensor(rng: np.random.Generator, clean: bool) -> Sensor:
    """Draw white noise or, at times, shot noise, for a scene in 0..RANGE."""
    sd = log_uniform(rng, 1.8, 14) if rng.random() < 0.68 else log_uniform(rng, 0.3, 50)
    if clean:
        return Sensor()
    if rng.random() < 0.15:
        return Sensor(gain=sd**2 / 100, read=sd * log_uniform(rng, 0.15, 1))
    return Sensor(read=sd)


def photo_sensor(rng: np.random.Generator) -> Sensor:
    """Draw a camera that processes its pictures, for a scene in 0..RANGE."""
    sd = log_uniform(rng, 2.5, 26) if rng.random() < 0.75 else log_uniform(rng, 0.2, 3)
    sensor = Sensor(read=sd, white=RANGE if rng.random() < 0.6 else None)
    if rng.random() < 0.45:
        read = sd * log_uniform(rng, 0.03, 0.4)
        sensor = Sensor(gain=sd**2 / 60, read=read, gamma=rng.uniform(1.5, 2.4), white=RANGE)
    steps: list[tuple[float, dict[str, Any]]] = [
        (0.35, {"mosaic": "bayer"}),
        (0.55, _smoothing(rng)),
        (0.6, {"chroma_smoothing": log_uniform(rng, 0.8, 5)}),
        (0.3, {"sharpening": rng.uniform(0.3, 1.5), "sharpening_sigma": rng.uniform(0.7, 1.8)}),
        (0.4, {"jpeg": int(101 - log_uniform(rng, 3, 80 if sd < 4 else 40)), "white": RANGE}),
        (0.1, {"stripes": _stripes(rng, sensor.read)}),
    ]
    kind = rng.random()
    if kind < 0.1:
        return Sensor(white=RANGE, jpeg=int(rng.integers(20, 96)))
    if kind < 0.5:  # one step alone, which mixtures would seldom give
        steps[-1] = (1, {"stripes": _stripes(rng, sd / 2)})
        _, alone = steps[rng.choice(len(steps), p=(0.17, 0.17, 0, 0.28, 0.16, 0.22))]
        return Sensor(read=sd, **alone)
    return replace(sensor, **_some(rng, steps))


def photon_sensor(rng: np.random.Generator) -> Sensor:
    """Draw a scientific camera or a photomultiplier, for a scene in photons."""
    read = log_uniform(rng, 0.6, 6) if rng.random() < 0.45 else log_uniform(rng, 0.01, 0.6)
    along_rows = rng.random() < 0.2
    steps: list[tuple[float, dict[str, Any]]] = [
        (0.4, {"excess": rng.uniform(0.1, 1)}),
        (0.08, {"fixed_pattern": log_uniform(rng, 0.005, 0.05)}),
        (0.07, {"stripes": _stripes(rng, read)}),
        (0.16, {"mosaic": "bayer" if rng.random() < 0.45 else "quarter"}),
        (0.3, {"smoothing": (0, rng.uniform(0.3, 0.9))} if along_rows else _smoothing(rng)),
        (0.2, {"white": 1e9}),
    ]
    return Sensor(gain=1, read=read, **_some(rng, steps))


def _some(rng: np.random.Generator, steps: list[tuple[float, dict[str, Any]]]) -> dict[str, Any]:
    """Join the settings of the steps that happen, each by its own chance."""
    chosen = [settings for chance, settings in steps if rng.random() < chance]
    return {name: value for settings in chosen for name, value in settings.items()}


def _smoothing(rng: np.random.Generator) -> dict[str, Any]:
    """Draw a Gaussian, which may let some fine noise through, as noise reduction does."""
    if rng.random() < 0.45:
        return {"smoothing": (log_uniform(rng, 0.35, 1.2),) * 2}
    share = 1 - log_uniform(rng, 0.04, 0.45)
    return {"smoothing": (log_uniform(rng, 0.7, 1.8),) * 2, "smoothing_share": share}


def _stripes(rng: np.random.Generator, read: float) -> tuple[float, float]:
    sd = min(read * log_uniform(rng, 0.25, 3), 10)
    return (sd, 0) if rng.random() < 0.6 else (0, sd)


def _odd_psf(rng: np.random.Generator, scale: float) -> Array:
    """Draw a PSF that is not separable: a slanted Gaussian, a disc, an Airy pattern or a shake."""
    size = min(log_uniform(rng, 0.35, 1.2) * max(scale, 2), 3.5)
    radius, kind = int(np.ceil(2.5 * size)), rng.integers(4)
    rows, cols = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    distance = np.hypot(rows, cols) + 1e-6
    if kind == 0:
        along = (rows + 1j * cols) * np.exp(2j * np.pi * rng.random())
        return np.asarray(
            np.exp(-(along.real**2 + along.imag**2 * rng.uniform(1, 6)) / (2 * size**2))
        )
    if kind == 1:
        return np.asarray(np.clip(1.8 * size + 0.5 - distance, 0, 1))
    if kind == 2:
        return np.asarray((special.j1(1.6 * distance / size) / distance) ** 2)
    headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, rng.uniform(0, 0.4), 24))
    path = np.cumsum(np.exp(1j * headings)) * radius / 16
    path -= path.mean() * rng.uniform(0.3, 1)
    gaps = np.abs((rows + 1j * cols)[..., None] - path)
    return np.asarray(
        np.exp(-((gaps / max(0.4, 0.3 * scale)) ** 2) / 2) @ np.linspace(1, rng.random(), 24)
    )
