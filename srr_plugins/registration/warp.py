"""Resampling, and warping a reference onto the output grid.

A warp says which row and column of the reference an input pixel sees. `coords` holds its values
for a block of them, in the shape (2, rows, columns).
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
import PIL.Image

from srr_core import Array, Filter, Grid, Image, as_image, compiled
from srr_plugins.degradations.convolution import LOBES, lanczos

type Warp = Callable[[Array, Array], Array]

_DISCONTINUITY = 0.7  # input pixels between the flows of neighbours
_PHASES = 256
_LANCZOS = lanczos(np.arange(_PHASES + 1)[:, None] / _PHASES - np.arange(-3, 5), 4)
_TAPS = as_image(_LANCZOS / _LANCZOS.sum(1, keepdims=True))
_u = np.uint64


def resized(image: Array, factor: float | Array) -> tuple[Image, Array]:
    """Return `image` resampled by about `factor`, and the exact factor along each axis."""
    shape = np.maximum(np.round(np.multiply(image.shape, factor)), 1).astype(int)
    picture = PIL.Image.fromarray(as_image(image))
    picture = picture.resize((shape[1], shape[0]), PIL.Image.Resampling.LANCZOS, reducing_gap=4)
    return as_image(np.asarray(picture)), shape / image.shape


def low_passed(image: Array, periods: Array) -> Image:
    """Return `image` without the detail that samples so many rows and columns apart would alias."""
    radius = math.floor(LOBES * periods.max())
    taps = lanczos(np.arange(-radius, radius + 1) / periods[:, None])
    low_pass = Filter.separable(*taps / taps.sum(1, keepdims=True))
    return as_image(low_pass(np.pad(image, radius, "symmetric"))[radius:-radius, radius:-radius])


def inside(coords: Array, shape: tuple[int, ...], margin: float = 0) -> Array:
    """Return where `coords` lie in an image of `shape`, at least `margin` from its edges."""
    rows, cols = coords + 0.5
    return np.asarray(
        (np.minimum(rows, shape[0] - rows) >= margin)
        & (np.minimum(cols, shape[1] - cols) >= margin)
    )


def zoom(coords: Array, where: Array) -> float:
    """Return the typical number of reference pixels along the side of an input pixel."""
    (a, b), (c, d) = np.gradient(coords[0]), np.gradient(coords[1])
    return math.sqrt(np.median(np.abs(a * d - b * c)[where]))


def interpolate(image: Array, rows: Array, cols: Array) -> Image:
    """Return `image` at the given places, bilinearly, continuing its slope past its edges."""
    rows, cols = np.broadcast_arrays(rows, cols)
    out = np.empty(rows.shape, np.float32)
    _bilinear(as_image(image), as_image(rows).ravel(), as_image(cols).ravel(), out.ravel())
    return out


def moved(coords: Array, flow: Array) -> Array:
    """Return the places that input pixels see after each has moved by `flow`."""
    pixels = np.indices(flow.shape[1:], np.float32) + flow
    return np.array([interpolate(part, *pixels) for part in coords])


def discontinuities(flow: Array) -> Array:
    """Return where the flow jumps between a pixel and a neighbour below or to the right."""
    padded = np.pad(flow, ((0, 0), (0, 1), (0, 1)), "edge")
    others = padded[:, 1:, :-1], padded[:, :-1, 1:], padded[:, 1:, 1:]
    below, right, both = (((other - flow) ** 2).sum(0) > _DISCONTINUITY**2 for other in others)
    return np.asarray(below | right | both)


def upsample(image: Array, grid: Grid) -> Image:
    """Interpolate a map on the input grid onto the output grid, bilinearly."""
    out = np.empty(grid.fine_shape, np.float32)
    rows, cols = _positions(grid)
    _stretch(as_image(image), rows, cols, out)
    return out


def sampled(image: Image, rows: Array, cols: Array) -> Image:
    """Return `image` at the given places by Lanczos's kernel, which keeps the finest detail."""
    out = np.empty(rows.shape, np.float32)
    _lanczos(as_image(image), as_image(rows).ravel(), as_image(cols).ravel(), _TAPS, out.ravel())
    return out


def render(reference: Image, coords: Array, flow: Array, grid: Grid, exact: bool) -> Image:
    """Return the warped reference on the output grid. Unless `exact`, it is a little soft."""

    def sample(rows: Array, cols: Array) -> Image:
        if exact:
            return sampled(reference, rows, cols)
        height, width = reference.shape
        return interpolate(reference, rows.clip(0, height - 1), cols.clip(0, width - 1))

    image = sample(*(upsample(part, grid) for part in moved(coords, flow)))
    broken = discontinuities(flow)
    if not broken.any():
        return image
    # Interpolating the flow across a discontinuity would squeeze the occluded strip into a thin
    # false line. There, the images from either side are blended instead.
    lines = _positions(grid)
    cells = [
        line.astype(int).clip(0, side - 2) for line, side in zip(lines, grid.shape, strict=True)
    ]
    i, j = np.divmod(np.flatnonzero(broken.take(cells[1], 1)[cells[0]]), image.shape[1])
    rows, cols, top, left = lines[0][i], lines[1][j], cells[0][i], cells[1][j]
    fy, fx = as_image(rows - top).clip(0, 1), as_image(cols - left).clip(0, 1)
    faded = np.zeros(len(i), np.float32)
    for below, right in itertools.product((0, 1), repeat=2):
        own = flow.reshape(2, -1).take((top + below) * grid.shape[1] + left + right, 1)
        side_image = sample(*(interpolate(part, rows + own[0], cols + own[1]) for part in coords))
        faded += (fy if below else 1 - fy) * (fx if right else 1 - fx) * side_image
    image[i, j] = faded
    return image


def _positions(grid: Grid) -> list[Array]:
    """Return where each output row and column lies, in input pixels of `grid`."""
    return [
        as_image((np.arange(grid.fine_shape[axis]) - grid.centres(axis)[0]) / grid.scale[axis])
        for axis in (0, 1)
    ]


@compiled
def _bilinear(image: Array, rows: Array, cols: Array, out: Array) -> None:
    height, width = image.shape
    flat, right, lower = image.ravel(), _u(width > 1), _u(width * (height > 1))
    for i in range(len(out)):
        top, left = max(min(int(rows[i]), height - 2), 0), max(min(int(cols[i]), width - 2), 0)
        fy, fx = rows[i] - np.float32(top), cols[i] - np.float32(left)
        at = _u(top * width + left)
        above = flat[at] + fx * (flat[at + right] - flat[at])
        below = flat[at + lower] + fx * (flat[at + lower + right] - flat[at + lower])
        out[i] = above + fy * (below - above)


@compiled
def _stretch(image: Array, rows: Array, cols: Array, out: Array) -> None:
    """Do as `_bilinear` on a lattice, one axis at a time."""
    height, width = image.shape
    wide = np.empty((height, len(cols)), np.float32)
    lefts = np.array([max(min(int(col), width - 2), 0) for col in cols])
    for i in range(height):
        for j in range(len(cols)):
            first, second = image[i, _u(lefts[j])], image[i, _u(lefts[j] + (width > 1))]
            wide[i, j] = first + (cols[j] - np.float32(lefts[j])) * (second - first)
    for i, row in enumerate(rows):
        top = max(min(int(row), height - 2), 0)
        upper, lower, fy = wide[top], wide[min(top + 1, height - 1)], np.float32(row - top)
        for j in range(len(cols)):
            out[i, j] = upper[j] + fy * (lower[j] - upper[j])


@compiled
def _lanczos(image: Array, rows: Array, cols: Array, taps: Array, out: Array) -> None:
    height, width = image.shape
    flat, table = image.ravel(), taps.ravel()
    for i in range(len(out)):
        row, col = min(max(rows[i], 0.0), height - 1.0), min(max(cols[i], 0.0), width - 1.0)
        top, left = int(row), int(col)
        fy = _u(8 * int((row - top) * _PHASES + 0.5))
        fx = _u(8 * int((col - left) * _PHASES + 0.5))
        total = np.float32(0)
        for j in range(8):
            start, line = min(max(top - 3 + j, 0), height - 1) * width, np.float32(0)
            if 3 <= left < width - 4:
                for k in range(8):
                    line += table[fx + _u(k)] * flat[_u(start + left - 3) + _u(k)]
            else:
                for k in range(8):
                    line += table[fx + _u(k)] * flat[start + min(max(left - 3 + k, 0), width - 1)]
            total += table[fy + _u(j)] * line
        out[i] = total


def decimated(image: Array, grid: Grid) -> Array:
    """Return the pixel of an output image that lies nearest to each input pixel's centre."""
    return np.asarray(image[np.ix_(*(np.round(grid.centres(k)).astype(int) for k in (0, 1)))])


def bounds(where: Array, grid: Grid) -> Grid:
    """Return the smallest part of `grid` that holds all the input pixels marked by `where`."""
    rows, cols = (np.flatnonzero(where.any(axis)) for axis in (1, 0))
    return grid.over(grid.rows[rows[0] : rows[-1] + 1], grid.cols[cols[0] : cols[-1] + 1])
