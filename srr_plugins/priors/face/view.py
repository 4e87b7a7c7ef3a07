"""The observed pixels around one object, and how each of them sees the scene."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from srr_core import Array, DataTerm, Observation
from srr_plugins.priors.face.mesh import lattice
from srr_plugins.priors.face.shapes import as_pairs, extent

_CELLS = 96  # across the object: about as fine as the detail that a model can predict
MAX_TAPS = 24  # along each side of a footprint


@dataclass(frozen=True)
class View:
    """A window of pixels, over a canvas of cells that is `zoom` times finer.

    Points are on the whole image's output grid. Pixel (i, j) is the sum of `footprint` times the
    cells from (i, j) * zoom on, so the canvas has a border where footprints overlap.
    """

    values: Array
    """Finite everywhere: where nothing was measured, the nearest measured value."""
    variance: Array
    """Of the noise; infinite where nothing was measured."""
    origin: complex
    pitch: tuple[float, float]
    footprint: Array
    zoom: int

    @property
    def canvas(self) -> tuple[int, int]:
        """The number of cells along y and x."""
        (height, width), (y, x) = self.values.shape, self.footprint.shape
        return (height - 1) * self.zoom + y, (width - 1) * self.zoom + x

    def pixels(self, points: Array) -> Array:
        """Return where points lie among the pixels."""
        moved = points - self.origin
        return np.asarray(moved.real / self.pitch[0] + 1j * (moved.imag / self.pitch[1]))

    def cells(self, points: Array) -> Array:
        """Return where points lie on the canvas."""
        y, x = self.footprint.shape
        return np.asarray(self.pixels(points) * self.zoom + complex(y - 1, x - 1) / 2)

    def part(self, top: int, left: int, shape: Array) -> View:
        """Return a rectangle of this view."""
        window = np.s_[top : top + shape[0], left : left + shape[1]]
        origin = self.origin + complex(top * self.pitch[0], left * self.pitch[1])
        return replace(
            self, values=self.values[window], variance=self.variance[window], origin=origin
        )

    def cells_in_pixels(self) -> Array:
        """Return where each cell of the canvas lies among the pixels."""
        return np.asarray((lattice(self.canvas) - self.cells(np.array(self.origin))) / self.zoom)


class ViewSource:
    """An observation, from which views are cut."""

    def __init__(self, observation: Observation) -> None:
        self.observation, self.grid = observation, observation.grid
        self._psf = observation.degradation.footprint(self.grid)

    def view(self, points: Array, most: float, margin: float = 0.25) -> View:
        """Return the pixels around a shape, binned until it measures `most` of them or fewer."""
        self.observation.checkpoint()
        size, scale, offset = extent(points), np.array(self.grid.scale), np.array(self.grid.offset)
        bins = np.ceil(size / most / scale).astype(int)
        pairs = as_pairs(points)
        first = np.floor((pairs.min(0) - margin * size - offset) / scale).astype(int)
        last = np.ceil((pairs.max(0) + margin * size - offset) / scale).astype(int)
        first = first.clip(-bins, np.subtract(self.grid.shape, 1))
        last = last.clip(0, self.grid.shape + bins)
        counts = np.maximum((last - first) // bins + 1, 2)
        rows, cols = map(range, first, first + counts * bins, strict=False)
        data = self.observation.read(self.grid.over(rows, cols))
        values, variance = _binned(data, (counts[0], bins[0], counts[1], bins[1]))
        origin, pitch = (first + (bins - 1) / 2) * scale + offset, bins * scale
        for zoom in range(min(max(round(_CELLS * pitch.max() / size), 2), 8), 0, -1):
            y, x = (self._overlaps(axis, bins[axis], zoom) for axis in (0, 1))
            footprint = _trimmed(y @ self._psf.weights @ x.T, zoom)
            if max(footprint.shape) <= MAX_TAPS:
                break
        return View(values, variance, complex(*origin), (pitch[0], pitch[1]), footprint, zoom)

    def _overlaps(self, axis: int, bins: int, zoom: int) -> Array:
        """Return the share of each sample of the PSF that falls in each cell, over a whole bin."""
        scale, offsets = self.grid.scale[axis], self._psf.offsets(axis)
        cell = scale * bins / zoom
        count = zoom + 2 * math.ceil(len(offsets) / 2 / cell)
        edges = (np.arange(count + 1) - count / 2) * cell
        shifts = (np.arange(bins) - (bins - 1) / 2) * scale
        starts = offsets - 0.5 + shifts[:, None]
        return np.asarray(np.diff((edges[:, None, None] - starts).clip(0, 1).mean(1), axis=0))


def _binned(data: DataTerm, blocks: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the mean and its variance in each block, of which more than half must be measured."""
    valid = data.weight > 0
    variances = np.reciprocal(data.weight, out=np.zeros_like(data.weight), where=valid)
    count, total = (part.reshape(blocks).sum((1, 3)) for part in (valid, variances))
    measured = 2 * count > blocks[1] * blocks[3]
    values = data.observed.reshape(blocks).mean((1, 3))
    if measured.any() and not measured.all():
        _, nearest = ndimage.distance_transform_edt(~measured, return_indices=True)
        values = values[tuple(nearest)]
    return values, np.where(measured, total / np.maximum(count, 1) ** 2, np.inf)


def _trimmed(footprint: Array, zoom: int) -> Array:
    """Drop faint tails, alike on opposite sides, and keep the sum."""
    total, faint = footprint.sum(), 0.004 * np.abs(footprint).sum()
    for _ in range(2):
        while len(footprint) > zoom and np.abs(footprint[[0, -1]]).sum() < faint:
            footprint = footprint[1:-1]
        footprint = footprint.T
    return np.ascontiguousarray(footprint * total / footprint.sum(), np.float32)
