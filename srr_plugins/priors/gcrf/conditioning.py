"""What a regressor is told about a tile besides its estimate, in training and at run time alike.

Everything here is local, and relative to the noise or to the local contrast. So a result depends
neither on the tiling nor on the image's units.
"""

import math
from functools import cache, reduce

import numpy as np

from srr_core import (
    IDENTITY,
    Array,
    Context,
    Degradation,
    Filter,
    Grid,
    Image,
    NoiseShape,
    Term,
    as_image,
    enlarge,
)

STRIDE = 4
"""A regressor sees images whose edges lie on multiples of this, on the output grid."""

CONTRAST, RESIDUAL_GAIN, DATA_WEIGHT, RATIO = range(4)
"""The maps' first channels. From RATIO on, they have no units."""

MAP_CHANNELS = 9
TRANSFER_NUMBERS, CAMERA_NUMBERS = 18, 28

_STEEPEST = 30  # how much the contrast may fall within two input pixels
_DIRECTIONS = np.array([(1, 0), (0, 1), (0.707, 0.707), (0.707, -0.707)])
_FREQUENCIES = np.concatenate([f * _DIRECTIONS for f in (0.12, 0.28, 0.5, 0.8)])  # per input pixel
_SHAPE_GAINS = (2, 1, 1, 1, 3, 3, 1.5, 1.5)


@cache
def gaussian(sigma: int) -> Filter:
    """Return a Gaussian filter that ends at two sigmas."""
    line = np.exp(-((np.arange(-2 * sigma, 2 * sigma + 1) / sigma) ** 2) / 2)
    return Filter.separable(line / line.sum(), line / line.sum())


def smoothed(image: Array, sigma: int) -> Image:
    """Return an image under that filter, mirrored at its edges."""
    margin = 2 * sigma
    return gaussian(sigma)(np.pad(image, margin, "symmetric"))[margin:-margin, margin:-margin]


def describe_camera(degradation: Degradation, grid: Grid, shape: NoiseShape | None = None) -> Image:
    """Return the scale, the transfer at 16 frequencies, and what was estimated besides."""
    transfer = degradation.footprint(grid).contrast(*_FREQUENCIES.T).diagonal()
    doubt = degradation.doubt or 0
    return as_image([
        *np.log(grid.scale) - 0.8, *(np.sqrt(transfer + 1e-3) * 2 - 1.2),
        min(2 * math.sqrt(doubt) + 50 * min(doubt, 0.01), 3), shape is not None,
        *(shape or NoiseShape()).numbers() * _SHAPE_GAINS,
    ])  # fmt: skip


def local_contrast(context: Context) -> Image:
    """Return `input_contrast` of the observation, on the output grid."""
    contrast = input_contrast(context.data.observed, context.data.noise)
    return as_image(np.exp(enlarge(np.log(contrast), context.grid)))


def input_contrast(image: Image, noise: float | Image) -> Image:
    """Return the root of the local mean square of an image's slopes, noise added."""
    padded = np.pad(image, 5, "symmetric")
    slopes = np.diff(padded, axis=0)[:, 1:] ** 2, np.diff(padded, axis=1)[1:] ** 2
    energy = slopes[0][1:, :-1] + slopes[0][:-1, :-1] + slopes[1][:-1, 1:] + slopes[1][:-1, :-1]
    variance = gaussian(2)(energy)[4:-4, 4:-4] / 4 + noise**2
    # Calm pixels beside a towering edge would see it far outside the range that was learned.
    return as_image(np.sqrt(np.maximum(variance, _widened(variance) / _STEEPEST**2)))


def _widened(image: Array) -> Array:
    """Return the maximum over 5 x 5 pixels."""
    height, width = image.shape
    padded = np.pad(image, 2, "edge")
    rows = reduce(np.maximum, (padded[k : k + height] for k in range(5)))
    return np.asarray(reduce(np.maximum, (rows[:, k : k + width] for k in range(5))))


def opening_terms(context: Context, contrast: Image) -> list[Term]:
    """Return the terms of the first round, which sharpens the interpolation as noise allows."""
    weight = (0.02 / context.noise**2 + 4 / contrast**2) / context.grid.area
    return [Term(IDENTITY, as_image(weight), context.estimate)]


def margins(grid: Grid) -> list[tuple[int, int]]:
    """Return the padding that puts a tile's edges on multiples of STRIDE."""
    return [(span.start % STRIDE, -span.stop % STRIDE) for span in grid.fine]


def unpadded(batch: Array, grid: Grid) -> Array:
    """Return the channels of a network's output, without the `margins`."""
    (top, _), (left, _) = margins(grid)
    height, width = grid.fine_shape
    return batch[0, :, top : top + height, left : left + width]


def maps(context: Context, contrast: Image) -> Image:
    """Return MAP_CHANNELS maps for the padded tile, with one value for each 2 x 2 block."""
    grid, padding = context.grid, margins(context.grid)

    def halved(image: Array) -> Array:
        padded = np.pad(image, padding, "edge")
        rows = padded[::2] + padded[1::2]
        return np.asarray((rows[:, ::2] + rows[:, 1::2]) / 4)

    contrast = halved(contrast)
    variance = (
        halved(context.noise) if isinstance(context.noise, np.ndarray) else context.noise
    ) ** 2
    out = np.empty((MAP_CHANNELS, *contrast.shape), np.float32)
    out[CONTRAST] = contrast
    measured = halved(context.data.operator.adjoint(context.data.weight))
    # Where a noise map steps, a noisy pixel takes the residuals of its quiet neighbours.
    quiet = np.minimum(variance, 2 / np.maximum(grid.area * measured, 1e-20))
    out[RESIDUAL_GAIN] = 2 * grid.area * quiet / np.sqrt(quiet + (contrast / 20) ** 2)
    out[DATA_WEIGHT] = 1 / (grid.area * variance)
    out[RATIO] = np.log(np.maximum(variance / contrast**2, 1e-6)) / 4 + 1
    # Which pixels were measured, and where in its input pixel each block lies.
    out[4] = np.minimum(measured / out[DATA_WEIGHT] - 1, 1.5)
    for axis, span in enumerate(grid.fine):
        places = np.arange(span.start - padding[axis][0], span.stop + padding[axis][1], 2) + 0.5
        angle = np.expand_dims(
            2 * np.pi * (places - grid.offset[axis]) / grid.scale[axis], 1 - axis
        )
        out[5 + 2 * axis], out[6 + 2 * axis] = np.cos(angle), np.sin(angle)
    return out
