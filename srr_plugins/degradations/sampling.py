"""Sampling an image that a PSF has blurred, between its pixels too."""

from srr_core import Array, Grid, Operator, Sampler, cubic_kernel


def off_middle(psf: Array) -> list[float]:
    """Return how far off its middle a PSF is convolved, which the sampling must make up for."""
    return [(1 - side % 2) / 2 for side in psf.shape]


def cubic_sampler(grid: Grid, dy: float, dx: float) -> Operator:
    """Return cubic interpolation at so many output pixels past each input pixel's centre."""
    profiles = (lambda d: cubic_kernel(d + dy), lambda d: cubic_kernel(d + dx))
    return Sampler(grid, profiles, (2.5, 2.5))
