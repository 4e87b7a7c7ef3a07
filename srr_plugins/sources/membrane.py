"""Solves for a change of flow that fits the data while neighbours hold on to each other.

The equations are `tensor @ change + sum(bond * (change - neighbour's change)) = force` at each
pixel. Strong bonds reach far, so plain relaxation would need hundreds of sweeps: this is multigrid.
"""

import numpy as np

from srr_core import Array, Image, as_image, compiled

_CYCLES = 3
_COARSE_BOND = 0.65  # blocks that move as one are stiffer than the smooth change they stand for
_u, _f = np.uint64, np.float32


def solve(tensor: Array, bonds: Array, force: Array) -> Image:
    """Return the change, of shape (2, rows, columns).

    Parameters
    ----------
    tensor
        The data's stiffness down, mixed and across.
    bonds
        Each pixel's bond to those below and on its right; 0 in the last row and column.
    force
        The pull down and across.
    """
    levels = [(as_image(tensor), as_image(bonds))]
    while max(levels[-1][0].shape[1:]) > 1:
        levels.append(_coarsened(*levels[-1]))
    rimmed = [(tensor, _rimmed(bonds)) for tensor, bonds in levels]
    change = np.zeros_like(rimmed[0][1])
    for _ in range(_CYCLES):
        _cycle(rimmed, as_image(force), change)
    return change[:, 1:-1, 1:-1]


def _rimmed(planes: Image) -> Image:
    """Bonds and changes have a rim of zeros, so that every pixel has four neighbours."""
    out = np.zeros((2, planes.shape[1] + 2, planes.shape[2] + 2), np.float32)
    out[:, 1:-1, 1:-1] = planes
    return out


def _cycle(levels: list[tuple[Image, Image]], force: Image, change: Image) -> None:
    _relax(*levels[0], force, change)
    if len(levels) > 1:
        coarse = np.zeros_like(levels[1][1])
        _cycle(levels[1:], _gathered(*levels[0], force, change), coarse)
        _prolong(coarse, change)
    _relax(*levels[0], force, change)


@compiled
def _coarsened(tensor: Image, bonds: Image) -> tuple[Image, Image]:
    _, height, width = tensor.shape
    tensors = np.zeros((3, (height + 1) // 2, (width + 1) // 2), np.float32)
    links = np.zeros_like(tensors[:2])
    for i in range(height):
        for j in range(width):
            for k in range(3):
                tensors[k, i // 2, j // 2] += tensor[k, i, j]
            links[0, i // 2, j // 2] += _COARSE_BOND * bonds[0, i, j] * (i % 2)
            links[1, i // 2, j // 2] += _COARSE_BOND * bonds[1, i, j] * (j % 2)
    return tensors, links


@compiled
def _imbalance(
    tensor: Array, bonds: Array, force: Array, change: Array, row: int, left: Array
) -> None:
    """Set `left` to the force that is left over along one row."""
    above, i, below = _u(row), _u(row + 1), _u(row + 2)
    for axis in range(2):
        k, other, own = _u(axis), _u(1 - axis), _u(2 * axis)
        for before in range(_u(force.shape[2])):
            j, after = before + _u(1), before + _u(2)
            u = change[k, i, j]
            pull = force[k, above, before] - tensor[own, above, before] * u
            pull -= tensor[1, above, before] * change[other, i, j]
            pull += bonds[0, above, j] * (change[k, above, j] - u)
            pull += bonds[0, i, j] * (change[k, below, j] - u)
            pull += bonds[1, i, before] * (change[k, i, before] - u)
            left[k, before] = pull + bonds[1, i, j] * (change[k, i, after] - u)


@compiled
def _relax(tensor: Array, bonds: Array, force: Array, change: Array) -> None:
    """Balance each colour of a chequerboard in turn. Computing whole rows lets it vectorise."""
    _, height, width = force.shape
    left, colours = np.empty((2, width), np.float32), (np.arange(width + 1) % 2).astype(np.float32)
    for sweep in range(2):
        for row in range(height):
            _imbalance(tensor, bonds, force, change, row, left)
            above, i, first = _u(row), _u(row + 1), _u((row + sweep + 1) % 2)
            for before in range(_u(width)):
                j = before + _u(1)
                total = bonds[0, above, j] + bonds[0, i, j] + bonds[1, i, before] + bonds[1, i, j]
                p, r = tensor[0, above, before] + total, tensor[2, above, before] + total
                q, down, across = tensor[1, above, before], left[0, before], left[1, before]
                share = colours[first + before] / (_f(1.0001) * p * r - q * q + _f(1e-12))
                left[0, before] = (r * down - q * across) * share
                left[1, before] = (p * across - q * down) * share
            for k in range(2):
                for before in range(_u(width)):
                    change[k, i, before + _u(1)] += left[k, before]


@compiled
def _gathered(tensor: Array, bonds: Array, force: Array, change: Array) -> Image:
    """Return the force that is left over, summed over blocks of 2 x 2."""
    _, height, width = force.shape
    left = np.zeros((2, width + 1), np.float32)
    coarse = np.zeros((2, (height + 1) // 2, (width + 1) // 2), np.float32)
    for row in range(height):
        _imbalance(tensor, bonds, force, change, row, left)
        for k in range(2):
            for j in range(coarse.shape[2]):
                coarse[k, _u(row // 2), j] += left[k, _u(2 * j)] + left[k, _u(2 * j + 1)]
    return coarse


@compiled
def _prolong(coarse: Array, change: Array) -> None:
    for k in range(2):
        for i in range(1, change.shape[1] - 1):
            for j in range(1, change.shape[2] - 1):
                change[k, _u(i), _u(j)] += coarse[k, _u((i + 1) >> 1), _u((j + 1) >> 1)]
