"""Keeping a result above the intensity of no light."""

from functools import reduce

import numpy as np

from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.operators import enlarge
from srr_core.model.problem import DataTerm

_PASSES, _WINDOW = 3, 11  # the window is in input pixels
_STEPS = 10
_REFUTED = 6  # standard deviations below the floor, where the data show that it does not hold
_SIDES = 1, 5, 15  # input pixels, of the windows in which that is tested
_DEEPER = 10  # how much deeper than it was observed a dark spot may be, once it is sharp
_PEDESTAL = 0.01  # noise units, added to both sides of a ratio, so that dark pixels divide safely


def above_floor(image: Image, data: DataTerm, floor: float) -> Image:
    """Raise what lies below `floor`, and keep what the camera would see of the image.

    Clipping alone would add light that was never measured. Multiplicative steps take it back from
    where the PSF hides the change, so the dark and the bright rings around a star cancel.
    """
    floor += 1e-6 * abs(floor)  # so that rounding to float32 cannot take a pixel below it
    if image.min() >= floor:
        return image
    least = _least(data, floor)
    if (light := as_image(image - least)).min() >= 0:
        return image
    blur, measured = data.operator.magnitude(), as_image(data.weight > 0)
    wanted = as_image(_lifted(blur.forward(light)))
    step = 1 / np.maximum(blur.adjoint(measured), np.float32(1e-3))
    light = np.maximum(light, 0)
    for _ in range(_STEPS):
        seen = np.maximum(blur.forward(light), 0)
        excess = as_image(measured * (wanted - seen) / (seen + _PEDESTAL))
        light *= np.maximum(1 + step * blur.adjoint(excess), 0)
    return as_image(light + least)


def shortfall(data: DataTerm, floor: float) -> Image:
    """Return how far below `floor` the input pixels lie beyond doubt, as a depth of 0 or less."""
    from scipy import ndimage

    light, margin = (data.observed - floor) * (data.weight > 0), _REFUTED * data.noise
    # The mean of n x n pixels has an nth of their noise, and shows a wide, shallow dip.
    means = [ndimage.uniform_filter(light + margin / n, n, axes=(-2, -1)) for n in _SIDES]
    return as_image(reduce(np.minimum, means).clip(max=0))


def _least(data: DataTerm, floor: float) -> float | Image:
    """Return the floor, lowered around the pixels that were measured well below it."""
    from scipy import ndimage

    if not (depth := shortfall(data, floor)).any():
        return floor
    depth = enlarge(ndimage.minimum_filter(depth, 5), data.grid).clip(max=0)
    return as_image(floor + _DEEPER * depth)


def _lifted(light: Array) -> Array:
    """Raise negative pixels to 0. Those nearby give the light, in proportion to what they have."""
    from scipy import ndimage

    light = light.astype(float)
    for _ in range(_PASSES):
        if light.min() >= 0:
            break
        deficit, light = np.maximum(-light, 0), np.maximum(light, 0)
        nearby = ndimage.uniform_filter(light, _WINDOW)
        share = deficit / np.maximum(nearby, deficit / _WINDOW**light.ndim + 1e-300)
        light -= light * ndimage.uniform_filter(share, _WINDOW)
    return np.asarray(np.maximum(light, 0))
