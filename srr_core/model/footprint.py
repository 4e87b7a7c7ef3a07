"""A degradation's PSF, as its operator applies it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from srr_core.model.arrays import Array, Image
from srr_core.model.grid import Grid


@dataclass(frozen=True)
class Footprint:
    """The weights with which input pixel 0 sees the output pixels of `grid`: the PSF, mirrored."""

    weights: Image
    grid: Grid

    def offsets(self, axis: int) -> Array:
        """Return each output pixel's distance from the input pixel's centre, in output pixels."""
        return np.asarray(np.subtract(self.grid.fine[axis], self.grid.offset[axis]))

    def contrast(self, along_y: Array, along_x: Array) -> Array:
        """Return the table of a 2-D PSF's modulation transfer, by cycles per input pixel."""
        rows, cols = (
            np.exp(2j * np.pi * np.outer(cycles, self.offsets(axis) / self.grid.scale[axis]))
            for axis, cycles in enumerate((along_y, along_x))
        )
        return np.asarray(np.abs(rows @ self.weights @ cols.T))

    def sigmas(self) -> Array:
        """Return the standard deviations along the principal axes in output pixels, least first."""
        return self._sigmas

    @cached_property
    def _sigmas(self) -> Array:
        places = np.nonzero(self.weights > 0)
        moments = np.cov(places, bias=True, aweights=self.weights[places])
        return np.asarray(np.sqrt(np.linalg.eigvalsh(moments).clip(0)))
