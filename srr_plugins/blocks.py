"""Cuts a plane into overlapping blocks, so that neither memory nor a wait grows with its size."""

from dataclasses import dataclass

import numpy as np

from srr_core import Array, Grid, Image, Observation, as_image

_SIDE, _OVERLAP = 300, 12  # input pixels
_FADE = 8


@dataclass(frozen=True)
class Block:
    """A part of the grid `whole`. Their cores tile it, and `grid` overlaps the neighbours."""

    whole: Grid
    core: Grid
    grid: Grid

    def share(self) -> Image:
        """Return its weight on each pixel of `grid`. Those of all blocks sum to 1."""
        rows = _ramps(self.grid.rows, self.core.rows, self.whole.rows)
        return as_image(np.outer(rows, _ramps(self.grid.cols, self.core.cols, self.whole.cols)))


def blocks(grid: Grid, side: int = _SIDE, overlap: int = _OVERLAP) -> list[Block]:
    """Return equal blocks of about `side` pixels."""
    cores = grid.split([max(round(length / side), 1) for length in grid.shape])
    return [Block(grid, core, core.grown(overlap, overlap).clipped(grid)) for core in cores]


def read_plane(observation: Observation) -> tuple[Image, Image]:
    """Return all observed pixels and their weights."""
    grid = observation.grid
    image, weight = (np.empty(grid.shape, np.float32) for _ in range(2))
    for block in blocks(grid):
        observation.checkpoint()
        data, place = observation.read(block.core), grid.slices(block.core)
        image[place], weight[place] = data.observed, data.weight
    return image, weight


def _ramps(span: range, core: range, whole: range) -> Array:
    start = core.start if core.start > whole.start else -np.inf
    stop = core.stop if core.stop < whole.stop else np.inf
    middles = np.array(span) + 0.5
    return np.asarray((np.minimum(middles - start, stop - middles) / _FADE + 0.5).clip(0, 1))
