"""Keeping a result above the intensity of no light."""

import numpy as np

from srr_core.model.arrays import Image, as_image
from srr_core.model.operators import enlarge
from srr_core.model.problem import DataTerm

_PASSES = 3
_RADIUS = 5  # input pixels
_REFUTED = 6  # standard deviations below the floor, where the data show that it does not hold


def above_floor(image: Image, data: DataTerm, floor: float) -> Image:
    """Raise what lies below `floor`, with light from the pixels nearby.

    They give in proportion to what they have. Clipping alone would add light that was never
    measured, and would brighten dim regions.
    """
    floor += 1e-6 * abs(floor)  # so that rounding to float32 cannot take a pixel below it
    if image.min() >= floor:
        return image
    from scipy import ndimage

    lowered = np.minimum(data.observed + _REFUTED * data.noise - floor, 0)
    least: float | Image = floor
    if lowered.any():
        least = floor + 2 * np.minimum(enlarge(ndimage.minimum_filter(lowered, 5), data.grid), 0)
    size = [2 * round(_RADIUS * scale) + 1 for scale in data.grid.scale]
    light = np.subtract(image, least, dtype=float)
    for _ in range(_PASSES):
        deficit, light = np.maximum(-light, 0), np.maximum(light, 0)
        if deficit.any():
            nearby = ndimage.uniform_filter(light, size)
            share = deficit / np.maximum(nearby, deficit / np.prod(size) + 1e-300)
            light -= light * ndimage.uniform_filter(share, size)
    return as_image(np.maximum(light, 0) + least)
