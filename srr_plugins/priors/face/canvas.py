"""Lays fitted objects on the output grid, each with a trust that fades out around it."""

import numpy as np
from scipy import ndimage

from srr_core import Array, Grid, Image
from srr_plugins.priors.face.mesh import lattice, sample
from srr_plugins.priors.face.shapes import as_pairs
from srr_plugins.priors.face.view import View


class Canvas:
    """An image on the output grid, in units of the noise, and how far to trust it."""

    def __init__(self, grid: Grid) -> None:
        self.image: Image = np.zeros(grid.fine_shape, np.float32)
        self.trust: Image = np.zeros(grid.fine_shape, np.float32)

    def paint(self, view: View, cells: Array, trust: Array) -> None:
        """Add an image on a view's own canvas, wherever it is trusted more than what is there."""
        first = as_pairs(np.array(view.origin))
        last = first + (np.array(view.values.shape) - 1) * view.pitch
        top, left = np.clip(np.ceil(first), 0, self.image.shape).astype(int)
        bottom, right = np.clip(last + 1, 0, self.image.shape).astype(int)
        window = np.s_[top:bottom, left:right]
        places = view.cells(lattice(self.image[window].shape) + complex(top, left))
        trust = sample(trust, places)
        better = trust > self.trust[window]
        # Where cells are finer than output pixels, each pixel is their average.
        cells_across = view.zoom / np.array(view.pitch)
        cells = ndimage.gaussian_filter(cells, np.sqrt(np.maximum(cells_across**2 - 1, 0) / 12))
        coordinates = as_pairs(places[better]).T
        self.image[window][better] = ndimage.map_coordinates(cells, coordinates, mode="nearest")
        self.trust[window][better] = trust[better]
