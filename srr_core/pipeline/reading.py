"""From a rectangle of a plane to the data terms that are solved, one for each component."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from srr_core.context import Observation
from srr_core.estimation.defects import hot_pixels
from srr_core.estimation.estimates import whitening
from srr_core.estimation.saturation import lost_light
from srr_core.interfaces import Degradation
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.estimate import Estimate
from srr_core.model.grid import Grid
from srr_core.model.operators import Operator
from srr_core.model.problem import DataTerm
from srr_core.pipeline.planes import Index, Pixels, Planes
from srr_core.pipeline.pool import checkpoint
from srr_core.pipeline.start import data_term

MAX_SIGNAL = 1e7  # noise units; past this, float32's own rounding is the noise


@dataclass(frozen=True, eq=False)
class Channel:
    """What all the frames of one channel share."""

    grid: Grid
    degradation: Degradation
    estimates: Sequence[Estimate]
    """One for each component: grey, or luma and two of chroma."""

    @cached_property
    def rim(self) -> tuple[int, int]:
        """How many input pixels along a region's edge see past it.

        They get no weight, and a plane is padded by as many. So the scene beyond a border is
        solved for like any other, rather than taken to be a mirror image, which would ring.
        """
        slack = 0.5 if self.grid.align == "center" else 0
        down, across = (
            math.ceil(round(reach / scale - slack, 6))
            for reach, scale in zip(
                self.degradation.reach(self.grid.scale), self.grid.scale, strict=True
            )
        )
        return down, across

    @cached_property
    def sharpest(self) -> float:
        """The least share of a point's peak that the PSF puts in a neighbouring input pixel."""
        down, across = (2 * rim + 2 for rim in self.rim)
        grid = Grid.of((2 * down + 1, 2 * across + 1), self.grid.scale, self.grid.align)
        point = np.zeros(grid.fine_shape, np.float32)
        point[round(grid.centres(0)[down]), round(grid.centres(1)[across])] = 1
        seen = np.pad(self.degradation.operator(grid).forward(point), 1)
        row, col = np.unravel_index(seen.argmax(), seen.shape)
        # The product of opposite neighbours hardly depends on where in its pixel the point lies.
        products = seen[row - 1, col] * seen[row + 1, col], seen[row, col - 1] * seen[row, col + 1]
        positive = min(*seen[row - 1 : row + 2, col], *seen[row, col - 1 : col + 2]) > 0
        return math.sqrt(min(products)) / float(seen[row, col]) if positive else 0.0


@dataclass(frozen=True)
class Reading:
    """One rectangle, ready to be solved. Its arrays cover all of it, past the plane's edges too."""

    terms: Sequence[DataTerm]
    units: Sequence[float]
    """What 1 in each data term is in the image's units."""
    dithers: Sequence[float | Array]
    """What was added to each to make its noise white, in the image's units."""
    valid: Array
    lone: Array
    """For each band, what was taken off lone bright pixels so that they do not ring."""
    alpha: Array | None


def read(
    planes: Planes, index: Index, channel: Channel, grid: Grid, rim: tuple[int, int]
) -> Reading:
    """Read `grid`, giving no weight to `rim` pixels along its edges nor to what lies outside."""
    inside = grid.clipped(channel.grid)
    pixels = planes.read(index, inside.rows, inside.cols)
    cut = grid.slices(inside)
    padding = [(part.start, side - part.stop) for part, side in zip(cut, grid.shape, strict=True)]
    nearest = [np.arange(side) - part.start for part, side in zip(cut, grid.shape, strict=True)]

    def padded(image: Array) -> Array:
        if inside == grid:
            return image
        return np.asarray(image.take(nearest[0], -2, mode="clip").take(nearest[1], -1, mode="clip"))

    counts = np.zeros(grid.shape, bool)
    counts[grid.slices(inside.clipped(grid.grown(-rim[0], -rim[1])))] = True
    shares = np.linalg.norm(planes.to_components, axis=1)
    lone = _lone(pixels, planes, channel, shares[0])
    bands = pixels.bands - lone
    if pixels.saturated.any():
        for band, clipped in zip(bands, pixels.saturated & (lone == 0), strict=True):
            band += lost_light(band - planes.saturation, clipped, channel.sharpest)
    components = planes.components(bands)
    terms, units, dithers = [], [], []
    for values, estimate, share in zip(components, channel.estimates, shares, strict=True):
        spread = estimate.spread(
            components[0], None if pixels.noise is None else pixels.noise * share
        )
        values = values - estimate.level
        unit = max(
            estimate.unit, float(np.fmax.reduce(np.abs(values), None, initial=0)) / MAX_SIGNAL
        )
        noise = padded(spread) if isinstance(spread, np.ndarray) else spread
        added = whitening(estimate, spread, inside.rows, inside.cols)
        values = as_image(values / unit + added)
        if inside != grid:
            values = _continued(values, padded(values), padding, estimate.contrast / estimate.unit)
        terms.append(data_term(grid, _operator(channel, grid), values, noise, counts))
        units.append(unit)
        dithers.append(padded(added) * np.float64(unit) if isinstance(added, np.ndarray) else added)
    alpha = None if pixels.alpha is None else padded(pixels.alpha)
    return Reading(terms, units, dithers, padded(np.isfinite(components[0])), padded(lone), alpha)


@lru_cache(4)
def _operator(channel: Channel, grid: Grid) -> Operator:
    """Return the operator, which the components of a tile and the frames of a stack share."""
    return channel.degradation.operator(grid)


def _continued(
    image: Image, level: Image, padding: list[tuple[int, int]], contrast: float
) -> Image:
    """Improve on `level`, the image padded by its edges: slopes that clear the noise go on."""
    rise = np.pad(image, padding, "reflect", reflect_type="odd") - level
    rise[np.isnan(rise)] = 0
    return as_image(level + rise * (contrast**2 / (contrast**2 + 16)))


def _lone(pixels: Pixels, planes: Planes, channel: Channel, share: float) -> Array:
    luma = channel.estimates[0]
    given = None if pixels.noise is None else pixels.noise * share
    spread = luma.spread(planes.components(pixels.bands)[0], given) / share
    scaled = ((pixels.bands - luma.level) / luma.unit).clip(-1e30, 1e30)
    gain = luma.noise.gain / luma.unit / share**2
    excess = [hot_pixels(band, spread, channel.sharpest, gain) for band in scaled]
    return np.stack(excess) * np.float64(luma.unit)


def observation(
    planes: Planes, index: Index, channel: Channel, component: int, workers: int
) -> Observation:
    """Return one component of a whole plane, as priors and data sources see it."""
    estimate = channel.estimates[component]
    return Observation(
        channel.grid,
        channel.degradation,
        estimate.contrast / estimate.unit,
        estimate.level,
        estimate.unit,
        lambda grid: read(planes, index, channel, grid, (0, 0)).terms[component],
        "chroma" if component else "intensity",
        checkpoint(),
        workers,
    )
