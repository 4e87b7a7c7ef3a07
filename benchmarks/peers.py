"""Quality and wall time beside scikit-image and PyProximal, in one run.

    pip install pyproximal
    python benchmarks/peers.py [FOLDER]

The protocol is the thesis's: a 5 x 5 Gaussian of sigma 1, every second pixel, noise of standard
deviation 10. Each peer gets the settings that score best on these very images; ours keep their
defaults. Without a folder, the images are scikit-image's samples.
"""

import itertools
import sys
import time
from functools import partial

import numpy as np
import pylops
import pyproximal
from scipy import ndimage, sparse
from skimage import data, restoration

import srr_core

NOISE = 10
LINE = np.exp(-(np.arange(-2, 3) ** 2) / 2)
LINE /= LINE.sum()
PSF = np.outer(LINE, LINE)
KERNEL = {"name": "kernel", "psf": PSF, "grid": "output", "align": "corner"}


def observe(truth):
    """Return the thesis's observation, made without the package."""
    seen = ndimage.convolve(truth, PSF, mode="reflect")[::2, ::2]
    return seen + np.random.default_rng(0).normal(0, NOISE, seen.shape)


def spline(seen):
    """Interpolate, in the right phase."""
    shape = [2 * side for side in seen.shape]
    return ndimage.affine_transform(seen, [0.5, 0.5], output_shape=shape, mode="reflect")


def scikit_image(seen, h, balance):
    """Denoise by non-local means, interpolate, and deblur by Wiener's filter."""
    enlarged = spline(restoration.denoise_nl_means(seen, 5, 6, h=h, sigma=NOISE))
    padded = np.pad(enlarged, 16, "symmetric")
    return restoration.wiener(padded, PSF, balance, clip=False)[16:-16, 16:-16]


def total_variation(seen, weight):
    """Minimise total variation by PyProximal's primal-dual solver."""
    start = spline(seen)
    rows, cols = (
        sparse.csr_array(ndimage.convolve1d(np.eye(n), LINE, 0, mode="reflect")[::2])
        for n in start.shape
    )
    camera = pylops.FunctionOperator(
        lambda x: 2 * (rows @ x.reshape(start.shape) @ cols.T).ravel(),
        lambda y: 2 * (rows.T @ y.reshape(seen.shape) @ cols).ravel(),
        seen.size,
        start.size,
    )
    both = pylops.VStack([camera, pylops.Gradient(start.shape, kind="forward")])
    parts = [pyproximal.L2(b=2 * seen.ravel(), sigma=0.25), pyproximal.L21(2, sigma=weight)]
    costs = pyproximal.VStack(parts, nn=[seen.size, 2 * start.size])
    solve = pyproximal.optimization.primaldual.PrimalDual
    found = solve(pyproximal.Box(0, 255), costs, both, start.ravel(), tau=2.0, mu=1 / 18, niter=30)
    return found.reshape(start.shape)


def ours(seen, prior):
    """Run the package, told the camera as the peers are."""
    return srr_core.super_resolve(seen, 2, degradation=KERNEL, noise=NOISE, prior=prior).image


def quality(method, truths):
    """Return the mean PSNR, without a border of 4 pixels."""
    errors = [(method(observe(x)).clip(0, 255) - x)[4:-4, 4:-4] for x in truths]
    return np.mean([10 * np.log10(255**2 / np.mean(e**2)) for e in errors])


def seconds(method, seen):
    """Return the best of three warm runs."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        method(seen)
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    samples = [x.astype(float) for x in (data.camera(), data.brick(), data.grass(), data.moon())]
    files = srr_core.find_images(sys.argv[1:]) if sys.argv[1:] else []
    truths = [srr_core.read_grey(path).astype(float) for path in files] or samples
    truths = [x[: len(x) // 2 * 2, : x.shape[1] // 2 * 2] for x in truths]
    megapixel = observe(np.block([samples[:2], samples[2:]]))
    grid = itertools.product((5, 8, 11), (0.01, 0.03, 0.1))
    candidates = {
        "Cubic spline": [spline],
        "scikit-image": [partial(scikit_image, h=h, balance=b) for h, b in grid],
        "PyProximal, TV": [partial(total_variation, weight=w) for w in (1.2, 1.8, 2.6)],
        **{p: [partial(ours, prior=p)] for p in ("tikhonov", "welsch", "lorentzian", "gcrf")},
        "gcrf, linear": [partial(ours, prior={"name": "gcrf", "model": "linear"})],
    }
    print("| Method | dB | Seconds per output megapixel |\n| --- | --- | --- |")
    for name, methods in candidates.items():
        scores = [quality(method, truths) for method in methods]
        taken = seconds(methods[np.argmax(scores)], megapixel)
        print(f"| {name} | {max(scores):.2f} | {taken:.3f} |", flush=True)
