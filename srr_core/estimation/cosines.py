"""Cutting an image into small square blocks, and taking their cosine spectra."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from srr_core.model.arrays import Array, Image, as_image


def cut_blocks(image: Array, side: int, step: int) -> Array:
    """Return the squares that start every `step` pixels, flattened into one row each."""
    if min(image.shape) < side:
        return np.empty((0, side**2), image.dtype)
    return sliding_window_view(image, (side, side))[::step, ::step].reshape(-1, side**2)


def block_cosines(side: int) -> Image:
    """Return the orthonormal cosine transform (DCT-II) of a flattened square block, as a matrix.

    Row `side * down + across` has that many half waves down and across.
    """
    waves = np.cos(np.pi / side * np.outer(np.arange(side), np.arange(side) + 0.5))
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return as_image(np.kron(waves, waves))
