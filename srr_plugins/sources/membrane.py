"""Solves for a change of flow that fits the data while neighbours hold on to each other.

The equations are `tensor @ change + sum(bond * (change - neighbour's change)) = force` at each
pixel. Strong bonds reach far, so plain relaxation would need hundreds of sweeps: this is multigrid.
"""

import numpy as np

from srr_core import Array, Image, as_image, compiled

_CYCLES = 3
_COARSE_BOND = 0.65  # blocks that move as one are stiffer than the smooth change they stand for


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
    change = np.zeros(force.shape, np.float32)
    for _ in range(_CYCLES):
        _cycle(levels, as_image(force), change)
    return change


def _cycle(levels: list[tuple[Image, Image]], force: Image, change: Image) -> None:
    _relax(*levels[0], force, change)
    if len(levels) > 1:
        left, coarse = np.zeros((2, *levels[1][1].shape), np.float32)
        _gather(*levels[0], force, change, left)
        _cycle(levels[1:], left, coarse)
        change += coarse.repeat(2, 1).repeat(2, 2)[:, : force.shape[1], : force.shape[2]]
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
    tensor: Array, bonds: Array, force: Array, change: Array, i: int, j: int
) -> tuple[float, float, float]:
    """Return the force that is left over at one pixel, and the sum of its bonds."""
    u, v = change[0, i, j], change[1, i, j]
    down = force[0, i, j] - tensor[0, i, j] * u - tensor[1, i, j] * v
    across = force[1, i, j] - tensor[1, i, j] * u - tensor[2, i, j] * v
    # Index -1 finds the bonds of the last row or column, which are 0.
    below, right = min(i + 1, force.shape[1] - 1), min(j + 1, force.shape[2] - 1)
    a, b, c, d = bonds[0, i - 1, j], bonds[0, i, j], bonds[1, i, j - 1], bonds[1, i, j]
    down += a * (change[0, i - 1, j] - u) + b * (change[0, below, j] - u)
    down += c * (change[0, i, j - 1] - u) + d * (change[0, i, right] - u)
    across += a * (change[1, i - 1, j] - v) + b * (change[1, below, j] - v)
    across += c * (change[1, i, j - 1] - v) + d * (change[1, i, right] - v)
    return down, across, a + b + c + d


@compiled
def _relax(tensor: Array, bonds: Array, force: Array, change: Array) -> None:
    for colour in range(4):
        for i in range(force.shape[1]):
            for j in range((i + colour) % 2, force.shape[2], 2):
                down, across, total = _imbalance(tensor, bonds, force, change, i, j)
                p, q, r = tensor[0, i, j] + total, tensor[1, i, j], tensor[2, i, j] + total
                inverse = 1 / (1.0001 * p * r - q * q + 1e-12)
                change[0, i, j] += (r * down - q * across) * inverse
                change[1, i, j] += (p * across - q * down) * inverse


@compiled
def _gather(tensor: Array, bonds: Array, force: Array, change: Array, left: Array) -> None:
    for i in range(force.shape[1]):
        for j in range(force.shape[2]):
            down, across, _ = _imbalance(tensor, bonds, force, change, i, j)
            left[0, i // 2, j // 2] += down
            left[1, i // 2, j // 2] += across
