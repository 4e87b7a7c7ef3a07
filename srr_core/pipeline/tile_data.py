"""From a box of the image to the data terms that are solved, one for each component."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from srr_core.estimation.defects import hot_pixels
from srr_core.estimation.saturation import declipping
from srr_core.model import colour
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.grid import Grid
from srr_core.model.operators import Operator
from srr_core.model.pixels import Pixels
from srr_core.model.problem import DataTerm
from srr_core.pipeline.axes import Index
from srr_core.pipeline.calibration import Channel
from srr_core.pipeline.image import InputImage

MAX_SIGNAL = 1e7  # noise units; past this, float32's own rounding is the noise


@dataclass(frozen=True)
class TileData:
    """One box, ready to be solved. Its arrays cover all of it, past the image's edges too."""

    terms: Sequence[DataTerm]
    units: Sequence[float]
    """What 1 in each data term is in the image's units."""
    valid: Array
    hot: Array
    """For each band, what was taken off hot and dead pixels so that they do not ring."""
    stored: Array | None
    """If the image has alpha: its bands as they are stored, and then alpha."""
    covered: Array | bool = False
    """Where other frames have data."""


def read_tile(
    image: InputImage, index: Index, channel: Channel, grid: Grid, rim: Sequence[int]
) -> TileData:
    """Read `grid`, giving no weight to `rim` pixels along its edges nor to what lies outside."""
    inside = grid.clipped(channel.grid)
    pixels = image.read(index, *inside.spans)
    cut = grid.slices(inside)
    padding = [(part.start, side - part.stop) for part, side in zip(cut, grid.shape, strict=True)]

    def padded(values: Array) -> Array:
        """Repeat the edges of the last axes. In a plane, this is far quicker than `np.pad`."""
        if grid.ndim == 3:  # Here `take` has too many short rows to copy.
            return np.pad(values, [(0, 0)] * (values.ndim - 3) + padding, "edge")
        for axis, (before, after) in enumerate(padding, -grid.ndim):
            if before or after:
                values = values.take(np.arange(grid.shape[axis]) - before, axis, mode="clip")
        return values

    counts = np.zeros(grid.shape, bool)
    counts[grid.slices(inside.clipped(grid.grown(*(-width for width in rim))))] = True
    shares = np.linalg.norm(colour.to_components(image.bands), axis=1)
    hot = _hot(pixels, channel, shares[0])
    bands = pixels.bands - hot
    if pixels.saturated.any():
        clipped = pixels.saturated & (hot == 0)
        for plane in np.ndindex(bands.shape[:-2]):
            over = bands[plane] - image.saturation
            bands[plane] += declipping(over, clipped[plane], channel.sharpest)
    components = colour.components(bands)
    terms, units = [], []
    for values, estimate, share in zip(components, channel.estimates, shares, strict=True):
        sigma = estimate.sigma(
            components[0], None if pixels.noise is None else pixels.noise * share
        )
        values = values - estimate.level
        unit = max(
            estimate.unit, float(np.fmax.reduce(np.abs(values), None, initial=0)) / MAX_SIGNAL
        )
        noise = padded(sigma) if isinstance(sigma, np.ndarray) else sigma
        values = as_image(values / unit)
        if grid.ndim == 3:
            values = padded(values)
        elif inside != grid:
            contrast = estimate.contrast / estimate.unit
            values = _extrapolated(values, padded(values), padding, contrast)
        terms.append(DataTerm.of(grid, _operator(channel, grid), values, noise, counts))
        units.append(unit)
    stored = None if pixels.alpha is None else padded(np.stack([*pixels.stored, pixels.alpha]))
    return TileData(terms, units, padded(np.isfinite(components[0])), padded(hot), stored)


@lru_cache(4)
def _operator(channel: Channel, grid: Grid) -> Operator:
    """Return the operator, which the components of a tile and the frames of a stack share."""
    return channel.degradation.operator(grid)


def _extrapolated(
    image: Image, level: Image, padding: list[tuple[int, int]], contrast: float
) -> Image:
    """Improve on `level`, the image padded by its edges: slopes that clear the noise go on."""
    rise = np.pad(image, padding, "reflect", reflect_type="odd") - level
    rise[np.isnan(rise)] = 0
    return as_image(level + rise * (contrast**2 / (contrast**2 + 16)))


def _hot(pixels: Pixels, channel: Channel, share: float) -> Array:
    """Return by how much each band's hot and dead pixels depart from what the PSF allows."""
    luma = channel.estimates[0]
    given = None if pixels.noise is None else pixels.noise * share
    sigma = luma.sigma(colour.components(pixels.bands)[0], given) / share
    scaled = ((pixels.bands - luma.level) / luma.unit).clip(-1e30, 1e30)
    gain = luma.photon / luma.unit / share**2
    sigmas, planes = np.broadcast_to(sigma, scaled.shape), np.ndindex(scaled.shape[:-2])
    excess = [hot_pixels(scaled[k], sigmas[k], channel.sharpest, gain) for k in planes]
    return np.reshape(excess, scaled.shape) * np.float64(luma.unit)
