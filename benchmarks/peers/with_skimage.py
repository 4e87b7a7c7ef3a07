"""scikit-image, which has no super-resolution but has its parts."""

import numpy as np
from protocol import NOISE, PSF, Method, grid, spline
from skimage import restoration


def restore(seen, h, balance):
    """Denoise by non-local means, interpolate, and deblur by Wiener's filter."""
    enlarged = spline(restoration.denoise_nl_means(seen, 5, 6, h=h, sigma=NOISE))
    padded = np.pad(enlarged, 16, "symmetric")
    return restoration.wiener(padded, PSF, balance, clip=False)[16:-16, 16:-16]


METHODS = [
    Method("Cubic spline", spline),
    Method("scikit-image", restore, grid(h=(5, 8, 11), balance=(0.01, 0.03, 0.1))),
]
