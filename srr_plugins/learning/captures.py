"""Random scenes as random cameras record them, with all the truth about each."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from srr_core import FROM_RGB, Align, Array, Degradation, Grid, Image, Lesson, Sensor, as_image
from srr_plugins.degradations.bicubic import Bicubic
from srr_plugins.degradations.camera import Camera
from srr_plugins.learning import cameras, scenes
from srr_plugins.learning.scenes import Dataset, log_uniform

PATCH = 72
"""A capture's side is a multiple of this many output pixels, which hold whole input pixels."""

_ARRAYS = ("truth", "observed", "light", "signal")


@dataclass(frozen=True)
class Capture:
    """One simulated picture. Its arrays are grey, or have RGB on a last axis."""

    grid: Grid
    truth: Image
    optics: Degradation
    sensor: Sensor
    observed: Image
    light: Image
    """The truth as the optics and the pixels sample it."""
    signal: Image
    """What `observed` would be without noise and compression."""
    psf_known: bool
    """Whether `optics` alone blur the signal, and the user would state them."""
    noise_known: bool
    emissive: bool
    """Whether it shows light on a dark ground, in photons."""
    processed: bool = False
    """Whether the sensor's processing acted on the signal, and not on the noise alone."""

    def luma(self) -> Capture:
        """Return the capture in grey."""
        if self.observed.ndim == 2:
            return self
        arrays: dict[str, Any] = {
            name: getattr(self, name) @ as_image(FROM_RGB[0]) for name in _ARRAYS
        }
        return replace(self, **arrays)


def random_capture(
    dataset: Dataset, lesson: Lesson, rng: np.random.Generator, real: bool, generated: bool = True
) -> Capture:
    """Draw a scene, optics and a sensor, except where the lesson fixes them.

    A `real` capture has the processing of a real camera, and its noise is not known. With
    `generated`, some scenes are drawn rather than taken from the dataset.
    """
    real = real and lesson.noise is None
    scale = (lesson.scale, lesson.scale) if lesson.scale else cameras.random_scale(rng, real)
    side = PATCH * min(math.ceil(max(scale) * rng.uniform(1.3, 2.2)), 5)
    truth, unit = dataset.patch(rng, side)
    kind = rng.random() if generated else 1
    emissive = kind < (0.29 if real else 0.11) and lesson.noise is None
    if emissive:
        truth = _emitters(rng, truth)
    elif kind < (0.355 if real else 0.13):
        truth = scenes.print_page(rng, side)
    elif kind < (0.37 if real else 0.14):
        truth = scenes.drawing(rng, side)
    elif kind < 0.378 and real:
        cell = int(rng.choice([2, 3, 4, 8]))
        truth = truth[::cell, ::cell].repeat(cell, 0).repeat(cell, 1)
    if real and not emissive and rng.random() < 0.2:
        truth = np.dstack([truth] * 3)
    capture = observe(truth, scale, rng, real, emissive, lesson.degradation)
    if lesson.noise is None:
        return capture
    sensor = Sensor(read=lesson.noise / unit)
    return replace(capture, sensor=sensor, observed=sensor.record(capture.signal, rng))


def observe(
    truth: Image, scale: tuple[float, float], rng: np.random.Generator, real: bool,
    emissive: bool = False, optics: Degradation | None = None,
) -> Capture:  # fmt: skip
    """Record a square scene through random optics, unless they are given, and a random sensor."""
    denoising = real and max(scale) == 1 and rng.random() < 0.55 and not optics
    psf_known = bool(optics) or denoising or rng.random() < (0.15 if real else 0.4)
    if denoising:
        # Asked to denoise only, a user wants the blur of the optics to stay.
        sigma = log_uniform(rng, 0.6, 2.2) if emissive else max(rng.uniform(-0.8, 2), 0)
        truth, optics = ndimage.gaussian_filter(truth, sigma, axes=(0, 1)), Camera(0)
    elif real and max(scale) == 1 and not (optics or psf_known or emissive):
        # At its own resolution, even a sharp photograph is softer than the shrunken examples.
        truth = ndimage.gaussian_filter(truth, rng.uniform(0.2, 1.3), axes=(0, 1))
    elif not optics and psf_known and not (emissive and rng.random() < 0.7):
        optics = cameras.random_psf(rng, max(scale))
    optics = optics or cameras.random_lens(rng, max(scale), emissive)
    grid = _grid(len(truth), scale, optics.align)
    forward = optics.operator(grid).forward
    bands = [forward(as_image(band)) for band in np.moveaxis(np.atleast_3d(truth), -1, 0)]
    light = np.dstack(bands) if truth.ndim == 3 else bands[0]

    if emissive:
        gain, background, sensor = _exposure(rng, light, real)
        truth, light = truth * gain + background, light * gain + background
    elif real and rng.random() < (0.15 if isinstance(optics, Bicubic) else 0.72):
        sensor = cameras.photo_sensor(rng)
    else:
        clean = rng.random() < (0.7 if isinstance(optics, Bicubic) else 0.25 if real else 0.1)
        sensor = cameras.plain_sensor(rng, clean)
    readings = sensor.expose(light, rng)
    # A camera's noise reduction spares edges. So at times only the noise is processed.
    spared = psf_known or rng.random() < 0.25
    signal = light if spared else sensor.process(light)
    noise = sensor.process(readings - light)
    if real and not emissive and any(sensor.smoothing) and rng.random() < 0.5:
        noise = _reduced(rng, noise, light)
    observed = sensor.store(signal + noise)
    if real and not emissive and rng.random() < 0.7:
        observed = observed.round()
    return Capture(
        grid, as_image(truth), optics, sensor, as_image(observed), as_image(light),
        as_image(signal), psf_known, not real, emissive, not spared,
    )  # fmt: skip


def _reduced(rng: np.random.Generator, noise: Array, light: Image) -> Image:
    """Return noise as a camera's own noise reduction leaves it: speckled, and more so at edges."""
    noise = noise * (np.abs(noise) / (noise.std() + 1e-9)) ** max(rng.uniform(-0.4, 0.5), 0)
    edges = np.abs(light - ndimage.gaussian_filter(light, 1.5, axes=(0, 1)))
    edges = ndimage.gaussian_filter(edges, 1.5, axes=(0, 1))
    noise = noise * (1 + max(rng.uniform(-0.5, 1), 0) * np.tanh(edges / (noise.std() + 1e-9)))
    if noise.ndim == 3:  # The matrix that corrects the colours amplifies the chroma's noise.
        common = noise.mean(2, keepdims=True)
        gains = as_image(log_uniform(rng, 0.4, 2.5) * rng.lognormal(0, 0.2, 3))
        noise = common + (noise - common) * gains
    return as_image(noise)


def _grid(side: int, scale: tuple[float, float], align: Align) -> Grid:
    """Return a grid at the nearest scale that divides a patch into whole input pixels."""
    down, across = (round(PATCH / factor) for factor in scale)
    shape = (down * side // PATCH, across * side // PATCH)
    return Grid.of(shape, (PATCH / down, PATCH / across), align)


def _emitters(rng: np.random.Generator, example: Image) -> Image:
    """Return light on a dark ground: generated, or the example if it is such a scene."""
    side, kind = len(example), rng.random()
    light = example - example.min()
    if np.median(light) < 0.2 * light.max() and kind < 0.9:
        return as_image(ndimage.gaussian_filter(light, 0.7))
    if kind > 0.86:  # Real tissue has more kinds of texture than is generated here.
        light = (light - np.quantile(light[::3, ::3], rng.uniform(0, 0.6))).clip(0) / scenes.RANGE
        return as_image(ndimage.gaussian_filter(light ** rng.uniform(1, 2.5), 0.7))
    if kind < 0.1:
        return np.zeros_like(example)
    if kind < 0.26:
        return scenes.puncta(rng, side, magnitudes=rng.uniform(2, 9))
    return scenes.puncta(rng, side) if kind < 0.37 else scenes.fluorescence(rng, side)


def _exposure(rng: np.random.Generator, light: Array, real: bool) -> tuple[float, float, Sensor]:
    """Draw the photons per unit of light, those of the background, and a sensor for them."""
    typical, peak = np.quantile(light, (0.97, 0.9995))
    sparse = typical < 0.15 * peak
    background = log_uniform(rng, 0.01, 30) if rng.random() < 0.8 else log_uniform(rng, 30, 300)
    sensor = cameras.photon_sensor(rng) if real else Sensor(gain=1, read=log_uniform(rng, 0.1, 4))
    if rng.random() < (0.12 if real else 0.55):
        sensor = Sensor(read=math.hypot(sensor.read, background**0.5, 1))
    noise = math.sqrt(background + sensor.read**2 + 0.5)
    bright = rng.random() < (0.35 if sparse else 0.06)
    signal = noise * (log_uniform(rng, 100, 3e4) if bright else log_uniform(rng, 1.2, 120))
    return signal / max(float(peak), 1e-4), background, sensor
