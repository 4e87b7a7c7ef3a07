"""A simulated camera, from the light on its sensor to the values in its file."""

import io
from dataclasses import dataclass
from typing import Literal

import numpy as np

from srr_core.component import Component, parameter
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.colour import FROM_RGB, TO_RGB


@dataclass(frozen=True)
class Sensor(Component):
    """The noise and the processing of a real camera. With its defaults it is perfect.

    Its methods take one plane, grey or with RGB on a last axis.

    Examples
    --------
    >>> counts = Sensor(gain=10).record(np.full((99, 99), 5.0), np.random.default_rng(0))
    >>> np.unique(counts)[:3].tolist(), round(float(counts.mean()))
    ([0.0, 10.0, 20.0], 5)
    """

    name = kind = "sensor"

    gain: float = parameter(0.0, doc="Intensity per photon. With 0, no shot noise.", least=0)
    read: float = parameter(0.0, doc="Standard deviation of the read noise.", least=0)
    offset: float = parameter(0.0, doc="The intensity that stands for no light.")
    excess: float = parameter(
        0.0, doc="Relative variance of a photomultiplier's pulse heights.", least=0, most=2
    )
    fixed_pattern: float = parameter(
        0.0, doc="Relative standard deviation of the pixels' sensitivities.", least=0, most=1
    )
    stripes: tuple[float, float] = parameter(
        (0.0, 0.0), doc="Standard deviation of the offsets of whole rows, and columns.", least=0
    )
    defects: float = parameter(0.0, doc="Share of pixels that are hot or dead.", least=0, most=1)
    white: float | None = parameter(
        None, doc="Values are clipped between the offset and this one. By default they are not."
    )
    gamma: float = parameter(
        1.0, doc="Light is the stored value to this power: 2.2 in photographs.", least=1, most=3
    )
    mosaic: Literal["none", "bayer", "quarter"] = parameter(
        "none",
        doc="A colour filter array, which is then interpolated. A grey image stands for the green "
        'channel or, with "quarter", for the red one.',
    )
    smoothing: tuple[float, float] = parameter(
        (0.0, 0.0), doc="Sigma of a Gaussian filter in pixels, along y and x.", least=0, most=8
    )
    smoothing_share: float = parameter(
        1.0, doc="How much of the smoothed image is mixed with the unsmoothed.", least=0, most=1
    )
    chroma_smoothing: float = parameter(
        0.0, doc="Sigma of a Gaussian filter on the colour differences.", least=0, most=8
    )
    sharpening: float = parameter(0.0, doc="Amount of an unsharp mask.", least=0, most=4)
    sharpening_sigma: float = parameter(1.0, doc="Its sigma, in pixels.", least=0.1, most=8)
    jpeg: int | None = parameter(
        None, doc="Quality of JPEG compression. By default there is none.", least=1, most=100
    )

    def record(self, light: Array, rng: np.random.Generator) -> Image:
        """Return what the camera stores of the light that falls on its pixels."""
        return self.store(self.process(self.expose(light, rng)))

    def expose(self, light: Array, rng: np.random.Generator) -> Image:
        """Return the sensor's noisy readings."""
        span = max(self._white(light) - self.offset, 1e-30)
        values = _power(np.subtract(light, self.offset, dtype=float), span, self.gamma)
        if self.fixed_pattern:
            values = values * (1 + self.fixed_pattern * rng.standard_normal(values.shape))
        if self.gain:
            expected = np.fmax(values, 0) / self.gain
            photons = rng.poisson(expected)
            pulses = rng.gamma(photons / self.excess, self.excess) if self.excess else photons
            values = values + (pulses - expected) * self.gain
        if self.read:
            values = values + self.read * rng.standard_normal(values.shape, np.float32)
        for axis in np.flatnonzero(self.stripes):
            shape = [side if other == axis else 1 for other, side in enumerate(values.shape)]
            values = values + rng.normal(0, self.stripes[axis], shape)
        if self.defects:
            stuck = span * np.maximum(rng.uniform(-0.5, 1, values.shape), 0)
            values = np.where(rng.random(values.shape) < self.defects, stuck, values)
        return as_image(_power(values, span, 1 / self.gamma) + self.offset)

    def process(self, readings: Array) -> Image:
        """Return the readings demosaiced, smoothed and sharpened. This step is linear."""
        values = readings if self.mosaic == "none" else _demosaiced(readings, self.mosaic)
        if any(self.smoothing):
            values = values + self.smoothing_share * (_gaussian(values, self.smoothing) - values)
        if self.chroma_smoothing and values.ndim == 3:
            components = values @ FROM_RGB.T
            components[..., 1:] = _gaussian(components[..., 1:], self.chroma_smoothing)
            values = components @ TO_RGB.T
        if self.sharpening:
            values = values + self.sharpening * (values - _gaussian(values, self.sharpening_sigma))
        return as_image(values)

    def store(self, values: Array) -> Image:
        """Return the values clipped and compressed."""
        from PIL import Image as Pillow

        if self.white is not None:
            values = values.clip(self.offset, self.white)
        if self.jpeg is None:
            return as_image(values)
        step, file = max(self._white(values) - self.offset, 1e-30) / 255, io.BytesIO()
        levels = np.nan_to_num((values - self.offset) / step).round().clip(0, 255)
        Pillow.fromarray(levels.astype(np.uint8)).save(file, "JPEG", quality=self.jpeg)
        return as_image(np.asarray(Pillow.open(file)) * step + self.offset)

    def _white(self, values: Array) -> float:
        return float(np.fmax.reduce(values, None)) if self.white is None else self.white


def _power(values: Array, span: float, exponent: float) -> Array:
    """Apply a power law that keeps 0 and `span`, with a toe whose slope at 0 is finite."""
    if exponent == 1:
        return values
    gamma, toe = max(exponent, 1 / exponent), 0.055
    dark, top = toe**gamma, (1 + toe) ** gamma - toe**gamma
    if exponent > 1:
        return np.asarray(((np.maximum(values / span + toe, 0)) ** gamma - dark) / top * span)
    return np.asarray((np.maximum(values / span * top + dark, 0) ** exponent - toe) * span)


def _gaussian(values: Array, sigma: float | tuple[float, float]) -> Array:
    from scipy import ndimage

    return ndimage.gaussian_filter(values, sigma, axes=(0, 1)) if np.any(sigma) else values


def _demosaiced(values: Array, mosaic: str) -> Array:
    """Sample an RGGB mosaic, and interpolate green and the colour differences bilinearly."""
    from scipy import ndimage

    rows, cols = np.indices(values.shape[:2]) % 2
    red, green, blue = rows + cols == 0, rows != cols, rows + cols == 2

    def interpolated(plane: Array, sites: Array) -> Array:
        cross, square = [[0, 1, 0], [1, 4, 1], [0, 1, 0]], [[1, 2, 1], [2, 4, 2], [1, 2, 1]]
        taps = np.divide(cross if sites is green else square, 4)
        return np.asarray(ndimage.convolve(plane * sites, taps, mode="mirror"))

    if values.ndim == 2:
        return interpolated(values, red if mosaic == "quarter" else green)
    r, g, b = np.moveaxis(values, -1, 0)
    g = interpolated(g, green)
    return np.dstack([g + interpolated(r - g, red), g, g + interpolated(b - g, blue)])
