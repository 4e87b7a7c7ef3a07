"""Compares a frame with the reference frame, pixel by pixel, so that what moved leaves no ghost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srr_core import Array, DataTerm, Image
from srr_plugins.registration.agreement import falling
from srr_plugins.registration.warp import inside, interpolate, sampled
from srr_plugins.registration.windows import eroded, smooth

SIGMAS = 0, 1, 2.5
"""Of the windows in which differences are tested: for single pixels, spots, and faint patches."""

_OUTLIER = 14, 26  # squared standard deviations at which the weight starts to fall, and ends
_ALIASING = 1.2  # its variance at a shift of half a pixel, over the energy of the finest detail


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
        return cls(sampled(frame.observed, *coords), interpolate(variance, *coords), valid, phase)


class Comparison:
    """Tests frames against one component of the reference frame."""

    def __init__(self, reference: DataTerm) -> None:
        self._reference, self._detail = reference, _finest_detail(reference.observed)

    def chi_squares(self, frame: Warped) -> list[Image]:
        """Return the squared difference over its expected variance, in each of the windows."""
        reference = self._reference
        both = frame.valid & (reference.weight > 0)
        difference = (frame.values - reference.observed) * both
        noise = np.maximum(frame.variance, 0) + np.square(reference.noise)
        # Aliasing is what fusion recovers, so it is no outlier. Taking the lesser detail keeps
        # a thing that is in only one of the frames from excusing itself.
        detail = np.minimum(self._detail, _finest_detail(frame.values))
        aliasing = _ALIASING * (frame.phase * (2 - frame.phase)) ** 2 * detail
        squares = [difference**2 / (noise + aliasing)]
        for sigma in SIGMAS[1:]:
            # Noise averages out in two directions, but aliasing stays the same along an edge.
            share = 1 / (2 * math.sqrt(math.pi) * sigma)
            expected = smooth(share**2 * noise + share * aliasing, sigma)
            squares.append(smooth(difference, sigma) ** 2 / expected)
        return squares

    def consistency(self, squares: Sequence[Image], typical: Sequence[float]) -> Image:
        """Return a weight from 0 to 1. `typical` scales `squares` to the frame's actual noise."""
        typical = [2 * typical[0], *typical[1:]]  # A single pixel's noise has longer tails.
        worst = np.maximum.reduce(
            [z / np.float32(t) for z, t in zip(squares, typical, strict=True)]
        )
        return eroded(falling(worst, *_OUTLIER))


def _finest_detail(image: Image) -> Image:
    return smooth((image - smooth(image, 0.7)) ** 2, 1)
