"""Missing pixels: leaving them out, or standing in for them from their neighbours."""

from collections.abc import Sequence

import numpy as np

from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.terms import Filter


def finite(patches: Sequence[Array]) -> Array:
    """Return the finite pixels of all the patches, in one line of float64."""
    values = np.concatenate([np.empty(0), *(patch.ravel() for patch in patches)])
    return np.asarray(values[np.isfinite(values)])


def filled(plane: Array) -> Array:
    """Return `plane` with the nearest finite value in each gap, or zeros if it has none."""
    missing = ~np.isfinite(plane)
    if not missing.any():
        return plane
    if missing.all():
        return np.zeros_like(plane)
    from scipy import ndimage

    nearest = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    return np.asarray(plane[tuple(nearest)])


def local_mean(plane: Array, window: Array, own: float = 1) -> Image:
    """Average the finite pixels in a separable window, whose centre of 1 counts as `own`.

    A volume is averaged in each plane. The result is NaN where the window holds none.
    """
    radius, gather = len(window) // 2, Filter.separable(window, window)
    padded = np.zeros((*plane.shape[:-2], *np.add(plane.shape[-2:], 2 * radius)), np.float32)
    inner, valid = np.s_[..., radius:-radius, radius:-radius], np.isfinite(plane)

    def total(values: Array) -> Image:
        np.copyto(padded[inner], values, where=valid)
        return as_image(gather(padded)[inner] - np.float32(1 - own) * padded[inner])

    with np.errstate(invalid="ignore"):
        return total(plane) / total(valid)
