"""Luma and chroma. Edges are found and sharpened once, in the luma, so they grow no fringes."""

import numpy as np

from srr_core.model.arrays import Array

FROM_RGB = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
)
"""JPEG's own YCbCr, so that the coarser chroma of a photograph stays out of its luma."""

TO_RGB = np.linalg.inv(FROM_RGB)


def mixed(matrix: Array, bands: Array) -> Array:
    """Return `matrix` times the first axis of `bands`."""
    return np.asarray(np.einsum("ij,jrc->irc", matrix.astype(bands.dtype), bands))
