"""The most blur that could have let an image's finest detail through.

It holds for any scene, so it guards the fitted estimate against pictures unlike those that it
learned from, such as repeated pixels, or a faint line drawn over a soft image.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from srr_core import Array, Image, cut_blocks

_ORDERS = 4, 8  # of the differences that measure fine and finest detail
_SIDE = 8
_CLEAR = 8  # times the noise's energy, which noise alone does not reach in a block
_STRAY = 16  # blocks that a few hot pixels or cosmic rays may account for
_BLURS = np.linspace(0, 3, 61)


def most_blur(patches: Sequence[Image], noise: Sequence[Image]) -> float:
    """Return a bound on the optics' standard deviation in pixels, or infinity if none shows.

    Where the finest detail clears the noise, its share of the fine detail is compared with that of
    a blurred point, which is the sharpest thing that a scene can hold.
    """
    fine, finest = np.concatenate(
        [
            _energies(image, spread)
            for patch, sd in zip(patches, noise, strict=True)
            for image, spread in ((patch, sd), (patch.T, sd.T))
        ]
        or [np.empty((2, 0))],
        axis=1,
    )
    clear = finest > _CLEAR
    if clear.sum() <= min(_STRAY, len(clear) // 4):
        return math.inf
    share = (finest[clear] - 1).sum() / max((fine[clear] - 1).sum(), 1e-9)
    return float(np.interp(-share, -_shares_of_a_point(), _BLURS))


def _energies(image: Image, sd: Image) -> Array:
    """Return each block's mean square of both differences down the rows, over the noise's."""
    low, high = _ORDERS
    trim = (high - low) // 2
    fine = np.diff(image, low, axis=0)
    both = fine[trim:-trim], np.diff(fine, high - low, axis=0)
    scaled = (cut_blocks(steps / sd[high // 2 : -high // 2], _SIDE, _SIDE) for steps in both)
    squares = [np.square(blocks, dtype=float).mean(1) for blocks in scaled]
    return np.divide(squares, [[math.comb(2 * order, order)] for order in _ORDERS])


@cache
def _shares_of_a_point() -> Array:
    """Return the ratio of the two energies for a point under each of `_BLURS` and a pixel."""
    waves = np.linspace(0, 1.5, 301)  # cycles per pixel; those past a half come back as aliases
    power = np.square(np.sinc(waves) * np.exp(-2 * (np.pi * np.outer(_BLURS, waves)) ** 2))
    fine, finest = (
        power @ (2 * np.sin(np.pi * waves)) ** (2 * order) / math.comb(2 * order, order)
        for order in _ORDERS
    )
    return np.asarray(finest / fine)
