"""From a tile's raw pixels to the point where the rounds begin."""

import numpy as np

from srr_core.context import Context, Prepared
from srr_core.interfaces import Degradation
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.gaps import filled
from srr_core.model.grid import Grid
from srr_core.model.operators import Operator, enlarge
from srr_core.model.problem import DataTerm


def data_term(
    grid: Grid, operator: Operator, values: Array, noise: float | Image, counts: Array
) -> DataTerm:
    """Return the data term of `values`, in units of the noise, of which only `counts` count.

    NaN takes the nearest value, which serves the first estimate and has no weight.
    """
    weight = (counts & np.isfinite(values)) / np.square(noise, dtype=np.float32)
    return DataTerm(grid, operator, filled(values), weight, noise)


def initial_context(data: DataTerm, degradation: Degradation, prepared: Prepared) -> Context:
    """Return a tile's context, with bicubic interpolation as its first estimate."""
    noise = data.noise
    if isinstance(noise, np.ndarray):
        noise = as_image(np.exp(enlarge(np.log(noise), data.grid)))
    return Context(data, degradation, enlarge(data.observed, data.grid), noise, prepared)
