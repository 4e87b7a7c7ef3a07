"""A multigrid solver for the linearised equations of variational optical flow.

At each pixel, `tensor @ update + sum(edges * (update - neighbour's update)) = rhs`. High
diffusivity on the edges couples distant pixels, which Gauss-Seidel alone is slow to do.
"""

import numpy as np

from srr_core import Array, Image, as_image, compiled

_CYCLES = 3
_COARSE_DIFFUSIVITY = 0.65  # piecewise-constant prolongation overstates the smoothness term
_u, _f = np.uint64, np.float32


def solve(tensor: Array, edges: Array, rhs: Array) -> Image:
    """Return the update, of shape (2, rows, columns).

    Parameters
    ----------
    tensor
        The structure tensor: yy, xy and xx.
    edges
        Between each pixel and those below and on its right; 0 at the border.
    rhs
        The right-hand side, along y and x.
    """
    levels = [(as_image(tensor), as_image(edges))]
    while max(levels[-1][0].shape[1:]) > 1:
        levels.append(_coarsened(*levels[-1]))
    padded = [(tensor, _padded(edges)) for tensor, edges in levels]
    update = np.zeros_like(padded[0][1])
    for _ in range(_CYCLES):
        _cycle(padded, as_image(rhs), update)
    return update[:, 1:-1, 1:-1]


def _padded(planes: Image) -> Image:
    """Add a border of zeros, so that every pixel has four neighbours."""
    out = np.zeros((2, planes.shape[1] + 2, planes.shape[2] + 2), np.float32)
    out[:, 1:-1, 1:-1] = planes
    return out


def _cycle(levels: list[tuple[Image, Image]], rhs: Image, update: Image) -> None:
    _relax(*levels[0], rhs, update)
    if len(levels) > 1:
        coarse = np.zeros_like(levels[1][1])
        _cycle(levels[1:], _restricted(*levels[0], rhs, update), coarse)
        _prolong(coarse, update)
    _relax(*levels[0], rhs, update)


@compiled
def _coarsened(tensor: Image, edges: Image) -> tuple[Image, Image]:
    _, height, width = tensor.shape
    tensors = np.zeros((3, (height + 1) // 2, (width + 1) // 2), np.float32)
    coarse = np.zeros_like(tensors[:2])
    for i in range(height):
        for j in range(width):
            for k in range(3):
                tensors[k, i // 2, j // 2] += tensor[k, i, j]
            coarse[0, i // 2, j // 2] += _COARSE_DIFFUSIVITY * edges[0, i, j] * (i % 2)
            coarse[1, i // 2, j // 2] += _COARSE_DIFFUSIVITY * edges[1, i, j] * (j % 2)
    return tensors, coarse


@compiled
def _row_residual(
    tensor: Array, edges: Array, rhs: Array, update: Array, row: int, residual: Array
) -> None:
    """Set `residual` to that of one row."""
    above, i, below = _u(row), _u(row + 1), _u(row + 2)
    for axis in range(2):
        k, other, own = _u(axis), _u(1 - axis), _u(2 * axis)
        for before in range(_u(rhs.shape[2])):
            j, after = before + _u(1), before + _u(2)
            u = update[k, i, j]
            r = rhs[k, above, before] - tensor[own, above, before] * u
            r -= tensor[1, above, before] * update[other, i, j]
            r += edges[0, above, j] * (update[k, above, j] - u)
            r += edges[0, i, j] * (update[k, below, j] - u)
            r += edges[1, i, before] * (update[k, i, before] - u)
            residual[k, before] = r + edges[1, i, j] * (update[k, i, after] - u)


@compiled
def _relax(tensor: Array, edges: Array, rhs: Array, update: Array) -> None:
    """Do a red-black Gauss-Seidel sweep. Computing whole rows lets it vectorise."""
    _, height, width = rhs.shape
    residual = np.empty((2, width), np.float32)
    colours = (np.arange(width + 1) % 2).astype(np.float32)
    for sweep in range(2):
        for row in range(height):
            _row_residual(tensor, edges, rhs, update, row, residual)
            above, i, first = _u(row), _u(row + 1), _u((row + sweep + 1) % 2)
            for before in range(_u(width)):
                j = before + _u(1)
                total = edges[0, above, j] + edges[0, i, j] + edges[1, i, before] + edges[1, i, j]
                p, r = tensor[0, above, before] + total, tensor[2, above, before] + total
                q, ry, rx = tensor[1, above, before], residual[0, before], residual[1, before]
                share = colours[first + before] / (_f(1.0001) * p * r - q * q + _f(1e-12))
                residual[0, before] = (r * ry - q * rx) * share
                residual[1, before] = (p * rx - q * ry) * share
            for k in range(2):
                for before in range(_u(width)):
                    update[k, i, before + _u(1)] += residual[k, before]


@compiled
def _restricted(tensor: Array, edges: Array, rhs: Array, update: Array) -> Image:
    """Return the residual, summed over blocks of 2 x 2."""
    _, height, width = rhs.shape
    residual = np.zeros((2, width + 1), np.float32)
    coarse = np.zeros((2, (height + 1) // 2, (width + 1) // 2), np.float32)
    for row in range(height):
        _row_residual(tensor, edges, rhs, update, row, residual)
        for k in range(2):
            for j in range(coarse.shape[2]):
                coarse[k, _u(row // 2), j] += residual[k, _u(2 * j)] + residual[k, _u(2 * j + 1)]
    return coarse


@compiled
def _prolong(coarse: Array, update: Array) -> None:
    for k in range(2):
        for i in range(1, update.shape[1] - 1):
            for j in range(1, update.shape[2] - 1):
                update[k, _u(i), _u(j)] += coarse[k, _u((i + 1) >> 1), _u((j + 1) >> 1)]
