"""From a tile's raw pixels to the point where the rounds begin."""

import numpy as np

from srr_core.arrays import Array, Image, as_image
from srr_core.context import Context, Prepared
from srr_core.grid import Grid
from srr_core.interfaces import Degradation
from srr_core.operators import enlarge
from srr_core.problem import DataTerm


def data_term(
    grid: Grid, degradation: Degradation, values: Array, noise: float | Image, counts: Array
) -> DataTerm:
    """Return the data term of `values`, in units of the noise, of which only `counts` count.

    NaN takes the nearest value, which serves the first estimate and has no weight.
    """
    missing = ~np.isfinite(values)
    if missing.all():
        values = np.zeros_like(values)
    elif missing.any():
        from scipy import ndimage

        nearest = ndimage.distance_transform_edt(
            missing, return_distances=False, return_indices=True
        )
        values = values[tuple(nearest)]
    weight = (counts & ~missing) / np.square(noise, dtype=np.float32)
    return DataTerm(grid, degradation.operator(grid), values, weight, noise)


def begin(data: DataTerm, degradation: Degradation, prepared: Prepared) -> Context:
    """Return a tile's context, with bicubic interpolation as its first estimate."""
    noise = data.noise
    if isinstance(noise, np.ndarray):
        noise = as_image(np.exp(enlarge(np.log(noise), data.grid)))
    return Context(data, degradation, enlarge(data.observed, data.grid), noise, prepared)
