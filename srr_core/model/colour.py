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
    return np.asarray(np.einsum("ij,j...->i...", matrix.astype(bands.dtype), bands))


def to_components(bands: int) -> Array:
    """Return the matrix that turns three bands into luma and chroma, and leaves one as it is."""
    return FROM_RGB if bands == 3 else np.eye(1)


def to_bands(bands: int) -> Array:
    """Return the inverse of `to_components`."""
    return TO_RGB if bands == 3 else np.eye(1)


def components(bands: Array) -> Array:
    """Return luma and chroma, or the one grey band."""
    return mixed(FROM_RGB, bands) if len(bands) == 3 else bands
