"""The cosine spectra of small square blocks."""

import numpy as np

from srr_core.arrays import Image, as_image


def block_cosines(side: int) -> Image:
    """Return the orthonormal cosine transform (DCT-II) of a flattened square block, as a matrix.

    Row `side * down + across` has that many half waves down and across.
    """
    waves = np.cos(np.pi / side * np.outer(np.arange(side), np.arange(side) + 0.5))
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return as_image(np.kron(waves, waves))
