"""Independent truths: operators written out as matrices, in float64, without the fused kernel."""

import numpy as np
from scipy import signal
from skimage import data

import srr_core


def matrix(function, shape):
    """Return the matrix of a linear function of an image."""
    basis = np.eye(np.prod(shape), dtype=np.float32).reshape(-1, *shape)
    return np.stack([np.ravel(function(image)) for image in basis], 1).astype(float)


def correlated(image, stencil):
    """Correlate where the stencil fits, centred on `shape // 2`, with zeros elsewhere."""
    out = np.zeros(image.shape)
    if all(np.less_equal(stencil.shape, image.shape)):
        valid = signal.correlate2d(image, stencil, "valid")
        top, left = np.array(stencil.shape) // 2
        out[top : top + len(valid), left : left + valid.shape[1]] = valid
    return out


def normal_equations(data, terms):
    """Return A and b."""
    shape = data.grid.fine_shape
    h = matrix(data.operator.forward, shape)
    v = data.weight.ravel().astype(float)
    a, b = (h.T * v) @ h, h.T @ (v * data.observed.ravel())
    for term in terms:
        g = matrix(lambda image, term=term: correlated(image, term.filter.stencil), shape)
        w = np.broadcast_to(term.weight, shape).ravel()
        a += (g.T * w) @ g
        b += 0 if term.target is None else g.T @ (w * term.target.ravel())
    return a, b


def psnr(image, truth):
    return 10 * np.log10(255**2 / np.mean((image - truth) ** 2))


def photo(side=96):
    """Return the photographer's head and camera."""
    return data.camera()[90 : 90 + side, 200 : 200 + side].astype(float)


def bicubic(observed, scale):
    return srr_core.enlarge(observed, srr_core.Grid.of(observed.shape, scale))
