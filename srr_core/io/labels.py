"""Label images, whose values name objects and must never be blended."""

import re

import numpy as np

from srr_core.io.image_file import ImageFile
from srr_core.model.arrays import Array
from srr_core.model.grid import Grid

_LOOKED_AT = 1 << 21
_TELLING_NAME = re.compile(r"label|mask|segment|(^|[^a-z])(seg|lbl)([^a-z]|$)", re.IGNORECASE)


def looks_like_labels(image: ImageFile, name: str = "") -> bool:
    """Return whether `image` is a mask, or flat numbered objects on a background of zero.

    No format marks label images. Measured intensities differ from pixel to pixel, though, and
    drawn ones use few of the values up to their largest or pass through them in order.
    """
    pixels = image.pixels
    if pixels.dtype.kind not in "ui" or image.color:
        return bool(pixels.dtype == bool and not image.color)
    rows = pixels.reshape(-1, pixels.shape[-1])[:: 1 + pixels.size // _LOOKED_AT].astype(np.int64)
    left, right = rows[:, :-1], rows[:, 1:]
    flat = left == right
    if rows.min() != 0 or not left.any() or flat[left > 0].mean() < 0.7:
        return False
    # In a drawing most values occur only along edges, and in a ramp most steps are of one.
    values, which, counts = np.unique(left, return_inverse=True, return_counts=True)
    solid = np.bincount(which.ravel(), flat.ravel()) / counts
    steps = (left > 0) & (right > 0) & (np.abs(left - right) == 1)
    if np.median(solid) < 0.6 or steps.sum() > 0.5 * (~flat).sum():
        return False
    numbered = values.size > values[-1] / 2
    return bool(numbered or pixels.itemsize > 2 or _TELLING_NAME.search(name))


def nearest_pixels(grid: Grid, axis: int) -> Array:
    """Return the nearest input pixel of each output pixel along one axis of a whole image."""
    centres = grid.centres(axis)
    return np.searchsorted((centres[1:] + centres[:-1]) / 2, grid.fine[axis], "right")


def enlarge_labels(image: ImageFile, grid: Grid) -> Array:
    """Give each output pixel of `grid` the value of the nearest input pixel."""
    pixels: Array = image.pixels
    for axis in (0, 1):
        pixels = pixels.take(nearest_pixels(grid, axis), image.axes.index("Y") + axis)
    return pixels
