"""Compares a frame with the reference frame, pixel by pixel, so that what moved leaves no ghost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srr_core import Array, DataTerm, Image, as_image
from srr_plugins.registration.agreement import falling
from srr_plugins.registration.warp import inside, interpolate, sampled
from srr_plugins.registration.windows import eroded, smooth

SIGMAS = 0, 1, 2.5
"""Of the windows in which differences are tested: for single pixels, spots, and faint patches."""

_OUTLIER = 14, 26  # squared standard deviations at which the weight starts to fall, and ends
_USUAL = 2.5  # the local mean of those squares, past which the excess counts as more noise
_DETAIL_OF_NOISE = 0.33  # the share of white noise that counts as the finest detail
_ALIASING = 3  # its variance at a shift of half a pixel, over the energy of the finest detail


@dataclass(frozen=True)
class Warped:
    """A frame on the reference frame's pixels. It serves the tests, and is never solved for."""

    values: Image
    variance: Image
    valid: Array
    phase: Image
    """0 where its pixels fall on the reference's, and 1 where they fall halfway between."""

    @classmethod
    def of(cls, frame: DataTerm, coords: Array) -> Warped:
        """Resample a frame at `coords`, which count from the corner of its grid."""
        variance = np.broadcast_to(np.square(frame.noise), frame.grid.shape)
        valid = inside(coords, frame.grid.shape, 0.49)
        if not frame.weight.all():
            valid &= interpolate(frame.weight > 0, *coords) > 0.99
        phase = (2 * np.abs(coords - np.rint(coords))).max(0)
        # Past the frame's edges, a slope that went on would make the variance negative.
        nearest = (along.clip(0, n - 1) for along, n in zip(coords, variance.shape, strict=True))
        return cls(sampled(frame.observed, *coords), interpolate(variance, *nearest), valid, phase)


class Comparison:
    """Tests frames against one component of the reference frame."""

    def __init__(self, reference: DataTerm) -> None:
        self._reference, self.detail = reference, _finest_detail(reference.observed)

    def chi_squares(self, frame: Warped) -> list[Image]:
        """Return the squared difference over its expected variance, in each of the windows."""
        reference = self._reference
        both = frame.valid & (reference.weight > 0)
        difference = (frame.values - reference.observed) * both
        noise = frame.variance + np.square(reference.noise)
        # Aliasing is what fusion recovers, so it is no outlier. Taking the lesser detail keeps
        # a thing that is in only one of the frames from excusing itself.
        detail = np.minimum(self.detail, _finest_detail(frame.values))
        detail = np.maximum(detail - _DETAIL_OF_NOISE / 2 * noise, 0)
        aliasing = _ALIASING * (frame.phase * (2 - frame.phase)) ** 2 * detail
        squares = [difference**2 / (noise + aliasing)]
        for sigma in SIGMAS[1:]:
            # Noise averages out in two directions, but aliasing stays the same along an edge.
            share = 1 / (2 * math.sqrt(math.pi) * sigma)
            expected = smooth(share**2 * noise + share * aliasing, sigma)
            squares.append(smooth(difference, sigma) ** 2 / expected)
        return squares


def consistency(squares: Sequence[Image], correlation: float = 1) -> Image:
    """Return a weight from 0 to 1, given the `chi_squares`.

    `correlation` is the noise's power at low frequencies, over that of white noise.
    """
    pixel, spot, patch = squares[0], *(z / np.float32(correlation) for z in squares[1:])
    # A single pixel's noise has longer tails than a window's.
    inlier = eroded(falling(np.maximum(pixel / 2, np.maximum(spot, patch)), *_OUTLIER))
    # At full weight, a solve would explain a small disagreement by stripes between the pixels.
    excess = smooth(np.minimum(spot, _OUTLIER[1]), 1.5) / _USUAL
    return as_image(inlier / np.maximum(excess, 1) ** 2)


def _finest_detail(image: Image) -> Image:
    """Return the local energy near the Nyquist frequency."""
    for _ in range(2):
        image = image - smooth(image, 0.7)
    return smooth(image**2, 1)
