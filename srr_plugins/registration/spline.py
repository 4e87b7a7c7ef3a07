"""A rough warp from landmarks that the user placed on both images."""

import math

import numpy as np
from scipy.interpolate import RBFInterpolator

from srr_core import Array, Points, SrrError
from srr_plugins.landmarks import given_points
from srr_plugins.registration.warp import Warp, inside, interpolate

MAX_LANDMARKS = 2000


def landmarks(points: Points, shape: tuple[int, ...], image: str | None, field: str) -> Array:
    """Return the checked points of one image, which has this shape and perhaps a file name."""
    points = given_points(points, shape, field, image)
    if not 3 <= len(points) <= MAX_LANDMARKS:
        raise SrrError(f"{field} holds {len(points)} landmarks. Give from 3 to {MAX_LANDMARKS}.")
    if np.linalg.svd(points - points.mean(0), compute_uv=False)[1] < 0.5:
        raise SrrError(f"{field} all lie on one line. Add a landmark beside it.")
    if inside(points.T, shape).mean() < 0.75:
        raise SrrError(
            f"Many of {field} lie outside their image of {shape[0]} x {shape[1]}. "
            "Give them as (row, column), in that image's own pixels."
        )
    return points


def through(here: Array, there: Array, shape: tuple[int, ...]) -> Warp:
    """Return the thin-plate spline from `here`, in an image of `shape`, to `there`."""
    if len(here) != len(there):
        raise SrrError(
            f"There are {len(here)} points but {len(there)} reference_points. "
            "Give the same landmarks in the same order."
        )
    # The smoothing allows for clicks that are a little off, and for points that coincide.
    spline = RBFInterpolator(here, there, smoothing=10)
    # It is costly, and smooth enough to be interpolated between knots.
    step = max(math.isqrt(math.prod(shape)) // 100, 1)
    knots = np.mgrid[-step : shape[0] + step : step, -step : shape[1] + step : step]
    mapped = spline(knots.reshape(2, -1).T).T.reshape(knots.shape)
    return lambda rows, cols: np.array(
        [interpolate(part, rows / step + 1, cols / step + 1) for part in mapped]
    )
