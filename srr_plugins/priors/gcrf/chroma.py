"""Chroma in one step, guided by the solved luma.

A small network on the input's grid shrinks or boosts three frequency bands of the chroma, and
gives the slope of chroma against luma. The luma's finest detail is then added at that slope.
"""

from itertools import pairwise

import numpy as np

from srr_core import Array, Context, DataTerm, Grid, Image, as_image, enlarge
from srr_plugins.networks import Networks
from srr_plugins.priors.gcrf.conditioning import STRIDE, input_contrast, smoothed

REACH = 12
"""In input pixels."""

_BACK_PROJECTIONS, _TOLERATED = 2, 4  # and the misfit, in standard deviations of the noise

FEATURES = 11
CONTRAST, LUMA_CONTRAST, SLOPE = range(FEATURES, FEATURES + 3)
"""The network's input has FEATURES channels without units, and then these three."""


def inputs(context: Context, luma: Context, strength: float = 1) -> tuple[Image, Image]:
    """Return the network's input, and the luma's detail that the input's grid cannot hold."""
    data, seen_luma = context.data, luma.data.operator.forward(luma.estimate)
    contrast = input_contrast(data.observed, data.noise)
    luma_contrast = input_contrast(seen_luma, 0.5 * luma.data.noise)
    bands, luma_bands = _bands(data.observed), _bands(seen_luma)
    covariance, variance = (
        smoothed(first[0] * luma_bands[0] + first[1] * luma_bands[1], 1)
        for first in (bands, luma_bands)
    )
    slope = covariance / (variance + 0.02 * luma_contrast**2)
    return np.stack([
        *(2 * band / contrast for band in bands),
        *(2 * band / luma_contrast for band in luma_bands),
        slope * luma_contrast / contrast,
        np.log(strength * data.noise / contrast) / 2 + 0.5,
        np.log(luma_contrast / luma.data.noise) / 2,
        np.arcsinh((luma.data.observed - seen_luma) / luma.data.noise) / 2,
        data.weight == 0,
        contrast, luma_contrast, slope,
    ], dtype=np.float32), luma.estimate - enlarge(seen_luma, luma.grid)  # fmt: skip


def restore(
    networks: Networks, context: Context, luma: Context, camera: Array, strength: float
) -> tuple[Image, Image]:
    """Return the chroma on the output grid, and its standard deviation on the input's."""
    grid, (maps, detail) = context.grid, inputs(context, luma, strength)
    padding = margins(grid)
    (out,) = networks.run(
        "chroma", maps=np.pad(maps, [(0, 0), *padding], "edge")[None], camera=camera
    )
    ((top, _), (left, _)), (height, width) = padding, grid.shape
    change, slope, sigma = out[0, :, top : top + height, left : left + width]
    fine = enlarge(context.data.observed + change, grid) + enlarge(slope, grid) * detail
    return _consistent(as_image(fine), context.data), as_image(sigma)


def _consistent(image: Image, data: DataTerm) -> Image:
    """Back-project what the noise cannot explain of the misfit, as in hard-edged drawings."""
    for _ in range(_BACK_PROJECTIONS):
        misfit = np.where(data.weight > 0, data.misfit(image), 0)
        excess = misfit - misfit.clip(-_TOLERATED * data.noise, _TOLERATED * data.noise)
        if not excess.any():
            break
        image = image + enlarge(excess, data.grid)
    return image


def margins(grid: Grid) -> list[tuple[int, int]]:
    """Return the padding that puts a tile's edges on multiples of STRIDE input pixels."""
    return [(span.start % STRIDE, -span.stop % STRIDE) for span in grid.spans]


def _bands(image: Image) -> list[Image]:
    """Return the differences between an image and ever smoother versions of it."""
    levels = [image, *(smoothed(image, sigma) for sigma in (1, 2, 4))]
    return [fine - coarse for fine, coarse in pairwise(levels)]
